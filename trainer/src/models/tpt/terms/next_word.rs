//! The cross-entropy of each next token.

use tch::Tensor;

use super::{Pass, Term};
use crate::models::NEXT_WORD;

pub const TERM: Term = Term { name: NEXT_WORD, states_of: |_| Vec::new(), loss };

fn loss(&Pass { model, batch, mode, output }: &Pass) -> Option<(f64, Tensor)> {
    // An empty slot has the target -1, and counts for nothing.
    let [sum, _] = model.transformer.losses(&output.hidden, &batch.packed.targets, mode);
    Some((1.0, sum / &batch.predicted_tokens))
}
