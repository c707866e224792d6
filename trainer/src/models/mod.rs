//! The models, and the two things that are asked of them: losses to train on, and surprisals to measure.

pub mod gpt2;
mod parameters;
pub mod tpt;

use std::path::Path;

use anyhow::Result;
use tch::Tensor;

use crate::data::Batcher;
pub use parameters::{Parameters, Start};

#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    Train,
    /// No dropout, and every loss is measured, also one that training leaves out.
    Measure,
}

/// Scalars on the device: one piece's share of its batch's losses.
pub struct Losses {
    pub objective: Tensor,
    pub next_word: Tensor,
    pub attention: Option<Tensor>,
}

/// All that the training loop knows of a model.
pub trait Trainable {
    type Batcher: Batcher;

    fn parameters(&self) -> &Parameters;
    fn batcher(&self, mode: Mode) -> Self::Batcher;
    fn losses(&self, batch: &<Self::Batcher as Batcher>::Batch, mode: Mode) -> Losses;
    fn save(&self, folder: &Path) -> Result<()>;
}

#[derive(Clone, Copy, Debug)]
pub struct ScoredWord {
    pub bits: f64,
    pub pieces: usize,
    pub unknown: bool,
}

/// All that a measure knows of a model.
pub trait Scorer {
    /// Each word's surprisal. `None` for a sentence that is too long for the model.
    fn score(&self, sentences: &[&[String]]) -> Result<Vec<Option<Vec<ScoredWord>>>>;

    fn vocabulary_hash(&self) -> Result<String>;
}
