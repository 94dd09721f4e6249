//! Reads a log on one core while another takes its samples.

use std::ops::ControlFlow;
use std::sync::mpsc;
use std::{mem, panic, thread};

use gpuwarden_trace::read::{Error, Options, Source, Summary};
use gpuwarden_trace::{GpuStream, PackedSamples, Sample};

/// Large enough that threads seldom wait, and small enough to stay in the processor's cache.
const BATCH_ROWS: usize = 2048;
/// A fleet's log visits more GPUs in turn than the cache holds the state of. Its batches grow to
/// this many rows of each, which are then taken one GPU at a time.
const ROWS_PER_TRACK: usize = 32;
const MAX_BATCH_BYTES: usize = 8 << 20;
const QUEUED_BATCHES: usize = 8;

#[derive(Default)]
struct Batch {
    new_tracks: Vec<GpuStream>,
    samples: PackedSamples,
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
                batch.samples.sort_by_track();
            }
            batch.samples.for_each(|track, sample| sink(&tracks[track], sample));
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
        batch.samples.push(track.number, sample);
        let rows = BATCH_ROWS.max(ROWS_PER_TRACK * tracks);
        if batch.samples.rows() < rows && batch.samples.bytes() < MAX_BATCH_BYTES {
            return ControlFlow::Continue(());
        }
        let next = Batch { new_tracks: Vec::new(), samples: batch.samples.with_same_capacity() };
        sender
            .send(mem::replace(&mut batch, next))
            .map_or(ControlFlow::Break(()), ControlFlow::Continue)
    });
    // The other end is gone only if it has panicked, and then the scope says so.
    let _ = sender.send(batch);
    outcome
}
