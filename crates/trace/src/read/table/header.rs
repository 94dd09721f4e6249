//! Finds a table's header among the lines above it, and squares it with `--columns`.

use std::collections::HashSet;

use super::split::{Separator, Splitter, word_ends};
use crate::Signal;
use crate::read::cell::number::is_number;
use crate::read::cell::row::Cells;
use crate::read::cell::time::Times;
use crate::read::cell::unit::{Unit, squash};
use crate::read::columns::{Column, Dialect, Quantity, Role};
use crate::read::error::{Outcome, Stop, refuse};
use crate::read::limits;
use crate::read::options::Options;
use crate::read::output::Output;
use crate::read::rows::survey::Preview;

#[derive(Clone)]
pub(super) struct Header {
    pub(super) splitter: Splitter,
    pub(super) columns: Vec<Column>,
    pub(super) dialect: Dialect,
}

impl Header {
    pub(super) fn new(separator: Separator, names: &[String]) -> Self {
        let (columns, dialect) = Column::parse_all(names);
        let mut splitter = Splitter::new(separator);
        let find = |role| columns.iter().position(|column| column.role == role);
        splitter.elastic_column = find(Role::Time).or(find(Role::Name));
        Self { splitter, columns, dialect }
    }

    /// Reads a line as the header of a table of GPU readings, if it can be one.
    pub(super) fn parse(line: &[u8], separator: Separator) -> Option<Self> {
        let mut names = Vec::new();
        // `ts` and shell loops put a time before each line of `dmon`, the header included.
        let line = match memchr::memchr(b'#', line) {
            Some(hash)
                if separator == Separator::Spaces
                    && Times::default().read_line(&line[..hash]).is_some() =>
            {
                names.push("timestamp".to_owned());
                &line[hash..]
            }
            _ => line,
        };
        let mut splitter = Splitter::new(separator);
        let prefix = prefix(splitter.split(line, 0).cell(0));
        splitter.prefix_words = prefix.map_or(0, |(words, _)| words);
        let row = splitter.split(line, 0);
        let cells = || row.iter().skip(usize::from(prefix.is_some()));
        // `Name : value` is a line of a report.
        let is_report =
            separator == Separator::Spaces && cells().any(|cell| matches!(cell, b":" | b"="));
        if is_report || cells().any(is_number) {
            return None;
        }
        names.extend(prefix.map(|(_, name)| name.to_owned()));
        let name = |cell| String::from_utf8_lossy(cell).replace("\"\"", "\"");
        names.extend(cells().take(limits::COLUMNS + 1).map(name));
        let width = names.len();
        while names.pop_if(|name| name.is_empty()).is_some() {}
        let mut header = Self::new(separator, &names);
        header.splitter.prefix_words = splitter.prefix_words;
        header.splitter.nameless = width - names.len();
        Some(header).filter(Self::is_telemetry)
    }

    /// Makes room for a time that a script has put before each row and not before the header.
    fn admit_time(&mut self, line: &[u8]) -> bool {
        let (width, separator) = (self.columns.len(), self.splitter.separator);
        let row = self.splitter.split(line, 0);
        let is_timed = self.columns.iter().any(|column| column.role == Role::Time);
        if is_timed || row.len() != width + 1 || Times::default().read_line(row.cell(0)).is_none() {
            return false;
        }
        let mut wider = Self::new(separator, &[vec!["time".to_owned()], self.names()].concat());
        wider.is_data(line) && {
            *self = wider;
            true
        }
    }

    /// The header that explains most, among the lines before the first row of data, and its place.
    pub(super) fn find(lines: &[&[u8]]) -> Outcome<Option<(usize, Self)>> {
        let mut best: Option<(usize, Self)> = None;
        let mut has_data = false;
        for (at, line) in lines.iter().enumerate().take(limits::PREAMBLE_LINES) {
            has_data = best
                .as_mut()
                .is_some_and(|(_, header)| header.is_data(line) || header.admit_time(line));
            if has_data {
                break;
            }
            for mut header in
                Separator::ALL.iter().filter_map(|&separator| Self::parse(line, separator))
            {
                // Long names give more known words when cut at their spaces, but fit no row.
                let next = lines.get(at + 1).copied().unwrap_or_default();
                let is_cut_too_fine = header.splitter.separator == Separator::Spaces
                    && best.as_mut().is_some_and(|(own, best)| *own == at && best.is_data(next))
                    && !header.is_data(next);
                if !is_cut_too_fine
                    && best.as_ref().is_none_or(|(_, best)| header.score() > best.score())
                {
                    best = Some((at, header));
                }
            }
        }
        // A sentence about a GPU's power is no header. Without rows to prove it, most names must fit.
        best.take_if(|(at, header)| {
            let stands_out = *at == 0 || *at + 1 == lines.len() || header.dialect != Dialect::Plain;
            !(has_data && header.is_borne_out(&lines[*at + 1..])
                || header.is_convincing() && stands_out)
        });
        best.map(|(at, header)| header.check().map(|()| (at, header))).transpose()
    }

    /// Any line of prose can be cut at its spaces, and some later line will have a number in the
    /// right place. Under a true header, most lines do.
    fn is_borne_out(&mut self, below: &[&[u8]]) -> bool {
        let below = &below[..below.len().min(20)];
        self.splitter.separator != Separator::Spaces
            || self.is_convincing()
            || self.dialect != Dialect::Plain
            || below.iter().filter(|line| self.is_data(line)).count() * 2 > below.len()
    }

    /// Refuses a table whose rows sum up whole runs. Taken for readings, they would give a timeline
    /// and totals that never were. `--columns` or `--interval` says that they are readings.
    pub(super) fn check_for_totals(&self, preview: &Preview, options: &Options) -> Outcome {
        let find = |names: &[&str]| {
            self.columns
                .iter()
                .position(|column| names.iter().any(|name| squash(&column.name).starts_with(name)))
        };
        let is_timed =
            self.columns.iter().any(|column| matches!(column.role, Role::Time | Role::Date))
                || preview
                    .rows
                    .iter()
                    .take(1)
                    .flatten()
                    .any(|cell| Times::default().read_line(cell).is_some());
        let mut evidence = self.columns.iter().filter(|column| column.is_gpu_evidence());
        let only_averages = evidence.clone().any(|column| column.is_average)
            && evidence.all(|column| column.is_average || column.quantity().is_some_and(is_total));
        let has_duration = find(&["duration", "totaltime", "endtime"]).is_some();
        let has_run_in_each_row =
            find(&["runid", "runname", "jobid", "experiment"]).is_some_and(|at| {
                preview.rows.len() > 1
                    && preview.cells(at).collect::<HashSet<_>>().len() == preview.rows.len()
            });
        let is_totals = has_duration && has_run_in_each_row
            || only_averages && (has_duration || has_run_in_each_row || !is_timed);
        if is_totals
            && self.dialect == Dialect::Plain
            && options.columns.is_none()
            && options.interval.is_none()
        {
            return Err(Stop::Unrecognised(
                "a table of totals, with a row for each run and not for each moment. Give the log \
                 that it was made from. If its rows are readings at a steady pace, give that with \
                 --interval."
                    .to_owned(),
            ));
        }
        Ok(())
    }

    pub(super) fn names(&self) -> Vec<String> {
        self.columns.iter().map(|column| column.name.clone()).collect()
    }

    pub(super) fn check(&self) -> Outcome {
        if self.columns.len() > limits::COLUMNS {
            refuse!("more than {} columns. Keep only those about GPUs.", limits::COLUMNS);
        }
        let has = |wanted| self.columns.iter().any(|column| squash(&column.name) == wanted);
        if self.dialect == Dialect::Xpu && has("tileid") {
            refuse!(
                "xpu-smi's rows for each tile of a card. Log whole cards: `xpu-smi dump` without -t."
            );
        }
        let only_memory = self.columns.iter().filter_map(Column::quantity).all(Quantity::is_memory);
        if has("pid") && (only_memory || self.dialect == Dialect::Dmon) {
            return Err(Stop::Unrecognised(
                "it has a row for each process, not for each GPU. Log with `nvidia-smi dmon` or \
                 `nvidia-smi --query-gpu`."
                    .to_owned(),
            ));
        }
        Ok(())
    }

    pub(super) fn is_telemetry(&self) -> bool {
        let has = |role| self.columns.iter().any(|column| column.role == role);
        let has_reading = self.columns.iter().any(|column| column.quantity().is_some());
        let mentions_gpu = self
            .columns
            .iter()
            .any(|column| column.role != Role::Ignored && squash(&column.name).contains("gpu"));
        self.columns.iter().any(Column::is_gpu_evidence)
            || (has_reading && mentions_gpu)
            || (has(Role::Metric) && has(Role::Value) && has(Role::Time))
    }

    fn score(&self) -> usize {
        let known = self.columns.iter().filter(|column| column.role != Role::Ignored).count();
        // Cutting names at their spaces can turn up more known words, by accident.
        let cuts_names = self.splitter.separator == Separator::Spaces
            && self.columns.iter().any(|column| column.name.contains([',', ';', '|']));
        if cuts_names { 0 } else { known }
    }

    pub(super) fn is_convincing(&self) -> bool {
        self.dialect != Dialect::Plain
            && self.score() > 0
            && self.splitter.separator != Separator::Spaces
            || self.score() * 2 > self.columns.len() && self.score() > 1
    }

    /// Whether the line has this header's width, and a number under a reading.
    pub(super) fn is_data(&mut self, line: &[u8]) -> bool {
        let row = self.splitter.split(line, self.columns.len());
        let mut readings = self.columns.iter().zip(row.iter()).filter(|(column, _)| {
            matches!(column.role, Role::Reading(_) | Role::Value | Role::Unlabelled)
        });
        !row.iter().any(|cell| cell == b":")
            && row.fits(self.columns.len())
            && readings.any(|(_, cell)| is_number(cell))
    }

    /// Takes units from the row under the header, if that is what it holds.
    pub(super) fn take_units(&mut self, line: &[u8]) {
        let row = self.splitter.split(line, 0);
        if row.len() < self.columns.len() || row.iter().any(is_number) {
            return;
        }
        for (at, column) in
            self.columns.iter_mut().enumerate().filter(|(_, column)| column.unit.is_none())
        {
            if let Some(unit) = Unit::parse(row.cell(at))
                && let Some(quantity) =
                    column.quantity().and_then(|quantity| quantity.measured_in(unit))
            {
                (column.role, column.unit) = (Role::Reading(quantity), Some(unit));
            }
        }
    }

    /// Lets `--columns` fill in what the header leaves open. One option can cover a folder of
    /// logs, so where the two disagree, the header is right.
    pub(super) fn amend(&mut self, output: &mut Output) {
        let Some(names) = &output.options.columns else { return };
        let (given, _) = Column::parse_all(names);
        // In a table with a row for each reading, a single name is for the series' legends.
        if let [only] = &given[..]
            && self
                .columns
                .iter()
                .any(|column| matches!(column.role, Role::Unlabelled | Role::Metric))
        {
            for column in self.columns.iter_mut().filter(|column| column.role == Role::Unlabelled) {
                *column = Column { gpu: column.gpu.take(), ..only.clone() };
            }
            return;
        }
        let is_open = |column: &Column| matches!(column.role, Role::Ignored | Role::Unlabelled);
        let is_vague = |column: &Column| {
            column.quantity().is_some() && column.unit.is_none() && self.dialect == Dialect::Plain
        };
        let agree = |(own, given): (&Column, &Column)| {
            own.role == given.role || is_open(own) || is_open(given) || is_vague(own)
        };
        if given.len() == self.columns.len() && self.columns.iter().zip(&given).all(agree) {
            for (own, given) in self.columns.iter_mut().zip(given) {
                let unit = given.unit.or(own.unit.filter(|_| own.role == given.role));
                *own = Column { unit, ..given };
            }
        } else {
            output.warn("--columns does not match its header, and the header was used.".to_owned());
        }
    }
}

/// Whether a table of runs would give it without calling it an average.
fn is_total(quantity: Quantity) -> bool {
    quantity.is_memory()
        || matches!(quantity, Quantity::Signal(Signal::Energy | Signal::PowerLimit))
}

/// The words of a time or a host name that stand before a header's first name, and a name for them.
fn prefix(cell: &[u8]) -> Option<(usize, &'static str)> {
    let ends: Vec<_> = word_ends(cell).take(6).collect();
    let is_time = |&end: &usize| Times::default().read_line(&cell[..end]).is_some();
    if let Some(last) = ends.iter().rposition(is_time) {
        return Some((last + 1, "time"));
    }
    let (host, name) = cell.split_at(*ends.first()?);
    let is_known =
        Column::parse(&String::from_utf8_lossy(name), Dialect::Plain).role != Role::Ignored;
    (host.ends_with(b":")
        && is_known
        && Column::parse(&String::from_utf8_lossy(cell), Dialect::Plain).role == Role::Ignored)
        .then_some((1, "host"))
}
