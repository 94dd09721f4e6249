//! Reads a log on one core while another takes its samples.

use std::ops::{ControlFlow, Range};
use std::sync::mpsc;
use std::{mem, panic, thread};

use gpuwarden_trace::read::{Error, Options, Source, Summary};
use gpuwarden_trace::{GpuStream, Sample, Signal};

/// Large enough that threads seldom wait, and small enough to stay in the processor's cache.
const BATCH_ROWS: usize = 2048;
/// A fleet's log visits more GPUs in turn than the cache holds the state of. Its batches grow to
/// this many rows of each, which are then taken one GPU at a time.
const ROWS_PER_TRACK: usize = 32;
const MAX_READINGS: usize = 1 << 19;
const QUEUED_BATCHES: usize = 8;

/// A sample has room for every signal and holds few, so only its readings cross between cores.
#[derive(Default)]
struct Batch {
    new_tracks: Vec<GpuStream>,
    /// Each row's track, its time, and where its readings lie.
    rows: Vec<(usize, i64, Range<usize>)>,
    readings: Vec<(Signal, f64)>,
}

/// Like [`Source::read`], with each track's samples in the same order.
pub(super) fn read(
    source: &Source,
    options: &Options,
    mut sink: impl FnMut(&GpuStream, &Sample),
) -> Result<Summary, Error> {
    let (sender, batches) = mpsc::sync_channel(QUEUED_BATCHES);
    thread::scope(|scope| {
        let reader = scope.spawn(move || send(source, options, &sender));
        let mut tracks = Vec::new();
        for mut batch in batches {
            tracks.extend(batch.new_tracks);
            if ROWS_PER_TRACK * tracks.len() > BATCH_ROWS {
                batch.rows.sort_by_key(|row| row.0);
            }
            for (track, time_ns, readings) in batch.rows {
                let mut sample = Sample::new(time_ns);
                for &(signal, value) in &batch.readings[readings] {
                    sample.set(signal, value);
                }
                sink(&tracks[track], &sample);
            }
        }
        reader.join().unwrap_or_else(|cause| panic::resume_unwind(cause))
    })
}

fn send(
    source: &Source,
    options: &Options,
    sender: &mpsc::SyncSender<Batch>,
) -> Result<Summary, Error> {
    let (mut batch, mut tracks) = (Batch::default(), 0);
    let outcome = source.read(options, &mut |track, sample| {
        if track.number == tracks {
            batch.new_tracks.push(track.clone());
            tracks += 1;
        }
        let start = batch.readings.len();
        batch.readings.extend(sample.iter());
        batch.rows.push((track.number, sample.time_ns, start..batch.readings.len()));
        let rows = BATCH_ROWS.max(ROWS_PER_TRACK * tracks);
        if batch.rows.len() < rows && batch.readings.len() < MAX_READINGS {
            return ControlFlow::Continue(());
        }
        let next = Batch {
            new_tracks: Vec::new(),
            rows: Vec::with_capacity(batch.rows.len()),
            readings: Vec::with_capacity(batch.readings.len()),
        };
        sender
            .send(mem::replace(&mut batch, next))
            .map_or(ControlFlow::Break(()), ControlFlow::Continue)
    });
    // The other end is gone only if it has panicked, and then the scope says so.
    let _ = sender.send(batch);
    outcome
}
