//! Which experiments stand for a paper's models. Settings decide that, and never scores.

use std::fmt;

use espalier_corpus::{
    dataset::Split,
    run::{Distances, Length, ModelKind, Planting, Run, Settings, Size, TrainSize},
    tree::Structure,
};
use indicatif::HumanCount;

use crate::report::{
    groups::{Experiment, group_by},
    section,
};

/// One of a paper's models, and how it is scored.
#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Baseline,
    Planted(Structure),
    Searched(ModelKind),
    Unsearched(ModelKind),
    Rnng(Structure),
}

impl fmt::Display for Role {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Baseline => f.write_str("baseline"),
            Self::Rnng(Structure::Constituency) => f.write_str("native trees"),
            Self::Planted(structure) | Self::Rnng(structure) => structure.fmt(f),
            Self::Searched(model) => f.write_str(model.title()),
            Self::Unsearched(model) => write!(f, "{}, no search", model.title()),
        }
    }
}

impl Role {
    pub fn is_searched(self) -> bool {
        matches!(self, Self::Searched(_) | Self::Rnng(_))
    }

    /// In how many settings a run departs from the paper's recipe. `None` if it cannot stand for this model.
    fn departures(self, Run { settings, dataset, .. }: &Run) -> Option<usize> {
        let planting = settings.planting.as_ref().filter(|planting| planting.lambda > 0.0);
        match self {
            Self::Baseline => (settings.model == ModelKind::Tpt && planting.is_none()).then_some(0),
            Self::Searched(model) | Self::Unsearched(model) => {
                (settings.model == model && dataset.structure == Structure::Constituency).then_some(0)
            }
            Self::Rnng(structure) => (settings.model == ModelKind::Rnng && dataset.structure == structure).then_some(0),
            Self::Planted(structure) => {
                planting.filter(|own| own.distances == Distances::Tree && dataset.structure == structure)?;
                let [layers, heads, _] = settings.size.shape();
                Some(
                    settings
                        .flags_unlike(&Settings {
                            planting: Planting::recipe(structure, layers, heads),
                            ..settings.clone()
                        })
                        .len(),
                )
            }
        }
    }
}

/// Experiments that were trained and measured on the same words, with the same settings but for their models.
pub struct Cohort<'a>(Vec<&'a Experiment<'a>>);

fn training(Run { settings, dataset, .. }: &Run) -> impl PartialEq + use<'_> {
    let order = settings.order.filter(|_| settings.model == ModelKind::Rnng);
    let shared = Settings { model: ModelKind::Tpt, seed: 0, planting: None, order, ..settings.clone() };
    (shared, &dataset.tokenizer, dataset.words_hashes.get(&Split::Train), dataset.conversion.leaf_phrases)
}

impl<'a> Cohort<'a> {
    /// One for each table that has any of the roles: the largest and then the fullest. Synthetic ones
    /// count only where there is no other.
    pub fn chosen(tables: &'a [Vec<Experiment<'a>>], roles: &[Role]) -> Vec<Self> {
        let takes_part = |experiment: &&Experiment| {
            let run @ Run { settings, .. } = &experiment.first().run;
            let is_plain =
                settings.init.is_none() && settings.scaffolding.is_none() && settings.context_tokens.is_none();
            is_plain && roles.iter().any(|role| role.departures(run).is_some())
        };
        let rank = |cohort: &Self| {
            let (run, filled) = (cohort.run(), roles.iter().filter(|role| cohort.playing(**role).is_some()).count());
            let read = run.finished.as_ref().map(|finished| finished.steps * run.settings.batch_size);
            (cohort.0.len() > 1, run.settings.size == Size::Base, filled, read)
        };
        let best = |table: &'a Vec<Experiment<'a>>| {
            group_by(table.iter().filter(takes_part), |one| training(&one.first().run))
                .into_iter()
                .map(Self)
                .max_by_key(rank)
        };
        let (synthetic, real): (Vec<_>, Vec<_>) =
            tables.iter().filter_map(best).partition(|cohort| cohort.run().dataset.synthetic);
        if real.is_empty() { synthetic } else { real }
    }

    pub fn playing(&self, role: Role) -> Option<&'a Experiment<'a>> {
        let candidates = self.0.iter().filter_map(|&one| Some((role.departures(&one.first().run)?, one)));
        candidates.min_by_key(|(departures, one)| (*departures, std::cmp::Reverse(one.runs.len()))).map(|(_, one)| one)
    }

    pub fn run(&self) -> &'a Run {
        &self.0[0].first().run
    }

    pub fn language(&self) -> Option<&str> {
        self.0.iter().find_map(|experiment| experiment.first().language.as_deref())
    }

    pub fn corpus(&self) -> String {
        let dataset = &self.run().dataset;
        dataset.corpus.clone() + section::mark(dataset.synthetic)
    }

    /// Its size and all that it was trained on.
    pub fn scale(&self) -> String {
        let Run { settings, dataset, .. } = self.run();
        let counted = |TrainSize { sentences, words }| {
            format!("{} words in {} sentences", HumanCount(words as u64), HumanCount(sentences as u64))
        };
        let length = match settings.length {
            Length::Epochs(epochs) => format!("{epochs} epoch(s)"),
            Length::Steps(steps) => format!("{steps} step(s)"),
        };
        format!(
            "{}, {length} on {}",
            settings.size,
            dataset.train_size().map_or("a dataset that has moved".to_owned(), counted)
        )
    }

    /// Whether it is smaller than `base`, or has a tenth of the paper's data, or under half of its epochs.
    pub fn is_far_below(&self, has_enough: fn(TrainSize) -> bool, epochs: usize) -> bool {
        let Run { settings, dataset, finished, .. } = self.run();
        let read = finished.as_ref().map_or(0, |finished| finished.steps * settings.batch_size);
        settings.size != Size::Base
            || dataset.train_size().is_some_and(|size| !has_enough(size) || 2 * read < epochs * size.sentences)
    }
}
