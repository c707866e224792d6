//! GPT-2 on packed sentences, with Transformers' parameter names and initialisation.

mod attention;
mod config;
mod scorer;

use tch::{Device, Tensor};

use super::{Mode, Parameters, Start};
use crate::torch::{Kernels, TokenLosses, indices};
use attention::Layout;
pub use config::Config;
pub use scorer::Gpt2Scorer;

/// Sentences end to end, with no padding.
pub struct Packed {
    inputs: Tensor,
    positions: Tensor,
    pub targets: Tensor,
    layout: Layout,
}

impl Packed {
    /// Each token of a sentence but its last is read, and predicts the next.
    pub fn new(sentences: &[&[u32]], device: Device) -> Self {
        let lengths: Vec<usize> = sentences.iter().map(|ids| ids.len() - 1).collect();
        let shifted =
            |by| sentences.iter().flat_map(move |ids| ids.windows(2).map(move |pair: &[u32]| pair[by] as usize));
        Self {
            inputs: indices(shifted(0usize), device),
            positions: indices(lengths.iter().flat_map(|&length| 0..length), device),
            targets: indices(shifted(1), device),
            layout: Layout::new(&lengths, device),
        }
    }
}

/// Transformers' Conv1D, whose weight is [in, out].
struct Linear {
    weight: Tensor,
    bias: Tensor,
}

impl Linear {
    fn new(parameters: &mut Parameters, name: String, shape: [i64; 2], deviation: f64) -> Self {
        Self {
            weight: parameters.add(format!("{name}.weight"), &shape, Start::Normal { deviation }),
            bias: parameters.add(format!("{name}.bias"), &shape[1..], Start::Constant(0.0)),
        }
    }

    fn forward(&self, x: &Tensor) -> Tensor {
        Kernels::fastest_on(x.device()).conv1d(x, &self.weight, &self.bias)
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
    wte: Tensor,
    wpe: Tensor,
    blocks: Vec<Block>,
    ln_f: LayerNorm,
}

pub struct Output {
    /// [token, width]
    pub hidden: Tensor,
    /// [head, pair] for each layer that was asked for, before dropout. A pair is a query and one of its keys, and
    /// pairs are numbered by sentence, then query, then key.
    pub attention: Vec<Tensor>,
}

impl Gpt2 {
    pub fn new(config: Config, device: Device) -> Self {
        let mut parameters = Parameters::new(device);
        let mut embedding = |name: &str, rows| {
            let start = Start::Normal { deviation: config.initializer_range };
            parameters.add(format!("transformer.{name}.weight"), &[rows, config.n_embd], start)
        };
        let (wte, wpe) = (embedding("wte", config.vocab_size), embedding("wpe", config.n_positions));
        let blocks = (0..config.n_layer)
            .map(|layer| Block::new(&mut parameters, &format!("transformer.h.{layer}"), &config))
            .collect();
        let ln_f = LayerNorm::new(&mut parameters, "transformer.ln_f".to_owned(), &config);
        Self { config, parameters, wte, wpe, blocks, ln_f }
    }

    /// The most tokens that it reads at once.
    pub fn context(&self) -> usize {
        self.config.n_positions as usize
    }

    pub fn forward(&self, packed: &Packed, attention_of: &[usize], mode: Mode) -> Output {
        let (config, train) = (&self.config, mode == Mode::Train);
        let embed = |table, ids, sparse| Tensor::embedding(table, ids, -1, false, sparse);
        // The loss gives the tied embedding a dense gradient, and a sparse one is added to that with no second table.
        let tokens = embed(&self.wte, &packed.inputs, self.parameters.device() == Device::Cpu);
        let mut x = (tokens + embed(&self.wpe, &packed.positions, false)).dropout(config.embd_pdrop, train);
        let mut attention = Vec::new();
        for (layer, block) in self.blocks.iter().enumerate() {
            let qkv = block.c_attn.forward(&block.ln_1.forward(&x)); // [token, 3 * width]
            let dropout = if train { config.attn_pdrop } else { 0.0 };
            let (mixed, weights) = packed.layout.attend(&qkv, config.n_head, dropout, attention_of.contains(&layer));
            attention.extend(weights);
            x = &x + block.attn_proj.forward(&mixed).dropout(config.resid_pdrop, train);
            let inner = block.c_fc.forward(&block.ln_2.forward(&x)).gelu(config.gelu_approximation());
            x = &x + block.mlp_proj.forward(&inner).dropout(config.resid_pdrop, train);
        }
        Output { hidden: self.ln_f.forward(&x), attention }
    }

    pub fn token_losses(&self, hidden: &Tensor, targets: &Tensor) -> TokenLosses {
        Kernels::fastest_on(hidden.device()).token_losses(hidden, &self.wte, targets)
    }
}
