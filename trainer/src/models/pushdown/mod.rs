//! Pushdown Layers (Murty et al. 2023): a Transformer of words that attaches each token to a stack of spans, and whose
//! attention sees how deep each token lies in its span.

mod attachment;
mod stepper;
mod tape;
#[cfg(test)]
pub mod tests;
mod training;

use std::path::Path;

use anyhow::{Result, ensure};
use espalier_formats::run::{ModelKind, Size};
use espalier_io::files;
use espalier_syntax::transitions::Order;
use serde::{Deserialize, Serialize};
use tch::{Kind, Tensor};

use super::{
    ParameterRole, Parameters, Start,
    transformer::{self, Transformer},
};
use crate::{grammar::Grammar, torch::Kernels};
use attachment::AttachmentHead;
pub use stepper::PushdownStepper;
use tape::DEPTHS;
pub use training::PushdownTraining;

/// A key's relation to its query is its depth. One more adds nothing, and is that of padding.
const RELATIONS: usize = DEPTHS + 1;

/// `config.json`
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Config {
    model_type: ModelKind,
    format_version: u32,
    /// Of the attachment head's layers.
    attachment_width: i64,
    #[serde(flatten)]
    pub grammar: Grammar,
    pub transformer: transformer::Config,
}

impl Config {
    const FORMAT_VERSION: u32 = 1;

    pub fn new(grammar: Grammar, transformer: transformer::Config) -> Self {
        // The authors' head is twice as wide as the model. In a model of few layers, that would be a third of the work.
        let spec = transformer.spec();
        let attachment_width = if spec.nearest_size() >= Size::Base { 2 * spec.width } else { spec.width };
        Self {
            model_type: ModelKind::Pushdown,
            format_version: Self::FORMAT_VERSION,
            attachment_width,
            grammar,
            transformer,
        }
    }

    pub fn read(path: &Path) -> Result<Self> {
        let config: Self = files::read_versioned(path, Self::FORMAT_VERSION)?;
        config.grammar.check(path)?;
        config.transformer.check(path)?;
        ensure!(
            config.grammar.order == Order::Attachments && config.attachment_width > 0,
            "{} needs the order attachments, and an attachment_width of 1 or more. Restore the file.",
            path.display()
        );
        Ok(config)
    }
}

pub struct Pushdown {
    pub config: Config,
    pub transformer: Transformer,
    /// For each layer, [depth, head width].
    depths: Vec<Tensor>,
    head: AttachmentHead,
}

fn depth_table(parameters: &mut Parameters, name: &str, head_width: i64) -> Tensor {
    let (shape, start) = ([DEPTHS as i64, head_width], Start::Normal { deviation: 1.0 });
    parameters.add(format!("{name}.weight"), ParameterRole::Embedding, &shape, start)
}

impl Pushdown {
    pub fn new(config: Config, parameters: Parameters) -> Self {
        let mut transformer = Transformer::new(config.transformer.clone(), parameters, true);
        let Transformer { spec, parameters, .. } = &mut transformer;
        let table = |layer| depth_table(parameters, &format!("depths.{layer}"), spec.width / spec.heads);
        let depths = (0..spec.layers).map(table).collect();
        Self { head: AttachmentHead::new(parameters, spec, config.attachment_width), depths, transformer, config }
    }

    /// For weights that no longer change.
    pub fn pack_weights(&mut self, kernels: Kernels) {
        self.transformer.backbone.pack_weights(kernels);
        self.head.pack_weights(kernels);
    }

    /// As `Relating` has it. It takes the bare queries, since rotated ones would tie a depth's meaning to their position.
    fn relating(&self, layer: usize, qkv: Tensor, bare: &Tensor) -> (Tensor, Option<Tensor>) {
        let (width, heads) = (self.transformer.spec.width, self.transformer.spec.heads);
        let queries = bare.narrow(1, 0, width).to_kind(Kind::Float).unflatten(1, [heads, -1]).transpose(0, 1);
        let depths = (&self.depths[layer] / ((width / heads) as f64).sqrt()).constant_pad_nd([0, 0, 0, 1]);
        (qkv, Some(queries.matmul(&depths.tr())))
    }
}
