//! The models, and the two things that are asked of them: losses to train on, and surprisals to measure.

pub mod action_lm;
pub mod actions;
pub mod files;
pub mod gpt2;
pub mod grammar;
mod parameters;
pub mod rnng;
pub mod tensor_file;
pub mod tpt;

use std::path::Path;

use anyhow::Result;
use espalier_corpus::tokenize::{Tokenizer, Tokens};
use serde::{Deserialize, Serialize};
use tch::{Device, Tensor};

use crate::{
    data::Batcher,
    torch::{Kernels, Precision},
};
use grammar::Grammar;
pub use parameters::{Parameters, Start};

#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    Train {
        kernels: Kernels,
        /// Whether batches are padded to a few shapes, so that they can be replayed.
        bucketed: bool,
    },
    /// In f32 with no dropout, and every loss is measured, also one that training leaves out.
    Measure,
    /// With no dropout, for surprisals alone.
    Score(Kernels),
}

impl Mode {
    pub fn kernels(self, device: Device) -> Kernels {
        match self {
            Self::Train { kernels, .. } | Self::Score(kernels) => kernels,
            Self::Measure => Kernels::fastest(device, Precision::F32),
        }
    }

    pub fn dropout(self, rate: f64) -> f64 {
        if matches!(self, Self::Train { .. }) { rate } else { 0.0 }
    }

    pub fn is_bucketed(self) -> bool {
        matches!(self, Self::Train { bucketed: true, .. })
    }

    /// A score's logits stay in f32. GPT-2's lie near -100, where bf16 steps by half a nat.
    fn of_the_vocabulary(self) -> Self {
        if matches!(self, Self::Score(_)) { Self::Measure } else { self }
    }
}

/// Scalars on the device: one piece's share of its batch's losses.
pub struct Losses {
    pub objective: Tensor,
    pub next_word: Tensor,
    pub attention: Option<Tensor>,
    /// Of all actions, divided by the tokens as `next_word` is.
    pub action: Option<Tensor>,
}

impl Losses {
    pub fn map(&self, change: impl Fn(&Tensor) -> Tensor) -> Self {
        Self {
            objective: change(&self.objective),
            next_word: change(&self.next_word),
            attention: self.attention.as_ref().map(&change),
            action: self.action.as_ref().map(&change),
        }
    }
}

/// All that the training loop knows of a model.
pub trait Trainable {
    type Batcher: Batcher;
    /// Whether the model to save is the one with the lowest dev loss, and not the last.
    const KEEPS_BEST_EPOCH: bool;

    fn parameters(&self) -> &Parameters;
    fn batcher(&self, mode: Mode) -> Self::Batcher;
    fn losses(&self, batch: &<Self::Batcher as Batcher>::Batch, mode: Mode) -> Losses;
    fn save(&self, folder: &Path) -> Result<()>;
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct ScoredWord {
    pub bits: f64,
    pub pieces: usize,
    pub unknown: bool,
}

impl ScoredWord {
    /// Of several words as one.
    pub fn total(parts: impl IntoIterator<Item = Self>) -> Self {
        let add = |a: Self, b: Self| Self {
            bits: a.bits + b.bits,
            pieces: a.pieces + b.pieces,
            unknown: a.unknown || b.unknown,
        };
        parts.into_iter().fold(Self::default(), add)
    }

    pub fn new(bits: f64, tokenizer: &Tokenizer, tokens: &Tokens, position: usize) -> Self {
        let ids = &tokens.ids[tokens.span(position)];
        Self { bits, pieces: ids.len(), unknown: tokenizer.unknown_id.is_some_and(|unknown| ids.contains(&unknown)) }
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Scored {
    pub words: Vec<ScoredWord>,
    /// From a model that searches.
    pub parse: Option<Parse>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Parse {
    /// The best tree, as a dataset's actions with the model's labels.
    pub tree: Vec<i32>,
    /// Of all the hypotheses that the search finished with.
    pub log_probability: f64,
}

/// The log probability of a sentence and one tree together.
#[derive(Clone, Copy, Default)]
pub struct Joint {
    pub own: f64,
    /// As the search counts it, which differs only if that renormalizes.
    pub searched: f64,
    /// Whether the actions outgrow the model's context, so that the two above mean nothing.
    pub outgrown: bool,
}

/// Among a text's words, it stands for the boundary token between two sentences, and gets no surprisal.
pub const SENTENCE_BREAK: &str = "";

/// All that a measure knows of a model.
pub trait Scorer {
    /// Each word's surprisal. `None` for a sentence that is too long for the model. `advance` hears of finished ones.
    fn score(&self, sentences: &[&[String]], advance: &mut dyn FnMut(usize)) -> Result<Vec<Option<Scored>>>;

    fn tokenizer(&self) -> &Tokenizer;

    fn parser(&self) -> Option<&dyn Parser> {
        None
    }
}

/// What a model of words and trees can tell besides.
pub trait Parser {
    fn grammar(&self) -> &Grammar;

    /// Each sentence comes with a tree that has the model's labels.
    fn joint(&self, sentences: &[(&[String], Vec<i32>)]) -> Result<Vec<Joint>>;
}
