//! Joins readings that arrive one at a time into a sample for each GPU and instant.

use std::cmp::Reverse;
use std::collections::HashMap;

use super::readings::Readings;
use super::scale::ColumnScale;
use crate::Sample;
use crate::read::cell::number::Mark;
use crate::read::columns::{Column, Dialect, Identity, Quantity, Role};
use crate::read::error::{Outcome, Stop, excerpt, refuse};
use crate::read::limits;
use crate::read::output::{Output, Place};
use crate::read::owners::{OwnerGauge, OwnerId};
use crate::read::screen::{self, Fault};

const _: () = assert!(limits::GPUS <= 1 << u16::BITS);

struct Point {
    time_ns: i64,
    value: f64,
    owner: Option<OwnerId>,
    track: u16,
    quantity: Option<Quantity>,
    rank: u8,
}

/// A series' name, once it is known to be a reading.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(in crate::read) struct Metric {
    /// Its place among the metrics seen.
    pub(super) number: usize,
    rank: u8,
    pub(in crate::read) names_gpu: bool,
    /// Such a metric has no readings, and so no place among them.
    gauge: Option<OwnerGauge>,
}

/// One metric of one GPU, under one owner.
#[derive(Clone, Copy)]
pub(in crate::read) struct Stream {
    pub(in crate::read) metric: Metric,
    pub(in crate::read) track: usize,
    pub(in crate::read) owner: Option<OwnerId>,
}

struct Known {
    scale: ColumnScale,
    /// The GPU in a name such as `gpu0_util`.
    gpu: Option<Identity>,
}

#[derive(Default)]
pub(in crate::read) struct Series {
    mark: Mark,
    metrics: HashMap<Vec<u8>, Option<Metric>>,
    known: Vec<Known>,
    points: Vec<Point>,
    has_flushed: bool,
    /// Where memory forced a flush, the time before which samples have already gone out.
    closed_before_ns: Option<i64>,
}

pub(super) fn untimed() -> Stop {
    let message =
        "a row for each reading, and no time column to join them by. Name one with --columns.";
    Stop::Invalid(message.to_owned())
}

impl Series {
    pub(super) fn with_mark(mark: Mark) -> Self {
        Self { mark, ..Self::default() }
    }

    /// What a series' name measures, if it is a reading.
    pub(in crate::read) fn metric(
        &mut self,
        name: &[u8],
        output: &mut Output,
    ) -> Outcome<Option<Metric>> {
        let metric = match self.metrics.get(name) {
            Some(&known) => known,
            None => self.learn(name, output)?,
        };
        if metric.is_none() {
            output.skip_rows(1)?;
        }
        Ok(metric)
    }

    fn learn(&mut self, name: &[u8], output: &Output) -> Outcome<Option<Metric>> {
        if let gauge @ Some(_) = OwnerGauge::named(name) {
            return Ok(Some(Metric { number: usize::MAX, rank: 0, names_gpu: true, gauge }));
        }
        let text = String::from_utf8_lossy(name);
        let mut column = Column::parse(&text, Dialect::Plain);
        if column.gpu.is_none() && text.contains("\"\"") {
            // A cell of CSV still has its quotes doubled.
            column = Column::parse(&text.replace("\"\"", "\""), Dialect::Plain);
        }
        // Grafana calls a series by its legend. A scrape's names have no room for a space or braces.
        if column.role == Role::Unlabelled && name.iter().any(|byte| b" {".contains(byte)) {
            let Some([given]) = output.options.columns.as_deref() else {
                refuse!(
                    "series such as {} do not say what they measure. Give it as the one name in \
                     --columns, such as gpu_utilization_pct or power_draw_w.",
                    excerpt(name)
                );
            };
            column = Column { gpu: column.gpu, ..Column::parse(given, Dialect::Plain) };
        }
        let Some(quantity) = column.quantity() else {
            if self.metrics.len() < limits::COLUMNS && name.len() <= limits::LABEL_BYTES {
                self.metrics.insert(name.to_vec(), None);
            }
            return Ok(None);
        };
        if self.known.len() == limits::COLUMNS {
            refuse!("more than {} series about GPUs. Split the log by host.", limits::COLUMNS);
        }
        let metric = Metric {
            number: self.known.len(),
            rank: column.rank,
            names_gpu: column.names_gpu,
            gauge: None,
        };
        self.known.push(Known { scale: ColumnScale::new(&column, quantity), gpu: column.gpu });
        self.metrics.insert(name.to_vec(), Some(metric));
        Ok(Some(metric))
    }

    pub(super) fn gpu_of(&self, metric: Metric) -> Option<&Identity> {
        self.known.get(metric.number)?.gpu.as_ref()
    }

    pub(in crate::read) fn add(
        &mut self,
        Stream { metric, track, owner }: Stream,
        time_ns: i64,
        cell: &[u8],
        place: Place,
        output: &mut Output,
    ) -> Outcome {
        if let Some(gauge) = metric.gauge {
            // Where the labels name the owner, the readings carry them too.
            if owner.is_some() {
                return Ok(());
            }
            let (owner, track) = (output.owners.of_gauge(track, gauge, cell)?, track as u16);
            return self.hold(
                Point { time_ns, value: 0.0, owner, track, quantity: None, rank: 0 },
                output,
            );
        }
        let is_only_name = self.known[metric.number].gpu.is_none();
        let scale = &mut self.known[metric.number].scale;
        let (quantity, value) = scale.read(cell, self.mark, place, output).unzip();
        // What was taken for a ratio can still be put right, while it waits here.
        if scale.has_misread_ratios && is_only_name && !self.has_flushed {
            scale.has_misread_ratios = false;
            let is_alike =
                |point: &&mut Point| (point.quantity, point.rank) == (quantity, metric.rank);
            self.points.iter_mut().filter(is_alike).for_each(|point| point.value /= 100.0);
        }
        let (value, track) = (value.unwrap_or(0.0), track as u16);
        self.hold(Point { time_ns, value, owner, track, quantity, rank: metric.rank }, output)
    }

    pub(super) fn add_sample(
        &mut self,
        track: usize,
        sample: &Sample,
        output: &mut Output,
    ) -> Outcome {
        let blank = Point {
            time_ns: sample.time_ns,
            value: 0.0,
            owner: None,
            track: track as u16,
            quantity: None,
            rank: 0,
        };
        if sample.is_empty() {
            return self.hold(blank, output);
        }
        sample.iter().try_for_each(|(signal, value)| {
            self.hold(Point { value, quantity: Some(Quantity::Signal(signal)), ..blank }, output)
        })
    }

    fn hold(&mut self, point: Point, output: &mut Output) -> Outcome {
        let time_ns = point.time_ns;
        if self.points.len() == limits::WAITING_POINTS {
            // A log in time order can go on for ever: everything before this instant is complete.
            self.closed_before_ns = Some(time_ns);
            self.flush_before(time_ns, output)?;
        }
        if self.closed_before_ns.is_some_and(|closed| time_ns < closed)
            || self.points.len() == limits::WAITING_POINTS
        {
            refuse!(
                "more than {} points that are not in time order. Sort the rows by time, or export a shorter range into each file.",
                limits::WAITING_POINTS
            );
        }
        self.points.push(point);
        output.losses.is_unordered = true;
        output.note_progress();
        Ok(())
    }

    pub(in crate::read) fn flush(&mut self, output: &mut Output) -> Outcome {
        self.flush_before(i64::MAX, output)
    }

    pub(in crate::read) fn finish(&mut self, output: &mut Output) -> Outcome {
        self.known.iter().for_each(|known| known.scale.finish(output));
        self.flush(output)
    }

    /// Sends out waiting points. A series that is repeated for each pod counts once.
    fn flush_before(&mut self, end_ns: i64, output: &mut Output) -> Outcome {
        self.points.sort_unstable_by_key(|point| (point.time_ns, point.track, Reverse(point.rank)));
        let closed = self.points.partition_point(|point| point.time_ns < end_ns);
        let (mut samples, mut owners) = (Vec::new(), Vec::new());
        for instant in self.points[..closed].chunk_by(|a, b| a.time_ns == b.time_ns) {
            samples.clear();
            for points in instant.chunk_by(|a, b| a.track == b.track) {
                let (track, time_ns) = (usize::from(points[0].track), points[0].time_ns);
                let mut readings = Readings::new(time_ns);
                for point in points {
                    if let Some(quantity) = point.quantity {
                        readings.set(quantity, point.value);
                    }
                    owners.extend(point.owner.filter(|owner| !owners.contains(owner)));
                }
                output.owners.see_all(&owners, time_ns, output.emitted_ns(track))?;
                owners.clear();
                samples.push((track, readings.finish().clone()));
            }
            screen_instances(&mut samples, output);
            samples.iter().try_for_each(|(track, sample)| output.emit(*track, sample))?;
        }
        self.has_flushed |= closed > 0;
        self.points.drain(..closed);
        Ok(())
    }
}

/// DCGM can report 0 for every MIG instance of a card that is at work. Only the power, which is the
/// whole card's, gives that away. `samples` are those of one instant, each with its track.
fn screen_instances(samples: &mut [(usize, Sample)], output: &mut Output) {
    let mut cards = HashMap::<_, Vec<usize>>::new();
    for (at, (track, _)) in samples.iter().enumerate() {
        let gpu = &output.tracks()[*track].gpu;
        if gpu.mig_instance.is_some() {
            cards.entry((&gpu.host, gpu.index, &gpu.uuid)).or_default().push(at);
        }
    }
    let is_contradiction = |instances: &Vec<usize>| {
        let instances = || instances.iter().map(|&at| &samples[at]);
        instances().all(|(_, sample)| screen::activity(sample).all(|(_, value)| value == 0.0))
            && instances().any(|(track, sample)| {
                screen::draws_working_power(sample, output.tracks()[*track].gpu.name.as_deref())
            })
    };
    let mut contradicted: Vec<_> = cards.into_values().filter(is_contradiction).flatten().collect();
    contradicted.sort_unstable();
    for at in contradicted {
        let sample = &mut samples[at].1;
        for (signal, _) in screen::activity(&sample.clone()) {
            output.set_aside(sample, &Fault { signal, damage: screen::IDLE_INSTANCES });
        }
    }
}
