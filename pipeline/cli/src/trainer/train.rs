//! The flags of `train`.

use std::{num::NonZeroUsize, path::PathBuf};

use clap::{ArgGroup, Args};
use espalier_formats::run::{
    BackboneKind, Composition, Distances, ModelKind, OptimizerKind, Preset, Reduce, Rows, Scaffold, Schedule, Size,
};
use espalier_syntax::transitions::Order;

use super::{ContextFlags, HardwareFlags, RevisionFlag};
use crate::values::{Switch, choice, number};

/// Defaults come from the size and from the structure's recipe.
#[derive(Args)]
#[command(group(ArgGroup::new("output").args(["out", "out_in"]).required(true)), allow_negative_numbers = true)]
pub struct TrainFlags {
    #[arg(value_parser = choice::<ModelKind>())]
    pub model: ModelKind,
    /// The dataset's folder
    #[arg(long, value_name = "DATASET")]
    pub data: PathBuf,
    /// The run's folder
    #[arg(long, value_name = "RUN")]
    pub out: Option<PathBuf>,
    /// Put the run in this folder, named after its dataset and settings
    #[arg(long, value_name = "FOLDER")]
    pub out_in: Option<PathBuf>,
    /// A label for the run, in lists and in the report. It changes no result, and a finished run can be given one
    #[arg(long, value_name = "LABEL", value_parser = label)]
    pub name: Option<String>,
    /// Whose defaults to take: the papers', or those that learn fastest [default: paper]
    #[arg(long, value_parser = choice::<Preset>())]
    pub preset: Option<Preset>,
    /// base is the paper's setting: GPT-2's 124M, or an RNNG of width 256. small has 4 layers of width 256, and of 128 as modern's Llama or as an RNNG [default: small]
    #[arg(long, value_parser = choice::<Size>())]
    pub size: Option<Size>,
    /// Start from this run folder, Transformers folder or hub model
    #[arg(long, value_name = "MODEL")]
    pub init: Option<String>,
    /// The pretrained BERT, RoBERTa or XLM-R that a parser fine-tunes: a hub name or a folder [default: by the language and the device, or the dataset's tokenizer]
    #[arg(long, value_name = "MODEL")]
    pub encoder: Option<String>,
    #[command(flatten)]
    pub revision: RevisionFlag,
    /// Whether an RNNG opens a phrase before its first child or after it, or takes a dependency tree's arcs. Only Pushdown has attachments [default: top-down]
    #[arg(long, value_parser = choice::<Order>())]
    pub order: Option<Order>,
    /// How an RNNG makes one vector of a phrase: by a bidirectional LSTM, or by gated attention [default: lstm]
    #[arg(long, value_parser = choice::<Composition>())]
    pub composition: Option<Composition>,
    /// Passes over the train split
    #[arg(long, value_name = "N", conflicts_with = "steps")]
    pub epochs: Option<NonZeroUsize>,
    /// Updates, in place of epochs
    #[arg(long, value_name = "N")]
    pub steps: Option<NonZeroUsize>,
    /// Sentences in a step
    #[arg(long, value_name = "SENTENCES")]
    pub batch_size: Option<NonZeroUsize>,
    /// As many sentences in a step as have N tokens on average
    #[arg(long, value_name = "N", conflicts_with = "batch_size")]
    pub batch_tokens: Option<NonZeroUsize>,
    /// Measure the speed, and take as many steps as fit into this time
    #[arg(long, value_name = "X", value_parser = positive, conflicts_with_all = ["epochs", "steps"])]
    pub minutes: Option<f64>,
    /// Under muon, AdamW still updates the embeddings, the head and the scalars
    #[arg(long, value_parser = choice::<OptimizerKind>())]
    pub optimizer: Option<OptimizerKind>,
    /// Muon's highest learning rate
    #[arg(long, value_name = "X", value_parser = positive)]
    pub muon_lr: Option<f64>,
    /// Under muon, the embeddings' highest learning rate
    #[arg(long, value_name = "X", value_parser = positive)]
    pub embedding_lr: Option<f64>,
    /// Save the epoch with the lowest dev loss, and not the last. An RNNG always does
    #[arg(long, switch())]
    pub keep_best: Option<bool>,
    /// AdamW's highest learning rate
    #[arg(long, value_name = "X", value_parser = positive)]
    pub lr: Option<f64>,
    /// How the learning rate falls after the warm-up
    #[arg(long, value_parser = choice::<Schedule>())]
    pub schedule: Option<Schedule>,
    /// Steps in which the learning rate rises
    #[arg(long, value_name = "STEPS")]
    pub warmup: Option<usize>,
    /// The largest gradient norm
    #[arg(long, value_name = "X|none", value_parser = clip)]
    pub clip: Option<Clip>,
    /// AdamW's decay of matrices and embeddings
    #[arg(long, value_name = "X", value_parser = not_negative)]
    pub weight_decay: Option<f64>,
    /// The rate of all the model's dropout
    #[arg(long, value_name = "X", value_parser = number(|rate| (0.0..1.0).contains(&rate), "from 0 to under 1"))]
    pub dropout: Option<f64>,
    /// Decides the first weights, the order of sentences and dropout
    #[arg(long, value_name = "N", default_value_t = 0)]
    pub seed: u32,
    /// Write every Nth step to metrics.jsonl, besides the first and the last
    #[arg(long, value_name = "N", default_value = "1")]
    pub log_every: NonZeroUsize,
    /// Save a checkpoint after every Nth step too
    #[arg(long, value_name = "STEPS")]
    pub save_every: Option<NonZeroUsize>,
    /// Save a checkpoint when the last is this old
    #[arg(long, value_name = "X", default_value = "10", value_parser = positive)]
    pub save_minutes: f64,
    /// Pad a Transformer's batches to a few shapes, and replay their passes as CUDA graphs. A CPU only rehearses this
    #[arg(long, switch())]
    pub cuda_graphs: Option<bool>,
    /// Train nothing, and end with status 3 unless the run is finished
    #[arg(long)]
    pub check: bool,
    /// Write a trace of the last three steps, for Perfetto or chrome://tracing
    #[arg(long, value_name = "FILE")]
    pub profile: Option<PathBuf>,
    /// For `make bench`, and no part of the interface: says how fast the loader alone makes the batches
    #[arg(long, hide = true)]
    pub only_load: bool,
    #[command(flatten)]
    pub context: ContextFlags,
    #[command(flatten)]
    pub design: DesignFlags,
    #[command(flatten)]
    pub planting: PlantingFlags,
    #[command(flatten)]
    pub scaffold: ScaffoldFlags,
    #[command(flatten)]
    pub hardware: HardwareFlags,
}

#[derive(Args, Default, PartialEq)]
#[command(next_help_heading = "Tree planting and TreeReg")]
pub struct PlantingFlags {
    /// The attention loss's weight; 0 trains the baseline [default: 0.05 for dependency, else 0.1; 0 for treereg]
    #[arg(long, value_name = "X", value_parser = not_negative)]
    pub lambda: Option<f64>,
    /// Planted layers, from 0 [default: the top three]
    #[arg(long, value_name = "N,N", value_delimiter = ',')]
    pub layers: Vec<usize>,
    /// Planted heads, from 0 [default: all]
    #[arg(long, value_name = "N,N", value_delimiter = ',')]
    pub heads: Vec<usize>,
    /// How layers and heads make one loss [default: layer-sum for dependency, else pooled]
    #[arg(long, value_parser = choice::<Reduce>())]
    pub reduce: Option<Reduce>,
    /// The tree's distances, or a control [default: tree]
    #[arg(long, value_parser = choice::<Distances>())]
    pub distances: Option<Distances>,
    /// Divides the distances [default: 1]
    #[arg(long, value_name = "X", value_parser = positive)]
    pub temperature: Option<f64>,
    /// Whether the start and the end count [default: all]
    #[arg(long, value_parser = choice::<Rows>())]
    pub rows: Option<Rows>,
    /// The weight of TreeReg's loss on hidden states [default: 0; 1 for treereg]
    #[arg(long, value_name = "X", value_parser = not_negative)]
    pub treereg: Option<f64>,
    /// TreeReg counts on one step of so many [default: 10]
    #[arg(long, value_name = "STEPS")]
    pub treereg_every: Option<NonZeroUsize>,
    /// The layer, from 0, whose output TreeReg reads [default: three quarters of the way up]
    #[arg(long, value_name = "N")]
    pub treereg_layer: Option<usize>,
}

#[derive(Args)]
#[command(next_help_heading = "On plain text")]
pub struct ScaffoldFlags {
    /// none, replay of the treebank's sentences, or self: the attention of --init, frozen. It inherits --init's planting
    #[arg(long, value_parser = choice::<Scaffold>())]
    pub scaffold: Option<Scaffold>,
    /// The trees to replay, and to log the attention loss on [default: those of --init's run]
    #[arg(long, value_name = "DATASET")]
    pub treebank: Option<PathBuf>,
    /// The treebank's share of a batch's sentences. They come on top of --batch-size [default: 0.1]
    #[arg(long, value_name = "X", value_parser = number(|share| share > 0.0 && share <= 0.9, "above 0 and up to 0.9"))]
    pub replay_share: Option<f64>,
}

#[derive(Args, Default, PartialEq)]
#[command(next_help_heading = "A new model")]
pub struct DesignFlags {
    /// llama has RMSNorm, rotary positions and SwiGLU [default: gpt2, or llama under modern]
    #[arg(long, value_parser = choice::<BackboneKind>())]
    pub backbone: Option<BackboneKind>,
    /// Layers [default: the size's]
    #[arg(long, value_name = "N")]
    pub depth: Option<NonZeroUsize>,
    /// [default: the size's]
    #[arg(long, value_name = "N")]
    pub width: Option<NonZeroUsize>,
    /// [default: one for each 64 of the width]
    #[arg(long, value_name = "N")]
    pub attention_heads: Option<NonZeroUsize>,
    /// For llama: normalise each head's queries and keys
    #[arg(long, switch())]
    pub qk_norm: Option<bool>,
    /// For llama: the head shares the embedding's weights
    #[arg(long, switch())]
    pub tied_head: Option<bool>,
    /// For llama: the blocks' output projections, and an untied head, start as zeros
    #[arg(long, switch())]
    pub zero_init: Option<bool>,
}

#[derive(Clone, Copy)]
pub struct Clip(pub Option<f64>);

fn label(text: &str) -> Result<String, &'static str> {
    let label = Some(text.trim()).filter(|label| !label.is_empty() && !label.contains(char::is_control));
    label.map(str::to_owned).ok_or("give a few words on one line")
}

fn positive(text: &str) -> Result<f64, String> {
    number(|value| value > 0.0, "above 0")(text)
}

fn not_negative(text: &str) -> Result<f64, String> {
    number(|value| value >= 0.0, "of 0 or more")(text)
}

fn clip(text: &str) -> Result<Clip, String> {
    Ok(Clip(if text == "none" { None } else { Some(positive(text)?) }))
}
