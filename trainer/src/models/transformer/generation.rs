//! Sampling text from a Transformer of words alone, one token at a time.

use anyhow::Result;
use espalier_formats::tokenize::{Encoder, Tokenizer};
use espalier_syntax::treebank::text;

use super::{Cache, Queries, Transformer, logits};
use crate::{
    models::Mode,
    sampling::{Sample, Sampling},
    torch::{indices, numbers},
};

/// `None` if the prompt outgrows the context.
pub fn generate(model: &Transformer, tokenizer: &Tokenizer, sampling: &Sampling) -> Result<Option<Vec<Sample>>> {
    let (_no_gradients, mut prompt) = (tch::no_grad_guard(), Encoder::new(tokenizer).encode(&sampling.prompt)?.ids);
    prompt.pop();
    let Some(room) = (model.spec.context + 1).checked_sub(prompt.len()).filter(|&room| room > 0) else {
        return Ok(None);
    };
    let (longest, vocabulary) = (prompt.len() + room.min(sampling.most_tokens), tokenizer.vocabulary_size());
    let cache = Cache::new(model, vocabulary, Mode::Measure);
    let slots = Vec::from_iter(std::iter::repeat_with(cache.take_slots(longest)).take(longest));
    // The choices after `ids`, of which those before `first` have been read.
    let after = |ids: &[u32], first: usize| {
        let mut queries = Queries::default();
        (first..ids.len()).for_each(|at| queries.add(at, 0, slots[..=at].iter().rev().map(|slot| (slot.row, 0))));
        let inputs = model.backbone.embed(&indices(ids[first..].iter().map(|&id| id as usize), model.device()));
        let last = cache.read(&inputs, queries, &|_, qkv, _| (qkv, None)).narrow(0, -1, 1);
        let logits =
            (0..vocabulary as u32).zip(numbers(&logits(&last, model.backbone.head())).into_iter().map(f64::from));
        Vec::from_iter(logits.filter(|&(id, _)| id != tokenizer.start_id || id == tokenizer.end_id))
    };
    let after_the_prompt = after(&prompt, 0);
    let sample = |mut random| {
        let (mut ids, mut next) = (prompt.clone(), sampling.draw(&after_the_prompt, &mut random)?);
        while next != tokenizer.end_id {
            ids.push(next);
            if ids.len() == longest {
                break;
            }
            next = sampling.draw(&after(&ids, ids.len() - 1), &mut random)?;
        }
        let words = if tokenizer.is_word_level() {
            sampling
                .prompt
                .iter()
                .cloned()
                .chain(ids[prompt.len()..].iter().map(|&id| tokenizer.spelling(id)))
                .collect()
        } else {
            text::words(&tokenizer.decode(&ids[1..])?)
        };
        Ok(Sample { words, tree: None, is_cut: ids.len() == longest })
    };
    sampling.streams().map(sample).collect::<Result<_>>().map(Some)
}
