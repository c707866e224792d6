//! Percentile intervals, from resampling the units inside each group: a suite's items, or a split's sentences.

use std::fmt;

use espalier_io::hash;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

const RESAMPLES: usize = 2000;

/// A mean with its 95% interval.
#[derive(Clone, Copy, Debug)]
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

    /// Of percentages over so many items. No resample shows an outcome that the items happen to lack, and up to 3 in n
    /// could have it: the rule of three.
    pub fn allowing_for_unseen(self, items: usize, [lowest, highest]: [f64; 2]) -> Self {
        let (mean, least) = (self.mean, 300.0 / items as f64);
        let widened = |[low, high]: [f64; 2]| [low.min(mean - least).max(lowest), high.max(mean + least).min(highest)];
        Self { mean, ends: self.ends.map(widened) }
    }
}

/// As `1.2 [0.3, 2.0]`, with one decimal unless the format says otherwise. `{:+}` signs the mean.
impl fmt::Display for Interval {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Self { mean, ends }, decimals) = (self, f.precision().unwrap_or(1));
        if f.sign_plus() { write!(f, "{mean:+.decimals$}") } else { write!(f, "{mean:.decimals$}") }?;
        ends.iter().try_for_each(|[low, high]| write!(f, " [{low:.decimals$}, {high:.decimals$}]"))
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
    units: usize,
    draws: Vec<f64>,
}

impl Resampled {
    /// The group's name seeds its draws, and the units' order counts for nothing. So a score has one interval wherever it is shown.
    pub fn new(name: &str, units: impl IntoIterator<Item = Unit>) -> Self {
        let mut units = Vec::from_iter(units);
        // A difference that is turned around then has its interval turned around too.
        let sign = units.iter().map(|unit| unit.total).sum::<f64>().signum();
        units.sort_by(|a, b| {
            (sign * a.total + 0.0).total_cmp(&(sign * b.total + 0.0)).then(a.weight.total_cmp(&b.weight))
        });
        let mut random = ChaCha8Rng::from_seed(std::array::from_fn({
            let hash = hash::of_bytes(name.as_bytes()).into_bytes();
            move |at| hash[at]
        }));
        // Drawing n of n would give (n - 1) / n of the variance, which is half of it in a sample of two items a suite.
        let draw = |_| mean((1..units.len()).map(|_| units[random.random_range(0..units.len())]));
        Self {
            mean: mean(units.iter().copied()),
            units: units.len(),
            draws: (0..if units.len() > 1 { RESAMPLES } else { 0 }).map(draw).collect(),
        }
    }

    /// Of a suite or a paradigm that has this accuracy, in percent.
    pub fn of_accuracy(name: &str, accuracy: f64, items: usize) -> Self {
        let right = (accuracy * items as f64 / 100.0).round() as usize;
        Self::new(name, (0..items).map(|item| Unit { total: 100.0 * f64::from(item < right), weight: 1.0 }))
    }
}

/// As `interval`, for groups of percentages.
pub fn accuracy<'a>(groups: impl IntoIterator<Item = &'a Resampled>) -> Option<Interval> {
    let groups = Vec::from_iter(groups);
    let items = groups.iter().map(|group| group.units).sum();
    Some(interval(groups)?.allowing_for_unseen(items, [0.0, 100.0]))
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
        (0..count).map(|seed| Resampled::new(&seed.to_string(), units.clone())).collect()
    }

    #[test]
    fn six_right_of_six_leave_room_for_doubt() {
        assert_eq!(accuracy([&Resampled::of_accuracy("", 100.0, 6)]).unwrap().to_string(), "100.0 [50.0, 100.0]");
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
