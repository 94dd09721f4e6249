//! Checks one rule on one card: its classes or baseline, its idle limit and its coverage.
//!
//! Only time with readings can break a rule. To keep one, the time that offends, that is undecided
//! and that is missing must be too short for a breach when it is taken together. So removing readings
//! moves time from one of those to another, and never clears anybody.

use std::collections::{BTreeMap, BTreeSet};

use gpuwarden_detect::Class;
use gpuwarden_trace::Clock;

use super::judgement::{Finding, Status};
use super::rule::{Applies, Rule, USUAL_COVERAGE};
use super::timeline::{self, Job, Piece, seconds};
use super::wording::{Wording, verdicts};
use crate::exhibit::Exhibit;
use crate::fleet::Card;
use crate::pace::{MIN_GAP_NS, SPARSE_NS};
use crate::slice::Slice;
use crate::time::Interval;
use crate::words::{length, percent};

/// A stretch counts on its own from two windows, which is this long.
pub const SUSTAINED_S: f64 = 55.0;
/// In a slow log, it takes this many readings to flag a job.
const SUSTAINED_READINGS: f64 = 15.0;
/// A silence of this many readings is no break in a stretch.
const SEAM_READINGS: f64 = 2.0;
/// Loggers that run together start and stop less than this many readings apart.
const STAGGER_READINGS: f64 = 1.5;
/// A live verdict follows its burst by no more than this.
const VERDICT_LAG_NS: i64 = 3_000_000_000;
/// Counters that are out of reach for this long are a finding.
pub const BLIND_S: f64 = 600.0;

pub(super) struct Check<'a> {
    rule: &'a Rule,
    card: &'a Card,
    covers: Applies,
    timelines: Vec<Vec<Piece<'a>>>,
    say: Wording<'a>,
}

type ByJob<'a> = BTreeMap<Job, Vec<Piece<'a>>>;

impl<'a> Check<'a> {
    pub(super) fn new(rule: &'a Rule, card: &'a Card) -> Self {
        let (covers, timelines) = (rule.covers(card), timeline::of(card));
        Self { rule, card, covers, timelines, say: Wording { card } }
    }

    pub(super) fn findings(&self) -> Vec<Finding> {
        let mut all = self.rule.classes.as_ref().map_or(Vec::new(), |own| self.classes(own));
        all.extend(self.rule.is_baseline.then(|| self.baseline()).into_iter().flatten());
        all.extend(self.coverage(all.is_empty()));
        all.extend(self.rule.max_idle_s.into_iter().flat_map(|max_s| self.idle(max_s)));
        all.extend(self.blindness());
        all
    }

    /// How a piece stands, given a test of whether a slice offends. A gap offends against nothing.
    fn status(&self, piece: &Piece, offends: impl Fn(&Slice) -> Option<bool>) -> Status {
        let Some(slice) = piece.slice else { return Status::Kept };
        let status = self.covers.min(self.rule.owns(slice)).status(offends(slice));
        let is_stretch = !slice.is_unordered || slice.is_seen_to_train;
        if is_stretch { status } else { status.min(Status::Unverified) }
    }

    fn sustained_s(&self) -> f64 {
        SUSTAINED_S.max(SUSTAINED_READINGS * self.card.pace_s)
    }

    fn classes(&self, allowed: &[Class]) -> Vec<Finding> {
        let status = |piece: &Piece| self.status(piece, |slice| slice.offends(allowed));
        let is_breach = |run: &[Piece]| {
            let mut slices = run.iter().filter_map(|piece| piece.slice);
            seconds(run) >= self.sustained_s() || slices.any(|slice| slice.is_seen_to_train)
        };
        let breaches = self.breaches(|piece| status(piece) == Status::Broken, is_breach);
        let ran = |own: &Vec<Piece>| {
            let finding =
                self.say.finding(Status::Broken, &format!("Ran {}", verdicts(own)), own, "");
            Finding { evidence: self.exhibit(own).map(Box::new), ..finding }
        };
        let mut findings = Vec::from_iter(breaches.iter().map(ran));

        let is_doubt = |piece: &Piece| status(piece) != Status::Kept;
        let doubts = Vec::from_iter(self.timelines.iter().flatten().copied().filter(is_doubt));
        let (doubt_s, gap_s) = (seconds(&doubts), self.card.gap_seconds());
        let missing_s =
            seconds(&self.missing(is_doubt)) - seconds(doubts.iter().filter(|p| p.is_missing()));
        // One doubtful window is let pass, unless it is what takes coverage below the minimum.
        if doubt_s + missing_s.max(0.0) < SUSTAINED_S
            && self.is_enough(gap_s) == self.is_enough(gap_s + doubt_s)
        {
            return findings;
        }
        let flagged = BTreeSet::from_iter(breaches.iter().flatten().filter_map(Piece::job));
        let (mut unsettled, mut rest) = (Vec::new(), Vec::new());
        for (job, own) in by_job(&doubts).into_iter().filter(|(job, _)| !flagged.contains(job)) {
            let is_notable =
                seconds(&own) >= SUSTAINED_S || own.iter().any(|p| status(p) == Status::Broken);
            match is_notable && !job.owner.tenants.is_empty() {
                true => unsettled.push(own),
                false => rest.extend(own),
            }
        }
        let is_only_cause = findings.is_empty() && unsettled.is_empty() && !rest.is_empty();
        if is_only_cause || seconds(&rest) >= SUSTAINED_S {
            rest.sort_by_key(|piece| piece.time);
            unsettled.push(rest);
        }
        findings.extend(unsettled.iter().map(|own| {
            let what = format!("Judged {}", verdicts(own));
            self.say.finding(Status::Unverified, &what, own, self.why_unsettled(own, allowed))
        }));
        findings
    }

    fn exhibit(&self, pieces: &[Piece]) -> Option<Exhibit> {
        let training =
            pieces.iter().filter(|piece| piece.slice.is_some_and(|own| own.is_seen_to_train));
        let reach = |piece: &Piece| Interval {
            start_ns: piece.time.start_ns.saturating_sub(VERDICT_LAG_NS),
            ..piece.time
        };
        training.flat_map(|piece| self.card.bursts(reach(piece))).find_map(Exhibit::of)
    }

    fn why_unsettled(&self, pieces: &[Piece], allowed: &[Class]) -> &'static str {
        let slices = || pieces.iter().filter_map(|piece| piece.slice);
        if slices().any(|slice| self.covers.min(self.rule.owns(slice)) == Applies::Maybe) {
            " The logs do not show whether that time falls under the rule."
        } else if slices().any(|slice| slice.offends(allowed) != Some(true)) {
            " That neither shows a forbidden class nor rules one out."
        } else if slices().any(|slice| slice.is_unordered) {
            " The scrapes do not show whether that was at one stretch."
        } else if seconds(pieces) >= SUSTAINED_S && self.sustained_s() > SUSTAINED_S {
            " That is too few readings at one stretch to act on."
        } else {
            " That is too brief to act on."
        }
    }

    /// A window that holds the end of one job and the start of the next is like neither, so a brief
    /// departure is no finding at all.
    fn baseline(&self) -> Vec<Finding> {
        let answers =
            |piece: &Piece, answer| piece.slice.is_some_and(|own| own.is_departure() == answer);
        let is_sustained = |run: &[Piece]| seconds(run) >= self.sustained_s();
        let breaches = self.breaches(|piece| answers(piece, Some(true)), is_sustained);
        let departed =
            |own: &Vec<_>| self.say.finding(Status::Broken, "Departed from the baseline", own, "");
        let mut findings = Vec::from_iter(breaches.iter().map(departed));
        let no_match = " The baseline lacks this card model, or the log lacks its signals.";
        for (answer, what, why) in [
            (Some(true), "May have departed from the baseline", ""),
            (None, "Could not be compared", no_match),
        ] {
            let mut runs = self.suspect_runs(|piece| answers(piece, answer));
            runs.retain(|run| is_sustained(run) && run.iter().any(|piece| answers(piece, answer)));
            if findings.is_empty() && !runs.is_empty() {
                findings.push(self.say.finding(Status::Unverified, what, &runs.concat(), why));
            }
        }
        findings
    }

    /// Holding the counters is how a job would hide, so it is a finding whatever the verdicts.
    fn blindness(&self) -> Vec<Finding> {
        let is_blind = |piece: &Piece| {
            piece.slice.is_some_and(|slice| slice.is_blind)
                && self.status(piece, |_| None) != Status::Kept
        };
        let mut runs = self.suspect_runs(is_blind);
        runs.retain(|run| seconds(*run) >= BLIND_S);
        let blind = Vec::from_iter(runs.concat().into_iter().filter(is_blind));
        let say = |own: Vec<_>| {
            self.say.finding(Status::Unverified, "Its counters were busy or blind", &own, "")
        };
        by_job(&blind).into_values().map(say).collect()
    }

    fn idle(&self, max_s: f64) -> Vec<Finding> {
        if self.card.clock == Clock::Assumed {
            let message = "Its log has no times, so idle time is unknown. Give --interval.";
            return vec![self.say.plainly(message.to_owned(), &[])];
        }
        let status = |piece: &Piece| self.status(piece, Slice::is_waste);
        let breaches = self.breaches(|p| status(p) == Status::Broken, |run| seconds(run) > max_s);
        let flagged = BTreeSet::from_iter(breaches.iter().flatten().filter_map(Piece::job));
        let mut unsettled = BTreeMap::<_, Vec<_>>::new();
        for run in self.suspect_runs(|piece| status(piece) != Status::Kept) {
            for own in split_at_handovers(run).into_iter().filter(|own| seconds(*own) > max_s) {
                let jobs = own.iter().filter(|p| status(p) != Status::Kept).filter_map(Piece::job);
                let jobs = BTreeSet::from_iter(jobs);
                // A long time that is only missing has a finding of its own.
                let is_reported = jobs.is_empty() && seconds(own) >= SUSTAINED_S;
                if !is_reported && jobs.is_disjoint(&flagged) {
                    let known = jobs.into_iter().filter(|job| !job.owner.tenants.is_empty());
                    unsettled.entry(Vec::from_iter(known)).or_default().extend(own);
                }
            }
        }
        let limit = format!(" The limit is {}.", length(max_s));
        let say = |status, what, own: &Vec<Piece>| self.say.finding(status, what, own, &limit);
        let broken = breaches.iter().map(|own| say(Status::Broken, "Was allocated but idle", own));
        let maybe = "May have been allocated but idle";
        broken.chain(unsettled.values().map(|own| say(Status::Unverified, maybe, own))).collect()
    }

    /// A rule that gives a minimum coverage allows for missing time. Any other allows less of it, in
    /// all, than could hide a breach.
    fn coverage(&self, counts_unknown: bool) -> Option<Finding> {
        if self.card.slices.is_empty() {
            return Some(self.say.plainly("Too few readings to judge.".to_owned(), &[]));
        }
        let share_s = |piece: &Piece| piece.time.seconds() * piece.slice.map_or(1.0, |s| s.share);
        let is_unknown = |piece: &Piece| piece.slice.is_some_and(|slice| !slice.is_usable());
        let unknown = self.timelines.iter().flatten().filter(|p| is_unknown(p) && !p.is_missing());
        let unknown_s = unknown.filter(|_| counts_unknown).map(share_s).sum::<f64>();
        let missing = self.worst_missing(|run| self.is_slight(run), |_| false);
        let lost_s = seconds(&missing).max(self.card.gap_seconds()) + unknown_s;
        let is_sparse = missing.iter().any(|piece| piece.slice.is_some());
        let hint = match is_sparse && self.card.pace_s * 1e9 > SPARSE_NS as f64 {
            true => format!(
                " Readings come every {}, and a policy needs one every {} s.",
                length(self.card.pace_s),
                SPARSE_NS / 1_000_000_000
            ),
            false => String::new(),
        };
        if !self.is_enough(lost_s) {
            let share = percent((1.0 - lost_s / self.card.seconds()).max(0.0));
            let least = percent(self.rule.min_coverage.unwrap_or(USUAL_COVERAGE));
            let message =
                format!("Usable readings cover {share} of the time, and {least} is needed.");
            let finding = self.say.plainly(message + &hint, &missing);
            return Some(Finding { seconds: Some(lost_s), ..finding });
        }
        let could_hide = self.rule.min_coverage.is_none() && seconds(&missing) >= SUSTAINED_S;
        let message = || format!("No readings for {}.{hint}", self.say.extent(&missing));
        could_hide.then(|| self.say.plainly(message(), &missing))
    }

    fn is_enough(&self, lost_s: f64) -> bool {
        let least = self.rule.min_coverage.unwrap_or(USUAL_COVERAGE);
        lost_s <= (1.0 - least) * self.card.seconds() + 1e-3
    }

    /// Whether missing time is no more than a logger's late start, early end or hiccup.
    fn is_slight(&self, run: &[Piece]) -> bool {
        let at_edge = |piece: &Piece| {
            piece.time.start_ns == self.card.start_ns || piece.time.end_ns == self.card.end_ns
        };
        let seam_s =
            SUSTAINED_S.max(STAGGER_READINGS * self.card.pace_s.min(SPARSE_NS as f64 / 1e9));
        seconds(run) * 1e9 <= MIN_GAP_NS as f64 || run.iter().any(at_edge) && seconds(run) < seam_s
    }

    /// Whether the rule lets a run pass that is missing and nothing else.
    fn is_excused(&self, run: &[Piece]) -> bool {
        self.rule.min_coverage.is_some() || self.is_slight(run)
    }

    /// The missing time that counts against the rule, beside pieces that are suspect.
    fn missing(&self, is_suspect: impl Fn(&Piece) -> bool) -> Vec<Piece<'a>> {
        self.worst_missing(|run| self.is_excused(run), is_suspect)
    }

    /// Of the card and its instances, whichever has the most.
    fn worst_missing(
        &self,
        is_excused: impl Fn(&[Piece]) -> bool,
        is_suspect: impl Fn(&Piece) -> bool,
    ) -> Vec<Piece<'a>> {
        let each = self.timelines.iter().map(|timeline| {
            let runs = runs_with_missing(timeline, &is_suspect, &is_excused);
            Vec::from_iter(runs.concat().into_iter().filter(Piece::is_missing))
        });
        each.max_by(|a, b| seconds(a).total_cmp(&seconds(b))).unwrap_or_default()
    }

    /// Each unbroken time that is suspect or missing.
    fn suspect_runs(&self, is_suspect: impl Fn(&Piece) -> bool) -> Vec<&[Piece<'a>]> {
        let is_excused = |run: &[Piece]| self.is_excused(run);
        let all = self.timelines.iter();
        all.flat_map(|timeline| runs_with_missing(timeline, &is_suspect, &is_excused)).collect()
    }

    /// For each job, its offending time in runs that are a breach. A run on a shared card that is a
    /// breach only as a whole belongs to all who shared it.
    fn breaches(
        &self,
        offends: impl Fn(&Piece) -> bool,
        is_breach: impl Fn(&[Piece]) -> bool,
    ) -> Vec<Vec<Piece<'a>>> {
        let mut found = BTreeMap::<Vec<Job>, Vec<_>>::new();
        for timeline in &self.timelines {
            let read = Vec::from_iter(timeline.iter().copied().filter(|own| own.slice.is_some()));
            let goes_on = |a: &Piece, b: &Piece| {
                let apart_s = crate::time::seconds(a.time.end_ns, b.time.start_ns);
                let is_next = apart_s <= SEAM_READINGS * self.card.pace_s;
                offends(a) && offends(b) && is_next && a.goes_on_in(b)
            };
            for run in read.chunk_by(goes_on).filter(|run| offends(&run[0]) && is_breach(run)) {
                let jobs = by_job(run);
                if !jobs.values().any(|own| is_breach(own)) {
                    found.entry(jobs.into_keys().collect()).or_default().extend(run);
                    continue;
                }
                for (job, own) in jobs.into_iter().filter(|(_, own)| is_breach(own)) {
                    found.entry(vec![job]).or_default().extend(own);
                }
            }
        }
        found.into_values().collect()
    }
}

fn by_job<'a>(pieces: &[Piece<'a>]) -> ByJob<'a> {
    let mut jobs = ByJob::new();
    for piece in pieces {
        piece.job().into_iter().for_each(|job| jobs.entry(job).or_default().push(*piece));
    }
    jobs
}

fn runs_with_missing<'t, 'a>(
    timeline: &'t [Piece<'a>],
    is_suspect: &impl Fn(&Piece) -> bool,
    is_excused: &impl Fn(&[Piece]) -> bool,
) -> Vec<&'t [Piece<'a>]> {
    let counts = |piece: &Piece| piece.is_missing() || is_suspect(piece);
    let runs = timeline.chunk_by(|a, b| counts(a) && counts(b) && a.time.meets(b.time));
    runs.filter(|run| counts(&run[0]) && (run.iter().any(is_suspect) || !is_excused(run))).collect()
}

/// Cuts a run where one known owner gives way to another. The time between them may be either's.
fn split_at_handovers<'t, 'a>(run: &'t [Piece<'a>]) -> Vec<&'t [Piece<'a>]> {
    let is_owned = |piece: &Piece| piece.slice.is_some_and(|own| !own.owner.tenants.is_empty());
    let owned = Vec::from_iter((0..run.len()).filter(|&at| is_owned(&run[at])));
    let (mut parts, mut start) = (Vec::new(), 0);
    for pair in owned.windows(2).filter(|pair| !run[pair[0]].goes_on_in(&run[pair[1]])) {
        parts.push(&run[start..pair[1]]);
        start = pair[0] + 1;
    }
    parts.push(&run[start..]);
    parts
}
