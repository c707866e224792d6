//! Splitting a batch into pieces that fit in memory, while its means stay those of the whole.

use anyhow::Result;
use espalier_corpus::{dataset::Row, tree::actions::CLOSE};

use super::Batcher;
use crate::team;

/// What a batch's losses are divided by.
#[derive(Clone, Copy, Debug, Default)]
pub struct Totals {
    pub sentences: usize,
    pub sentences_of_several_words: usize,
    pub words: usize,
    pub predicted_tokens: usize,
    pub phrases: usize,
    /// The predicted tokens of the longest sentence.
    pub longest: usize,
}

impl Totals {
    pub fn of(rows: &[Row]) -> Self {
        rows.iter().fold(Self::default(), Self::with)
    }

    /// Without the sentences' ends.
    pub fn word_tokens(&self) -> usize {
        self.predicted_tokens - self.sentences
    }

    fn with(self, row: &Row) -> Self {
        Self {
            sentences: self.sentences + 1,
            sentences_of_several_words: self.sentences_of_several_words + usize::from(row.tokens.word_count() > 1),
            words: self.words + row.tokens.word_count(),
            predicted_tokens: self.predicted_tokens + row.tokens.predicted(),
            phrases: self.phrases + phrases(row),
            longest: self.longest.max(row.tokens.predicted()),
        }
    }
}

pub fn phrases(row: &Row) -> usize {
    row.actions.iter().filter(|&&action| action == CLOSE).count()
}

/// Pieces of about even size and at most `limit` tokens, longest sentences first. A longer sentence goes alone.
pub fn pieces<'a>(sentences: &'a [Row], batcher: &impl Batcher, limit: usize) -> Vec<Vec<&'a Row>> {
    let length = |sentence: &Row| batcher.length(sentence);
    let mut sorted: Vec<&Row> = sentences.iter().collect();
    sorted.sort_by_cached_key(|sentence| std::cmp::Reverse(length(sentence)));
    let total: usize = sentences.iter().map(length).sum();
    let even = total.div_ceil(total.div_ceil(limit).max(1));
    let (mut pieces, mut filled) = (Vec::<Vec<&Row>>::new(), 0);
    for sentence in sorted {
        match pieces.last_mut() {
            Some(piece) if filled < even && filled + length(sentence) <= limit => piece.push(sentence),
            _ => {
                pieces.push(vec![sentence]);
                filled = 0;
            }
        }
        filled += length(sentence);
    }
    pieces
}

/// Treats all the rows that `groups` gives as one batch, and visits this process's share. It reads them twice, so as
/// not to hold them.
pub fn for_each_piece<G: Iterator<Item = Result<Vec<Row>>>>(
    groups: impl Fn() -> G,
    batcher: &impl Batcher,
    limit: usize,
    mut visit: impl FnMut(&[&Row], &Totals),
) -> Result<Totals> {
    let mut totals = Totals::default();
    for rows in groups() {
        totals = rows?.iter().filter(|row| batcher.fits(row)).fold(totals, Totals::with);
    }
    for rows in groups() {
        let rows = team::share(rows?.into_iter().filter(|row| batcher.fits(row)).collect(), |row| batcher.length(row));
        pieces(&rows, batcher, limit).iter().for_each(|piece| visit(piece, &totals));
    }
    Ok(totals)
}
