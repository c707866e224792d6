//! Finding words in text that has no spaces: the likeliest sequence under the treebank's word counts.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use unicode_segmentation::UnicodeSegmentation;

use super::marks::is_mark;
use crate::language;

/// In graphemes.
const LONGEST_WORD: usize = 20;
/// In nats, on top of what a word that was seen once costs: for an unseen word, and for each of its graphemes.
const UNSEEN_WORD: f64 = 2.0;
const UNSEEN_IDEOGRAPH_OR_HIRAGANA: f64 = 3.0;
const UNSEEN_LETTER: f64 = 0.3;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Lexicon(BTreeMap<String, u32>);

/// An unseen word keeps to one script.
#[derive(PartialEq)]
enum Script {
    Hiragana,
    Katakana,
    Digits,
    Alphabet,
    Marks,
    Other,
}

fn script(grapheme: &str) -> Script {
    match grapheme.chars().next().unwrap_or_default() {
        c if is_mark(c) => Script::Marks,
        '\u{3041}'..='\u{309f}' => Script::Hiragana,
        '\u{30a0}'..='\u{30ff}' => Script::Katakana,
        '0'..='9' | '０'..='９' => Script::Digits,
        c if c.is_lowercase() || c.is_uppercase() => Script::Alphabet,
        _ => Script::Other,
    }
}

impl Lexicon {
    /// Empty unless the words are of a script that is written without spaces.
    pub fn learn<'a>(words: impl Iterator<Item = &'a str> + Clone) -> Self {
        let mut counts = BTreeMap::new();
        if language::Spacing::default().with(words.clone()).is_of_an_unspaced_script() {
            words.for_each(|word| *counts.entry(word.to_owned()).or_default() += 1);
        }
        Self(counts)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn words(&self, text: &str) -> Vec<String> {
        let (graphemes, once) =
            (Vec::from_iter(text.grapheme_indices(true)), f64::from(self.0.values().sum::<u32>()).ln());
        let place = |at: usize| graphemes.get(at).map_or(text.len(), |(place, _)| *place);
        // For each place, the least cost of the text before it, and where its last word then starts.
        let mut best = vec![(f64::INFINITY, 0); graphemes.len() + 1];
        best[0].0 = 0.0;
        for start in 0..graphemes.len() {
            let (first, mut unseen) = (script(graphemes[start].1), once + UNSEEN_WORD);
            for end in start + 1..=graphemes.len().min(start + LONGEST_WORD) {
                unseen += match script(graphemes[end - 1].1) {
                    last if last != first || last == Script::Marks && end > start + 1 => f64::INFINITY,
                    Script::Hiragana | Script::Other => UNSEEN_IDEOGRAPH_OR_HIRAGANA,
                    Script::Katakana | Script::Digits | Script::Alphabet | Script::Marks => UNSEEN_LETTER,
                };
                let seen = self.0.get(&text[place(start)..place(end)]).map(|&count| once - f64::from(count).ln());
                let cost = best[start].0 + seen.unwrap_or(unseen);
                if cost < best[end].0 {
                    best[end] = (cost, start);
                }
            }
        }
        let ends = Vec::from_iter(std::iter::successors(Some(graphemes.len()), |&end| (end > 0).then(|| best[end].1)));
        ends.windows(2).rev().map(|bounds| text[place(bounds[1])..place(bounds[0])].to_owned()).collect()
    }
}
