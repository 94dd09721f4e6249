//! Runs that can be compared, because they are shown with the same signals at the same rate.

use std::collections::BTreeSet;

use gpuwarden_detect::Class;
use gpuwarden_trace::Signal;
use rayon::prelude::*;

use super::inputs::{Feature, Origin, Poll, Window, published, statistics};
use super::run_data::{Role, RunData};

pub(super) const WINDOW_S: f64 = 30.0;
pub(super) const RATES_HZ: [f64; 5] = [10.0, 5.0, 2.0, 1.0, 0.2];
/// With one family of a side held out, another must be left to learn from.
pub(super) const MIN_FAMILIES: usize = 2;

/// What a run must have to join, and how it is read.
#[derive(Clone, Copy)]
pub(super) struct Terms {
    pub(super) name: &'static str,
    /// If there are none, only the burst is read.
    pub(super) signals: &'static [Signal],
    pub(super) burst: bool,
    pub(super) kernels: bool,
    pub(super) window_s: f64,
    /// If it is not given, the fastest that every run reaches.
    pub(super) rate_hz: Option<f64>,
    /// Runs this long are judged by one window. Shorter ones are only fitted on.
    pub(super) one_window_of_s: Option<f64>,
    pub(super) is_published: bool,
}

pub(super) struct Cohort<'a> {
    pub(super) terms: Terms,
    pub(super) poll: Option<Poll>,
    /// What every member has. Anything else could give a run's logger away.
    pub(super) origins: BTreeSet<Origin>,
    pub(super) members: Vec<Member<'a>>,
}

pub(super) struct Member<'a> {
    pub(super) run: &'a RunData,
    pub(super) windows: Vec<Window>,
    /// The same features in each, for each window.
    pub(super) rows: Vec<Vec<Feature>>,
}

impl Terms {
    pub(super) const fn new(name: &'static str, signals: &'static [Signal], burst: bool) -> Self {
        let (window_s, rate_hz, one_window_of_s) = (WINDOW_S, None, None);
        let (kernels, is_published) = (false, false);
        Self { name, signals, burst, kernels, window_s, rate_hz, one_window_of_s, is_published }
    }

    fn admits(&self, run: &RunData, rate_hz: f64) -> bool {
        let may_be_short = self.signals.is_empty() || self.one_window_of_s.is_some();
        (run.burst.is_some() || !self.burst)
            && (run.kernels.is_some() || !self.kernels)
            && (may_be_short || run.channels.steady_seconds() >= self.window_s)
            && self.signals.iter().all(|&signal| run.channels.reaches(signal, rate_hz))
    }
}

impl<'a> Cohort<'a> {
    /// Nothing, if too few families of training or of other work meet the terms.
    pub(super) fn gather(
        terms: Terms,
        runs: impl IntoIterator<Item = &'a RunData>,
    ) -> Option<Self> {
        let slowest_hz = terms.rate_hz.unwrap_or(RATES_HZ[RATES_HZ.len() - 1]);
        let able = Vec::from_iter(runs.into_iter().filter(|s| terms.admits(s, slowest_hz)));
        let suits_all = |&hz: &f64| able.iter().all(|s| !s.role.is_open() || terms.admits(s, hz));
        let rate_hz = terms.rate_hz.or_else(|| RATES_HZ.into_iter().find(suits_all))?;
        let poll =
            (!terms.signals.is_empty()).then_some(Poll { window_s: terms.window_s, rate_hz });
        let mut members: Vec<_> =
            able.par_iter().filter_map(|s| Member::read(s, &terms, poll)).collect();
        let origins_of = |member: &Member| member.rows.iter().flatten().map(|f| f.origin).collect();
        let open = members.iter().filter(|member| member.run.role.is_open());
        let origins: BTreeSet<Origin> = open.map(origins_of).reduce(|a, b| &a & &b)?;
        members.retain_mut(|member| member.narrow(&origins));
        let families = |is_training: bool| {
            let fitted = members.iter().map(|m| m.run).filter(|s| s.role == Role::Fitted);
            let side = fitted.filter(|run| (run.class == Class::Training) == is_training);
            side.map(|run| &run.family).collect::<BTreeSet<_>>().len()
        };
        let is_enough = families(true).min(families(false)) >= MIN_FAMILIES;
        is_enough.then_some(Self { terms, poll, origins, members })
    }

    pub(super) fn runs(&self) -> impl Iterator<Item = &'a RunData> {
        self.members.iter().map(|member| member.run)
    }
}

impl<'a> Member<'a> {
    fn read(run: &'a RunData, terms: &Terms, poll: Option<Poll>) -> Option<Self> {
        let mut windows = poll.map_or(vec![Window::new()], |poll| run.channels.windows(poll));
        windows.retain(|window| terms.signals.iter().all(|signal| window.contains_key(signal)));
        let burst = run.burst.iter().filter(|_| terms.burst).flat_map(|burst| &burst.features);
        let kernels = run.kernels.iter().filter(|_| terms.kernels).flat_map(|k| &k.features);
        let row = |window: &Window| {
            let mut row = if terms.is_published { published(window)? } else { statistics(window) };
            row.extend(burst.clone().chain(kernels.clone()));
            let lacking = Vec::from_iter(row.iter().filter(|f| f.value.is_nan()).map(|f| f.origin));
            row.retain(|feature| !lacking.contains(&feature.origin));
            Some(row)
        };
        let rows = windows.iter().map(row).collect::<Option<Vec<_>>>()?;
        (!rows.is_empty()).then_some(Self { run, windows, rows })
    }

    /// Keeps the windows that have all of `origins`, and says whether any is left.
    fn narrow(&mut self, origins: &BTreeSet<Origin>) -> bool {
        self.rows.iter_mut().for_each(|row| row.retain(|f| origins.contains(&f.origin)));
        let is_whole = |row: &[Feature]| origins.iter().all(|&o| row.iter().any(|f| f.origin == o));
        let pairs = self.windows.drain(..).zip(self.rows.drain(..));
        (self.windows, self.rows) = pairs.filter(|(_, row)| is_whole(row)).unzip();
        !self.rows.is_empty()
    }
}

#[cfg(test)]
mod tests {
    use gpuwarden_trace::Sample;

    use super::*;
    use crate::study::inputs::Channels;

    const TERMS: Terms = Terms::new("test", &[Signal::GpuUtilization], false);

    /// The same readings in every run, but only the training runs' logger is fast and has power.
    fn runs(seconds: [i64; 4]) -> Vec<RunData> {
        let run = |(number, seconds): (usize, i64)| {
            let (class, tenths) = [(Class::Training, 1), (Class::Hpc, 10)][number % 2];
            let row = |tenth: i64| {
                let mut sample = Sample::new(tenth * 100_000_000);
                sample.set(Signal::GpuUtilization, (50 + tenth / 10 % 7) as f64);
                _ = class == Class::Training && sample.set(Signal::PowerDraw, 300.0);
                sample
            };
            let samples = Vec::from_iter((0..=10 * seconds).step_by(tenths).map(row));
            let name = number.to_string();
            RunData {
                channels: Channels::of(&samples, None),
                ..RunData::named(&name, &name, class)
            }
        };
        seconds.into_iter().enumerate().map(run).collect()
    }

    #[test]
    fn a_loggers_columns_and_rate_cannot_give_the_class_away() {
        let runs = runs([40; 4]);
        let cohort = Cohort::gather(TERMS, &runs).unwrap();
        let values =
            |at: usize| Vec::from_iter(cohort.members[at].rows.concat().iter().map(|f| f.value));
        assert_eq!(cohort.poll.unwrap().rate_hz, 1.0);
        assert!(!values(0).is_empty());
        assert_eq!(values(0), values(1));
    }

    #[test]
    fn a_short_run_does_not_make_up_the_numbers() {
        assert!(Cohort::gather(TERMS, &runs([40, 40, 40, 20])).is_none());
    }
}
