//! Labelled fine bursts, and the variations of them that a fit learns from.

use rand::Rng;
use rand::seq::IteratorRandom;
use rand_chacha::ChaCha8Rng;

use super::kernels::{self, Kernel, Row};
use super::tags::Tag;

/// What bounds the memory that one burst takes in a fit.
const MAX_KERNELS: usize = 5000;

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
    /// The burst as it was, and as a longer interval would have shown it.
    pub(crate) fn of(rows: &[Row], work: Work, phases: &[LoggedPhase]) -> [Self; 2] {
        let interval_us = rows.iter().map(|row| row.length_us).fold(f64::INFINITY, f64::min);
        let coarse = kernels::resampled(rows, (3.0 * interval_us).min(interval_us + 16.0));
        [rows, &coarse].map(|rows| {
            let mut kernels = kernels::recover(rows);
            kernels.truncate(MAX_KERNELS);
            let has_backward = phases.iter().any(|phase| phase.name == "backward");
            let allowed = |kernel: &Kernel| {
                let middle_us = kernel.start_us + kernel.duration_us / 2.0;
                let phase = phases.get(phases.partition_point(|phase| phase.end_us < middle_us));
                let phase = phase.filter(|phase| has_backward && phase.start_us <= middle_us);
                Tag::set(match (work, phase.map(|phase| phase.name)) {
                    (Work::NotMl, _) => &[Tag::NotMl],
                    (Work::Training, Some("backward")) => &[Tag::Backward],
                    (Work::Training, Some("optimizer")) => &[Tag::Optimizer],
                    (Work::Training, Some("forward")) => &[Tag::Forward],
                    (Work::Training, _) if has_backward => &[Tag::Forward, Tag::Optimizer],
                    (Work::Training, _) => &[Tag::Forward, Tag::Backward, Tag::Optimizer],
                    (Work::InputGradient, Some("backward")) => &[Tag::InputGradient],
                    (Work::InputGradient, None) => &[Tag::Forward, Tag::InputGradient],
                    (Work::InputGradient | Work::Inference, _) => &[Tag::Forward],
                })
            };
            Self { work, allowed: kernels.iter().map(allowed).collect(), kernels }
        })
    }

    /// The forward and backward kernels of its first whole training step.
    pub(super) fn step(&self) -> Option<(&[Kernel], &[Kernel])> {
        let mut start = 0;
        let runs = Vec::from_iter(self.allowed.chunk_by(PartialEq::eq).map(|run| {
            start += run.len();
            (run[0], &self.kernels[start - run.len()..start])
        }));
        let passes = [Tag::Forward, Tag::Backward].map(|tag| Tag::set(&[tag]));
        let found = runs.windows(4).find(|runs| [runs[1].0, runs[2].0] == passes)?;
        Some((found[1].1, found[2].1))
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

    /// Adds kernels, each after the gap that it had.
    fn append<'a>(&mut self, more: impl Iterator<Item = (&'a Kernel, &'a u8)>) {
        for (kernel, &allowed) in more {
            let start_us = self.kernels.last().map_or(0.0, Kernel::end_us) + kernel.wait_us;
            self.kernels.push(Kernel { start_us, ..*kernel });
            self.allowed.push(allowed);
        }
    }
}
