//! Paths that are cheapest once time has a price. They are the corners of the frontier's hull.

use super::problem::{Cost, Path, Problem, least};

/// Up to this much work, every first setting is tried, which makes the closing switch exact.
const EXACT_WORK: usize = 1_000_000;
/// Prices, relative to the mean power, at which time or energy merely breaks ties.
const EXTREME: f64 = 1e8;
const BISECTIONS: usize = 24;
const CORNERS: usize = 48;

impl Problem {
    /// Whether [`Self::cheapest`] is exact. If not, it is within one switch of the cheapest.
    pub(super) fn prices_exactly(&self) -> bool {
        self.switch.time_ms == 0.0
            || self.stages.len() == 1
            || self.stages.len() * self.singles.len().pow(2) <= EXACT_WORK
    }

    /// For each stage and setting, the least priced cost of that stage and all after it.
    /// The closing switch is charged if the path is known to begin with `first`.
    pub(super) fn to_go(&self, price_w: f64, first: Option<usize>) -> Vec<f64> {
        let (width, switch) = (self.singles.len(), self.switch.priced(price_w));
        let mut table = vec![0.0; (self.stages.len() + 1) * width];
        if let Some(first) = first {
            let closing = &mut table[self.stages.len() * width..];
            closing.fill(switch);
            closing[first] = 0.0;
        }
        let mut best = 0.0;
        for (stage, costs) in self.stages.iter().enumerate().rev() {
            let (now, next) = table[stage * width..].split_at_mut(width);
            let switched = best + switch;
            best = f64::INFINITY;
            for ((total, &stay), cost) in now.iter_mut().zip(&*next).zip(costs) {
                *total = cost.priced(price_w) + if stay < switched { stay } else { switched };
                best = if *total < best { *total } else { best };
            }
        }
        table
    }

    fn walk(&self, price_w: f64, first: Option<usize>) -> Path {
        let (table, switch) = (self.to_go(price_w, first), self.switch.priced(price_w));
        let mut held = first;
        let rows = table.chunks(self.singles.len()).take(self.stages.len());
        let choices = rows.enumerate().map(|(stage, row)| {
            let (best, total) = least(row.iter().copied());
            *held.insert(held.filter(|&s| stage == 0 || row[s] <= total + switch).unwrap_or(best))
        });
        self.path(choices.collect())
    }

    pub(super) fn cheapest(&self, price_w: f64) -> Path {
        let closes = self.switch.time_ms > 0.0 && self.stages.len() > 1 && self.prices_exactly();
        let firsts = (0..self.singles.len()).filter(|_| closes).map(Some).chain([None]);
        let single = self.single(|cost| cost.priced(price_w));
        firsts.map(|first| self.walk(price_w, first)).fold(single, |best, path| {
            if path.cost.priced(price_w) < best.cost.priced(price_w) { path } else { best }
        })
    }

    pub(super) fn fastest(&self) -> Path {
        self.cheapest(self.mean_power_w() * EXTREME)
    }

    pub(super) fn leanest(&self) -> Path {
        self.cheapest(self.mean_power_w() / EXTREME)
    }

    /// The price at which two paths cost the same, and a corner between them if there is one.
    fn corner(&self, fast: Cost, lean: Cost) -> (f64, Option<Path>) {
        let price_w = (fast.energy_mj - lean.energy_mj) / (lean.time_ms - fast.time_ms);
        if !(price_w > 0.0 && price_w.is_finite()) {
            return (self.mean_power_w() / EXTREME, None);
        }
        let path = self.cheapest(price_w);
        let gains = path.cost.priced(price_w) < fast.priced(price_w) * (1.0 - 1e-12);
        (price_w, gains.then_some(path))
    }

    /// A good path within a time that the highest clocks keep, and the price of time there.
    pub(super) fn near(&self, limit_ms: f64) -> (Path, f64) {
        let mut lean = self.leanest();
        let mut price_w = self.mean_power_w() / EXTREME;
        if lean.cost.time_ms <= limit_ms {
            return (lean, price_w);
        }
        let energy = |cost: Cost| if cost.time_ms <= limit_ms { cost.energy_mj } else { f64::MAX };
        let single = self.single(energy);
        let mut fast = Some(self.fastest())
            .filter(|path| path.cost.time_ms <= limit_ms)
            .unwrap_or_else(|| single.clone());
        for _ in 0..BISECTIONS {
            let (price, corner) = self.corner(fast.cost, lean.cost);
            price_w = price;
            let Some(path) = corner else { break };
            let side = if path.cost.time_ms <= limit_ms { &mut fast } else { &mut lean };
            *side = path;
        }
        let mixes = [self.splice(&fast, &lean, energy), self.splice(&lean, &fast, energy), fast];
        let better = |a: Path, b: Path| if energy(b.cost) < energy(a.cost) { b } else { a };
        (mixes.into_iter().fold(single, better), price_w)
    }

    /// The best path that begins as `head` and ends as `tail`. Repeats of a kernel all change
    /// their setting at one price, so the corners alone can leave much of a budget unused.
    fn splice(&self, head: &Path, tail: &Path, measure: impl Fn(Cost) -> f64) -> Path {
        let (a, b, count) = (&head.choices, &tail.choices, self.stages.len());
        let mut ends = vec![self.between(b[count - 1], a[0]); count + 1];
        for at in (1..count).rev() {
            let onward = self.between(b[at], b[(at + 1).min(count - 1)]);
            ends[at] = ends[at + 1] + self.stages[at][b[at]] + onward;
        }
        let mut start = Cost::default();
        let (last, _) = least((0..count - 1).map(|at| {
            start = start + self.stages[at][a[at]] + self.between(a[at.saturating_sub(1)], a[at]);
            measure(start + self.between(a[at], b[at + 1]) + ends[at + 1])
        }));
        self.path([&a[..=last], &b[last + 1..]].concat())
    }

    /// The least product of time and energy lies at a corner. Says whether it is proven least.
    pub(super) fn least_product(&self) -> (Path, bool) {
        let product = |cost: Cost| cost.time_ms * cost.energy_mj;
        let better = |a: Path, b: Path| if product(b.cost) < product(a.cost) { b } else { a };
        let (fast, lean) = (self.fastest(), self.leanest());
        let mut gaps = vec![(fast.cost, lean.cost)];
        let mut best = better(better(self.single(product), fast), lean);
        for _ in 0..CORNERS {
            let bound = |(fast, lean): &(Cost, Cost)| fast.time_ms * lean.energy_mj;
            let (at, lowest) = least(gaps.iter().map(bound));
            if lowest >= product(best.cost) {
                return (best, self.prices_exactly());
            }
            let (fast, lean) = gaps.swap_remove(at);
            if let (_, Some(path)) = self.corner(fast, lean) {
                gaps.extend([(fast, path.cost), (path.cost, lean)]);
                best = better(best, path);
            }
        }
        (best, false)
    }
}
