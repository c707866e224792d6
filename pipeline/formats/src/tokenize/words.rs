//! The tokenizer `words`: one token for each word.

use std::{cmp::Reverse, collections::HashMap};

use anyhow::{Result, anyhow};
use serde_json::json;
use tokenizers::models::wordlevel::WordLevel;

use super::Tokenizer;

const LEAST_COUNT: u64 = 2;

impl Tokenizer {
    /// Keeps the forms that were seen at least twice, the commonest first.
    pub fn train_words(counts: &HashMap<String, u64>) -> Result<Self> {
        let mut kept: Vec<_> = counts.iter().filter(|(_, count)| **count >= LEAST_COUNT).collect();
        kept.sort_by_key(|&(word, count)| (Reverse(count), word));
        Self::of_words(&kept.into_iter().map(|(word, _)| word.as_str()).collect::<Vec<_>>())
    }

    /// The unknown word is 0, then come `words`, and last the start and the end.
    pub fn of_words(words: &[&str]) -> Result<Self> {
        // A corpus's own `<unk>` or `<s>` is an ordinary word, so the special token takes another name.
        let [unknown, start, end] = ["<unk>", "<s>", "</s>"].map(|usual| {
            let mut name = usual.to_owned();
            while words.contains(&name.as_str()) {
                name = format!("<{name}>");
            }
            name
        });
        let all = [unknown.as_str()].into_iter().chain(words.iter().copied()).chain([start.as_str(), &end]);
        let model = WordLevel::builder().vocab(all.map(str::to_owned).zip(0..).collect()).unk_token(unknown.clone());
        let inner = tokenizers::Tokenizer::new(model.build().map_err(|error| anyhow!(error))?);
        Self::new(inner, &json!({"bos_token": start, "eos_token": end}))
    }

    pub fn is_word_level(&self) -> bool {
        matches!(self.inner.get_model(), tokenizers::ModelWrapper::WordLevel(_))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tokenize::Encoder;

    #[test]
    fn rare_words_are_unknown_and_special_spellings_are_text_also_after_saving() {
        let counts = [("the", 9), ("The", 1), ("10 000", 2), ("<unk>", 3), ("<s>", 2), ("</s>", 1)];
        let folder = tempfile::tempdir().unwrap();
        let trained = Tokenizer::train_words(&counts.map(|(word, count)| (word.to_owned(), count)).into()).unwrap();
        trained.save(folder.path(), None).unwrap();
        for tokenizer in [trained, Tokenizer::in_folder(folder.path()).unwrap()] {
            let tokens = Encoder::new(&tokenizer).encode(&["The", "the", "<unk>", "10 000", "<s>", "</s>"]).unwrap();
            assert_eq!(tokens.ids, [5, 0, 1, 2, 3, 4, 0, 6]);
        }
    }
}
