//! Word surprisals and parses from a search.

use std::f64::consts::LN_2;

use anyhow::Result;
use espalier_formats::{
    run::Search,
    tokenize::{Encoder, Tokenizer, Tokens},
};

use super::{
    Stepper,
    rules::Rules,
    sentences::{self, Found},
};
use crate::{
    grammar::{Grammar, Vocabulary},
    scorer::{Joint, Parse, Parser, Scored, ScoredWord, Scorer},
};

/// A Transformer holds a state for each action of a given tree, where a search's hypotheses share most of theirs.
const STATES_OF_A_SENTENCE: usize = 8;

pub struct SearchScorer<'a, M> {
    pub model: M,
    pub grammar: &'a Grammar,
    pub tokenizer: &'a Tokenizer,
    pub vocabulary: Vocabulary,
    pub search: Search,
    pub hypotheses_at_a_time: usize,
}

impl<M: Stepper> Scorer for SearchScorer<'_, M> {
    fn score(&self, sentences: &[&[String]], advance: &mut dyn FnMut(usize)) -> Result<Vec<Option<Scored>>> {
        let _no_gradients = tch::no_grad_guard();
        let (mut encoder, vocabulary) = (Encoder::new(self.tokenizer), &self.vocabulary);
        let tokens = sentences.iter().map(|words| encoder.encode(words)).collect::<Result<Vec<_>>>()?;
        let words: Vec<_> = tokens.iter().map(|tokens| vocabulary.words(tokens)).collect();
        let (rules, lanes) =
            (Rules::new(self.grammar, &self.search), self.hypotheses_at_a_time.div_ceil(self.search.beam));
        let scored = |(Found { prefixes, best, outgrown }, tokens): (Found, &Tokens)| {
            if outgrown {
                return None;
            }
            let prefix = |words: usize| words.checked_sub(1).map_or(0.0, |last| prefixes[last]);
            let word = |at| ScoredWord::new((prefix(at - 1) - prefix(at)) / LN_2, self.tokenizer, tokens, at);
            let parse = Parse { tree: rules.system.tree_of(&best), log_probability: prefix(prefixes.len()) };
            Some(Scored { words: (1..=tokens.word_count()).map(word).collect(), parse: Some(parse) })
        };
        Ok(sentences::search(&self.model, &rules, self.search, &words, lanes, advance)
            .into_iter()
            .zip(&tokens)
            .map(scored)
            .collect())
    }

    fn tokenizer(&self) -> &Tokenizer {
        self.tokenizer
    }

    fn parser(&self) -> Option<&dyn Parser> {
        Some(self)
    }
}

impl<M: Stepper> Parser for SearchScorer<'_, M> {
    fn grammar(&self) -> &Grammar {
        self.grammar
    }

    fn joint(&self, sentences: &[(&[String], Vec<i32>)]) -> Result<Vec<Joint>> {
        let _no_gradients = tch::no_grad_guard();
        let (mut encoder, vocabulary) = (Encoder::new(self.tokenizer), &self.vocabulary);
        let rules = Rules::new(self.grammar, &self.search);
        let sequence = |(words, tree): &(&[String], Vec<i32>)| {
            Ok(rules.system.actions_of(tree, &vocabulary.words(&encoder.encode(words)?)))
        };
        let sequences = sentences.iter().map(sequence).collect::<Result<Vec<_>>>()?;
        Ok(sequences
            .chunks(self.hypotheses_at_a_time.div_ceil(STATES_OF_A_SENTENCE))
            .flat_map(|portion| sentences::follow(&self.model, &rules, portion))
            .collect())
    }
}
