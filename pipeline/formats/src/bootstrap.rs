//! Percentile intervals, from resampling the units inside each group: a suite's items, or a split's sentences.

use espalier_io::hash;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

const RESAMPLES: usize = 2000;

/// A mean with its 95% interval.
#[derive(Clone, Copy)]
pub struct Interval {
    pub mean: f64,
    /// `None` if a group has one unit, which tells nothing of the spread.
    pub ends: Option<[f64; 2]>,
}

impl Interval {
    /// `rising` must keep the order of its arguments.
    pub fn map(self, rising: impl Fn(f64) -> f64) -> Self {
        Self { mean: rising(self.mean), ends: self.ends.map(|ends| ends.map(rising)) }
    }
}

/// A group's mean is its units' totals over their weights: a sentence's bits and words, or an item's percent and 1.
#[derive(Clone, Copy)]
pub struct Unit {
    pub total: f64,
    pub weight: f64,
}

pub fn mean(units: impl Iterator<Item = Unit>) -> f64 {
    let (total, weight) = units.fold((0.0, 0.0), |(total, weight), unit| (total + unit.total, weight + unit.weight));
    total / weight
}

/// One group's mean, and that in each resample.
pub struct Resampled {
    mean: f64,
    draws: Vec<f64>,
}

impl Resampled {
    /// The group's name seeds its draws, so that a score has one interval wherever it is shown.
    pub fn new(name: &str, units: &[Unit]) -> Self {
        let mut random = ChaCha8Rng::from_seed(std::array::from_fn({
            let hash = hash::of_bytes(name.as_bytes()).into_bytes();
            move |at| hash[at]
        }));
        // Drawing n of n would give (n - 1) / n of the variance, which is half of it in a sample of two items a suite.
        let draw = |_| mean((1..units.len()).map(|_| units[random.random_range(0..units.len())]));
        Self {
            mean: mean(units.iter().copied()),
            draws: (0..if units.len() > 1 { RESAMPLES } else { 0 }).map(draw).collect(),
        }
    }
}

/// Of the mean over groups. `None` if there is none.
pub fn interval<'a>(groups: impl IntoIterator<Item = &'a Resampled>) -> Option<Interval> {
    let groups: Vec<&Resampled> = groups.into_iter().collect();
    let mean =
        |value: &dyn Fn(&Resampled) -> f64| groups.iter().map(|group| value(group)).sum::<f64>() / groups.len() as f64;
    let ends = || {
        let mut draws: Vec<f64> = (0..RESAMPLES).map(|draw| mean(&|group| group.draws[draw])).collect();
        draws.sort_by(f64::total_cmp);
        [draws[RESAMPLES / 40], draws[RESAMPLES - 1 - RESAMPLES / 40]]
    };
    (!groups.is_empty()).then(|| Interval {
        mean: mean(&|group| group.mean),
        ends: groups.iter().all(|group| !group.draws.is_empty()).then(ends),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn groups(count: usize, items: usize, wrong_every: usize) -> Vec<Resampled> {
        let units = Vec::from_iter(
            (0..items).map(|item| Unit { total: 100.0 * f64::from(item % wrong_every > 0), weight: 1.0 }),
        );
        (0..count).map(|seed| Resampled::new(&seed.to_string(), &units)).collect()
    }

    #[test]
    fn intervals_are_as_wide_as_the_standard_error_says() {
        assert!(interval(groups(1, 400, 5).iter().chain(&groups(1, 1, 5))).unwrap().ends.is_none());
        // The last is 2,500 groups of 0 and 100, each of whose means has an error of 50.
        for (groups, expected, error) in
            [(groups(1, 400, 5), 80.0, 2.0), (groups(4, 400, 5), 80.0, 1.0), (groups(2500, 2, 2), 50.0, 1.0)]
        {
            let Some(Interval { mean, ends: Some([low, high]) }) = interval(&groups) else { panic!() };
            assert!(
                mean == expected
                    && (low - (expected - 1.96 * error)).abs() < 0.3
                    && (high - (expected + 1.96 * error)).abs() < 0.3
            );
        }
    }
}
