//! Stored scores. Each has a folder under `eval/`, with a `result.json` and Parquet tables.

use std::{
    fmt,
    fs::File,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use espalier_io::{checksums::Checksums, files};
use parquet::file::metadata::ParquetMetaDataReader;
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use super::{ModelKind, Planting};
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
pub const SCORER_VERSION: u32 = 2;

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

/// A field added later must be skipped when it has the earlier behaviour's value, so that stored scores stay found.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Scoring {
    pub start_token: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub search: Option<Search>,
    /// The size of the seeded sample that was asked for, unless it takes in everything.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sample: Option<usize>,
    /// Whether the words of suites or pairs were split as the model's treebank splits them.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub split_words: bool,
    /// Whether a model of words and trees read the words alone.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub no_search: bool,
    /// Given where a document's sentences shared a context: the most tokens in one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub context_tokens: Option<usize>,
    /// Given where the layers' products were not in f32.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub precision: Option<ReducedPrecision>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ReducedPrecision {
    Bf16,
}

impl fmt::Display for ReducedPrecision {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("bf16")
    }
}

/// The settings of a word-synchronous beam search.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Search {
    pub beam: usize,
    pub word_beam: usize,
    pub fast_track: usize,
    /// Null for the model's own limit, as is the next.
    pub max_open: Option<usize>,
    pub max_opens_in_a_row: Option<usize>,
    pub renormalize: bool,
}

/// Kando et al.'s.
impl Search {
    /// Each model has its paper's: Kando et al.'s, or Qian et al.'s.
    pub fn usual(model: ModelKind) -> Self {
        Self { fast_track: if model == ModelKind::Rnng { 1 } else { 5 }, ..Self::default() }
    }
}

impl Default for Search {
    fn default() -> Self {
        Self { beam: 100, word_beam: 10, fast_track: 1, max_open: None, max_opens_in_a_row: None, renormalize: false }
    }
}

impl fmt::Display for Search {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "beam {} / {} / {}", self.beam, self.word_beam, self.fast_track)?;
        self.max_open.iter().try_for_each(|limit| write!(f, ", at most {limit} open"))?;
        self.max_opens_in_a_row.iter().try_for_each(|limit| write!(f, ", at most {limit} opened in a row"))?;
        f.write_str(if self.renormalize { ", renormalized" } else { "" })
    }
}

impl Search {
    /// What a perplexity from it is. Renormalizing tells the model that a word follows, so that bounds nothing.
    pub fn perplexity_label(&self) -> String {
        format!("{}, {self}", if self.renormalize { "searched" } else { "upper bound" })
    }
}

impl Scoring {
    /// Whether it is as the papers score: single sentences from their start, in f32, and with no renormalizing.
    pub fn is_plain(&self) -> bool {
        let is_renormalized = self.search.is_some_and(|search| search.renormalize);
        self.start_token && self.context_tokens.is_none() && self.precision.is_none() && !is_renormalized
    }

    /// How a perplexity was found, unless it is the exact one of single sentences under a model of words.
    pub fn perplexity_label(&self) -> Option<String> {
        let in_documents = self.context_tokens.map(|tokens| format!("in documents, up to {tokens} tokens at a time"));
        let way =
            self.search.map(|search| search.perplexity_label()).or_else(|| self.no_search_note()).or(in_documents);
        way.into_iter().chain(self.precision_note()).reduce(|way, precision| format!("{way}; {precision}"))
    }

    pub fn precision_note(&self) -> Option<String> {
        self.precision.map(|precision| format!("in {precision}"))
    }

    fn no_search_note(&self) -> Option<String> {
        self.no_search.then(|| "no search".to_owned())
    }

    /// What must be said beside a score on suites or pairs.
    pub fn notes(&self, sampled_items: Option<usize>, unknown_share: f64) -> impl Iterator<Item = String> + use<> {
        let unknown = 100.0 * unknown_share;
        [
            self.search.map(|search| search.to_string()),
            self.no_search_note(),
            self.precision_note(),
            sampled_items.map(|items| format!("a sample of {items} items")),
            self.split_words.then(|| "words split as in treebanks".to_owned()),
            (unknown > 0.0).then(|| format!("{unknown:.1}% of the words unknown")),
        ]
        .into_iter()
        .flatten()
    }
}

impl Default for Scoring {
    fn default() -> Self {
        Self {
            start_token: true,
            search: None,
            sample: None,
            split_words: false,
            no_search: false,
            context_tokens: None,
            precision: None,
        }
    }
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

    /// Whether this scorer would give the same. Version 2 changed only how text is split into words.
    pub fn is_current(&self) -> bool {
        self.scorer_version == SCORER_VERSION || self.scorer_version == 1 && !self.basis.scoring.split_words
    }

    pub fn read(folder: &Path) -> Result<Self> {
        let stored = files::read_versioned(&folder.join(RESULT_FILE), Self::FORMAT_VERSION)?;
        Checksums::verify_file(&folder.join(RESULT_FILE))?;
        Ok(Self { folder: folder.to_owned(), ..stored })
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
    /// Given where the words were searched, and the dataset has the model's kind of tree.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub parsing: Option<Parsing>,
}

/// The search's trees against the treebank's.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Parsing {
    /// Of labelled brackets, in percent, as are the next two.
    pub f1: f64,
    pub precision: f64,
    pub recall: f64,
    /// From 0 to 1: sentences whose treebank tree alone is more probable than all that the search finished.
    pub search_error_share: f64,
    /// For each word, of the words and the treebank's tree together. Null if the model can give no tree at all.
    pub joint_perplexity: Option<f64>,
    /// Sentences with a label that training never had. The joint perplexity leaves them out.
    pub unseen_label_sentences: usize,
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
