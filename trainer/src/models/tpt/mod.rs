//! The Tree-Planted Transformer: GPT-2 whose attention is pulled toward tree distances.

mod planting;
mod teacher;

use std::path::Path;

use anyhow::Result;
use espalier_corpus::{
    dataset::Row,
    run::{Distances, Planting, Reduce, Rows},
    tree::Structure,
};
use tch::{Device, Tensor};

use super::{
    Losses, Mode, Parameters, Trainable, files,
    gpt2::{Config, Gpt2, Layout, Packed},
};
use crate::{
    data::{Batcher, Totals},
    torch::upload,
};
pub use planting::Targets;
pub use teacher::Teacher;

/// The paper's recipe for a structure. `None` without trees.
pub fn recipe(structure: Structure, config: &Config) -> Option<Planting> {
    let (reduce, lambda) = match structure {
        Structure::None => return None,
        Structure::Dependency => (Reduce::LayerSum, 0.05),
        Structure::Constituency | Structure::Binary | Structure::Converted(..) => (Reduce::Pooled, 0.1),
    };
    let (layers, heads) =
        ((config.n_layer.saturating_sub(3)..config.n_layer).collect(), (0..config.n_head as usize).collect());
    Some(Planting { lambda, layers, heads, reduce, distances: Distances::Tree, temperature: 1.0, rows: Rows::All })
}

pub struct Tpt {
    pub gpt2: Gpt2,
    pub teacher: Option<Teacher>,
}

pub struct TptBatcher {
    context: usize,
    layout: Layout,
    device: Device,
    teacher: Option<Teacher>,
}

pub struct TptBatch {
    packed: Packed,
    predicted_tokens: Tensor,
    pub targets: Option<Targets>,
}

impl Batcher for TptBatcher {
    type Batch = TptBatch;

    fn fits(&self, row: &Row) -> bool {
        row.tokens.predicted() <= self.context
    }

    fn predicted_tokens(&self, totals: &Totals) -> usize {
        totals.predicted_tokens
    }

    fn batch(&self, rows: &[&Row], totals: &Totals) -> TptBatch {
        TptBatch {
            packed: Packed::new(
                &rows.iter().map(|row| &row.tokens.ids[..]).collect::<Vec<_>>(),
                self.layout,
                self.device,
            ),
            predicted_tokens: upload(Tensor::from(totals.predicted_tokens as f32), self.device),
            targets: self.teacher.as_ref().map(|teacher| Targets::new(teacher, rows, totals, self.layout, self.device)),
        }
    }

    fn inputs(batch: &TptBatch) -> Option<Vec<&Tensor>> {
        let of_teacher = batch.targets.iter().flat_map(Targets::tensors);
        Some(batch.packed.tensors().into_iter().chain([&batch.predicted_tokens]).chain(of_teacher).collect())
    }
}

impl Tpt {
    /// The last hidden states, and the logarithm of the attention between words if the batch has a teacher.
    pub fn forward(&self, batch: &TptBatch, mode: Mode) -> (Tensor, Option<Tensor>) {
        let layers = batch.targets.as_ref().map_or(&[][..], |targets| &targets.planting.layers);
        let output = self.gpt2.forward(&batch.packed, layers, mode);
        (output.hidden, batch.targets.as_ref().map(|targets| targets.log_student(&output.attention)))
    }
}

impl Trainable for Tpt {
    type Batcher = TptBatcher;
    const KEEPS_BEST_EPOCH: bool = false;

    fn parameters(&self) -> &Parameters {
        &self.gpt2.parameters
    }

    fn batcher(&self, mode: Mode) -> TptBatcher {
        let teacher = match mode {
            Mode::Train { .. } => self.teacher.clone().filter(|teacher| teacher.planting.lambda > 0.0),
            Mode::Measure => self.teacher.as_ref().map(|teacher| Teacher::of_trees(&teacher.planting)),
        };
        let device = self.parameters().device();
        TptBatcher { context: self.gpt2.context(), layout: Layout::fastest(device, mode), device, teacher }
    }

    fn losses(&self, batch: &TptBatch, mode: Mode) -> Losses {
        let (hidden, log_student) = self.forward(batch, mode);
        let next_word = &self.gpt2.losses(&hidden, &batch.packed.targets, mode)[0] / &batch.predicted_tokens;
        match batch.targets.as_ref().zip(log_student) {
            Some((targets, log_student)) => {
                let attention = targets.loss(&log_student);
                Losses {
                    objective: &next_word + &attention * targets.planting.lambda,
                    next_word,
                    attention: Some(attention),
                    action: None,
                }
            }
            None => Losses { objective: next_word.shallow_clone(), next_word, attention: None, action: None },
        }
    }

    fn save(&self, folder: &Path) -> Result<()> {
        files::save(folder, &self.gpt2.config, &self.gpt2.parameters)
    }
}
