//! One GPU's power and traffic, as a mean for each second in which it worked.

use gpuwarden_trace::{Sample, Signal};

const MAX_SECONDS: usize = 900;
/// Jobs that merely start together also rise together.
const RAMP_S: i64 = 5;
const WORK_ABOVE_PCT: f64 = 2.0;
pub(super) const CHANNELS: [Channel; 3] = [Channel::Nvlink, Channel::Pcie, Channel::Power];

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Channel {
    Nvlink,
    Pcie,
    Power,
}

impl Channel {
    pub(super) fn name(self) -> &'static str {
        ["nvlink", "pcie", "power"][self as usize]
    }
}

#[derive(Default)]
pub(super) struct SecondMeans {
    /// Each second, with a mean for each channel that was read in it.
    seconds: Vec<(i64, [Option<f32>; 3])>,
    open: Second,
}

#[derive(Default)]
struct Second {
    number: i64,
    works: bool,
    sums: [(f64, u32); 3],
}

impl SecondMeans {
    #[inline]
    pub(super) fn is_full(&self) -> bool {
        self.seconds.len() >= MAX_SECONDS
    }

    pub(super) fn push(&mut self, sample: &Sample) {
        let number = sample.time_ns.div_euclid(1_000_000_000);
        if number != self.open.number {
            self.close(number);
        }
        let busy = sample.get(Signal::GpuUtilization).or(sample.get(Signal::SmActive));
        self.open.works |= busy.is_some_and(|pct| pct > WORK_ABOVE_PCT);
        let readings = [Signal::NvlinkTx, Signal::PcieRx, Signal::PowerDraw].map(|s| sample.get(s));
        for (sum, reading) in self.open.sums.iter_mut().zip(readings) {
            *sum = reading.map_or(*sum, |reading| (sum.0 + reading, sum.1.saturating_add(1)));
        }
    }

    fn close(&mut self, next: i64) {
        let Second { number, works, sums } =
            std::mem::replace(&mut self.open, Second { number: next, ..Second::default() });
        if works {
            let mean =
                |(sum, count): (f64, u32)| (count > 0).then(|| (sum / f64::from(count)) as f32);
            self.seconds.push((number, sums.map(mean)));
        }
    }

    /// In time order, and without the start of the work.
    pub(super) fn closed(mut self) -> Self {
        self.close(0);
        self.seconds.sort_by_key(|second| second.0);
        self.seconds.dedup_by_key(|second| second.0);
        let steady = self.seconds.first().map_or(0, |first| first.0 + RAMP_S);
        self.seconds.retain(|second| second.0 >= steady);
        self
    }

    /// The seconds in which the channel was read, with its means.
    pub(super) fn readings(&self, channel: Channel) -> impl Iterator<Item = (i64, f64)> {
        self.seconds
            .iter()
            .filter_map(move |(at, means)| Some((*at, means[channel as usize]?.into())))
    }

    pub(super) fn at(&self, second: i64, channel: Channel) -> Option<f64> {
        let place = self.seconds.binary_search_by_key(&second, |own| own.0).ok()?;
        self.seconds[place].1[channel as usize].map(f64::from)
    }

    pub(super) fn mean(&self, channel: Channel) -> Option<f64> {
        let count = self.readings(channel).count();
        (count > 0)
            .then(|| self.readings(channel).map(|reading| reading.1).sum::<f64>() / count as f64)
    }

    pub(super) fn span_s(&self) -> Option<(i64, i64)> {
        Some((self.seconds.first()?.0, self.seconds.last()?.0))
    }
}
