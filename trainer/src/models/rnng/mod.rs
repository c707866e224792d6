//! The stack-only Recurrent Neural Network Grammar (Dyer et al. 2016; Noji and Oseki 2021).

mod attention;
mod composition;
mod layers;
mod plan;
mod stack;
mod stepper;
mod training;
mod turns;

use std::path::Path;

use anyhow::{Result, ensure};
use espalier_formats::run::{Composition, ModelKind, Size};
use espalier_io::files;
use serde::{Deserialize, Serialize};
use tch::{Device, Tensor};

use super::{Mode, ParameterRole::*, Parameters, Start};
use crate::grammar::Grammar;
use attention::{Attention, AttentionParameters};
use composition::LstmComposer;
use layers::{Affine, Linear, Lstm, LstmPair, LstmParameters};
pub use stepper::RnngStepper;
pub use training::RnngTraining;

/// At PyTorch's 1, the tied softmax starts far from uniform.
const EMBEDDING_START: Start = Start::Normal { deviation: 0.1 };

/// `config.json`
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Config {
    model_type: ModelKind,
    format_version: u32,
    pub width: i64,
    pub vocab_size: usize,
    #[serde(default)]
    pub composition: Composition,
    #[serde(flatten)]
    pub grammar: Grammar,
}

impl Config {
    const FORMAT_VERSION: u32 = 1;

    pub fn width_of(size: Size) -> i64 {
        match size {
            Size::Small => 128,
            Size::SmallPlus => 160,
            Size::Medium => 192,
            Size::Base => 256,
            Size::Large => 512,
        }
    }

    pub fn nearest_size(&self) -> Size {
        if self.width >= Self::width_of(Size::Base) { Size::Base } else { Size::Small }
    }

    pub fn new(width: i64, vocab_size: usize, composition: Composition, grammar: Grammar) -> Self {
        Self {
            model_type: ModelKind::Rnng,
            format_version: Self::FORMAT_VERSION,
            width,
            vocab_size,
            composition,
            grammar,
        }
    }

    pub fn read(path: &Path) -> Result<Self> {
        let config: Self = files::read_versioned(path, Self::FORMAT_VERSION)?;
        ensure!(config.width > 0, "{} needs a width of 1 or more. Restore the file.", path.display());
        config.grammar.check(path).map(|()| config)
    }
}

pub struct Rnng {
    pub config: Config,
    pub parameters: Parameters,
    /// Its weight is the tokens' embedding too.
    vocabulary: Affine,
    labels: Tensor,
    start: Tensor,
    stack: [LstmParameters; 2],
    composer: ComposerParameters,
    top: Affine,
    actions: Affine,
}

enum ComposerParameters {
    Lstm { directions: [LstmParameters; 2], join: Affine },
    Attention(AttentionParameters),
}

enum Composer {
    Lstm(Box<LstmComposer>),
    Attention(Box<Attention>),
}

/// The layers, for the parameters as they were when it was made.
struct Layers {
    stack: [Lstm; 2],
    composer: Composer,
    top: Linear,
    actions: Linear,
    vocabulary: Linear,
}

impl Rnng {
    pub fn new(config: Config, device: Device) -> Self {
        let (mut parameters, width, grammar) = (Parameters::new(device), config.width, &config.grammar);
        let [tokens, label_count] = [config.vocab_size, grammar.labels.len()].map(|count| count as i64);

        let mut embedding =
            |name: &str, role, shape: &[i64]| parameters.add(name.to_owned(), role, shape, EMBEDDING_START);
        let (weight, labels) = (
            embedding("tokens.weight", Embedding, &[tokens, width]),
            embedding("labels.weight", Embedding, &[label_count, width]),
        );
        let start = embedding("start", Scalar, &[width]);
        let bias = parameters.add("token_bias".to_owned(), Scalar, &[tokens], Start::Constant(0.0));
        let actions = grammar.order.system().all(grammar.labels.len()).len() as i64;
        Self {
            vocabulary: Affine { weight, bias },
            labels,
            start,
            stack: [0, 1].map(|layer| LstmParameters::new(&mut parameters, "stack", layer, width)),
            composer: match config.composition {
                Composition::Lstm => ComposerParameters::Lstm {
                    directions: ["rightward", "leftward"]
                        .map(|name| LstmParameters::new(&mut parameters, name, 0, width)),
                    join: Affine::new(&mut parameters, "join.*", Matrix, [width, 2 * width]),
                },
                Composition::Attention => {
                    ComposerParameters::Attention(AttentionParameters::new(&mut parameters, label_count, width))
                }
            },
            top: Affine::new(&mut parameters, "top.*", Matrix, [width, width]),
            actions: Affine::new(&mut parameters, "actions.*", Head, [actions, width]),
            parameters,
            config,
        }
    }

    /// Makes an untrained model a unigram one, which saves it learning the counts first.
    pub fn knowing(mut self, token_counts: &[u64]) -> Self {
        let logs = Tensor::from_slice(&token_counts.iter().map(|&count| (count as f32).ln_1p()).collect::<Vec<_>>());
        tch::no_grad(|| self.vocabulary.bias.copy_(&(&logs - logs.mean(None))));
        self
    }

    fn layers(&self, mode: Mode) -> Layers {
        let kernels = mode.kernels(self.parameters.device());
        Layers {
            stack: self.stack.each_ref().map(|lstm| lstm.ready(mode)),
            composer: match &self.composer {
                ComposerParameters::Lstm { directions, join } => Composer::Lstm(Box::new(LstmComposer {
                    directions: LstmPair::new(directions.each_ref().map(|lstm| lstm.ready(mode))),
                    join: join.ready(kernels),
                })),
                ComposerParameters::Attention(own) => Composer::Attention(Box::new(own.ready(kernels))),
            },
            top: self.top.ready(kernels),
            actions: self.actions.ready(kernels),
            vocabulary: self.vocabulary.ready(mode.of_a_searchs_vocabulary(self.parameters.device())),
        }
    }
}
