//! Sentences that share a context: one alone, or some neighbours from a document.

use std::ops::Range;

use espalier_formats::dataset::Row;

/// Never empty.
pub type Sequence = Vec<Row>;

/// Cuts documents between sentences, so that a sequence reads at most `context_tokens`, unless it is one longer sentence.
/// With `None`, each sentence is alone.
pub fn sequence_ranges(rows: &[Row], context_tokens: Option<usize>) -> Vec<Range<usize>> {
    let (mut ranges, mut tokens) = (Vec::<Range<usize>>::new(), 0);
    for (at, row) in rows.iter().enumerate() {
        tokens += row.tokens.predicted();
        match ranges.last_mut() {
            Some(last) if Some(tokens) <= context_tokens && rows[last.start].document_id == row.document_id => {
                last.end += 1
            }
            _ => {
                tokens = row.tokens.predicted();
                ranges.push(at..at + 1);
            }
        }
    }
    ranges
}

pub fn sequences(rows: Vec<Row>, context_tokens: Option<usize>) -> Vec<Sequence> {
    let (ranges, mut rows) = (sequence_ranges(&rows, context_tokens), rows.into_iter());
    ranges.into_iter().map(|range| rows.by_ref().take(range.len()).collect()).collect()
}
