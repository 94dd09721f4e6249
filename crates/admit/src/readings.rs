//! Sums a GPU's samples, and says what bounds the work in them.

use std::collections::BTreeMap;

use gpuwarden_trace::{Sample, Signal};

use crate::Bound;

/// Utilisation up to this is noise.
pub(crate) const IDLE_PCT: f64 = 5.0;
/// Work that stays under this share of every peak is bound by latency.
const LATENCY_PCT: f64 = 20.0;
/// A unit that is this busy bounds the work, even if the others cannot be read.
const SATURATED_PCT: f64 = 60.0;
const PIPES: [Signal; 5] = [
    Signal::TensorActive,
    Signal::Fp32Active,
    Signal::Fp64Active,
    Signal::Fp16Active,
    Signal::IntActive,
];

/// A few seconds of a GPU's signals.
#[derive(Clone, Debug, Default)]
pub struct Readings(BTreeMap<Signal, Totals>);

#[derive(Clone, Debug)]
struct Totals {
    sum: f64,
    count: f64,
    highest: f64,
}

impl Readings {
    /// Takes in a sample.
    pub fn add(&mut self, sample: &Sample) {
        for (signal, value) in sample.iter() {
            self.add_totals(signal, &Totals { sum: value, count: 1.0, highest: value });
        }
    }

    pub(crate) fn merge(&mut self, more: &Self) {
        for (&signal, totals) in &more.0 {
            self.add_totals(signal, totals);
        }
    }

    fn add_totals(&mut self, signal: Signal, more: &Totals) {
        let Totals { sum, count, highest } =
            self.0.entry(signal).or_insert(Totals { sum: 0.0, count: 0.0, highest: more.highest });
        (*sum, *count, *highest) =
            (*sum + more.sum, *count + more.count, highest.max(more.highest));
    }

    pub(crate) fn mean(&self, signal: Signal) -> Option<f64> {
        self.0.get(&signal).map(|totals| totals.sum / totals.count)
    }

    pub(crate) fn highest(&self, signal: Signal) -> Option<f64> {
        self.0.get(&signal).map(|totals| totals.highest)
    }

    pub(crate) fn busy_pct(&self) -> Option<f64> {
        self.mean(Signal::GpuUtilization)
    }

    /// The activity of the memory and of each arithmetic unit that is read, added up.
    pub(crate) fn work_pct(&self) -> Option<f64> {
        let pipes = PIPES.iter().filter_map(|&pipe| self.mean(pipe));
        Some(self.mean(Signal::DramActive)? + pipes.sum::<f64>()).filter(|&pct| pct > 0.0)
    }

    /// What bounds the kernels, while any run.
    pub(crate) fn bound(&self) -> Option<Bound> {
        let busy = self.busy_pct().filter(|&pct| pct > IDLE_PCT)? / 100.0;
        let compute = PIPES.iter().filter_map(|&pipe| self.mean(pipe)).reduce(f64::max);
        // Counters at zero on a busy card have failed.
        let counters =
            compute.zip(self.mean(Signal::DramActive)).filter(|&pair| pair != (0.0, 0.0));
        let Some((compute, memory)) =
            counters.map(|(compute, memory)| (compute / busy, memory / busy))
        else {
            return (self.mean(Signal::MemUtilization)? / busy >= SATURATED_PCT)
                .then_some(Bound::Memory);
        };
        // Where only the tensor cores are counted, the other units may be full.
        let is_whole = self.mean(Signal::Fp32Active).is_some();
        match compute.max(memory) {
            ..SATURATED_PCT if !is_whole => None,
            ..LATENCY_PCT => Some(Bound::Latency),
            _ => Some(if compute > memory { Bound::Compute } else { Bound::Memory }),
        }
    }
}

#[cfg(test)]
mod tests {
    use gpuwarden_trace::Sample;
    use gpuwarden_trace::Signal::*;

    use super::{Bound, Readings};

    #[test]
    fn a_unit_that_was_not_read_is_not_taken_for_idle() {
        for (signals, expected) in [
            (
                &[(TensorActive, 0.0), (DramActive, 5.0), (Fp32Active, 5.0)][..],
                Some(Bound::Latency),
            ),
            (&[(TensorActive, 0.0), (DramActive, 5.0), (Fp32Active, 15.0)], Some(Bound::Compute)),
            (&[(TensorActive, 0.0), (DramActive, 5.0)], None),
            (&[(TensorActive, 0.0), (DramActive, 0.0), (Fp32Active, 0.0)], None),
            (&[(MemUtilization, 40.0)], Some(Bound::Memory)),
            (&[(MemUtilization, 5.0)], None),
        ] {
            let (mut readings, mut sample) = (Readings::default(), Sample::new(0));
            for &(signal, value) in signals.iter().chain(&[(GpuUtilization, 50.0)]) {
                sample.set(signal, value);
            }
            readings.add(&sample);
            assert_eq!(readings.bound(), expected, "{signals:?}");
        }
    }
}
