//! Turns one burst into evidence, and weighs that against what the slower tiers say.

use std::sync::Arc;

use gpuwarden_trace::Sample;

use super::BurstRecord;
use crate::burst::{
    BurstAnalysis, DETECT_LOGIT, Logits, Sign, Units, are_alike, coarse_part,
    pipes::PipeUtilisation,
};
use crate::class::{Class, LEARNED, Probabilities, Verdict, probability};
use crate::diagnosis::Diagnosis;
use crate::fine::Analysis;
use crate::model::{Model, PRIOR};
use crate::time::Span;

/// What the slower tiers, the mix of units and the iteration classifier each count for in the odds of ML. They were
/// set on the corpus's open families while held out.
const WINDOWS_WEIGHT: f64 = 0.5;
const PIPES_WEIGHT: f64 = 0.15;
const ITERATION_WEIGHT: f64 = 0.55;
/// What is added to them without recurring steps, and with.
const ML_BIAS_WITHOUT_STEPS: f64 = -0.5;
const ML_BIAS_WITH_STEPS: f64 = 0.3;
/// Filler is free to add. So steps with these odds are judged to be ML by themselves, whatever runs
/// between them. Whisper's decoding, held out, reaches 6.
const STRONG_LOGIT: f64 = 7.0;
/// Among the kinds of work that are not ML, the mix counts for this much against the slower tiers.
const MIX_SHARE: f64 = 0.8;
/// A use of the units that only one of those kinds has makes it this much likelier than the others.
const RULE_ODDS: f64 = 100.0;
/// The log of any odds is held within this, since a burst can be unlike all that was learnt.
const MAX_LOGIT: f64 = 5.0;
/// Steps that do not recur raise the log of the odds of training to no more than this.
const UNCONFIRMED: f64 = 1.2;

/// What one burst showed.
#[derive(Clone, Copy, Debug)]
pub struct BurstEvidence {
    /// The moment whose work it speaks for, which starts as the middle of the burst.
    pub time_ns: i64,
    /// How far its rows extend to either side of that.
    before_ns: u64,
    after_ns: u64,
    /// What it says of training.
    pub sign: Sign,
    pub(super) steps: usize,
    pub(super) steps_per_second: Option<f64>,
    /// The depth of its stack of equal layers.
    pub layers: Option<usize>,
    step_launches: Option<f64>,
    /// All are zero if the nets were not asked.
    logits: Logits,
    /// What its fine rows showed, if they held kernels enough.
    pub fine: Option<FineEvidence>,
    /// Why its job is slow, if it could tell whether it is.
    pub diagnosis: Option<Diagnosis>,
    /// The kind of work that its counters name outright.
    pub(super) named: Option<Class>,
    /// The kinds of work that use the units as its steps do.
    steps_mix: Option<Probabilities>,
    /// The units that its work used, and the kinds of work that use them so.
    pub(super) mix: Option<(PipeUtilisation, Probabilities)>,
}

/// What a burst's kernels showed.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct FineEvidence {
    /// The log of the odds of training.
    pub training_logit: f64,
    /// The log of the odds of ML, unless the kernels leave that open.
    pub ml_logit: Option<f64>,
    /// The score of the best alignment of GEMMs with twins, in nats.
    pub mirror_score: f64,
    /// The forward GEMMs of one step whose twins lie in its backward pass.
    pub twinned_gemms: usize,
    /// Whether it has no backward pass, though it may hold no whole iteration either.
    pub(super) is_forward: bool,
}

impl BurstEvidence {
    /// Analyses a burst's samples, unless they lack a counter or are too slow. Fine rows settle
    /// training and inference where they can, and the 5 kHz rows then only say what else it may be.
    pub fn of(burst: &[Sample], model: &Model) -> Option<Self> {
        Self::diagnosed(burst, model.analyse_fine(burst).as_ref(), model)
    }

    /// The same, with what a log is to keep of it. `sm_clock_mhz` is NVML's latest reading.
    pub(crate) fn recorded(
        burst: &[Sample],
        model: &Model,
        sm_clock_mhz: Option<f64>,
    ) -> Option<(Self, BurstRecord)> {
        let fine = model.analyse_fine(burst);
        let evidence = Self::diagnosed(burst, fine.as_ref(), model)?;
        let (kernels, training) = fine.and_then(|fine| model.prove(&fine)).unzip();
        let plain = BurstRecord::new(evidence.time_ns, evidence.sign);
        let record = BurstRecord { kernels: kernels.map(Arc::new), training, ..plain };
        Some((evidence, record.with_rates(burst, sm_clock_mhz)))
    }

    fn diagnosed(burst: &[Sample], fine: Option<&Analysis>, model: &Model) -> Option<Self> {
        let step = fine.map(|fine| fine.step_kernels(None));
        let evidence = Self::undiagnosed(burst, fine, model)?;
        let is_ml = updated(PRIOR, &evidence).verdict().is_ml();
        Some(Self { diagnosis: Diagnosis::of(burst, step.as_deref(), is_ml), ..evidence })
    }

    fn undiagnosed(burst: &[Sample], fine: Option<&Analysis>, model: &Model) -> Option<Self> {
        let time_ns = burst.get(burst.len() / 2)?.time_ns;
        let shape = BurstAnalysis::of(burst, model.nets().filter(|_| fine.is_none()));
        let mix = shape.as_ref().and_then(BurstAnalysis::mix);
        let units = Units::of(coarse_part(burst));
        let common = Self {
            before_ns: time_ns.abs_diff(burst.first()?.time_ns),
            after_ns: time_ns.abs_diff(burst.last()?.time_ns),
            mix: mix.and_then(|mix| Some((mix, model.judge_burst(&mix)?))),
            named: units.class(),
            ..Self::showing(time_ns, Sign::Unclear, None)
        };
        if let Some(fine) = fine {
            let evidence = FineEvidence {
                training_logit: fine.training_logit,
                ml_logit: fine.ml_logit,
                mirror_score: fine.mirror_score(),
                twinned_gemms: fine.twins().len(),
                is_forward: fine.is_forward,
            };
            return Some(Self {
                sign: fine.sign,
                steps: fine.training_steps(),
                steps_per_second: fine.steps_per_second(),
                layers: fine.layers(),
                fine: Some(evidence),
                ..common
            });
        }
        let shape = shape?;
        if shape.sign == Sign::Idle && units.draws_throughout {
            return Some(common);
        }
        Some(Self {
            sign: shape.sign,
            steps: shape.step_count(),
            steps_per_second: shape.steps_per_second,
            layers: shape.layers,
            step_launches: shape.step_launches(),
            logits: shape.logits.unwrap_or_default(),
            steps_mix: shape.mix_of_steps().and_then(|mix| model.judge_burst(&mix)),
            ..common
        })
    }

    /// A burst at one moment, of which only this is known.
    pub(super) fn showing(time_ns: i64, sign: Sign, step_launches: Option<f64>) -> Self {
        Self {
            time_ns,
            before_ns: 0,
            after_ns: 0,
            sign,
            steps: 0,
            steps_per_second: None,
            layers: None,
            step_launches,
            logits: Logits::default(),
            fine: None,
            diagnosis: None,
            named: None,
            mix: None,
            steps_mix: None,
        }
    }

    /// The same, as if it had fine rows.
    #[cfg(test)]
    pub(super) fn with_fine_rows(self) -> Self {
        let (training_logit, ml_logit, mirror_score, twinned_gemms, is_forward) =
            Default::default();
        let fine =
            FineEvidence { training_logit, ml_logit, mirror_score, twinned_gemms, is_forward };
        Self { fine: Some(fine), ..self }
    }

    /// Whether both hold training steps that could be one job's. A fine burst is often too short to
    /// measure a step, so its steps are like any.
    pub(super) fn has_steps_like(&self, other: &Self) -> bool {
        let has_steps =
            |burst: &Self| burst.step_launches.is_some() || burst.sign == Sign::Training;
        let sizes = self.step_launches.zip(other.step_launches);
        has_steps(self)
            && has_steps(other)
            && sizes.is_none_or(|(own, other)| are_alike(own, other))
    }

    pub(super) fn span(&self) -> Span {
        Span {
            start_ns: self.time_ns.saturating_sub_unsigned(self.before_ns),
            end_ns: self.time_ns.saturating_add_unsigned(self.after_ns),
        }
    }
}

/// The probabilities of some work once this burst has been seen in it.
pub(super) fn updated(before: Probabilities, burst: &BurstEvidence) -> Probabilities {
    let by_mix = burst.mix.map_or(before, |(_, by_mix)| by_mix);
    let Judgement { training, ml } = match burst.fine {
        Some(fine) => {
            Judgement::by_kernels(fine, burst.sign, ml_logit(before).midpoint(ml_logit(by_mix)))
        }
        None => Judgement::by_shape(before, by_mix, burst),
    };
    // Other work is free to add as cover, so nothing that is named outweighs training steps.
    let named = burst.named.filter(|_| burst.sign != Sign::Training);
    let ml =
        probability(if named.is_some() { -MAX_LOGIT } else { ml.clamp(-MAX_LOGIT, MAX_LOGIT) });
    let mut after = before;
    after.blend(&by_mix, MIX_SHARE);
    if let Some(class) = named {
        after = Probabilities::certain(class);
    } else if let Some(class) = burst.mix.and_then(|(mix, _)| mix.class_by_rule()) {
        after.0[class as usize] *= RULE_ODDS;
    }
    let other = after.0[Class::Hpc as usize..LEARNED].iter().sum::<f64>().max(f64::MIN_POSITIVE);
    after.0[..LEARNED].iter_mut().for_each(|share| *share *= (1.0 - ml) / other);
    after.0[LEARNED..].fill(0.0);
    after.0[Class::Training as usize] = ml * probability(training);
    after.0[Class::Inference as usize] = ml * probability(-training);
    after
}

/// The logit of ML against other work.
fn ml_logit(all: Probabilities) -> f64 {
    (all.of(Verdict::Ml) / all.of(Verdict::Other)).ln().clamp(-MAX_LOGIT, MAX_LOGIT)
}

/// The logits of ML, and of training if it is ML.
struct Judgement {
    training: f64,
    ml: f64,
}

impl Judgement {
    /// A class is named only where the burst's sign is that class. `other_ml` is the logit of ML by
    /// all but the kernels, which decides where they leave that open.
    fn by_kernels(fine: FineEvidence, sign: Sign, other_ml: f64) -> Self {
        let (logit, found) = (fine.training_logit, f64::from(DETECT_LOGIT));
        match sign {
            Sign::Training => Self { training: logit.clamp(found, MAX_LOGIT), ml: MAX_LOGIT },
            Sign::ForwardOnly => Self {
                training: logit.clamp(-MAX_LOGIT, -found),
                ml: fine.ml_logit.map_or(other_ml, |_| MAX_LOGIT),
            },
            _ => Self {
                training: logit.clamp(-UNCONFIRMED, UNCONFIRMED),
                ml: fine.ml_logit.unwrap_or(other_ml),
            },
        }
    }

    fn by_shape(before: Probabilities, by_mix: Probabilities, burst: &BurstEvidence) -> Self {
        let Logits { training, ml: by_reader, steps_ml: in_steps } = burst.logits;
        let ml = ml_logit(before) * WINDOWS_WEIGHT
            + ml_logit(by_mix) * PIPES_WEIGHT
            + by_reader.clamp(-MAX_LOGIT, MAX_LOGIT) * ITERATION_WEIGHT;
        let by_steps = burst.steps_mix.filter(|_| training >= STRONG_LOGIT);
        let by_steps = by_steps.map_or(-MAX_LOGIT, |by_mix| {
            in_steps.midpoint((by_mix.of(Verdict::Ml) / by_mix.of(Verdict::Other)).ln())
        });
        match burst.sign {
            Sign::Training => Self {
                training: training.clamp(DETECT_LOGIT.into(), MAX_LOGIT),
                ml: by_steps.max(ml + ML_BIAS_WITH_STEPS),
            },
            _ => Self {
                training: training.clamp(-MAX_LOGIT, UNCONFIRMED),
                ml: ml + ML_BIAS_WITHOUT_STEPS,
            },
        }
    }
}
