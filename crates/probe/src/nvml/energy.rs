//! The driver's energy counters, read on demand. A feed reads them only every 10 s.

use super::Driver;
use crate::{Options, Problem};

/// The energy counters of the cards that a [`Feed`](crate::Feed) with the same options reads.
pub struct EnergyCounters(Driver);

impl EnergyCounters {
    /// Opens the driver.
    pub fn open(options: &Options) -> Result<Self, Problem> {
        Driver::open(options).map(Self)
    }

    /// Each card's joules since the driver was loaded. Cards before Volta have no counter.
    pub fn read_j(&self) -> Vec<Option<f64>> {
        let read_mj = |gpu| self.0.device(gpu).and_then(|own| own.total_energy_consumption()).ok();
        self.0.gpus.iter().map(|gpu| Some(read_mj(gpu)? as f64 / 1e3)).collect()
    }
}
