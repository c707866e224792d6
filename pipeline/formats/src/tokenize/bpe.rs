//! Training a byte-level BPE of GPT-2's kind.

use std::{collections::HashMap, ops::RangeInclusive};

use anyhow::{Result, anyhow};
use tokenizers::{
    AddedToken, OffsetReferential, OffsetType, PreTokenizedString, PreTokenizer,
    models::bpe::{BPE, BpeTrainer},
    pre_tokenizers::byte_level::ByteLevel,
};

use super::{END_OF_TEXT, Tokenizer};

/// The least is the 256 bytes and the boundary token.
pub const SIZES: RangeInclusive<usize> = 257..=1_000_000;

impl Tokenizer {
    /// `counts` has each word as it is encoded: with a space before it unless it starts its sentence.
    /// A small corpus may run out of merges before `size`.
    pub fn train_bpe(counts: &HashMap<String, u64>, size: usize) -> Result<Self> {
        Self::new(train(counts, size).map_err(|error| anyhow!(error))?, &serde_json::Value::Null)
    }
}

fn train(counts: &HashMap<String, u64>, size: usize) -> tokenizers::Result<tokenizers::Tokenizer> {
    let byte_level = ByteLevel::default().add_prefix_space(false);
    let mut pretokens = HashMap::<String, u64>::new();
    for (word, count) in counts {
        let mut split = PreTokenizedString::from(word.as_str());
        byte_level.pre_tokenize(&mut split)?;
        for (pretoken, ..) in split.get_splits(OffsetReferential::Original, OffsetType::Byte) {
            *pretokens.entry(pretoken.to_owned()).or_default() += count;
        }
    }
    let trainer = BpeTrainer::builder()
        .show_progress(false)
        .vocab_size(size)
        .initial_alphabet(ByteLevel::alphabet().into_iter().collect())
        .special_tokens(vec![AddedToken::from(END_OF_TEXT, true)]);
    let mut model = BPE::default();
    let special = trainer
        .build()
        .do_train(&pretokens.into_iter().map(|(pretoken, count)| (pretoken.into(), count)).collect(), &mut model)?;
    let mut tokenizer = tokenizers::Tokenizer::new(model);
    tokenizer.with_pre_tokenizer(Some(byte_level)).with_decoder(Some(byte_level)).add_special_tokens(special)?;
    Ok(tokenizer)
}
