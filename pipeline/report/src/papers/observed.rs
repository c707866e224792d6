//! An experiment's results on one of the papers' measures.

use espalier_formats::{
    dataset::Split,
    run::{Parsing, Scoring, Stored},
};

use super::counted;
use crate::{
    groups::{Experiment, group_by},
    items::{self, Group},
    runs::RunFolder,
    scores::Spread,
    sentences,
    tally::Tally,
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

impl Metric {
    fn takes(self, group: &Group) -> bool {
        match self {
            Self::Circuit { name, of_all } => group.category.as_deref() == Some(name) && (of_all || group.counts),
            _ => group.counts,
        }
    }
}

/// One experiment, scored in one way.
#[derive(Clone)]
pub struct Observed<'a> {
    metric: Metric,
    /// Of the suites. The dataset's differs between structures, whose sentences are the same.
    data_hash: Option<&'a str>,
    pub scoring: &'a Scoring,
    pub runs: Vec<&'a RunFolder>,
    pub tally: Tally,
}

impl<'a> Observed<'a> {
    /// Every way of scoring that the papers would take, with the fullest first.
    pub fn all(experiment: &Experiment<'a>, is_searched: bool, metric: Metric) -> Vec<Self> {
        let suits = |scoring: &Scoring| scoring.is_plain() && scoring.estimate().is_some() == is_searched;
        let observed = |data_hash, scoring, tally: Tally| {
            let is_in = |folder: &&RunFolder| tally.seeds.iter().any(|(seed, _)| *seed == folder.run.settings.seed);
            Self { metric, data_hash, scoring, runs: experiment.runs.iter().copied().filter(is_in).collect(), tally }
        };
        let mut all: Vec<Self> = if let Metric::Perplexity(split) = metric {
            let mut seeds = experiment.seeds(|folder| &folder.perplexities);
            seeds.retain(|(_, stored)| stored.basis.split == Some(split) && suits(&stored.basis.scoring));
            let ways = group_by(seeds, |(_, stored)| &stored.basis.scoring).into_iter();
            ways.filter_map(|seeds| Some(observed(None, &seeds[0].1.basis.scoring, sentences::of_perplexity(&seeds)?)))
                .collect()
        } else {
            let mut seeds = experiment.seeds(|folder| &folder.verdicts);
            seeds.retain(|(_, one)| one.ties.is_none() && !one.is_own_suite && suits(&one.basis.scoring));
            let ways = group_by(seeds, |(_, one)| one.way()).into_iter();
            ways.filter_map(|seeds| {
                let (data_hash, scoring) = seeds[0].1.way();
                Some(observed(Some(data_hash), scoring, items::tally(&seeds, |group, _| metric.takes(group))?))
            })
            .collect()
        };
        all.sort_by_key(|one| {
            std::cmp::Reverse((one.runs.len(), one.tally.count(), one.scoring.estimate(), one.scoring.split_words))
        });
        all
    }

    pub fn suites(&self) -> Vec<&str> {
        self.tally.groups().into_iter().filter(|suite| !suite.is_empty()).collect()
    }

    /// What it covers.
    pub fn extent(&self) -> String {
        match self.metric {
            Metric::Perplexity(split) => counted(self.tally.count(), &format!("{split} sentence")),
            _ => format!("{} of {}", counted(self.tally.count(), "item"), counted(self.suites().len(), "suite")),
        }
    }

    /// Each on the units that all have. `None` if they were scored on other data, or by different searches.
    pub fn on_shared_units(all: &[&Self]) -> Option<Vec<Self>> {
        let ways = group_by(all, |one| (one.data_hash, one.scoring.split_words)).len();
        let searches = group_by(all.iter().filter_map(|one| one.scoring.estimate()), |search| *search).len();
        (ways == 1 && searches <= 1).then_some(())?;
        let tallies = Tally::on_shared_units(&Vec::from_iter(all.iter().map(|one| &one.tally)))?;
        Some(all.iter().zip(tallies).map(|(&one, tally)| Self { runs: one.runs.clone(), tally, ..*one }).collect())
    }

    /// Over the seeds, of something that came from the same search.
    pub fn of_parsing(&self, number: fn(&Parsing) -> Option<f64>) -> Option<Spread> {
        let of_seed = |folder: &&RunFolder| {
            let is_own = |stored: &&Stored<_>| {
                stored.basis.split.map(Metric::Perplexity) == Some(self.metric) && stored.basis.scoring == *self.scoring
            };
            number(folder.perplexities.iter().find(is_own)?.result.parsing.as_ref()?)
        };
        Spread::of(&Vec::from_iter(self.runs.iter().filter_map(of_seed)))
    }

    /// Its search, if it had one.
    pub fn search_note(&self) -> Option<String> {
        let search = self.scoring.estimate()?;
        Some(if let Metric::Perplexity(_) = self.metric { search.perplexity_label() } else { search.to_string() })
    }
}
