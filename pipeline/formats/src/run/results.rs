//! Stored scores. Each has a folder under `eval/`, with a `result.json` and Parquet tables.

use std::{
    fs::File,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use espalier_io::{checksums::Checksums, files};
use parquet::file::metadata::ParquetMetaDataReader;
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use super::{Planting, Scoring, settings::is_default};
use crate::dataset::Split;

pub const EVAL_FOLDER: &str = "eval";
pub const ATTENTION_MAPS_FILE: &str = "maps.parquet";
pub const WORDS_FILE: &str = "words.parquet";
pub const ITEMS_FILE: &str = "items.parquet";
pub const REGIONS_FILE: &str = "regions.parquet";
pub const PAIRS_FILE: &str = "pairs.parquet";
pub const PARSES_FILE: &str = "parses.parquet";
pub const DRAWN_TREES_FILE: &str = "trees.parquet";
const RESULT_FILE: &str = "result.json";

/// Raise it when a change to scoring can change a number: stored scores are then computed again.
pub const SCORER_VERSION: u32 = 3;

pub trait Measure: Serialize + DeserializeOwned {
    /// How the names of its folders start.
    const NAME: &str;

    /// The files of its tables.
    fn tables(&self) -> &'static [&'static str];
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

/// The time that the words' surprisals took, without loading the model or reading the data.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Cost {
    pub seconds: f64,
    pub words: usize,
    pub hardware: String,
}

impl Cost {
    pub fn milliseconds_a_word(&self) -> f64 {
        1000.0 * self.seconds / self.words.max(1) as f64
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Stored<M> {
    pub format_version: u32,
    pub scorer_version: u32,
    pub basis: Basis,
    pub result: M,
    /// Not given for a measure that scores no words, or by an earlier release.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cost: Option<Cost>,
    /// Given for a model from the hub.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub commit: Option<String>,
    /// Where it was read, beside its tables.
    #[serde(skip)]
    pub folder: PathBuf,
}

impl<M: Measure> Stored<M> {
    const FORMAT_VERSION: u32 = 1;

    pub fn new(basis: Basis, result: M, cost: Option<Cost>, commit: Option<String>) -> Self {
        Self {
            format_version: Self::FORMAT_VERSION,
            scorer_version: SCORER_VERSION,
            basis,
            result,
            cost,
            commit,
            folder: PathBuf::new(),
        }
    }

    /// Whether this scorer would give the same. Version 2 changed only how text is split into words, and 3 only searches in bf16.
    pub fn is_current(&self) -> bool {
        let Scoring { split_words, search, precision, .. } = &self.basis.scoring;
        let last_change = if search.is_some() && precision.is_some() { 3 } else { 1 + u32::from(*split_words) };
        (last_change..=SCORER_VERSION).contains(&self.scorer_version)
    }

    pub fn read(folder: &Path) -> Result<Self> {
        let stored = files::read_versioned(&folder.join(RESULT_FILE), Self::FORMAT_VERSION)?;
        Checksums::verify_file(&folder.join(RESULT_FILE))?;
        Ok(Self { folder: folder.to_owned(), ..stored })
    }

    /// A model's, and an error for each that is damaged.
    pub fn all_in(model_folder: &Path, model_hash: &str) -> Result<Vec<Result<Self>>> {
        let folder = model_folder.join(EVAL_FOLDER);
        let folders = if folder.exists() { files::list(&folder)? } else { Vec::new() };
        let all =
            folders.iter().filter(|folder| files::name_of(folder).starts_with(M::NAME)).map(|one| Self::read(one));
        Ok(all.filter(|read| !read.as_ref().is_ok_and(|stored| stored.basis.model_hash != model_hash)).collect())
    }

    /// Without a checksum, a table's footer still shows that it was cut short.
    pub fn check_tables(&self) -> Result<()> {
        for path in self.result.tables().iter().map(|table| self.folder.join(table)) {
            Checksums::verify_file(&path)?;
            let footer = File::open(&path)
                .map_err(Into::into)
                .and_then(|file| ParquetMetaDataReader::new().parse_and_finish(&file));
            footer.with_context(|| format!("{} is damaged", path.display()))?;
        }
        Ok(())
    }

    /// Its tables must be written already.
    pub fn write(&self, folder: &Path) -> Result<()> {
        files::write_json(&folder.join(RESULT_FILE), self)?;
        Checksums::of(folder, &[])?.write(folder)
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
    /// Given where the model gives trees, and the dataset has that kind of tree.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub parsing: Option<Parsing>,
    /// Given with proposals or particles.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub bounds: Option<Bounds>,
}

/// What parts of the trees that were found give for the same words.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Bounds {
    /// The search's trees alone, and the proposals alone, where there are both.
    pub search: Option<f64>,
    pub proposals: Option<f64>,
    /// All, with half as many proposals and particles.
    pub halved: Option<f64>,
}

/// A model's trees against the treebank's.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Parsing {
    /// Given for phrase structures.
    #[serde(flatten)]
    pub brackets: Option<BracketScores>,
    /// Given for dependency trees: the words with the right head, in percent.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub uas: Option<f64>,
    /// From 0 to 1: sentences whose treebank tree alone is more probable than all that the search finished.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub search_error_share: Option<f64>,
    /// For each word, of the words and the treebank's tree together. Null if the model can give no tree at all.
    pub joint_perplexity: Option<f64>,
    /// Sentences with a label that training never had. The joint perplexity leaves them out.
    pub unseen_label_sentences: usize,
}

/// In percent.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct BracketScores {
    pub f1: f64,
    pub precision: f64,
    pub recall: f64,
    /// Whether they are against the treebank's trees made binary, with no labels.
    #[serde(default, skip_serializing_if = "is_default")]
    pub unlabelled: bool,
}

impl BracketScores {
    pub fn name(&self) -> &'static str {
        if self.unlabelled { "unlabelled F1" } else { "bracket F1" }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Attention {
    pub attention_loss: f64,
    /// The recipe that was measured, always against the tree's distances.
    pub planting: Planting,
}

/// Every head's attention against a treebank's trees.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Probe {
    pub corpus: String,
    pub structure: String,
    /// By layer, and then by head.
    pub heads: Vec<ProbedHead>,
    /// In percent: how often the previous word is a nearest one in the tree.
    pub previous_word_nearest: f64,
    /// Those that the two percentages are of: each has two words or more before it.
    pub words: usize,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ProbedHead {
    pub layer: usize,
    pub head: usize,
    /// From the teacher, in nats.
    pub kl: f64,
    /// In percent: how often the earlier word that it attends to most is a nearest one in the tree.
    pub nearest: f64,
    pub planted: bool,
}

impl Measure for Probe {
    const NAME: &str = "probe";

    fn tables(&self) -> &'static [&'static str] {
        &[]
    }
}

impl Measure for Perplexity {
    const NAME: &str = "perplexity";

    fn tables(&self) -> &'static [&'static str] {
        if self.parsing.is_some() { &[WORDS_FILE, PARSES_FILE, DRAWN_TREES_FILE] } else { &[WORDS_FILE] }
    }
}

impl Measure for Attention {
    const NAME: &str = "attention";

    fn tables(&self) -> &'static [&'static str] {
        &[ATTENTION_MAPS_FILE]
    }
}
