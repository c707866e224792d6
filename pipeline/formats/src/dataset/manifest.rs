use std::{collections::BTreeMap, path::Path};

use anyhow::{Result, ensure};
use espalier_io::{encoding::Encoding, files};
use espalier_syntax::{
    choice,
    tree::{ConversionOptions, Structure, actions::SearchLimits},
    treebank::Layout,
};
use serde::{Deserialize, Serialize};

use super::{Split, WordRange};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Manifest {
    pub format_version: u32,
    /// Of the sources' content and the settings.
    pub hash: String,
    pub corpus: String,
    /// Whether the built-in grammar wrote any source.
    pub synthetic: bool,
    pub language: Option<String>,
    /// `ud` or `penn`: the convention by which the treebank splits text into words. `text` for plain text.
    pub word_splitting: String,
    pub settings: Settings,
    pub sources: Vec<SourceFile>,
    pub start_id: u32,
    pub end_id: u32,
    pub vocabulary_size: usize,
    /// The first `train_labels` of them occur in the train split.
    pub labels: Vec<String>,
    pub train_labels: usize,
    pub splits: BTreeMap<Split, SplitSummary>,
    /// How often each distance, from 0, occurs in the train split.
    pub distance_histogram: Vec<u64>,
    pub search_limits: Option<SearchLimits>,
    /// Given where the dev split was drawn from the train split's files.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub dev_drawn_by: Option<Unit>,
    /// Given where the tokenizer came from the hub.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tokenizer_commit: Option<String>,
    /// Given where the trees are a parser's: which one, and its score.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub parsed_by: Option<String>,
}

choice!(Unit { Document, Sentence });

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Settings {
    pub structure: Structure,
    #[serde(flatten)]
    pub conversion: ConversionOptions,
    pub tokenizer: String,
    pub min_words: usize,
    pub max_words: usize,
    pub skip_invalid: bool,
    #[serde(default, skip_serializing_if = "Encoding::is_utf8")]
    pub encoding: Encoding,
    /// Of plain text, where it was given.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub layout: Option<Layout>,
    /// Whether the rows are for a parser: with their raw text, and with both kinds of tree where the corpus has them.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub for_parser: bool,
    /// Given where the train split is only a part of the corpus's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub train_words: Option<WordRange>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub own_distances: Option<OwnDistances>,
}

choice!(
    /// By its flag's name.
    DistanceSource { DistancesFrom, EdgeWeights }
);

/// The user's file whose distances the teacher takes, in place of the tree's.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct OwnDistances {
    pub source: DistanceSource,
    /// The file's, without its extension. It is not hashed.
    pub name: String,
    pub sha256: String,
}

impl OwnDistances {
    /// Adds any to the name of a structure.
    pub fn after(structure: String, own: Option<&Self>) -> String {
        match own {
            Some(Self { source: DistanceSource::DistancesFrom, name, .. }) => {
                format!("{structure} with distances {name}")
            }
            Some(Self { source: DistanceSource::EdgeWeights, name, .. }) => format!("{structure} with weights {name}"),
            None => structure,
        }
    }
}

impl Settings {
    /// A release that knows only the first would take the tree's distances for the user's own, so those need the second.
    pub fn format_version(&self) -> u32 {
        1 + u32::from(self.own_distances.is_some())
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SourceFile {
    pub split: Split,
    pub name: String,
    pub sha256: String,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct SplitSummary {
    pub sentences: usize,
    pub words: usize,
    /// Predicted tokens: the words' and the end's.
    pub tokens: usize,
    /// Sentences left out, by reason.
    pub skipped: BTreeMap<String, usize>,
    pub words_hash: String,
    /// Sentences of dev or test whose words are those of a training sentence.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub also_in_train: Option<usize>,
}

impl Manifest {
    const FORMAT_VERSION: u32 = 2;
    const FILE: &str = "manifest.json";

    pub fn is_in(folder: &Path) -> bool {
        folder.join(Self::FILE).is_file()
    }

    pub fn read(folder: &Path) -> Result<Self> {
        let path = folder.join(Self::FILE);
        ensure!(
            Self::is_in(folder),
            "{} is not a dataset: it has no {}. `make preprocess` builds one.",
            folder.display(),
            Self::FILE
        );
        files::read_versioned(&path, Self::FORMAT_VERSION)
    }

    pub fn write(&self, folder: &Path) -> Result<()> {
        files::write_json(&folder.join(Self::FILE), self)
    }
}
