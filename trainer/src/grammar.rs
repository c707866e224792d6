//! What a model of words and trees can say: its order, labels and tokens, and the trees that it learned from.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use espalier_formats::{
    dataset::{Columns, Manifest, Row},
    tokenize::{Tokenizer, Tokens},
};
use espalier_syntax::{
    transitions::{Action, Order, TransitionSystem},
    tree::{ConversionOptions, Structure, actions::Limits, binary},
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
        let (learnt, remedy) = if order == Order::ArcStandard {
            ("dependency trees as they are", "from CoNLL-U with the structure dependency")
        } else {
            ("phrase structure", "with a conversion such as flat-pos, or from brackets with constituency")
        };
        let unsuited =
            || format!("this model learns {learnt}, and the dataset's structure is {structure}. Build it {remedy}.");
        ensure!(order.can_spell(structure), unsuited());
        let (labels, limits) = match order.system().own_labels() {
            Some(own) => (own.iter().map(ToString::to_string).collect(), Limits::default()),
            None => {
                let limits = manifest.search_limits.with_context(unsuited)?;
                let labels = manifest.labels.iter().take(manifest.train_labels).cloned().collect();
                (labels, if order == Order::InOrder { limits.in_order } else { limits.top_down })
            }
        };
        Ok(Self { order, labels, limits, structure, conversion: manifest.settings.conversion })
    }

    /// With the labels 0 and 1, unless the order has its own.
    #[cfg(test)]
    pub fn tiny(order: Order, max_open: usize, max_opens_in_a_row: usize) -> Self {
        Self {
            order,
            labels: order.system().own_labels().unwrap_or(&["0", "1"]).iter().map(ToString::to_string).collect(),
            limits: Limits { max_open, max_opens_in_a_row },
            structure: if order == Order::ArcStandard { Structure::Dependency } else { Structure::Constituency },
            conversion: Default::default(),
        }
    }

    /// `path` is where it was read.
    pub fn check(&self, path: &Path) -> Result<()> {
        if let Some(own) = self.order.system().own_labels() {
            ensure!(self.labels == own, "{} needs the labels {}. Restore the file.", path.display(), own.join(", "));
            return Ok(());
        }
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

    pub fn trees(&self, dataset_labels: &[String]) -> Trees {
        let own = |label| self.labels.iter().position(|own| own == label).map(|index| index as i32);
        match self.order {
            Order::TopDown | Order::InOrder => Trees::Labelled(dataset_labels.iter().map(own).collect()),
            Order::ArcStandard => Trees::Heads,
            Order::Attachments => Trees::Binary,
        }
    }
}

/// From a dataset's trees to a model's.
#[derive(Clone)]
pub enum Trees {
    /// With the model's index of each of the dataset's labels.
    Labelled(Vec<Option<i32>>),
    Binary,
    Heads,
}

impl Trees {
    /// `None` if the tree has a label that the model lacks.
    pub fn of(&self, row: &Row) -> Option<Vec<i32>> {
        match self {
            Self::Labelled(own) => {
                row.actions.iter().map(|&step| usize::try_from(step).map_or(Some(step), |label| own[label])).collect()
            }
            Self::Binary => {
                Some(binary::bracketed(row.forks().iter().map(|fork| (fork.start, fork.end)), row.tokens.word_count()))
            }
            Self::Heads => Some(row.heads.iter().map(|&head| head.into()).collect()),
        }
    }
}

/// From a dataset's rows to the actions that a model learns.
#[derive(Clone)]
pub struct Oracle {
    pub system: &'static dyn TransitionSystem,
    pub vocabulary: Vocabulary,
    trees: Trees,
}

impl Oracle {
    pub fn new(grammar: &Grammar, vocabulary: Vocabulary, dataset_labels: &[String]) -> Self {
        Self { system: grammar.order.system(), vocabulary, trees: grammar.trees(dataset_labels) }
    }

    pub fn columns(&self) -> Columns {
        if matches!(self.trees, Trees::Heads) { Columns::Heads } else { Columns::Actions }
    }

    /// Whether the model has every label of the row's tree.
    pub fn covers(&self, row: &Row) -> bool {
        let Trees::Labelled(own) = &self.trees else { return true };
        row.actions.iter().all(|&step| usize::try_from(step).ok().is_none_or(|label| own[label].is_some()))
    }

    pub fn actions(&self, row: &Row) -> Option<Vec<Action>> {
        Some(self.system.actions_of(&self.trees.of(row)?, &self.vocabulary.words(&row.tokens)))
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

    /// Each row's.
    pub fn ids(&self) -> Vec<u32> {
        (0..).filter(|id| !self.left_out.contains(id)).take(self.size).collect()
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
