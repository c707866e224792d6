//! GPT-NeoX, which Pythia is. Its departures from GPT-2 are rotary positions on a part of each head, attention and MLP
//! side by side, and an untied head. Models of it are only loaded, so it has no initialisation.

use std::path::Path;

use anyhow::{Result, bail};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tch::Tensor;

use super::{
    Attend, Backbone, BackboneConfig, Output, Spec,
    backbone::refuse_unsupported,
    layers::{LayerNorm, Projection, embed},
    rotary::{RopeParameters, Rotation},
};
use crate::{
    models::{Mode, ParameterRole::*, Parameters, Start},
    torch::{HeadLayout, Kernels, gelu},
};

/// The defaults are Transformers' own.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(default)]
pub struct Config {
    model_type: String,
    architectures: Option<Vec<String>>,
    vocab_size: i64,
    hidden_size: i64,
    intermediate_size: i64,
    num_hidden_layers: usize,
    num_attention_heads: i64,
    max_position_embeddings: usize,
    hidden_act: String,
    layer_norm_eps: f64,
    rotary_pct: f64,
    rotary_emb_base: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    rope_scaling: Option<RopeParameters>,
    #[serde(skip_serializing_if = "Option::is_none")]
    rope_parameters: Option<RopeParameters>,
    use_parallel_residual: bool,
    tie_word_embeddings: bool,
    attention_bias: bool,
    attention_dropout: f64,
    hidden_dropout: f64,
    bos_token_id: Value,
    eos_token_id: Value,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            model_type: "gpt_neox".to_owned(),
            architectures: None,
            vocab_size: 50432,
            hidden_size: 6144,
            intermediate_size: 24576,
            num_hidden_layers: 44,
            num_attention_heads: 64,
            max_position_embeddings: 2048,
            hidden_act: "gelu".to_owned(),
            layer_norm_eps: 1e-5,
            rotary_pct: 0.25,
            rotary_emb_base: 10_000.0,
            rope_scaling: None,
            rope_parameters: None,
            use_parallel_residual: true,
            tie_word_embeddings: false,
            attention_bias: true,
            attention_dropout: 0.0,
            hidden_dropout: 0.0,
            bos_token_id: 0.into(),
            eos_token_id: 2.into(),
        }
    }
}

impl Config {
    fn rope(&self) -> RopeParameters {
        self.rope_scaling.clone().or(self.rope_parameters.clone()).unwrap_or_default()
    }

    fn head_width(&self) -> i64 {
        self.hidden_size / self.num_attention_heads.max(1)
    }

    fn turned(&self) -> i64 {
        (self.head_width() as f64 * self.rope().partial_rotary_factor.unwrap_or(self.rotary_pct)) as i64
    }

    fn frequencies(&self) -> Vec<f32> {
        self.rope().frequencies(self.rotary_emb_base, self.turned())
    }

    fn gelu_approximation(&self) -> &'static str {
        if self.hidden_act == "gelu" { "none" } else { "tanh" }
    }
}

impl BackboneConfig for Config {
    fn spec(&self) -> Spec {
        Spec {
            layers: self.num_hidden_layers,
            heads: self.num_attention_heads,
            width: self.hidden_size,
            attention_width: self.hidden_size,
            context: self.max_position_embeddings,
            vocabulary: self.vocab_size.max(0) as usize,
            dropout: self.hidden_dropout,
            attention_dropout: self.attention_dropout,
            initial_deviation: 0.0,
        }
    }

    fn set_dropout(&mut self, rate: f64) {
        (self.hidden_dropout, self.attention_dropout) = (rate, rate);
    }

    fn add_tokens(&mut self, count: usize) {
        self.vocab_size += count as i64;
    }

    fn formulas(&self) -> Vec<Value> {
        let (activation, layout) =
            (self.gelu_approximation().into(), [self.use_parallel_residual, self.tie_word_embeddings].into());
        vec![activation, self.layer_norm_eps.into(), self.frequencies().into(), layout]
    }

    /// Older files hold the causal mask and the rotary frequencies.
    fn own_name(&self, stored: &str) -> Option<String> {
        let unused = [".attention.bias", ".attention.masked_bias", "rotary_emb.inv_freq"]
            .iter()
            .any(|end| stored.ends_with(end));
        let name = stored.replace("lm_head.", "embed_out.");
        (!(unused || self.tie_word_embeddings && name == "embed_out.weight")).then_some(name)
    }

    fn build(&self, parameters: &mut Parameters, _: bool) -> Box<dyn Backbone> {
        let (width, inner, shape) = (self.hidden_size, self.intermediate_size, [self.vocab_size, self.hidden_size]);
        let block = |layer| {
            let name = |part| format!("gpt_neox.layers.{layer}.{part}");
            let norms = ["input_layernorm", "post_attention_layernorm"]
                .map(|part| LayerNorm::new(parameters, &name(part), width, self.layer_norm_eps));
            let projections = [
                ("attention.query_key_value", [3 * width, width], self.attention_bias),
                ("attention.dense", [width, width], self.attention_bias),
                ("mlp.dense_h_to_4h", [inner, width], true),
                ("mlp.dense_4h_to_h", [width, inner], true),
            ];
            (
                norms,
                projections.map(|(part, [outputs, inputs], has_bias)| {
                    Projection::new(parameters, &[(name(part), outputs)], inputs, has_bias, 0.0)
                }),
            )
        };
        Box::new(Neox {
            blocks: (0..self.num_hidden_layers).map(block).collect(),
            embedding: parameters.add("gpt_neox.embed_in.weight".to_owned(), Embedding, &shape, Start::Constant(0.0)),
            frequencies: Tensor::from_slice(&self.frequencies()).to_device(parameters.device()),
            last_norm: LayerNorm::new(parameters, "gpt_neox.final_layer_norm", width, self.layer_norm_eps),
            head: (!self.tie_word_embeddings)
                .then(|| parameters.add("embed_out.weight".to_owned(), Head, &shape, Start::Constant(0.0))),
            config: self.clone(),
        })
    }

    fn check(&self, path: &Path) -> Result<()> {
        if let Some(kind) = self.rope().unsupported() {
            bail!(
                "{} has the rotary scaling {kind}, which Espalier does not support. Give another model.",
                path.display()
            );
        }
        let keys = [
            ("hidden_act", ["gelu", "gelu_new", "gelu_pytorch_tanh", "gelu_fast"].contains(&self.hidden_act.as_str())),
            ("intermediate_size", self.intermediate_size > 0),
            ("num_hidden_layers", self.num_hidden_layers > 0),
            ("max_position_embeddings", self.max_position_embeddings > 0),
            (
                "num_attention_heads",
                self.head_width() > 0 && self.head_width() * self.num_attention_heads == self.hidden_size,
            ),
            ("rotary_pct", (2..=self.head_width()).contains(&self.turned()) && self.turned() % 2 == 0),
        ];
        refuse_unsupported(path, keys)
    }
}

struct Neox {
    config: Config,
    embedding: Tensor,
    frequencies: Tensor,
    blocks: Vec<([LayerNorm; 2], [Projection; 4])>,
    last_norm: LayerNorm,
    head: Option<Tensor>,
}

impl Backbone for Neox {
    fn embed(&self, tokens: &Tensor) -> Tensor {
        embed(&self.embedding, tokens, self.head.is_none())
    }

    fn head(&self) -> &Tensor {
        self.head.as_ref().unwrap_or(&self.embedding)
    }

    fn pack_weights(&mut self, kernels: Kernels) {
        self.blocks.iter_mut().flat_map(|(_, layers)| layers).for_each(|layer| layer.pack_weights(kernels));
    }

    fn states(&self, [inputs, positions]: [&Tensor; 2], of_layers: &[usize], mode: Mode, attend: Attend) -> Output {
        let (config, kernels, mut states) = (&self.config, mode.kernels(inputs.device()), Vec::new());
        let (rotation, drop) = (Rotation::new(&self.frequencies, positions), |x: Tensor| {
            x.dropout(mode.dropout(config.hidden_dropout), true)
        });
        let (heads, mut x) = (config.num_attention_heads, drop(inputs.shallow_clone()));
        for (layer, ([attention_norm, mlp_norm], [qkv, dense, up, down])) in self.blocks.iter().enumerate() {
            // Its product has each head's query, key and value together.
            let qkv = qkv
                .forward(&attention_norm.forward(&x), kernels)
                .unflatten(1, [heads, 3, -1])
                .transpose(1, 2)
                .flatten(1, 3);
            let mixed =
                attend(layer, rotation.apply(&qkv, HeadLayout { heads, key_heads: heads, epsilon: 0.0 }, None), &qkv);
            let attended = &x + drop(dense.forward(&mixed, kernels));
            let inner =
                up.forward(&mlp_norm.forward(if config.use_parallel_residual { &x } else { &attended }), kernels);
            x = attended + drop(down.forward(&gelu(&inner, config.gelu_approximation()), kernels));
            states.extend(of_layers.contains(&layer).then(|| x.shallow_clone()));
        }
        Output { hidden: self.last_norm.forward(&x), states, attention: Vec::new() }
    }
}
