//! Checks a FLOP threshold, which is on the sum over all of a rule's cards.

use gpuwarden_detect::{Class, TensorPeak, Verdict};

use super::judgement::{Finding, Status};
use super::rule::{Applies, Rule, USUAL_COVERAGE};
use crate::fleet::Card;
use crate::flops::Flops;
use crate::slice::Slice;
use crate::words::length;

/// More than any card before Blackwell can do in a second. A known card that is faster counts at its own peak.
const MAX_FLOPS_PER_S: f64 = 5e15;
/// Signals start and stop this many readings apart, or this many seconds if that is longer.
const SEAM_READINGS: f64 = 2.0;

pub(super) fn check(rule: &Rule, cards: &[&Card]) -> Option<Finding> {
    let limit = rule.max_tensor_flops?;
    let (mut sum, mut uncounted_s) = (Flops::default(), 0.0);
    let (mut unseen_s, mut unseen_flops) = (0.0, 0.0);
    for card in cards {
        let (covers, mut work_s, mut counted_s) = (rule.covers(card), 0.0, 0.0);
        for slice in &card.slices {
            let applies = covers.min(rule.owns(slice));
            let flops = slice.tensor_flops().unwrap_or_default();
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
        let unobserved = card.slices.iter().filter(|slice| !slice.is_observed);
        let missing_s = card.gap_seconds() + unobserved.map(Slice::card_seconds).sum::<f64>();
        let unknown_s = missing_s + (work_s - counted_s).max(0.0);
        if unknown_s > SEAM_READINGS * card.pace_s.max(1.0) {
            let peak = card.name.as_deref().and_then(TensorPeak::of);
            let flops_per_s = peak.map_or(0.0, |peak| 1e12 * peak.tflops * peak.precisions.fastest);
            unseen_s += unknown_s;
            unseen_flops += unknown_s * flops_per_s.max(MAX_FLOPS_PER_S);
        }
    }
    let did = format!("{:.1e} to {:.1e} tensor FLOPs", sum.low, sum.high);
    let (status, message) = if sum.low > limit {
        (Status::Broken, format!("Did {did}, over the limit of {limit:e}."))
    } else if uncounted_s > 0.0 {
        (Status::Unverified, format!("No FLOP count for {} of work.", length(uncounted_s)))
    } else if sum.high > limit {
        (Status::Unverified, format!("Did {did}, and the limit of {limit:e} lies between."))
    } else if sum.high + unseen_flops > limit {
        let unseen = length(unseen_s);
        let message =
            format!("Did {did}, and could have passed {limit:e} in {unseen} without a count.");
        (Status::Unverified, message)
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
