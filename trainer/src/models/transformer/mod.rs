//! A Transformer on packed sequences, whatever its backbone.

mod attention;
mod backbone;
mod cache;
mod generation;

use tch::{Device, Tensor};

use super::{Mode, Parameters};
use crate::torch::Kernels;

pub(crate) mod gpt2;
pub(crate) mod layers;
pub(crate) mod llama;
mod neox;
mod packed;
mod prefixes;
mod rotary;
mod rows;
mod scorer;
mod stored_keys;
#[cfg(test)]
pub mod tests;

pub(crate) use backbone::refuse_unsupported;
pub use backbone::{Attend, Backbone, BackboneConfig, Config, Output, Spec};
pub use cache::{Cache, Queries};
pub use packed::{Layout, Packed};
pub use scorer::WordScorer;

/// From what `Attend` takes to the queries, keys and values, and to [head, slot, relation]: what is added to a query's
/// score for a key in each relation to it. With no table, attention is plain.
pub type Relating<'a> = &'a dyn Fn(usize, Tensor, &Tensor) -> (Tensor, Option<Tensor>);

/// [head, pair], from each pair's place in [slot * relation].
fn by_pair(table: &Tensor, cells: &Tensor) -> Tensor {
    let heads = table.size()[0];
    table.reshape([heads, -1]).gather(1, &cells.expand([heads, -1], false), false)
}

pub struct Transformer {
    pub config: Config,
    pub spec: Spec,
    pub parameters: Parameters,
    pub backbone: Box<dyn Backbone>,
}

impl Transformer {
    pub fn new(config: Config, mut parameters: Parameters, embeds_positions: bool) -> Self {
        Self { backbone: config.build(&mut parameters, embeds_positions), spec: config.spec(), parameters, config }
    }

    pub fn device(&self) -> Device {
        self.parameters.device()
    }

    pub fn forward(&self, packed: &Packed, attention_of: &[usize], states_of: &[usize], mode: Mode) -> Output {
        let (within_sequences, mut attention) = (packed.attention(mode.kernels(self.device())), Vec::new());
        let (heads, dropout) = (self.spec.heads, mode.dropout(self.spec.attention_dropout));
        let inputs = [&self.backbone.embed(&packed.inputs), &packed.positions];
        let output = self.backbone.states(inputs, states_of, mode, &mut |layer, qkv, _| {
            let (mixed, weights) = within_sequences.attend(&qkv, None, heads, dropout, attention_of.contains(&layer));
            attention.extend(weights);
            mixed
        });
        Output { attention, ..output }
    }

    /// [slot, width], from embedded `inputs`. `cells` has each pair's place in the tables of `relating`.
    pub fn related(&self, packed: &Packed, inputs: &Tensor, relating: Relating, cells: &Tensor, mode: Mode) -> Tensor {
        let (within_sequences, heads) = (packed.attention(mode.kernels(self.device())), self.spec.heads);
        let mut attend = |layer, qkv, bare: &Tensor| {
            let (qkv, table) = relating(layer, qkv, bare);
            let bias = table.map(|table| by_pair(&table, cells));
            within_sequences.attend(&qkv, bias.as_ref(), heads, mode.dropout(self.spec.attention_dropout), false).0
        };
        self.backbone.states([inputs, &packed.positions], &[], mode, &mut attend).hidden
    }

    /// The targets' summed loss, and each one's with no gradient.
    pub fn losses(&self, hidden: &Tensor, targets: &Tensor, mode: Mode) -> [Tensor; 2] {
        mode.kernels(hidden.device()).losses(hidden, self.backbone.head(), targets)
    }
}

/// [state, row of the head], for scoring.
pub fn logits(hidden: &Tensor, head: &Tensor) -> Tensor {
    match Mode::Measure.kernels(hidden.device()) {
        Kernels::OneDnn => Kernels::OneDnn.conv1d(hidden, &head.tr(), &head.select(1, 0).zeros_like()),
        _ => hidden.mm(&head.tr()),
    }
}
