//! Every GPU of a feed, kept up to date from its events.

use std::collections::BTreeMap;

use gpuwarden_detect::Model;
use gpuwarden_probe::{Event, Feed};
use serde::Serialize;

use super::card::Card;

pub(crate) struct Board<'m> {
    model: &'m Model,
    /// By track.
    cards: BTreeMap<usize, Card>,
    /// The cards that bursts may be taken of: none in a replay, and no MIG instance.
    burstable: Vec<usize>,
    is_bursting: bool,
    pub(crate) warnings: Vec<String>,
    pub(crate) has_ended: bool,
}

#[derive(Serialize)]
pub(crate) struct Snapshot<'a> {
    model: &'a str,
    gpus: Vec<&'a Card>,
}

impl<'m> Board<'m> {
    pub(crate) fn new(model: &'m Model, feed: &Feed, takes_bursts: bool) -> Self {
        let cards: BTreeMap<_, _> =
            feed.cards().iter().map(|track| (track.number, Card::new(track))).collect();
        let burstable = cards.keys().copied().filter(|_| takes_bursts).collect();
        Self { model, cards, burstable, is_bursting: false, warnings: Vec::new(), has_ended: false }
    }

    /// In the order of their numbers, with each MIG instance under its card.
    pub(crate) fn cards(&self) -> Vec<&Card> {
        let mut cards: Vec<&Card> = self.cards.values().collect();
        cards.sort_by_key(|card| (&card.gpu.host, card.gpu.index, card.gpu.mig_instance));
        cards
    }

    pub(crate) fn snapshot(&self) -> Snapshot<'_> {
        Snapshot { model: self.model.id(), gpus: self.cards() }
    }

    /// Whether watching for longer is unlikely to change any verdict.
    pub(crate) fn is_settled(&self) -> bool {
        let is_settled =
            |(number, card): (&usize, &Card)| card.is_settled(self.burstable.contains(number));
        !self.is_bursting && self.cards.iter().all(is_settled)
    }

    /// Asks for a burst of the card that has waited longest for one, unless one is under way.
    pub(crate) fn request_burst(&mut self, feed: &Feed) {
        let due = self.burstable.iter().filter_map(|number| {
            let card = self.cards.get(number)?;
            card.curiosity.due().map(|(since, length)| (since, length, &card.track))
        });
        if let Some((_, length, track)) = due.min_by_key(|due| due.0).filter(|_| !self.is_bursting)
        {
            self.is_bursting = feed.request_burst(track, length);
        }
    }

    /// Returns the card that the event is about.
    pub(crate) fn note(&mut self, event: Event) -> Option<&Card> {
        let Some(track) = event.track().cloned() else {
            if let Event::Warning(warning) = event {
                self.warnings.push(warning);
            }
            return None;
        };
        let card = self.cards.entry(track.number).or_insert_with(|| Card::new(&track));
        match event {
            Event::Processes { processes, .. } => card.set_processes(processes),
            Event::Gap { gap, .. } => card.lose(&gap.cause, gap.end_ns),
            Event::Samples { samples, .. } => card.take_in(samples, self.model),
            Event::Burst { samples, .. } => {
                self.is_bursting = false;
                card.take_in_burst(samples, self.model);
            }
            _ => {}
        }
        Some(card)
    }

    /// A log can end in the middle of a burst.
    pub(crate) fn end(&mut self) {
        if !std::mem::replace(&mut self.has_ended, true) {
            self.cards.values_mut().for_each(|card| card.take_in(Vec::new(), self.model));
        }
    }
}
