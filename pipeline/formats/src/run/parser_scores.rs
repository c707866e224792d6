//! A parser's stored scores.

use std::path::Path;

use serde::{Deserialize, Serialize};

use super::{Measure, Run, Stored};
use crate::dataset::Split;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ParserScores {
    pub sentences: usize,
    pub words: usize,
    pub with_treebank_words: TreeScores,
    /// Null where the treebank has kept no raw text.
    pub from_raw_text: Option<RawTextScores>,
}

/// In percent. Each is null unless the parser and the treebank both have that kind of tree.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct TreeScores {
    pub upos: Option<f64>,
    pub uas: Option<f64>,
    pub las: Option<f64>,
    pub bracket_f1: Option<f64>,
}

/// Each is an F1, in percent.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct RawTextScores {
    pub sentence_f1: f64,
    pub token_f1: f64,
    pub word_f1: f64,
    #[serde(flatten)]
    pub trees: TreeScores,
}

impl Measure for ParserScores {
    const NAME: &str = "parser";

    fn tables(&self) -> &'static [&'static str] {
        &[]
    }
}

pub type NamedScores = Vec<(&'static str, Option<f64>)>;

impl TreeScores {
    pub fn named(&self) -> NamedScores {
        vec![("UPOS", self.upos), ("UAS", self.uas), ("LAS", self.las), ("bracket F1", self.bracket_f1)]
    }
}

impl RawTextScores {
    pub fn named(&self) -> NamedScores {
        let of_splitter = [("sentence F1", self.sentence_f1), ("token F1", self.token_f1), ("word F1", self.word_f1)];
        of_splitter.into_iter().map(|(name, score)| (name, Some(score))).chain(self.trees.named()).collect()
    }
}

/// Such as `UAS 90.1, LAS 87.0`.
pub fn listed(scores: &[(&str, Option<f64>)], decimals: usize) -> String {
    Vec::from_iter(scores.iter().filter_map(|&(name, score)| Some(format!("{name} {:.decimals$}", score?)))).join(", ")
}

impl ParserScores {
    /// Those of a run on a whole split of its own treebank, in f32 if there is a choice.
    pub fn of_run(folder: &Path, run: &Run, split: Split) -> Option<Self> {
        let stored = Stored::<Self>::all_in(folder, &run.finished.as_ref()?.model_hash).ok()?;
        let own = stored.into_iter().flatten().filter(|Stored { basis, .. }| {
            basis.data_hash == run.dataset.hash && (basis.split, basis.scoring.sample) == (Some(split), None)
        });
        own.min_by_key(|stored| stored.basis.scoring.precision).map(|stored| stored.result)
    }
}
