//! How well a model's surprisals predict reading times.

use serde::{Deserialize, Serialize};

use super::Measure;

pub const GAINS_FILE: &str = "gains.parquet";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ReadingTimes {
    /// The table's file, its column of times, and where the frequencies came from.
    pub name: String,
    /// In log-likelihood over the baseline, in nats a word.
    pub gain: f64,
    /// Those that the regression has.
    pub words: usize,
    pub corrected: bool,
    pub in_documents: bool,
}

impl ReadingTimes {
    /// What was predicted, and how the models read it.
    pub fn described(&self) -> String {
        let Self { name, words, corrected, in_documents, .. } = self;
        let ways = [(*corrected, ", corrected"), (*in_documents, ", in documents")];
        let ways = String::from_iter(ways.into_iter().filter_map(|(holds, way)| holds.then_some(way)));
        format!("{name}, {words} words{ways}")
    }
}

impl Measure for ReadingTimes {
    const NAME: &str = "reading-times";

    fn tables(&self) -> &'static [&'static str] {
        &[GAINS_FILE]
    }
}
