//! Where a paragraph's sentences start: by Unicode's rules, less the breaks after the treebank's abbreviations.

use unicode_segmentation::UnicodeSegmentation;

use super::UNKNOWN;
use crate::splitting::Splitting;

/// As in `No. 5`. Before a capital, some of them are whole words.
const BEFORE_A_NUMBER: &str = "no nos nr fig figs tab eq vol ch sec art op p pp c ca b d approx \
                               jan feb mar apr jun jul aug sep sept oct nov dec";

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
        let shortened = last_word.trim_start_matches(['(', '[']).strip_suffix('.').map(str::to_lowercase);
        let is_numbered = rest.starts_with(char::is_numeric)
            && BEFORE_A_NUMBER.split(' ').any(|word| Some(word) == shortened.as_deref());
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_number_starts_a_sentence_after_any_whole_word() {
        assert_eq!(starts("He won. 20 Danes saw Fig. 2 A.", &Splitting::penn(None)), [0, 8]);
    }
}
