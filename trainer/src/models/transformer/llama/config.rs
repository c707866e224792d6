//! The `config.json` of Llama, Qwen2 and Qwen3, as Transformers has it.

use std::path::Path;

use anyhow::{Result, bail};
use espalier_formats::{run::Design, tokenize::Tokenizer};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::models::{
    Parameters,
    transformer::{Backbone, BackboneConfig, Spec, backbone::refuse_unsupported, rotary::RopeParameters},
};

/// An absent key has Transformers' default, where the three families agree on one.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Config {
    pub model_type: String,
    architectures: Option<Vec<String>>,
    pub vocab_size: i64,
    pub hidden_size: i64,
    pub intermediate_size: i64,
    pub num_hidden_layers: usize,
    pub num_attention_heads: i64,
    max_position_embeddings: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    num_key_value_heads: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    head_dim: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    hidden_act: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    rms_norm_eps: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    rope_theta: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    rope_scaling: Option<RopeParameters>,
    #[serde(skip_serializing_if = "Option::is_none")]
    rope_parameters: Option<RopeParameters>,
    #[serde(skip_serializing)]
    partial_rotary_factor: Option<f64>,
    #[serde(skip_serializing)]
    use_sliding_window: Option<bool>,
    #[serde(skip_serializing)]
    layer_types: Option<Vec<String>>,
    pub tie_word_embeddings: bool,
    pub attention_bias: bool,
    pub mlp_bias: bool,
    attention_dropout: f64,
    /// Of the embedding and of each block's two outputs. It is our own key, which Transformers passes over.
    pub residual_dropout: f64,
    bos_token_id: Value,
    eos_token_id: Value,
    #[serde(skip)]
    pub zero_init: bool,
}

impl Config {
    /// With normalised queries and keys it is a Qwen3 to Transformers.
    pub fn new(design: &Design, tokenizer: &Tokenizer) -> Self {
        let (model_type, class) =
            if design.qk_norm { ("qwen3", "Qwen3ForCausalLM") } else { ("llama", "LlamaForCausalLM") };
        let [width, heads] = [design.width, design.attention_heads].map(|count| count as i64);
        Self {
            model_type: model_type.to_owned(),
            architectures: Some(vec![class.to_owned()]),
            vocab_size: tokenizer.vocabulary_size() as i64,
            hidden_size: width,
            // As many parameters as GPT-2's two matrices of four times the width.
            intermediate_size: (8 * design.width / 3).next_multiple_of(64) as i64,
            num_hidden_layers: design.depth,
            num_attention_heads: heads,
            num_key_value_heads: Some(heads),
            head_dim: Some(width / heads),
            max_position_embeddings: 1024,
            tie_word_embeddings: design.tied_head,
            bos_token_id: tokenizer.start_id.into(),
            eos_token_id: tokenizer.end_id.into(),
            zero_init: design.zero_init,
            ..Self::default()
        }
    }

    pub fn key_heads(&self) -> i64 {
        self.num_key_value_heads.unwrap_or(self.num_attention_heads)
    }

    pub fn head_width(&self) -> i64 {
        self.head_dim.unwrap_or(if self.model_type == "qwen3" {
            128
        } else {
            self.hidden_size / self.num_attention_heads.max(1)
        })
    }

    pub fn epsilon(&self) -> f64 {
        self.rms_norm_eps.unwrap_or(1e-6)
    }

    fn rope(&self) -> RopeParameters {
        self.rope_scaling.clone().or(self.rope_parameters.clone()).unwrap_or_default()
    }

    pub fn frequencies(&self) -> Vec<f32> {
        self.rope().frequencies(self.rope_theta.unwrap_or(10_000.0), self.head_width())
    }
}

impl BackboneConfig for Config {
    fn spec(&self) -> Spec {
        Spec {
            layers: self.num_hidden_layers,
            heads: self.num_attention_heads,
            width: self.hidden_size,
            attention_width: self.num_attention_heads.saturating_mul(self.head_width()),
            context: self.max_position_embeddings,
            vocabulary: self.vocab_size.max(0) as usize,
            dropout: self.residual_dropout,
            attention_dropout: self.attention_dropout,
            initial_deviation: 0.02,
        }
    }

    fn set_dropout(&mut self, rate: f64) {
        (self.residual_dropout, self.attention_dropout) = (rate, rate);
    }

    fn add_tokens(&mut self, count: usize) {
        self.vocab_size += count as i64;
    }

    fn formulas(&self) -> Vec<Value> {
        vec![self.epsilon().into(), self.frequencies().into(), self.tie_word_embeddings.into()]
    }

    /// Older files hold the rotary frequencies, and some a copy of the tied embedding.
    fn own_name(&self, stored: &str) -> Option<String> {
        let unused = stored.ends_with("rotary_emb.inv_freq") || self.tie_word_embeddings && stored == "lm_head.weight";
        (!unused).then(|| stored.to_owned())
    }

    fn build(&self, parameters: &mut Parameters, embeds_positions: bool) -> Box<dyn Backbone> {
        Box::new(super::Llama::new(self.clone(), parameters, embeds_positions))
    }

    fn check(&self, path: &Path) -> Result<()> {
        if let Some(kind) = self.rope().unsupported() {
            bail!(
                "{} has the rotary scaling {kind}, which Espalier does not support. Give another model.",
                path.display()
            );
        }
        let keys = [
            ("hidden_act", self.hidden_act.as_deref().is_none_or(|name| name == "silu" || name == "swish")),
            (
                "partial_rotary_factor",
                self.rope().partial_rotary_factor.or(self.partial_rotary_factor).is_none_or(|share| share == 1.0),
            ),
            ("use_sliding_window", self.use_sliding_window != Some(true)),
            ("layer_types", self.layer_types.iter().flatten().all(|kind| kind == "full_attention")),
            ("hidden_size", self.hidden_size > 0),
            ("intermediate_size", self.intermediate_size > 0),
            ("num_hidden_layers", self.num_hidden_layers > 0),
            ("max_position_embeddings", self.max_position_embeddings > 0),
            ("num_attention_heads", self.num_attention_heads > 0),
            ("num_key_value_heads", self.key_heads() > 0 && self.num_attention_heads % self.key_heads() == 0),
            ("head_dim", self.head_width() > 0 && self.head_width() % 2 == 0),
        ];
        refuse_unsupported(path, keys)
    }
}
