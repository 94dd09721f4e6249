//! Plays a log back at the pace that it was recorded.

use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::{Duration, Instant};

use gpuwarden_trace::read::{Options, Source};
use gpuwarden_trace::{Gap, GpuStream, Metadata, Sample};

use crate::outlet::Outlet;
use crate::{Event, Problem};

/// Samples are delivered a second at a time, as a live card's are.
const BATCH_NS: i64 = 1_000_000_000;
const BATCH_SAMPLES: usize = 1 << 14;
/// Recordings cut their samples' times to microseconds, but not their gaps'.
const STORED_STEP_NS: i64 = 1000;
/// A hole in the log is not sat through.
const MAX_PAUSE_NS: i64 = 60_000_000_000;

struct Player<'a> {
    outlet: &'a Outlet,
    speed: f64,
    metadata: Metadata,
    batches: Vec<(Arc<GpuStream>, Vec<Sample>)>,
    delivered_ns: Option<i64>,
    due: Instant,
}

pub(crate) fn play(
    source: &Source,
    options: &Options,
    metadata: Metadata,
    speed: f64,
    outlet: &Outlet,
) {
    let mut player = Player {
        outlet,
        speed,
        metadata,
        batches: Vec::new(),
        delivered_ns: None,
        due: Instant::now(),
    };
    let outcome = source.read(options, &mut |track, sample| player.push(track, sample));
    player.deliver();
    match outcome {
        Ok(summary) => summary.warnings.into_iter().for_each(|w| outlet.send(Event::Warning(w))),
        Err(error) => outlet.send(Event::Failed(Problem::new(error.to_string()))),
    }
}

impl Player<'_> {
    fn push(&mut self, track: &GpuStream, sample: &Sample) -> ControlFlow<()> {
        if track.number == self.batches.len() {
            self.batches.push((Arc::new(track.clone()), Vec::new()));
        }
        let ahead_ns =
            sample.time_ns.saturating_sub(*self.delivered_ns.get_or_insert(sample.time_ns));
        let full = self.batches[track.number].1.len() >= BATCH_SAMPLES;
        if full || !(-MAX_PAUSE_NS..BATCH_NS).contains(&ahead_ns) {
            self.deliver();
            self.delivered_ns = Some(sample.time_ns);
            let pause_s = ahead_ns.clamp(0, MAX_PAUSE_NS) as f64 / 1e9 / self.speed;
            self.due += Duration::try_from_secs_f64(pause_s).unwrap_or_default();
            if !self.outlet.wait_until(self.due) {
                return ControlFlow::Break(());
            }
        }
        self.batches[track.number].1.push(sample.clone());
        ControlFlow::Continue(())
    }

    fn deliver(&mut self) {
        for (track, batch) in &mut self.batches {
            let Some(time_ns) = batch.last().map(|sample| sample.time_ns) else { continue };
            let samples = std::mem::take(batch);
            self.outlet.send(Event::Samples { track: Arc::clone(track), samples });
            let has_begun = |gap: &mut Gap| {
                gap.gpu_uuid == track.gpu.uuid
                    && track.gpu.mig_instance.is_none()
                    && gap.start_ns < time_ns.saturating_add(STORED_STEP_NS)
            };
            for gap in self.metadata.gaps.extract_if(.., has_begun) {
                self.outlet.send(Event::Gap { track: Arc::clone(track), gap });
            }
            if self.metadata.processes.is_empty() {
                continue;
            }
            let begun = self.metadata.processes.iter();
            let begun =
                begun.filter(|span| span.gpu_uuid == track.gpu.uuid && span.start_ns <= time_ns);
            // A process counts until the next listing, unless a newcomer shows that it had left.
            let newest_ns = begun.clone().map(|span| span.start_ns).max();
            let running = begun.filter(|span| {
                let was_replaced =
                    Some(span.start_ns) < newest_ns && Some(span.end_ns) <= newest_ns;
                time_ns <= span.end_ns.saturating_add(BATCH_NS) && !was_replaced
            });
            let processes = running.map(|span| span.process.clone()).collect();
            self.outlet.send(Event::Processes { track: Arc::clone(track), time_ns, processes });
        }
    }
}
