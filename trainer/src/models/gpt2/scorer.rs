//! Word surprisals from a Transformer of words alone.

use std::f64::consts::LN_2;

use anyhow::Result;
use espalier_corpus::tokenize::{Encoder, Tokenizer, Tokens};

use super::{Gpt2, Layout, Packed};
use crate::{
    data::pieces,
    models::{Mode, Scored, ScoredWord, Scorer},
};

pub struct Gpt2Scorer<'a> {
    pub model: &'a Gpt2,
    pub tokenizer: &'a Tokenizer,
    /// Without it, a sentence's first token is only read, and counts as 0 bits.
    pub start_token: bool,
    pub micro_batch_tokens: usize,
}

struct Sentence {
    index: usize,
    tokens: Tokens,
}

impl AsRef<Tokens> for Sentence {
    fn as_ref(&self) -> &Tokens {
        &self.tokens
    }
}

impl Scorer for Gpt2Scorer<'_> {
    fn score(&self, sentences: &[&[String]], advance: &mut dyn FnMut(usize)) -> Result<Vec<Option<Scored>>> {
        let (mut encoder, mut fitting) = (Encoder::new(self.tokenizer), Vec::new());
        for (index, words) in sentences.iter().enumerate() {
            let tokens = encoder.encode(words)?;
            fitting.extend((tokens.predicted() <= self.model.context()).then_some(Sentence { index, tokens }));
        }
        let (first_read, mut scored) = (usize::from(!self.start_token), vec![None; sentences.len()]);
        for piece in pieces(&fitting, self.micro_batch_tokens) {
            let read: Vec<&[u32]> = piece.iter().map(|sentence| &sentence.tokens.ids[first_read..]).collect();
            let device = self.model.parameters.device();
            let packed = Packed::new(&read, Layout::fastest(device), device);
            let nats = tch::no_grad(|| {
                self.model.token_losses(
                    &self.model.forward(&packed, &[], Mode::Measure).hidden,
                    &packed.targets,
                    Mode::Measure,
                )
            });
            let nats = Vec::<f32>::try_from(nats.each)?;
            advance(piece.len());
            for (Sentence { index, tokens }, &start) in piece.into_iter().zip(&packed.starts) {
                let nats = nats[start..].iter().copied().map(f64::from);
                let by_token: Vec<f64> =
                    std::iter::repeat_n(0.0, first_read + 1).chain(nats).take(tokens.ids.len()).collect();
                let word = |position| {
                    let bits = by_token[tokens.span(position)].iter().sum::<f64>() / LN_2;
                    ScoredWord::new(bits, self.tokenizer, tokens, position)
                };
                scored[*index] = Some(Scored { words: (1..=tokens.word_count()).map(word).collect(), parse: None });
            }
        }
        Ok(scored)
    }

    fn tokenizer(&self) -> &Tokenizer {
        self.tokenizer
    }
}
