//! Training a tokenizer on the sentences that the train split keeps, and learning how they split their text.

use std::{collections::HashMap, path::Path};

use anyhow::Result;
use espalier_formats::{
    dataset::Settings,
    run::Run,
    tokenize::{Tokenizer, TokenizerSpec},
};
use espalier_syntax::splitting::{Splitting, WORDS_TO_LEARN_FROM};
use log::info;

use super::{chunks, part::Part, skips};

pub fn learn_splitting(train: &Part, language: Option<&str>) -> Splitting {
    let mut words = 0;
    let sentences = train.blocks().map_while(Result::ok).filter_map(|block| block.spelled()).take_while(|sentence| {
        words += sentence.len();
        words <= WORDS_TO_LEARN_FROM
    });
    Splitting::learn(&sentences.collect::<Vec<_>>(), language)
}

/// That of the run or dataset whose tokenizer is used.
pub fn splitting_for_text(tokenizer: &TokenizerSpec, language: Option<&str>) -> Result<Splitting> {
    if let TokenizerSpec::Pretrained(name) = tokenizer {
        let path = Path::new(name);
        let folder = path.parent().filter(|_| path.is_file()).unwrap_or(path);
        if let Some(splitting) = Run::splitting_in(folder)? {
            return Ok(splitting);
        }
    }
    info!(
        "The tokenizer {tokenizer} comes with no treebank's splitting.json, so words are split by Penn's conventions."
    );
    Ok(Splitting::penn(language))
}

pub fn train_words(train: &Part, settings: &Settings) -> Result<Tokenizer> {
    Tokenizer::train_words(&count_words(train, settings, "")?)
}

pub fn train_bpe(train: &Part, settings: &Settings, size: usize) -> Result<Tokenizer> {
    let counts = count_words(train, settings, " ")?;
    let tokenizer = Tokenizer::train_bpe(&counts, size)?;
    if tokenizer.vocabulary_size() < size && !counts.is_empty() {
        info!("Every training word is whole at {} tokens, so bpe:{size} stops there.", tokenizer.vocabulary_size());
    }
    Ok(tokenizer)
}

/// Every word but a sentence's first is counted with `prefix` before it.
fn count_words(train: &Part, settings: &Settings, prefix: &str) -> Result<HashMap<String, u64>> {
    let count_chunk = |chunk: chunks::Chunk| {
        let mut counts = HashMap::<String, u64>::new();
        // Faults and skips are reported by the pass that writes the dataset.
        for tree in
            chunk.iter().flat_map(|block| block.parse()).flat_map(|sentence| skips::kept(sentence.tree, settings))
        {
            for (index, word) in tree.words().into_iter().enumerate() {
                *counts.entry([if index > 0 { prefix } else { "" }, word].concat()).or_default() += 1;
            }
        }
        Ok(counts)
    };
    let mut all = HashMap::<String, u64>::new();
    chunks::map_in_order(train, "counting words", count_chunk, |counts| {
        counts.into_iter().for_each(|(word, count)| *all.entry(word).or_default() += count);
        Ok(())
    })?;
    Ok(all)
}
