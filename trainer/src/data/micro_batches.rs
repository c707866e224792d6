//! Splitting a batch into micro-batches that fit in memory, while its means stay those of the whole.

use std::ops::Add;

use anyhow::Result;
use espalier_formats::dataset::Row;
use espalier_syntax::tree::actions::CLOSE;

use super::{Batcher, Sequence, sequences};
use crate::torch::ProcessGroup;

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
    /// The predicted tokens of the longest sequence.
    pub longest: usize,
    /// From 1, for a loss that counts only on some. A measure has none.
    pub step: Option<usize>,
}

impl Totals {
    pub fn of(sequences: &[impl AsRef<[Row]>]) -> Self {
        sequences.iter().map(AsRef::as_ref).fold(Self::default(), Self::with)
    }

    /// Without the sentences' ends.
    pub fn word_tokens(&self) -> usize {
        self.predicted_tokens - self.all.sentences
    }

    fn with(mut self, sequence: &[Row]) -> Self {
        let before = self.predicted_tokens;
        for row in sequence {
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
            step: self.step.or(other.step),
        }
    }
}

pub fn phrases(row: &Row) -> usize {
    row.actions.iter().filter(|&&action| action == CLOSE).count()
}

pub fn length(sequence: &[Row], batcher: &impl Batcher) -> usize {
    sequence.iter().map(|row| batcher.length(row)).sum()
}

/// Whether the model can take it. One that it cannot is a single sentence.
pub fn fits(sequence: &[Row], batcher: &impl Batcher) -> bool {
    sequence.iter().all(|row| batcher.fits(row))
}

/// Micro-batches of about even size and at most `limit` tokens, longest sequences first. A longer sequence goes alone.
pub fn micro_batches<'a>(sequences: &'a [Sequence], batcher: &impl Batcher, limit: usize) -> Vec<Vec<&'a [Row]>> {
    let mut sorted: Vec<_> = sequences.iter().map(|sequence| (length(sequence, batcher), &sequence[..])).collect();
    sorted.sort_by_key(|&(length, _)| std::cmp::Reverse(length));
    let total: usize = sorted.iter().map(|(length, _)| length).sum();
    let even = total.div_ceil(total.div_ceil(limit).max(1));
    let (mut micro_batches, mut filled) = (Vec::<Vec<&[Row]>>::new(), 0);
    for (length, sequence) in sorted {
        match micro_batches.last_mut() {
            Some(micro_batch) if filled < even && filled + length <= limit => micro_batch.push(sequence),
            _ => {
                micro_batches.push(vec![sequence]);
                filled = 0;
            }
        }
        filled += length;
    }
    micro_batches
}

/// Treats all the rows that `groups` gives as one batch, and visits this process's share. It reads them twice, so as
/// not to hold them.
pub fn for_each_micro_batch<G: Iterator<Item = Result<Vec<Row>>>>(
    groups: impl Fn() -> G,
    batcher: &impl Batcher,
    processes: ProcessGroup,
    limit: usize,
    mut visit: impl FnMut(&[&[Row]], &Totals) -> Result<()>,
) -> Result<()> {
    let fitting =
        |rows| sequences(rows, batcher.context_tokens()).into_iter().filter(|sequence| fits(sequence, batcher));
    let mut totals = Totals::default();
    for rows in groups() {
        totals = fitting(rows?).fold(totals, |totals, sequence| totals.with(&sequence));
    }
    for rows in groups() {
        let own = processes.share(fitting(rows?).collect(), |sequence| length(sequence, batcher));
        micro_batches(&own, batcher, limit).iter().try_for_each(|micro_batch| visit(micro_batch, &totals))?;
    }
    Ok(())
}
