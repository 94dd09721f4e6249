//! Works out what each kernel of a loop does, however short it is.
//!
//! Each sample holds the kernels between two counts of launches. Its edges fall on other kernels in
//! every iteration of a steady loop, so least squares gives the running totals at each kernel.

use std::array::from_fn;

use crate::burst::signal::cumulative::{Channel, CumulativeCounters};
use crate::burst::signal::levels::Channels;

/// What it counts for, beside one sample, that a kernel differs from the next.
const SMOOTHING: f32 = 0.3;
const ROUNDS: usize = 300;

/// A sample: the kernels that it starts and ends in, and how far it is from their even share.
type Equation = (usize, usize, Channels);

/// The totals of each kernel, in an iteration of so many that starts wherever the burst did. Noise can
/// leave one with less than nothing, and its neighbours with that much more.
pub(in crate::burst) fn of(samples: &CumulativeCounters, launches: usize) -> Vec<Channels> {
    let whole = samples.whole();
    let even: Channels = whole.channels().map(|total| total / whole[Channel::Launches] as f32);
    let kernel = |edge: usize| samples.sum(Channel::Launches, 0..edge) as usize % launches;
    let equation = |cell: usize| {
        let own: Channels = samples.within(cell..cell + 1).channels();
        let excess = from_fn(|l| own[l] - even[l] * own[Channel::Launches as usize]);
        (kernel(cell), kernel(cell + 1), excess)
    };
    let equations = Vec::from_iter((0..samples.cells()).map(equation).filter(|e| e.0 != e.1));
    let excess = solve(&equations, launches);
    let own = |at: usize| from_fn(|l| excess[(at + 1) % launches][l] - excess[at][l] + even[l]);
    (0..launches).map(own).collect()
}

/// For each kernel, how far the running totals are ahead of an even pace. By conjugate gradients,
/// with each channel going its own way.
fn solve(equations: &[Equation], launches: usize) -> Vec<Channels> {
    let add =
        |to: &mut Channels, times: f32, more: &Channels| *to = from_fn(|l| to[l] + times * more[l]);
    let gather = |difference: &dyn Fn(&Equation) -> Channels| {
        let mut sums = vec![Channels::default(); launches];
        for equation in equations {
            let difference = difference(equation);
            add(&mut sums[equation.0], -1.0, &difference);
            add(&mut sums[equation.1], 1.0, &difference);
        }
        sums
    };
    let dot = |a: &[Channels], b: &[Channels]| {
        let pairs = a.iter().zip(b);
        pairs.fold(Channels::default(), |sum, (a, b)| from_fn(|l| sum[l] + a[l] * b[l]))
    };
    let ratio =
        |a: Channels, b: Channels| -> Channels { from_fn(|l| a[l] / (b[l] + f32::MIN_POSITIVE)) };
    let (mut found, mut residual) =
        (vec![Channels::default(); launches], gather(&|equation| equation.2));
    let (mut direction, mut error) = (residual.clone(), dot(&residual, &residual));
    let solved = error.map(|error| 1e-8 * error);
    for _ in 0..ROUNDS {
        if !error.iter().zip(&solved).any(|(error, solved)| error > solved) {
            break;
        }
        let mut effect =
            gather(&|&(from, to, _)| from_fn(|l| direction[to][l] - direction[from][l]));
        effect
            .iter_mut()
            .zip(second_differences(&second_differences(&direction)))
            .for_each(|(to, b)| add(to, SMOOTHING, &b));
        let alpha = ratio(error, dot(&direction, &effect));
        let alpha: Channels = from_fn(|l| if error[l] <= solved[l] { 0.0 } else { alpha[l] });
        for at in 0..launches {
            found[at] = from_fn(|l| found[at][l] + alpha[l] * direction[at][l]);
            residual[at] = from_fn(|l| residual[at][l] - alpha[l] * effect[at][l]);
        }
        let before = std::mem::replace(&mut error, dot(&residual, &residual));
        let beta = ratio(error, before);
        direction
            .iter_mut()
            .zip(&residual)
            .for_each(|(w, residual)| *w = from_fn(|l| residual[l] + beta[l] * w[l]));
    }
    found
}

/// Second differences, in a series that repeats.
fn second_differences(series: &[Channels]) -> Vec<Channels> {
    let near = |at: usize| &series[at % series.len()];
    let second_difference =
        |at: usize| from_fn(|l| near(at - 1)[l] - 2.0 * near(at)[l] + near(at + 1)[l]);
    (series.len()..2 * series.len()).map(second_difference).collect()
}

#[cfg(test)]
mod tests {
    use rand::{Rng, SeedableRng};
    use rand_chacha::ChaCha8Rng;

    use super::*;
    use crate::burst::signal::cumulative::Totals;

    #[test]
    fn kernels_are_told_apart_though_every_sample_holds_many() {
        let truth = |kernel: usize| if kernel % 31 % 7 == 3 { 9.0 } else { 1.0 };
        let (mut rng, mut launched) = (ChaCha8Rng::seed_from_u64(0), 0);
        let sample = |_| {
            let (mut totals, count) = (Totals::default(), rng.random_range(10..20));
            totals[Channel::Tensor] = (launched..launched + count).map(truth).sum();
            (totals[Channel::Launches], launched) = (count as f64, launched + count);
            totals
        };
        let found = of(&CumulativeCounters::of_cells((0..5000).map(sample)), 31);
        for (kernel, totals) in found.iter().enumerate() {
            let error = f64::from(totals[Channel::Tensor as usize]) - truth(kernel);
            assert!(error.abs() < 0.2, "{kernel}: {error}");
        }
    }
}
