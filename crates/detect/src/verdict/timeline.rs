//! Judges each window, and joins those that agree into raw segments.

use super::rules::{self, Rendering};
use crate::burst::Sign;
use crate::class::{Class, Probabilities, Verdict};
use crate::features::Features;
use crate::model::Model;
use crate::time::Span;
use crate::windows::{Interval, Window};

/// A window whose probabilities are further than this from its segment's starts a new segment.
const CHANGE: f64 = 0.25;
const MIN_TAIL_S: f64 = 10.0;
const MIN_TAIL_READINGS: i64 = 4;

/// A time of one kind of work, or of none. A report joins neighbours that have one verdict.
#[derive(Clone, Copy)]
pub(crate) struct RawSegment {
    pub(crate) span: Span,
    /// The time that its readings stand for.
    pub(crate) seconds: f64,
    /// `None` where nothing is known.
    pub(crate) probabilities: Option<Probabilities>,
    pub(crate) is_gap: bool,
    /// What the burst that speaks for it showed, if one does.
    pub(crate) burst: Option<Sign>,
    /// When its job began.
    pub(crate) job: Option<i64>,
}

impl RawSegment {
    pub(crate) fn new(span: Span, seconds: f64, probabilities: Option<Probabilities>) -> Self {
        Self { span, seconds, probabilities, is_gap: false, burst: None, job: None }
    }

    /// Whether a burst showed training steps in it, so that it counts however short it is.
    pub(crate) fn is_seen_to_train(&self) -> bool {
        self.burst == Some(Sign::Training)
    }

    pub(crate) fn verdict(&self) -> Verdict {
        self.probabilities.map_or(Verdict::Unknown, |probabilities| probabilities.verdict())
    }

    pub(crate) fn is_work(&self) -> bool {
        self.probabilities.is_some_and(|p| p.of(Verdict::Busy) > 0.0)
    }

    pub(crate) fn absorb(&mut self, other: &Self) {
        self.span = self.span.join(other.span);
        self.seconds += other.seconds;
        self.burst = if other.is_seen_to_train() { other.burst } else { self.burst };
        if let (Some(own), Some(theirs)) = (&mut self.probabilities, &other.probabilities) {
            own.blend(theirs, other.seconds / self.seconds);
        }
    }
}

/// What some windows had in them, which the reasons quote.
#[derive(Clone, Copy)]
pub(crate) struct Profile {
    /// The mean of each.
    pub(crate) features: Features,
    pub(crate) seconds: f64,
    /// The part of that time in which the GPU looked stalled.
    pub(crate) stalled_s: f64,
    /// Why rendering fits some windows that the model took for ML.
    pub(crate) rendering: Option<Rendering>,
    /// Whether the model knew some of them as its site's own work.
    pub(crate) is_familiar: bool,
    pub(crate) had_dead_counters: bool,
    pub(crate) is_profiling_dead: bool,
}

impl Default for Profile {
    fn default() -> Self {
        Self {
            features: Features::MISSING,
            seconds: 0.0,
            stalled_s: 0.0,
            rendering: None,
            is_familiar: false,
            had_dead_counters: false,
            is_profiling_dead: false,
        }
    }
}

impl Profile {
    fn add(&mut self, other: &Self) {
        self.seconds += other.seconds;
        self.features.blend(&other.features, (other.seconds / self.seconds) as f32);
        self.stalled_s += other.stalled_s;
        self.rendering = other.rendering.or(self.rendering);
        self.is_familiar |= other.is_familiar;
        self.had_dead_counters |= other.had_dead_counters;
    }
}

pub(crate) struct Timeline<'m> {
    model: &'m Model,
    pub(crate) segments: Vec<RawSegment>,
    /// Of all the work, of the windows that look like training, and of the last window.
    work: Profile,
    training: Profile,
    pub(crate) latest_window: Option<Profile>,
}

impl<'m> Timeline<'m> {
    pub(crate) fn new(model: &'m Model) -> Self {
        let (work, training) = Default::default();
        Self { model, segments: Vec::new(), work, training, latest_window: None }
    }

    /// A copy with only the last `count` segments.
    pub(crate) fn latest(&self, count: usize) -> Self {
        let segments = self.segments[self.segments.len().saturating_sub(count)..].to_vec();
        Self { segments, ..*self }
    }

    /// The windows that best explain a verdict on the whole.
    pub(crate) fn profile_for(&self, verdict: Verdict) -> Profile {
        match verdict == Verdict::Is(Class::Training) && self.training.seconds > 0.0 {
            true => Profile { features: self.training.features, ..self.work },
            false => self.work,
        }
    }

    pub(crate) fn push(&mut self, interval: Interval, pace_ns: i64) {
        // A lone reading has no pace, and must still weigh something.
        let seconds = |span: Span| (span.seconds() + pace_ns as f64 / 1e9).max(1e-3);
        let is_gap = matches!(interval, Interval::Gap(_));
        let is_new_work = matches!(interval, Interval::Work(window) if !window.continues);
        let (span, probabilities) = match interval {
            Interval::Idle(span) => (span, Some(Probabilities::certain(Class::Idle))),
            Interval::Unclear(span) | Interval::Gap(span) => (span, None),
            Interval::Work(window) => {
                let Some(span) = window.span else { return };
                let before = self.segments.last().and_then(|segment| segment.probabilities);
                let before = before.filter(|_| is_tail(window, pace_ns));
                (span, before.or_else(|| Some(self.judge(window, seconds(span)))))
            }
        };
        let next = RawSegment { is_gap, ..RawSegment::new(span, seconds(span), probabilities) };
        let goes_on = |last: &&mut RawSegment| {
            let alike = match (last.probabilities, probabilities) {
                (Some(last), Some(next)) => last.distance(&next) <= CHANGE,
                (last, next) => last == next,
            };
            let starts_anew = is_gap || is_new_work && next.is_work();
            alike && !last.is_gap && !starts_anew
        };
        match self.segments.last_mut().filter(goes_on) {
            Some(last) => last.absorb(&next),
            None => self.segments.push(next),
        }
    }

    fn judge(&mut self, window: &Window, seconds: f64) -> Probabilities {
        let features = Features::of(window);
        if let Some(class) = rules::by_rule(window, &features) {
            self.latest_window = None;
            return Probabilities::certain(class);
        }
        let is_weak = rules::is_faint(&features) || rules::is_brief(&features);
        let familiar = self.model.recognise(&features).filter(|_| !rules::is_faint(&features));
        let by_model = familiar.unwrap_or_else(|| self.model.predict(&features, is_weak));
        let rendering = Rendering::fits(window, &features).filter(|_| familiar.is_none());
        let probabilities = rendering.map_or(by_model, |_| rules::share_with_rendering(by_model));
        let rendering = rendering.filter(|_| probabilities.verdict() != by_model.verdict());
        let stalled_s = if rules::window_is_stalled(window) { seconds } else { 0.0 };
        let Window { had_dead_counters, is_profiling_dead, .. } = *window;
        let profile = Profile {
            features,
            seconds,
            stalled_s,
            rendering,
            is_familiar: familiar.is_some(),
            had_dead_counters,
            is_profiling_dead,
        };
        self.latest_window = Some(profile);
        self.work.add(&profile);
        if probabilities.verdict() == Verdict::Is(Class::Training) {
            self.training.add(&profile);
        }
        probabilities
    }
}

/// Whether it is a remainder after a full window, too short to overrule that window.
pub(crate) fn is_tail(window: &Window, pace_ns: i64) -> bool {
    let short = |span: Span| span.seconds() < MIN_TAIL_S || span.ns() / MIN_TAIL_READINGS < pace_ns;
    window.continues && window.span.is_some_and(short)
}
