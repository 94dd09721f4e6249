//! Decides which rows belong to the same GPU.

use std::collections::HashMap;

use super::cell::number::{self, Cell, Mark};
use super::cell::{label, trim};
use super::columns::Role;
use super::error::{Outcome, refuse};
use super::limits;
use crate::{Clock, Gpu, Track};

const UNANNOUNCED: usize = usize::MAX;

/// What a row says of its GPU.
#[derive(Default)]
pub(super) struct Identity {
    pub(super) gpu: Gpu,
    /// A PCI address or serial number, which tells cards apart where index and UUID are absent.
    pub(super) slot: Option<String>,
}

impl Identity {
    pub(super) fn takes(role: Role) -> bool {
        matches!(role, Role::Index | Role::Uuid | Role::Name | Role::Host | Role::Mig | Role::Slot)
    }

    /// Takes in a cell, unless an earlier one has already given that part.
    pub(super) fn offer(&mut self, role: Role, cell: &[u8]) {
        let Some(text) = label(trim(cell)).filter(|text| text != "-1") else { return };
        let gpu = &mut self.gpu;
        let part = match role {
            Role::Index => return self.offer_index(text),
            Role::Mig => return gpu.mig_instance = gpu.mig_instance.or(whole_number(&text)),
            // rocm-smi gives 0x0 where a card has no id of its own.
            Role::Uuid if text.trim_matches(['0', 'x']).is_empty() => return,
            Role::Uuid => &mut gpu.uuid,
            Role::Name => &mut gpu.name,
            Role::Host => &mut gpu.host,
            Role::Slot => &mut self.slot,
            _ => return,
        };
        part.get_or_insert(text);
    }

    /// A column called `gpu` or `device` can hold any part of an identity.
    fn offer_index(&mut self, text: String) {
        let lower = text.to_ascii_lowercase();
        let after = |word| {
            whole_number(lower.strip_prefix(word)?.trim_start_matches([' ', ':', '_', '-', '#']))
        };
        let gpu = &mut self.gpu;
        if let Some(index) =
            ["", "gpu", "card", "cuda", "nvidia", "device"].into_iter().find_map(after)
        {
            gpu.index.get_or_insert(index);
        } else if let Some(instance) = after("gpu-i") {
            gpu.mig_instance.get_or_insert(instance);
        } else if (lower.starts_with("gpu-") || lower.starts_with("mig-")) && lower.len() > 11 {
            gpu.uuid.get_or_insert(text);
        } else if lower.contains(':') {
            self.slot.get_or_insert(text);
        } else {
            self.slot.get_or_insert_with(|| text.clone());
            gpu.name.get_or_insert(text);
        }
    }
}

/// pandas writes 0 as 0.0 in a column that has a gap.
fn whole_number(text: &str) -> Option<u32> {
    match number::parse(text.as_bytes(), Mark::Point) {
        Cell::Number(value, []) if f64::from(value as u32) == value && !text.contains('x') => {
            Some(value as u32)
        }
        _ => None,
    }
}

#[derive(PartialEq, Eq, Hash)]
enum Key {
    Uuid(String),
    Index(Option<String>, u32),
    Other(Option<String>, Option<String>),
}

/// The tracks of one source.
#[derive(Default)]
pub(super) struct Tracks {
    all: Vec<Track>,
    numbers: HashMap<(Key, Option<u32>), usize>,
    announced: usize,
}

impl Tracks {
    pub(super) fn all(&self) -> &[Track] {
        &self.all
    }

    /// A track as the sink sees it. Series are sorted by time before they go out, so the order of
    /// first samples can differ from the order of first sight.
    #[inline]
    pub(super) fn announce(&mut self, position: usize) -> &Track {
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
        self.all.push(Track { number: UNANNOUNCED, gpu, clock });
        Ok(number)
    }
}

/// Maps a row's raw identity cells to its track. Logs visit their GPUs in a cycle, so one
/// comparison with the spelling that followed last time nearly always spares the hash.
#[derive(Default)]
pub(super) struct Spellings {
    key: Vec<u8>,
    entries: Vec<Spelling>,
    positions: HashMap<Vec<u8>, usize>,
    last: usize,
}

struct Spelling {
    key: Vec<u8>,
    track: usize,
    next: usize,
}

impl Spellings {
    /// Adds a cell to the key that the next [`Self::track`] looks up.
    #[inline]
    pub(super) fn push(&mut self, cell: &[u8]) {
        self.key.extend_from_slice(&cell[..cell.len().min(limits::LABEL_BYTES)]);
        self.key.push(0xff);
    }

    /// The track for the pushed cells. `resolve` runs only for a new spelling.
    #[inline]
    pub(super) fn track(&mut self, resolve: impl FnOnce() -> Outcome<usize>) -> Outcome<usize> {
        let expected = self.entries.get(self.last).map(|last| last.next);
        let position = match expected.filter(|&next| self.entries[next].key == self.key) {
            Some(position) => Ok(position),
            None => self.search(resolve),
        };
        self.key.clear();
        self.last = position?;
        Ok(self.entries[self.last].track)
    }

    fn search(&mut self, resolve: impl FnOnce() -> Outcome<usize>) -> Outcome<usize> {
        let position = match self.positions.get(&self.key) {
            Some(&position) => position,
            None => {
                if self.entries.len() > limits::GPUS {
                    self.entries.clear();
                    self.positions.clear();
                }
                let position = self.entries.len();
                self.entries.push(Spelling { key: self.key.clone(), track: resolve()?, next: 0 });
                self.positions.insert(self.key.clone(), position);
                position
            }
        };
        if let Some(last) = self.entries.get_mut(self.last) {
            last.next = position;
        }
        Ok(position)
    }
}
