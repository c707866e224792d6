//! What a measure asks of a model: surprisals, and of some models trees.

use anyhow::Result;
use espalier_formats::{
    run::Bounds,
    tokenize::{Tokenizer, Tokens},
};
use serde::{Deserialize, Serialize};

use crate::{
    grammar::Grammar,
    sampling::{Sample, Sampling},
};

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct ScoredWord {
    pub bits: f64,
    pub subwords: usize,
    pub unknown: bool,
    /// From a search.
    pub parser: Option<ParserMeasures>,
}

/// Over the hypotheses that have reached a word, each weighed by its share of their probability.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct ParserMeasures {
    /// Since the word before. The word itself is one.
    pub actions: f64,
    /// Or the items on the stack, in a model that opens no phrases.
    pub open_phrases: f64,
    /// Of those shares, in bits.
    pub entropy: f64,
}

impl ScoredWord {
    /// Of several words as one.
    pub fn total(parts: impl IntoIterator<Item = Self>) -> Self {
        let add = |a: Self, b: Self| Self {
            bits: a.bits + b.bits,
            subwords: a.subwords + b.subwords,
            unknown: a.unknown || b.unknown,
            parser: b.parser.map(|last| ParserMeasures {
                actions: last.actions + a.parser.map_or(0.0, |earlier| earlier.actions),
                ..last
            }),
        };
        parts.into_iter().fold(Self::default(), add)
    }

    pub fn new(bits: f64, tokenizer: &Tokenizer, tokens: &Tokens, position: usize) -> Self {
        let ids = &tokens.ids[tokens.span(position)];
        let unknown = tokenizer.unknown_id.is_some_and(|unknown| ids.contains(&unknown));
        Self { bits, subwords: ids.len(), unknown, parser: None }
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
    /// The best tree, as a dataset's actions with the model's labels, or as its heads.
    pub tree: Vec<i32>,
    /// If they were asked for: all distinct trees, the likeliest first, each with its and the words' log probability.
    pub ranked: Vec<(Vec<i32>, f64)>,
    /// Of all the whole trees that were found.
    pub log_probability: f64,
    /// In bits, for the words together.
    pub bounds: Bounds,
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

    /// `None` if the prompt leaves no room in the model's context.
    fn generate(&self, sampling: &Sampling) -> Result<Option<Vec<Sample>>>;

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

/// Another model, which suggests trees.
pub trait Proposer {
    /// The most for a sentence.
    fn count(&self) -> usize;

    /// For each sentence, distinct trees with the grammar's structure and labels, the likeliest first.
    fn propose(&self, sentences: &[&[String]], grammar: &Grammar) -> Result<Vec<Vec<Vec<i32>>>>;
}
