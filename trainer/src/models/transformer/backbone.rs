//! All that differs between kinds of Transformer.

use std::{
    ops::{Deref, DerefMut},
    panic::RefUnwindSafe,
    path::Path,
};

use anyhow::{Context, Result, bail, ensure};
use espalier_formats::{
    run::{BackboneKind, Design, Planting, Size},
    tokenize::Tokenizer,
};
use espalier_io::files;
use espalier_syntax::tree::Structure;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tch::Tensor;

use super::{gpt2, llama, neox};
use crate::{
    models::{Mode, Parameters},
    torch::Kernels,
};

/// Takes a layer's number and its queries, keys and values side by side, as [slot, 3 * width], and gives [slot, width].
/// A backbone with grouped keys repeats them for each head. The caller decides what each slot sees, and whether keys are cached.
/// Last comes the layer's bare product, which starts with the queries as they were before any norm or rotation.
pub type Attend<'a> = &'a mut dyn FnMut(usize, Tensor, &Tensor) -> Tensor;

pub struct Output {
    /// [slot, width], as the head reads it.
    pub hidden: Tensor,
    /// [slot, width] after each layer that was asked for.
    pub states: Vec<Tensor>,
    /// [head, pair] for each layer that was asked for, before dropout. A pair is a query and one of its keys, and
    /// pairs are numbered by sequence, then query, then key.
    pub attention: Vec<Tensor>,
}

pub trait Backbone: Send + RefUnwindSafe {
    /// [slot, width]
    fn embed(&self, tokens: &Tensor) -> Tensor;

    /// From each slot's embedding and position. The attention is left for `attend` to keep.
    fn states(&self, inputs_and_positions: [&Tensor; 2], of_layers: &[usize], mode: Mode, attend: Attend) -> Output;

    /// [token, width]: the weight that gives the logits.
    fn head(&self) -> &Tensor;

    /// For weights that no longer change. A search makes many small passes, and each would pack or convert them.
    fn pack_weights(&mut self, kernels: Kernels);
}

/// What all backbones have in common. Each family's `config.json` has its own keys for it.
#[derive(Clone, Copy)]
pub struct Spec {
    pub layers: usize,
    pub heads: i64,
    pub width: i64,
    /// That of all heads together. In Qwen3 it is not `width`.
    pub attention_width: i64,
    /// The most tokens that it reads at once.
    pub context: usize,
    pub vocabulary: usize,
    pub dropout: f64,
    pub attention_dropout: f64,
    pub initial_deviation: f64,
}

impl Spec {
    /// The size whose training defaults suit this model.
    pub fn nearest_size(&self) -> Size {
        if self.width as usize >= Size::Base.shape()[2] { Size::Base } else { Size::Small }
    }

    /// The paper's recipe for a structure. `None` without trees.
    pub fn recipe(&self, structure: Structure) -> Option<Planting> {
        Planting::recipe(structure, self.layers, self.heads as usize)
    }
}

pub trait BackboneConfig {
    fn spec(&self) -> Spec;
    fn set_dropout(&mut self, rate: f64);
    fn add_tokens(&mut self, count: usize);
    /// The settings that change its scores, though no weight's shape shows them. They enter the model's hash.
    fn formulas(&self) -> Vec<Value>;
    /// Its parameter's name for one in a file, or nothing if that is of no use.
    fn own_name(&self, stored: &str) -> Option<String>;
    fn build(&self, parameters: &mut Parameters, embeds_positions: bool) -> Box<dyn Backbone>;
    /// Refuses what is not implemented. `path` is where it was read.
    fn check(&self, path: &Path) -> Result<()>;
}

/// `config.json`, as Transformers has it.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(untagged, try_from = "Value")]
pub enum Config {
    Gpt2(gpt2::Config),
    Llama(Box<llama::Config>),
    Neox(Box<neox::Config>),
}

impl TryFrom<Value> for Config {
    type Error = anyhow::Error;

    fn try_from(config: Value) -> Result<Self> {
        ensure!(
            config["quantization_config"].is_null(),
            "it has a quantization_config. Give the model that is not quantized"
        );
        let model_type = config["model_type"].as_str().unwrap_or("gpt2");
        let differs = |key: &str, from: &str| !config[key].is_null() && config[key] != config[from];
        // These keys change a model, and no family's own configuration reads them.
        let unread = [
            ("auto_map", !config["auto_map"].is_null()),
            ("is_causal", config["is_causal"] == false),
            ("rope_interleaved", config["rope_interleaved"] == true),
            ("sliding_window", !config["sliding_window"].is_null() && !model_type.starts_with("qwen")),
            ("rope_theta", model_type == "gpt_neox" && differs("rope_theta", "rotary_emb_base")),
            ("partial_rotary_factor", model_type == "gpt_neox" && differs("partial_rotary_factor", "rotary_pct")),
        ];
        let unread = unread
            .into_iter()
            .find(|(_, is_set)| *is_set && ["llama", "qwen2", "qwen3", "gpt_neox"].contains(&model_type));
        if let Some((key, _)) = unread {
            bail!("it has a value of {key} that Espalier does not support. Give another model");
        }
        Ok(match model_type {
            "gpt2" => Self::Gpt2(serde_json::from_value(config)?),
            "llama" | "qwen2" | "qwen3" => Self::Llama(serde_json::from_value(config)?),
            "gpt_neox" => Self::Neox(serde_json::from_value(config)?),
            other => bail!(
                "it describes a {other} model. Give one of GPT-2's, Llama's, Qwen2's, Qwen3's or GPT-NeoX's architecture"
            ),
        })
    }
}

impl Config {
    pub fn new(design: &Design, tokenizer: &Tokenizer) -> Self {
        match design.backbone {
            BackboneKind::Gpt2 => Self::Gpt2(gpt2::Config::new(design, tokenizer)),
            BackboneKind::Llama => Self::Llama(Box::new(llama::Config::new(design, tokenizer))),
        }
    }

    /// The tree-planting paper's: GPT-2's 124M.
    pub fn of_the_paper() -> Self {
        Self::Gpt2(gpt2::Config::default())
    }

    pub fn read(path: &Path) -> Result<Self> {
        let config = Self::try_from(files::read_json::<Value>(path)?)
            .with_context(|| format!("cannot use {}", path.display()))?;
        config.check(path).map(|()| config)
    }
}

/// Each key comes with whether its value is implemented.
pub fn refuse_unsupported(path: &Path, keys: impl IntoIterator<Item = (&'static str, bool)>) -> Result<()> {
    match keys.into_iter().find(|(_, is_supported)| !is_supported) {
        Some((key, _)) => {
            bail!(
                "{} lacks {key}, or has a value of {key} that Espalier does not support. Give another model.",
                path.display()
            )
        }
        None => Ok(()),
    }
}

impl Deref for Config {
    type Target = dyn BackboneConfig;

    fn deref(&self) -> &Self::Target {
        match self {
            Self::Gpt2(config) => config,
            Self::Llama(config) => &**config,
            Self::Neox(config) => &**config,
        }
    }
}

impl DerefMut for Config {
    fn deref_mut(&mut self) -> &mut Self::Target {
        match self {
            Self::Gpt2(config) => config,
            Self::Llama(config) => &mut **config,
            Self::Neox(config) => &mut **config,
        }
    }
}
