//! Where every reader sends its samples, and its account of what it dropped or assumed.

use std::collections::VecDeque;
use std::fmt;
use std::ops::{ControlFlow, Range};
use std::rc::Rc;
use std::time::Duration;

use super::cell::time::Times;
use super::columns::Identity;
use super::energy::{BAD_ENERGY, Doubt};
use super::error::{Outcome, Stop, excerpt, refuse};
use super::input::InputState;
use super::limits;
use super::loss::{self, DRIVER_ERROR, Damage, Ledger, LossKind};
use super::nsight::Profiles;
use super::options::Options;
use super::owners::Owners;
use super::screen::{Fault, Screen};
use super::summary::{Extent, Summary};
use super::tracks::Tracks;
use crate::{Clock, FORMAT_VERSION, GpuStream, Metadata, Sample, Signal, format_time};

/// No GPU log is older, so smaller times count from the start of a run.
const START_OF_1971_NS: i64 = 365 * 86_400 * 1_000_000_000;

/// Where something was found, for a message.
#[derive(Clone, Copy)]
pub(super) enum Place {
    Line(u64),
    Row(u64),
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Line(number) => write!(f, "line {number}"),
            Self::Row(number) => write!(f, "row {number}"),
        }
    }
}

/// How far a track has come.
#[derive(Clone, Default)]
struct Pace {
    last_ns: Option<i64>,
    latest_ns: Option<i64>,
    /// The time that its untimed samples count from, and how many there have been since.
    stamp_ns: Option<i64>,
    since_stamp: i64,
    /// From its first sample to its latest.
    emitted: Option<Range<i64>>,
    screen: Screen,
}

/// A sample that waits for a doubt on its own energy to be settled, or on an earlier sample's.
struct Held {
    track: usize,
    sample: Sample,
    doubt: Option<Doubt>,
}

pub(super) struct Output<'a> {
    pub(super) options: &'a Options,
    pub(super) format: &'static str,
    sink: &'a mut dyn FnMut(&GpuStream, &Sample) -> ControlFlow<()>,
    pub(super) input: Rc<InputState>,
    /// The time on the last line that held only a time. Rows without their own take it.
    pub(super) stamp_ns: Option<i64>,
    /// Where a per-kernel profile goes. Without this room, one is refused.
    pub(super) profiles: Option<Option<Profiles>>,
    pub(super) wants_only_metadata: bool,
    tracks: Tracks,
    pub(super) owners: Owners,
    paces: Vec<Pace>,
    faults: Vec<Fault>,
    held: VecDeque<Held>,
    rows_since_sample: u64,
    is_assumed_utc: bool,
    assumed_spacing: bool,
    stepped_back: bool,
    samples: u64,
    pub(super) losses: Ledger,
    warnings: Vec<String>,
    metadata: Option<Metadata>,
    too_new: bool,
}

impl<'a> Output<'a> {
    pub(super) fn new(
        options: &'a Options,
        sink: &'a mut dyn FnMut(&GpuStream, &Sample) -> ControlFlow<()>,
    ) -> Self {
        Self {
            options,
            format: "",
            sink,
            input: Rc::default(),
            stamp_ns: None,
            profiles: None,
            wants_only_metadata: false,
            tracks: Tracks::default(),
            owners: Owners::default(),
            paces: Vec::new(),
            faults: Vec::new(),
            held: VecDeque::new(),
            rows_since_sample: 0,
            is_assumed_utc: false,
            assumed_spacing: false,
            stepped_back: false,
            samples: 0,
            losses: Ledger::default(),
            warnings: Vec::new(),
            metadata: None,
            too_new: false,
        }
    }

    /// The track of a GPU that is first seen at `time_ns`, or in a log without times.
    pub(super) fn track(&mut self, identity: Identity, time_ns: Option<i64>) -> Outcome<usize> {
        let clock = match (time_ns.or(self.stamp_ns), &self.metadata) {
            (None, _) if self.options.interval.is_some() => Clock::Elapsed,
            (None, _) => Clock::Assumed,
            (Some(_), Some(metadata)) => metadata.clock,
            (Some(time_ns), None) if time_ns < START_OF_1971_NS => Clock::Elapsed,
            (Some(_), None) => Clock::Utc,
        };
        let number = self.tracks.position(identity, clock)?;
        self.paces.resize(self.tracks.all().len(), Pace::default());
        Ok(number)
    }

    /// The time for a track's next sample, in a log whose rows have none.
    pub(super) fn next_time(&mut self, track: usize) -> i64 {
        let stamp_ns = self.stamp_ns.filter(|_| self.tracks.all()[track].clock != Clock::Assumed);
        let pace = &mut self.paces[track];
        if pace.stamp_ns != stamp_ns {
            (pace.stamp_ns, pace.since_stamp) = (stamp_ns, 0);
        }
        self.assumed_spacing |= pace.since_stamp > 0 && self.options.interval.is_none();
        let interval = self.options.interval.unwrap_or(Duration::from_secs(1));
        let offset_ns =
            i64::try_from(interval.as_nanos()).unwrap_or(i64::MAX).saturating_mul(pace.since_stamp);
        pace.since_stamp += 1;
        stamp_ns.unwrap_or(0).saturating_add(offset_ns)
    }

    /// Notes a row's time, and says whether its track's last row had the same.
    #[inline]
    pub(super) fn repeats(&mut self, track: usize, time_ns: i64, place: Place) -> bool {
        // Readings at mixed rates, and a clock that is being steered, stay within this.
        const SLACK_NS: u64 = 10_000_000_000;
        let pace = &mut self.paces[track];
        let last_ns = pace.last_ns.replace(time_ns);
        let latest_ns = pace.latest_ns.get_or_insert(time_ns);
        *latest_ns = time_ns.max(*latest_ns);
        if latest_ns.abs_diff(time_ns) > SLACK_NS
            && !self.stepped_back
            // A recording holds a burst after the readings that were taken while it ran.
            && !self.is_recording()
        {
            self.note_step_back(place);
        }
        last_ns == Some(time_ns)
    }

    #[cold]
    fn note_step_back(&mut self, place: Place) {
        (self.stepped_back, self.losses.is_unordered) = (true, true);
        self.losses.add(LossKind::AmbiguousTime, format!("time runs backwards at {place}. Sort the rows by time, or split the log where it was joined."));
    }

    pub(super) fn check_dates(&mut self, times: &Times) {
        self.is_assumed_utc |= times.is_assumed_utc();
        if let Some(hour_ns) = times.repeated_hour_ns() {
            let hour = format_time(hour_ns).replace('T', " ").replace(":00Z", "");
            self.warn(format!(
                "the hour from {hour} comes twice, as when summer time ends, so later times were \
                 moved an hour on. For true UTC, give the log's zone with --timezone."
            ));
        }
        if times.is_undated() {
            self.warn(
                "its dates could have the day or the month first, so times count from its first \
                 midnight. Say which with --date-order dmy or mdy."
                    .to_owned(),
            );
        }
    }

    /// Says that the input has just given something of use.
    #[inline]
    pub(super) fn note_progress(&mut self) {
        self.rows_since_sample = 0;
        self.input.bytes_since_sample.set(0);
    }

    /// Whether our own metadata came with the source, so that its rows need no second-guessing.
    pub(super) fn is_recording(&self) -> bool {
        self.metadata.is_some()
    }

    pub(super) fn has_tracks(&self) -> bool {
        !self.paces.is_empty()
    }

    pub(super) fn tracks(&self) -> &[GpuStream] {
        self.tracks.all()
    }

    /// The time of the latest sample of a track that is on its way to the sink.
    pub(super) fn emitted_ns(&self, track: usize) -> Option<i64> {
        self.paces[track].emitted.as_ref().map(|emitted| emitted.end)
    }

    /// Sends a sample to the sink, without the readings that its card cannot have produced.
    #[inline(always)]
    pub(super) fn emit(&mut self, track: usize, sample: &Sample) -> Outcome {
        if !self.is_recording() {
            let is_timed = self.tracks.all()[track].clock != Clock::Assumed;
            self.paces[track].screen.check(sample, is_timed, &mut self.faults);
        }
        let doubt = self.paces[track].screen.energy.doubt();
        if self.faults.is_empty() && self.held.is_empty() && doubt.is_none() {
            self.accept(track, sample.time_ns);
            return self.send(track, sample);
        }
        self.hold(Held { track, sample: sample.clone(), doubt })
    }

    #[cold]
    fn hold(&mut self, mut held: Held) -> Outcome {
        for fault in std::mem::take(&mut self.faults) {
            self.set_aside(&mut held.sample, &fault);
        }
        self.accept(held.track, held.sample.time_ns);
        self.held.push_back(held);
        self.release(limits::HELD_SAMPLES)
    }

    /// Sends held samples in order, as far as their doubts are settled or more than `room` are left.
    fn release(&mut self, room: usize) -> Outcome {
        while let Some(&Held { track, doubt, .. }) = self.held.front() {
            let energy = &self.paces[track].screen.energy;
            let is_wrong = doubt.map_or(Some(false), |doubt| energy.is_wrong(doubt));
            let is_due = is_wrong.is_some() || self.held.len() > room;
            let Some(Held { mut sample, .. }) = self.held.pop_front_if(|_| is_due) else { break };
            if let Some(value) = sample.get(Signal::Energy).filter(|_| is_wrong == Some(true)) {
                let describe = || describe(Signal::Energy, value, sample.time_ns);
                self.losses.count_earlier(BAD_ENERGY, describe, track, sample.time_ns);
                sample.remove(Signal::Energy);
            }
            self.send(track, &sample).inspect_err(|_| self.held.clear())?;
        }
        Ok(())
    }

    pub(super) fn set_aside(&mut self, sample: &mut Sample, fault: &Fault) {
        let Some(value) = sample.get(fault.signal) else { return };
        self.discard(fault.damage, || describe(fault.signal, value, sample.time_ns));
        sample.remove(fault.signal);
    }

    #[inline]
    fn accept(&mut self, track: usize, time_ns: i64) {
        self.paces[track].emitted.get_or_insert(time_ns..time_ns).end = time_ns;
        self.losses.pass(track, time_ns);
        self.note_progress();
    }

    #[inline]
    fn send(&mut self, track: usize, sample: &Sample) -> Outcome {
        self.samples += 1;
        match (self.sink)(self.tracks.announce(track), sample) {
            ControlFlow::Continue(()) => Ok(()),
            ControlFlow::Break(()) => Err(Stop::Asked),
        }
    }

    /// Counts lines or rows that gave nothing, and refuses a log with too many of them in a row.
    pub(super) fn skip_rows(&mut self, rows: u64) -> Outcome {
        self.rows_since_sample += rows;
        if self.rows_since_sample > limits::ROWS_WITHOUT_SAMPLE {
            refuse!(
                "more than {} rows in a row without a GPU reading. Cut that part out.",
                limits::ROWS_WITHOUT_SAMPLE
            );
        }
        Ok(())
    }

    /// Counts a dropped row or value. `describe` says where it was, and runs only for the first.
    #[cold]
    pub(super) fn discard(&mut self, damage: Damage, describe: impl FnOnce() -> String) {
        self.losses.count(damage, describe);
    }

    /// Counts a line that holds no readings if it is a driver's error, and says whether it was.
    pub(super) fn take_driver_error(&mut self, line: &[u8], place: Place) -> bool {
        loss::is_driver_error(line) && {
            self.discard(DRIVER_ERROR, || format!("{place}, {}", excerpt(line)));
            true
        }
    }

    pub(super) fn warn(&mut self, warning: String) {
        if self.warnings.len() < limits::WARNINGS && !self.warnings.contains(&warning) {
            self.warnings.push(warning);
        }
    }

    /// Takes in the JSON of a Parquet footer or a sidecar.
    pub(super) fn add_metadata(&mut self, json: &[u8]) -> Outcome {
        // A newer format may not fit our types, so its version is looked at alone.
        #[derive(serde::Deserialize)]
        struct Version {
            format: u64,
        }
        if let Ok(Version { format }) = serde_json::from_slice(json)
            && format > u64::from(FORMAT_VERSION)
        {
            self.too_new = true;
            refuse!(
                "recording format {format} is newer than the {FORMAT_VERSION} that this build \
                 reads. Upgrade gpuwarden."
            );
        }
        match (serde_json::from_slice(json), &mut self.metadata) {
            (Ok(next), Some(metadata)) => metadata.absorb(next),
            (Ok(first), None) => self.metadata = Some(first),
            (Err(error), _) => self
                .losses
                .add(LossKind::Metadata, format!("ignored its damaged metadata: {error}.")),
        }
        Ok(())
    }

    pub(super) fn into_metadata(self) -> Metadata {
        self.metadata.unwrap_or_default()
    }

    pub(super) fn is_too_new(&self) -> bool {
        self.too_new
    }

    pub(super) fn finish(mut self, name: &str) -> Outcome<Summary> {
        self.paces.iter_mut().for_each(|pace| pace.screen.energy.finish());
        // It fails only if the sink has had enough.
        let _ = self.release(0);
        if let Some(message) = self.input.damage.get() {
            self.losses.cut(message.clone());
        }
        let losses = self.losses.finish(self.tracks.all());
        let mut warnings: Vec<_> = losses.iter().map(|loss| loss.message.clone()).collect();
        warnings.extend(self.warnings);
        let Some(first) = self.tracks.all().first().filter(|_| self.samples > 0) else {
            match warnings.first() {
                Some(cause) => refuse!("no samples: {cause}"),
                None => refuse!("no samples. Check that the logger ran for at least one interval."),
            }
        };
        if self.assumed_spacing {
            warnings.push(
                "no timestamps, so samples are taken to be 1 s apart. Give the true spacing with \
                 --interval."
                    .to_owned(),
            );
        }
        let total = |kinds: &[LossKind]| {
            losses.iter().filter(|loss| kinds.contains(&loss.kind)).map(|loss| loss.count).sum()
        };
        let dropped_rows =
            total(&[LossKind::SkippedRows, LossKind::TornRows, LossKind::DriverErrors]);
        let dropped_values = total(&[LossKind::Values]);
        let mut metadata = Metadata { clock: first.clock, ..self.metadata.unwrap_or_default() };
        metadata.processes.extend(self.owners.spans(self.tracks.all()));
        let extent = |(track, pace): (&GpuStream, &Pace)| {
            let Range { start, end } =
                pace.emitted.clone().filter(|_| track.clock == Clock::Utc)?;
            Some(Extent { uuid: track.gpu.uuid.clone()?, start_ns: start, end_ns: end })
        };
        Ok(Summary {
            format: self.format,
            samples: self.samples,
            dropped_rows,
            dropped_values,
            losses,
            warnings: warnings.iter().map(|warning| format!("{name}: {warning}")).collect(),
            metadata,
            is_assumed_utc: self.is_assumed_utc,
            extents: self.tracks.all().iter().zip(&self.paces).filter_map(extent).collect(),
        })
    }
}

fn describe(signal: Signal, value: f64, time_ns: i64) -> String {
    match time_ns < START_OF_1971_NS {
        true => format!("{} of {value} at {} s", signal.name(), time_ns as f64 / 1e9),
        false => format!("{} of {value} at {}", signal.name(), format_time(time_ns)),
    }
}
