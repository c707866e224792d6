//! The commands of `espalier-trainer`.

mod annotate;
mod evaluate;
mod reading_times;
mod search;
mod sentences;
mod shared;
mod text;
mod train;

use std::{num::NonZeroUsize, path::PathBuf};

use clap::Parser;

use crate::completions;
pub use annotate::*;
pub use evaluate::*;
pub use reading_times::*;
pub use search::*;
pub use sentences::*;
pub use shared::*;
pub use text::*;
pub use train::*;

/// The exit status under `--check` if there is work left.
pub const WORK_LEFT: u8 = 3;

/// Trains and evaluates language models along syntax trees.
#[derive(Parser)]
#[command(name = "espalier-trainer", version)]
pub enum TrainerCommand {
    /// Train a model on a dataset, and print the run folder's path
    Train(Box<TrainFlags>),
    /// Measure a model's perplexity, attention loss, bracket F1 or UAS, and accuracy on SyntaxGym and minimal pairs
    Evaluate(Box<EvaluateFlags>),
    /// Compare each head's attention with a treebank's trees
    Probe(ProbeFlags),
    /// Parse raw text into CoNLL-U or brackets
    Annotate(AnnotateFlags),
    #[command(flatten)]
    Direct(DirectCommand),
    /// Print the script that completes this program's arguments in a shell
    Completions { shell: completions::Shell },
    /// For `make bench`, and no part of the interface
    #[command(hide = true)]
    Batches { dataset: PathBuf, batch_size: NonZeroUsize, steps: usize },
    /// For `espalier`, and no part of the interface: prints the libtorch that the trainer would use
    #[command(hide = true)]
    Locate,
}

/// Those that `espalier` hands on as they are.
#[derive(clap::Subcommand)]
pub enum DirectCommand {
    /// Give each word's surprisal, for lines of text or a table
    Surprisal(Box<SurprisalFlags>),
    /// Give each model's gain in predicting a table's reading times
    ReadingTimes(Box<ReadingTimesFlags>),
    /// Print the best tree of each line of text: in brackets, or a dependency model's in CoNLL-U
    Parse(ParseFlags),
    /// Draw a sentence's parse, or a model's attention on it, as SVG
    Draw(Box<DrawFlags>),
    /// Sample text from a model, with its tree if it generates one
    Generate(Box<GenerateFlags>),
    /// Check SyntaxGym suites or minimal pairs, and list them
    Suites(SuitesFlags),
    /// Print the libtorch, the devices and the kernels that a run would use
    Doctor(HardwareFlags),
    /// For the Python package, and no part of the interface: keeps a model loaded, and answers requests
    #[command(hide = true)]
    Serve(ServeFlags),
}

#[derive(clap::Args)]
pub struct ServeFlags {
    pub model: String,
    #[command(flatten)]
    pub revision: RevisionFlag,
    #[command(flatten)]
    pub hardware: HardwareFlags,
}
