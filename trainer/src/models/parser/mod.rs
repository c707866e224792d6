//! The parser: a pretrained encoder, and over it tags, heads and relations, and labelled spans.

mod biaffine;
mod config;
mod encoder;
mod prediction;
mod proposals;
mod sentences;
#[cfg(test)]
mod tests;
mod training;

use std::path::PathBuf;

use anyhow::Result;
use tch::{Device, Tensor};

use super::{Mode, ParameterRole::Head, Parameters, Start, tensor_file};
use crate::torch::indices;
use biaffine::{Biaffine, Linear, Pass};
pub use config::Config;
use encoder::Encoder;
pub use encoder::EncoderConfig;
pub use prediction::LoadedParser;
pub use proposals::ParserProposer;
use sentences::{SHAPES, Sentences};
pub use training::ParserTraining;

const PAIR_WIDTH: i64 = 256;
/// A label's work grows with the square of it.
const LABEL_WIDTH: i64 = 95;
/// How the names of the layers start that the encoder does not have.
const NEW: &str = "parser.";

/// Both kinds of tree are tags, a choice of pairs of positions, and a label for each chosen pair.
struct TreeLayers {
    tags: Linear,
    pairs: Biaffine,
    labels: Biaffine,
}

impl TreeLayers {
    fn new(
        parameters: &mut Parameters,
        name: &str,
        [width, paired_width]: [i64; 2],
        [tags, labels]: [usize; 2],
    ) -> Self {
        Self {
            tags: Linear::new(parameters, &format!("{NEW}{name}.tags"), [tags as i64, width], true),
            pairs: Biaffine::new(parameters, &format!("{NEW}{name}.pairs"), paired_width, PAIR_WIDTH - 1, 1),
            labels: Biaffine::new(parameters, &format!("{NEW}{name}.labels"), paired_width, LABEL_WIDTH, labels),
        }
    }
}

/// One kind of tree's scores for some sentences.
struct TreeScores<'a> {
    /// [position, tag]
    tags: Tensor,
    /// [sentence, first, second]
    pairs: Tensor,
    layers: &'a TreeLayers,
    paired_states: Tensor,
    pass: Pass,
}

impl TreeScores<'_> {
    /// [pair, label]
    fn labels(&self, pairs: &[Tensor; 2]) -> Tensor {
        self.layers.labels.of_pairs(&self.paired_states, pairs, self.pass)
    }
}

fn pair_indices(pairs: &[[usize; 2]], device: Device) -> [Tensor; 2] {
    [0, 1].map(|side| indices(pairs.iter().map(|pair| pair[side]), device))
}

pub struct Parser {
    pub config: Config,
    parameters: Parameters,
    frozen: Parameters,
    encoder: Encoder,
    /// [shape, width]
    shapes: Tensor,
    /// With the root's state.
    dependencies: Option<(TreeLayers, Tensor)>,
    phrases: Option<TreeLayers>,
}

impl Parser {
    fn new(config: &Config, device: Device) -> Self {
        let (mut parameters, mut frozen, width) =
            (Parameters::new(device), Parameters::to_be_loaded(device), config.encoder.hidden_size);
        Self {
            encoder: Encoder::new(&config.encoder, &mut parameters, &mut frozen),
            shapes: parameters.add(format!("{NEW}shapes"), Head, &[SHAPES, width], Start::Constant(0.0)),
            dependencies: config.dependencies.as_ref().map(|own| {
                let layers =
                    TreeLayers::new(&mut parameters, "dependencies", [width; 2], [own.tags.len(), own.relations.len()]);
                (layers, parameters.add(format!("{NEW}root"), Head, &[width], Start::Normal { deviation: 0.5 }))
            }),
            phrases: config.phrases.as_ref().map(|own| {
                TreeLayers::new(&mut parameters, "phrases", [width, 2 * width], [own.tags.len(), own.chains.len()])
            }),
            config: config.clone(),
            parameters,
            frozen,
        }
    }

    fn named(&self) -> Vec<(String, Tensor)> {
        let all = self.frozen.named().iter().chain(self.parameters.named());
        all.map(|(name, tensor)| (name.clone(), tensor.shallow_clone())).collect()
    }

    pub fn load(config: &Config, weights: &[PathBuf], device: Device) -> Result<Self> {
        let parser = Self::new(config, device);
        tensor_file::load(weights, &parser.named(), |name| Some(name.to_owned())).map(|()| parser)
    }

    /// `weights` are a pretrained encoder's.
    pub fn untrained(config: &Config, weights: &[PathBuf], device: Device) -> Result<Self> {
        let parser = Self::new(config, device);
        let pretrained = Vec::from_iter(parser.named().into_iter().filter(|(name, _)| !name.starts_with(NEW)));
        tensor_file::load(weights, &pretrained, EncoderConfig::own_name).map(|()| parser)
    }

    /// [position, width]
    fn states(&self, sentences: &Sentences, dropout: f64, mode: Mode) -> Tensor {
        let shapes = self.shapes.index_select(0, &sentences.shapes);
        sentences.by_position(&self.encoder.states(&sentences.packed, &shapes, dropout, mode))
    }

    /// Of dependencies and of phrases, where it has them.
    fn scores(&self, sentences: &Sentences, dropout: f64, mode: Mode) -> [Option<TreeScores<'_>>; 2] {
        let pass =
            Pass { kernels: mode.kernels(self.parameters.device()), dropout: mode.dropout(2.0 * dropout).min(0.5) };
        let states = self.states(sentences, dropout, mode).dropout(pass.dropout, true);
        let with_root =
            self.dependencies.as_ref().map(|(layers, root)| (layers, &states + &sentences.is_start * (root - &states)));
        // Boundary i lies between the positions i and i + 1.
        let boundaries =
            self.phrases.as_ref().map(|layers| (layers, Tensor::cat(&[&states, &states.roll([-1], [0])], 1)));
        [with_root, boundaries].map(|own| {
            own.map(|(layers, paired_states)| TreeScores {
                tags: layers.tags.forward(&states, pass),
                pairs: layers.pairs.of_all_pairs(&paired_states, &sentences.grid, pass),
                layers,
                paired_states,
                pass,
            })
        })
    }
}
