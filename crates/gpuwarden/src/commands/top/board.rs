//! What `top` knows of each GPU: its latest readings, and the verdict on them.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use gpuwarden_detect::{Class, Classifier, Model, Report, Verdict};
use gpuwarden_probe::Event;
use gpuwarden_trace::{Gpu, Process, Sample, Signal, Tier, Track};
use serde::Serialize;

const SECOND_NS: u64 = 1_000_000_000;
/// A verdict looks back this far, or over `FEWEST_SAMPLES` of a slow log.
const LOOK_BACK_NS: u64 = 30 * SECOND_NS;
const FEWEST_SAMPLES: usize = 8;
const MOST_SAMPLES: usize = 1 << 13;
/// Work is only `busy` until this much of it has been seen.
const SHORTEST_LOOK_S: f64 = 6.0;
const CELL_S: u64 = 3;
const MOST_CELLS: usize = 512;

pub(super) struct Board<'m> {
    model: &'m Model,
    /// By track.
    cards: BTreeMap<usize, Card>,
    pub(super) warnings: Vec<String>,
    pub(super) has_ended: bool,
}

#[derive(Serialize)]
pub(super) struct Card {
    #[serde(flatten)]
    pub(super) gpu: Gpu,
    pub(super) class: Verdict,
    pub(super) confidence: Option<f64>,
    training_probability: Option<f64>,
    pub(super) reasons: Vec<String>,
    pub(super) advice: Option<String>,
    pub(super) processes: Vec<Process>,
    /// A verdict for each cell of the timeline, the latest last.
    #[serde(skip)]
    pub(super) history: VecDeque<Verdict>,
    #[serde(skip)]
    cell_ns: Option<i64>,
    #[serde(skip)]
    recent: VecDeque<Sample>,
}

#[derive(Serialize)]
pub(super) struct Snapshot<'a> {
    model: &'a str,
    gpus: Vec<&'a Card>,
}

impl<'m> Board<'m> {
    pub(super) fn new(model: &'m Model, tracks: &[Arc<Track>]) -> Self {
        let cards = tracks.iter().map(|track| (track.number, Card::new(track))).collect();
        Self { model, cards, warnings: Vec::new(), has_ended: false }
    }

    /// In the order of their numbers, with each MIG instance under its card.
    pub(super) fn cards(&self) -> Vec<&Card> {
        let mut cards: Vec<&Card> = self.cards.values().collect();
        cards.sort_by_key(|card| (&card.gpu.host, card.gpu.index, card.gpu.mig_instance));
        cards
    }

    pub(super) fn snapshot(&self) -> Snapshot<'_> {
        Snapshot { model: self.model.id(), gpus: self.cards() }
    }

    pub(super) fn note(&mut self, event: Event) {
        let Some(track) = event.track().cloned() else {
            if let Event::Warning(warning) = event {
                self.warnings.push(warning);
            }
            return;
        };
        let card = self.cards.entry(track.number).or_insert_with(|| Card::new(&track));
        match event {
            Event::Processes { processes, .. } => card.processes = processes,
            Event::Gap { gap, .. } => card.lose(&gap.cause, gap.end_ns),
            Event::Samples { samples, .. } => {
                card.take_in(samples);
                card.judge(self.model, &track);
            }
            _ => {}
        }
    }
}

impl Card {
    fn new(track: &Track) -> Self {
        Self {
            gpu: track.gpu.clone(),
            class: Verdict::Unknown,
            confidence: None,
            training_probability: None,
            reasons: vec!["No reading has come yet.".to_owned()],
            advice: None,
            processes: Vec::new(),
            history: VecDeque::new(),
            cell_ns: None,
            recent: VecDeque::new(),
        }
    }

    pub(super) fn latest(&self, signal: Signal) -> Option<f64> {
        self.recent.iter().rev().find_map(|sample| sample.get(signal))
    }

    fn take_in(&mut self, samples: Vec<Sample>) {
        let is_slow =
            |sample: &Sample| sample.iter().any(|(signal, _)| signal.tier() != Tier::Burst);
        self.recent.extend(samples.into_iter().filter(is_slow));
        while let (Some(first), Some(last)) = (self.recent.front(), self.recent.back())
            && self.recent.len() > FEWEST_SAMPLES
            && (first.time_ns.abs_diff(last.time_ns) > LOOK_BACK_NS
                || self.recent.len() > MOST_SAMPLES)
        {
            self.recent.pop_front();
        }
    }

    fn judge(&mut self, model: &Model, track: &Track) {
        let mut classifier = Classifier::new(model);
        self.recent.iter().for_each(|sample| classifier.push(track, sample));
        let (Some(report), Some(last)) = (classifier.finish().pop(), self.recent.back()) else {
            return;
        };
        let time_ns = last.time_ns;
        self.show(report);
        self.remember(time_ns);
    }

    /// The report covers the whole look back, and the screen is about now.
    fn show(&mut self, report: Report) {
        let Some(now) = report.segments.last() else { return };
        let is_rest = matches!(now.class, Verdict::Is(Class::Idle) | Verdict::Unknown);
        if !is_rest && now.end_s - now.start_s < SHORTEST_LOOK_S {
            return self.say(Verdict::Busy, "The work has only just been seen.".to_owned());
        }
        if is_rest && now.class != report.class {
            let what = if now.class == Verdict::Unknown { "been readable" } else { "run" };
            self.say(
                now.class,
                format!("Nothing has {what} for {:.0} s.", now.end_s - now.start_s),
            );
            (self.confidence, self.training_probability) =
                (now.confidence, now.training_probability);
            return;
        }
        (self.class, self.confidence) = (report.class, report.confidence);
        self.training_probability = report.training_probability;
        (self.reasons, self.advice) = (report.reasons, report.advice);
    }

    fn say(&mut self, class: Verdict, reason: String) {
        (self.class, self.reasons) = (class, vec![reason]);
        (self.confidence, self.training_probability, self.advice) = (None, None, None);
    }

    fn lose(&mut self, cause: &str, time_ns: i64) {
        self.recent.clear();
        self.processes.clear();
        self.say(Verdict::Unknown, format!("It cannot be read: {cause}"));
        self.remember(time_ns);
    }

    fn remember(&mut self, time_ns: i64) {
        if self.cell_ns.is_some_and(|start_ns| start_ns.abs_diff(time_ns) < CELL_S * SECOND_NS) {
            self.history.pop_back();
        } else {
            self.cell_ns = Some(time_ns);
        }
        self.history.push_back(self.class);
        if self.history.len() > MOST_CELLS {
            self.history.pop_front();
        }
    }
}
