//! A parser's splitter: the sentences, tokens and words of raw text, as it has learnt them from a treebank. It changes
//! no character, and needs no spaces. `splitter.json` in the run's folder keeps it.

mod classifier;
mod features;
mod learning;
#[cfg(test)]
mod tests;
mod token;

use std::{collections::BTreeMap, mem, path::Path};

use anyhow::{Result, ensure};
use espalier_io::files;
use serde::{Deserialize, Serialize};
use unicode_segmentation::UnicodeSegmentation;

use classifier::Classifier;
use features::{Characters, Lexicon, Question};
pub use token::{Paragraph, Token, is_space, straightened, text_of, with_usual_spaces, words_of};

const FILE: &str = "splitter.json";
/// Decoding takes time in the cube of this.
pub const MOST_TOKENS_IN_A_SENTENCE: usize = 500;
const MOST_CHARACTERS_IN_A_TOKEN: usize = 2000;

#[derive(Serialize, Deserialize)]
pub struct Splitter {
    format_version: u32,
    has_spaces_in_words: bool,
    expansions: BTreeMap<String, Vec<String>>,
    #[serde(serialize_with = "in_order")]
    lexicon: Lexicon,
    classifier: Classifier,
}

fn in_order<S: serde::Serializer>(lexicon: &Lexicon, serializer: S) -> Result<S::Ok, S::Error> {
    BTreeMap::from_iter(lexicon).serialize(serializer)
}

/// The place after a grapheme that is no space.
struct Gap<'a> {
    bytes: usize,
    characters: usize,
    spaces: &'a str,
    has_more: bool,
}

impl Gap<'_> {
    /// Whether a word may go on across it.
    fn is_open(&self, has_spaces_in_words: bool) -> bool {
        self.has_more && (self.spaces.is_empty() || has_spaces_in_words && self.spaces == " ")
    }
}

fn gaps(text: &str) -> impl Iterator<Item = Gap<'_>> {
    let (mut bytes, mut characters) = (0, 0);
    // An accent after a space would be one grapheme with it, so spaces are set apart first.
    let parts = text.split_inclusive(is_space).flat_map(|stretch| {
        let (letters, space) = stretch.split_at(stretch.trim_end_matches(is_space).len());
        letters.graphemes(true).chain([space])
    });
    parts.filter_map(move |part| {
        (bytes, characters) = (bytes + part.len(), characters + part.chars().count());
        part.starts_with(|c| !is_space(c)).then(|| {
            let next = text[bytes..].trim_start_matches(is_space);
            Gap { bytes, characters, spaces: &text[bytes..text.len() - next.len()], has_more: !next.is_empty() }
        })
    })
}

impl Splitter {
    const FORMAT_VERSION: u32 = 1;

    pub fn read(folder: &Path) -> Result<Self> {
        let path = folder.join(FILE);
        ensure!(path.is_file(), "{} has no {FILE}. Give a run folder of `make train-parser`.", folder.display());
        files::read_versioned(&path, Self::FORMAT_VERSION)
    }

    pub fn write(&self, folder: &Path) -> Result<()> {
        files::write(&folder.join(FILE), serde_json::to_string(self)? + "\n")
    }

    pub fn tokens(&self, text: &str) -> Vec<Token> {
        self.tokens_of(text, self.has_spaces_in_words)
    }

    /// For each of a sentence's space-separated words, the treebank's.
    pub fn parts(&self, sentence: &[String]) -> Vec<Vec<String>> {
        let mut tokens = self.tokens_of(&sentence.join(" "), false).into_iter();
        let mut of_one = |word: &String| {
            let (mut left, mut words) = (word.replace(is_space, "").len(), Vec::new());
            while left > 0
                && let Some(token) = tokens.next()
            {
                left = left.saturating_sub(token.form.len());
                words.extend(token.words);
            }
            if words.is_empty() { vec![word.clone()] } else { words }
        };
        sentence.iter().map(&mut of_one).collect()
    }

    fn tokens_of(&self, text: &str, has_spaces_in_words: bool) -> Vec<Token> {
        let text = text.trim_start_matches(is_space);
        let (characters, mut tokens, mut words) = (Characters::new(text, &self.lexicon, !0), Vec::new(), Vec::new());
        // In bytes and in characters.
        let (mut word_start, mut token_start) = ((0, 0), 0);
        for gap in gaps(text) {
            let asks =
                |question| self.classifier.score(&characters.features(question, gap.characters, word_start.1)) > 0.0;
            let is_open = gap.is_open(has_spaces_in_words) && gap.characters - token_start < MOST_CHARACTERS_IN_A_TOKEN;
            if is_open && !asks(Question::EndsAWord) {
                continue;
            }
            words.push(text[word_start.0..gap.bytes].to_owned());
            let is_spaced = |word: &String| word.contains(' ');
            let goes_on =
                is_open && gap.spaces.is_empty() && !words.iter().any(is_spaced) && asks(Question::StaysInItsToken);
            word_start = (gap.bytes + gap.spaces.len(), gap.characters + gap.spaces.chars().count());
            if !goes_on {
                let (form, cut) = (words.concat(), mem::take(&mut words));
                let words = self.expansions.get(&form).cloned().unwrap_or(cut);
                tokens.push(Token { form, words, spaces: gap.spaces.to_owned() });
                token_start = word_start.1;
            }
        }
        tokens
    }

    /// A paragraph's. If it `is_one` sentence already, it is cut only where that has too many tokens.
    pub fn sentences(&self, tokens: Vec<Token>, is_one: bool) -> Paragraph {
        let (mut lengths, mut first, mut scores) = (Vec::new(), 0, Vec::new());
        while first + scores.len() + 1 < tokens.len() && !(is_one && tokens.len() - first <= MOST_TOKENS_IN_A_SENTENCE)
        {
            let score = self.classifier.score(&features::after_a_token(&tokens, first + scores.len(), first));
            scores.push(score);
            let length = match scores.len() {
                length if score > 0.0 && !is_one => length,
                length @ MOST_TOKENS_IN_A_SENTENCE => {
                    (length / 4..length).max_by(|&a, &b| scores[a].total_cmp(&scores[b])).map_or(length, |at| at + 1)
                }
                _ => continue,
            };
            lengths.push(length);
            first += length;
            scores.clear();
        }
        lengths.extend((first < tokens.len()).then(|| tokens.len() - first));
        let mut tokens = tokens.into_iter();
        lengths.into_iter().map(|length| tokens.by_ref().take(length).collect()).collect()
    }
}
