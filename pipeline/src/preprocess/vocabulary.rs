//! Training a tokenizer on the sentences that the train split keeps.

use std::{collections::HashMap, sync::Arc};

use anyhow::Result;
use espalier_corpus::{dataset::Settings, tokenize::Tokenizer, treebank::Source};
use rayon::prelude::*;

use super::{chunks, skips};

pub fn train_words(sources: &[Arc<Source>], settings: &Settings) -> Result<Tokenizer> {
    Tokenizer::train_words(&count_words(sources, settings, "")?)
}

pub fn train_bpe(sources: &[Arc<Source>], settings: &Settings, size: usize) -> Result<Tokenizer> {
    let counts = count_words(sources, settings, " ")?;
    let tokenizer = Tokenizer::train_bpe(&counts, size)?;
    if tokenizer.vocabulary_size() < size && !counts.is_empty() {
        eprintln!("Every training word is whole at {} tokens, so bpe:{size} stops there.", tokenizer.vocabulary_size());
    }
    Ok(tokenizer)
}

/// Every word but a sentence's first is counted with `prefix` before it.
fn count_words(sources: &[Arc<Source>], settings: &Settings, prefix: &str) -> Result<HashMap<String, u64>> {
    let mut counts = HashMap::<String, u64>::new();
    chunks::for_each_wave(sources, "counting words", |wave| {
        let count_chunk = |chunk: chunks::Chunk| {
            let mut counts = HashMap::<String, u64>::new();
            // Faults and skips are reported by the pass that writes the dataset.
            let sentences = chunk.iter().flat_map(|block| block.parse().unwrap_or_default());
            for tree in sentences.flat_map(|sentence| skips::kept(sentence.tree, settings)) {
                for (index, word) in tree.words().into_iter().enumerate() {
                    *counts.entry([if index > 0 { prefix } else { "" }, word].concat()).or_default() += 1;
                }
            }
            counts
        };
        for (word, count) in wave.into_par_iter().map(count_chunk).collect::<Vec<_>>().into_iter().flatten() {
            *counts.entry(word).or_default() += count;
        }
        Ok(())
    })?;
    Ok(counts)
}
