//! The one way in which measures get surprisals from a model.

use anyhow::{Result, ensure};
use rand::seq::SliceRandom;

use crate::{
    data::{Purpose, random_stream},
    models::{Scored, Scorer},
    progress::Progress,
};

pub fn score_all(scorer: &dyn Scorer, sentences: &[&[String]], progress: &mut Progress) -> Result<Vec<Option<Scored>>> {
    let scored = scorer.score(sentences, &mut |finished| progress.advance(finished))?;
    let is_finite = |Scored { words, parse }: &Scored| {
        words.iter().map(|word| word.bits).chain(parse.iter().map(|parse| parse.log_probability)).all(f64::is_finite)
    };
    ensure!(
        scored.iter().flatten().all(is_finite),
        "the model gives surprisals that are not finite, so its weights are broken. Train it again with a lower --lr."
    );
    Ok(scored)
}

/// Whether each of `total` things is in the sample. Every model gets the same one, and a larger one holds a smaller.
pub fn sampled(total: usize, sample: Option<usize>) -> Vec<bool> {
    let mut ranks: Vec<usize> = (0..total).collect();
    ranks.shuffle(&mut random_stream(0, Purpose::Sample, [0; 2]));
    ranks.into_iter().map(|rank| sample.is_none_or(|size| rank < size)).collect()
}
