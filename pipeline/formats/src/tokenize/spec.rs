use std::{fmt, str::FromStr};

use super::bpe;

/// A tokenizer as a user names it.
#[derive(Clone, Debug, PartialEq)]
pub enum TokenizerSpec {
    /// Byte-level BPE with this many tokens in all, to be trained on the train split.
    Bpe(usize),
    /// The forms that the train split has at least twice.
    Words,
    /// A hub name, a folder or a `tokenizer.json`.
    Pretrained(String),
}

impl FromStr for TokenizerSpec {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.strip_prefix("bpe:").map(str::parse) {
            Some(Ok(size)) if bpe::SIZES.contains(&size) => Ok(Self::Bpe(size)),
            None if text == "words" => Ok(Self::Words),
            None if text != "bpe" => Ok(Self::Pretrained(text.to_owned())),
            _ => {
                Err(format!("write bpe:N with N from {} to {}, such as bpe:4096", bpe::SIZES.start(), bpe::SIZES.end()))
            }
        }
    }
}

impl fmt::Display for TokenizerSpec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Bpe(size) => write!(f, "bpe:{size}"),
            Self::Words => f.write_str("words"),
            Self::Pretrained(name) => f.write_str(name),
        }
    }
}
