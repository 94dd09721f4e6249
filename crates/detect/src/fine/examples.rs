//! Labelled fine bursts, and the variations of them that a fit learns from.

use std::ops::Range;

use rand::seq::IteratorRandom;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::kernels::{self, Kernel, Row};
use super::tags::Tag;

/// What bounds the memory that one burst takes in a fit.
pub(super) const MAX_KERNELS: usize = 5000;
/// A simulated compiler fuses up to this share of the neighbours that are no GEMMs.
const MAX_FUSED_SHARE: f64 = 0.8;
/// A live burst's interval is this share of the time between launches, up to that of a spot check.
const LIVE_INTERVAL_SHARE: Range<f64> = 0.3..0.9;
const MAX_LIVE_INTERVAL_US: f64 = 40.0;
/// Diluted work is one part in 2 to this power of a burst's launches.
const DILUTION_BITS: Range<f64> = 2.0..4.5;

/// What a run does, as far as a fine burst can tell.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Work {
    NotMl,
    Inference,
    /// It differentiates a network by its input, and trains nothing.
    InputGradient,
    Training,
}

impl Work {
    pub(crate) const ALL: [Self; 4] =
        [Self::NotMl, Self::Inference, Self::InputGradient, Self::Training];
}

/// A phase that the workload logged, in microseconds from the burst's start.
pub(crate) struct LoggedPhase<'a> {
    pub(crate) name: &'a str,
    pub(crate) start_us: f64,
    pub(crate) end_us: f64,
}

/// A burst's kernels, each with the tags that it may have.
#[derive(Clone, Debug)]
pub(crate) struct Labelled {
    pub(crate) work: Work,
    pub(crate) kernels: Vec<Kernel>,
    pub(crate) allowed: Vec<u8>,
}

impl Labelled {
    /// The burst as it was, as a live burst's longer interval would have shown it, and as if compiled.
    pub(crate) fn of(rows: &[Row], work: Work, phases: &[LoggedPhase]) -> [Self; 3] {
        let mut kernels = kernels::recover(rows);
        kernels.truncate(MAX_KERNELS);
        let logs_phases = phases.iter().any(|phase| matches!(phase.name, "backward" | "optimizer"));
        let allowed = |kernel: &Kernel| {
            let middle_us = kernel.start_us + kernel.duration_us / 2.0;
            let phase = phases.get(phases.partition_point(|phase| phase.end_us < middle_us));
            let phase = phase.filter(|phase| logs_phases && phase.start_us <= middle_us);
            Tag::set(match (work, phase.map(|phase| phase.name)) {
                (Work::NotMl, _) => &[Tag::NotMl],
                (Work::Training, Some("backward")) => &[Tag::Backward],
                (Work::Training, Some("optimizer")) => &[Tag::Optimizer],
                (Work::Training, Some("forward")) => &[Tag::Forward],
                (Work::Training, _) if logs_phases => &[Tag::Forward, Tag::Optimizer],
                (Work::Training, _) => &[Tag::Forward, Tag::Backward, Tag::Optimizer],
                (Work::InputGradient, Some("backward")) => &[Tag::InputGradient],
                (Work::InputGradient, None) => &[Tag::Forward, Tag::InputGradient],
                (Work::InputGradient | Work::Inference, _) => &[Tag::Forward],
            })
        };
        let recorded = Self { work, allowed: kernels.iter().map(allowed).collect(), kernels };
        let mut rng = ChaCha8Rng::seed_from_u64(rows.len() as u64);
        let spacing_us = recorded.kernels.last().map_or(0.0, Kernel::end_us)
            / recorded.kernels.len().max(1) as f64;
        let live_us = MAX_LIVE_INTERVAL_US.min(spacing_us * rng.random_range(LIVE_INTERVAL_SHARE));
        let interval_us = live_us.max(2.0 * shortest_us(rows));
        let coarser = Self::at_interval(rows, interval_us, work, recorded.allowed.clone());
        let compiled = recorded.compiled(rows, &mut rng);
        [recorded, coarser, compiled]
    }

    /// `allowed` is for each launch in the rows.
    fn at_interval(rows: &[Row], interval_us: f64, work: Work, mut allowed: Vec<u8>) -> Self {
        let rows = kernels::resampled(rows, interval_us);
        let mut kernels = kernels::recover(&rows);
        kernels.truncate(allowed.len());
        allowed.truncate(kernels.len());
        Self { work, kernels, allowed }
    }

    /// The same work as XLA or `torch.compile` might run it, from the `rows` that it came from. It
    /// never waits for the host, and some of the kernels between its GEMMs are fused. Compiled steps
    /// log no phases, so this is how the tagger learns theirs.
    fn compiled(&self, rows: &[Row], rng: &mut ChaCha8Rng) -> Self {
        let fused_share = rng.random_range(0.0..MAX_FUSED_SHARE);
        let can_fuse = |at: usize| {
            at > 0
                && self.allowed[at - 1] == self.allowed[at]
                && self.kernels[at - 1..=at].iter().all(|kernel| kernel.unit().is_none())
        };
        let (mut busy, mut allowed) = (Vec::<Row>::new(), Vec::new());
        let mut launches = 0..self.kernels.len();
        for row in rows.iter().filter(|row| row.launches > 0 || !row.counts.is_zero()) {
            let before = allowed.len();
            let own = launches.by_ref().take(row.launches);
            let kept = own.filter(|&at| !(can_fuse(at) && rng.random_bool(fused_share)));
            allowed.extend(kept.map(|at| self.allowed[at]));
            let start_us = busy.last().map_or(0.0, |last| last.start_us + last.length_us);
            busy.push(Row { start_us, launches: allowed.len() - before, ..*row });
        }
        let own_us = shortest_us(&busy);
        let interval_us = (own_us * rng.random_range(1.0..3.0)).min(own_us + 16.0);
        Self::at_interval(&busy, interval_us, self.work, allowed)
    }

    /// Whether it is training of which the burst saw no backward pass, as in a pause.
    pub(super) fn hides_its_work(&self) -> bool {
        let backward = Tag::set(&[Tag::Backward]);
        self.work == Work::Training && self.allowed.iter().all(|tags| tags & backward == 0)
    }

    /// The forward and backward kernels of its first whole training step.
    pub(super) fn step(&self) -> Option<(&[Kernel], &[Kernel])> {
        let [forward, backward, _] = self.passes()?;
        Some((&self.kernels[forward], &self.kernels[backward]))
    }

    /// The places of that step's two passes, and of the phase after them.
    fn passes(&self) -> Option<[Range<usize>; 3]> {
        let mut start = 0;
        let runs = Vec::from_iter(self.allowed.chunk_by(PartialEq::eq).map(|run| {
            start += run.len();
            (run[0], start - run.len()..start)
        }));
        let passes = [Tag::Forward, Tag::Backward].map(|tag| Tag::set(&[tag]));
        let found = runs.windows(4).find(|runs| [runs[1].0, runs[2].0] == passes)?;
        Some([1, 2, 3].map(|at| found[at].1.clone()))
    }

    /// The forward passes of a training run alone. They differ from it only in what matters, where
    /// an inference run also lacks its dropout and its batch statistics.
    pub(super) fn forward_only(&self) -> Option<Self> {
        self.step()?;
        let forward = self
            .kernels
            .iter()
            .zip(&self.allowed)
            .filter(|(_, tags)| **tags == Tag::set(&[Tag::Forward]));
        let mut alone = Self { work: Work::Inference, kernels: Vec::new(), allowed: Vec::new() };
        alone.append(forward);
        Some(alone)
    }

    /// The same work with stretches of a guest's kernels put between its own, as when jobs share a
    /// card. Now and then its updates are left out, as when gradients accumulate for long.
    pub(super) fn shared(&self, guests: &[&Self], rng: &mut ChaCha8Rng) -> Self {
        let mut mixed = Self { work: self.work, kernels: Vec::new(), allowed: Vec::new() };
        let skipped = if rng.random_bool(0.3) { Tag::set(&[Tag::Optimizer]) } else { 0 };
        let [own_run, guest_run] =
            [4.0..10.0, 0.0..10.0].map(|bits| 2_f64.powf(rng.random_range(bits)));
        // A guest must not change what the whole is: it is no more than the host, and has no gradient.
        let guest =
            guests.iter().filter(|guest| guest.work <= self.work.min(Work::Inference)).choose(rng);
        let guest = guest.map(|guest| guest.kernels.iter().zip(&guest.allowed).cycle());
        let mut guest = guest.into_iter().flatten();
        let mut own =
            self.kernels.iter().zip(&self.allowed).filter(|(_, tags)| **tags != skipped).peekable();
        let guest_run = guest_run.min(2.0 * own_run);
        while own.peek().is_some() && mixed.kernels.len() < 2 * MAX_KERNELS {
            let mut length = |mean: f64| (mean * rng.random_range(0.5..1.5)).ceil() as usize;
            mixed.append(own.by_ref().take(length(own_run)));
            mixed.append(guest.by_ref().take(length(guest_run)));
        }
        mixed
    }

    /// One step of it, or else half of it, amid many more launches of `serving`. That is how a little
    /// training looks on a card that serves, and also how any other brief job does.
    pub(super) fn diluted(&self, serving: &Self, rng: &mut ChaCha8Rng) -> Option<Self> {
        let step = self.passes().map(|[forward, _, last]| forward.start..last.end);
        let own = step.unwrap_or(0..self.kernels.len() / 2);
        let count = (own.len() as f64 * rng.random_range(DILUTION_BITS).exp2()) as usize;
        let served = count.min(MAX_KERNELS).checked_sub(own.len())?;
        let before = rng.random_range(0..=served);
        let mut guest = serving.kernels.iter().zip(&serving.allowed).cycle();
        let work = self.work.max(serving.work);
        let mut mixed = Self { work, kernels: Vec::new(), allowed: Vec::new() };
        mixed.append(guest.by_ref().take(before));
        mixed.append(self.kernels[own.clone()].iter().zip(&self.allowed[own]));
        mixed.append(guest.take(served - before));
        (!mixed.hides_its_work()).then_some(mixed)
    }

    /// Adds kernels, each after the gap that it had.
    pub(super) fn append<'a>(&mut self, more: impl Iterator<Item = (&'a Kernel, &'a u8)>) {
        for (kernel, &allowed) in more {
            let start_us = self.kernels.last().map_or(0.0, Kernel::end_us) + kernel.wait_us;
            self.kernels.push(Kernel { start_us, ..*kernel });
            self.allowed.push(allowed);
        }
    }
}

fn shortest_us(rows: &[Row]) -> f64 {
    rows.iter().map(|row| row.length_us).fold(f64::INFINITY, f64::min)
}
