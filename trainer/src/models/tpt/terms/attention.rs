//! Tree planting: the divergence of the attention between words from its teacher, weighted by lambda.

use tch::Tensor;

use super::{Pass, Term};
use crate::models::{ATTENTION, Mode};

pub const TERM: Term = Term { name: ATTENTION, states_of: |_| Vec::new(), loss };

fn loss(&Pass { model, batch, mode, output }: &Pass) -> Option<(f64, Tensor)> {
    let targets = batch.targets.as_ref()?;
    let log_student = targets.log_student(&output.attention);
    // A measure is always against the trees. The frozen model has no dropout, so training's mode suits it.
    let frozen = model.frozen.filter(|_| mode != Mode::Measure);
    let divergence = match frozen.and_then(|frozen| tch::no_grad(|| batch.log_attention(frozen, mode))) {
        Some(log_teacher) => targets.loss_under(&log_teacher, &log_student),
        None => targets.loss(&log_student),
    };
    Some((targets.planting.lambda, divergence))
}
