//! One verdict for a whole recording.

use super::timeline::RawSegment;
use crate::class::{Class, Probabilities, Verdict};

/// A segment counts on its own from this length, which is two windows.
const SUSTAINED_S: f64 = 55.0;
/// Work that lasts under this long, and under this share of the recording, is a blip.
const BLIP_MAX_S: f64 = 5.0;
const BLIP_MAX_SHARE: f64 = 0.02;
const TRAINING: Verdict = Verdict::Is(Class::Training);

pub(crate) struct Overall {
    pub(crate) verdict: Verdict,
    pub(crate) probabilities: Option<Probabilities>,
    /// Whether unlike segments of work made the verdict coarser than its probabilities.
    pub(crate) is_mixed: bool,
    pub(crate) work_s: f64,
    pub(crate) idle_s: f64,
    pub(crate) unclear_s: f64,
}

impl Overall {
    pub(crate) fn of(segments: &[RawSegment]) -> Self {
        let seconds = |wanted: &dyn Fn(&RawSegment) -> bool| -> f64 {
            segments.iter().filter(|s| wanted(s)).fold(0.0, |sum, s| sum + s.seconds)
        };
        let work_s = seconds(&RawSegment::is_work);
        let idle_s = seconds(&|segment| segment.verdict() == Verdict::Is(Class::Idle));
        let unclear_s = seconds(&|segment| segment.probabilities.is_none() && !segment.is_gap);
        let sustained = || {
            segments
                .iter()
                .filter(|s| s.is_work() && (s.seconds >= SUSTAINED_S || s.is_seen_to_train()))
        };
        let probabilities = if work_s > BLIP_MAX_S.min(BLIP_MAX_SHARE * idle_s) {
            let training = mean(sustained().filter(|segment| segment.verdict() == TRAINING));
            training.or_else(|| mean(segments.iter().filter(|segment| segment.is_work())))
        } else {
            // Power that could not be told from work, for long, leaves idleness unproven.
            (idle_s > 0.0 && unclear_s <= 0.1 * idle_s).then(|| Probabilities::certain(Class::Idle))
        };
        let plain = probabilities.map_or(Verdict::Unknown, |probabilities| probabilities.verdict());
        let holds = |verdict: Verdict| {
            verdict == TRAINING
                || !sustained().any(|segment| segment.verdict().contradicts(verdict))
        };
        let coarser = [Verdict::Ml, Verdict::Other].into_iter().filter(|&v| !v.contradicts(plain));
        let candidates = std::iter::once(plain).chain(coarser.filter(|_| plain.is_decided()));
        let verdict =
            candidates.into_iter().find(|&verdict| holds(verdict)).unwrap_or(Verdict::Busy);
        Self { verdict, probabilities, is_mixed: verdict != plain, work_s, idle_s, unclear_s }
    }
}

fn mean<'a>(segments: impl Iterator<Item = &'a RawSegment>) -> Option<Probabilities> {
    let join = |mut all: RawSegment, next: RawSegment| {
        all.absorb(&next);
        all
    };
    segments.copied().reduce(join)?.probabilities
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::time::Span;

    fn verdict(parts: &[(Class, f64)]) -> Verdict {
        let segment = |&(class, seconds)| {
            RawSegment::new(Span::at(0), seconds, Some(Probabilities::certain(class)))
        };
        Overall::of(&Vec::from_iter(parts.iter().map(segment))).verdict
    }

    #[test]
    fn a_minute_of_training_in_a_day_of_serving_is_training() {
        assert_eq!(verdict(&[(Class::Inference, 86_400.0), (Class::Training, 60.0)]), TRAINING);
    }

    #[test]
    fn one_window_of_training_is_not_reported() {
        let parts = [(Class::Inference, 86_400.0), (Class::Training, 30.0)];
        assert_eq!(verdict(&parts), Verdict::Is(Class::Inference));
    }

    #[test]
    fn sustained_unlike_work_makes_the_verdict_coarser() {
        assert_eq!(verdict(&[(Class::Hpc, 9000.0), (Class::Mining, 100.0)]), Verdict::Other);
        assert_eq!(verdict(&[(Class::Hpc, 9000.0), (Class::Inference, 100.0)]), Verdict::Busy);
    }

    #[test]
    fn a_blip_leaves_a_card_idle_and_a_short_job_does_not() {
        assert_eq!(verdict(&[(Class::Idle, 600.0), (Class::Hpc, 2.0)]), Verdict::Is(Class::Idle));
        assert_eq!(verdict(&[(Class::Idle, 9e4), (Class::Hpc, 20.0)]), Verdict::Is(Class::Hpc));
    }
}
