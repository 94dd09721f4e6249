//! Checks a FLOP threshold, which is on the sum over all of a rule's cards.

use gpuwarden_detect::{Class, Verdict};

use super::check::USUAL_COVERAGE;
use super::rule::{Applies, Rule};
use super::{Finding, Status};
use crate::fleet::Card;
use crate::flops::Flops;
use crate::words::length;

pub(super) fn check(rule: &Rule, cards: &[&Card]) -> Option<Finding> {
    let most = rule.max_tensor_flops?;
    let (mut sum, mut uncounted_s) = (Flops::default(), 0.0);
    for card in cards {
        let (covers, mut work_s, mut counted_s) = (rule.covers(card), 0.0, 0.0);
        for slice in &card.slices {
            let applies = covers.min(rule.owns(slice));
            let flops = Flops::of(slice.tensor_cycles.amount, slice.verdict);
            if applies == Applies::Yes {
                sum.low += flops.low;
            }
            if applies != Applies::No {
                sum.high += flops.high;
            }
            if applies != Applies::No && slice.verdict != Verdict::Is(Class::Idle) {
                work_s += slice.card_seconds();
                counted_s += slice.tensor_cycles.seconds;
            }
        }
        if counted_s + 1e-3 < rule.min_coverage.unwrap_or(USUAL_COVERAGE) * work_s {
            uncounted_s += work_s - counted_s;
        }
    }
    let did = format!("{:.1e} to {:.1e} tensor FLOPs", sum.low, sum.high);
    let (status, message) = if sum.low > most {
        (Status::Broken, format!("Did {did}, over the limit of {most:e}."))
    } else if uncounted_s > 0.0 {
        (Status::Unverified, format!("No FLOP count for {} of work.", length(uncounted_s)))
    } else if sum.high > most {
        (Status::Unverified, format!("Did {did}, and the limit of {most:e} lies between."))
    } else {
        return None;
    };
    Some(Finding::new(status, message))
}

/// Whether the card surely did some of the work that the threshold is on.
pub(super) fn adds_to_sum(rule: &Rule, card: &Card) -> bool {
    let mut working = card.slices.iter().filter(|slice| slice.tensor_cycles.amount > 0.0);
    rule.covers(card) == Applies::Yes && working.any(|slice| rule.owns(slice) == Applies::Yes)
}
