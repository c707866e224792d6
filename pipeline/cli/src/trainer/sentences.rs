//! The flags of `draw` and `generate`.

use std::{num::NonZeroUsize, path::PathBuf};

use clap::Args;

use super::{HardwareFlags, RevisionFlag, SearchFlags};
use crate::values::number;

#[derive(Args)]
#[command(mut_arg("parser", |flag| flag.help_heading(None).help("Draw this parser's tree and its teacher too: a run of `train parser`")))]
pub struct DrawFlags {
    /// A run folder, a Transformers folder, or a hub name
    pub model: String,
    #[command(flatten)]
    pub revision: RevisionFlag,
    /// In quotation marks
    pub sentence: String,
    /// Write this .svg, and not standard output
    #[arg(long, value_name = "FILE")]
    pub out: Option<PathBuf>,
    /// Draw this tree and its teacher too: brackets, or a file of brackets or CoNLL-U that has the sentence
    #[arg(long, value_name = "TREE", conflicts_with = "parser")]
    pub tree: Option<String>,
    /// The words are split as the treebank's already: only split at spaces
    #[arg(long)]
    pub pre_split: bool,
    #[command(flatten)]
    pub search: SearchFlags,
    #[command(flatten)]
    pub hardware: HardwareFlags,
}

#[derive(Args)]
#[command(allow_negative_numbers = true)]
pub struct GenerateFlags {
    /// A run folder, a Transformers folder, or a hub name
    pub model: String,
    #[command(flatten)]
    pub revision: RevisionFlag,
    /// The words that each sample starts with
    #[arg(long, value_name = "TEXT", default_value = "")]
    pub prompt: String,
    /// How many to print, one a line
    #[arg(long, value_name = "N", default_value = "1")]
    pub samples: NonZeroUsize,
    /// The same seed gives the same samples
    #[arg(long, value_name = "N", default_value_t = 0)]
    pub seed: u32,
    /// Divides the log probabilities. 0 always takes the likeliest step
    #[arg(long, value_name = "X", default_value = "1", value_parser = number(|value| value >= 0.0, "of 0 or more"))]
    pub temperature: f64,
    /// End a sample after so many tokens, besides the prompt's
    #[arg(long, value_name = "N", default_value = "100")]
    pub max_tokens: NonZeroUsize,
    /// The prompt's words are split as the treebank's already: only split at spaces
    #[arg(long)]
    pub pre_split: bool,
    #[command(flatten)]
    pub search: SearchFlags,
    #[command(flatten)]
    pub hardware: HardwareFlags,
}
