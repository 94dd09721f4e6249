//! Where every reader sends its samples, and its account of what it dropped or assumed.

use std::ops::ControlFlow;

use super::error::{Outcome, Stop, refuse};
use super::tracks::{Identity, Tracks};
use super::{Options, Summary, limits};
use crate::{Clock, FORMAT_VERSION, Metadata, Sample, Track};

/// No GPU log is older, so smaller times count from the start of a run.
const START_OF_1971_NS: i64 = 365 * 86_400 * 1_000_000_000;

/// A kind of damage. Each gives one warning, however often it occurs.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Damage {
    Row(&'static str),
    Value(&'static str),
}

pub(super) const BAD_TIME: Damage = Damage::Row("without a readable time");
pub(super) const OUT_OF_RANGE: Damage = Damage::Value("that no GPU could report");

struct Tally {
    damage: Damage,
    count: u64,
    first: String,
}

pub(super) struct Output<'a> {
    pub(super) options: &'a Options,
    pub(super) format: &'static str,
    sink: &'a mut dyn FnMut(&Track, &Sample) -> ControlFlow<()>,
    tracks: Tracks,
    samples: u64,
    tallies: Vec<Tally>,
    warnings: Vec<String>,
    metadata: Option<Metadata>,
    too_new: bool,
}

impl<'a> Output<'a> {
    pub(super) fn new(
        options: &'a Options,
        sink: &'a mut dyn FnMut(&Track, &Sample) -> ControlFlow<()>,
    ) -> Self {
        Self {
            options,
            format: "",
            sink,
            tracks: Tracks::default(),
            samples: 0,
            tallies: Vec::new(),
            warnings: Vec::new(),
            metadata: None,
            too_new: false,
        }
    }

    /// The track of a GPU that is first seen at `time_ns`, or in a log without times.
    pub(super) fn track(&mut self, identity: Identity, time_ns: Option<i64>) -> Outcome<usize> {
        let clock = match (time_ns, &self.metadata) {
            (None, _) if self.options.interval.is_some() => Clock::Elapsed,
            (None, _) => Clock::Assumed,
            (Some(_), Some(metadata)) => metadata.clock,
            (Some(time_ns), None) if time_ns < START_OF_1971_NS => Clock::Elapsed,
            (Some(_), None) => Clock::Utc,
        };
        self.tracks.number(identity, clock)
    }

    #[inline]
    pub(super) fn emit(&mut self, track: usize, sample: &Sample) -> Outcome {
        self.samples += 1;
        match (self.sink)(&self.tracks.all()[track], sample) {
            ControlFlow::Continue(()) => Ok(()),
            ControlFlow::Break(()) => Err(Stop::Asked),
        }
    }

    /// Counts a dropped row or value. `describe` says where it was, and runs only for the first.
    #[cold]
    pub(super) fn discard(&mut self, damage: Damage, describe: impl FnOnce() -> String) {
        match self.tallies.iter_mut().find(|tally| tally.damage == damage) {
            Some(tally) => tally.count += 1,
            None => self.tallies.push(Tally { damage, count: 1, first: describe() }),
        }
    }

    pub(super) fn warn(&mut self, warning: String) {
        if self.warnings.len() < limits::WARNINGS && !self.warnings.contains(&warning) {
            self.warnings.push(warning);
        }
    }

    /// Takes in the JSON of a Parquet footer or a sidecar.
    pub(super) fn add_metadata(&mut self, json: &[u8]) -> Outcome {
        // A newer format may not fit our types, so its version is looked at alone.
        #[derive(serde::Deserialize)]
        struct Version {
            format: u64,
        }
        if let Ok(Version { format }) = serde_json::from_slice(json)
            && format > u64::from(FORMAT_VERSION)
        {
            self.too_new = true;
            refuse!(
                "recording format {format} is newer than the {FORMAT_VERSION} that this build \
                 reads. Upgrade gpuwarden."
            );
        }
        match (serde_json::from_slice(json), &mut self.metadata) {
            (Ok(next), Some(metadata)) => metadata.absorb(next),
            (Ok(first), None) => self.metadata = Some(first),
            (Err(error), _) => self.warn(format!("ignored its damaged metadata: {error}.")),
        }
        Ok(())
    }

    pub(super) fn is_too_new(&self) -> bool {
        self.too_new
    }

    pub(super) fn finish(self, name: &str) -> Outcome<Summary> {
        let mut warnings: Vec<_> = self.tallies.iter().map(Tally::warning).collect();
        warnings.extend(self.warnings);
        let Some(first) = self.tracks.all().first().filter(|_| self.samples > 0) else {
            match warnings.first() {
                Some(cause) => refuse!("no samples: {cause}"),
                None => refuse!("no samples. Check that the logger ran for at least one interval."),
            }
        };
        if first.clock == Clock::Assumed && self.samples > self.tracks.all().len() as u64 {
            warnings.push(
                "no timestamps, so samples are taken to be 1 s apart. Give the true spacing with \
                 --interval."
                    .to_owned(),
            );
        }
        let (mut dropped_rows, mut dropped_values) = (0, 0);
        for tally in &self.tallies {
            match tally.damage {
                Damage::Row(_) => dropped_rows += tally.count,
                Damage::Value(_) => dropped_values += tally.count,
            }
        }
        Ok(Summary {
            format: self.format,
            samples: self.samples,
            dropped_rows,
            dropped_values,
            warnings: warnings.iter().map(|warning| format!("{name}: {warning}")).collect(),
            metadata: Metadata { clock: first.clock, ..self.metadata.unwrap_or_default() },
        })
    }
}

impl Tally {
    fn warning(&self) -> String {
        let Self { count, first, .. } = self;
        let (noun, cause) = match self.damage {
            Damage::Row(cause) => ("row", cause),
            Damage::Value(cause) => ("value", cause),
        };
        match count {
            1 => format!("dropped 1 {noun} {cause} ({first})."),
            _ => format!("dropped {count} {noun}s {cause} (the first: {first})."),
        }
    }
}
