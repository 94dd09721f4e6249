//! Holds each burst against the others of its job, and lets it speak for the work around it.

use super::bursts::{BurstEvidence, updated};
use super::timeline::RawSegment;
use crate::burst::Sign;
use crate::class::{Class, Verdict};
use crate::jobs::Boundaries;
use crate::time::{SECOND_NS, Span};

/// A burst speaks for unbroken work of its own phase up to this far before and after it, and no
/// further than halfway to the next burst. Only after it do change points guard the reach.
const REACH_BACK_NS: i64 = 300 * SECOND_NS;
const REACH_ON_NS: i64 = 600 * SECOND_NS;
/// A recorder may pause its slower readings for a burst, which then lies this far outside them.
const NEAR_NS: u64 = 10 * SECOND_NS as u64;
/// Training must be borne out among this many bursts of the job on either side, where there are any.
const NEIGHBOURS: usize = 2;
/// A fine burst is brief, and can miss training that is spread among other work many times over.
pub(crate) const FINE_NEIGHBOURS: usize = 12;
/// More faint signs than this are how the job looks, and further bursts would only repeat them.
const MAX_LEANING: usize = 6;

/// The bursts in time order, each settled by its neighbours in the same job. A false positive
/// seldom repeats, so training must recur with steps of one size. A burst that saw two jobs is
/// left out.
pub(crate) fn corroborate(bursts: &[BurstEvidence], boundaries: &Boundaries) -> Vec<BurstEvidence> {
    let job = |burst: &BurstEvidence| boundaries.job_at(burst.time_ns);
    let is_of_one_job = |burst: &&BurstEvidence| {
        boundaries.job_at(burst.span().start_ns) == boundaries.job_at(burst.span().end_ns)
    };
    let mut bursts = Vec::from_iter(bursts.iter().filter(is_of_one_job).copied());
    bursts.sort_by_key(|burst| burst.time_ns);
    let jobs = bursts.chunk_by(|a, b| job(a) == job(b));
    jobs.flat_map(|own| (0..own.len()).map(move |at| settle(own, at, boundaries))).collect()
}

fn neighbours(burst: &BurstEvidence) -> usize {
    if burst.fine.is_some() { FINE_NEIGHBOURS } else { NEIGHBOURS }
}

fn settle(bursts: &[BurstEvidence], at: usize, boundaries: &Boundaries) -> BurstEvidence {
    let mut own = bursts[at];
    let (first, reach) = (at.saturating_sub(neighbours(&own)), neighbours(&own));
    let near = &bursts[first..bursts.len().min(at + reach + 1)];
    let alike = near.iter().filter(|other| own.has_steps_like(other)).count();
    let phase = boundaries.phase_at(own.time_ns);
    let earlier = |sign| {
        let own = bursts[first..at].iter().filter(|other| other.time_ns >= phase.start_ns);
        own.filter(|other| other.sign == sign && other.fine.is_some()).count()
    };
    let is_forward = own.fine.is_some_and(|fine| fine.is_forward);
    own.sign = match (own.sign, alike) {
        (Sign::Training, 2..) | (_, 3..) => Sign::Training,
        (Sign::Training, _) if near.len() <= NEIGHBOURS => Sign::Training,
        (_, 1..) => Sign::Leaning,
        // Work that has just been seen to train is not cleared by a burst that fell between its steps.
        (Sign::ForwardOnly | Sign::Unclear, _) if earlier(Sign::Training) >= 2 => Sign::Unclear,
        // Once a whole iteration of it has been seen, a part of one will do.
        (Sign::Unclear, _) if is_forward && earlier(Sign::ForwardOnly) > 0 => Sign::ForwardOnly,
        (sign, _) => sign,
    };
    own
}

/// Whether the latest fine bursts of the job that runs at this time call for another look. They do
/// while just one shows training, or after a faint sign of it, unless the job keeps giving those.
pub(crate) fn has_lead(bursts: &[BurstEvidence], boundaries: &Boundaries, now_ns: i64) -> bool {
    let is_own = |burst: &&BurstEvidence| {
        burst.fine.is_some() && boundaries.job_at(burst.time_ns) == boundaries.job_at(now_ns)
    };
    let found = |sign, count| {
        bursts.iter().rev().take(count).filter(is_own).filter(|own| own.sign == sign).count()
    };
    let is_faint = found(Sign::Leaning, FINE_NEIGHBOURS / 2) > 0
        && found(Sign::Leaning, 2 * FINE_NEIGHBOURS + 1) <= MAX_LEANING;
    found(Sign::Training, FINE_NEIGHBOURS + 1) < 2
        && (found(Sign::Training, FINE_NEIGHBOURS) == 1 || is_faint)
}

/// The last of these settled bursts, after the neighbours that it was held against.
pub(crate) fn latest_of_job<'b>(
    bursts: &'b [BurstEvidence],
    boundaries: &Boundaries,
) -> &'b [BurstEvidence] {
    let job = |burst: &BurstEvidence| boundaries.job_at(burst.time_ns);
    let own = bursts.chunk_by(|a, b| job(a) == job(b)).next_back().unwrap_or_default();
    &own[own.len().saturating_sub(own.last().map_or(0, neighbours) + 1)..]
}

/// A burst, the nearest moment that has slower readings, and the time that it may speak for.
struct Placed<'b> {
    evidence: &'b BurstEvidence,
    time_ns: i64,
    reach: Span,
}

impl<'b> Placed<'b> {
    fn new(evidence: &'b BurstEvidence, segments: &[RawSegment], phase: Span) -> Option<Self> {
        let read = segments.iter().filter(|segment| !segment.is_gap);
        let time_ns = read
            .map(|segment| evidence.time_ns.clamp(segment.span.start_ns, segment.span.end_ns))
            .filter(|time_ns| (phase.start_ns..phase.end_ns).contains(time_ns))
            .min_by_key(|time_ns| time_ns.abs_diff(evidence.time_ns))?;
        let reach = Span {
            start_ns: time_ns.saturating_sub(REACH_BACK_NS).max(phase.start_ns),
            end_ns: time_ns.saturating_add(REACH_ON_NS).min(phase.end_ns),
        };
        (time_ns.abs_diff(evidence.time_ns) <= NEAR_NS).then_some(Self { evidence, time_ns, reach })
    }
}

/// Cuts each segment of work where the burst that speaks for it changes, and updates its
/// probabilities. A burst reaches on into the next segment unless that contradicts its own.
pub(crate) fn apply(
    bursts: &[BurstEvidence],
    segments: &[RawSegment],
    boundaries: &Boundaries,
) -> Vec<RawSegment> {
    let place = |burst| Placed::new(burst, segments, boundaries.phase_at(burst.time_ns));
    let mut bursts = Vec::from_iter(bursts.iter().filter_map(place));
    bursts.sort_by_key(|burst| burst.time_ns);
    let mut parts = Vec::new();
    // The latest burst in this run of work, and the verdict of the slower tiers around it.
    let mut latest: Option<(&Placed, Verdict)> = None;
    for segment in segments {
        let (Span { start_ns, end_ns }, verdict) = (segment.span, segment.verdict());
        if !segment.is_work() || verdict == Verdict::Is(Class::Video) {
            parts.push(*segment);
            latest = None;
            continue;
        }
        latest = latest.filter(|(burst, then)| {
            (burst.time_ns..burst.reach.end_ns).contains(&start_ns) && !then.contradicts(verdict)
        });
        let first = bursts.partition_point(|burst| burst.time_ns < start_ns);
        let own = &bursts[first..bursts.partition_point(|burst| burst.time_ns <= end_ns)];
        cut(segment, latest.map(|(burst, _)| burst), own, &mut parts);
        latest = own.last().map(|burst| (burst, verdict)).or(latest);
    }
    parts.iter_mut().for_each(|part| part.job = boundaries.job_at(part.span.start_ns));
    parts
}

/// Shares a segment out among its `own` bursts, and the one that reaches into it from `before`.
fn cut(segment: &RawSegment, before: Option<&Placed>, own: &[Placed], parts: &mut Vec<RawSegment>) {
    let part = |span: Span, seconds, burst: Option<&Placed>| RawSegment {
        span,
        seconds,
        probabilities: segment
            .probabilities
            .map(|prior| burst.map_or(prior, |burst| updated(prior, burst.evidence))),
        burst: burst.map(|burst| burst.evidence.sign),
        ..*segment
    };
    let whole = segment.span;
    if whole.ns() == 0 {
        return parts.push(part(whole, segment.seconds, own.last().or(before)));
    }
    let mut from_ns = whole.start_ns;
    let mut cover = |to_ns: i64, burst: Option<&Placed>| {
        let reached = burst.map(|burst| (to_ns.min(burst.reach.end_ns), Some(burst)));
        for (to_ns, burst) in reached.into_iter().chain([(to_ns, None)]) {
            let span = Span { start_ns: from_ns, end_ns: to_ns.clamp(from_ns, whole.end_ns) };
            let share = span.seconds() / whole.seconds();
            parts.extend((share > 0.0).then(|| part(span, segment.seconds * share, burst)));
            from_ns = span.end_ns;
        }
    };
    if let Some(first) = own.first() {
        cover(first.reach.start_ns, before);
    }
    for (burst, next) in own.iter().zip(own.iter().skip(1)) {
        let halfway_ns = burst.time_ns.midpoint(next.time_ns);
        cover(halfway_ns.min(burst.reach.end_ns).max(next.reach.start_ns), Some(burst));
    }
    cover(whole.end_ns, own.last().or(before));
}

#[cfg(test)]
mod tests {
    use super::*;

    fn settled(signs: &[(Sign, f64)]) -> Vec<Sign> {
        let burst = |(at, &(sign, launches)): (usize, &(Sign, f64))| {
            let launches = (launches > 0.0).then_some(launches);
            BurstEvidence::showing(at as i64 * 100 * SECOND_NS, sign, launches)
        };
        let bursts = Vec::from_iter(signs.iter().enumerate().map(burst));
        corroborate(&bursts, &Boundaries::default()).iter().map(|burst| burst.sign).collect()
    }

    #[test]
    fn one_burst_among_hundreds_is_not_training() {
        let mut signs = vec![(Sign::Unclear, 0.0); 300];
        signs[150] = (Sign::Training, 900.0);
        assert!(!settled(&signs).contains(&Sign::Training));
        signs[152] = (Sign::Training, 950.0);
        assert_eq!(settled(&signs)[150], Sign::Training);
    }

    #[test]
    fn a_lead_is_followed_until_training_is_confirmed_or_the_signs_are_usual() {
        use Sign::{ForwardOnly as F, Leaning as L, Training as T};
        let has_lead = |runs: &[(Sign, usize)]| {
            let signs = runs.iter().flat_map(|&(sign, count)| vec![sign; count]);
            let fine =
                |(at, sign)| BurstEvidence::showing(at * SECOND_NS, sign, None).with_fine_rows();
            has_lead(&Vec::from_iter((0..).zip(signs).map(fine)), &Boundaries::default(), 0)
        };
        assert!(has_lead(&[(T, 1), (F, 11)]) && !has_lead(&[(T, 1), (F, 12)]));
        assert!(!has_lead(&[(T, 1), (F, 5), (T, 1), (L, 1)]));
        assert!(has_lead(&[(T, 1), (F, 14), (L, 1)]) && has_lead(&[(T, 1), (F, 14), (T, 1)]));
        assert!(has_lead(&[(L, 6)]) && !has_lead(&[(L, 7)]) && !has_lead(&[(L, 1), (F, 6)]));
    }

    #[test]
    fn single_steps_add_up_only_if_they_are_of_one_size() {
        let glimpses = |sizes: [f64; 3]| settled(&sizes.map(|size| (Sign::Glimpse, size)));
        assert_eq!(glimpses([900.0, 880.0, 930.0]), [Sign::Training; 3]);
        assert_eq!(glimpses([900.0, 200.0, 3000.0]), [Sign::Leaning; 3]);
    }
}
