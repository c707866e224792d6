//! The one way in which measures get surprisals from a model.

use anyhow::{Result, ensure};

use crate::models::{ScoredWord, Scorer};

const SENTENCES_AT_A_TIME: usize = 256;

/// Scores in portions, so that progress can be shown.
pub fn score_all(
    scorer: &dyn Scorer,
    sentences: &[&[String]],
    mut advance: impl FnMut(usize),
) -> Result<Vec<Option<Vec<ScoredWord>>>> {
    let mut scored = Vec::with_capacity(sentences.len());
    for portion in sentences.chunks(SENTENCES_AT_A_TIME) {
        scored.extend(scorer.score(portion)?);
        advance(scored.len());
    }
    let finite = scored.iter().flatten().flatten().all(|word| word.bits.is_finite());
    ensure!(
        finite,
        "the model gives surprisals that are not finite, so its weights are broken. Train it again with a lower --lr."
    );
    Ok(scored)
}
