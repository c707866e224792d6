//! From sentences to their trees.

use std::cmp::Reverse;

use anyhow::Result;
use espalier_formats::tokenize::{Encoder, Tokenizer, Tokens};
use espalier_syntax::{
    decoding::{Scores, best_heads, best_projective_heads, best_spans, tree_of},
    parsed::Parsed,
    splitter::{Token, words_of},
    tree::{DependencyTree, PhraseTree},
};
use tch::Tensor;

use super::{
    Parser, Sentences, TreeScores,
    config::{DependencyLabels, PhraseLabels},
    pair_indices,
};
use crate::{
    models::Mode,
    torch::{Hardware, numbers},
};

pub struct LoadedParser<'a> {
    parser: Parser,
    encoder: Encoder<'a>,
    hardware: &'a Hardware,
}

/// Scores on the host, with one row for each choice.
pub(super) struct Choices {
    scores: Vec<f32>,
    width: usize,
}

impl Choices {
    pub fn of(scores: &Tensor) -> Self {
        Self { scores: numbers(scores), width: scores.size()[scores.dim() - 1] as usize }
    }

    /// The best of those that are preferred, if any is.
    fn best<'a, T>(&self, row: usize, labels: &'a [T], is_preferred: impl Fn(&T) -> bool) -> &'a T {
        let scored = labels.iter().zip(self.row(row));
        let best = scored.max_by(|a, b| is_preferred(a.0).cmp(&is_preferred(b.0)).then(a.1.total_cmp(b.1)));
        best.map_or(&labels[0], |(label, _)| label)
    }

    fn tags(&self, start: usize, words: usize, known: &[String]) -> Vec<String> {
        (1..=words).map(|word| self.best(start + word, known, |_| true).clone()).collect()
    }

    pub fn row(&self, row: usize) -> &[f32] {
        &self.scores[row * self.width..][..self.width]
    }

    pub fn of_sentence(&self, index: usize, words: usize) -> Scores<'_> {
        Scores { values: &self.scores[index * self.width * self.width..], stride: self.width, words }
    }
}

/// A pass's sentences, each with its words and its start.
type Batch<'a> = &'a [(&'a [String], usize)];

fn dependency_trees(
    scores: &TreeScores,
    batch: Batch,
    known: &DependencyLabels,
    projective: bool,
) -> Vec<DependencyTree> {
    let (decode, arcs) = (if projective { best_projective_heads } else { best_heads }, Choices::of(&scores.pairs));
    let heads = Vec::from_iter(
        batch.iter().enumerate().map(|(index, (words, _))| decode(arcs.of_sentence(index, words.len()))),
    );
    let pairs = batch
        .iter()
        .zip(&heads)
        .flat_map(|(&(_, start), heads)| (1..).zip(heads).map(move |(word, head)| [start + word, start + head]));
    let relations = Choices::of(&scores.labels(&pair_indices(&Vec::from_iter(pairs), scores.pairs.device())));
    let (tags, mut rows) = (Choices::of(&scores.tags), 0..);
    let tree = |(&(words, start), heads): (&(&[String], usize), Vec<usize>)| {
        let relation = |(&head, row)| {
            relations.best(row, &known.relations, |own| known.of_roots.contains(own) == (head == 0)).clone()
        };
        let relations = heads.iter().zip(&mut rows).map(relation).collect();
        DependencyTree { words: words.to_vec(), tags: tags.tags(start, words.len(), &known.tags), relations, heads }
    };
    batch.iter().zip(heads).map(tree).collect()
}

fn phrase_trees(scores: &TreeScores, batch: Batch, known: &PhraseLabels) -> Vec<PhraseTree> {
    let odds = Choices::of(&scores.pairs);
    let spans = Vec::from_iter(
        batch.iter().enumerate().map(|(index, (words, _))| best_spans(odds.of_sentence(index, words.len()))),
    );
    let pairs = batch
        .iter()
        .zip(&spans)
        .flat_map(|(&(_, start), spans)| spans.iter().map(move |span| [start + span.start, start + span.end]));
    let chains = Choices::of(&scores.labels(&pair_indices(&Vec::from_iter(pairs), scores.pairs.device())));
    let (tags, mut rows) = (Choices::of(&scores.tags), 0..);
    let tree = |(&(words, start), spans): (&(&[String], usize), Vec<_>)| {
        let labelled =
            spans.into_iter().zip(&mut rows).map(|(span, row)| (span, chains.best(row, &known.chains, |_| true)));
        tree_of(labelled, words.iter().zip(&tags.tags(start, words.len(), &known.tags)))
    };
    batch.iter().zip(spans).map(tree).collect()
}

impl<'a> LoadedParser<'a> {
    pub fn new(mut parser: Parser, tokenizer: &'a Tokenizer, hardware: &'a Hardware) -> Self {
        parser.encoder.pack_weights(hardware.kernels);
        Self { parser, encoder: Encoder::new(tokenizer), hardware }
    }

    /// No sentence is empty.
    pub fn parse(&mut self, sentences: Vec<Vec<Token>>, projective: bool) -> Result<Vec<Parsed>> {
        let mut read = Vec::new();
        for (index, words) in sentences.iter().map(|tokens| words_of(tokens)).enumerate() {
            read.push((index, self.encoder.encode_for_parser(&words)?, words));
        }
        // Sentences of one length share a pass, since their pairs are padded to the longest.
        read.sort_by_key(|(.., words)| Reverse(words.len()));
        let mut parsed = Vec::from_iter(sentences.into_iter().map(|tokens| Parsed { tokens, ..Parsed::default() }));
        let _no_gradients = tch::no_grad_guard();
        self.hardware.micro_batch_limit.halving(usize::MAX, |limit| {
            let mut rest = &read[..];
            while !rest.is_empty() {
                let sums =
                    rest.iter().scan(0, |sum, (_, tokens, _)| Some(*sum + tokens.ids.len()).inspect(|new| *sum = *new));
                let pass;
                (pass, rest) = rest.split_at(sums.take_while(|&sum| sum <= limit).count().max(1));
                self.add_trees(pass, projective, &mut parsed);
            }
            Ok(())
        })?;
        Ok(parsed)
    }

    /// Each sentence comes with its index in `parsed`.
    fn add_trees(&self, pass: &[(usize, Tokens, Vec<String>)], projective: bool, parsed: &mut [Parsed]) {
        let (config, read) =
            (&self.parser.config, Vec::from_iter(pass.iter().map(|(_, tokens, words)| (&words[..], tokens))));
        let sentences = Sentences::new(&read, config.encoder.window(), self.hardware.device);
        let batch = Vec::from_iter(read.iter().map(|&(words, _)| words).zip(sentences.starts.iter().copied()));
        let [of_dependencies, of_phrases] = self.parser.scores(&sentences, 0.0, Mode::Score(self.hardware.kernels));
        if let Some((scores, known)) = of_dependencies.zip(config.dependencies.as_ref()) {
            let trees = dependency_trees(&scores, &batch, known, projective);
            pass.iter().zip(trees).for_each(|((index, ..), tree)| parsed[*index].dependencies = Some(tree));
        }
        if let Some((scores, known)) = of_phrases.zip(config.phrases.as_ref()) {
            let trees = phrase_trees(&scores, &batch, known);
            pass.iter().zip(trees).for_each(|((index, ..), tree)| parsed[*index].phrases = Some(tree));
        }
    }
}
