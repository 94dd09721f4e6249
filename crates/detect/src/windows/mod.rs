//! Cuts one GPU's samples into windows of work and the rests between them.
//!
//! `activity` says whether one reading shows work, the [`Windower`] makes the cuts, and a `window`
//! holds the readings between two of them.
//!
//! Nothing here looks ahead. Times are compared by distance, so a log that runs backwards or a
//! batch that comes a little late is cut just the same.

mod activity;
mod window;

use gpuwarden_trace::{Clock, GpuStream, Sample};

use self::activity::{Activity, ActivityDetector};
pub(crate) use self::window::Window;
use crate::fine::is_fine;
use crate::jobs::Jobs;
use crate::time::{SECOND_NS, Span};

/// A window lasts this long, or for `MIN_READINGS` if that is longer.
const WINDOW_NS: i64 = 30 * SECOND_NS;
const MIN_READINGS: u32 = 8;
/// Bounds a window whose rows all bear one time.
const MAX_ROWS: usize = 1 << 16;
/// A shorter idle spell is part of the work's rhythm.
const PAUSE_NS: i64 = 10 * SECOND_NS;
const PAUSE_READINGS: u32 = 3;
/// A silence is a gap if it is this long, and five times the log's usual pace.
const GAP_NS: i64 = 15 * SECOND_NS;

/// A part of a recording.
pub(crate) enum Interval<'a> {
    Work(&'a Window),
    Idle(Span),
    /// The readings cannot tell work from rest.
    Unclear(Span),
    /// There are no readings.
    Gap(Span),
}

#[derive(Clone, Copy)]
struct IdleSpell {
    span: Span,
    readings: u32,
    unclear: u32,
}

#[derive(Clone)]
pub(crate) struct Windower {
    detector: ActivityDetector,
    window: Window,
    idle: Option<IdleSpell>,
    last_ns: Option<i64>,
    pace_ns: Option<i64>,
}

impl Windower {
    pub(crate) fn new(track: &GpuStream) -> Self {
        let detector = ActivityDetector::new(&track.gpu);
        let window = Window::new(track.clock != Clock::Assumed);
        Self { detector, window, idle: None, last_ns: None, pace_ns: None }
    }

    /// The usual time between readings, which is how long each one stands for.
    pub(crate) fn pace_ns(&self) -> i64 {
        self.pace_ns.unwrap_or(0)
    }

    /// When the unbroken work began that the open window is part of.
    pub(crate) fn work_began_ns(&self) -> Option<i64> {
        self.window.span.map(|_| self.window.work_began_ns)
    }

    pub(crate) fn is_in_idle_spell(&self) -> bool {
        self.idle.is_some()
    }

    /// Takes in a sample, and emits each interval that it ends with the log's pace. `jobs` must
    /// have seen the sample. It can learn of a new job or phase a little late.
    pub(crate) fn push(
        &mut self,
        sample: &Sample,
        jobs: &Jobs,
        emit: &mut impl FnMut(Interval, i64),
    ) {
        let time_ns = sample.time_ns;
        let Some(activity) = self.detector.read(sample) else {
            return self.keep(sample);
        };
        let work = self.work_began_ns().map(|began_ns| Span::at(began_ns).with(time_ns));
        if work.is_some_and(|work| jobs.boundaries.divide(work)) {
            self.close_window(false, emit);
        }
        if let Some(gap) = self.advance(time_ns) {
            self.flush(emit);
            emit(Interval::Gap(gap), 0);
        }
        if activity == Activity::Working {
            if self.idle.is_some() {
                self.end_idle_spell(true, emit);
            }
            let full = self.window.span.is_some_and(|span| span.with(time_ns).ns() >= WINDOW_NS);
            if (full && self.window.readings >= MIN_READINGS) || self.window.rows() >= MAX_ROWS {
                self.close_window(true, emit);
            }
            self.window.extend_to(time_ns, self.detector.is_awake);
            self.window.graphics = self.window.graphics.max(jobs.graphics());
            return self.keep(sample);
        }
        self.keep(sample);
        let idle =
            self.idle.get_or_insert(IdleSpell { span: Span::at(time_ns), readings: 0, unclear: 0 });
        idle.span = idle.span.with(time_ns);
        idle.readings = idle.readings.saturating_add(1);
        idle.unclear = idle.unclear.saturating_add(u32::from(activity == Activity::Unclear));
        if idle.span.ns() >= PAUSE_NS && idle.readings >= PAUSE_READINGS {
            self.close_window(false, emit);
        }
    }

    /// Gives out all that is held.
    pub(crate) fn flush(&mut self, emit: &mut impl FnMut(Interval, i64)) {
        self.close_window(false, emit);
        self.end_idle_spell(false, emit);
    }

    #[inline(always)]
    fn keep(&mut self, sample: &Sample) {
        if self.window.span.is_some() && self.window.rows() < MAX_ROWS && !is_fine(sample) {
            self.window.add(sample);
        }
    }

    /// Notes a reading's time, and returns the gap before it if there is one.
    #[inline]
    fn advance(&mut self, time_ns: i64) -> Option<Span> {
        let silence = Span::at(self.last_ns.replace(time_ns)?).with(time_ns);
        if silence.ns() == 0 {
            return None;
        }
        let pace_ns = self.pace_ns.unwrap_or_else(|| silence.ns().min(3600 * SECOND_NS));
        let longest_ns = GAP_NS.max(pace_ns.saturating_mul(5));
        self.pace_ns = Some(pace_ns + (silence.ns().min(longest_ns) - pace_ns) / 4);
        (silence.ns() > longest_ns).then_some(silence)
    }

    /// An idle spell within an open window belongs to that window.
    fn end_idle_spell(&mut self, is_work_next: bool, emit: &mut impl FnMut(Interval, i64)) {
        match self.idle.take() {
            Some(idle) if self.window.span.is_some() => {
                self.window.is_kept_awake = false;
                self.window.readings += idle.readings.min(MAX_ROWS as u32)
            }
            // Power is read sooner than utilisation, so many recordings start with such a sliver.
            Some(idle)
                if is_work_next
                    && idle.unclear > 0
                    && self.pace_ns() < SECOND_NS
                    && idle.span.ns() < SECOND_NS => {}
            Some(idle) if idle.unclear > idle.readings / 2 => {
                emit(Interval::Unclear(idle.span), self.pace_ns())
            }
            Some(idle) => emit(Interval::Idle(idle.span), self.pace_ns()),
            None => {}
        }
    }

    fn close_window(&mut self, work_goes_on: bool, emit: &mut impl FnMut(Interval, i64)) {
        if self.window.span.is_some() {
            self.window.settle(&self.detector);
            emit(Interval::Work(&self.window), self.pace_ns());
            self.window.clear(work_goes_on);
        }
    }
}
