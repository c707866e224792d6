//! Stored scores. Each has a folder under `eval/`, with a `result.json` and Parquet tables.

use std::{collections::BTreeMap, path::Path};

use anyhow::Result;
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use super::Planting;
use crate::{dataset::Split, files};

pub const EVAL_FOLDER: &str = "eval";
pub const ATTENTION_MAPS_FILE: &str = "maps.parquet";
pub const WORDS_FILE: &str = "words.parquet";
pub const ITEMS_FILE: &str = "items.parquet";
pub const REGIONS_FILE: &str = "regions.parquet";
const RESULT_FILE: &str = "result.json";

/// Raise it when a change to scoring can change a number: stored scores are then computed again.
pub const SCORER_VERSION: u32 = 1;

pub trait Measure: Serialize + DeserializeOwned {
    /// How the names of its folders start.
    const NAME: &str;
    /// The files of its tables.
    const TABLES: &[&str];
}

/// What a score was computed from, and how.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Basis {
    pub model_hash: String,
    /// Of the dataset or the suites.
    pub data_hash: String,
    pub split: Option<Split>,
    pub scoring: Scoring,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Scoring {
    pub start_token: bool,
}

impl Default for Scoring {
    fn default() -> Self {
        Self { start_token: true }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Stored<M> {
    pub format_version: u32,
    pub scorer_version: u32,
    pub basis: Basis,
    pub result: M,
}

impl<M: Measure> Stored<M> {
    const FORMAT_VERSION: u32 = 1;

    pub fn new(basis: Basis, result: M) -> Self {
        Self { format_version: Self::FORMAT_VERSION, scorer_version: SCORER_VERSION, basis, result }
    }

    pub fn read(folder: &Path) -> Result<Self> {
        files::read_versioned(&folder.join(RESULT_FILE), Self::FORMAT_VERSION)
    }

    pub fn write(&self, folder: &Path) -> Result<()> {
        files::write_json(&folder.join(RESULT_FILE), self)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Perplexity {
    pub perplexity: f64,
    pub words: usize,
    pub words_hash: String,
    /// From 0 to 1: the words that have an unknown token.
    pub unknown_share: f64,
    /// Given where some word is unknown, since perplexities then compare only under one vocabulary.
    pub vocabulary_hash: Option<String>,
    pub sentences: usize,
    /// Sentences that outgrew the model's context.
    pub skipped_sentences: usize,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Attention {
    pub attention_loss: f64,
    /// The recipe that was measured, always against the tree's distances.
    pub planting: Planting,
}

/// Accuracies are in percent.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SyntaxGym {
    /// Null if only suites that the score leaves out were given.
    pub score: Option<f64>,
    pub scored_suites: usize,
    pub circuits: BTreeMap<String, f64>,
    pub suites: BTreeMap<String, f64>,
    /// For suites with several predictions, the accuracy of each after the first.
    pub further_predictions: BTreeMap<String, Vec<f64>>,
    pub synthetic: bool,
}

impl Measure for Perplexity {
    const NAME: &str = "perplexity";
    const TABLES: &[&str] = &[WORDS_FILE];
}

impl Measure for Attention {
    const NAME: &str = "attention";
    const TABLES: &[&str] = &[ATTENTION_MAPS_FILE];
}

impl Measure for SyntaxGym {
    const NAME: &str = "syntaxgym";
    const TABLES: &[&str] = &[ITEMS_FILE, REGIONS_FILE];
}
