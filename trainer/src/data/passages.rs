//! Sentences that share a context: one alone, or some neighbours from a document.

use espalier_corpus::dataset::Row;

/// Never empty.
pub type Passage = Vec<Row>;

/// Cuts documents between sentences, so that a passage reads at most `context_tokens`, unless it is one longer sentence.
/// With `None`, each sentence is alone.
pub fn passages(rows: Vec<Row>, context_tokens: Option<usize>) -> Vec<Passage> {
    let (mut passages, mut tokens) = (Vec::<Passage>::new(), 0);
    for row in rows {
        tokens += row.tokens.predicted();
        match passages.last_mut() {
            Some(last) if Some(tokens) <= context_tokens && last[0].document_id == row.document_id => last.push(row),
            _ => {
                tokens = row.tokens.predicted();
                passages.push(vec![row]);
            }
        }
    }
    passages
}
