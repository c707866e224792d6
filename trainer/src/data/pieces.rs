//! Splitting a batch into pieces that fit in memory, while its means stay those of the whole.

use std::ops::Add;

use anyhow::Result;
use espalier_corpus::{dataset::Row, tree::actions::CLOSE};

use super::{Batcher, Passage, passages};
use crate::team;

/// What the attention loss is divided by.
#[derive(Clone, Copy, Debug, Default)]
pub struct Counts {
    pub sentences: usize,
    pub sentences_of_several_words: usize,
    pub words: usize,
}

impl Counts {
    fn of_a_sentence(words: usize) -> Self {
        Self { sentences: 1, sentences_of_several_words: usize::from(words > 1), words }
    }
}

impl Add for Counts {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            sentences: self.sentences + other.sentences,
            sentences_of_several_words: self.sentences_of_several_words + other.sentences_of_several_words,
            words: self.words + other.words,
        }
    }
}

/// What a batch's losses are divided by.
#[derive(Clone, Copy, Debug, Default)]
pub struct Totals {
    pub all: Counts,
    /// Of the sentences that come with distances.
    pub with_trees: Counts,
    pub predicted_tokens: usize,
    pub phrases: usize,
    /// The predicted tokens of the longest passage.
    pub longest: usize,
}

impl Totals {
    pub fn of(passages: &[impl AsRef<[Row]>]) -> Self {
        passages.iter().map(AsRef::as_ref).fold(Self::default(), Self::with)
    }

    /// Without the sentences' ends.
    pub fn word_tokens(&self) -> usize {
        self.predicted_tokens - self.all.sentences
    }

    fn with(mut self, passage: &[Row]) -> Self {
        let before = self.predicted_tokens;
        for row in passage {
            let counts = Counts::of_a_sentence(row.tokens.word_count());
            self.all = self.all + counts;
            if !row.distances.is_empty() {
                self.with_trees = self.with_trees + counts;
            }
            self.predicted_tokens += row.tokens.predicted();
            self.phrases += phrases(row);
        }
        Self { longest: self.longest.max(self.predicted_tokens - before), ..self }
    }
}

impl Add for Totals {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            all: self.all + other.all,
            with_trees: self.with_trees + other.with_trees,
            predicted_tokens: self.predicted_tokens + other.predicted_tokens,
            phrases: self.phrases + other.phrases,
            longest: self.longest.max(other.longest),
        }
    }
}

pub fn phrases(row: &Row) -> usize {
    row.actions.iter().filter(|&&action| action == CLOSE).count()
}

pub fn length(passage: &[Row], batcher: &impl Batcher) -> usize {
    passage.iter().map(|row| batcher.length(row)).sum()
}

/// Whether the model can take it. One that it cannot is a single sentence.
pub fn fits(passage: &[Row], batcher: &impl Batcher) -> bool {
    passage.iter().all(|row| batcher.fits(row))
}

/// Pieces of about even size and at most `limit` tokens, longest passages first. A longer passage goes alone.
pub fn pieces<'a>(passages: &'a [Passage], batcher: &impl Batcher, limit: usize) -> Vec<Vec<&'a [Row]>> {
    let mut sorted: Vec<_> = passages.iter().map(|passage| (length(passage, batcher), &passage[..])).collect();
    sorted.sort_by_key(|&(length, _)| std::cmp::Reverse(length));
    let total: usize = sorted.iter().map(|(length, _)| length).sum();
    let even = total.div_ceil(total.div_ceil(limit).max(1));
    let (mut pieces, mut filled) = (Vec::<Vec<&[Row]>>::new(), 0);
    for (length, passage) in sorted {
        match pieces.last_mut() {
            Some(piece) if filled < even && filled + length <= limit => piece.push(passage),
            _ => {
                pieces.push(vec![passage]);
                filled = 0;
            }
        }
        filled += length;
    }
    pieces
}

/// Treats all the rows that `groups` gives as one batch, and visits this process's share. It reads them twice, so as
/// not to hold them.
pub fn for_each_piece<G: Iterator<Item = Result<Vec<Row>>>>(
    groups: impl Fn() -> G,
    batcher: &impl Batcher,
    limit: usize,
    mut visit: impl FnMut(&[&[Row]], &Totals) -> Result<()>,
) -> Result<()> {
    let fitting = |rows| passages(rows, batcher.context_tokens()).into_iter().filter(|passage| fits(passage, batcher));
    let mut totals = Totals::default();
    for rows in groups() {
        totals = fitting(rows?).fold(totals, |totals, passage| totals.with(&passage));
    }
    for rows in groups() {
        let own = team::share(fitting(rows?).collect(), |passage| length(passage, batcher));
        pieces(&own, batcher, limit).iter().try_for_each(|piece| visit(piece, &totals))?;
    }
    Ok(())
}
