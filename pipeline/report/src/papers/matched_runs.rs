//! Which experiments stand for a paper's models. Settings decide that, and never scores.

use std::fmt;

use espalier_formats::{
    dataset::Split,
    run::{Composition, Design, Distances, Length, ModelKind, Preset, Run, Settings, Size, TrainSize},
};
use espalier_syntax::{transitions::Order, tree::Structure};

use super::counted;
use crate::{
    groups::{Experiment, group_by, recipes},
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

    fn suits(self, Run { settings, dataset, .. }: &Run) -> bool {
        let planting = settings.planting.as_ref().filter(|planting| planting.lambda > 0.0);
        match self {
            Self::Baseline => settings.planting.is_some() && planting.is_none(),
            Self::Planted(structure) => {
                let has_the_trees = dataset.structure == structure && dataset.own_distances.is_none();
                planting.is_some_and(|own| own.distances == Distances::Tree) && has_the_trees
            }
            Self::Searched(model) | Self::Unsearched(model) => {
                settings.model == model && dataset.structure == Structure::Constituency
            }
            Self::Rnng(structure) => settings.model == ModelKind::Rnng && dataset.structure == structure,
        }
    }
}

/// The flags in which a planted run departs from its recipe, and how far its lambda is from the recipe's.
pub fn departures(run @ Run { settings, .. }: &Run) -> (Vec<String>, f64) {
    let own = settings.planting.as_ref().filter(|own| own.lambda > 0.0);
    let Some((own, [recipe, _])) = own.zip(recipes(run)) else {
        return Default::default();
    };
    let distance = (own.lambda / recipe.lambda).ln().abs();
    (settings.flags_unlike(&Settings { planting: Some(recipe), ..settings.clone() }), distance)
}

/// What a paper trained on.
pub struct Scale {
    pub text: &'static str,
    pub epochs: usize,
    /// Whether a train split has a tenth of the paper's.
    pub has_enough: fn(TrainSize) -> bool,
}

/// Experiments that were trained and measured on the same words, with the same settings but for their models.
pub struct MatchedRuns<'a>(Vec<&'a Experiment<'a>>);

fn training(Run { settings, dataset, .. }: &Run) -> impl PartialEq + use<'_> {
    let order = settings.order.filter(|_| settings.model == ModelKind::Rnng);
    (
        Settings { model: ModelKind::Tpt, seed: 0, planting: None, order, ..settings.as_asked() },
        &dataset.tokenizer,
        dataset.conversion.leaf_phrases,
    )
}

impl<'a> MatchedRuns<'a> {
    /// The best of each table, so that a trial run changes no verdict: all at the paper's scale if there is one, and
    /// else all with the settings of the very best.
    pub fn chosen(tables: &'a [Vec<Experiment<'a>>], roles: &[Role], scale: &Scale) -> Vec<Self> {
        let takes_part = |experiment: &&Experiment| {
            let run @ Run { settings, .. } = &experiment.first().run;
            let is_plain =
                settings.init.is_none() && settings.scaffolding.is_none() && settings.context_tokens.is_none();
            is_plain && settings.treereg.is_none() && roles.iter().any(|role| role.suits(run))
        };
        let standing =
            |matched: &Self| (!matched.run().dataset.synthetic, matched.0.len() > 1 && !matched.is_far_below(scale));
        let rank = |matched: &Self| {
            let filled = roles.iter().filter(|role| matched.playing(**role).is_some()).count();
            (
                standing(matched),
                filled,
                matched.variants().is_empty(),
                matched.run().settings.size == Size::Base,
                matched.sentences_read(),
            )
        };
        let of_table = |table: &'a Vec<Experiment<'a>>| {
            let key = |one: &&'a Experiment<'a>| {
                (training(&one.first().run), one.first().run.dataset.words_hashes.get(&Split::Train))
            };
            group_by(table.iter().filter(takes_part), key).into_iter().map(Self).max_by_key(rank)
        };
        let mut matched_sets: Vec<Self> = tables.iter().filter_map(of_table).collect();
        if let Some((expected, best)) =
            matched_sets.iter().max_by_key(|matched| rank(matched)).map(|best| (standing(best), best.run()))
        {
            matched_sets.retain(|matched| {
                standing(matched) == expected && (expected.1 || training(matched.run()) == training(best))
            });
        }
        matched_sets
    }

    pub fn playing(&self, role: Role) -> Option<&'a Experiment<'a>> {
        self.0.iter().copied().filter(|one| role.suits(&one.first().run)).min_by_key(|one| {
            let (flags, distance) = departures(&one.first().run);
            (flags.len(), distance.to_bits(), std::cmp::Reverse(one.runs.len()))
        })
    }

    /// What neither paper's models had.
    fn variants(&self) -> String {
        let Run { settings, dataset, .. } = self.run();
        let variants = [
            (settings.preset == Preset::Modern, ", modern"),
            (
                settings.preset == Preset::Paper && (settings.design.is_some() || settings.rnng_width.is_some()),
                ", in another shape",
            ),
            (settings.order == Some(Order::InOrder), ", in-order"),
            (settings.composition == Composition::Attention, ", with attention composition"),
            (dataset.conversion.leaf_phrases, ", with leaf phrases"),
        ];
        variants.into_iter().filter_map(|(holds, text)| holds.then_some(text)).collect()
    }

    fn sentences_read(&self) -> usize {
        self.run().finished.as_ref().map_or(0, |finished| finished.steps * self.run().settings.batch_size)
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
        let sized = |TrainSize { sentences, words }| {
            format!("{} in {}", counted(words, "word"), counted(sentences, "sentence"))
        };
        let length = match settings.length {
            Length::Epochs(epochs) => counted(epochs, "epoch"),
            Length::Steps(steps) => counted(steps, "step"),
        };
        let data = dataset.train_size().map_or("a dataset that has moved".to_owned(), sized);
        format!("{}{}, {length} at lr {} on {data}", settings.size, self.variants(), settings.lr)
    }

    /// Whether it is smaller than `base`, or has under a tenth of the paper's data or half of its epochs.
    pub fn is_far_below(&self, paper: &Scale) -> bool {
        let is_short =
            |size: TrainSize| !(paper.has_enough)(size) || 2 * self.sentences_read() < paper.epochs * size.sentences;
        let Settings { size, design, .. } = self.run().settings;
        let is_narrow = design.is_some_and(|design| design.width < Design::gpt2(Size::Base).width);
        size < Size::Base || is_narrow || self.run().dataset.train_size().is_some_and(is_short)
    }
}
