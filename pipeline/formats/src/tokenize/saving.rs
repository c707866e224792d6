//! Saving a tokenizer so that Transformers reads a text as Espalier does.

use std::path::Path;

use anyhow::{Result, anyhow};
use espalier_io::files;
use espalier_syntax::splitting::{NormalForm, Splitting};
use serde_json::{Value, json};

use super::{CONFIG_FILE, FILE, Tokenizer};

/// In the configuration: the parts of the tokenizer as they are for words that are split already.
const FOR_SINGLE_WORDS: &str = "espalier_single_words";
const SPLITTING_PARTS: [&str; 2] = ["normalizer", "pre_tokenizer"];

/// Whether the one in this folder splits a text as its treebank does.
pub fn reads_typed_text(folder: &Path) -> bool {
    files::read_json::<Value>(&folder.join(CONFIG_FILE)).is_ok_and(|config| config[FOR_SINGLE_WORDS].is_object())
}

/// Espalier splits words itself, so it does without what was added for Transformers.
pub(super) fn for_single_words(mut description: Value, config: &Value) -> Value {
    if let Some((parts, own)) = description.as_object_mut().zip(config[FOR_SINGLE_WORDS].as_object()) {
        parts.extend(own.clone());
    }
    description
}

/// `own` comes last.
fn splitting_normalizer(splitting: &Splitting, own: &Value) -> Value {
    let form = match splitting.normal_form {
        NormalForm::Nfc => Some(json!({"type": "NFC"})),
        NormalForm::Nfd => Some(json!({"type": "NFD"})),
        NormalForm::AsTyped => None,
    };
    let replace = |(pattern, content)| json!({"type": "Replace", "pattern": {"Regex": pattern}, "content": content});
    let strip = json!({"type": "Strip", "strip_left": true, "strip_right": true});
    let steps = form.into_iter().chain(splitting.replacements().into_iter().map(replace)).chain([strip, own.clone()]);
    json!({"type": "Sequence", "normalizers": Vec::from_iter(steps.filter(|step| !step.is_null()))})
}

impl Tokenizer {
    fn adding_the_start(&self) -> Value {
        let name = self.spelling(self.start_id);
        let start = json!({"SpecialToken": {"id": name, "type_id": 0}});
        let [first, second] = ["A", "B"].map(|id| json!({"Sequence": {"id": id, "type_id": 0}}));
        json!({
            "type": "TemplateProcessing",
            "single": [start, first],
            "pair": [start, first, start, second],
            "special_tokens": {&name: {"id": name, "ids": [self.start_id], "tokens": [name]}},
        })
    }

    /// In Transformers it adds the start token and, given a `splitting`, follows that as far as patterns can.
    pub fn save(&self, folder: &Path, splitting: Option<&Splitting>) -> Result<()> {
        let mut description = serde_json::to_value(&self.inner)?;
        let mut config = json!({
            "tokenizer_class": "PreTrainedTokenizerFast",
            "bos_token": self.inner.id_to_token(self.start_id),
            "eos_token": self.inner.id_to_token(self.end_id),
        });
        if self.inner.encode("", true).map_err(|error| anyhow!(error))?.get_ids().first() != Some(&self.start_id) {
            description["post_processor"] = self.adding_the_start();
        }
        if let Some(splitting) = splitting {
            config[FOR_SINGLE_WORDS] =
                SPLITTING_PARTS.map(|part| (part, description[part].clone())).into_iter().collect();
            description["normalizer"] = splitting_normalizer(splitting, &description["normalizer"]);
            if self.is_word_level() && description["pre_tokenizer"].is_null() {
                description["pre_tokenizer"] = json!({"type": "WhitespaceSplit"});
            }
        }
        files::write(&folder.join(FILE), description.to_string())?;
        files::write_json(&folder.join(CONFIG_FILE), &config)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tokenize::Encoder;

    #[test]
    fn a_saved_tokenizer_reads_typed_text_as_espalier_does_and_keeps_its_hash() {
        let counts =
            [" do", " n't", " food", " .", "I", "do", "n't", "food", "."].map(|word| (word.to_owned(), 9)).into();
        let (splitting, folder) = (Splitting::penn(None), tempfile::tempdir().unwrap());
        for tokenizer in [Tokenizer::train_bpe(&counts, 300).unwrap(), Tokenizer::train_words(&counts).unwrap()] {
            tokenizer.save(folder.path(), Some(&splitting)).unwrap();
            assert_eq!(Tokenizer::in_folder(folder.path()).unwrap().hash().unwrap(), tokenizer.hash().unwrap());
            let elsewhere = tokenizers::Tokenizer::from_file(folder.path().join(FILE)).unwrap();
            for text in [
                "I don't like the food.",
                " I do n't like  the food .",
                "(Mr. Smith's cafe\u{301} isn't in the U.S., is it?!)",
                "Well... it cannot cost $3.50, J. said--twice.",
            ] {
                let words = splitting.split(&Vec::from_iter(text.split_whitespace())).concat();
                let ids = Encoder::new(&tokenizer).encode(&words).unwrap().ids;
                assert_eq!(elsewhere.encode(text, true).unwrap().get_ids(), &ids[..ids.len() - 1], "{words:?}");
            }
        }
    }
}
