//! Reads rows of fixed columns.

use std::cmp::{Ordering, Reverse};
use std::collections::{HashMap, HashSet};

use super::readings::Readings;
use super::scale::ColumnScale;
use super::series::{self, Series, Stream};
use super::survey::{self, Preview};
use super::template::{Content, Template, Templates, first_word};
use super::ticks::Ticks;
use super::timing::Timing;
use crate::read::cell::number::{self, Mark};
use crate::read::cell::quick;
use crate::read::cell::row::Cells;
use crate::read::cell::text::{is_missing, trim};
use crate::read::columns::{Column, Identity, Quantity, Role};
use crate::read::error::{Outcome, excerpt, refuse};
use crate::read::loss::BAD_TIME;
use crate::read::output::{Output, Place};
use crate::read::tracks::TrackCache;

/// The columns of one GPU. Most tables have a single group, which serves each row's GPU.
struct Group {
    gpu: Option<Identity>,
    /// Best first.
    labels: Vec<(usize, Role)>,
    /// Best last, so that it overwrites its stand-ins.
    scales: Vec<(usize, ColumnScale)>,
    track_cache: TrackCache,
}

/// The columns of a table with a row for each reading.
struct Long {
    name_column: usize,
    value_column: usize,
    series: Series,
}

pub(in crate::read) struct Rows {
    groups: Vec<Group>,
    timing: Option<Timing>,
    mark: Mark,
    long: Option<Long>,
    /// The columns that are left out, with their names.
    unread: Vec<(usize, String)>,
    has_pods: bool,
    ticks: Option<Ticks>,
    /// Holds the samples of a table that is not in time order.
    sorter: Option<Series>,
    /// The columns that hold numbers in any row of data.
    numeric: Vec<usize>,
    templates: Templates,
    readings: Readings,
    /// The track of the last row that gave a sample.
    last_track: Option<usize>,
}

impl Rows {
    pub(in crate::read) fn new(
        mut columns: Vec<Column>,
        preview: &Preview,
        output: &mut Output,
    ) -> Outcome<Self> {
        survey::refine(&mut columns, preview, output)?;
        let mut by_rank: Vec<_> = columns.iter().enumerate().collect();
        by_rank.sort_by_key(|&(at, column)| (Reverse(column.rank), Reverse(at)));

        let mut scales = HashMap::<_, Vec<_>>::new();
        for &(at, column) in &by_rank {
            let Some(quantity) = column.quantity() else { continue };
            let mut scale = ColumnScale::new(column, quantity);
            scale.prime(preview.cells(at), preview.mark, output);
            scales.entry(column.gpu.clone()).or_default().push((at, scale));
        }
        let find = |role| columns.iter().position(|column| column.role == role);
        let long = find(Role::Metric).zip(find(Role::Value)).filter(|_| scales.is_empty()).map(
            |(name_column, value_column)| {
                scales.insert(None, Vec::new());
                Long { name_column, value_column, series: Series::with_mark(preview.mark) }
            },
        );
        let group = |(gpu, scales): (Option<_>, _)| {
            let labels = by_rank.iter().rev().filter(|(_, column)| {
                Identity::takes(column.role) && (column.gpu.is_none() || column.gpu == gpu)
            });
            let labels = labels.map(|&(at, column)| (at, column.role)).collect();
            Group { gpu, labels, scales, track_cache: TrackCache::default() }
        };
        let is_numeric = |&at: &usize| matches!(columns[at].role, Role::Reading(_) | Role::Value);
        let mut groups: Vec<Group> = scales.into_iter().map(group).collect();
        groups.sort_by_key(|group| {
            let gpu =
                group.gpu.as_ref().map(|identity| (identity.gpu.host.clone(), identity.gpu.index));
            (gpu, group.scales.iter().map(|&(column, _)| column).min())
        });
        let unread = columns.iter().enumerate().filter(|(_, column)| column.role == Role::Ignored);
        Ok(Self {
            groups,
            unread: unread.map(|(at, column)| (at, column.name.clone())).collect(),
            timing: Timing::choose(&columns, preview, output.options),
            mark: preview.mark,
            long,
            has_pods: find(Role::Pod).is_some(),
            ticks: None,
            sorter: None,
            numeric: (0..columns.len()).filter(is_numeric).collect(),
            templates: Templates::default(),
            readings: Readings::new(0),
            last_track: None,
        })
    }

    /// Whether any reading in the row is a number, which no header or message is.
    #[inline]
    pub(in crate::read) fn has_number(&self, cells: &(impl Cells + ?Sized)) -> bool {
        self.numeric.iter().any(|&column| number::is_number(cells.cell(column)))
    }

    /// Whether a message such as `[GPU is lost]` stands in every cell that would name the GPU.
    pub(in crate::read) fn lacks_identity(&self, cells: &impl Cells) -> bool {
        let mut labels = self.groups.iter().flat_map(|group| &group.labels).peekable();
        labels.peek().is_some() && labels.all(|&(column, _)| cells.cell(column).starts_with(b"["))
    }

    /// Whether a row without readings marks an event, with -1 or a word in place of a GPU's index.
    pub(in crate::read) fn is_marker(&self, cells: &impl Cells) -> bool {
        let labels = self.groups.iter().flat_map(|group| &group.labels);
        self.numeric.iter().all(|&column| cells.cell(column).is_empty())
            && labels.filter(|(_, role)| *role == Role::Index).any(|&(column, _)| {
                let index = cells.cell(column);
                index.starts_with(b"-1")
                    || !is_missing(index) && !index.iter().any(u8::is_ascii_digit)
            })
    }

    pub(in crate::read) fn numeric_columns(&self) -> &[usize] {
        &self.numeric
    }

    pub(in crate::read) fn is_timed(&self) -> bool {
        self.timing.is_some()
    }

    /// Whether the columns themselves tell one GPU from another.
    pub(in crate::read) fn tells_gpus_apart(&self, preview: &Preview) -> bool {
        let tells = |&(column, role): &(usize, Role)| match role {
            Role::Name => false,
            Role::Host => !preview.is_constant(column),
            _ => !preview.cells(column).all(is_missing),
        };
        self.long.is_some()
            || self.groups.iter().any(|group| group.gpu.is_some() || group.labels.iter().any(tells))
    }

    /// The times of the first rows, if they have any.
    pub(in crate::read) fn preview_times(&self, preview: &Preview) -> Vec<i64> {
        let Some(mut timing) = self.timing.clone() else { return Vec::new() };
        preview.rows.iter().filter_map(|row| timing.read(&row[..])).collect()
    }

    /// Prepares for times that are too coarse or out of order, going by the first GPU's. Where no
    /// column tells GPUs apart, that has one row in every `turns`.
    pub(in crate::read) fn mend_times(
        &mut self,
        preview: &Preview,
        turns: usize,
        output: &mut Output,
    ) -> Outcome {
        let (Some(mut timing), Some(group), Some(first), None) =
            (self.timing.clone(), self.groups.first(), preview.rows.first(), &self.long)
        else {
            return Ok(());
        };
        if output.is_recording() {
            return Ok(());
        }
        let is_first_gpu = |row: &&Vec<Vec<u8>>| {
            group.labels.iter().all(|&(column, _)| row[column] == first[column])
        };
        let rows = preview.rows.iter().filter(is_first_gpu).step_by(turns);
        let (rows, times_ns): (Vec<_>, Vec<_>) =
            rows.filter_map(|row| Some((row, timing.read(&row[..])?))).unzip();
        let separates_gpus = |(column, _): &&(usize, String)| {
            separates_series(&Vec::from_iter(rows.iter().map(|row| row.cell(*column))), &times_ns)
        };
        if output.options.columns.is_none()
            && !self.has_pods
            && let Some((_, name)) = self.unread.iter().find(separates_gpus)
        {
            refuse!(
                "its rows hold several series under one GPU, which only {} tells apart. With \
                 --columns, call that column host, or - if it is all one GPU.",
                excerpt(name.as_bytes())
            );
        }
        let steps =
            |order| times_ns.windows(2).filter(|pair| pair[1].cmp(&pair[0]) == order).count();
        if steps(Ordering::Less) > 1 && steps(Ordering::Less) * 10 > steps(Ordering::Greater) {
            self.sorter = Some(Series::default());
        }
        if !self.has_pods {
            self.ticks = Ticks::detect(&times_ns, output);
        }
        Ok(())
    }

    /// Reads a row. `position` gives the GPU's index, from the row's time, where no column does.
    #[inline]
    pub(in crate::read) fn push(
        &mut self,
        cells: &(impl Cells + ?Sized),
        place: Place,
        position: impl FnOnce(Option<i64>) -> Option<u32>,
        output: &mut Output,
    ) -> Outcome {
        self.last_track = None;
        let time_ns = self.timing.as_mut().and_then(|timing| timing.read(cells));
        let position = position(time_ns);
        if let (Some(timing), None) = (&self.timing, time_ns) {
            output.discard(BAD_TIME, || format!("{place}, {}", excerpt(cells.cell(timing.column))));
            return output.skip_rows(1);
        }
        for group in &mut self.groups {
            if let Some(Long { name_column, value_column, series }) = &mut self.long {
                let Some(metric) = series.metric(cells.cell(*name_column), output)? else {
                    continue;
                };
                let named =
                    series.gpu_of(metric).map(|gpu| Named { gpu, series: metric.number as u32 });
                let track = group.track(cells, named, position, time_ns, output)?;
                let time_ns = time_ns.ok_or_else(series::untimed)?;
                let stream = Stream { metric, track, owner: None };
                series.add(stream, time_ns, cells.cell(*value_column), place, output)?;
                continue;
            }
            if group.gpu.is_some()
                && group.scales.iter().all(|(column, _)| cells.cell(*column).is_empty())
            {
                continue;
            }
            let track = group.track(cells, None, position, time_ns, output)?;
            let time_ns = match time_ns {
                Some(time_ns)
                    if self.sorter.is_none()
                        && output.repeats(track, time_ns, place)
                        && self.has_pods =>
                {
                    continue;
                }
                Some(time_ns) => {
                    self.ticks.as_mut().map_or(time_ns, |ticks| ticks.place(track, time_ns))
                }
                None => output.next_time(track),
            };
            let mut readings = Readings::new(time_ns);
            for (column, scale) in &mut group.scales {
                scale.read_into(&mut readings, cells, *column, self.mark, place, output);
            }
            match &mut self.sorter {
                Some(sorter) => sorter.add_sample(track, readings.finish(), output)?,
                None => output.emit(track, readings.finish())?,
            }
            self.last_track = Some(track);
        }
        Ok(())
    }

    /// Reads a line that fits a template, and says whether it did.
    #[inline]
    pub(in crate::read) fn push_like_last(
        &mut self,
        line: &[u8],
        separator: u8,
        place: Place,
        output: &mut Output,
    ) -> Outcome<bool> {
        self.readings.clear();
        let row = self.templates.read(line, &mut self.readings);
        let (Some((track, time)), Some(timing)) = (row, &mut self.timing) else { return Ok(false) };
        let Some(time_ns) = timing.read_cell(time, separator) else { return Ok(false) };
        if !(output.repeats(track, time_ns, place) && self.has_pods) {
            self.readings
                .set_time(self.ticks.as_mut().map_or(time_ns, |ticks| ticks.place(track, time_ns)));
            output.emit(track, self.readings.finish())?;
        }
        Ok(true)
    }

    /// Offers the row that [`Self::push`] has just read as a template. Its line has `width` cells
    /// between plain separators.
    pub(in crate::read) fn learn(
        &mut self,
        line: &[u8],
        separator: u8,
        width: usize,
        cells: &impl Cells,
    ) {
        let (Some(track), [group @ Group { gpu: None, .. }], Some(timing), None, Mark::Point) =
            (self.last_track, &self.groups[..], &self.timing, &self.sorter, self.mark)
        else {
            return;
        };
        self.templates.learn(track, || {
            timing.is_one_cell().then_some(())?;
            let (mut holes, mut quantities) = (Vec::new(), HashSet::new());
            for column in 0..width {
                let tail = cells.tail(column)?;
                let (whole, cell) = (tail.start..tail.text.len(), trim(&tail.text[tail.start..]));
                let start = whole.start
                    + line[whole.clone()].iter().take_while(|&&byte| byte <= b' ').count();
                let scale = group.scales.iter().find(|(own, _)| *own == column);
                holes.push(match scale {
                    _ if column == timing.column => (Content::Time, start..start + cell.len()),
                    None if group.labels.iter().any(|(own, _)| *own == column) => continue,
                    None => (Content::Unread, whole),
                    Some(_) if is_missing(cell) => continue,
                    Some((_, scale)) => {
                        let (quantity, unit) = scale.meaning(tail)?;
                        // Of two columns for one reading, the later would win, and not the better.
                        quantities.insert(quantity).then_some(())?;
                        let number =
                            start..start + quick::leading_number(first_word(&line[start..]))?.1;
                        match (quantity, unit) {
                            (Quantity::Signal(signal), None) => (Content::Signal(signal), number),
                            _ => (Content::Number(quantity, unit), number),
                        }
                    }
                });
            }
            (!quantities.is_empty()).then(|| Template::new(line, separator, &holes))?
        });
    }

    pub(in crate::read) fn finish(&mut self, output: &mut Output) -> Outcome {
        if let Some(timing) = &self.timing {
            output.check_dates(&timing.times);
        }
        self.groups
            .iter()
            .flat_map(|group| &group.scales)
            .for_each(|(_, scale)| scale.finish(output));
        let waiting = self.long.as_mut().map(|long| &mut long.series).or(self.sorter.as_mut());
        waiting.map_or(Ok(()), |series| series.finish(output))
    }
}

/// A GPU that the name of a series gives, in a table with a row for each reading.
#[derive(Clone, Copy)]
struct Named<'a> {
    gpu: &'a Identity,
    series: u32,
}

impl Group {
    #[inline]
    fn track(
        &mut self,
        cells: &(impl Cells + ?Sized),
        named: Option<Named>,
        position: Option<u32>,
        time_ns: Option<i64>,
        output: &mut Output,
    ) -> Outcome<usize> {
        let labels = self.labels.iter().map(|&(column, _)| cells.cell(column));
        self.track_cache.track(labels, [position, named.map(|named| named.series)], || {
            let named = named.map(|named| named.gpu);
            let mut identity = named.or(self.gpu.as_ref()).cloned().unwrap_or_default();
            self.labels.iter().for_each(|&(column, role)| identity.offer(role, cells.cell(column)));
            identity.gpu.index = identity.gpu.index.or(position);
            output.track(identity, time_ns)
        })
    }
}

/// Whether a column's cells cut what seems one GPU's rows into series that cover the same time, as
/// the names of hosts would: they take turns in rounds, or each starts the clock again.
fn separates_series(cells: &[&[u8]], times_ns: &[i64]) -> bool {
    let names = cells.iter().collect::<HashSet<_>>().len();
    if names < 2 || cells.len() < 5 * names {
        return false;
    }
    let changes = (1..cells.len()).filter(|&at| cells[at] != cells[at - 1]);
    if changes.clone().count() == names - 1 {
        return changes.into_iter().all(|at| times_ns[at] < times_ns[at - 1]);
    }
    let takes_turns = cells.iter().zip(&cells[names..]).all(|(a, b)| a == b);
    // One GPU's rows come at an even pace, and a round's rows close together.
    let in_rounds = times_ns.windows(names + 1).all(|round| {
        let steps = || round.windows(2).map(|pair| pair[1].abs_diff(pair[0]));
        steps().max() > steps().min().map(|step| step.saturating_mul(4))
    });
    takes_turns && in_rounds
}
