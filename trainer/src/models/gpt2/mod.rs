//! GPT-2 on packed sentences, with Transformers' parameter names and initialisation.

mod attention;
mod config;
mod packed;
mod prefixes;
mod scorer;
mod shelves;

use tch::{Device, Kind, Tensor};

use super::{Mode, Parameters, Start};
use crate::torch::{Kernels, Panels, gelu};
pub use config::Config;
pub use packed::{Layout, Packed};
pub use scorer::Gpt2Scorer;

/// Transformers' Conv1D, whose weight is [in, out].
struct Linear {
    weight: Tensor,
    bias: Tensor,
    /// Given once the weight is laid out for a search.
    panels: Option<Panels>,
    /// Given in their place for a search in bf16: the weight and the bias, converted.
    converted: Option<Vec<Tensor>>,
}

impl Linear {
    fn new(parameters: &mut Parameters, name: String, shape: [i64; 2], deviation: f64) -> Self {
        Self {
            weight: parameters.add(format!("{name}.weight"), &shape, Start::Normal { deviation }),
            bias: parameters.add(format!("{name}.bias"), &shape[1..], Start::Constant(0.0)),
            panels: None,
            converted: None,
        }
    }

    /// The layers as functions, with their parameters converted for the kernels.
    fn ready<const N: usize>(layers: [&Self; N], kernels: Kernels) -> [impl Fn(&Tensor) -> Tensor; N] {
        let converted = layers.iter().flat_map(|layer| layer.converted.iter().flatten());
        let mut operands = Vec::from_iter(converted.map(Tensor::shallow_clone));
        if operands.is_empty() {
            operands = kernels.operands(layers.map(|layer| [&layer.weight, &layer.bias]).as_flattened());
        }
        std::array::from_fn(|layer| {
            let [weight, bias] = [0, 1].map(|part| operands[2 * layer + part].shallow_clone());
            let panels = layers[layer].panels.as_ref();
            move |x: &Tensor| panels.map_or_else(|| kernels.conv1d(x, &weight, &bias), |panels| panels.linear(x, &bias))
        })
    }
}

struct LayerNorm {
    weight: Tensor,
    bias: Tensor,
    epsilon: f64,
}

impl LayerNorm {
    fn new(parameters: &mut Parameters, name: String, config: &Config) -> Self {
        Self {
            weight: parameters.add(format!("{name}.weight"), &[config.n_embd], Start::Constant(1.0)),
            bias: parameters.add(format!("{name}.bias"), &[config.n_embd], Start::Constant(0.0)),
            epsilon: config.layer_norm_epsilon,
        }
    }

    fn forward(&self, x: &Tensor) -> Tensor {
        x.layer_norm(self.weight.size(), Some(&self.weight), Some(&self.bias), self.epsilon, false)
    }
}

struct Block {
    ln_1: LayerNorm,
    c_attn: Linear,
    attn_proj: Linear,
    ln_2: LayerNorm,
    c_fc: Linear,
    mlp_proj: Linear,
}

impl Block {
    fn new(parameters: &mut Parameters, name: &str, config: &Config) -> Self {
        let (width, inner, deviation) =
            (config.n_embd, config.n_inner.unwrap_or(4 * config.n_embd), config.initializer_range);
        // What is added to the residual stream starts smaller, the more such sums there are.
        let residual = deviation / (2.0 * config.n_layer as f64).sqrt();
        Self {
            ln_1: LayerNorm::new(parameters, format!("{name}.ln_1"), config),
            c_attn: Linear::new(parameters, format!("{name}.attn.c_attn"), [width, 3 * width], deviation),
            attn_proj: Linear::new(parameters, format!("{name}.attn.c_proj"), [width, width], residual),
            ln_2: LayerNorm::new(parameters, format!("{name}.ln_2"), config),
            c_fc: Linear::new(parameters, format!("{name}.mlp.c_fc"), [width, inner], deviation),
            mlp_proj: Linear::new(parameters, format!("{name}.mlp.c_proj"), [inner, width], residual),
        }
    }
}

pub struct Gpt2 {
    pub config: Config,
    pub parameters: Parameters,
    pub wte: Tensor,
    wpe: Option<Tensor>,
    blocks: Vec<Block>,
    ln_f: LayerNorm,
}

pub struct Output {
    /// [slot, width]
    pub hidden: Tensor,
    /// [head, pair] for each layer that was asked for, before dropout. A pair is a query and one of its keys, and
    /// pairs are numbered by sentence, then query, then key.
    pub attention: Vec<Tensor>,
}

impl Gpt2 {
    pub fn new(config: Config, parameters: Parameters) -> Self {
        Self::with_positions(config, parameters, true)
    }

    pub fn with_positions(config: Config, mut parameters: Parameters, embeds_positions: bool) -> Self {
        let mut embedding = |name: &str, rows| {
            let start = Start::Normal { deviation: config.initializer_range };
            parameters.add(format!("transformer.{name}.weight"), &[rows, config.n_embd], start)
        };
        let (wte, wpe) =
            (embedding("wte", config.vocab_size), embeds_positions.then(|| embedding("wpe", config.n_positions)));
        let blocks = (0..config.n_layer)
            .map(|layer| Block::new(&mut parameters, &format!("transformer.h.{layer}"), &config))
            .collect();
        let ln_f = LayerNorm::new(&mut parameters, "transformer.ln_f".to_owned(), &config);
        Self { config, parameters, wte, wpe, blocks, ln_f }
    }

    /// For weights that no longer change. A search makes many small passes, and each would lay them out or convert them.
    pub fn lay_out(&mut self, kernels: Kernels) {
        let _no_gradients = tch::no_grad_guard();
        for block in &mut self.blocks {
            for linear in [&mut block.c_attn, &mut block.attn_proj, &mut block.c_fc, &mut block.mlp_proj] {
                if kernels.kind() != Kind::Float {
                    linear.converted = Some(kernels.operands(&[&linear.weight, &linear.bias]));
                } else if self.parameters.device() == Device::Cpu {
                    linear.panels = Some(Panels::new(&linear.weight.tr()));
                }
            }
        }
    }

    /// The most tokens that it reads at once.
    pub fn context(&self) -> usize {
        self.config.n_positions as usize
    }

    pub fn forward(&self, packed: &Packed, attention_of: &[usize], mode: Mode) -> Output {
        let (within_sentences, mut attention) = (packed.attention(mode.kernels(self.parameters.device())), Vec::new());
        let hidden = self.layers(&packed.inputs, &packed.positions, mode, |layer, qkv| {
            let dropout = mode.dropout(self.config.attn_pdrop);
            let (mixed, weights) =
                within_sentences.attend(&qkv, None, self.config.n_head, dropout, attention_of.contains(&layer));
            attention.extend(weights);
            mixed
        });
        Output { hidden, attention }
    }

    /// The last hidden states. `attend` takes each layer from [slot, 3 * width] to [slot, width].
    pub fn layers(
        &self,
        inputs: &Tensor,
        positions: &Tensor,
        mode: Mode,
        mut attend: impl FnMut(usize, Tensor) -> Tensor,
    ) -> Tensor {
        let (config, device) = (&self.config, self.parameters.device());
        let (kernels, drop) = (mode.kernels(device), |x: Tensor, rate| x.dropout(mode.dropout(rate), true));
        // The loss gives the tied embedding a dense gradient, and a CPU adds a sparse one to that with no second table.
        // On a GPU `embedding` sorts on the way back, in a dozen launches.
        let embed = |table, ids, sparse| match device {
            Device::Cpu => Tensor::embedding(table, ids, -1, false, sparse),
            _ => table.index_select(0, ids),
        };
        let tokens = embed(&self.wte, inputs, true);
        // The residual stream stays in f32.
        let mut x = drop(self.wpe.iter().fold(tokens, |x, wpe| x + embed(wpe, positions, false)), config.embd_pdrop);
        for (layer, block) in self.blocks.iter().enumerate() {
            let [c_attn, attn_proj, c_fc, mlp_proj] =
                Linear::ready([&block.c_attn, &block.attn_proj, &block.c_fc, &block.mlp_proj], kernels);
            let mixed = attend(layer, c_attn(&block.ln_1.forward(&x)));
            x = &x + drop(attn_proj(&mixed), config.resid_pdrop);
            let inner = gelu(&c_fc(&block.ln_2.forward(&x)), config.gelu_approximation());
            x = &x + drop(mlp_proj(&inner), config.resid_pdrop);
        }
        self.ln_f.forward(&x)
    }

    /// The targets' summed loss, and each one's with no gradient.
    pub fn losses(&self, hidden: &Tensor, targets: &Tensor, mode: Mode) -> [Tensor; 2] {
        mode.kernels(hidden.device()).losses(hidden, &self.wte, targets)
    }
}

/// [state, row of the embedding], for scoring.
pub fn logits(hidden: &Tensor, embedding: &Tensor) -> Tensor {
    match Mode::Measure.kernels(hidden.device()) {
        Kernels::OneDnn => Kernels::OneDnn.conv1d(hidden, &embedding.tr(), &embedding.select(1, 0).zeros_like()),
        _ => hidden.mm(&embedding.tr()),
    }
}
