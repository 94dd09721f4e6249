//! The eavesdropper. It is told when each trial starts, and the classes of all earlier ones.

use std::time::Duration;

use gpuwarden_learn::{Forest, ForestParams, Row};

use super::images::CLASSES;
use crate::relay::Direction;

/// How many of a trial's reads in each direction it looks at one by one.
const READS: usize = 12;
/// It learns afresh before each of this many parts of the trials. The first part is never scored.
pub(super) const PARTS: usize = 5;

/// One read by the relay.
#[derive(Clone, Copy)]
pub(crate) struct ObservedRead {
    pub(crate) time: Duration,
    pub(crate) direction: Direction,
    pub(crate) bytes: usize,
}

/// What was seen from `start` for `length`, as numbers. `log` is in order of time.
pub(super) fn features(log: &[ObservedRead], start: Duration, length: Duration) -> Vec<f32> {
    let index = |time| log.partition_point(|read| read.time < time);
    let window = &log[index(start)..index(start + length)];
    let mut values = Vec::new();
    for direction in [Direction::Up, Direction::Down] {
        let reads = window.iter().filter(|read| read.direction == direction);
        let (times, sizes): (Vec<f32>, Vec<f32>) =
            reads.map(|read| ((read.time - start).as_secs_f32(), read.bytes as f32)).unzip();
        let longest_gap = times.windows(2).map(|pair| pair[1] - pair[0]).reduce(f32::max);
        let each = (0..READS)
            .flat_map(|read| [times.get(read), sizes.get(read)])
            .map(Option::<&f32>::copied);
        let whole = [
            Some(times.len() as f32),
            Some(sizes.iter().sum()),
            times.last().copied(),
            longest_gap,
        ];
        values.extend(whole.into_iter().chain(each).map(|value| value.unwrap_or(f32::NAN)));
    }
    // From the last thing that was asked to the last that was answered.
    values.push(values[values.len() / 2 + 2] - values[2]);
    values
}

/// Whether it named each scored trial's class. A guess uses only earlier trials, so where the
/// traffic says nothing, the guesses are independent draws at the rate of chance.
pub(super) fn guesses(trials: &[(usize, Vec<f32>)], seed: u64) -> Vec<bool> {
    let rows = trials.iter().enumerate();
    let rows = Vec::from_iter(rows.map(|(group, (class, values))| Row {
        values,
        class: *class,
        group,
        weight: 1.0,
    }));
    let columns = Vec::from_iter(0..rows.first().map_or(0, |row| row.values.len()) as u8);
    let mut growth = ForestParams::default();
    (growth.seed, growth.depth, growth.column_share) = (seed, 12, 1.0);
    let edge = |part: usize| rows.len() * part / PARTS;
    let score = |part: usize| {
        let forest = Forest::fit(&rows[..edge(part)], &columns, CLASSES, &growth).forest;
        rows[edge(part)..edge(part + 1)].iter().map(move |row| {
            let mut shares = [0.0; CLASSES];
            forest.predict(row.values, &mut shares);
            (0..CLASSES).max_by(|a, b| shares[*a].total_cmp(&shares[*b])) == Some(row.class)
        })
    };
    (1..PARTS).flat_map(score).collect()
}

#[cfg(test)]
mod tests {
    use rand::{Rng, SeedableRng};
    use rand_chacha::ChaCha8Rng;

    use super::*;
    use crate::profile::Profile;
    use crate::protocol::tests::{Exchange, converse};

    /// The real protocol on a fake clock, with a kernel of a millisecond for each class.
    fn accuracy(profile: Profile) -> f64 {
        let (slot, mut rng) = (Duration::from_millis(20), ChaCha8Rng::seed_from_u64(1));
        let classes = Vec::from_iter((0..250).map(|_| rng.random_range(0..CLASSES)));
        let exchange = |(class, trial): (&usize, u32)| Exchange {
            start: slot * trial,
            request_bytes: 300,
            kernel: Duration::from_millis(1 + *class as u64),
            reply_bytes: 128,
        };
        let log = converse(profile, &Vec::from_iter(classes.iter().zip(0..).map(exchange)));
        let trials =
            classes.into_iter().zip(0..).map(|(class, n)| (class, features(&log, slot * n, slot)));
        let guesses = guesses(&Vec::from_iter(trials), 0);
        guesses.iter().filter(|is_right| **is_right).count() as f64 / guesses.len() as f64
    }

    #[test]
    fn it_recovers_the_class_from_unpaced_traffic_and_not_from_paced() {
        assert!(accuracy(Profile::Unpaced) > 0.95);
        assert!((0.18..0.32).contains(&accuracy(Profile::Light)));
    }
}
