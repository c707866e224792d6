//! TreeReg, on the steps where it counts.

use tch::Tensor;

use super::{Pass, Term};
use crate::models::TREEREG;

pub const TERM: Term =
    Term { name: TREEREG, states_of: |model| Vec::from_iter(model.treereg.map(|own| own.layer)), loss };

fn loss(Pass { batch, output, .. }: &Pass) -> Option<(f64, Tensor)> {
    let nodes = batch.nodes.as_ref()?;
    Some((nodes.settings.weight, nodes.loss(&output.states[0])))
}
