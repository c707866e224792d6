//! What a line of a text is: a sentence, a paragraph, or a part of one.

use anyhow::{Result, bail};

use super::{Line, sentences};
use crate::{
    choice,
    treebank::{Source, text::has_end},
};

choice!(Layout { Lines, Paragraphs, Wrapped, Wikitext });

/// 2 for `= = Career = =`.
pub fn heading_level(line: &str) -> Option<usize> {
    let words: Vec<&str> = line.split_whitespace().collect();
    let level = words.iter().take_while(|&&word| word == "=").count();
    (level > 0 && words.len() > 2 * level && words.ends_with(&words[..level])).then_some(level)
}

/// Undoes the splits that no treebank makes.
pub fn unescaped_wikitext(line: &str) -> String {
    let joins = [(" @-@ ", "-"), (" @,@ ", ","), (" @.@ ", "."), ("n 't ", "n't ")];
    joins.into_iter().fold(line.to_owned(), |line, (split, joined)| line.replace(split, joined))
}

fn is_tree(line: &str) -> bool {
    // A transcript's `(Music)` closes what it opens, and has nothing inside.
    let only_opens = !line.contains(')') && line.split_whitespace().all(|word| word.starts_with('('));
    let is_brackets = line.starts_with('(') && (line.ends_with("))") && line.matches('(').count() > 1 || only_opens);
    is_brackets || line.starts_with("1\t") && line.split('\t').count() >= 10
}

impl Layout {
    pub fn described(self) -> &'static str {
        ["one sentence a line", "one paragraph a line", "hard-wrapped paragraphs", "WikiText"][self as usize]
    }

    /// From a file's first lines.
    pub(super) fn of(sample: &[Line], source: &Source) -> Result<Self> {
        let filled = || sample.iter().filter(|line| !line.text.trim().is_empty());
        let texts = || filled().map(|line| line.text.trim());
        if let Some(line) = filled().find(|line| !line.text.starts_with('#')).filter(|line| is_tree(line.text.trim())) {
            bail!(
                "{}:{}: this looks like a treebank, and not plain text. Give the file the extension .ptb or .conllu, \
                 or else give --layout.",
                source.path.display(),
                line.number
            );
        }
        if texts().next().and_then(heading_level).is_some() || texts().any(|text| text.contains(" @-@ ")) {
            return Ok(Self::Wikitext);
        }
        let inner_ends = |text: &str| sentences::starts(text, &source.plain.splitting).len() - 1;
        let goes_on = |pair: &&[Line]| !pair[1].starts_record && pair.iter().all(|line| !line.text.trim().is_empty());
        let continued: Vec<&str> = sample.windows(2).filter(goes_on).map(|pair| pair[0].text.trim()).collect();
        let mut widths: Vec<usize> = continued.iter().map(|text| text.chars().count()).collect();
        widths.sort();
        let width = widths.get(widths.len() * 9 / 10).copied().unwrap_or(0);
        // A wrapped line is nearly full and seldom ends a sentence or starts one, in a text whose sentences do end with marks.
        let is_cut = |text: &&&str| 3 * text.chars().count() >= 2 * width && !has_end(text);
        let starts_small = |pair: &&[Line]| !pair[1].text.trim().starts_with(char::is_uppercase);
        let runs_on = 4 * sample.windows(2).filter(goes_on).filter(starts_small).count() > continued.len();
        let ends: usize = texts().map(|text| inner_ends(text) + usize::from(has_end(text))).sum();
        Ok(if runs_on && 2 * continued.iter().filter(is_cut).count() > continued.len() && 10 * ends > continued.len() {
            Self::Wrapped
        } else if 4 * texts().filter(|text| inner_ends(text) > 0).count() > texts().count() {
            Self::Paragraphs
        } else {
            Self::Lines
        })
    }
}
