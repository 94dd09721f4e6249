//! Corrects what a header suggests, by what the first rows hold.

use std::collections::HashSet;

use crate::Signal;
use crate::read::cell::number::{self, Cell, Mark};
use crate::read::cell::unit::{Dimension, Unit, squash};
use crate::read::columns::{Column, Quantity, Role};
use crate::read::error::{Outcome, excerpt, refuse};
use crate::read::output::Output;

/// The first rows of a log, each as wide as its header.
#[derive(Default)]
pub(in crate::read) struct Preview {
    pub(in crate::read) rows: Vec<Vec<Vec<u8>>>,
    pub(in crate::read) mark: Mark,
}

impl Preview {
    pub(in crate::read) fn cells(&self, column: usize) -> impl Iterator<Item = &[u8]> + Clone {
        self.rows.iter().filter_map(move |row| row.get(column)).map(Vec::as_slice)
    }

    pub(in crate::read) fn numbers(&self, column: usize) -> impl Iterator<Item = f64> + Clone {
        self.cells(column).filter_map(|cell| match number::parse(cell, self.mark) {
            Cell::Number(value, _) => Some(value),
            _ => None,
        })
    }

    /// The first unit that a cell of the column spells out.
    pub(in crate::read) fn unit(&self, column: usize) -> Option<Unit> {
        self.cells(column).find_map(|cell| match number::parse(cell, self.mark) {
            Cell::Number(_, suffix @ [_, ..]) => Unit::parse(suffix),
            _ => None,
        })
    }

    pub(in crate::read) fn is_constant(&self, column: usize) -> bool {
        let mut cells = self.cells(column);
        cells.next().is_none_or(|first| cells.all(|cell| cell == first))
    }
}

pub(super) fn refine(columns: &mut [Column], preview: &Preview, output: &mut Output) -> Outcome {
    point_out_near_misses(columns, preview, output);
    let has_cpu = columns.iter().any(|column| squash(&column.name).contains("cpu"));
    for (at, column) in columns.iter_mut().enumerate() {
        if let Some(role) = true_role(column, at, preview, has_cpu) {
            column.role = role;
        }
    }
    name_unlabelled(columns, preview, output)?;
    keep_one_shape(columns);
    drop_host_readings(columns, has_cpu);
    spot_memory_share(columns, preview);
    Ok(())
}

/// Where a log seems to lack utilisation or power, names the unknown column that may hold it.
fn point_out_near_misses(columns: &[Column], preview: &Preview, output: &mut Output) {
    const OTHER_THINGS: [&str; 12] =
        ["cpu", "mem", "ram", "disk", "enc", "dec", "jpeg", "ofa", "limit", "cap", "max", "min"];
    let wanted: [(_, &[_]); 2] = [
        ("util", &[Signal::GpuUtilization, Signal::SmActive]),
        ("power", &[Signal::PowerDraw, Signal::PowerInstant]),
    ];
    for (word, signals) in wanted {
        let is_read = |column: &Column| {
            signals.iter().any(|&signal| column.quantity() == Some(Quantity::Signal(signal)))
        };
        let is_near = |(at, column): &(usize, &Column)| {
            let name = squash(&column.name);
            column.role == Role::Ignored
                && name.contains(word)
                && !OTHER_THINGS.iter().any(|other| name.contains(other))
                && preview.numbers(*at).next().is_some()
        };
        if !columns.iter().any(is_read)
            && let Some((_, column)) = columns.iter().enumerate().find(is_near)
        {
            output.warn(format!(
                "{} is not a known name, and was left out. If it is the GPU's, call it {}, in the \
                 file or with --columns.",
                excerpt(column.name.as_bytes()),
                signals[0].name()
            ));
        }
    }
}

/// To NVML, memory utilisation is how busy the memory is. GPUtil and many scripts mean how full.
fn spot_memory_share(columns: &mut [Column], preview: &Preview) {
    let find = |signal| {
        columns.iter().position(|column| column.quantity() == Some(Quantity::Signal(signal)))
    };
    let [Some(share), Some(used), Some(total)] =
        [Signal::MemUtilization, Signal::MemUsed, Signal::MemTotal].map(find)
    else {
        return;
    };
    let fills =
        || preview.numbers(used).zip(preview.numbers(total)).map(|(used, total)| used / total);
    let agrees = |scale: f64| {
        preview
            .numbers(share)
            .zip(fills())
            .all(|(share, fill)| (share / scale - fill).abs() < 0.006)
    };
    // NVML gives whole numbers, and in a few rows those could agree by chance.
    let is_proven = preview.numbers(share).any(|share| share.fract() != 0.0)
        || fills().filter(|&fill| fill > 0.02).count() >= 10;
    if is_proven
        && (agrees(1.0) || agrees(100.0))
        && Signal::from_name(&columns[share].name).is_none()
    {
        let name = |column: &Column| squash(&column.name).replace(char::is_numeric, "");
        // In a table with columns for each GPU, its namesakes mean the same.
        let found = name(&columns[share]);
        columns
            .iter_mut()
            .filter(|column| name(column) == found)
            .for_each(|column| column.role = Role::Ignored);
    }
}

/// The role of a column whose name is commonly used for something else.
fn true_role(column: &Column, at: usize, preview: &Preview, has_cpu: bool) -> Option<Role> {
    const MAX_GPUS_IN_A_HOST: usize = 16;
    let mut numbers = preview.numbers(at);
    match (column.role, squash(&column.name).as_str()) {
        (Role::Time, "epoch") if !numbers.clone().any(|value| value > 1e9) => Some(Role::Ignored),
        (Role::Index, "gpu") => {
            let is_load =
                |value: f64| value.fract() != 0.0 || (has_cpu && value > MAX_GPUS_IN_A_HOST as f64);
            (preview.unit(at) == Some(Unit::PERCENT) || numbers.any(is_load))
                .then_some(Role::Reading(Quantity::Signal(Signal::GpuUtilization)))
        }
        (Role::Index, "index" | "idx" | "id" | "no" | "num" | "number") => {
            let distinct = preview.cells(at).collect::<HashSet<_>>().len();
            (distinct > MAX_GPUS_IN_A_HOST && distinct == preview.rows.len())
                .then_some(Role::Ignored)
        }
        // Overlays log a flag of this name, which is 1 while the card is held at its limit.
        (Role::Reading(Quantity::Signal(Signal::PowerLimit)), _) if column.unit.is_none() => {
            (numbers.clone().next().is_some() && numbers.all(|value| value == 0.0 || value == 1.0))
                .then_some(Role::Ignored)
        }
        // Alone, these more often name a neural network or a phase than a card.
        (Role::Name, "model" | "type") => Some(Role::Ignored),
        _ => None,
    }
}

/// Works out what columns such as `GPU 0` measure, as W&B and Grafana panels export them.
fn name_unlabelled(columns: &mut [Column], preview: &Preview, output: &mut Output) -> Outcome {
    let bare: Vec<_> =
        (0..columns.len()).filter(|&at| columns[at].role == Role::Unlabelled).collect();
    let Some(&first) = bare.first() else { return Ok(()) };
    if columns.iter().any(|column| column.quantity().is_some() && column.names_gpu) {
        bare.iter().for_each(|&at| columns[at].role = Role::Ignored);
        return Ok(());
    }
    let name = excerpt(columns[first].name.as_bytes());
    let peak = bare.iter().flat_map(|&at| preview.numbers(at)).fold(0.0, f64::max);
    let signal = match preview.unit(first).map(|unit| unit.dimension) {
        Some(Dimension::Power) => Signal::PowerDraw,
        Some(Dimension::Share) => Signal::GpuUtilization,
        Some(Dimension::Temperature) => Signal::Temperature,
        Some(Dimension::Data) => Signal::MemUsed,
        // Too high for a percentage or a temperature, and too low for a busy card's clock or memory.
        None if peak > 110.0 && peak < 1300.0 => {
            output.warn(format!(
                "columns such as {name} do not say what they measure, and were read as power in \
                 watts. If that is wrong, give the one right name with --columns."
            ));
            Signal::PowerDraw
        }
        _ => refuse!(
            "columns such as {name} do not say what they measure. Give it as the one name in \
             --columns, such as gpu_utilization_pct or power_draw_w."
        ),
    };
    bare.iter().for_each(|&at| columns[at].role = Role::Reading(Quantity::Signal(signal)));
    Ok(())
}

/// A table has a row for each GPU or columns for each GPU. Readings of the other shape are totals,
/// or belong to the host.
fn keep_one_shape(columns: &mut [Column]) {
    let count = |numbered: bool| {
        columns
            .iter()
            .filter(|column| column.is_gpu_evidence() && column.gpu.is_some() == numbered)
            .count()
    };
    let wide = count(true) > 0 && count(true) >= count(false);
    for column in columns {
        let is_about_a_gpu = column.quantity().is_some()
            || matches!(column.role, Role::Index | Role::Uuid | Role::Slot);
        if column.gpu.is_some() != wide && (is_about_a_gpu || !wide) {
            column.role = Role::Ignored;
        }
    }
}

/// Beside `gpu_memory_used`, or beside `cpu` and `gpu_util`, a bare `memory_used` is the host's.
fn drop_host_readings(columns: &mut [Column], has_cpu: bool) {
    let named: HashSet<_> =
        columns.iter().filter(|column| column.names_gpu).filter_map(Column::quantity).collect();
    let gpu_memory_is_named = columns.iter().any(|column| {
        let name = squash(&column.name);
        column.quantity().is_some_and(Quantity::is_memory)
            && (name.contains("gpu") || name.contains("vram"))
    });
    for column in columns.iter_mut().filter(|column| !column.names_gpu) {
        let Some(quantity) = column.quantity() else { continue };
        let is_host_memory = quantity.is_memory()
            && has_cpu
            && (gpu_memory_is_named || quantity == Quantity::Signal(Signal::MemUsedShare));
        if named.contains(&quantity) || is_host_memory {
            column.role = Role::Ignored;
        }
    }
}
