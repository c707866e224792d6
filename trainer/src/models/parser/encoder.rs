//! BERT, RoBERTa and XLM-R, with Transformers' parameter names. They differ only in how they number positions.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use espalier_io::files;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tch::Tensor;

use crate::{
    models::{
        Mode,
        ParameterRole::Embedding,
        Parameters, Start,
        transformer::{
            Packed,
            layers::{LayerNorm, Projection, embed},
            refuse_unsupported,
        },
    },
    torch::Kernels,
};

const FAMILIES: [&str; 4] = ["bert", "roberta", "xlm-roberta", "camembert"];

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct EncoderConfig {
    model_type: String,
    pub vocab_size: i64,
    pub hidden_size: i64,
    num_hidden_layers: usize,
    num_attention_heads: i64,
    intermediate_size: i64,
    max_position_embeddings: i64,
    type_vocab_size: i64,
    #[serde(default = "usual_epsilon")]
    layer_norm_eps: f64,
    pad_token_id: Option<i64>,
}

fn usual_epsilon() -> f64 {
    1e-12
}

impl EncoderConfig {
    pub fn read(path: &Path) -> Result<Self> {
        let config: Value = files::read_json(path)?;
        let family = config["model_type"].as_str().unwrap_or("bert");
        ensure!(
            FAMILIES.contains(&family),
            "{} describes a {family} model. Give --encoder one of BERT's, RoBERTa's or XLM-R's architecture.",
            path.display()
        );
        let usual: [(_, Value); 6] = [
            ("hidden_act", "gelu".into()),
            ("position_embedding_type", "absolute".into()),
            ("is_decoder", false.into()),
            ("add_cross_attention", false.into()),
            ("auto_map", Value::Null),
            ("quantization_config", Value::Null),
        ];
        refuse_unsupported(path, usual.map(|(key, usual)| (key, config[key].is_null() || config[key] == usual)))?;
        let own = Self::deserialize(&config).with_context(|| format!("cannot use {}", path.display()))?;
        own.check(path).map(|()| own)
    }

    pub fn check(&self, path: &Path) -> Result<()> {
        const FEWEST_POSITIONS: i64 = 8;
        let sizes = [
            ("hidden_size", self.hidden_size > 0),
            ("num_attention_heads", self.num_attention_heads > 0 && self.hidden_size % self.num_attention_heads == 0),
            ("intermediate_size", self.intermediate_size > 0),
            ("type_vocab_size", self.type_vocab_size > 0),
            ("pad_token_id", self.first_position() >= 0),
            ("max_position_embeddings", self.max_position_embeddings - self.first_position() >= FEWEST_POSITIONS),
        ];
        refuse_unsupported(path, sizes)
    }

    fn first_position(&self) -> i64 {
        if self.model_type == "bert" { 0 } else { self.pad_token_id.unwrap_or(1) + 1 }
    }

    /// The most tokens that it reads at once, with the start and the end.
    pub fn window(&self) -> usize {
        (self.max_position_embeddings - self.first_position()) as usize
    }

    /// Its parameter's name for one in a pretrained model's file. That model's heads are of no use.
    pub fn own_name(stored: &str) -> Option<String> {
        let name = ["bert.", "roberta."].iter().find_map(|prefix| stored.strip_prefix(prefix)).unwrap_or(stored);
        let is_used = (name.starts_with("embeddings.") || name.starts_with("encoder.")) && !name.ends_with("_ids");
        is_used.then(|| name.replace(".gamma", ".weight").replace(".beta", ".bias"))
    }
}

struct Block {
    qkv: Projection,
    mixed: Projection,
    after_attention: LayerNorm,
    inner: Projection,
    outer: Projection,
    after_mlp: LayerNorm,
}

impl Block {
    fn new(parameters: &mut Parameters, layer: usize, config: &EncoderConfig) -> Self {
        let (width, name) = (config.hidden_size, |part: &str| format!("encoder.layer.{layer}.{part}"));
        let mut projection = |parts: &[&str], inputs, outputs| {
            Projection::new(
                parameters,
                &Vec::from_iter(parts.iter().map(|part| (name(part), outputs))),
                inputs,
                true,
                0.0,
            )
        };
        Self {
            qkv: projection(&["attention.self.query", "attention.self.key", "attention.self.value"], width, width),
            mixed: projection(&["attention.output.dense"], width, width),
            inner: projection(&["intermediate.dense"], width, config.intermediate_size),
            outer: projection(&["output.dense"], config.intermediate_size, width),
            after_attention: LayerNorm::new(
                parameters,
                &name("attention.output.LayerNorm"),
                width,
                config.layer_norm_eps,
            ),
            after_mlp: LayerNorm::new(parameters, &name("output.LayerNorm"), width, config.layer_norm_eps),
        }
    }
}

pub struct Encoder {
    config: EncoderConfig,
    tokens: Tensor,
    positions: Tensor,
    types: Tensor,
    norm: LayerNorm,
    blocks: Vec<Block>,
}

impl Encoder {
    /// The tokens' table goes to `frozen`. It is most of a multilingual model, and a treebank has few of its rows.
    pub fn new(config: &EncoderConfig, parameters: &mut Parameters, frozen: &mut Parameters) -> Self {
        let table = |parameters: &mut Parameters, name: &str, rows| {
            let name = format!("embeddings.{name}_embeddings.weight");
            parameters.add(name, Embedding, &[rows, config.hidden_size], Start::Constant(0.0))
        };
        Self {
            tokens: table(frozen, "word", config.vocab_size).set_requires_grad(false),
            positions: table(parameters, "position", config.max_position_embeddings),
            types: table(parameters, "token_type", config.type_vocab_size),
            norm: LayerNorm::new(parameters, "embeddings.LayerNorm", config.hidden_size, config.layer_norm_eps),
            blocks: (0..config.num_hidden_layers).map(|layer| Block::new(parameters, layer, config)).collect(),
            config: config.clone(),
        }
    }

    pub fn pack_weights(&mut self, kernels: Kernels) {
        for Block { qkv, mixed, inner, outer, .. } in &mut self.blocks {
            [qkv, mixed, inner, outer].into_iter().for_each(|projection| projection.pack_weights(kernels));
        }
    }

    /// [slot, width] in f32. `added` has that shape too, and is added to the embeddings.
    pub fn states(&self, packed: &Packed, added: &Tensor, dropout: f64, mode: Mode) -> Tensor {
        let (kernels, rate) = (mode.kernels(self.tokens.device()), mode.dropout(dropout));
        let (attention, drop) = (packed.attention_both_ways(kernels), |x: Tensor| x.dropout(rate, true));
        let positions = embed(&self.positions, &(&packed.positions + self.config.first_position()), false);
        let mut x = drop(
            self.norm.forward(&(embed(&self.tokens, &packed.inputs, false) + self.types.get(0) + positions + added)),
        );
        for block in &self.blocks {
            let (mixed, _) =
                attention.attend(&block.qkv.forward(&x, kernels), None, self.config.num_attention_heads, rate, false);
            x = block.after_attention.forward(&(&x + drop(block.mixed.forward(&mixed, kernels))));
            let inner = block.inner.forward(&x, kernels).gelu("none");
            x = block.after_mlp.forward(&(&x + drop(block.outer.forward(&inner, kernels))));
        }
        x
    }
}
