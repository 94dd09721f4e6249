//! The upper bound on a kernel's time, on which a slowdown budget is kept.
//!
//! No kernel should slow by more than the clock that fell furthest: that is its *ceiling*. The bound
//! lies a share of the way from the model's estimate to the ceiling, and that share is the *margin*.
//! At a margin of 1 the model is not trusted at all. The margin is calibrated by making plans for
//! applications that were held out of the fit. Whatever the margin, the bound keeps to a *floor*,
//! which gives a kernel slack in its cores only if it all but fills the memory.

/// The budgets that a margin is tried on, as times over that at the highest clocks.
const BUDGETS: [f64; 3] = [1.025, 1.05, 1.1];
/// The share of plans that may run over their budget, and what each may be over by on average.
const MAX_OVER_SHARE: f64 = 0.05;
const MAX_EXCESS: f64 = 0.1;
const STEPS: u32 = 50;

/// What a kernel's time at one setting is bounded from. All are over its time at the highest clocks.
#[derive(Clone, Copy)]
pub(super) struct Span {
    pub(super) estimate: f64,
    pub(super) floor: f64,
    pub(super) ceiling: f64,
}

/// A held-out kernel at one setting, with its likely energy and its real time.
pub(super) struct Check {
    pub(super) span: Span,
    pub(super) energy: f64,
    pub(super) real: f64,
}

/// A held-out kernel. An application's kernels share a weight of 1.
pub(super) struct HeldKernel {
    pub(super) weight: f64,
    pub(super) checks: Vec<Check>,
}

impl Span {
    pub(super) fn upper(self, margin: f64) -> f64 {
        (self.estimate * (self.ceiling / self.estimate).max(1.0).powf(margin)).max(self.floor)
    }
}

/// The least margin that keeps the promise, as every larger one does too. A sweep holds few
/// applications, so the share that is over may pass its limit by one standard error.
///
/// A model that knows the memory's load errs on the same few kernels at any budget, so the budgets are
/// averaged to steady the count. A blind one errs at whichever budget lies just short of a clock, so
/// each must hold by itself.
pub(super) fn calibrate(held: &[HeldKernel], is_blind: bool) -> f64 {
    let applications: f64 = held.iter().map(|kernel| kernel.weight).sum();
    let error = (MAX_OVER_SHARE * (1.0 - MAX_OVER_SHARE) * applications).sqrt();
    let allowed = MAX_OVER_SHARE * applications + error;
    let holds = |budgets: &[f64], margin: f64| {
        let excesses = budgets.iter().flat_map(|&budget| {
            held.iter().map(move |own| (own.weight, own.planned_time(budget, margin) - budget))
        });
        let over = Vec::from_iter(excesses.filter(|&(_, excess)| excess > 0.0));
        let allowed = allowed * budgets.len() as f64;
        over.iter().map(|(weight, _)| weight).sum::<f64>() < allowed
            && over.iter().map(|(weight, excess)| weight * excess).sum::<f64>()
                < MAX_EXCESS * allowed
    };
    let together = if is_blind { 1 } else { BUDGETS.len() };
    let keeps = |&margin: &f64| BUDGETS.chunks(together).all(|budgets| holds(budgets, margin));
    let margins = (0..STEPS).rev().map(|step| f64::from(step) / f64::from(STEPS));
    margins.take_while(keeps).last().unwrap_or(1.0)
}

impl HeldKernel {
    /// What it really takes at the setting that a plan would give it.
    fn planned_time(&self, budget: f64, margin: f64) -> f64 {
        let is_worth_it = |c: &&Check| c.energy < 1.0 && c.span.upper(margin) <= budget;
        let best =
            self.checks.iter().filter(is_worth_it).min_by(|a, b| a.energy.total_cmp(&b.energy));
        best.map_or(1.0, |check| check.real)
    }
}

#[cfg(test)]
mod tests {
    use super::{Check, HeldKernel, Span, calibrate};

    const SPAN: Span = Span { estimate: 1.0, floor: 1.0, ceiling: 1.5 };

    fn held(real: f64) -> HeldKernel {
        HeldKernel { weight: 1.0, checks: vec![Check { span: SPAN, energy: 0.7, real }] }
    }

    #[test]
    fn one_plan_far_over_its_budget_widens_the_margin_and_one_just_over_does_not() {
        let among_good = |real| {
            calibrate(
                &Vec::from_iter((0..40).map(|at| held(if at == 0 { real } else { 1.0 }))),
                false,
            )
        };
        assert_eq!(among_good(1.06), 0.0);
        let margin = among_good(2.0);
        assert!(margin < 0.3 && SPAN.upper(margin) > 1.05, "{margin}");
        assert_eq!(calibrate(&[], false), 1.0);
    }
}
