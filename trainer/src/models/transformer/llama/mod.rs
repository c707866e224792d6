//! Llama, with Transformers' parameter names. Its departures from GPT-2 are RMSNorm, rotary positions, SwiGLU, grouped
//! keys and values, no biases, and a head that may be untied. Qwen2 adds biases to the queries, keys and values, and
//! Qwen3 normalises the queries and keys.

mod config;

use tch::Tensor;

use super::{
    Attend, Backbone, BackboneConfig, Output,
    layers::{Projection, embed},
    rotary::Rotation,
};
use crate::{
    models::{Mode, ParameterRole::*, Parameters, Start},
    torch::{HeadLayout, Kernels, rms_norm, swiglu},
};
pub use config::Config;

struct Block {
    attention_gain: Tensor,
    qkv: Projection,
    qk_gains: Option<[Tensor; 2]>,
    attention_output: Projection,
    mlp_gain: Tensor,
    gate_and_up: Projection,
    down: Projection,
}

fn gain(parameters: &mut Parameters, name: String, width: i64) -> Tensor {
    parameters.add(name + ".weight", Scalar, &[width], Start::Constant(1.0))
}

impl Block {
    fn new(parameters: &mut Parameters, name: &str, config: &Config) -> Self {
        let (width, inner, head_width) = (config.hidden_size, config.intermediate_size, config.head_width());
        let (queries, keys) = (config.num_attention_heads * head_width, config.key_heads() * head_width);
        let (deviation, is_qwen2) = (config.spec().initial_deviation, config.model_type == "qwen2");
        let residual = if config.zero_init { 0.0 } else { deviation / (2.0 * config.num_hidden_layers as f64).sqrt() };
        let of_attention = |part, outputs| (format!("{name}.self_attn.{part}_proj"), outputs);
        let of_mlp = |part, outputs| (format!("{name}.mlp.{part}_proj"), outputs);
        let qkv = [of_attention("q", queries), of_attention("k", keys), of_attention("v", keys)];
        let qk_gains = || ["q", "k"].map(|part| gain(parameters, format!("{name}.self_attn.{part}_norm"), head_width));
        Self {
            qk_gains: (config.model_type == "qwen3").then(qk_gains),
            attention_gain: gain(parameters, format!("{name}.input_layernorm"), width),
            qkv: Projection::new(parameters, &qkv, width, config.attention_bias || is_qwen2, deviation),
            attention_output: Projection::new(
                parameters,
                &[of_attention("o", width)],
                queries,
                config.attention_bias && !is_qwen2,
                residual,
            ),
            mlp_gain: gain(parameters, format!("{name}.post_attention_layernorm"), width),
            gate_and_up: Projection::new(
                parameters,
                &[of_mlp("gate", inner), of_mlp("up", inner)],
                width,
                config.mlp_bias,
                deviation,
            ),
            down: Projection::new(parameters, &[of_mlp("down", width)], inner, config.mlp_bias, residual),
        }
    }
}

struct Llama {
    config: Config,
    embedding: Tensor,
    /// Zeros where the model has no positions.
    frequencies: Tensor,
    blocks: Vec<Block>,
    last_gain: Tensor,
    head: Option<Tensor>,
}

impl Llama {
    fn new(config: Config, parameters: &mut Parameters, embeds_positions: bool) -> Self {
        let (shape, is_tied, usual) =
            ([config.vocab_size, config.hidden_size], config.tie_word_embeddings, config.spec().initial_deviation);
        // An embedding that is no head can start at the scale of the normalised states.
        let start = Start::Normal { deviation: if is_tied { usual } else { 1.0 } };
        let embedding = parameters.add("model.embed_tokens.weight".to_owned(), Embedding, &shape, start);
        let block = |layer| Block::new(parameters, &format!("model.layers.{layer}"), &config);
        let blocks = (0..config.num_hidden_layers).map(block).collect();
        let start = Start::Normal { deviation: if config.zero_init { 0.0 } else { usual } };
        Self {
            frequencies: Tensor::from_slice(&config.frequencies()).to_device(parameters.device())
                * f64::from(embeds_positions),
            last_gain: gain(parameters, "model.norm".to_owned(), config.hidden_size),
            head: (!is_tied).then(|| parameters.add("lm_head.weight".to_owned(), Head, &shape, start)),
            config,
            embedding,
            blocks,
        }
    }
}

impl Backbone for Llama {
    fn embed(&self, tokens: &Tensor) -> Tensor {
        embed(&self.embedding, tokens, self.head.is_none())
    }

    fn head(&self) -> &Tensor {
        self.head.as_ref().unwrap_or(&self.embedding)
    }

    fn pack_weights(&mut self, kernels: Kernels) {
        for Block { qkv, attention_output, gate_and_up, down, .. } in &mut self.blocks {
            [qkv, attention_output, gate_and_up, down].into_iter().for_each(|layer| layer.pack_weights(kernels));
        }
    }

    fn states(&self, [inputs, positions]: [&Tensor; 2], of_layers: &[usize], mode: Mode, attend: Attend) -> Output {
        let (config, kernels, mut states) = (&self.config, mode.kernels(inputs.device()), Vec::new());
        let layout =
            HeadLayout { heads: config.num_attention_heads, key_heads: config.key_heads(), epsilon: config.epsilon() };
        let (rotation, drop) = (Rotation::new(&self.frequencies, positions), |x: Tensor| {
            x.dropout(mode.dropout(config.residual_dropout), true)
        });
        let norm = |x: &Tensor, gain| rms_norm(x, Some(gain), config.epsilon(), kernels.kind());
        // The residual stream stays in f32.
        let mut x = drop(inputs.shallow_clone());
        for (layer, block) in self.blocks.iter().enumerate() {
            let qkv = block.qkv.forward(&norm(&x, &block.attention_gain), kernels);
            let mixed = attend(layer, rotation.apply(&qkv, layout, block.qk_gains.as_ref()), &qkv);
            x = &x + drop(block.attention_output.forward(&mixed, kernels));
            let inner = swiglu(&block.gate_and_up.forward(&norm(&x, &block.mlp_gain), kernels));
            x = &x + drop(block.down.forward(&inner, kernels));
            states.extend(of_layers.contains(&layer).then(|| x.shallow_clone()));
        }
        Output {
            hidden: rms_norm(&x, Some(&self.last_gain), config.epsilon(), x.kind()),
            states,
            attention: Vec::new(),
        }
    }
}
