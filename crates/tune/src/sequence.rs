//! Kernels in the order that a program runs them, with what each setting would cost.

use std::collections::HashMap;

use gpuwarden_trace::spreadsheet::Spreadsheet;
use rayon::prelude::*;

use crate::error::{Error, Result};
use crate::estimate::Estimate;
use crate::model::Model;
use crate::sweep::{Kernel, Point, Setting, Sweep};

/// A kernel at every setting.
#[derive(Clone, Debug)]
pub(crate) struct Curve {
    pub(crate) application: String,
    pub(crate) name: String,
    pub(crate) top: Point,
    /// Nothing, where it was neither measured nor predicted.
    pub(crate) estimates: Vec<Option<Estimate>>,
}

impl Curve {
    pub(crate) fn new(kernel: &Kernel, estimates: impl Iterator<Item = Option<Estimate>>) -> Self {
        let Kernel { application, name, top, .. } = kernel;
        let (application, name) = (application.clone(), name.clone());
        Self { application, name, top: *top, estimates: estimates.collect() }
    }
}

/// Launches of one kernel in a row, which share a setting.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Entry {
    pub(crate) curve: usize,
    pub(crate) launches: u32,
}

/// One pass of a program's loop.
#[derive(Clone, Debug)]
pub struct Sequence {
    /// With the highest clocks last.
    pub(crate) settings: Vec<Setting>,
    pub(crate) curves: Vec<Curve>,
    pub(crate) entries: Vec<Entry>,
    pub(crate) predicted: bool,
}

impl Sequence {
    /// Each of a sweep's kernels once, in the file's order. A model predicts from their runs at
    /// the highest clocks; without one, the measured rows are used.
    pub fn of(sweep: &Sweep, model: Option<&Model>) -> Result<Self> {
        model.map(|model| model.check(sweep)).transpose()?;
        let curve = |kernel: &Kernel| match model {
            Some(model) => Curve::new(kernel, model.predict(sweep, kernel).into_iter().map(Some)),
            None => {
                let points = sweep.settings.iter().map(|setting| kernel.points.get(setting));
                Curve::new(kernel, points.map(|point| point.copied().map(Estimate::measured)))
            }
        };
        Ok(Self {
            settings: model.map_or_else(|| sweep.settings.clone(), Model::settings),
            curves: sweep.kernels.par_iter().map(curve).collect(),
            entries: (0..sweep.kernels.len()).map(|curve| Entry { curve, launches: 1 }).collect(),
            predicted: model.is_some(),
        })
    }

    /// Keeps one application's kernels.
    pub fn only(mut self, application: &str) -> Result<Self> {
        self.entries.retain(|entry| self.curves[entry.curve].application == application);
        if self.entries.is_empty() {
            return Err(Error::Request(format!("no kernel is of application {application:?}")));
        }
        Ok(self)
    }

    /// Takes its order from a CSV with `kernel`, and perhaps `application` and `launches`.
    pub fn ordered(mut self, csv: &[u8]) -> Result<Self> {
        let (table, [kernel]) = Spreadsheet::parse(csv, ["kernel"])?;
        let (application, launches) = (table.column("application"), table.column("launches"));
        let known =
            |name: &&String| matches!(&name[..], "" | "kernel" | "application" | "launches");
        if let Some(name) = table.names.iter().find(|name| !known(name)) {
            return Err(Error::Input(format!(
                "unknown column {name}. A sequence has kernel, application and launches."
            )));
        }
        let mut by_name: HashMap<&str, Vec<usize>> = HashMap::new();
        for entry in &self.entries {
            let same = by_name.entry(&self.curves[entry.curve].name).or_default();
            if !same.contains(&entry.curve) {
                same.push(entry.curve);
            }
        }
        let mut entries = Vec::new();
        for row in &table.rows {
            let name = table.name(row, kernel)?;
            let owner = application.map(|column| table.name(row, column)).transpose()?;
            let mut found = by_name.get(name).into_iter().flatten().filter(|&&curve| {
                owner.is_none_or(|owner| self.curves[curve].application == owner)
            });
            let Some(&curve) = found.next() else {
                let of = owner.map(|owner| format!(" of {owner:?}")).unwrap_or_default();
                return Err(row.error(format!("kernel {name:?}{of} is not among the runs")).into());
            };
            if found.next().is_some() {
                return Err(row
                    .error(format!(
                        "several applications have a kernel {name:?}. Add an application column."
                    ))
                    .into());
            }
            let launches = launches.map_or(Ok(1), |column| table.whole(row, column))?;
            entries.push(Entry { curve, launches });
        }
        self.entries = entries;
        Ok(self)
    }

    /// How many settings there are to choose from.
    pub fn settings(&self) -> usize {
        self.settings.len()
    }

    /// These entries alone, each with a curve of its own.
    pub(crate) fn pick(&self, entries: &[Entry]) -> Self {
        Self {
            settings: self.settings.clone(),
            curves: entries.iter().map(|entry| self.curves[entry.curve].clone()).collect(),
            entries: entries.iter().enumerate().map(|(curve, &e)| Entry { curve, ..e }).collect(),
            predicted: self.predicted,
        }
    }

    /// An entry's time and power at the highest clocks, over all its launches.
    pub(crate) fn top(&self, entry: &Entry) -> Point {
        let top = self.curves[entry.curve].top;
        Point { time_ms: top.time_ms * f64::from(entry.launches), ..top }
    }
}
