//! CSV as people and spreadsheets save it, with every row's line number.

use crate::error::{Error, Result};

const MISSING: [&str; 9] = ["", "-", "na", "n/a", "[n/a]", "#n/a", "nan", "null", "none"];
/// How far down a header may lie, below titles and comments.
const HEADER_WITHIN: usize = 30;

pub(crate) struct Table {
    /// In lower case. A column may have no name.
    pub(crate) names: Vec<String>,
    pub(crate) rows: Vec<Row>,
    decimal_comma: bool,
}

pub(crate) struct Row {
    pub(crate) line: usize,
    pub(crate) cells: Vec<String>,
}

impl Row {
    pub(crate) fn error(&self, problem: String) -> Error {
        Error::Line { line: self.line, problem }
    }

    fn names(&self) -> Vec<String> {
        self.cells.iter().map(|cell| cell.to_lowercase().replace([' ', '-'], "_")).collect()
    }
}

impl Table {
    /// Reads a table, and finds the `required` columns in it.
    pub(crate) fn parse<const N: usize>(
        bytes: &[u8],
        required: [&str; N],
    ) -> Result<(Self, [usize; N])> {
        let text = decode(bytes)?;
        let found = |names: &[String]| required.map(|name| names.iter().position(|n| n == name));
        let headers = [b'|', b'\t', b';', b','].into_iter().flat_map(|delimiter| {
            records(&text, delimiter).take(HEADER_WITHIN).map(move |row| (delimiter, row))
        });
        let (delimiter, header) = headers
            .max_by_key(|(_, row)| (found(&row.names()).iter().flatten().count(), !row.line))
            .ok_or_else(|| Error::Input("the file is empty".to_owned()))?;
        let names = header.names();
        let columns = found(&names);
        let absent = required.iter().zip(columns).filter(|(_, column)| column.is_none());
        let absent = Vec::from_iter(absent.map(|(name, _)| *name));
        if !absent.is_empty() {
            let (absent, all) = (absent.join(", "), required.join(", "));
            return Err(header.error(format!("no column {absent}. The header needs {all}.")));
        }
        let repeated = |&at: &usize| !names[at].is_empty() && names[..at].contains(&names[at]);
        if let Some(at) = (0..names.len()).find(repeated) {
            return Err(header.error(format!("two columns are named {}", names[at])));
        }
        let is_data = |row: &Row| {
            let comment = row.cells.len() < names.len() && row.cells[0].starts_with('#');
            row.line > header.line && row.cells != header.cells && !comment
        };
        let rows = Vec::from_iter(records(&text, delimiter).filter(is_data));
        let named = names.iter().rposition(|name| !name.is_empty()).map_or(0, |last| last + 1);
        for row in &rows {
            if row.cells.len() < named || row.cells[named..].iter().any(|cell| !cell.is_empty()) {
                let cells = row.cells.len();
                return Err(
                    row.error(format!("the header has {named} cells, and this has {cells}"))
                );
            }
        }
        if rows.is_empty() {
            return Err(Error::Input("there are no rows below the header".to_owned()));
        }
        let has_point = |cell: &String| cell.contains('.') && cell.parse::<f64>().is_ok();
        let decimal_comma =
            delimiter != b',' && !rows.iter().flat_map(|row| &row.cells).any(has_point);
        Ok((Self { names, rows, decimal_comma }, columns.map(Option::unwrap_or_default)))
    }

    pub(crate) fn column(&self, name: &str) -> Option<usize> {
        self.names.iter().position(|found| found == name)
    }

    /// A cell's number, or nothing if it is marked as missing.
    pub(crate) fn number(&self, row: &Row, column: usize) -> Result<Option<f64>> {
        let cell = &row.cells[column];
        if MISSING.iter().any(|mark| cell.eq_ignore_ascii_case(mark)) {
            return Ok(None);
        }
        let parsed = if self.decimal_comma { cell.replace(',', ".").parse() } else { cell.parse() };
        match parsed {
            Ok(number) if f64::abs(number) < 1e30 => Ok(Some(number)),
            _ => Err(self.wrong(row, column, "a plain number, without units or grouping")),
        }
    }

    /// A cell that must hold a whole number above zero.
    pub(crate) fn whole(&self, row: &Row, column: usize) -> Result<u32> {
        let whole = |number: &f64| number.fract() == 0.0 && (1.0..=1e9).contains(number);
        let number = self.number(row, column)?.filter(whole).map(|number| number as u32);
        number.ok_or_else(|| self.wrong(row, column, "a whole number from 1 to a billion"))
    }

    pub(crate) fn name<'a>(&self, row: &'a Row, column: usize) -> Result<&'a str> {
        let name = Some(row.cells[column].as_str()).filter(|name| !name.is_empty());
        name.ok_or_else(|| self.wrong(row, column, "a name"))
    }

    pub(crate) fn wrong(&self, row: &Row, column: usize, wanted: &str) -> Error {
        let cell = String::from_iter(row.cells[column].chars().take(60));
        row.error(format!("{} is {cell:?}, and should be {wanted}", self.names[column]))
    }
}

fn decode(bytes: &[u8]) -> Result<String> {
    let utf16 = |rest: &[u8], unit: fn([u8; 2]) -> u16| {
        String::from_utf16_lossy(&Vec::from_iter(rest.as_chunks().0.iter().map(|&two| unit(two))))
    };
    let text = match bytes {
        [0xff, 0xfe, rest @ ..] => utf16(rest, u16::from_le_bytes),
        [0xfe, 0xff, rest @ ..] => utf16(rest, u16::from_be_bytes),
        _ => String::from_utf8(bytes.to_vec())
            .unwrap_or_else(|_| bytes.iter().map(|&latin1| char::from(latin1)).collect()),
    };
    if text.contains('\0') {
        return Err(Error::Input("not a text file. Unpack it, or save it as CSV.".to_owned()));
    }
    Ok(text.replace('\u{feff}', "").replace("\r\n", "\n").replace('\r', "\n"))
}

/// The rows that hold anything.
fn records(text: &str, delimiter: u8) -> impl Iterator<Item = Row> {
    let mut builder = csv::ReaderBuilder::new();
    let reader = builder.has_headers(false).flexible(true).delimiter(delimiter);
    // Reading valid text from memory, with rows of any length, cannot fail.
    let rows = reader.from_reader(text.as_bytes()).into_records().flatten().filter_map(|record| {
        let start = record.position()?;
        let rest = text.as_bytes().get(start.byte() as usize..)?;
        let line = start.line() as usize + rest.iter().take_while(|&&byte| byte == b'\n').count();
        Some(Row { line, cells: record.iter().map(|cell| cell.trim().to_owned()).collect() })
    });
    rows.filter(|row| row.cells.iter().any(|cell| !cell.is_empty()))
}
