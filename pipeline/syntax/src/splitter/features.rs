//! What the classifier sees of a gap between two characters, and of one between two tokens. All of it is part of the
//! format: a change needs a new version.

use std::collections::HashMap;

use super::{
    Token,
    classifier::{Features, hash_of, mixed},
    is_space, straightened,
};

const LONGEST_KNOWN_WORD: usize = 12;
/// Of the text between two spaces, on each side of a gap.
const LONGEST_STRETCH: usize = 24;

/// For each word's hash, one bit for each fold of the training text that has it.
pub type Lexicon = HashMap<u64, u16>;

pub enum Question {
    EndsAWord = 1,
    StaysInItsToken,
    EndsASentence,
}

fn folded(c: char) -> u32 {
    if is_space(c) { ' ' } else { straightened(c).to_lowercase().next().unwrap_or(c) }.into()
}

/// Punctuation stands for itself.
fn class(c: char) -> u32 {
    let class = match c {
        '\u{3041}'..='\u{309f}' => 'h',
        '\u{30a1}'..='\u{30fa}' | 'ー' => 'k',
        '\u{3400}'..='\u{9fff}' | '々' => 'c',
        _ if c.is_uppercase() => 'A',
        _ if c.is_lowercase() => 'a',
        _ if c.is_numeric() => '0',
        _ if c.is_alphabetic() => 'x',
        _ => return folded(c),
    };
    class.into()
}

pub fn hash_of_word(word: &str) -> u64 {
    hash_of(word.chars().map(folded))
}

/// The classes of its characters, with each run as one.
fn shape(word: &str) -> u64 {
    let mut classes = Vec::from_iter(word.chars().map(class));
    classes.dedup();
    hash_of(classes.into_iter().take(4))
}

/// A paragraph. Gap i lies before character i.
pub struct Characters {
    letters: Vec<u32>,
    classes: Vec<u32>,
    /// For each gap, one bit for each length of a known word that ends there, starts there, and crosses it.
    known: Vec<[u16; 3]>,
    /// For each character, the signs of an address between the spaces around it.
    addresses: Vec<u8>,
}

impl Characters {
    /// Only the words of `folds` are known, so that training meets unknown ones too.
    pub fn new(text: &str, lexicon: &Lexicon, folds: u16) -> Self {
        let letters = Vec::from_iter(text.chars().map(folded));
        let mut known = vec![[0; 3]; letters.len() + 1];
        for start in 0..letters.len() {
            let mut hash = hash_of([0u32; 0]);
            for (inner, &letter) in letters[start..].iter().take(LONGEST_KNOWN_WORD).enumerate() {
                hash = mixed(hash, letter.into());
                if lexicon.get(&hash).is_some_and(|own| own & folds != 0) {
                    let bit = 1 << inner.min(5);
                    known[start + inner + 1][0] |= bit;
                    known[start][1] |= bit;
                    known[start + 1..start + inner + 1].iter_mut().for_each(|gap| gap[2] |= bit);
                }
            }
        }
        let signs = |stretch: &str| {
            let signs =
                ["://", "@", "www.", ".com"].iter().fold(0, |all, sign| 2 * all + u8::from(stretch.contains(sign)));
            std::iter::repeat_n(signs, stretch.chars().count())
        };
        let addresses = text.split_inclusive(is_space).flat_map(signs).collect();
        Self { classes: text.chars().map(class).collect(), letters, known, addresses }
    }

    /// The word before the gap began at `word_start`.
    pub fn features(&self, question: Question, gap: usize, word_start: usize) -> Features {
        let mut features = Features::new(question as u64);
        let around = |all: &[u32]| {
            std::array::from_fn::<_, 8, _>(|at| all.get((gap + at).wrapping_sub(4)).map_or(' '.into(), |&c| c))
        };
        let (letters, classes) = (around(&self.letters), around(&self.classes));
        for (length, starts) in [(1, 1..7), (2, 1..6), (3, 1..5), (4, 1..4)] {
            for start in starts {
                let part = |all: &[u32]| hash_of(all[start..start + length].iter().copied());
                features.add(1, [(8 * start + length) as u64, part(&letters)]);
                features.add(2, [(8 * start + length) as u64, part(&classes)]);
            }
        }
        let [before, after, class_before, class_after] =
            [letters[3], letters[4], classes[3], classes[4]].map(u64::from);
        let pair = mixed(class_before, class_after << 21);
        features.add(3, [before, class_after]);
        features.add(4, [class_before, after]);

        let known = self.known[gap];
        for (kind, lengths) in (0..).zip(known) {
            (0..6).filter(|bit| lengths >> bit & 1 == 1).for_each(|bit| features.add(5, [kind, bit, pair]));
        }
        let longest = known.map(|lengths| lengths.leading_zeros().into());
        features.add(6, longest);
        features.add(7, [hash_of(longest), pair]);

        let in_the_stretch = |letter: &&u32| **letter != u32::from(' ');
        let left = hash_of(self.letters[..gap].iter().rev().take(LONGEST_STRETCH).take_while(in_the_stretch).copied());
        let right = hash_of(self.letters[gap..].iter().take(LONGEST_STRETCH).take_while(in_the_stretch).copied());
        features.add(8, [left]);
        features.add(9, [right]);
        features.add(10, [left, right]);
        features.add(11, [right, class_before]);
        features.add(12, [self.addresses[gap].into(), pair]);
        features.add(13, [u64::from(self.addresses[gap] > 0)]);

        let length = (gap - word_start).min(LONGEST_STRETCH);
        let word = hash_of(self.letters[gap - length..gap].iter().copied());
        let is_known = u64::from(known[0] >> (length.max(1) - 1).min(5) & 1);
        features.add(14, [word]);
        features.add(15, [word, after]);
        features.add(16, [word, class_after]);
        features.add(17, [length.min(8) as u64, is_known, pair]);
        features.add(18, [length.min(8) as u64, is_known, longest[1], longest[2]]);
        features
    }
}

/// The gap after `tokens[at]`, in a sentence that began with `tokens[first]`.
pub fn after_a_token(tokens: &[Token], at: usize, first: usize) -> Features {
    let mut features = Features::new(Question::EndsASentence as u64);
    let near = |offset: usize| tokens.get((at + offset).wrapping_sub(2));
    let words = std::array::from_fn::<_, 6, _>(|offset| near(offset).map_or(0, |token| hash_of_word(&token.form)));
    // A paragraph's end counts as a space, whether or not one was typed.
    let is_joined = |offset: usize, token: &Token| token.spaces.is_empty() && near(offset + 1).is_some();
    let spaced_shape =
        |offset| near(offset).map_or(0, |token| mixed(shape(&token.form), is_joined(offset, token).into()));
    let shapes = std::array::from_fn::<_, 6, _>(spaced_shape);
    let cased = std::array::from_fn::<_, 6, _>(|offset| mixed(words[offset], shapes[offset]));
    for offset in 0..6 {
        features.add(1, [offset as u64, cased[offset]]);
        features.add(2, [offset as u64, shapes[offset]]);
        features.add(3, [offset as u64, words[offset], shapes[2], shapes[3]]);
    }
    for offset in 0..4 {
        features.add(4, [offset as u64, shapes[offset], shapes[offset + 1], shapes[offset + 2]]);
        features.add(5, [offset as u64, words[offset], words[offset + 1]]);
    }
    features.add(6, [shapes[2], shapes[3]]);
    features.add(7, [shapes[1], shapes[2], shapes[3], shapes[4]]);
    let doublings = |count: usize| u64::from((count + 1).ilog2().min(6));
    features.add(8, [doublings(at - first), shapes[2], shapes[3]]);
    features.add(9, [doublings(tokens.len() - at), shapes[2], shapes[3]]);
    features.add(
        10,
        [doublings(tokens[at].form.chars().count()), doublings(near(1).map_or(0, |it| it.form.len())), shapes[2]],
    );
    let recent =
        tokens[first..=at].iter().rev().take(80).filter_map(|token| token.form.chars().next()).map(straightened);
    let open = recent.fold([0i64; 2], |[quotes, brackets], c| {
        [quotes ^ i64::from(c == '"'), brackets + i64::from("([「（".contains(c)) - i64::from(")]」）".contains(c))]
    });
    features.add(11, [open[0] as u64, shapes[2], shapes[3]]);
    features.add(12, [open[1].signum() as u64, shapes[2]]);
    features.add(13, [shape(&tokens[first].form), shapes[2], shapes[3]]);
    features
}
