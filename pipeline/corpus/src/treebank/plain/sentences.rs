//! Where a paragraph's sentences start: by Unicode's rules, less the breaks after the treebank's abbreviations.

use unicode_segmentation::UnicodeSegmentation;

use super::UNKNOWN;
use crate::splitting::Splitting;

/// Whether it ends as a sentence does, but for any closing marks.
pub fn has_end(text: &str) -> bool {
    text.trim_end_matches([' ', '"', '\'', ')', ']', '”', '’', '»', '“', '_'])
        .ends_with(['.', '!', '?', '…', '。', '！', '？', '।', '؟'])
}

/// In bytes, from 0.
pub fn starts(paragraph: &str, splitting: &Splitting) -> Vec<usize> {
    // The rules look for a capital, and the word that `<unk>` hides may have had one.
    let (text, mut starts) = (paragraph.replace(UNKNOWN, "Xxxxx"), vec![0]);
    for (at, _) in text.split_sentence_bound_indices().skip(1) {
        let Some(before) = text.get(starts[starts.len() - 1]..at) else { continue };
        // In text that is split into words already, a closing mark stands apart from its sentence.
        let closes_quotation = text[at..].starts_with("\" ") && before.matches('"').count() % 2 == 1;
        let at = at + if closes_quotation { 2 } else { 0 };
        let (last_word, rest) = (before.split_whitespace().next_back().unwrap_or_default(), &text[at..]);
        // `No. 5`, `Fig. 2`
        let is_numbered = last_word.len() <= 4
            && last_word.starts_with(char::is_alphabetic)
            && last_word.ends_with('.')
            && rest.starts_with(char::is_numeric);
        let goes_on = is_numbered
            || !before.ends_with(char::is_whitespace)
            || rest.starts_with(char::is_lowercase)
            || splitting.is_abbreviation(last_word);
        if !goes_on && before.contains(char::is_alphanumeric) && rest.contains(char::is_alphanumeric) {
            starts.push(at);
        }
    }
    starts
}
