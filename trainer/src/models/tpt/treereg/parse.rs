//! Reading a tree off the states, greedily from the top down.

use anyhow::Result;
use espalier_formats::tokenize::{Encoder, Tokenizer, Tokens};
use espalier_syntax::tree::binary::{self, Fork};

use super::{read_part, terms};
use crate::{
    models::{
        Mode,
        transformer::{Layout, Packed, Transformer},
    },
    torch::{Hardware, numbers},
};

pub struct StateParser<'a> {
    pub transformer: &'a Transformer,
    pub tokenizer: &'a Tokenizer,
    pub layer: usize,
    pub hardware: &'a Hardware,
}

/// The length of the part of `x` at right angles to `y`.
fn orthogonal(x: &[f32], y: &[f32]) -> f64 {
    let dot = |a: &[f32], b: &[f32]| a.iter().zip(b).map(|(&a, &b)| f64::from(a) * f64::from(b)).sum::<f64>();
    (dot(x, x) - dot(x, y).powi(2) / dot(y, y).max(f64::MIN_POSITIVE)).max(0.0).sqrt()
}

/// `states` has one for each position, from the start's.
pub(super) fn tree(tokens: &Tokens, states: &[&[f32]]) -> Vec<i32> {
    let (mut spans, mut done) = (vec![(0, tokens.word_count())], 0);
    while let Some(&(start, end)) = spans.get(done) {
        let score =
            |middle| terms(tokens, Fork { start, middle, end }).map(|[x, y]| orthogonal(states[x], states[y])).sum();
        let best = (start + 1..end).map(|middle| (middle, score(middle))).min_by(|a, b| f64::total_cmp(&b.1, &a.1));
        spans.extend(best.into_iter().flat_map(|(middle, _)| [(start, middle), (middle, end)]));
        done += 1;
    }
    binary::bracketed(spans, tokens.word_count())
}

impl StateParser<'_> {
    /// Each sentence's tree, as a dataset's actions with the label 0. `None` for one that outgrows the context.
    pub fn parse(&self, sentences: &[&[String]]) -> Result<Vec<Option<Vec<i32>>>> {
        let (_no_gradients, mut encoder) = (tch::no_grad_guard(), Encoder::new(self.tokenizer));
        let all = sentences.iter().map(|words| encoder.encode(words)).collect::<Result<Vec<_>>>()?;
        let fits = |tokens: &&Tokens| tokens.predicted() <= self.transformer.spec.context;
        let fitting = Vec::from_iter(all.iter().filter(fits));
        let longest = fitting.iter().map(|tokens| tokens.predicted()).max().unwrap_or(1);
        let in_passes = |limit: usize| {
            Ok(Vec::from_iter(fitting.chunks(limit.div_ceil(longest)).flat_map(|pass| self.trees(pass))))
        };
        let mut trees = self.hardware.micro_batch_limit.halving(usize::MAX, in_passes)?.into_iter();
        Ok(all.iter().map(|tokens| fits(&tokens).then(|| trees.next()).flatten()).collect())
    }

    fn trees(&self, sentences: &[&Tokens]) -> Vec<Vec<i32>> {
        let (device, mode) = (self.hardware.device, Mode::Score(self.hardware.kernels));
        let lengths = sentences.iter().map(|tokens| tokens.predicted()).collect();
        let read = |sentence: usize, at: usize| (sentences[sentence].ids[at], None);
        let packed = Packed::of_positions(lengths, read, Layout::fastest(device, mode), device);
        let states = read_part(&self.transformer.forward(&packed, &[], &[self.layer], mode).states[0]).contiguous();
        let values = numbers(&states);
        let states = Vec::from_iter(values.chunks(states.size()[1] as usize));
        sentences.iter().zip(&packed.starts).map(|(tokens, &start)| tree(tokens, &states[start..])).collect()
    }
}
