//! Percentile intervals of accuracies, from resampling the items inside each suite or paradigm.

use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

const RESAMPLES: usize = 2000;

/// In percent, with its 95% interval.
#[derive(Clone, Copy)]
pub struct Interval {
    pub mean: f64,
    /// `None` if a group has one item, which every resample draws.
    pub ends: Option<[f64; 2]>,
}

/// One group's accuracy, and that in each resample.
pub struct Resampled {
    mean: f64,
    draws: Vec<f64>,
    items: usize,
}

impl Resampled {
    /// `items` are from 0 to 1. Groups that are averaged need different seeds.
    pub fn new(items: &[f64], seed: usize) -> Self {
        let (mut random, percent) = (ChaCha8Rng::seed_from_u64(seed as u64), 100.0 / items.len() as f64);
        let mut draw = |_| items.iter().map(|_| items[random.random_range(0..items.len())]).sum::<f64>() * percent;
        Self {
            items: items.len(),
            mean: items.iter().sum::<f64>() * percent,
            draws: (0..RESAMPLES).map(&mut draw).collect(),
        }
    }
}

/// Of the mean over groups. `None` if there is none.
pub fn interval<'a>(groups: impl IntoIterator<Item = &'a Resampled>) -> Option<Interval> {
    let groups: Vec<&Resampled> = groups.into_iter().collect();
    let mean =
        |value: &dyn Fn(&Resampled) -> f64| groups.iter().map(|group| value(group)).sum::<f64>() / groups.len() as f64;
    let mut draws: Vec<f64> = (0..RESAMPLES).map(|draw| mean(&|group| group.draws[draw])).collect();
    draws.sort_by(f64::total_cmp);
    let tail = RESAMPLES / 40;
    (!groups.is_empty()).then(|| Interval {
        mean: mean(&|group| group.mean),
        ends: groups.iter().all(|group| group.items > 1).then(|| [draws[tail], draws[RESAMPLES - 1 - tail]]),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn intervals_are_as_wide_as_the_binomials() {
        let items: Vec<f64> = (0..400).map(|item| f64::from(item % 5 > 0)).collect();
        let groups = [0, 1, 2, 3].map(|seed| Resampled::new(&items, seed));
        assert!(interval([&groups[0], &Resampled::new(&[1.0], 4)]).unwrap().ends.is_none());
        // The standard error is 2 points for one group, and 1 for the mean of four.
        for (count, error) in [(1, 2.0), (4, 1.0)] {
            let Some(Interval { mean, ends: Some([low, high]) }) = interval(&groups[..count]) else { panic!() };
            assert!(
                mean == 80.0 && (low - (80.0 - 1.96 * error)).abs() < 0.3 && (high - (80.0 + 1.96 * error)).abs() < 0.3
            );
        }
    }
}
