//! The least energy within a time: a search over partial paths, pruned by priced bounds.
//!
//! The problem holds a knapsack, so the number of partial paths is capped. Until the cap bites,
//! the search is exhaustive, and its answer is proven best.

use super::problem::{Cost, Path, Problem, least};

/// About how many extensions of partial paths a search may try.
const WORK: usize = 3_000_000;

#[derive(Clone, Copy)]
struct Partial {
    first: usize,
    last: usize,
    cost: Cost,
    /// No completion within the time uses less energy.
    bound_mj: f64,
    /// Its place among the partial paths of the stage before.
    parent: usize,
}

impl Problem {
    /// The best path found within a time that the highest clocks keep, and whether it is proven.
    pub(super) fn within(&self, limit_ms: f64) -> (Path, bool) {
        let (known, price_w) = self.near(limit_ms);
        let (count, settings) = (self.stages.len(), self.singles.len());
        let width = (WORK / (count * settings)).max(4);
        let to_go = self.to_go(price_w, None);
        let mut rest_ms = vec![0.0; count + 1];
        for (at, costs) in self.stages.iter().enumerate().rev() {
            rest_ms[at] = rest_ms[at + 1] + least(costs.iter().map(|cost| cost.time_ms)).1;
        }
        // Free switches make a path's first and last settings irrelevant to its future.
        let free = self.switch.time_ms == 0.0;
        let state = |path: &Partial| if free { (0, 0) } else { (path.first, path.last) };
        let root = Partial { first: 0, last: 0, cost: Cost::default(), bound_mj: 0.0, parent: 0 };
        let mut layers = vec![vec![root]];
        let mut proven = true;
        for (at, costs) in self.stages.iter().enumerate() {
            let mut next = Vec::new();
            for (parent, path) in layers[at].iter().enumerate() {
                for (last, &own) in costs.iter().enumerate() {
                    let (first, from) =
                        if at == 0 { (last, last) } else { (path.first, path.last) };
                    let before = path.cost + self.between(from, last);
                    let ahead = to_go[at * settings + last];
                    let bound_mj = before.priced(price_w) + ahead - price_w * limit_ms;
                    let cost = before + own;
                    let soonest_ms = (cost + self.between(last, first)).time_ms + rest_ms[at + 1];
                    if bound_mj < known.cost.energy_mj && soonest_ms <= limit_ms {
                        next.push(Partial { first, last, cost, bound_mj, parent });
                    }
                }
            }
            proven &= keep_best(&mut next, 4 * width);
            next.sort_unstable_by(|a, b| {
                state(a).cmp(&state(b)).then(a.cost.time_ms.total_cmp(&b.cost.time_ms))
            });
            next.dedup_by(|slower, kept| {
                state(slower) == state(kept) && slower.cost.energy_mj >= kept.cost.energy_mj
            });
            proven &= keep_best(&mut next, width);
            next.shrink_to_fit();
            layers.push(next);
        }
        let closed = |path: &Partial| (path.cost + self.between(path.last, path.first)).energy_mj;
        let (mut place, energy_mj) = least(layers[count].iter().map(closed));
        if energy_mj >= known.cost.energy_mj {
            return (known, proven);
        }
        let mut choices = vec![0; count];
        for (choice, layer) in choices.iter_mut().zip(&layers[1..]).rev() {
            (*choice, place) = (layer[place].last, layer[place].parent);
        }
        (self.path(choices), proven)
    }
}

/// Keeps the paths with the lowest bounds, and says whether that was all of them.
fn keep_best(paths: &mut Vec<Partial>, most: usize) -> bool {
    if paths.len() <= most {
        return true;
    }
    paths.select_nth_unstable_by(most, |a, b| a.bound_mj.total_cmp(&b.bound_mj));
    paths.truncate(most);
    false
}
