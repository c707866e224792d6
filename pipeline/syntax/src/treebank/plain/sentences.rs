//! Where a paragraph's sentences start: by Unicode's rules, less the breaks after the treebank's abbreviations.

use unicode_segmentation::UnicodeSegmentation;

use super::UNKNOWN;
use crate::splitting::{IDEOGRAPHIC_STOPS, Splitting};

/// As in `No. 5`. Before a capital, some of them are whole words.
const BEFORE_A_NUMBER: &str = "no nos nr fig figs tab eq vol ch sec art op p pp c ca b d approx \
                               jan feb mar apr jun jul aug sep sept oct nov dec";

/// Only a capital tells a treebank's abbreviations from a sentence's end, and they seldom come before one.
const BEFORE_A_SMALL_LETTER: [&str; 6] = ["vs.", "cf.", "al.", "prof.", "jr.", "inc."];
const IDEOGRAPHIC_CLOSERS: [char; 3] = ['」', '』', '）'];

/// Whether it is all in lower case, so that no capital shows where its sentences start.
pub fn is_caseless(text: &str) -> bool {
    text.contains(char::is_lowercase) && !text.contains(char::is_uppercase)
}

/// With a capital at the start of each word, and as many bytes.
fn capitalized(text: &str) -> String {
    let capitalized = |word: &str| match word.char_indices().find(|(_, c)| c.is_alphanumeric()) {
        Some((at, c)) if c.is_lowercase() => {
            [&word[..at], &"X".repeat(c.len_utf8()), &word[at + c.len_utf8()..]].concat()
        }
        _ => word.to_owned(),
    };
    text.split_inclusive(char::is_whitespace).map(capitalized).collect()
}

/// Whether a word of lower-cased text leaves its sentence open, whatever mark it ends with.
fn goes_on_in_lower_case(word: &str, splitting: &Splitting) -> bool {
    let mut letters = word.trim_start_matches(['(', '[']).chars();
    let with_a_capital: String = letters.next().into_iter().flat_map(char::to_uppercase).chain(letters).collect();
    let is_asked_in_quotes =
        word.strip_suffix(['"', '\'', '”', '’', ')']).is_some_and(|inside| inside.ends_with(['?', '!']));
    word.ends_with("..")
        || is_asked_in_quotes
        || BEFORE_A_SMALL_LETTER.contains(&word)
        || splitting.is_abbreviation(&with_a_capital)
}

/// In bytes, from 0.
pub fn starts(paragraph: &str, splitting: &Splitting) -> Vec<usize> {
    // The rules look for a capital, and the word that `<unk>` hides may have had one.
    let (text, mut starts) = (paragraph.replace(UNKNOWN, "Xxxxx"), vec![0]);
    let with_capitals = is_caseless(paragraph).then(|| capitalized(&text));
    for (at, _) in with_capitals.as_ref().unwrap_or(&text).split_sentence_bound_indices().skip(1) {
        let Some(before) = text.get(starts[starts.len() - 1]..at) else { continue };
        // In text that is split into words already, a closing mark stands apart from its sentence.
        let closes_quotation = text[at..].starts_with("\" ") && before.matches('"').count() % 2 == 1;
        let closers = text[at..].len() - text[at..].trim_start_matches(IDEOGRAPHIC_CLOSERS).trim_start().len();
        let at = at + if closes_quotation { 2 } else { closers };
        let (last_word, rest) = (before.split_whitespace().next_back().unwrap_or_default(), &text[at..]);
        let shortened = last_word.trim_start_matches(['(', '[']).strip_suffix('.').map(str::to_lowercase);
        let is_numbered = rest.starts_with(char::is_numeric)
            && BEFORE_A_NUMBER.split(' ').any(|word| Some(word) == shortened.as_deref());
        let goes_on = if last_word.trim_end_matches(IDEOGRAPHIC_CLOSERS).ends_with(IDEOGRAPHIC_STOPS) {
            // In Japanese, a particle ties a quotation to the rest of its sentence.
            text[..at].trim_end().ends_with(IDEOGRAPHIC_CLOSERS) && rest.starts_with(['と', 'っ'])
        } else {
            let is_small = rest.starts_with(char::is_lowercase);
            is_numbered
                || !before.ends_with(char::is_whitespace)
                || is_small && (with_capitals.is_none() || goes_on_in_lower_case(last_word, splitting))
                || splitting.is_abbreviation(last_word)
        };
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

    #[test]
    fn ideographic_stops_and_text_in_lower_case_have_their_sentences() {
        for sentences in [
            &["猫 が 寝る。", "犬 も 寝る 。 ", "「 行く 。 」 と 言っ た 。 ", "「 はい 。 」 ", "次 だ 。"][..],
            &["It rains。", "it pours。"],
            &[
                "the dog barks. ",
                "mr. smith, e.g. vs. j. doe... left! ",
                "\"why?\" she asked. ",
                "élan is <unk> . ",
                "so am i. ",
                "no. 5 won.",
            ],
            &["The dog barks. the cat naps."],
        ] {
            let text = sentences.concat();
            let bounds = [starts(&text, &Splitting::penn(None)), vec![text.len()]].concat();
            assert_eq!(Vec::from_iter(bounds.windows(2).map(|bounds| &text[bounds[0]..bounds[1]])), sentences);
        }
    }
}
