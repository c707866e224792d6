//! Splitting a user's text into words as one treebank does: `splitting.json`, in datasets and run folders.

mod learning;
mod lexicon;
mod marks;
mod normal_form;
mod patterns;
mod quotes;
#[cfg(test)]
mod tests;

use std::{
    collections::{BTreeMap, BTreeSet},
    path::Path,
};

use anyhow::Result;
use espalier_io::files;
use serde::{Deserialize, Serialize};
use unicode_segmentation::UnicodeSegmentation;

use crate::{language, tree::unescaped};
pub use learning::{Spelled, WORDS_TO_LEARN_FROM};
use lexicon::Lexicon;
pub use marks::{IDEOGRAPHIC_STOPS, was_misread};
use marks::{are_marks, inner_runs, is_mark, run_length};
pub use normal_form::NormalForm;
use quotes::Quotes;

const FILE: &str = "splitting.json";

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Splitting {
    format_version: u32,
    /// The treebank's, as it is declared or else as its words suggest.
    pub language: Option<String>,
    /// Clitics such as `l'` and `n't`, folded.
    prefixes: BTreeSet<String>,
    suffixes: BTreeSet<String>,
    /// Marks that part a word between letters, and between digits.
    inner_marks: [BTreeSet<char>; 2],
    /// Where the treebank departs from those rules: `du`, `cannot`, `Mr.`, `e-mail`.
    exceptions: BTreeMap<String, Vec<String>>,
    /// Given where the treebank has no raw text, and may have rewritten them.
    quotes: Option<Quotes>,
    /// The treebank's commoner one, straight or curly.
    apostrophe: Option<char>,
    #[serde(default, skip_serializing_if = "NormalForm::is_default")]
    pub normal_form: NormalForm,
    #[serde(default, skip_serializing_if = "Lexicon::is_empty")]
    lexicon: Lexicon,
}

fn folded(text: &str) -> String {
    text.to_lowercase().replace('’', "'")
}

fn is_address(word: &str) -> bool {
    word.contains("://")
        || word.starts_with("www.")
        || word.split_once('@').is_some_and(|(name, host)| !name.is_empty() && host.contains('.'))
}

impl Splitting {
    const FORMAT_VERSION: u32 = 1;
    /// Bounds the work on a word, which is otherwise quadratic.
    const LONGEST_WORD: usize = 300;

    /// For text that has no treebank to go by.
    pub fn penn(language: Option<&str>) -> Self {
        Self::learn(&[Vec::new()], language)
    }

    /// Whether the stop that it ends with is its own, as in `Mr.` or `(J.`.
    pub fn is_abbreviation(&self, word: &str) -> bool {
        let has_own_stop = |last: &String| last.ends_with('.') && last.contains(char::is_alphabetic);
        let bare = word.trim_start_matches(is_mark);
        word.ends_with('.')
            && (learning::PENN_EXCEPTIONS.contains(&bare) || self.parts(word, false).last().is_some_and(has_own_stop))
    }

    /// Whether it can find the words of a text that has no spaces.
    pub fn needs_no_spaces(&self) -> bool {
        !self.lexicon.is_empty()
    }

    /// The first release kept no lexicon, so `learn` gives the rules to take one from.
    pub fn with_a_lexicon(self, learn: impl FnOnce() -> Result<Option<Self>>) -> Result<Self> {
        const UNSPACED_LANGUAGES: [&str; 6] = ["ja", "zh", "yue", "lzh", "th", "km"];
        let lacks_one =
            self.lexicon.is_empty() && self.language.as_deref().is_some_and(|own| UNSPACED_LANGUAGES.contains(&own));
        Ok(match if lacks_one { learn()? } else { None } {
            Some(Self { lexicon, .. }) => Self { lexicon, ..self },
            None => self,
        })
    }

    pub fn is_in(folder: &Path) -> bool {
        folder.join(FILE).is_file()
    }

    /// Datasets and runs of earlier releases have none.
    pub fn read(folder: &Path) -> Result<Option<Self>> {
        Self::is_in(folder).then(|| files::read_versioned(&folder.join(FILE), Self::FORMAT_VERSION)).transpose()
    }

    pub fn write(&self, folder: &Path) -> Result<()> {
        files::write_json(&folder.join(FILE), self)
    }

    /// For each space-separated word of a sentence, the treebank's words. Text that is split already stays so.
    pub fn split(&self, sentence: &[impl AsRef<str>]) -> Vec<Vec<String>> {
        let words: Vec<String> = sentence.iter().map(|word| unescaped(self.normal_form.of(word.as_ref()))).collect();
        if self.needs_no_spaces() && language::lacks_spaces(words.iter().map(String::as_str)) {
            return words.iter().map(|word| self.lexicon.words(word)).collect();
        }
        let last = words.iter().rposition(|word| !are_marks(word));
        let has_own_stop = words.last().is_some_and(|word| word == ".");
        let parts = |(at, word): (usize, &String)| self.parts(word, Some(at) == last && !has_own_stop);
        let mut split: Vec<_> = words.iter().enumerate().map(parts).collect();
        self.quotes.iter().for_each(|quotes| quotes.rewrite(&mut split));
        if let Some(usual) = self.apostrophe {
            let with_letters = split.iter_mut().flatten().filter(|part| part.contains(char::is_alphabetic));
            with_letters.for_each(|part| *part = part.replace(['\'', '’'], &usual.to_string()));
        }
        split
    }

    fn exception(&self, word: &str) -> Option<Vec<String>> {
        self.exceptions.get(word).cloned().or_else(|| {
            // `Du` is `De le`.
            let mut letters = word.chars();
            let lowered: String = letters.next()?.to_lowercase().chain(letters).collect();
            let mut parts = self.exceptions.get(&lowered)?.clone();
            let mut letters = parts.first()?.chars();
            parts[0] = letters.next()?.to_uppercase().chain(letters).collect();
            Some(parts)
        })
    }

    fn parts(&self, word: &str, ends_sentence: bool) -> Vec<String> {
        // At a sentence's end a stop is the sentence's, unless the word is one like `U.K.`.
        let loses_stop = |stem: &str| ends_sentence && !stem.contains('.') && !are_marks(stem);
        match self.exception(word).filter(|parts| !parts.is_empty() && !word.strip_suffix('.').is_some_and(loses_stop))
        {
            Some(parts) => parts,
            None => match self.cut(word, ends_sentence) {
                Some(at) => [
                    self.parts(&word[..at], ends_sentence && are_marks(&word[at..]) && !word[at..].contains('.')),
                    self.parts(&word[at..], ends_sentence),
                ]
                .concat(),
                None => vec![word.to_owned()],
            },
        }
    }

    /// Where the rules first part a word.
    fn cut(&self, word: &str, ends_sentence: bool) -> Option<usize> {
        // Most words are plain letters, which only a clitic can part, and graphemes are slow to find.
        let is_plain = word.bytes().all(|byte| byte.is_ascii_alphanumeric());
        let is_clitic = [&self.prefixes, &self.suffixes].iter().any(|clitics| clitics.contains(&folded(word)));
        let (opening, closing) =
            if is_plain { (0, 0) } else { (run_length(word.graphemes(true)), run_length(word.graphemes(true).rev())) };
        if is_clitic || opening == word.len() || word.len() > Self::LONGEST_WORD {
            return None;
        }
        let places = || word.char_indices().map(|(at, _)| at).skip(1);
        let is_an_edge = |at: &usize| is_plain || word.grapheme_indices(true).any(|(edge, _)| edge == *at);
        let stem = &word[..word.len() - closing];
        // `J.` and `U.S.`
        let is_initials = word.strip_suffix('.').is_some_and(|stem| {
            stem.split('.').all(|part| part.chars().count() == 1 && part.chars().all(char::is_alphabetic))
                && (stem.contains('.') || !ends_sentence && stem != "I" && stem.chars().all(char::is_uppercase))
        });
        let opens = opening > 0 && !self.suffixes.contains(&folded(word.trim_end_matches(is_mark)));
        let parts_here = |(run, in_number): &(std::ops::Range<usize>, bool)| {
            let mut marks = word[run.clone()].chars();
            marks.next().is_some_and(|mark| {
                self.inner_marks[usize::from(*in_number)].contains(&mark)
                    || IDEOGRAPHIC_STOPS.contains(&mark)
                    || marks.next().is_some() && ".-".contains(mark)
            })
        };
        let is_fraction = word.starts_with('.') && word[1..].starts_with(|c: char| c.is_ascii_digit());
        (opens && !is_fraction)
            .then_some(opening)
            .or((closing > 0 && !is_initials && !(is_address(word) && word.ends_with('/'))).then_some(stem.len()))
            .or_else(|| {
                let prefix =
                    || places().filter(|&at| self.prefixes.contains(&folded(&word[..at]))).filter(is_an_edge).last();
                let suffix = || places().filter(|&at| self.suffixes.contains(&folded(&word[at..]))).find(is_an_edge);
                let inner = || (!is_plain).then(|| inner_runs(word).find(parts_here))?.map(|(run, _)| run.start);
                if is_address(word) { None } else { prefix().or_else(suffix).or_else(inner) }
            })
    }
}
