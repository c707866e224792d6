//! A Transformer on packed sequences, whatever its backbone.

mod attention;
mod backbone;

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

pub(crate) use backbone::refuse_unsupported;
pub use backbone::{Attend, Backbone, BackboneConfig, Config, Output, Spec};
pub use packed::{Layout, Packed};
pub use scorer::WordScorer;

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
        let output = self.backbone.states([&packed.inputs, &packed.positions], states_of, mode, &mut |layer, qkv| {
            let (mixed, weights) = within_sequences.attend(&qkv, None, heads, dropout, attention_of.contains(&layer));
            attention.extend(weights);
            mixed
        });
        Output { attention, ..output }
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
