//! The models. Each gives losses to train on, and has a `Scorer`.

pub mod action_lm;
pub mod files;
mod lists;
mod losses;
mod parameters;
pub mod parser;
pub mod pushdown;
pub mod rnng;
pub mod tensor_file;
pub mod tpt;
pub mod transformer;

use std::path::Path;

use anyhow::Result;
use espalier_formats::run::Precision;
use tch::Device;

use crate::{data::Batcher, torch::Kernels};
pub use losses::{ACTION, ATTENTION, Losses, NEXT_WORD, OBJECTIVE, TREEREG};
pub use parameters::{ParameterRole, Parameters, Start};

#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    Train {
        kernels: Kernels,
        /// Whether batches are padded to a few shapes, so that they can be replayed.
        bucketed: bool,
    },
    /// In f32 with no dropout, and every loss is measured, also one that training leaves out.
    Measure,
    /// With no dropout, for surprisals alone.
    Score(Kernels),
}

impl Mode {
    pub fn kernels(self, device: Device) -> Kernels {
        match self {
            Self::Train { kernels, .. } | Self::Score(kernels) => kernels,
            Self::Measure => Kernels::fastest(device, Precision::F32),
        }
    }

    pub fn dropout(self, rate: f64) -> f64 {
        if matches!(self, Self::Train { .. }) { rate } else { 0.0 }
    }

    pub fn is_bucketed(self) -> bool {
        matches!(self, Self::Train { bucketed: true, .. })
    }

    /// A score's logits stay in f32. GPT-2's lie near -100, where bf16 steps by half a nat.
    fn of_the_vocabulary(self) -> Self {
        if matches!(self, Self::Score(_)) { Self::Measure } else { self }
    }

    /// Packed weights give logits in f32 from operands in bf16.
    fn of_a_searchs_vocabulary(self, device: Device) -> Kernels {
        let kernels = self.kernels(device);
        if kernels.can_pack(device) { kernels } else { self.of_the_vocabulary().kernels(device) }
    }
}

/// All that the training loop knows of a model.
pub trait Trainable {
    type Batcher: Batcher;

    fn parameters(&self) -> &Parameters;
    /// All that `losses` can name.
    fn terms(&self) -> Vec<&'static str>;
    fn batcher(&self, mode: Mode) -> Self::Batcher;
    fn losses(&self, batch: &<Self::Batcher as Batcher>::Batch, mode: Mode) -> Losses;
    fn save(&self, folder: &Path) -> Result<()>;
}
