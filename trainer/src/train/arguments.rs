//! The flags of `train`, and the settings that they come to.

use std::{num::NonZeroUsize, path::PathBuf};

use anyhow::{Result, bail, ensure};
use clap::{ArgGroup, Args};
use espalier_corpus::{
    run::{Distances, Init, Length, ModelKind, Order, Planting, Reduce, Rows, Scaffold, Schedule, Settings, Size},
    switch::Switch,
    tree::Structure,
};

use super::scaffold::{ScaffoldArguments, SecondStage};
use crate::{
    data::ContextArguments,
    models::{files::Architecture, gpt2::Config, tpt},
    torch::HardwareArguments,
};

/// Defaults come from the size and from the structure's recipe.
#[derive(Args)]
#[command(group(ArgGroup::new("output").args(["out", "out_in"]).required(true)), allow_negative_numbers = true)]
pub struct Arguments {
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
    /// base is the paper's setting: GPT-2's 124M, or an RNNG of width 256. small has 4 layers of width 256, or width 128 [default: small]
    #[arg(long)]
    pub size: Option<Size>,
    /// Start from this run folder, GPT-2 folder or hub model
    #[arg(long, value_name = "MODEL")]
    pub init: Option<String>,
    /// Whether an RNNG opens a phrase before its first child or after it [default: top-down]
    #[arg(long)]
    pub order: Option<Order>,
    /// Passes over the train split
    #[arg(long, value_name = "N", conflicts_with = "steps")]
    epochs: Option<NonZeroUsize>,
    /// Updates, in place of epochs
    #[arg(long, value_name = "N")]
    steps: Option<NonZeroUsize>,
    /// Sentences in a step
    #[arg(long, value_name = "SENTENCES")]
    batch_size: Option<NonZeroUsize>,
    /// AdamW's highest learning rate
    #[arg(long, value_name = "X", value_parser = positive)]
    lr: Option<f64>,
    /// How the learning rate falls after the warm-up
    #[arg(long)]
    schedule: Option<Schedule>,
    /// Steps in which the learning rate rises
    #[arg(long, value_name = "STEPS")]
    warmup: Option<usize>,
    /// The largest gradient norm
    #[arg(long, value_name = "X|none", value_parser = clip)]
    clip: Option<Clip>,
    /// AdamW's decay of matrices and embeddings
    #[arg(long, value_name = "X", value_parser = not_negative)]
    weight_decay: Option<f64>,
    /// The rate of all the model's dropout
    #[arg(long, value_name = "X", value_parser = rate)]
    dropout: Option<f64>,
    /// Decides the first weights, the order of sentences and dropout
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u32,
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
    context: ContextArguments,
    #[command(flatten)]
    planting: PlantingArguments,
    #[command(flatten)]
    pub scaffold: ScaffoldArguments,
    #[command(flatten)]
    pub hardware: HardwareArguments,
}

#[derive(Args, Default, PartialEq)]
#[command(next_help_heading = "Tree planting")]
struct PlantingArguments {
    /// The attention loss's weight; 0 trains the baseline [default: 0.05 for dependency, else 0.1]
    #[arg(long, value_name = "X", value_parser = not_negative)]
    lambda: Option<f64>,
    /// Planted layers, from 0 [default: the top three]
    #[arg(long, value_name = "N,N", value_delimiter = ',')]
    layers: Vec<usize>,
    /// Planted heads, from 0 [default: all]
    #[arg(long, value_name = "N,N", value_delimiter = ',')]
    heads: Vec<usize>,
    /// How layers and heads make one loss [default: layer-sum for dependency, else pooled]
    #[arg(long)]
    reduce: Option<Reduce>,
    /// The tree's distances, or a control [default: tree]
    #[arg(long)]
    distances: Option<Distances>,
    /// Divides the distances [default: 1]
    #[arg(long, value_name = "X", value_parser = positive)]
    temperature: Option<f64>,
    /// Whether the start and the end count [default: all]
    #[arg(long)]
    rows: Option<Rows>,
}

#[derive(Clone, Copy)]
struct Clip(Option<f64>);

pub fn number(text: &str, allowed: impl Fn(f64) -> bool, range: &str) -> Result<f64, String> {
    let value = text.parse().ok().filter(|value: &f64| value.is_finite() && allowed(*value));
    value.map(f64::abs).ok_or(format!("give a number {range}, with a point for decimals"))
}

fn positive(text: &str) -> Result<f64, String> {
    number(text, |value| value > 0.0, "above 0")
}

fn not_negative(text: &str) -> Result<f64, String> {
    number(text, |value| value >= 0.0, "of 0 or more")
}

fn rate(text: &str) -> Result<f64, String> {
    number(text, |value| (0.0..1.0).contains(&value), "from 0 to under 1")
}

fn clip(text: &str) -> Result<Clip, String> {
    Ok(Clip(if text == "none" { None } else { Some(positive(text)?) }))
}

/// `base` is the paper's setting. `docs/results.md` has the experiments behind `small`'s.
pub fn defaults(size: Size, structure: Structure, architecture: &Architecture) -> Settings {
    let paper = Settings {
        model: architecture.kind(),
        size,
        init: None,
        length: Length::Epochs(10),
        batch_size: 256,
        lr: 5e-5,
        schedule: Schedule::Linear,
        warmup: 0,
        clip: None,
        weight_decay: 0.0,
        dropout: 0.1,
        seed: 0,
        planting: if let Architecture::Gpt2(config) = architecture { tpt::recipe(structure, config) } else { None },
        order: architecture.grammar().map(|grammar| grammar.order),
        scaffolding: None,
        context_tokens: None,
    };
    match (architecture, size) {
        (Architecture::Rnng(_), _) => Settings {
            length: Length::Epochs(18),
            batch_size: 64,
            lr: 1e-3,
            schedule: Schedule::Constant,
            clip: Some(5.0),
            dropout: 0.3,
            ..paper
        },
        (_, Size::Base) => paper,
        (_, Size::Small) => Settings {
            length: Length::Epochs(8),
            batch_size: 32,
            lr: 1e-3,
            warmup: 100,
            clip: Some(1.0),
            weight_decay: 0.1,
            dropout: 0.25,
            ..paper
        },
    }
}

impl Arguments {
    pub fn settings(
        &self,
        defaults: &Settings,
        init: Option<Init>,
        architecture: &Architecture,
        stage: Option<&SecondStage>,
    ) -> Result<Settings> {
        let planting = match architecture {
            Architecture::Gpt2(config) => {
                ensure!(
                    self.order.is_none(),
                    "--order is for an RNNG, and a Transformer of words has no actions. Leave it out."
                );
                let planting =
                    self.planting.over(stage.map_or(&defaults.planting, |stage| &stage.recipe).as_ref(), config)?;
                match stage.map(|stage| stage.scaffolding.scaffold) {
                    Some(Scaffold::None) => ensure!(
                        self.planting.lambda.is_none_or(|lambda| lambda == 0.0),
                        "with no scaffold there is no attention loss to weigh. Leave out --lambda, or give --scaffold replay or self."
                    ),
                    Some(scaffold) => ensure!(
                        planting.as_ref().is_some_and(|planting| planting.lambda > 0.0)
                            || self.planting.lambda.is_some(),
                        "the first stage has lambda 0, so --scaffold {scaffold} would plant nothing. Give --lambda, or --scaffold none."
                    ),
                    None => {}
                }
                planting
            }
            _ => {
                ensure!(
                    self.planting == PlantingArguments::default(),
                    "{} generates its trees, and has no attention to plant. Leave out --lambda and the other flags of tree planting.",
                    self.model.title()
                );
                None
            }
        };
        let dropout =
            architecture.transformer().filter(|_| init.is_some()).map_or(defaults.dropout, |config| config.resid_pdrop);
        let length = self
            .steps
            .map(|steps| Length::Steps(steps.get()))
            .or(self.epochs.map(|epochs| Length::Epochs(epochs.get())));
        Ok(Settings {
            model: self.model,
            size: defaults.size,
            length: length.unwrap_or(defaults.length),
            batch_size: self.batch_size.map_or(defaults.batch_size, usize::from),
            lr: self.lr.unwrap_or(defaults.lr),
            schedule: self.schedule.unwrap_or(defaults.schedule),
            warmup: self.warmup.unwrap_or(defaults.warmup),
            clip: self.clip.map_or(defaults.clip, |clip| clip.0),
            weight_decay: self.weight_decay.unwrap_or(defaults.weight_decay),
            dropout: self.dropout.unwrap_or(dropout),
            seed: self.seed.into(),
            planting,
            order: defaults.order,
            scaffolding: stage.map(|stage| stage.scaffolding.clone()),
            context_tokens: self.context.tokens(architecture, None)?,
            init,
        })
    }
}

impl PlantingArguments {
    fn over(&self, recipe: Option<&Planting>, config: &Config) -> Result<Option<Planting>> {
        let Some(recipe) = recipe else {
            let unplanted = *self == Self { lambda: self.lambda.and(Some(0.0)), ..Self::default() };
            ensure!(
                unplanted,
                "the dataset has no trees to plant. Build it with a structure, give --scaffold, or give only --lambda 0."
            );
            return Ok(None);
        };
        Ok(Some(Planting {
            lambda: self.lambda.unwrap_or(recipe.lambda),
            layers: chosen("layers", &self.layers, &recipe.layers, config.n_layer)?,
            heads: chosen("heads", &self.heads, &recipe.heads, config.n_head as usize)?,
            reduce: self.reduce.unwrap_or(recipe.reduce),
            distances: self.distances.unwrap_or(recipe.distances),
            temperature: self.temperature.unwrap_or(recipe.temperature),
            rows: self.rows.unwrap_or(recipe.rows),
        }))
    }
}

fn chosen(what: &str, given: &[usize], default: &[usize], count: usize) -> Result<Vec<usize>> {
    if let Some(absent) = given.iter().find(|&&index| index >= count) {
        bail!("--{what} names {absent}, and the model's {what} are 0 to {}", count - 1);
    }
    let set: std::collections::BTreeSet<usize> =
        if given.is_empty() { default } else { given }.iter().copied().collect();
    Ok(set.into_iter().collect())
}
