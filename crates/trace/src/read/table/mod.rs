//! Tables of text: CSV in any dialect, `nvidia-smi dmon`, `dcgmi dmon` and AMD's tools.
//!
//! [`recognise`] looks at the first lines. `header` or `headerless` names the columns, and `head`
//! gathers the first rows. [`TableReader`] then has `split` cut each line into cells, and accounts
//! for the lines that are no rows. Where no column names a row's GPU, `round_robin` or `entities` does.

mod entities;
mod head;
mod header;
mod headerless;
mod round_robin;
mod split;
mod torn;

use self::entities::Entities;
use self::head::Head;
use self::header::Header;
pub(super) use self::headerless::count_rows as count_headerless_rows;
use self::round_robin::RoundRobin;
use self::split::{Separator, Splitter};
use self::torn::LastCells;
use super::cell::number::{self, Mark};
use super::cell::row::Cells;
use super::cell::text::{is_missing, trim};
use super::cell::time::Times;
use super::error::{Outcome, excerpt};
use super::input::Stream;
use super::lines::{self, Line};
use super::loss::{Damage, TORN};
use super::output::{Output, Place};
use super::rows::Rows;
use super::rows::survey::Preview;
use crate::Signal;

const WRONG_WIDTH: Damage = Damage::row("with the wrong number of cells");
const NO_READINGS: Damage = Damage::row("with text in place of readings");
/// After this many stray lines in a row, they are no longer tried as a new header.
const MAX_STRAY_LINES: usize = 1000;
/// Past this many bytes, a quote that is still open was a stray one.
const MAX_BROKEN_ROW_BYTES: usize = 8192;

pub(super) struct TableReader {
    splitter: Splitter,
    /// The header as written, for telling a repeat from a change.
    written_names: Vec<String>,
    width: usize,
    header_line: Vec<u8>,
    rows: Rows,
    mark: Mark,
    turns: Option<RoundRobin>,
    entities: Option<Entities>,
    /// Reads the lines that hold only a time, where rows take their times from those.
    stamps: Option<Times>,
    /// How the time at the start of a row begins. Alone on a line, such a time is a torn row.
    time_start: Option<Vec<u8>>,
    last_cells: LastCells,
    /// Whether the titles are over: the header or a row has come.
    has_begun: bool,
    follows_header: bool,
    /// Lines since the last that made sense.
    strays: usize,
    /// A line that ended inside quotes, and its number.
    open_line: Option<(Vec<u8>, u64)>,
}

/// How many rows of readings stand under a header in these lines.
pub(super) fn count_rows(lines: &[&[u8]]) -> usize {
    let Ok(Some((_, mut header))) = Header::find(lines) else { return 0 };
    lines.iter().filter(|line| header.is_data(line)).count()
}

/// Works out a table's layout from its first lines, if they hold one.
pub(super) fn recognise(lines: &[&[u8]], output: &mut Output) -> Outcome<Option<TableReader>> {
    let (header_line, mut header, names);
    if let Some((at, found)) = Header::find(lines)? {
        let written = Header::parse(lines[at], found.splitter.separator);
        (header_line, names, header) =
            (lines[at], written.map(|header| header.names()).unwrap_or_default(), found);
        header.take_units(lines.get(at + 1).copied().unwrap_or_default());
        header.amend(output);
    } else if let Some(found) = headerless::header(lines, output)? {
        (header_line, names, header) = (&[], found.names(), found);
    } else {
        return Ok(None);
    }
    output.format = header.dialect.format("csv");

    let head = Head::scan(lines, header_line, &mut header, output);
    // Our own recordings mix rates, which would pass for turns.
    let is_ours = header
        .columns
        .iter()
        .filter(|column| column.quantity().is_some())
        .all(|column| Signal::from_name(&column.name).is_some());
    header.check_for_totals(&head.preview, output.options)?;
    let entities = Entities::detect(&header, &head.preview, output);
    let (width, last_cells) = (header.columns.len(), LastCells::new(&header.columns));
    let mut rows = Rows::new(header.columns, &head.preview, output)?;
    let turns = (!is_ours && !rows.tells_gpus_apart(&head.preview))
        .then(|| {
            RoundRobin::detect(
                &head.preview,
                rows.numeric_columns(),
                &rows.preview_times(&head.preview),
                &head.blocks,
            )
        })
        .flatten();
    if let Some(RoundRobin { gpus, .. }) = turns {
        output.warn(format!(
            "no GPU column, and its rows come in rounds of {gpus}, so they were read as {gpus} \
             GPUs. To be sure, log the index too."
        ));
    }
    rows.mend_times(&head.preview, turns.as_ref().map_or(1, |turns| turns.gpus), output)?;
    let mut stamps = Times::new(None, Mark::Point, output.options);
    // One time above many rows is when the log began or was saved, and says nothing of its pace.
    let is_stamped =
        stamps.prime(&head.stamps) > 1 || (head.stamps.len() == 1 && head.preview.rows.len() == 1);
    let first_cell =
        head.preview.cells(0).next().filter(|cell| cell.contains(&b':') && rows.is_timed());
    let time_start = first_cell.and_then(|time| time.get(..5)).map(<[u8]>::to_vec);
    Ok(Some(TableReader {
        splitter: header.splitter,
        written_names: names,
        width,
        header_line: header_line.to_vec(),
        stamps: (is_stamped && !rows.is_timed()).then_some(stamps),
        rows,
        mark: head.preview.mark,
        turns,
        entities,
        time_start,
        last_cells,
        has_begun: false,
        follows_header: false,
        strays: 0,
        open_line: None,
    }))
}

impl TableReader {
    pub(super) fn read(mut self, stream: Stream, output: &mut Output) -> Outcome {
        lines::for_each(stream, |line| self.line(line, output))?;
        if let Some((_, number)) = self.open_line {
            output.discard(TORN, || Place::Line(number).to_string());
        }
        if let Some(stamps) = &self.stamps {
            output.check_dates(stamps);
        }
        self.rows.finish(output)
    }

    #[inline]
    fn line(&mut self, line: Line, output: &mut Output) -> Outcome {
        if let Some(separator) =
            self.plain_separator().filter(|_| line.is_ended && self.open_line.is_none())
            && self.rows.push_like_last(line.text, separator, Place::Line(line.number), output)?
        {
            (self.follows_header, self.strays) = (false, 0);
            self.last_cells.note_line(line.text, separator);
            return Ok(());
        }
        self.any_line(line, output)
    }

    /// The byte between cells, if a row needs no more than its own cells to be read.
    #[inline]
    fn plain_separator(&self) -> Option<u8> {
        let is_plain =
            self.turns.is_none() && self.entities.is_none() && self.splitter.prefix_words == 0;
        match self.splitter.separator {
            Separator::Byte(separator) if is_plain => Some(separator),
            _ => None,
        }
    }

    fn any_line(&mut self, line: Line, output: &mut Output) -> Outcome {
        let separator = self.plain_separator();
        if self.open_line.is_some() && self.close_quotes(line, output)? {
            return Ok(());
        }
        let (width, place) = (self.width, Place::Line(line.number));
        let row = self.splitter.split(line.text, width);
        let has_number = self.rows.has_number(&row);
        if !has_number && self.has_begun && row.fits(width) && self.rows.is_marker(&row) {
            return output.skip_rows(1);
        }
        let is_data = row.fits(width)
            && (has_number
                || (self.has_begun || self.header_line.is_empty())
                    && is_blank_reading(line.text, &row, self.rows.numeric_columns())
                    && !self.rows.lacks_identity(&row));
        if !is_data || is_comment(trim(line.text)) {
            return self.other_line(line, output);
        }
        (self.has_begun, self.follows_header, self.strays) = (true, false, 0);
        let broke_off = !line.is_ended && output.input.damage.get().is_some();
        if self.last_cells.is_torn(row.cell(width - 1), line.is_ended) || broke_off {
            output.discard(TORN, || place.to_string());
            return Ok(());
        }
        let mut card = None;
        if let Some(entities) = &self.entities {
            if !entities.is_read(&row) {
                return Ok(());
            }
            card = entities.card;
        }
        let turns = &mut self.turns;
        self.rows.push(
            &row,
            place,
            |time_ns| turns.as_mut().map(|turns| turns.take(time_ns)).or(card),
            output,
        )?;
        if let Some(separator) = separator
            && !line.text.contains(&b'"')
            && memchr::memchr_iter(separator, line.text).count() + 1 == width
        {
            self.rows.learn(line.text, separator, width, &row);
        }
        Ok(())
    }

    /// Joins a row that a line break in a quoted cell has cut up, and says whether it was one.
    fn close_quotes(&mut self, line: Line, output: &mut Output) -> Outcome<bool> {
        let Some((mut text, number)) = self.open_line.take() else { return Ok(false) };
        let width = self.width;
        let stands_alone = self.splitter.split(line.text, width).fits(width);
        text.push(b'\n');
        text.extend_from_slice(line.text);
        let is_open = !line.text.contains(&b'"') || self.splitter.split(&text, width).is_open;
        if !stands_alone && is_open && text.len() < MAX_BROKEN_ROW_BYTES {
            self.open_line = Some((text, number));
            return Ok(true);
        }
        if stands_alone || !self.splitter.split(&text, width).fits(width) {
            output.discard(WRONG_WIDTH, || format!("line {number}, which has an unclosed quote"));
            self.turns.iter_mut().for_each(|turns| _ = turns.take(None));
            return Ok(false);
        }
        self.line(Line { text: &text, number, ..line }, output).map(|()| true)
    }

    fn other_line(&mut self, line: Line, output: &mut Output) -> Outcome {
        let text = trim(line.text);
        output.skip_rows(1)?;
        if !text.iter().any(u8::is_ascii_alphanumeric) {
            return Ok(());
        }
        self.strays += 1;
        if output.take_driver_error(text, Place::Line(line.number)) {
            // A GPU that has failed prints its message in its turn.
            self.turns.iter_mut().for_each(|turns| _ = turns.take(None));
            return Ok(());
        }
        let is_header = line.text == self.header_line || self.new_header(line.text, output)?;
        let is_torn_row = self.time_start.as_ref().is_some_and(|start| {
            text.starts_with(start) || text.first().is_some_and(u8::is_ascii_digit)
        });
        let stamp_ns = match &mut self.stamps {
            _ if is_header || !line.is_ended => None,
            Some(stamps) => stamps.read_line(text),
            None if is_torn_row => None,
            None => Times::default().read_line(text),
        };
        if is_header || stamp_ns.is_some() {
            output.stamp_ns = stamp_ns.filter(|_| self.stamps.is_some()).or(output.stamp_ns);
            self.turns.iter_mut().for_each(RoundRobin::start_round);
            (self.follows_header, self.strays) = (is_header, 0);
            self.has_begun |= is_header;
            return Ok(());
        }

        let width = self.width;
        let row = self.splitter.split(line.text, width);
        let is_units = self.follows_header
            && self.strays == 1
            && !row.is_open
            && !row.iter().any(|cell| cell.first().is_some_and(u8::is_ascii_digit));
        if !self.has_begun || is_units || matches!(text[0], b'#' | b'=' | b'`') {
            return Ok(());
        }
        let place = Place::Line(line.number);
        if row.is_open {
            self.open_line = Some((line.text.to_vec(), line.number));
            return Ok(());
        }
        if !line.is_ended && row.len() <= width {
            output.discard(TORN, || place.to_string());
        } else if row.fits(width) || !row.iter().any(number::is_number) {
            output.discard(NO_READINGS, || format!("{place}, {}", excerpt(text)));
        } else {
            output.discard(WRONG_WIDTH, || format!("{place}, {} for {width} columns", row.len()));
        }
        self.turns.iter_mut().for_each(|turns| _ = turns.take(None));
        Ok(())
    }

    /// Takes up a header that differs from the last, as after a driver update or a new query.
    fn new_header(&mut self, text: &[u8], output: &mut Output) -> Outcome<bool> {
        let parse = || Header::parse(text, self.splitter.separator).filter(Header::is_convincing);
        let Some(header) = (self.has_begun && self.strays < MAX_STRAY_LINES).then(parse).flatten()
        else {
            return Ok(false);
        };
        header.check()?;
        self.header_line = text.to_vec();
        if header.names() != self.written_names {
            self.rows.finish(output)?;
            (self.width, self.written_names) = (header.columns.len(), header.names());
            self.last_cells = LastCells::new(&header.columns);
            self.splitter = header.splitter;
            self.rows =
                Rows::new(header.columns, &Preview { rows: Vec::new(), mark: self.mark }, output)?;
        }
        Ok(true)
    }
}

/// A spreadsheet's errors, such as `#N/A` and `#VALUE!`, also start with a hash.
#[inline]
fn is_comment(line: &[u8]) -> bool {
    const ERRORS: [&str; 6] = ["N/A", "VALUE!", "DIV/0!", "REF!", "NAME?", "NUM!"];
    line.strip_prefix(b"#")
        .is_some_and(|rest| !ERRORS.iter().any(|error| rest.starts_with(error.as_bytes())))
}

/// Whether a row names a GPU or a time, and marks every reading as missing.
fn is_blank_reading(line: &[u8], row: &impl Cells, readings: &[usize]) -> bool {
    readings.iter().all(|&column| is_missing(row.cell(column)))
        && (line.iter().any(u8::is_ascii_digit)
            || super::cell::text::contains(line, "N/A")
            || line.contains(&b'['))
}
