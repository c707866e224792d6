//! A parser's `config.json`: its encoder's shape, and the labels that its treebank has.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::Path,
};

use anyhow::{Result, ensure};
use espalier_formats::{dataset::Row, run::ModelKind};
use espalier_io::files;
use espalier_syntax::decoding::{Chain, chains_of};
use serde::{Deserialize, Serialize};

use super::EncoderConfig;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Config {
    model_type: ModelKind,
    format_version: u32,
    pub encoder: EncoderConfig,
    pub dependencies: Option<DependencyLabels>,
    pub phrases: Option<PhraseLabels>,
}

/// Each list is sorted, here and in the next.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct DependencyLabels {
    pub tags: Vec<String>,
    pub relations: Vec<String>,
    /// The relations that only a root has.
    pub of_roots: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PhraseLabels {
    pub tags: Vec<String>,
    pub chains: Vec<Chain>,
}

fn sorted<T: Ord>(all: impl Iterator<Item = T>) -> Vec<T> {
    BTreeSet::from_iter(all).into_iter().collect()
}

impl Config {
    const FORMAT_VERSION: u32 = 1;

    /// `rows` are the train split's, and `labels` their dataset's.
    pub fn new(encoder: EncoderConfig, rows: &[Row], labels: &[String]) -> Self {
        let (with_heads, with_phrases) =
            (|| rows.iter().filter(|row| !row.heads.is_empty()), || rows.iter().filter(|row| !row.actions.is_empty()));
        let mut only_of_roots = BTreeMap::<&String, bool>::new();
        for (relation, &head) in with_heads().flat_map(|row| row.relations.iter().zip(&row.heads)) {
            *only_of_roots.entry(relation).or_insert(true) &= head == 0;
        }
        let dependencies = with_heads().next().map(|_| DependencyLabels {
            tags: sorted(with_heads().flat_map(|row| row.tags.clone())),
            relations: only_of_roots.keys().copied().cloned().collect(),
            of_roots: only_of_roots.iter().filter(|(_, only)| **only).map(|(&relation, _)| relation.clone()).collect(),
        });
        let phrases = with_phrases().next().map(|_| PhraseLabels {
            tags: sorted(with_phrases().flat_map(|row| row.preterminals().to_vec())),
            chains: sorted(with_phrases().flat_map(|row| chains_of(&row.actions, labels)).map(|(_, chain)| chain)),
        });
        Self { model_type: ModelKind::Parser, format_version: Self::FORMAT_VERSION, encoder, dependencies, phrases }
    }

    pub fn read(path: &Path) -> Result<Self> {
        let own: Self = files::read_versioned(path, Self::FORMAT_VERSION)?;
        let has_trees = own.dependencies.is_some() || own.phrases.is_some();
        ensure!(has_trees, "{} has neither dependencies nor phrases. Restore it.", path.display());
        own.encoder.check(path).map(|()| own)
    }
}
