//! The text exposition format: one scrape, or many appended to one file.

use std::collections::HashMap;

use super::owner;
use crate::read::cell::number::{self, Cell, Mark};
use crate::read::cell::text::trim;
use crate::read::cell::time::{self, Times};
use crate::read::columns::selector::{identify, pairs};
use crate::read::columns::{Column, Dialect};
use crate::read::error::{Outcome, excerpt};
use crate::read::input::Stream;
use crate::read::limits;
use crate::read::lines::{self, Line};
use crate::read::loss::{BAD_TIME, Damage, TORN};
use crate::read::output::{Output, Place};
use crate::read::owners::OwnerId;
use crate::read::rows::series::{self, Metric, Series};

const MALFORMED: Damage = Damage::row("that did not have the form `name{labels} value`");
/// The label text that is remembered, so that each series' labels are parsed once.
const REMEMBERED_BYTES: usize = 32 * limits::MIB;

pub(in crate::read) fn is_gpu_series(line: &[u8]) -> bool {
    let (name, rest) = take_name(trim(line));
    let is_series =
        rest.starts_with(b"{") || (name.starts_with(b"DCGM_FI") && rest.starts_with(b" "));
    is_series && take_point(rest).is_some() && {
        let column = Column::parse(&String::from_utf8_lossy(name), Dialect::Plain);
        column.quantity().is_some() && column.names_gpu
    }
}

pub(in crate::read) fn read(stream: Stream, output: &mut Output) -> Outcome {
    output.format = "dcgm-exporter-text";
    let stamps = Times::new(None, Mark::Point, output.options);
    let mut reader = ScrapeReader { stamps, ..ScrapeReader::default() };
    lines::for_each(stream, |line| reader.line(line, output))?;
    output.check_dates(&reader.stamps);
    reader.series.finish(output)
}

#[derive(Default)]
struct ScrapeReader {
    series: Series,
    stamps: Times,
    spellings: HashMap<Vec<u8>, Spelling>,
    spelling_bytes: usize,
    /// Where lines have no times: each track's part in the scrape that is being read.
    scrapes: HashMap<usize, Scrape>,
}

/// What one spelling of labels stands for.
#[derive(Clone, Copy)]
struct Spelling {
    number: usize,
    track: usize,
    owner: Option<OwnerId>,
}

struct Scrape {
    time_ns: i64,
    /// The metrics seen, each with the spelling that it first came with.
    seen: Vec<(Metric, usize)>,
}

impl ScrapeReader {
    fn line(&mut self, line: Line, output: &mut Output) -> Outcome {
        let (text, place) = (trim(line.text), Place::Line(line.number));
        let (name, rest) = take_name(text);
        let Some(metric) = self.series.metric(name, output)?.filter(|metric| metric.names_gpu)
        else {
            if !rest.starts_with(b"{")
                && !text.starts_with(b"#")
                && output.take_driver_error(text, place)
            {
                return Ok(());
            }
            if !rest.starts_with(b"{")
                && let Some(stamp_ns) = self.stamps.read_line(text)
            {
                output.stamp_ns = Some(stamp_ns);
                return self.end_scrape(output);
            }
            return Ok(());
        };
        let Some(Point { labels, value, time }) = take_point(rest) else {
            output.discard(if line.is_ended { MALFORMED } else { TORN }, || place.to_string());
            return output.skip_rows(1);
        };
        let time_ns = match time.map(|time| (time, number::parse(time, Mark::Point))) {
            None => None,
            Some((_, Cell::Number(value, []))) if line.is_ended || value > 1e12 => {
                time::from_number(value)
            }
            Some((time, _)) => {
                output.discard(BAD_TIME, || format!("{place}, {}", excerpt(time)));
                return Ok(());
            }
        };
        let Spelling { number, track, owner } = self.spelling(name, labels, time_ns, output)?;
        let time_ns = match time_ns {
            Some(time_ns) => time_ns,
            None => self.scrape_time(track, metric, number, output)?,
        };
        self.series.add(series::Stream { metric, track, owner }, time_ns, value, place, output)
    }

    fn spelling(
        &mut self,
        metric: &[u8],
        labels: &[u8],
        time_ns: Option<i64>,
        output: &mut Output,
    ) -> Outcome<Spelling> {
        if let Some(&known) = self.spellings.get(labels) {
            return Ok(known);
        }
        if self.spelling_bytes > REMEMBERED_BYTES {
            self.spellings.clear();
            self.spelling_bytes = 0;
        }
        let pairs: Vec<_> = pairs(labels).collect();
        let track = output.track(identify(&pairs), time_ns)?;
        let owner = owner::of(metric, &pairs, track, output)?;
        let found = Spelling { number: self.spellings.len(), track, owner };
        self.spelling_bytes += labels.len() + size_of::<(Vec<u8>, Spelling)>();
        self.spellings.insert(labels.to_vec(), found);
        Ok(found)
    }

    /// A metric that comes again starts the next scrape, unless it is the copy for another pod,
    /// which follows at once with other labels.
    fn scrape_time(
        &mut self,
        track: usize,
        metric: Metric,
        spelling: usize,
        output: &mut Output,
    ) -> Outcome<i64> {
        if let Some(Scrape { time_ns, seen }) = self.scrapes.get_mut(&track) {
            match seen.iter().position(|&(known, _)| known == metric) {
                None => seen.push((metric, spelling)),
                Some(at) if at + 1 == seen.len() && seen[at].1 != spelling => {}
                Some(_) => {
                    self.end_scrape(output)?;
                    return self.scrape_time(track, metric, spelling, output);
                }
            }
            return Ok(*time_ns);
        }
        let time_ns = output.next_time(track);
        self.scrapes.insert(track, Scrape { time_ns, seen: vec![(metric, spelling)] });
        Ok(time_ns)
    }

    fn end_scrape(&mut self, output: &mut Output) -> Outcome {
        if self.scrapes.is_empty() {
            return Ok(());
        }
        self.scrapes.clear();
        self.series.flush(output)
    }
}

fn take_name(line: &[u8]) -> (&[u8], &[u8]) {
    line.split_at(
        line.iter()
            .take_while(|&&byte| byte.is_ascii_alphanumeric() || b"_:".contains(&byte))
            .count(),
    )
}

/// What follows a metric's name.
struct Point<'a> {
    labels: &'a [u8],
    value: &'a [u8],
    time: Option<&'a [u8]>,
}

fn take_point(rest: &[u8]) -> Option<Point<'_>> {
    // An exemplar follows a `#`, and has braces of its own.
    let rest = memchr::memmem::find(rest, b" # {").map_or(rest, |exemplar| &rest[..exemplar]);
    let (labels, rest) = match rest {
        [b'{', inner @ ..] => {
            memchr::memrchr(b'}', inner).map(|end| (&inner[..end], &inner[end + 1..]))?
        }
        _ => (&[][..], rest),
    };
    let mut words = rest.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty());
    let (value, time) = (words.next()?, words.next());
    words.next().is_none().then_some(Point { labels, value, time })
}
