//! Writing quotation marks as a treebank does.

use serde::{Deserialize, Serialize};

use super::are_marks;

/// The ways to write a double quotation's start and end, and then a single one's. The first of each serves for both.
const WAYS: [[&[&str]; 2]; 2] = [[&["\"", "``", "“"], &["\"", "''", "”"]], [&["'", "`", "‘"], &["'", "’"]]];

/// As `WAYS`. A treebank that has none of a kind leaves the user's.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Quotes([[Option<String>; 2]; 2]);

impl Quotes {
    pub fn learn(words: &[&str]) -> Self {
        let commonest = |ways: &[&str]| {
            // A straight mark is counted for both sides, and Penn's `'` ends quotations and possessives alike.
            let count = |way: &str| words.iter().filter(|word| **word == way).count();
            let weight = |way: &str| match way {
                "'" if ways.contains(&"`") && count("``") > count("\"") => 0,
                _ if way == ways[0] => count(way),
                _ => 2 * count(way),
            };
            ways.iter().filter(|way| weight(way) > 0).max_by_key(|way| weight(way)).map(|way| way.to_string())
        };
        Self(WAYS.map(|sides| sides.map(commonest)))
    }

    /// `sentence` has the parts of each of the user's words.
    pub fn rewrite(&self, sentence: &mut [Vec<String>]) {
        let mut is_open = [false; 2];
        for parts in sentence {
            let first_letters = parts.iter().position(|part| !are_marks(part));
            for (at, part) in parts.iter_mut().enumerate() {
                let Some(kind) = WAYS.iter().position(|sides| sides.concat().contains(&part.as_str())) else {
                    continue;
                };
                let opens = match first_letters {
                    _ if part != WAYS[kind][0][0] => WAYS[kind][0].contains(&part.as_str()),
                    Some(letters) => at < letters,
                    // A lone `'` is mostly a possessive.
                    None => kind == 0 && !is_open[kind],
                };
                is_open[kind] = opens;
                self.0[kind][usize::from(!opens)].iter().for_each(|usual| part.clone_from(usual));
            }
        }
    }
}
