//! Content hashes, which name datasets, runs and results.

use std::{fs::File, io, path::Path};

use anyhow::{Context, Result};
use serde::Serialize;
use sha2::{Digest, Sha256};

pub fn of_bytes(bytes: &[u8]) -> String {
    format!("{:x}", Sha256::digest(bytes))
}

pub fn of_file(path: &Path) -> Result<String> {
    let mut hasher = Sha256::new();
    File::open(path)
        .and_then(|mut file| io::copy(&mut file, &mut hasher))
        .with_context(|| format!("cannot read {}", path.display()))?;
    Ok(format!("{:x}", hasher.finalize()))
}

/// Keys are sorted first, so reordering a struct's fields renames nothing.
pub fn of_value(value: &impl Serialize) -> Result<String> {
    let mut value = serde_json::to_value(value)?;
    value.sort_all_objects();
    Ok(of_bytes(value.to_string().as_bytes()))
}

pub fn short(hash: &str) -> &str {
    hash.get(..8).unwrap_or(hash)
}

/// A folder's name: a readable slug of `parts`, then the start of `hash`.
pub fn folder_name(parts: &[&str], hash: &str) -> String {
    const LONGEST_PART: usize = 32;
    let parts: Vec<String> = parts.iter().map(|part| part.chars().take(LONGEST_PART).collect()).collect();
    let text = parts.join("-").to_lowercase();
    let words = text.split(|c: char| !c.is_alphanumeric() && c != '.').map(|word| word.trim_matches('.'));
    words.filter(|word| !word.is_empty()).chain([short(hash)]).collect::<Vec<_>>().join("-")
}

/// Identifies a sequence of sentences by their words alone. Perplexities compare only where it agrees.
#[derive(Default)]
pub struct WordsHash(Sha256);

impl WordsHash {
    pub fn add(&mut self, words: &[String]) {
        let mut text = String::new();
        Self::spell(words, &mut text);
        self.add_spelled(&text);
    }

    /// Appends what is hashed of a sentence, which any thread can do ahead of its turn.
    pub fn spell(words: &[String], text: &mut String) {
        text.extend(words.iter().flat_map(|word| [word, "\t"]).chain(["\n"]));
    }

    pub fn add_spelled(&mut self, text: &str) {
        self.0.update(text);
    }

    pub fn finish(self) -> String {
        format!("{:x}", self.0.finalize())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn folder_names_are_safe_and_readable() {
        assert_eq!(
            folder_name(&["../My $corpus's", "bpe:40", "λ0.1"], "0123456789"),
            "my-corpus-s-bpe-40-λ0.1-01234567"
        );
    }
}
