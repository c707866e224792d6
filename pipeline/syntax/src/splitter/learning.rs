//! Learning a splitter from a treebank's raw text.

use std::collections::{BTreeMap, HashMap};

use rand::{SeedableRng, seq::SliceRandom};
use rand_chacha::ChaCha8Rng;

use super::{
    Paragraph, Splitter, Token,
    classifier::Learner,
    features::{self, Characters, Lexicon, Question},
    gaps, is_space, text_of,
};

const EPOCHS: usize = 5;
const FOLDS: usize = 16;
/// Longer paragraphs are learnt in pieces, so that a treebank that marks none is shuffled and has folds too.
const SENTENCES_IN_A_PIECE: usize = 8;

fn is_cut_into_its_words(token: &Token) -> bool {
    token.words.concat() == token.form
}

/// The words that a token's characters are cut into.
fn stretches(token: &Token) -> Vec<&str> {
    if is_cut_into_its_words(token) { token.words.iter().map(String::as_str).collect() } else { vec![&token.form] }
}

/// Of the tokens that most often stand for words that are no parts of them, as `du` for `de le`.
fn expansions<'a>(tokens: impl Iterator<Item = &'a Token>) -> BTreeMap<String, Vec<String>> {
    let mut votes = HashMap::<&str, BTreeMap<&[String], usize>>::new();
    tokens.for_each(|token| *votes.entry(&token.form).or_default().entry(&token.words).or_default() += 1);
    let usual = votes.into_iter().filter_map(|(form, ways)| Some((form, ways.into_iter().max_by_key(|way| way.1)?.0)));
    let expanding = usual.filter(|(form, words)| words.len() > 1 && words.concat() != *form);
    expanding.map(|(form, words)| (form.to_owned(), words.to_vec())).collect()
}

impl Splitter {
    pub fn learn(paragraphs: &[Paragraph]) -> Self {
        let pieces = paragraphs.iter().flat_map(|paragraph| paragraph.chunks(SENTENCES_IN_A_PIECE));
        let count = pieces.clone().count();
        let mut pieces = Vec::from_iter(pieces.enumerate().map(|(at, piece)| (1 << (at * FOLDS / count), piece)));
        let mut lexicon = Lexicon::new();
        for (fold, piece) in &pieces {
            for word in piece.iter().flatten().flat_map(stretches) {
                *lexicon.entry(features::hash_of_word(word)).or_default() |= fold;
            }
        }
        let tokens = || paragraphs.iter().flatten().flatten();
        // A few numbers with spaces are not worth the risk of joining two words.
        let has_spaces_in_words =
            100 * tokens().filter(|token| token.form.contains(is_space)).count() > tokens().count();
        let (mut learner, mut random) = (Learner::new(), ChaCha8Rng::seed_from_u64(0));
        for _ in 0..EPOCHS {
            pieces.shuffle(&mut random);
            for &(fold, piece) in &pieces {
                let tokens = piece.concat();
                let characters = Characters::new(&text_of(&tokens), &lexicon, !fold);
                learn_words(&mut learner, &tokens, &characters, has_spaces_in_words);
                let mut first = 0;
                for sentence in piece {
                    let end = first + sentence.len();
                    for at in first..end.min(tokens.len() - 1) {
                        learner.learn(&features::after_a_token(&tokens, at, first), at + 1 == end);
                    }
                    first = end;
                }
            }
        }
        Self {
            format_version: Self::FORMAT_VERSION,
            has_spaces_in_words,
            expansions: expansions(tokens()),
            lexicon,
            classifier: learner.classifier,
        }
    }
}

fn learn_words(learner: &mut Learner, tokens: &[Token], characters: &Characters, has_spaces_in_words: bool) {
    // For each gap that ends a word: whether its token goes on, and where the next word starts.
    let (mut ends, mut at) = (HashMap::new(), 0);
    for token in tokens {
        let words = stretches(token);
        for (later, word) in (0..words.len()).rev().zip(words) {
            let end = at + word.chars().count();
            at = end + if later == 0 { token.spaces.chars().count() } else { 0 };
            ends.insert(end, (later > 0, at));
        }
    }
    let mut word_start = 0;
    for gap in gaps(&text_of(tokens)) {
        let end = ends.get(&gap.characters);
        if gap.is_open(has_spaces_in_words) {
            learner.learn(&characters.features(Question::EndsAWord, gap.characters, word_start), end.is_some());
        }
        if let Some(&(goes_on, next)) = end {
            if gap.spaces.is_empty() && gap.has_more {
                learner.learn(&characters.features(Question::StaysInItsToken, gap.characters, word_start), goes_on);
            }
            word_start = next;
        }
    }
}
