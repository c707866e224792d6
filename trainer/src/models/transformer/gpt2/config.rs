//! GPT-2's `config.json`, as Transformers has it.

use std::path::Path;

use anyhow::Result;
use espalier_formats::{run::Design, tokenize::Tokenizer};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::models::{
    Parameters,
    transformer::{Backbone, BackboneConfig, Spec, backbone::refuse_unsupported},
};

/// The defaults are Transformers' own, which are GPT-2's 124M.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(default)]
pub struct Config {
    model_type: String,
    architectures: Option<Vec<String>>,
    pub vocab_size: i64,
    pub n_positions: i64,
    pub n_embd: i64,
    pub n_layer: usize,
    pub n_head: i64,
    pub n_inner: Option<i64>,
    activation_function: String,
    pub embd_pdrop: f64,
    pub attn_pdrop: f64,
    pub resid_pdrop: f64,
    pub layer_norm_epsilon: f64,
    pub initializer_range: f64,
    scale_attn_weights: bool,
    scale_attn_by_inverse_layer_idx: bool,
    tie_word_embeddings: bool,
    bos_token_id: Option<u32>,
    eos_token_id: Option<u32>,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            model_type: "gpt2".to_owned(),
            architectures: Some(vec!["GPT2LMHeadModel".to_owned()]),
            vocab_size: 50257,
            n_positions: 1024,
            n_embd: 768,
            n_layer: 12,
            n_head: 12,
            n_inner: None,
            activation_function: "gelu_new".to_owned(),
            embd_pdrop: 0.1,
            attn_pdrop: 0.1,
            resid_pdrop: 0.1,
            layer_norm_epsilon: 1e-5,
            initializer_range: 0.02,
            scale_attn_weights: true,
            scale_attn_by_inverse_layer_idx: false,
            tie_word_embeddings: true,
            bos_token_id: None,
            eos_token_id: None,
        }
    }
}

impl Config {
    pub fn new(design: &Design, tokenizer: &Tokenizer) -> Self {
        Self {
            n_layer: design.depth,
            n_head: design.attention_heads as _,
            n_embd: design.width as _,
            vocab_size: tokenizer.vocabulary_size() as i64,
            bos_token_id: Some(tokenizer.start_id),
            eos_token_id: Some(tokenizer.end_id),
            ..Self::default()
        }
    }

    /// How libtorch names the activation's form.
    pub fn gelu_approximation(&self) -> &'static str {
        if self.activation_function == "gelu" { "none" } else { "tanh" }
    }
}

impl BackboneConfig for Config {
    fn spec(&self) -> Spec {
        Spec {
            layers: self.n_layer,
            heads: self.n_head,
            width: self.n_embd,
            attention_width: self.n_embd,
            context: self.n_positions.max(0) as usize,
            vocabulary: self.vocab_size.max(0) as usize,
            dropout: self.resid_pdrop,
            attention_dropout: self.attn_pdrop,
            initial_deviation: self.initializer_range,
        }
    }

    fn set_dropout(&mut self, rate: f64) {
        (self.embd_pdrop, self.attn_pdrop, self.resid_pdrop) = (rate, rate, rate);
    }

    fn add_tokens(&mut self, count: usize) {
        self.vocab_size += count as i64;
    }

    fn formulas(&self) -> Vec<Value> {
        vec![self.gelu_approximation().into(), self.layer_norm_epsilon.into()]
    }

    /// Older files leave out the prefix, and hold the causal mask and a copy of the tied embedding.
    fn own_name(&self, stored: &str) -> Option<String> {
        let unused = [".attn.bias", ".attn.masked_bias", "lm_head.weight"].iter().any(|end| stored.ends_with(end));
        (!unused).then(|| format!("transformer.{}", stored.trim_start_matches("transformer.")))
    }

    fn build(&self, parameters: &mut Parameters, embeds_positions: bool) -> Box<dyn Backbone> {
        Box::new(super::Gpt2::new(self.clone(), parameters, embeds_positions))
    }

    fn check(&self, path: &Path) -> Result<()> {
        let activations = ["gelu_new", "gelu_pytorch_tanh", "gelu_fast", "gelu"];
        let keys = [
            ("activation_function", activations.contains(&self.activation_function.as_str())),
            ("scale_attn_weights", self.scale_attn_weights),
            ("scale_attn_by_inverse_layer_idx", !self.scale_attn_by_inverse_layer_idx),
            ("tie_word_embeddings", self.tie_word_embeddings),
            ("n_layer", self.n_layer > 0),
            ("n_head", self.n_head > 0 && self.n_embd % self.n_head == 0),
        ];
        refuse_unsupported(path, keys)
    }
}
