//! The program `espalier-trainer`. Its commands are the interface; this library is internal.
#![doc(hidden)]
#![deny(unsafe_code)]

mod chain;
mod data;
mod eval;
mod models;
mod progress;
mod search;
#[allow(unsafe_code)]
mod torch;
mod train;

use std::{num::NonZeroUsize, path::PathBuf, process::ExitCode};

use clap::Parser;
use espalier_corpus::files;

/// Trains and evaluates language models along syntax trees.
#[derive(Parser)]
#[command(name = "espalier-trainer", version)]
enum Command {
    /// Train a model on a dataset, and print the run folder's path
    Train(Box<train::Arguments>),
    /// Measure a model's perplexity, attention loss, bracket F1 and SyntaxGym accuracy
    Evaluate(eval::Arguments),
    /// Print the best tree of each line of text, in brackets
    Parse(eval::parse::Arguments),
    /// Check a folder of SyntaxGym suites, and list them
    Suites { folder: PathBuf },
    /// Print the libtorch, the devices and the kernels that a run would use
    Doctor(torch::HardwareArguments),
    /// For `make bench`, and no part of the interface
    #[command(hide = true)]
    Batches { dataset: PathBuf, batch_size: NonZeroUsize, steps: usize },
}

pub fn main() -> ExitCode {
    let command = Command::parse();
    files::exit_code(torch::catching_errors(|| match command {
        Command::Train(arguments) => files::print(train::run(&arguments)?.display()),
        Command::Evaluate(arguments) => eval::run(&arguments),
        Command::Parse(arguments) => eval::parse::run(&arguments),
        Command::Batches { dataset, batch_size, steps } => data::print_batches(&dataset, batch_size.get(), steps),
        Command::Doctor(arguments) => torch::doctor::run(&arguments),
        Command::Suites { folder } => eval::list_suites(&folder),
    }))
}
