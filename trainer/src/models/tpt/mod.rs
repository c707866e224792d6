//! The Tree-Planted Transformer: GPT-2 whose attention is pulled toward tree distances.

mod planting;
mod teacher;

use std::path::Path;

use anyhow::Result;
use espalier_corpus::{
    dataset::{Columns, Row},
    run::Planting,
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
    Planting::recipe(structure, config.n_layer, config.n_head as usize)
}

pub struct Tpt {
    pub gpt2: Gpt2,
    pub teacher: Option<Teacher>,
    /// The model whose attention a frozen teacher asks for.
    pub frozen: Option<Gpt2>,
    /// Given where a document's sentences share a context.
    pub context_tokens: Option<usize>,
}

pub struct TptBatcher {
    context_tokens: Option<usize>,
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

    fn columns(&self) -> Columns {
        if self.context_tokens.is_some() { Columns::Documents } else { Columns::Numbers }
    }

    fn context_tokens(&self) -> Option<usize> {
        self.context_tokens
    }

    fn fits(&self, row: &Row) -> bool {
        row.tokens.predicted() <= self.context
    }

    fn predicted_tokens(&self, totals: &Totals) -> usize {
        totals.predicted_tokens
    }

    fn batch(&self, passages: &[&[Row]], totals: &Totals) -> TptBatch {
        // Between two sentences one position is predicted as the end of the first, and read as the start of the second.
        let pairs = |passage: &&[Row]| {
            Vec::from_iter(
                passage.iter().flat_map(|row| row.tokens.ids.windows(2)).map(|pair| (pair[0], Some(pair[1]))),
            )
        };
        let positions: Vec<_> = passages.iter().map(pairs).collect();
        let teacher = self.teacher.as_ref().filter(|teacher| teacher.counts(totals).sentences > 0);
        TptBatch {
            packed: Packed::of_positions(
                positions.iter().map(Vec::len).collect(),
                |passage, at| positions[passage][at],
                self.layout,
                self.device,
            ),
            predicted_tokens: upload(Tensor::from(totals.predicted_tokens as f32), self.device),
            targets: teacher.map(|teacher| Targets::new(teacher, passages, totals, self.layout, self.device)),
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
        batch.through(&self.gpt2, mode)
    }
}

impl TptBatch {
    fn through(&self, gpt2: &Gpt2, mode: Mode) -> (Tensor, Option<Tensor>) {
        let layers = self.targets.as_ref().map_or(&[][..], |targets| &targets.planting.layers);
        let output = gpt2.forward(&self.packed, layers, mode);
        (output.hidden, self.targets.as_ref().map(|targets| targets.log_student(&output.attention)))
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
            Mode::Measure | Mode::Score(_) => self.teacher.as_ref().map(|teacher| Teacher::of_trees(&teacher.planting)),
        };
        let device = self.parameters().device();
        TptBatcher {
            context_tokens: self.context_tokens,
            context: self.gpt2.context(),
            layout: Layout::fastest(device, mode),
            device,
            teacher,
        }
    }

    fn losses(&self, batch: &TptBatch, mode: Mode) -> Losses {
        let (hidden, log_student) = self.forward(batch, mode);
        let next_word = &self.gpt2.losses(&hidden, &batch.packed.targets, mode)[0] / &batch.predicted_tokens;
        match batch.targets.as_ref().zip(log_student) {
            Some((targets, log_student)) => {
                // A measure is always against the trees. The frozen model has no dropout, so training's mode suits it.
                let frozen = self.frozen.as_ref().filter(|_| mode != Mode::Measure);
                let attention = match frozen.and_then(|frozen| tch::no_grad(|| batch.through(frozen, mode).1)) {
                    Some(log_teacher) => targets.loss_under(&log_teacher, &log_student),
                    None => targets.loss(&log_student),
                };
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
