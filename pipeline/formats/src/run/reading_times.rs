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

impl Measure for ReadingTimes {
    const NAME: &str = "reading-times";

    fn tables(&self) -> &'static [&'static str] {
        &[GAINS_FILE]
    }
}
