//! Kernels' measured time and power, by clock setting.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fmt;

use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};
use gpuwarden_trace::spreadsheet::{Row, Spreadsheet};

pub(crate) const COLUMNS: [&str; 6] =
    ["application", "kernel", "core_mhz", "mem_mhz", "time_ms", "power_w"];

/// A pair of clocks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Setting {
    /// The core clock.
    pub core_mhz: u32,
    /// The memory clock.
    pub mem_mhz: u32,
}

impl fmt::Display for Setting {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "core {} MHz, memory {} MHz", self.core_mhz, self.mem_mhz)
    }
}

/// One kernel at one setting.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Point {
    pub(crate) time_ms: f64,
    pub(crate) power_w: f64,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Kernel {
    pub(crate) application: String,
    pub(crate) name: String,
    pub(crate) points: BTreeMap<Setting, Point>,
    /// Its run at the highest clocks, and that run's counters.
    pub(crate) top: Point,
    pub(crate) counters: Vec<Option<f64>>,
}

/// Measurements from one card. Every kernel has a run at the highest clocks.
#[derive(Clone, Debug, PartialEq)]
pub struct Sweep {
    /// In rising order, so that the highest clocks come last.
    pub(crate) settings: Vec<Setting>,
    pub(crate) top: Setting,
    pub(crate) counters: Vec<String>,
    /// In the order of their first rows.
    pub(crate) kernels: Vec<Kernel>,
    warnings: Vec<String>,
}

type Runs<'a> = BTreeMap<Setting, (Point, &'a Row)>;

impl Sweep {
    /// Reads a CSV with `application`, `kernel`, `core_mhz`, `mem_mhz`, `time_ms` and `power_w`.
    /// Further numeric columns are counters.
    pub fn parse(csv: &[u8]) -> Result<Self> {
        let (table, columns) = Spreadsheet::parse(csv, COLUMNS)?;
        let runs = runs(&table, columns)?;
        let settings = BTreeSet::from_iter(runs.iter().flat_map(|(_, runs)| runs.keys().copied()));
        let highest = |clock: fn(&Setting) -> u32| settings.iter().map(clock).max().unwrap_or(0);
        let top = Setting { core_mhz: highest(|s| s.core_mhz), mem_mhz: highest(|s| s.mem_mhz) };
        let mut warnings = Vec::new();
        let mut counters = Vec::new();
        for (column, name) in table.names.iter().enumerate() {
            if columns.contains(&column) || name.is_empty() {
                continue;
            }
            let read = Vec::from_iter(table.rows.iter().map(|row| table.number(row, column)));
            let numbers = read.iter().filter(|cell| matches!(cell, Ok(Some(_)))).count();
            if numbers <= read.iter().filter(|cell| cell.is_err()).count() {
                warnings.push(format!("column {name} is not numeric, and is left out"));
            } else {
                read.into_iter().try_for_each(|cell| cell.map(drop))?;
                counters.push(column);
            }
        }
        let mut kernels = Vec::new();
        for ((application, name), runs) in runs {
            let Some(&(point, row)) = runs.get(&top) else {
                return Err(Error::Line {
                    line: runs.values().map(|(_, row)| row.line).min().unwrap_or(1),
                    problem: format!(
                        "kernel {name:?} of {application:?} has no row at the file's highest \
                         clocks ({top})"
                    ),
                });
            };
            kernels.push(Kernel {
                application: application.to_owned(),
                name: name.to_owned(),
                points: runs.iter().map(|(&setting, &(point, _))| (setting, point)).collect(),
                top: point,
                counters: counters
                    .iter()
                    .map(|&c| Ok(table.number(row, c)?))
                    .collect::<Result<_>>()?,
            });
        }
        let counters = Vec::from_iter(counters.iter().map(|&column| table.names[column].clone()));
        for (at, name) in counters.iter().enumerate() {
            if let Some(kernel) = kernels.iter().find(|kernel| kernel.counters[at].is_none()) {
                warnings.push(format!(
                    "{name} is missing at the highest clocks, first for kernel {:?}; a model \
                     takes its median there",
                    kernel.name
                ));
            }
        }
        Ok(Self { settings: Vec::from_iter(settings), top, counters, kernels, warnings })
    }

    /// Keeps only these counters, so that a model can serve runs that have no others.
    pub fn with_counters(mut self, names: &[&str]) -> Result<Self> {
        let place = |name: &&str| {
            let place = self.counters.iter().position(|own| own.eq_ignore_ascii_case(name));
            place.ok_or_else(|| Error::Request(format!("no counter is named {name:?}")))
        };
        let kept = names.iter().map(place).collect::<Result<BTreeSet<_>>>()?;
        self.counters = kept.iter().map(|&at| self.counters[at].clone()).collect();
        for kernel in &mut self.kernels {
            kernel.counters = kept.iter().map(|&at| kernel.counters[at]).collect();
        }
        Ok(self)
    }

    /// Whether a kernel has the very same measurements in both.
    pub fn has_runs_of(&self, other: &Self) -> bool {
        self.kernels
            .iter()
            .any(|own| other.kernels.iter().any(|theirs| own.points == theirs.points))
    }

    /// What was left out or is missing.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    /// How many kernels it holds.
    pub fn kernels(&self) -> usize {
        self.kernels.len()
    }

    /// The applications' names, sorted.
    pub fn applications(&self) -> BTreeSet<&str> {
        self.kernels.iter().map(|kernel| kernel.application.as_str()).collect()
    }
}

pub(crate) fn point(table: &Spreadsheet, row: &Row, [time, power]: [usize; 2]) -> Result<Point> {
    let positive = |column| {
        let number = table.number(row, column)?.filter(|n| (1e-9..=1e12).contains(n));
        number.ok_or_else(|| table.wrong(row, column, "a number above zero, up to 1e12"))
    };
    Ok(Point { time_ms: positive(time)?, power_w: positive(power)? })
}

/// Each kernel's rows, under its application and name.
fn runs(table: &Spreadsheet, columns: [usize; 6]) -> Result<Vec<((&str, &str), Runs<'_>)>> {
    let [application, kernel, core, memory, time, power] = columns;
    let mut places = HashMap::new();
    let mut kernels = Vec::new();
    for row in &table.rows {
        let key = (table.name(row, application)?, table.name(row, kernel)?);
        let setting =
            Setting { core_mhz: table.whole(row, core)?, mem_mhz: table.whole(row, memory)? };
        let point = point(table, row, [time, power])?;
        let place = *places.entry(key).or_insert_with(|| {
            kernels.push((key, Runs::new()));
            kernels.len() - 1
        });
        if let Some((_, earlier)) = kernels[place].1.insert(setting, (point, row)) {
            return Err(row
                .error(format!(
                    "kernel {:?} at {setting} is also on line {}. Average repeated runs, or name \
                 them apart.",
                    key.1, earlier.line
                ))
                .into());
        }
    }
    Ok(kernels)
}
