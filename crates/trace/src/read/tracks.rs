//! Decides which rows belong to the same GPU.

use std::collections::HashMap;

use super::columns::Identity;
use super::error::{Outcome, refuse};
use super::limits;
use crate::{Clock, GpuStream};

const UNANNOUNCED: usize = usize::MAX;

#[derive(PartialEq, Eq, Hash)]
enum Key {
    Uuid(String),
    Index(Option<String>, u32),
    Other(Option<String>, Option<String>),
}

/// The tracks of one source.
#[derive(Default)]
pub(super) struct Tracks {
    all: Vec<GpuStream>,
    numbers: HashMap<(Key, Option<u32>), usize>,
    announced: usize,
}

impl Tracks {
    pub(super) fn all(&self) -> &[GpuStream] {
        &self.all
    }

    /// A track as the sink sees it. Series are sorted by time before they go out, so the order of
    /// first samples can differ from the order of first sight.
    #[inline]
    pub(super) fn announce(&mut self, position: usize) -> &GpuStream {
        let track = &mut self.all[position];
        if track.number == UNANNOUNCED {
            track.number = self.announced;
            self.announced += 1;
        }
        track
    }

    /// The position of this GPU's track, which is made on first sight.
    pub(super) fn position(&mut self, identity: Identity, clock: Clock) -> Outcome<usize> {
        let Identity { gpu, slot } = identity;
        let by_place = match gpu.index {
            Some(index) => Key::Index(gpu.host.clone(), index),
            None => Key::Other(gpu.host.clone(), slot.or_else(|| gpu.name.clone())),
        };
        let by_place = (by_place, gpu.mig_instance);
        let by_uuid =
            gpu.uuid.as_ref().map(|uuid| (Key::Uuid(uuid.to_lowercase()), gpu.mig_instance));
        if let Some(&number) = self.numbers.get(by_uuid.as_ref().unwrap_or(&by_place)) {
            return Ok(number);
        }
        let number = self.all.len();
        if number == limits::GPUS {
            refuse!(
                "more than {} GPUs. Split the log by host, or check its GPU column.",
                limits::GPUS
            );
        }
        // A card that stops answering can lose its UUID and keep its place.
        self.numbers.insert(by_place, number);
        self.numbers.extend(by_uuid.map(|key| (key, number)));
        self.all.push(GpuStream { number: UNANNOUNCED, gpu, clock });
        Ok(number)
    }
}

/// Maps a row's raw identity cells to its track. Logs visit their GPUs in a cycle, so one
/// comparison with the spelling that followed last time nearly always spares the hash.
#[derive(Default)]
pub(super) struct TrackCache {
    entries: Vec<CacheEntry>,
    positions: HashMap<Spelling, usize>,
    last: usize,
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct Spelling {
    cells: Vec<Vec<u8>>,
    numbers: [Option<u32>; 2],
}

struct CacheEntry {
    key: Spelling,
    track: usize,
    next: usize,
}

impl TrackCache {
    /// The track of the GPU that `cells` name. `resolve` runs only for a new spelling.
    #[inline]
    pub(super) fn track<'a>(
        &mut self,
        cells: impl Iterator<Item = &'a [u8]> + Clone,
        numbers: [Option<u32>; 2],
        resolve: impl FnOnce() -> Outcome<usize>,
    ) -> Outcome<usize> {
        let cells = cells.map(|cell| &cell[..cell.len().min(limits::LABEL_BYTES)]);
        let is_expected = |&next: &usize| {
            let key = &self.entries[next].key;
            key.numbers == numbers && cells.clone().eq(key.cells.iter().map(Vec::as_slice))
        };
        self.last = match self.entries.get(self.last).map(|last| last.next).filter(is_expected) {
            Some(next) => next,
            None => {
                let cells = cells.map(<[u8]>::to_vec).collect();
                self.search(Spelling { cells, numbers }, resolve)?
            }
        };
        Ok(self.entries[self.last].track)
    }

    #[cold]
    fn search(
        &mut self,
        key: Spelling,
        resolve: impl FnOnce() -> Outcome<usize>,
    ) -> Outcome<usize> {
        let position = match self.positions.get(&key) {
            Some(&position) => position,
            None => {
                if self.entries.len() > limits::GPUS {
                    self.entries.clear();
                    self.positions.clear();
                }
                let position = self.entries.len();
                self.entries.push(CacheEntry { key: key.clone(), track: resolve()?, next: 0 });
                self.positions.insert(key, position);
                position
            }
        };
        if let Some(last) = self.entries.get_mut(self.last) {
            last.next = position;
        }
        Ok(position)
    }
}
