//! Why a verdict was reached, and what would sharpen it, in plain sentences.

use gpuwarden_trace::{Sample, Signal};

use super::bursts::BurstEvidence;
use super::overall::Overall;
use super::rules::{Rendering, is_brief, is_faint};
use super::timeline::Profile;
use crate::burst::Sign;
use crate::class::{Class, Verdict};
use crate::features::{Feature, Features, Group};
use crate::model::Model;

const MAX_CLAUSES: usize = 3;
/// Stalls are told if they add up to more than a checkpoint's wait, or if they are most of the
/// work and fill about a window.
const LONG_STALL_S: f64 = 300.0;
const MIN_STALL_S: f64 = 25.0;
/// Drivers and desktops hold less memory than this.
const MIN_HELD_GIB: f64 = 1.0;
const MIN_HELD_PCT: f64 = 10.0;

/// The memory that is in use. Some tools give only its share of the card's.
#[derive(Clone, Copy, Default)]
pub(crate) struct Held {
    mb: f64,
    pct: f64,
}

impl Held {
    #[inline]
    pub(crate) fn update(&mut self, sample: &Sample) {
        self.mb = sample.get(Signal::MemUsed).unwrap_or(self.mb);
        self.pct = sample.get(Signal::MemUsedShare).unwrap_or(self.pct);
    }

    #[inline]
    pub(crate) fn raise(&mut self, other: Self) {
        self.mb = if other.mb > self.mb { other.mb } else { self.mb };
        self.pct = if other.pct > self.pct { other.pct } else { self.pct };
    }
}

pub(crate) struct Explanation {
    pub(crate) reasons: Vec<String>,
    pub(crate) advice: Option<String>,
}

pub(crate) fn explain(
    model: &Model,
    profile: &Profile,
    overall: &Overall,
    bursts: &[BurstEvidence],
    held: Held,
) -> Explanation {
    let mut reasons = match overall.verdict {
        Verdict::Unknown if overall.unclear_s > 0.0 => {
            vec![
                "There is no utilisation, as under MIG, and this much power could be work or rest."
                    .to_owned(),
            ]
        }
        Verdict::Unknown => vec!["There is neither utilisation nor power to judge by.".to_owned()],
        Verdict::Is(Class::Idle) => idle(overall, held),
        Verdict::Is(Class::Video) => {
            vec!["The video encoder or decoder is in use, and little else is.".to_owned()]
        }
        _ => work(model, profile, overall, bursts),
    };
    if profile.stalled_s >= LONG_STALL_S || is_mostly_stalled(profile) {
        let stalled_pct = (100.0 * profile.stalled_s / profile.seconds).max(1.0);
        reasons.push(format!(
            "It looks stalled for {stalled_pct:.0}% of its work: full utilisation, with no memory traffic and near-idle power, is a hung job or a kernel that only waits."
        ));
    }
    if profile.had_dead_counters {
        reasons.push("Counters that read zero while others showed work were set aside.".to_owned());
    }
    Explanation { reasons, advice: advice(overall, profile, !bursts.is_empty()).map(str::to_owned) }
}

fn is_mostly_stalled(profile: &Profile) -> bool {
    profile.stalled_s >= MIN_STALL_S.max(profile.seconds / 2.0)
}

fn idle(overall: &Overall, held: Held) -> Vec<String> {
    let mut reasons = vec![match overall.work_s > 0.0 {
        true => format!("Nothing ran, apart from {:.1} s of activity.", overall.work_s),
        false => "Nothing ran.".to_owned(),
    }];
    let gib = held.mb / 1024.0;
    if gib >= MIN_HELD_GIB {
        reasons.push(format!("Up to {gib:.1} GiB of memory was held all the same."));
    } else if held.pct >= MIN_HELD_PCT {
        reasons.push(format!("Up to {:.0}% of the memory was held all the same.", held.pct));
    }
    reasons
}

fn work(
    model: &Model,
    profile: &Profile,
    overall: &Overall,
    bursts: &[BurstEvidence],
) -> Vec<String> {
    let features = &profile.features;
    let Some(probabilities) = overall.probabilities else { return Vec::new() };
    let mut reasons = Vec::new();
    let evidence =
        |lead: &str, verdict| sentence(lead, features, &model.evidence(features, verdict));
    let levels = || {
        sentence(
            "It is working",
            features,
            &[Feature::Utilisation, Feature::SmActive, Feature::Watts],
        )
    };
    match overall.verdict {
        _ if overall.is_mixed => {
            reasons.push("It did unlike kinds of work at different times.".to_owned());
        }
        Verdict::Busy => {
            reasons.extend(levels());
            reasons.push(if is_faint(features) {
                "The load is too light to show its kind.".to_owned()
            } else if is_brief(features) && features.has(Group::Busy) {
                "There are too few readings to show what at.".to_owned()
            } else if let Some(rendering) = profile.rendering.filter(|_| bursts.is_empty()) {
                let why = match rendering {
                    Rendering::GraphicsProcess => "a graphics process holds much of the memory",
                    Rendering::Display => "this card can drive a display",
                    Rendering::UnknownCard => "this may be a card that drives a display",
                    Rendering::Encoder => "the video encoder is in use",
                };
                format!("ML fits these readings, but so does a game or other rendering, and {why}.")
            } else if model.can_decide(features) {
                let pct = 100.0 * probabilities.of(Verdict::Ml);
                format!("ML and other work can both look like this (ML {pct:.0}%).")
            } else {
                "These signals show how hard it works, and not at what.".to_owned()
            });
        }
        Verdict::Ml => {
            reasons.extend(evidence("Like ML", Verdict::Ml));
            reasons.push(
                in_bursts(bursts, overall.verdict)
                    .unwrap_or("Training and inference look alike in these signals.".to_owned()),
            );
        }
        Verdict::Is(class) if class.is_ml() && !bursts.is_empty() => {
            reasons.extend(in_bursts(bursts, overall.verdict));
            reasons.extend(evidence("Like ML", Verdict::Ml));
        }
        Verdict::Other => reasons.extend(evidence("Unlike ML", Verdict::Other)),
        verdict => reasons.extend(evidence(&format!("Like {verdict}"), verdict)),
    }
    if overall.verdict.is_decided() && overall.verdict.contradicts(Verdict::Ml) {
        reasons.extend(bursts.iter().find_map(|burst| burst.named).map(|class| match class {
            Class::Rendering => "A counter burst shows pixel shaders at work.".to_owned(),
            _ => "A counter burst shows the tensor cores working in FP64.".to_owned(),
        }));
        if bursts
            .iter()
            .any(|burst| burst.fine.is_some_and(|fine| fine.ml_logit.is_some_and(|ml| ml < 0.0)))
        {
            reasons.push("A counter burst's kernels are not those of a neural network.".to_owned());
        }
        let mixes = bursts.iter().filter_map(|burst| burst.mix);
        let clearest =
            mixes.max_by(|a, b| a.1.of(overall.verdict).total_cmp(&b.1.of(overall.verdict)));
        reasons
            .extend(clearest.map(|(mix, _)| format!("A counter burst shows {}.", mix.describe())));
    }
    if !overall.verdict.contradicts(Verdict::Other)
        && bursts.iter().any(|f| f.sign == Sign::Training)
    {
        reasons.push(
            "A burst looked like training, but the slower signals speak against it.".to_owned(),
        );
    }
    if reasons.is_empty() {
        reasons
            .push(levels().unwrap_or("It did several kinds of work, video among them.".to_owned()));
    }
    if overall.idle_s > 0.1 * overall.work_s && overall.idle_s >= 10.0 {
        let pct = 100.0 * overall.idle_s / (overall.idle_s + overall.work_s);
        reasons.push(format!("It was idle for {:.0}% of the time.", pct.floor()));
    }
    reasons
}

/// What the bursts that bear most on `verdict` showed.
fn in_bursts(bursts: &[BurstEvidence], verdict: Verdict) -> Option<String> {
    let order = match verdict {
        Verdict::Is(Class::Inference) => {
            [Sign::ForwardOnly, Sign::InputGradient, Sign::Unclear, Sign::Leaning, Sign::Training]
        }
        _ => [Sign::Training, Sign::Leaning, Sign::InputGradient, Sign::Unclear, Sign::ForwardOnly],
    };
    let with = |sign| bursts.iter().filter(move |burst| burst.sign == sign);
    let shown = order.into_iter().find_map(|sign| with(sign).max_by_key(|burst| burst.steps))?;
    let lead = match (with(shown.sign).count(), bursts.len()) {
        (_, 1) => "A counter burst shows".to_owned(),
        (1, all) => format!("1 of {all} counter bursts shows"),
        (some, all) => format!("{some} of {all} counter bursts show"),
    };
    let steps: usize = with(shown.sign).map(|burst| burst.steps).sum();
    let passes = if steps == 1 { "pass" } else { "passes" };
    let what = match shown.sign {
        Sign::Training => match shown.fine.map(|fine| fine.twinned_gemms) {
            None => {
                format!("{steps} training steps, each a forward pass and then its mirror image")
            }
            Some(0) => format!("the kernels of {steps} backward {passes}"),
            Some(gemms) => {
                format!(
                    "{steps} backward {passes}, with the twins of {gemms} forward GEMMs in reverse order"
                )
            }
        },
        Sign::InputGradient => "a backward pass that finds no weight's gradient".to_owned(),
        Sign::ForwardOnly if shown.fine.is_some() => {
            "a whole iteration with no backward pass".to_owned()
        }
        Sign::ForwardOnly => "no backward pass".to_owned(),
        Sign::Leaning => {
            "hints of a backward pass, too faint or too rare to call it training".to_owned()
        }
        _ => return Some(format!("{lead} no backward pass, but cannot rule one out.")),
    };
    let rate = shown.steps_per_second.map(|rate| format!("{rate:.1} steps a second"));
    let facts = Vec::from_iter(
        rate.into_iter().chain(shown.layers.map(|layers| format!("{layers} layers"))),
    );
    Some(match facts.is_empty() {
        true => format!("{lead} {what}."),
        false => format!("{lead} {what} ({}).", facts.join(", ")),
    })
}

/// Quotes the first few of `chosen`, leaving out any that would say the same thing again.
fn sentence(lead: &str, features: &Features, chosen: &[Feature]) -> Option<String> {
    let topic = |feature| match feature {
        Feature::Slack => Feature::Utilisation,
        Feature::MemoryShare => Feature::Memory,
        Feature::BandwidthPerBusy => Feature::Bandwidth,
        Feature::TensorPerDram | Feature::TensorPerFp32 => Feature::Tensor,
        Feature::PowerPerBusy => Feature::Power,
        other => other,
    };
    let mut topics = Vec::new();
    for feature in chosen.iter().map(|&feature| topic(feature)) {
        if !topics.contains(&feature) {
            topics.push(feature);
        }
    }
    let clauses = topics.into_iter().filter_map(|f| features.get(f).map(|value| f.describe(value)));
    let clauses: Vec<String> = clauses.take(MAX_CLAUSES).collect();
    (!clauses.is_empty()).then(|| format!("{lead}: {}.", clauses.join("; ")))
}

fn advice(overall: &Overall, profile: &Profile, has_bursts: bool) -> Option<&'static str> {
    let features = &profile.features;
    let has = |groups: &[Group]| groups.iter().all(|&group| features.has(group));
    Some(match overall.verdict {
        Verdict::Is(_) => return None,
        Verdict::Unknown => {
            "Log utilization.gpu, or under MIG, SM activity from `gpuwarden record` or DCGM."
        }
        _ if overall.is_mixed => "See the timeline for what ran when.",
        _ if has_bursts => "`gpuwarden inspect` plots the burst.",
        Verdict::Ml => {
            "A counter burst tells training from inference: run `gpuwarden classify` or `record` on the GPU's machine."
        }
        Verdict::Busy if is_mostly_stalled(profile) => {
            "See whether the job still makes progress: a rank may have died, or wait in a collective."
        }
        Verdict::Busy if profile.rendering == Some(Rendering::UnknownCard) => {
            "Log the card's name too, or use `gpuwarden record`, which tells graphics processes from compute ones."
        }
        Verdict::Busy
            if matches!(profile.rendering, Some(Rendering::Display | Rendering::Encoder)) =>
        {
            "Run `gpuwarden classify` or `record` on the GPU's machine: they tell graphics processes from compute ones."
        }
        Verdict::Busy if has(&[Group::Tensor, Group::Pipes]) => {
            "A counter burst would show any training steps: run `gpuwarden classify` or `record` on the GPU's machine."
        }
        _ if has(&[Group::Tensor, Group::Pipes]) => {
            "A model fitted on this site's own jobs (`gpuwarden lab train`) may tell these kinds of work apart."
        }
        Verdict::Busy if !has(&[Group::Busy, Group::Memory]) && !has(&[Group::Tensor]) => {
            "Log utilization.gpu, utilization.memory, memory.used and power.draw together, or use `gpuwarden record`."
        }
        _ => {
            "Tensor and FP64 activity would say more: use `gpuwarden record` on Hopper or later, or DCGM's profiling fields."
        }
    })
}
