//! How often each word occurs in a text.

use std::{collections::HashMap, path::Path};

use anyhow::{Result, ensure};
use espalier_io::encoding::Encoding;
use espalier_syntax::{
    splitting::NormalForm,
    treebank::{self, Plain},
};
use log::warn;

/// In lower case, with one kind of apostrophe, and without the punctuation at its ends.
fn bare(word: &str) -> String {
    let word = NormalForm::default().of(word);
    word.trim_matches(|c: char| !c.is_alphanumeric()).to_lowercase().replace('’', "'")
}

pub fn counts<'a>(words: impl Iterator<Item = &'a String>, text: &Path, encoding: Encoding) -> Result<Vec<f64>> {
    let words = Vec::from_iter(words.map(|word| bare(word)));
    let mut counts: HashMap<&str, f64> = words.iter().map(|word| (&**word, 0.0)).collect();
    let (mut all, mut numbers) = (0, 0);
    let plain = Plain { keeps_paragraphs: true, ..Plain::default() };
    for (_, source) in treebank::texts(&[text.to_owned()], encoding, plain, false)? {
        for block in source.blocks()? {
            for word in block?.text().split_whitespace() {
                counts.get_mut(&*bare(word)).into_iter().for_each(|count| *count += 1.0);
                (all, numbers) = (all + 1, numbers + usize::from(word.ends_with(|c: char| c.is_ascii_digit())));
            }
        }
    }
    let (counts, text) = (Vec::from_iter(words.iter().map(|word| counts[&**word])), text.display());
    ensure!(
        3 * numbers <= all,
        "{text} looks like a list of counts, and --frequencies reads running text. Add the counts to the table, and name them with --frequency-column."
    );
    let absent = counts.iter().filter(|&&count| count == 0.0).count();
    ensure!(
        absent < counts.len().max(1),
        "{text} has none of the table's words. Give --frequencies a text in their language."
    );
    if 10 * absent > counts.len() {
        warn!(
            "{text} lacks {absent} of the table's {} words, so the baseline is weak and gains are too high. Give a longer text.",
            counts.len()
        );
    }
    Ok(counts)
}
