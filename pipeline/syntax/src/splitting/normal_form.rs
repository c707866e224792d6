//! Unicode's ways of spelling one letter, of which a model knows only that of its training text.

use serde::{Deserialize, Serialize};
use unicode_normalization::{UnicodeNormalization, is_nfc, is_nfd};

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum NormalForm {
    /// That of nearly all text, and the one that Universal Dependencies demands.
    #[default]
    Nfc,
    Nfd,
    /// For a treebank that keeps to neither.
    AsTyped,
}

impl NormalForm {
    pub fn learn<'a>(words: impl Iterator<Item = &'a str>) -> Self {
        let forms = Vec::from_iter(words.map(|word| [is_nfc(word), is_nfd(word)]).filter(|forms| *forms != [true; 2]));
        let is_usual = |form: usize| 2 * forms.iter().filter(|forms| forms[form]).count() >= forms.len();
        [Self::Nfc, Self::Nfd].into_iter().find(|&form| is_usual(form as usize)).unwrap_or(Self::AsTyped)
    }

    pub fn is_default(&self) -> bool {
        *self == Self::default()
    }

    pub fn of(self, word: &str) -> String {
        match self {
            Self::Nfc if !word.is_ascii() => word.nfc().collect(),
            Self::Nfd => word.nfd().collect(),
            Self::Nfc | Self::AsTyped => word.to_owned(),
        }
    }
}
