//! A parser's likeliest trees, for a model of words and trees to sum over.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use espalier_formats::tokenize::{Encoder, Tokenizer};
use espalier_syntax::{
    decoding::Proposing,
    transitions::Order,
    tree::{Labelling, Structure, binary},
    treebank::Format,
};
use tch::Device;

use super::{Config, Parser, Sentences, TreeScores, prediction::Choices};
use crate::{grammar::Grammar, models::Mode, scorer::Proposer, torch::ReadOnly};

/// The chart's work grows with the cube of it.
const MOST_WORDS: usize = 500;
const SENTENCES_IN_A_PASS: usize = 32;

#[derive(Clone, Copy)]
pub struct ParserProposer<'a> {
    parser: ReadOnly<'a, Parser>,
    tokenizer: &'a Tokenizer,
    count: usize,
}

impl Parser {
    /// Its products are in f32 whatever the scores' are, so that its trees do not depend on that.
    pub fn for_proposals(config: &Config, weights: &[PathBuf], device: Device) -> Result<Self> {
        let mut parser = Self::load(config, weights, device)?;
        parser.encoder.pack_weights(Mode::Measure.kernels(device));
        Ok(parser)
    }
}

impl<'a> ParserProposer<'a> {
    /// The parser must give the kind of tree that the model's are made from.
    pub fn new(parser: &'a Parser, tokenizer: &'a Tokenizer, count: usize) -> Self {
        Self { parser: ReadOnly(parser), tokenizer, count }
    }

    fn of_a_pass(&self, words: &[&[String]], proposing: Proposing, order: Order) -> Result<Vec<Vec<Vec<i32>>>> {
        let (parser, mut encoder) = (self.parser.get(), Encoder::new(self.tokenizer));
        let tokens = words.iter().map(|words| encoder.encode_for_parser(words)).collect::<Result<Vec<_>>>()?;
        let read = Vec::from_iter(words.iter().copied().zip(&tokens));
        let sentences = Sentences::new(&read, parser.config.encoder.window(), parser.parameters.device());
        let [of_dependencies, of_phrases] = parser.scores(&sentences, 0.0, Mode::Measure);
        let own = if proposing.structure.format() == Some(Format::Conllu) { of_dependencies } else { of_phrases };
        let Some(TreeScores { tags, pairs, layers, paired_states, pass }) = own else { return Ok(Vec::new()) };
        let (tags, pairs, config) = (Choices::of(&tags), Choices::of(&pairs), &parser.config);
        let trees = |(index, (words, &start)): (usize, (&&[String], &usize))| {
            let (scores, side) = (pairs.of_sentence(index, words.len()), words.len() + 1);
            match (order, proposing.structure) {
                (Order::ArcStandard, _) => return proposing.of_heads(scores),
                (Order::Attachments, Structure::Constituency) => {
                    return proposing.of_spans(scores, &[vec![binary::LABEL.to_owned()]], |_, _| &[0.0]);
                }
                _ => {}
            }
            let states = paired_states.narrow(0, start as i64, side as i64);
            let labels = Choices::of(&layers.labels.of_every_pair(&states, pass));
            let of_pair = |first, second| labels.row(first * side + second);
            match (proposing.structure, &config.dependencies) {
                (Structure::Converted(_, Labelling::Pos), Some(known)) => {
                    proposing.of_arcs(scores, Labelling::Pos, &known.tags, |word, _| tags.row(start + word))
                }
                (Structure::Converted(_, labelling), Some(known)) => {
                    proposing.of_arcs(scores, labelling, &known.relations, of_pair)
                }
                _ => {
                    config.phrases.iter().flat_map(|known| proposing.of_spans(scores, &known.chains, of_pair)).collect()
                }
            }
        };
        Ok(words.iter().zip(&sentences.starts).enumerate().map(trees).collect())
    }
}

impl Proposer for ParserProposer<'_> {
    fn count(&self) -> usize {
        self.count
    }

    fn propose(&self, sentences: &[&[String]], grammar: &Grammar) -> Result<Vec<Vec<Vec<i32>>>> {
        let longest = sentences.iter().map(|words| words.len()).max().unwrap_or(0);
        ensure!(
            longest <= MOST_WORDS,
            "a sentence has {longest} words, and a parser proposes trees for {MOST_WORDS} at most. Split it, or leave out --proposals."
        );
        let Grammar { order, structure, conversion, ref labels, .. } = *grammar;
        // Attachments have no labels, and make any tree binary themselves.
        let structure = match (order, structure) {
            (Order::Attachments, Structure::Converted(shape, _)) => Structure::Converted(shape, Labelling::X),
            (Order::Attachments, _) => Structure::Constituency,
            _ => structure,
        };
        let (proposing, mut trees) = (Proposing { structure, conversion, labels, count: self.count }, Vec::new());
        for pass in sentences.chunks(SENTENCES_IN_A_PASS) {
            trees.extend(self.of_a_pass(pass, proposing, order)?);
        }
        ensure!(
            trees.len() == sentences.len() && trees.iter().all(|own| !own.is_empty()),
            "the parser's trees have labels that the model lacks. Give a --parser that has learnt from the model's treebank."
        );
        Ok(trees)
    }
}
