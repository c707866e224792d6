//! Punctuation and symbols. They are taken as whole graphemes, so that no accent or emoji is ever cut.

use std::ops::Range;

use unicode_categories::UnicodeCategories;
use unicode_segmentation::UnicodeSegmentation;

/// No space need follow these.
pub const IDEOGRAPHIC_STOPS: [char; 3] = ['。', '！', '？'];

pub fn is_mark(c: char) -> bool {
    c.is_punctuation() || c.is_symbol()
}

pub fn are_marks(text: &str) -> bool {
    text.graphemes(true).all(|grapheme| grapheme.starts_with(is_mark))
}

/// Marks that stay together: `...`, `--`, `?!`. Each bracket is a word.
fn run_together(a: &str, b: &str) -> bool {
    a == b && !"()[]{}\"".contains(a) || "?!".contains(a) && "?!".contains(b)
}

/// The bytes of the first run of marks among the graphemes.
pub fn run_length<'a>(mut graphemes: impl Iterator<Item = &'a str>) -> usize {
    let Some(first) = graphemes.next().filter(|first| first.starts_with(is_mark)) else { return 0 };
    first.len() + graphemes.take_while(|next| run_together(first, next)).map(str::len).sum::<usize>()
}

/// Each run of marks inside a word, with whether it lies between digits.
pub fn inner_runs(word: &str) -> impl Iterator<Item = (Range<usize>, bool)> {
    word.grapheme_indices(true).filter(|(_, before)| !before.starts_with(is_mark)).filter_map(|(at, before)| {
        let start = at + before.len();
        let end = start + run_length(word[start..].graphemes(true));
        let after = word[end..].chars().next().filter(|_| end > start)?;
        Some((start..end, before.starts_with(char::is_numeric) && after.is_numeric()))
    })
}

/// Whether the text has anything that the first release split or spelled wrongly. What was computed from such a text
/// gets a new hash, and all else keeps its own.
pub fn was_misread(text: &str) -> bool {
    let is_joined_mark = |grapheme: &str| grapheme.chars().nth(1).is_some() && grapheme.contains(is_mark);
    let stops_inside = |word: &str| word.trim_end_matches(is_mark).contains(IDEOGRAPHIC_STOPS);
    !text.is_ascii()
        && (!unicode_normalization::is_nfc(text)
            || text.graphemes(true).any(is_joined_mark)
            || text.split_whitespace().any(stops_inside))
}
