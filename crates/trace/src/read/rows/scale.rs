//! Reads one column's cells in our units.

use super::readings::Readings;
use crate::read::cell::number::{self, Cell, Mark};
use crate::read::cell::quick::{Ending, Tail};
use crate::read::cell::row::Cells;
use crate::read::cell::text::trim;
use crate::read::cell::unit::{Dimension, Unit};
use crate::read::columns::{Column, Quantity};
use crate::read::error::excerpt;
use crate::read::limits::MAX_GPU_W;
use crate::read::loss::{Damage, LossKind, OUT_OF_RANGE};
use crate::read::output::{Output, Place};
use crate::read::screen::MIN_GPU_W;
use crate::{Signal, Tier};

const NOT_A_NUMBER: Damage = Damage::value("that could not be read as a number in a known unit");
const MILLIWATTS_AS_WATTS: Damage = Damage::value(
    "of power around or above 3 kW, which no single GPU draws; if they are milliwatts, name the \
     column power_mw with --columns",
);
const KILOWATTS_OR_WATTS: Damage = Damage::value(
    "of power that stays below 1.5 and names no unit; name the column power_kw or power_w with \
     --columns",
);

/// How a column's bare numbers are scaled.
#[derive(Clone, Copy, PartialEq)]
enum Scale {
    Known(Unit),
    /// The name gives no unit, and no value has hinted at one yet.
    Open,
    /// Taken as 0 to 1, until a value says otherwise.
    LikelyRatio,
    Unknowable,
    /// The values do not fit the unit, so that none can be trusted.
    Wrong(Damage),
}

pub(super) struct ColumnScale {
    name: String,
    quantity: Quantity,
    scale: Scale,
    /// The last unit written in a cell, and what it meant.
    suffix: Vec<u8>,
    suffix_meaning: Option<(Quantity, Unit)>,
    /// How the last cell ended and what that meant, where the next can be read in the same way.
    fast_path: Option<FastPath>,
    /// Whether values were read as ratios before one showed them to be percentages.
    pub(super) has_misread_ratios: bool,
}

#[derive(Clone, Copy)]
struct FastPath {
    ending: Ending,
    quantity: Quantity,
    /// `None` where the cells are in our unit already.
    unit: Option<Unit>,
}

impl ColumnScale {
    pub(super) fn new(column: &Column, quantity: Quantity) -> Self {
        let scale = column.unit.map_or(Scale::Open, Scale::Known);
        Self {
            name: column.name.clone(),
            quantity,
            scale,
            suffix: Vec::new(),
            suffix_meaning: None,
            fast_path: None,
            has_misread_ratios: false,
        }
    }

    /// Settles an unstated unit from the first cells, where they allow it.
    pub(super) fn prime<'a>(
        &mut self,
        cells: impl Iterator<Item = &'a [u8]>,
        mark: Mark,
        output: &mut Output,
    ) {
        let bare = |cell| match number::parse(cell, mark) {
            Cell::Number(value, []) if value > 0.0 => Some(value),
            _ => None,
        };
        let mut positive: Vec<_> = cells.filter_map(bare).collect();
        match self.scale {
            Scale::Open => self.settle(&mut positive, output),
            // The few values of such a column that would fit a GPU are in the wrong unit too.
            Scale::Known(unit) if self.is_draw() && !output.is_recording() => {
                // Past 1 MW they are a driver's marks for a blank.
                let is_too_much = |&&value: &&f64| (MAX_GPU_W..1e6).contains(&unit.convert(value));
                if positive.iter().filter(is_too_much).count() * 2 > positive.len() {
                    self.scale = Scale::Wrong(MILLIWATTS_AS_WATTS);
                }
            }
            _ => {}
        }
    }

    /// Adds a cell's reading to its row's. That is quick where the cell looks like the last.
    #[inline]
    pub(super) fn read_into(
        &mut self,
        readings: &mut Readings,
        cells: &(impl Cells + ?Sized),
        column: usize,
        mark: Mark,
        place: Place,
        output: &mut Output,
    ) {
        let tail = cells.tail(column);
        if let (Some(FastPath { ending, quantity, unit }), Some(tail)) = (&self.fast_path, tail)
            && let Some(value) = ending.read(tail)
            && readings.set(*quantity, unit.as_ref().map_or(value, |unit| unit.convert(value)))
        {
            return;
        }
        let Some((quantity, value)) = self.read(cells.cell(column), mark, place, output) else {
            return;
        };
        readings.set(quantity, value);
        if let Some(tail) = tail.filter(|_| mark == Mark::Point) {
            self.fast_path = self.fast_path_for(tail).or(self.fast_path);
        }
    }

    /// What the number in this cell means, if the cell was just read in the quick way.
    pub(super) fn meaning(&self, tail: Tail) -> Option<(Quantity, Option<Unit>)> {
        let FastPath { ending, quantity, unit } = self.fast_path?;
        ending.read(tail).map(|_| (quantity, unit))
    }

    #[inline(never)]
    fn fast_path_for(&self, tail: Tail) -> Option<FastPath> {
        let ending = Ending::of(tail)?;
        let (value, cell) = (ending.read(tail)?, trim(&tail.text[tail.start..]));
        let (quantity, unit) = match (number::parse(cell, Mark::Point), self.scale) {
            (Cell::Number(slow, []), Scale::Known(unit)) if slow == value => (self.quantity, unit),
            (Cell::Number(slow, [_, ..]), _) if slow == value => self.suffix_meaning?,
            _ => return None,
        };
        let unit = Some(unit).filter(|unit| *unit != Unit::ours(unit.dimension));
        Some(FastPath { ending, quantity, unit })
    }

    /// The reading in a cell. One that is damaged is counted, with `place` to say where.
    #[inline(never)]
    pub(super) fn read(
        &mut self,
        cell: &[u8],
        mark: Mark,
        place: Place,
        output: &mut Output,
    ) -> Option<(Quantity, f64)> {
        let (value, meaning) = match number::parse(cell, mark) {
            Cell::Missing | Cell::Number(-1.0, _) => return None,
            Cell::Junk => (0.0, None),
            Cell::Number(value, []) => match self.scale {
                Scale::Known(unit) => (value, Some((self.quantity, unit))),
                _ => {
                    let unit = self.unstated_unit(value, output);
                    if let Scale::Wrong(damage) = self.scale {
                        self.discard(damage, cell, place, output);
                    }
                    (value, Some((self.quantity, unit?)))
                }
            },
            Cell::Number(value, suffix) => {
                if !suffix.iter().eq(&self.suffix) {
                    self.learn_suffix(suffix);
                }
                (value, self.suffix_meaning)
            }
        };
        let reading = meaning.map(|(quantity, unit)| (quantity, unit.convert(value)));
        let damage = match reading {
            Some((quantity, value)) if quantity.is_plausible(value) => return reading,
            Some(_) => OUT_OF_RANGE,
            None => NOT_A_NUMBER,
        };
        self.discard(damage, cell, place, output);
        None
    }

    fn discard(&self, damage: Damage, cell: &[u8], place: Place, output: &mut Output) {
        output.discard(damage, || {
            format!("{place}, {} in {}", excerpt(cell), excerpt(self.name.as_bytes()))
        });
    }

    #[cold]
    fn learn_suffix(&mut self, suffix: &[u8]) {
        self.suffix = suffix.to_vec();
        self.suffix_meaning = Unit::parse(number::unit_of_part(suffix))
            .and_then(|unit| Some((self.quantity.measured_in(unit)?, unit)));
    }

    fn unstated_unit(&mut self, value: f64, output: &mut Output) -> Option<Unit> {
        if self.scale == Scale::Open && value > 0.0 {
            self.settle(&mut [value], output);
        }
        match self.scale {
            Scale::Known(unit) => Some(unit),
            Scale::Open => Some(Unit::ours(self.quantity.dimension())),
            Scale::LikelyRatio if value > 1.5 && value <= 100.0 => {
                self.scale = Scale::Known(Unit::PERCENT);
                self.has_misread_ratios = true;
                Some(Unit::PERCENT)
            }
            Scale::LikelyRatio => Some(Unit::RATIO),
            Scale::Unknowable | Scale::Wrong(_) => None,
        }
    }

    /// Chooses between the units that loggers use, which lie a hundred times or more apart.
    fn settle(&mut self, positive: &mut [f64], output: &mut Output) {
        positive.sort_by(f64::total_cmp);
        let Some(&typical) = positive.get(positive.len() / 2) else { return };
        let fractional = positive.iter().any(|value| value.fract() != 0.0);
        let within_one =
            positive.iter().all(|&value| value <= 1.5 || value > 100.0) && typical <= 1.5;
        let profiling =
            matches!(self.quantity, Quantity::Signal(signal) if signal.tier() == Tier::Profiling);
        let name = self.name.split('{').next().unwrap_or_default().to_ascii_lowercase();
        let is_total = self.quantity == Quantity::Signal(Signal::MemTotal);
        let dimension = self.quantity.dimension();
        let (scale, verdict) = match dimension {
            // DCGM is where such columns come from, and it gives ratios.
            Dimension::Share if within_one && (profiling || name.ends_with("ratio")) => {
                (Scale::LikelyRatio, "")
            }
            Dimension::Share if within_one && fractional => {
                (Scale::LikelyRatio, "read as a ratio from 0 to 1")
            }
            Dimension::Power if (3e6..3e9).contains(&typical) => {
                (Scale::Known(Unit::MICROWATTS), "read as microwatts")
            }
            Dimension::Power if (MAX_GPU_W..3e6).contains(&typical) => {
                (Scale::Known(Unit::MILLIWATTS), "read as milliwatts")
            }
            Dimension::Power
                if self.is_draw() && positive.iter().all(|&value| value < MIN_GPU_W) =>
            {
                (Scale::Wrong(KILOWATTS_OR_WATTS), "")
            }
            // As MiB/s, this would be more than any link carries.
            Dimension::Data if name.contains("bytes") && typical >= 2e6 => {
                (Scale::Known(Unit::BYTES), "")
            }
            Dimension::Frequency if (1e7..1e10).contains(&typical) => {
                (Scale::Known(Unit::HERTZ), "read as Hz")
            }
            Dimension::Data | Dimension::Energy if !self.quantity.is_memory() => {
                (Scale::Unknowable, "left out")
            }
            Dimension::Data if (1e6..1e13).contains(&typical) => {
                (Scale::Known(Unit::BYTES), "read as bytes")
            }
            Dimension::Data if typical < 400.0 && (fractional || is_total) => {
                // "Used" is a size, but "usage" or a bare "memory" is as often a percentage.
                match ["used", "total", "free", "alloc", "reserved"]
                    .iter()
                    .any(|word| name.contains(word))
                {
                    true => (Scale::Known(Unit::GIB), "read as GiB"),
                    false => (Scale::Unknowable, "left out"),
                }
            }
            _ => (Scale::Known(Unit::ours(dimension)), ""),
        };
        self.scale = scale;
        if !verdict.is_empty() {
            self.note(&format!("names no unit, and was {verdict}"), output);
        }
    }

    fn is_draw(&self) -> bool {
        matches!(self.quantity, Quantity::Signal(Signal::PowerDraw | Signal::PowerInstant))
    }

    /// Reports the values that went out as ratios, if the column has since shown percentages.
    pub(super) fn finish(&self, output: &mut Output) {
        if self.has_misread_ratios {
            let message = format!(
                "{} holds percentages after all, so its earlier values are 100 times too high. \
                 End its name with _pct, in the file or with --columns.",
                excerpt(self.name.as_bytes())
            );
            output.losses.add(LossKind::Values, message);
        }
    }

    fn note(&self, finding: &str, output: &mut Output) {
        let name = excerpt(self.name.as_bytes());
        output.warn(format!("{name} {finding}. To state the unit, end the name with it, in the file or with --columns."));
    }
}
