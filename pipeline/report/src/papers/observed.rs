//! An experiment's results unit by unit, so that two can be paired on the items or sentences that both have.

use std::{
    collections::{BTreeMap, HashMap},
    path::Path,
};

use anyhow::Result;
use espalier_formats::{
    dataset::Split,
    run::{Parsing, Scoring, Stored, WORDS_FILE},
};

use super::counted;
use crate::{
    bootstrap::{self, Interval, Resampled, Unit},
    groups::{Experiment, group_by},
    items::{ItemResults, texts},
    runs::{RunFolder, reading, table},
    scores::Spread,
};

#[derive(Clone, Copy, PartialEq)]
pub enum Metric {
    /// The score over the 31 suites.
    SyntaxGym,
    /// Over those of the 31, or of all 34, that belong to it.
    Circuit {
        name: &'static str,
        of_all: bool,
    },
    Perplexity(Split),
}

/// A suite and an item's number, or no group and a sentence's words, with how often they came before.
type Key = (String, String);
/// Its text, and then its number in the sentence and its bits.
type Word<'a> = (&'a str, (Option<i64>, Option<f64>));
type Units = BTreeMap<Key, Unit>;

/// One experiment, scored in one way.
#[derive(Clone)]
pub struct Observed<'a> {
    metric: Metric,
    /// Of the suites. The dataset's differs between structures, whose sentences are the same.
    data_hash: Option<&'a str>,
    pub scoring: &'a Scoring,
    pub seeds: Vec<(&'a RunFolder, Units)>,
}

fn items(verdicts: &ItemResults, metric: Metric) -> Units {
    let mut units = Units::new();
    for (suite, group) in &verdicts.groups {
        let belongs = match metric {
            Metric::Circuit { name, of_all } => group.category.as_deref() == Some(name) && (of_all || group.counts),
            _ => group.counts,
        };
        let unit = |(number, &correct): (&i64, &bool)| {
            ((suite.clone(), format!("{number:09}")), Unit { total: 100.0 * f64::from(correct), weight: 1.0 })
        };
        units.extend(group.numbers.iter().zip(&group.correct).filter(|_| belongs).map(unit));
    }
    units
}

/// Brackets and CoNLL-U give a sentence different ids, so its words name it.
fn sentences(folder: &Path) -> Result<Units> {
    reading(folder.join(WORDS_FILE), |file| {
        let table = table(file)?;
        let (numbers, bits) = (table.column("token_id")?.i64()?, table.column("surprisal")?.f64()?);
        let words: Vec<_> = texts(&table, "token")?.into_iter().zip(numbers.iter().zip(bits.iter())).collect();
        let mut seen = HashMap::<String, usize>::new();
        let unit = |sentence: &[Word]| {
            let text = Vec::from_iter(sentence.iter().map(|(word, _)| *word)).join("\t");
            let count = *seen.entry(text.clone()).and_modify(|count| *count += 1).or_default();
            let total = sentence.iter().filter_map(|(_, (_, bits))| *bits).sum();
            ((String::new(), format!("{count} {text}")), Unit { total, weight: sentence.len() as f64 })
        };
        Ok(words.chunk_by(|_, (_, (number, _))| *number != Some(1)).map(unit).collect())
    })
}

impl<'a> Observed<'a> {
    /// Every way of scoring that the papers would take, with the fullest first.
    pub fn all(experiment: &Experiment<'a>, is_searched: bool, metric: Metric) -> Result<Vec<Self>> {
        let suits = |scoring: &Scoring| {
            let is_plain = scoring.start_token
                && scoring.context_tokens.is_none()
                && scoring.precision.is_none()
                && scoring.search.is_none_or(|search| !search.renormalize);
            is_plain && scoring.search.is_some() == is_searched
        };
        let mut found = Vec::new();
        for &folder in &experiment.runs {
            if let Metric::Perplexity(split) = metric {
                for stored in &folder.perplexities {
                    if stored.basis.split == Some(split) && suits(&stored.basis.scoring) {
                        // The run's own note tells of a damaged table.
                        let sentences = sentences(&stored.folder).unwrap_or_default();
                        found.push(((None, &stored.basis.scoring), (folder, sentences)));
                    }
                }
            } else {
                let of_suites = folder.verdicts.iter().filter(|one| one.ties.is_none() && suits(&one.basis.scoring));
                found.extend(of_suites.map(|one| ((Some(one.way().0), one.way().1), (folder, items(one, metric)))));
            }
        }
        found.retain(|(_, (_, units))| !units.is_empty());
        let observed = |alike: Vec<((_, _), _)>| {
            let (data_hash, scoring) = alike[0].0;
            Self { metric, data_hash, scoring, seeds: alike.into_iter().map(|(_, seed)| seed).collect() }
        };
        let mut all: Vec<Self> = group_by(found, |(way, _)| *way).into_iter().map(observed).collect();
        all.sort_by_key(|one| {
            std::cmp::Reverse((one.seeds.len(), one.count(), one.scoring.search, one.scoring.split_words))
        });
        Ok(all)
    }

    pub fn count(&self) -> usize {
        self.seeds[0].1.len()
    }

    pub fn suites(&self) -> Vec<&str> {
        let mut suites: Vec<&str> =
            self.seeds[0].1.keys().map(|(suite, _)| suite.as_str()).filter(|suite| !suite.is_empty()).collect();
        suites.dedup();
        suites
    }

    /// What it covers.
    pub fn extent(&self) -> String {
        match self.metric {
            Metric::Perplexity(split) => counted(self.count(), &format!("{split} sentence")),
            _ => format!("{} of {}", counted(self.count(), "item"), counted(self.suites().len(), "suite")),
        }
    }

    /// Each on the units that all have. `None` if they were scored on other data, or by different searches.
    pub fn on_shared_units(all: &[&Self]) -> Option<Vec<Self>> {
        let ways = group_by(all, |one| (one.data_hash, one.scoring.split_words)).len();
        let searches = group_by(all.iter().filter_map(|one| one.scoring.search), |search| *search).len();
        let is_shared = |key: &Key| all.iter().flat_map(|one| &one.seeds).all(|(_, units)| units.contains_key(key));
        let mut shared: Vec<Self> = all.iter().map(|&one| one.clone()).collect();
        shared.iter_mut().flat_map(|one| &mut one.seeds).for_each(|(_, units)| units.retain(|key, _| is_shared(key)));
        (ways == 1 && searches <= 1 && shared[0].count() > 0).then_some(shared)
    }

    fn as_score(&self, mean: f64) -> f64 {
        if let Metric::Perplexity(_) = self.metric { mean.exp2() } else { mean }
    }

    /// Over the seeds.
    pub fn spread(&self) -> Option<Spread> {
        let score = |(_, units): &(_, Units)| {
            let means: Vec<f64> = grouped(units.iter().map(|(key, unit)| (key, *unit)))
                .into_iter()
                .map(|(_, units)| bootstrap::mean(units.into_iter()))
                .collect();
            self.as_score(means.iter().sum::<f64>() / means.len() as f64)
        };
        Spread::of(&Vec::from_iter(self.seeds.iter().map(score)))
    }

    /// Over the seeds, of something that came from the same search.
    pub fn of_parsing(&self, number: fn(&Parsing) -> Option<f64>) -> Option<Spread> {
        let of_seed = |(folder, _): &(&RunFolder, _)| {
            let is_own = |stored: &&Stored<_>| {
                stored.basis.split.map(Metric::Perplexity) == Some(self.metric) && stored.basis.scoring == *self.scoring
            };
            number(folder.perplexities.iter().find(is_own)?.result.parsing.as_ref()?)
        };
        Spread::of(&Vec::from_iter(self.seeds.iter().filter_map(of_seed)))
    }

    /// Its search, if it had one.
    pub fn search_note(&self) -> Option<String> {
        let search = self.scoring.search?;
        Some(if let Metric::Perplexity(_) = self.metric { search.perplexity_label() } else { search.to_string() })
    }

    fn mean_total(&self, key: &Key) -> f64 {
        self.seeds.iter().filter_map(|(_, units)| units.get(key)).map(|unit| unit.total).sum::<f64>()
            / self.seeds.len() as f64
    }

    fn resampled(&self, total: impl Fn(&Key) -> f64) -> Option<Interval> {
        let groups = grouped(self.seeds[0].1.iter().map(|(key, unit)| (key, Unit { total: total(key), ..*unit })));
        bootstrap::interval(&Vec::from_iter(groups.iter().map(|(name, units)| Resampled::new(name, units))))
    }

    /// Of the mean over seeds.
    pub fn interval(&self) -> Option<Interval> {
        Some(self.resampled(|key| self.mean_total(key))?.map(|mean| self.as_score(mean)))
    }

    /// In points of accuracy, or in percent of the other's perplexity. The two must have the same units.
    pub fn minus(&self, other: &Self) -> Option<Interval> {
        let difference = self.resampled(|key| self.mean_total(key) - other.mean_total(key))?;
        if let Metric::Perplexity(_) = self.metric {
            return Some(difference.map(|bits| 100.0 * (bits.exp2() - 1.0)));
        }
        // No resample shows a difference that the items happen to lack. Up to 3 in n could have one: the rule of three.
        let (mean, least) = (difference.mean, 300.0 / self.count() as f64);
        Some(Interval {
            mean,
            ends: difference.ends.map(|[low, high]| [low.min(mean - least), high.max(mean + least)]),
        })
    }
}

fn grouped<'k>(units: impl Iterator<Item = (&'k Key, Unit)>) -> Vec<(&'k str, Vec<Unit>)> {
    let groups = group_by(units, |(key, _)| &key.0);
    groups.into_iter().map(|group| (group[0].0.0.as_str(), group.into_iter().map(|(_, unit)| unit).collect())).collect()
}
