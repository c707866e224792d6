//! What a model of words and trees can say: its order, labels and tokens, and the trees that it learned from.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use espalier_formats::{
    dataset::{Columns, Manifest, Row},
    tokenize::{Tokenizer, Tokens},
};
use espalier_syntax::{
    transitions::{Action, Order, TransitionSystem},
    tree::{ConversionOptions, Structure, actions::Limits},
};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Grammar {
    pub order: Order,
    pub labels: Vec<String>,
    /// The least that lets a search reach every training tree.
    #[serde(flatten)]
    pub limits: Limits,
    pub structure: Structure,
    #[serde(flatten)]
    pub conversion: ConversionOptions,
}

impl Grammar {
    pub fn of_dataset(manifest: &Manifest, order: Order) -> Result<Self> {
        let structure = manifest.settings.structure;
        let limits = manifest.search_limits.with_context(|| {
            format!(
                "this model learns phrase structure, and the dataset's structure is {structure}. \
                 Build it with a conversion such as flat-pos, or from brackets with constituency."
            )
        })?;
        Ok(Self {
            order,
            labels: manifest.labels.iter().take(manifest.train_labels).cloned().collect(),
            limits: if order == Order::InOrder { limits.in_order } else { limits.top_down },
            structure,
            conversion: manifest.settings.conversion,
        })
    }

    /// `path` is where it was read.
    pub fn check(&self, path: &Path) -> Result<()> {
        ensure!(
            !self.labels.is_empty() && self.limits.max_open > 0 && self.limits.max_opens_in_a_row > 0,
            "{} needs a label, and limits of 1 or more. Restore the file.",
            path.display()
        );
        Ok(())
    }

    /// That of a model which goes on from `earlier` to learn this one.
    pub fn after(self, earlier: &Self) -> Result<Self> {
        ensure!(self.order == earlier.order, "its order is {}. Leave out --order.", earlier.order);
        let new = self.labels.iter().find(|label| !earlier.labels.contains(label));
        ensure!(
            new.is_none(),
            "it lacks the dataset's label {}. Train without --init.",
            new.map_or("", String::as_str)
        );
        let limits = Limits {
            max_open: self.limits.max_open.max(earlier.limits.max_open),
            max_opens_in_a_row: self.limits.max_opens_in_a_row.max(earlier.limits.max_opens_in_a_row),
        };
        Ok(Self { labels: earlier.labels.clone(), limits, ..self })
    }

    /// Whether the dataset's trees are of the kind that the model gives.
    pub fn has_trees_of(&self, manifest: &Manifest) -> bool {
        let settings = &manifest.settings;
        (self.structure, self.conversion.leaf_phrases) == (settings.structure, settings.conversion.leaf_phrases)
    }

    pub fn relabelling(&self, dataset_labels: &[String]) -> Relabelling {
        let own = |label| self.labels.iter().position(|own| own == label).map(|index| index as i32);
        Relabelling(dataset_labels.iter().map(own).collect())
    }
}

/// From a dataset's labels to a model's.
#[derive(Clone)]
pub struct Relabelling(Vec<Option<i32>>);

impl Relabelling {
    /// `None` if the tree has a label that the model lacks.
    pub fn apply(&self, tree: &[i32]) -> Option<Vec<i32>> {
        tree.iter().map(|&step| usize::try_from(step).map_or(Some(step), |label| self.0[label])).collect()
    }
}

/// From a dataset's rows to the actions that a model learns.
#[derive(Clone)]
pub struct Oracle {
    pub system: &'static dyn TransitionSystem,
    pub vocabulary: Vocabulary,
    relabelling: Relabelling,
}

impl Oracle {
    pub const COLUMNS: Columns = Columns::Actions;

    pub fn new(grammar: &Grammar, vocabulary: Vocabulary, dataset_labels: &[String]) -> Self {
        Self { system: grammar.order.system(), vocabulary, relabelling: grammar.relabelling(dataset_labels) }
    }

    /// Whether the model has every label of the row's tree.
    pub fn covers(&self, row: &Row) -> bool {
        row.actions
            .iter()
            .all(|&step| usize::try_from(step).ok().is_none_or(|label| self.relabelling.0[label].is_some()))
    }

    pub fn actions(&self, row: &Row) -> Option<Vec<Action>> {
        Some(self.system.actions_of(&self.relabelling.apply(&row.actions)?, &self.vocabulary.words(&row.tokens)))
    }
}

/// A tokenizer's ids as rows of an embedding.
#[derive(Clone)]
pub struct Vocabulary {
    left_out: Vec<u32>,
    pub size: usize,
}

impl Vocabulary {
    pub fn whole(tokenizer: &Tokenizer) -> Self {
        Self { left_out: Vec::new(), size: tokenizer.vocabulary_size() }
    }

    /// Without the start and the end, which an RNNG does not have.
    pub fn new(tokenizer: &Tokenizer) -> Self {
        let mut left_out = vec![tokenizer.start_id, tokenizer.end_id];
        left_out.dedup();
        left_out.retain(|&id| Some(id) != tokenizer.unknown_id);
        Self { size: tokenizer.vocabulary_size() - left_out.len(), left_out }
    }

    pub fn covers(&self, tokens: &Tokens) -> bool {
        !tokens
            .of_words()
            .iter()
            .any(|id| self.left_out.contains(id) || *id as usize >= self.size + self.left_out.len())
    }

    /// Their rows of the embedding.
    pub fn rows(&self, ids: &[u32]) -> impl Iterator<Item = usize> {
        ids.iter().map(|&id| id as usize - self.left_out.iter().filter(|&&other| other < id).count())
    }

    /// The rows of each word's tokens.
    pub fn words(&self, tokens: &Tokens) -> Vec<Vec<usize>> {
        (1..=tokens.word_count()).map(|position| self.rows(&tokens.ids[tokens.span(position)]).collect()).collect()
    }
}
