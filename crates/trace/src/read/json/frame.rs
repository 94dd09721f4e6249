//! Cuts a stream into JSON records that are small enough to parse whole.
//!
//! A log can be one huge array, a value on each line, or values with dates and warnings between
//! them, and any of them can be torn. A parser alone would stop at the first such blemish.

use crate::read::error::{Outcome, refuse};
use crate::read::limits;

/// The keys whose arrays hold a whole log, so that their elements are taken one at a time.
const LONG_LISTS: [&[u8]; 4] = [b"\"result\":", b"\"data\":", b"\"samples\":", b"\"records\":"];

pub(super) enum Frame<'a> {
    /// A value without its long list, or an element of that list.
    Record(&'a [u8]),
    Torn,
    /// A line between values.
    Text(&'a [u8]),
}

#[derive(Default)]
pub(super) struct Framer {
    /// The value so far, without white space outside its strings.
    record: Vec<u8>,
    text: Vec<u8>,
    depth: usize,
    values: usize,
    in_string: bool,
    escaped: bool,
    lines_done: u64,
    /// The byte before this one.
    previous: u8,
    /// The line on which the current record or element began.
    start_line: u64,
    list: Option<List>,
}

struct List {
    depth: usize,
    /// Where each element begins in `record`.
    start: usize,
}

impl Framer {
    /// Takes the next byte. `visit` gets each frame that it completes, and the frame's line.
    #[inline]
    pub(super) fn push(
        &mut self,
        byte: u8,
        visit: &mut impl FnMut(Frame, u64) -> Outcome,
    ) -> Outcome {
        let is_line_end = matches!(byte, b'\n' | b'\r');
        let starts_line = matches!(self.previous, b'\n' | b'\r');
        let is_crlf = (self.previous, byte) == (b'\r', b'\n');
        self.previous = byte;
        if self.depth == 0 {
            self.between_values(byte, is_line_end, visit)?;
        } else if self.in_string && !is_line_end {
            self.record.push(byte);
            self.in_string = self.escaped || byte != b'"';
            self.escaped = !self.escaped && byte == b'\\';
        } else if self.in_string {
            self.abandon(visit)?;
        } else if starts_line
            && byte == b'{'
            && self.list.is_none()
            && self.start_line == self.lines_done
        {
            // The line before held the start of a record, and this one starts another.
            self.abandon(visit)?;
            self.within_value(byte, visit)?;
        } else if byte > b' ' {
            self.within_value(byte, visit)?;
        }
        self.lines_done += u64::from(is_line_end && !is_crlf);
        Ok(())
    }

    pub(super) fn finish(&mut self, visit: &mut impl FnMut(Frame, u64) -> Outcome) -> Outcome {
        if self.depth > 0 { self.abandon(visit) } else { Ok(()) }
    }

    fn between_values(
        &mut self,
        byte: u8,
        is_line_end: bool,
        visit: &mut impl FnMut(Frame, u64) -> Outcome,
    ) -> Outcome {
        if is_line_end || byte == b'{' {
            if !self.text.is_empty() {
                visit(Frame::Text(&self.text), self.lines_done + 1)?;
            }
            self.text.clear();
        }
        if byte == b'{' || (byte == b'[' && self.text.is_empty()) {
            return self.within_value(byte, visit);
        }
        if !is_line_end
            && (byte > b' ' || !self.text.is_empty())
            && self.text.len() < limits::LABEL_BYTES
        {
            self.text.push(byte);
        }
        Ok(())
    }

    fn within_value(&mut self, byte: u8, visit: &mut impl FnMut(Frame, u64) -> Outcome) -> Outcome {
        let at_list_level = self.list.as_ref().is_some_and(|list| list.depth == self.depth);
        if at_list_level && matches!(byte, b',' | b']') {
            self.end_element(visit)?;
            if byte == b',' {
                return Ok(());
            }
            self.list = None;
        }
        match byte {
            b'"' => self.in_string = true,
            b',' | b':' => self.count_value()?,
            b'{' | b'[' => self.open(byte, at_list_level)?,
            b'}' | b']' => {
                self.depth -= 1;
                self.list.take_if(|list| list.depth > self.depth);
                self.record.pop_if(|last| *last == b',');
            }
            _ => {}
        }
        self.record.push(byte);
        if !self.in_string {
            self.replace_python_floats();
        }
        if self.depth == 0 {
            visit(Frame::Record(&self.record), self.start_line)?;
            self.reset();
        }
        Ok(())
    }

    fn open(&mut self, bracket: u8, starts_element: bool) -> Outcome {
        if self.depth == 0 || starts_element {
            self.start_line = self.lines_done + 1;
        }
        self.depth += 1;
        if self.depth > limits::NESTING {
            refuse!(
                "line {}: JSON nested more than {} deep.",
                self.lines_done + 1,
                limits::NESTING
            );
        }
        let is_long = || self.depth == 1 || LONG_LISTS.iter().any(|key| self.record.ends_with(key));
        if bracket == b'[' && self.list.is_none() && is_long() {
            self.list = Some(List { depth: self.depth, start: self.record.len() + 1 });
        }
        self.count_value()
    }

    fn count_value(&mut self) -> Outcome {
        self.values += 1;
        if self.values > limits::RECORD_VALUES {
            refuse!(
                "line {}: a JSON record of more than {} values. Save it with a record on each line.",
                self.start_line,
                limits::RECORD_VALUES
            );
        }
        Ok(())
    }

    fn end_element(&mut self, visit: &mut impl FnMut(Frame, u64) -> Outcome) -> Outcome {
        let Some(list) = &self.list else { return Ok(()) };
        // What is not a container is no record: it can be the `[INFO]` of a line of text.
        if let Some(element @ [b'{' | b'[', ..]) = self.record.get(list.start..) {
            visit(Frame::Record(element), self.start_line)?;
            self.values = 0;
        }
        self.record.truncate(list.start);
        Ok(())
    }

    /// Python writes these bare words, which JSON forbids.
    fn replace_python_floats(&mut self) {
        for word in ["NaN", "-Infinity", "Infinity"] {
            if self.record.ends_with(word.as_bytes()) {
                self.record.truncate(self.record.len() - word.len());
                self.record.extend_from_slice(b"null");
            }
        }
    }

    fn abandon(&mut self, visit: &mut impl FnMut(Frame, u64) -> Outcome) -> Outcome {
        // A list that was cut after an element has lost nothing but its bracket.
        if self.list.as_ref().is_some_and(|list| list.depth == self.depth) && !self.in_string {
            self.end_element(visit)?;
        }
        self.reset();
        visit(Frame::Torn, self.start_line)
    }

    fn reset(&mut self) {
        self.record.clear();
        (self.depth, self.values, self.in_string, self.escaped, self.list) =
            (0, 0, false, false, None);
    }
}
