//! A model's results unit by unit, so that two can be paired on the items or sentences that both have.

use std::collections::BTreeMap;

use distrs::StudentsT;
use espalier_formats::bootstrap::{self, Interval, Resampled, Unit};

use crate::{scores::Spread, tables::Cell};

/// A suite or paradigm and one of its items, or no group and a sentence.
pub type Key = (String, String);
pub type Units = BTreeMap<Key, Unit>;

espalier_syntax::choice!(Kind { Accuracy, Perplexity, Gain });

impl Kind {
    /// Of a difference.
    pub fn unit(self) -> &'static str {
        ["points", "percent", "nats a word"][self as usize]
    }

    pub fn decimals(self) -> usize {
        if self == Self::Gain { 4 } else { 1 }
    }

    /// A score or a difference, such that more is better.
    pub fn merit(self, value: f64) -> f64 {
        if self == Self::Perplexity { -value } else { value }
    }
}

#[derive(Clone)]
pub struct Tally {
    pub kind: Kind,
    /// Each seed, with the same units.
    pub seeds: Vec<(u64, Units)>,
    /// Each group's accuracy by chance, where that is known.
    pub chances: BTreeMap<String, f64>,
    /// Of a search on a treebank's sentences, from 0 to 1.
    pub search_errors: Option<f64>,
}

impl Tally {
    pub fn count(&self) -> usize {
        self.seeds[0].1.len()
    }

    /// Each group's units, with `total` in place of their own.
    fn grouped(&self, total: impl Fn(&Key) -> f64) -> Vec<(&str, Vec<Unit>)> {
        let units =
            Vec::from_iter(self.seeds[0].1.iter().map(|(key, unit)| (&*key.0, Unit { total: total(key), ..*unit })));
        units
            .chunk_by(|a, b| a.0 == b.0)
            .map(|group| (group[0].0, group.iter().map(|(_, unit)| *unit).collect()))
            .collect()
    }

    pub fn groups(&self) -> Vec<&str> {
        self.grouped(|_| 0.0).into_iter().map(|(name, _)| name).collect()
    }

    /// Each on the units that all have. `None` if there is no such unit.
    pub fn on_shared_units(all: &[&Self]) -> Option<Vec<Self>> {
        let is_shared = |key: &Key| all.iter().flat_map(|one| &one.seeds).all(|(_, units)| units.contains_key(key));
        let mut shared: Vec<Self> = all.iter().map(|&one| one.clone()).collect();
        shared.iter_mut().flat_map(|one| &mut one.seeds).for_each(|(_, units)| units.retain(|key, _| is_shared(key)));
        (shared.first()?.count() > 0).then_some(shared)
    }

    /// `None` if no group belongs.
    pub fn of_groups(&self, belongs: impl Fn(&str) -> bool) -> Option<Self> {
        let mut own = self.clone();
        own.seeds.iter_mut().for_each(|(_, units)| units.retain(|(group, _), _| belongs(group)));
        (own.count() > 0).then_some(own)
    }

    fn as_score(&self, mean: f64) -> f64 {
        if self.kind == Kind::Perplexity { mean.exp2() } else { mean }
    }

    /// For a perplexity they are in bits.
    fn means_of_seeds(&self) -> Vec<f64> {
        let mean = |(_, units): &(_, Units)| {
            let groups = self.grouped(|key| units.get(key).map_or(0.0, |unit| unit.total));
            groups.iter().map(|(_, units)| bootstrap::mean(units.iter().copied())).sum::<f64>() / groups.len() as f64
        };
        self.seeds.iter().map(mean).collect()
    }

    pub fn scores_of_seeds(&self) -> Vec<f64> {
        self.means_of_seeds().into_iter().map(|mean| self.as_score(mean)).collect()
    }

    /// Over the seeds.
    pub fn spread(&self) -> Option<Spread> {
        Spread::of(&self.scores_of_seeds())
    }

    /// More is better.
    pub fn merit(&self) -> f64 {
        self.spread().map_or(f64::MIN, |spread| self.kind.merit(spread.mean))
    }

    pub fn chance(&self) -> Option<f64> {
        let chances = self.groups().into_iter().map(|group| self.chances.get(group)).collect::<Option<Vec<_>>>()?;
        Some(chances.iter().copied().sum::<f64>() / chances.len() as f64)
    }

    fn mean_total(&self, key: &Key) -> f64 {
        self.seeds.iter().filter_map(|(_, units)| units.get(key)).map(|unit| unit.total).sum::<f64>()
            / self.seeds.len() as f64
    }

    fn resampled(&self, total: impl Fn(&Key) -> f64) -> Vec<Resampled> {
        self.grouped(total).into_iter().map(|(name, units)| Resampled::new(name, units)).collect()
    }

    /// Of the mean over seeds, from resampling the units.
    pub fn interval(&self) -> Option<Interval> {
        let groups = self.resampled(|key| self.mean_total(key));
        match self.kind {
            Kind::Accuracy => bootstrap::accuracy(&groups),
            Kind::Perplexity | Kind::Gain => Some(bootstrap::interval(&groups)?.map(|mean| self.as_score(mean))),
        }
    }

    /// The mean ± sd over seeds. An accuracy also has its interval and its chance level.
    pub fn spread_cell(&self) -> Cell {
        let cell = Cell::score(self.spread());
        if self.kind == Kind::Accuracy { cell.within(self.interval()).at_chance(self.chance()) } else { cell }
    }

    /// Half of Student's 95% interval for the difference between the two models' seeds, or 0 if either has only one.
    fn room_for_seeds(&self, other: &Self) -> f64 {
        let [Some(own), Some(others)] = [self, other].map(|one| Spread::of(&one.means_of_seeds())?.deviation) else {
            return 0.0;
        };
        let [n, m] = [self, other].map(|one| one.seeds.len() as f64);
        let variance = ((n - 1.0) * own.powi(2) + (m - 1.0) * others.powi(2)) / (n + m - 2.0);
        StudentsT::ppf(0.975, n + m - 2.0) * (variance * (1.0 / n + 1.0 / m)).sqrt()
    }

    /// In the kind's unit, allowing for both the units and the seeds. The two must have the same units.
    pub fn minus(&self, other: &Self) -> Option<Interval> {
        let Interval { mean, ends } =
            bootstrap::interval(&self.resampled(|key| self.mean_total(key) - other.mean_total(key)))?;
        let room = self.room_for_seeds(other);
        let ends = ends.map(|[low, high]| [mean - (mean - low).hypot(room), mean + (high - mean).hypot(room)]);
        let difference = Interval { mean, ends };
        Some(match self.kind {
            Kind::Accuracy => difference.allowing_for_unseen(self.count(), [-100.0, 100.0]),
            Kind::Perplexity => difference.map(|bits| 100.0 * (bits.exp2() - 1.0)),
            Kind::Gain => difference,
        })
    }
}

#[cfg(test)]
pub mod tests {
    use super::*;

    /// One suite of 1,000 items, of which each seed has the first so many right.
    pub fn with_right(seeds: &[usize], chance: f64) -> Tally {
        let units = |right: usize| {
            let unit = |item| {
                (("s".to_owned(), format!("{item:04}")), Unit { total: 100.0 * f64::from(item < right), weight: 1.0 })
            };
            (0..1000).map(unit).collect()
        };
        let seeds = (0..).zip(seeds.iter().copied().map(units)).collect();
        Tally { kind: Kind::Accuracy, seeds, chances: [("s".to_owned(), chance)].into(), search_errors: None }
    }

    #[test]
    fn a_difference_allows_for_the_items_and_for_the_seeds() {
        // A tenth of the items differ, which gives 1.96 * 100 * sqrt(0.1 * 0.9 / 1000) to each side.
        // Seeds with a deviation of 2 points give t(4) * 2 * sqrt(2 / 3) = 4.53, and the items then 1.77.
        for (first, second, half) in
            [(&[700, 700][..], &[600, 600][..], 1.86), (&[680, 700, 720], &[580, 600, 620], 4.86)]
        {
            let Some(Interval { mean, ends: Some([low, high]) }) =
                with_right(first, 50.0).minus(&with_right(second, 50.0))
            else {
                panic!()
            };
            assert!((mean - 10.0).abs() < 1e-9 && ((high - low) / 2.0 - half).abs() < 0.15, "{low} to {high}");
        }
    }
}
