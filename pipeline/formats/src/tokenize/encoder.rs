use std::collections::HashMap;

use anyhow::{Result, anyhow, ensure};
use espalier_syntax::splitter::straightened;

use super::{Spaces, Tokenizer};

const CACHED_WORDS: usize = 1 << 17;
/// The start of an address tells a parser as much as all of it.
const PARSED_TOKENS_OF_A_WORD: usize = 16;

/// A sentence's start, words and end. Position `i` has `ids[starts[i]..starts[i + 1]]`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Tokens {
    pub ids: Vec<u32>,
    pub starts: Vec<usize>,
}

impl Tokens {
    pub fn span(&self, position: usize) -> std::ops::Range<usize> {
        self.starts[position]..self.starts[position + 1]
    }

    pub fn word_count(&self) -> usize {
        self.starts.len() - 3
    }

    /// Without the start and the end.
    pub fn of_words(&self) -> &[u32] {
        &self.ids[1..self.ids.len() - 1]
    }

    /// Every token but the start is predicted, and every token but the end is read.
    pub fn predicted(&self) -> usize {
        self.starts[self.starts.len() - 1] - 1
    }
}

/// Encodes each word alone, and remembers it: a lookup is far cheaper than the tokenizer.
pub struct Encoder<'a> {
    tokenizer: &'a Tokenizer,
    cache: HashMap<Box<str>, Box<[u32]>>,
    spelled: String,
}

impl<'a> Encoder<'a> {
    pub fn new(tokenizer: &'a Tokenizer) -> Self {
        Self { tokenizer, cache: HashMap::new(), spelled: String::new() }
    }

    pub fn encode(&mut self, words: &[impl AsRef<str>]) -> Result<Tokens> {
        let mut tokens = Tokens { ids: vec![self.tokenizer.start_id], starts: vec![0, 1] };
        for (index, word) in words.iter().enumerate() {
            self.spelled.clear();
            self.spelled.extend(
                (index > 0 && matches!(self.tokenizer.spaces, Spaces::ByteLevel | Spaces::MarkedBetweenWords))
                    .then_some(' '),
            );
            self.spelled.push_str(word.as_ref());
            if let Some(ids) = self.cache.get(self.spelled.as_str()) {
                tokens.ids.extend_from_slice(ids);
            } else {
                let ids = self.word_ids(&self.spelled)?;
                tokens.ids.extend_from_slice(&ids);
                if self.cache.len() == CACHED_WORDS {
                    self.cache.clear();
                }
                self.cache.insert(self.spelled.as_str().into(), ids.into());
            }
            tokens.starts.push(tokens.ids.len());
        }
        tokens.ids.push(self.tokenizer.end_id);
        tokens.starts.push(tokens.ids.len());
        Ok(tokens)
    }

    /// As a parser's encoder reads them: with one kind of quotation mark, and with no token that is only a space. Those
    /// would be half of a Japanese sentence.
    pub fn encode_for_parser(&mut self, words: &[impl AsRef<str>]) -> Result<Tokens> {
        let plain =
            |word: &str| String::from_iter(word.replace("``", "\"").replace("''", "\"").chars().map(straightened));
        let all = self.encode(&Vec::from_iter(words.iter().map(|word| plain(word.as_ref()))))?;
        let (space, mut kept) = (self.tokenizer.inner.token_to_id("▁"), Tokens { ids: Vec::new(), starts: vec![0] });
        for position in 0..all.starts.len() - 1 {
            let ids = &all.ids[all.span(position)];
            let is_bare_space = ids.len() > 1 && Some(ids[0]) == space;
            kept.ids.extend(ids.iter().skip(is_bare_space.into()).take(PARSED_TOKENS_OF_A_WORD));
            kept.starts.push(kept.ids.len());
        }
        Ok(kept)
    }

    fn word_ids(&self, word: &str) -> Result<Vec<u32>> {
        let Tokenizer { inner, start_id, end_id, unknown_id, .. } = self.tokenizer;
        let encode = |text: &str| -> Result<Vec<u32>> {
            let encoding =
                inner.encode_fast(text, false).map_err(|error| anyhow!("cannot tokenize {word:?}: {error}"))?;
            Ok(encoding.get_ids().to_vec())
        };
        let mut ids = encode(word)?;
        // Some models list the boundary tokens among their ordinary subwords, but a word spelled like one is text.
        if ids.iter().any(|id| [start_id, end_id].contains(&id) && Some(*id) != *unknown_id) {
            let letters = word.chars().filter(|_| !self.tokenizer.is_word_level());
            ids = letters.map(|c| encode(&c.to_string())).collect::<Result<Vec<_>>>()?.concat();
        }
        // A normalizer may erase a word, as BERT's does a zero-width space.
        if ids.is_empty() {
            ids.extend(unknown_id);
        }
        ensure!(!ids.is_empty(), "the tokenizer has no token for {word:?}. Use a byte-level one, such as gpt2.");
        Ok(ids)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn trained() -> Tokenizer {
        let counts = [("the", 9), (" the", 5), (" cat", 4), (" cats", 4), (" bat", 4), (" hats", 4)];
        Tokenizer::train_bpe(&counts.map(|(word, count)| (word.to_owned(), count)).into(), 265).unwrap()
    }

    #[test]
    fn training_gives_the_asked_size_and_the_same_ids_twice() {
        assert_eq!(trained().vocabulary_size(), 265);
        assert_eq!(trained().hash().unwrap(), trained().hash().unwrap());
    }

    #[test]
    fn spans_spell_their_words_and_special_spellings_are_text() {
        let tokenizer = trained();
        let tokens = Encoder::new(&tokenizer).encode(&["the", "the", END, "10 000", "猫"]).unwrap();
        let text = |position| tokenizer.inner.decode(&tokens.ids[tokens.span(position)], false).unwrap();
        assert_eq!((0..7).map(text).collect::<Vec<_>>(), [END, "the", " the", " <|endoftext|>", " 10 000", " 猫", END]);
        assert_eq!(tokens.ids.iter().filter(|id| **id == tokenizer.end_id).count(), 2);
    }

    const END: &str = super::super::END_OF_TEXT;
}
