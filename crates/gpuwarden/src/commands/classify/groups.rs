//! Verdicts together with the groups of GPUs that work on one job.

use std::fmt::{self, Write};

use anstyle::Style;
use gpuwarden_detect::{Classifier, Group, Grouper, Model};
use gpuwarden_trace::{GpuStream, Metadata, Sample};
use serde::Serialize;

use super::logs::Sink;
use crate::output::{BOLD, DIM, plain, span};
use crate::show::reports::{Row, paragraph};

const MAX_SHOWN: usize = 16;

/// A group, and the log that it is in.
#[derive(Serialize)]
pub(crate) struct GroupRow {
    source: String,
    #[serde(flatten)]
    group: Group,
}

/// What one source showed.
pub(super) struct Rows {
    pub(super) gpus: Vec<Row>,
    pub(super) groups: Vec<GroupRow>,
}

/// Judges one source's GPUs alone and side by side.
pub(super) struct Observer<'m> {
    pub(super) classifier: Classifier<'m>,
    pub(super) grouper: Grouper,
}

impl<'m> Observer<'m> {
    pub(super) fn new(model: &'m Model) -> Self {
        Self { classifier: Classifier::new(model), grouper: Grouper::default() }
    }

    pub(super) fn rows(self, source: &str) -> Rows {
        let row = |group| GroupRow { source: source.to_owned(), group };
        let gpus = Row::all(source, self.classifier);
        Rows { gpus, groups: self.grouper.finish().into_iter().map(row).collect() }
    }
}

impl Sink for Observer<'_> {
    type Gpu = Rows;

    fn begin(&mut self, metadata: &Metadata) {
        self.classifier.set_process_spans(&metadata.processes);
    }

    fn push(&mut self, track: &GpuStream, sample: &Sample) {
        self.classifier.push(track, sample);
        self.grouper.push(track, sample);
    }

    fn finish(mut self, source: &str, metadata: &Metadata) -> Vec<Self::Gpu> {
        self.classifier.set_process_spans(&metadata.processes);
        vec![self.rows(source)]
    }
}

pub(super) fn write(text: &mut String, rows: &[GroupRow]) -> fmt::Result {
    for GroupRow { source, group } in rows.iter().take(MAX_SHOWN) {
        let host = group.host.as_ref().map(|host| format!(", {host}")).unwrap_or_default();
        let name = |(index, uuid): (&Option<u32>, &Option<String>)| {
            index.map(|index| index.to_string()).or(uuid.clone()).unwrap_or("-".to_owned())
        };
        let gpus = Vec::from_iter(group.gpus.iter().zip(&group.uuids).map(name)).join(", ");
        let title = plain(&format!("{source}{host}: GPUs {gpus} work in step"));
        writeln!(text, "\n{BOLD}{title}{BOLD:#}")?;
        paragraph(text, &evidence(group), Style::new())?;
    }
    match rows.len().saturating_sub(MAX_SHOWN) {
        0 => Ok(()),
        more => writeln!(text, "{DIM}and {more} more groups, which --json lists{DIM:#}"),
    }
}

fn evidence(group: &Group) -> String {
    let words = [("nvlink", "NVLink traffic"), ("pcie", "PCIe traffic"), ("power", "power")];
    let clause = |(key, words)| {
        let shared = group.signals.get(key)?;
        let rhythm = shared.period_s.map(|period_s| format!(" (it beats every {period_s:.1} s)"));
        Some(format!("{:.2} in {words}{}", shared.synchrony, rhythm.unwrap_or_default()))
    };
    let clauses = Vec::from_iter(words.into_iter().filter_map(clause)).join(", ");
    format!("Over {}, their changes correlate at {clauses}.", span(group.seconds))
}
