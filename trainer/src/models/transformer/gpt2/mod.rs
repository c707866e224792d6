//! GPT-2, with Transformers' parameter names and initialisation.

mod config;

use tch::Tensor;

use super::{
    Attend, Backbone, Output,
    layers::{LayerNorm, embed},
};
use crate::{
    models::{
        Mode,
        ParameterRole::{Conv1d, Embedding, Scalar},
        Parameters, Start,
    },
    torch::{Kernels, PackedWeights, gelu},
};
pub use config::Config;

/// Transformers' Conv1D, whose weight is [in, out].
struct Linear {
    weight: Tensor,
    bias: Tensor,
    /// Given once the weight is laid out for a search.
    packed: Option<PackedWeights>,
    /// Given for a search: the weight and the bias, as its products take them.
    converted: Option<Vec<Tensor>>,
}

impl Linear {
    fn new(parameters: &mut Parameters, name: String, shape: [i64; 2], deviation: f64) -> Self {
        let parts = if name.ends_with("c_attn") { 3 } else { 1 };
        Self {
            weight: parameters.add(format!("{name}.weight"), Conv1d { parts }, &shape, Start::Normal { deviation }),
            bias: parameters.add(format!("{name}.bias"), Scalar, &shape[1..], Start::Constant(0.0)),
            packed: None,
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
            let packed = layers[layer].packed.as_ref();
            move |x: &Tensor| packed.map_or_else(|| kernels.conv1d(x, &weight, &bias), |packed| packed.linear(x, &bias))
        })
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
            ln_1: LayerNorm::new(parameters, &format!("{name}.ln_1"), config.n_embd, config.layer_norm_epsilon),
            c_attn: Linear::new(parameters, format!("{name}.attn.c_attn"), [width, 3 * width], deviation),
            attn_proj: Linear::new(parameters, format!("{name}.attn.c_proj"), [width, width], residual),
            ln_2: LayerNorm::new(parameters, &format!("{name}.ln_2"), config.n_embd, config.layer_norm_epsilon),
            c_fc: Linear::new(parameters, format!("{name}.mlp.c_fc"), [width, inner], deviation),
            mlp_proj: Linear::new(parameters, format!("{name}.mlp.c_proj"), [inner, width], residual),
        }
    }
}

struct Gpt2 {
    config: Config,
    wte: Tensor,
    wpe: Option<Tensor>,
    blocks: Vec<Block>,
    ln_f: LayerNorm,
}

impl Gpt2 {
    fn new(config: Config, parameters: &mut Parameters, embeds_positions: bool) -> Self {
        let mut embedding = |name: &str, rows| {
            let start = Start::Normal { deviation: config.initializer_range };
            parameters.add(format!("transformer.{name}.weight"), Embedding, &[rows, config.n_embd], start)
        };
        let wte = embedding("wte", config.vocab_size);
        let wpe = embeds_positions.then(|| embedding("wpe", config.n_positions));
        let block = |layer| Block::new(parameters, &format!("transformer.h.{layer}"), &config);
        let blocks = (0..config.n_layer).map(block).collect();
        Self {
            ln_f: LayerNorm::new(parameters, "transformer.ln_f", config.n_embd, config.layer_norm_epsilon),
            config,
            wte,
            wpe,
            blocks,
        }
    }
}

impl Backbone for Gpt2 {
    fn embed(&self, tokens: &Tensor) -> Tensor {
        embed(&self.wte, tokens, true)
    }

    fn head(&self) -> &Tensor {
        &self.wte
    }

    fn pack_weights(&mut self, kernels: Kernels) {
        let _no_gradients = tch::no_grad_guard();
        for block in &mut self.blocks {
            for linear in [&mut block.c_attn, &mut block.attn_proj, &mut block.c_fc, &mut block.mlp_proj] {
                linear.packed = kernels.packed(&linear.weight.tr());
                let of_operands = if linear.packed.is_some() { Kernels::Default } else { kernels };
                linear.converted = Some(of_operands.operands(&[&linear.weight, &linear.bias]));
            }
        }
    }

    fn states(&self, [inputs, positions]: [&Tensor; 2], of_layers: &[usize], mode: Mode, attend: Attend) -> Output {
        let (config, device, mut states) = (&self.config, self.wte.device(), Vec::new());
        let (kernels, drop) = (mode.kernels(device), |x: Tensor, rate| x.dropout(mode.dropout(rate), true));
        let tokens = inputs.shallow_clone();
        // The residual stream stays in f32.
        let mut x = drop(self.wpe.iter().fold(tokens, |x, wpe| x + embed(wpe, positions, false)), config.embd_pdrop);
        for (layer, block) in self.blocks.iter().enumerate() {
            let [c_attn, attn_proj, c_fc, mlp_proj] =
                Linear::ready([&block.c_attn, &block.attn_proj, &block.c_fc, &block.mlp_proj], kernels);
            let qkv = c_attn(&block.ln_1.forward(&x));
            let mixed = attend(layer, qkv.shallow_clone(), &qkv);
            x = &x + drop(attn_proj(&mixed), config.resid_pdrop);
            let inner = gelu(&c_fc(&block.ln_2.forward(&x)), config.gelu_approximation());
            x = &x + drop(mlp_proj(&inner), config.resid_pdrop);
            states.extend(of_layers.contains(&layer).then(|| x.shallow_clone()));
        }
        Output { hidden: self.ln_f.forward(&x), states, attention: Vec::new() }
    }
}
