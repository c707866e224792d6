//! The Tree-Planted Transformer: a Transformer whose attention is pulled toward tree distances, or whose states are by TreeReg.

mod planting;
mod teacher;
mod terms;
mod treereg;

use std::path::Path;

use anyhow::Result;
use espalier_formats::{
    dataset::{Columns, Row},
    run::TreeReg,
};
use tch::{Device, Tensor};

use super::{
    Losses, Mode, Parameters, Trainable, files,
    transformer::{Layout, Packed, Transformer},
};
use crate::{
    data::{Batcher, Totals},
    torch::upload,
};
pub use planting::Targets;
pub use teacher::Teacher;
use treereg::Nodes;
pub use treereg::StateParser;

pub struct Tpt<'a> {
    pub transformer: &'a Transformer,
    pub teacher: Option<Teacher>,
    pub treereg: Option<TreeReg>,
    /// The model whose attention a frozen teacher asks for.
    pub frozen: Option<&'a Transformer>,
    /// Given where a document's sentences share a context.
    pub context_tokens: Option<usize>,
}

pub struct TptBatcher {
    context_tokens: Option<usize>,
    context: usize,
    layout: Layout,
    device: Device,
    teacher: Option<Teacher>,
    treereg: Option<TreeReg>,
}

pub struct TptBatch {
    packed: Packed,
    predicted_tokens: Tensor,
    pub targets: Option<Targets>,
    nodes: Option<Nodes>,
}

impl Batcher for TptBatcher {
    type Batch = TptBatch;

    fn columns(&self) -> Columns {
        match (self.treereg, self.context_tokens) {
            (Some(_), _) => Columns::Trees,
            (None, Some(_)) => Columns::Documents,
            (None, None) => Columns::Numbers,
        }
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

    fn batch(&self, sequences: &[&[Row]], totals: &Totals) -> TptBatch {
        // Between two sentences one position is predicted as the end of the first, and read as the start of the second.
        let pairs = |sequence: &&[Row]| {
            Vec::from_iter(
                sequence.iter().flat_map(|row| row.tokens.ids.windows(2)).map(|pair| (pair[0], Some(pair[1]))),
            )
        };
        let positions: Vec<_> = sequences.iter().map(pairs).collect();
        let teacher = self.teacher.as_ref().filter(|teacher| teacher.counts(totals).sentences > 0);
        let lengths = positions.iter().map(Vec::len).collect();
        let packed = Packed::of_positions(lengths, |sequence, at| positions[sequence][at], self.layout, self.device);
        TptBatch {
            nodes: self.treereg.and_then(|settings| Nodes::new(settings, sequences, &packed, totals, self.layout)),
            packed,
            predicted_tokens: upload(Tensor::from(totals.predicted_tokens as f32), self.device),
            targets: teacher.map(|teacher| Targets::new(teacher, sequences, totals, self.layout, self.device)),
        }
    }

    fn inputs(batch: &TptBatch) -> Option<Vec<&Tensor>> {
        let of_trees =
            batch.targets.iter().flat_map(Targets::tensors).chain(batch.nodes.iter().flat_map(Nodes::tensors));
        Some(batch.packed.tensors().into_iter().chain([&batch.predicted_tokens]).chain(of_trees).collect())
    }
}

impl TptBatch {
    /// The logarithm of a model's attention between words, as [group, cell], if the batch has a teacher.
    pub fn log_attention(&self, transformer: &Transformer, mode: Mode) -> Option<Tensor> {
        let targets = self.targets.as_ref()?;
        Some(targets.log_student(&transformer.forward(&self.packed, &targets.planting.layers, &[], mode).attention))
    }
}

impl Trainable for Tpt<'_> {
    type Batcher = TptBatcher;

    fn parameters(&self) -> &Parameters {
        &self.transformer.parameters
    }

    fn batcher(&self, mode: Mode) -> TptBatcher {
        let teacher = match mode {
            Mode::Train { .. } => self.teacher.clone().filter(|teacher| teacher.planting.lambda > 0.0),
            Mode::Measure | Mode::Score(_) => self.teacher.as_ref().map(|teacher| Teacher::of_trees(&teacher.planting)),
        };
        let device = self.parameters().device();
        TptBatcher {
            context_tokens: self.context_tokens,
            context: self.transformer.spec.context,
            layout: Layout::fastest(device, mode),
            device,
            teacher,
            treereg: self.treereg,
        }
    }

    fn terms(&self) -> Vec<&'static str> {
        terms::TERMS.iter().map(|term| term.name).collect()
    }

    fn losses(&self, batch: &TptBatch, mode: Mode) -> Losses {
        terms::losses(self, batch, mode)
    }

    fn save(&self, folder: &Path) -> Result<()> {
        files::save(folder, &self.transformer.config, self.transformer.parameters.named())
    }
}
