//! The program `espalier-trainer`. Its commands are the interface; this library is internal.
#![doc(hidden)]
#![deny(unsafe_code)]

mod chain;
mod check;
mod data;
mod eval;
mod models;
mod progress;
mod search;
mod signals;
#[allow(unsafe_code)]
mod team;
#[allow(unsafe_code)]
mod torch;
mod train;

use std::{num::NonZeroUsize, path::PathBuf, process::ExitCode, thread, time::Duration};

use anyhow::{Result, anyhow};
use clap::{CommandFactory, Parser};
use espalier_corpus::{completions, files, wording};

/// Trains and evaluates language models along syntax trees.
#[derive(Parser)]
#[command(name = "espalier-trainer", version)]
enum Command {
    /// Train a model on a dataset, and print the run folder's path
    Train(Box<train::Arguments>),
    /// Measure a model's perplexity, attention loss, bracket F1, and accuracy on SyntaxGym and minimal pairs
    Evaluate(eval::Arguments),
    /// Give each word's surprisal, for lines of text or a table
    Surprisal(eval::surprisal::Arguments),
    /// Print the best tree of each line of text, in brackets
    Parse(eval::parse::Arguments),
    /// Compare each head's attention with a treebank's trees
    Probe(eval::probe::Arguments),
    /// Check SyntaxGym suites or minimal pairs, and list them
    Suites(eval::targeted::ListArguments),
    /// Print the libtorch, the devices and the kernels that a run would use
    Doctor(torch::HardwareArguments),
    /// Print the script that completes this program's arguments in a shell
    Completions { shell: completions::Shell },
    /// For `make bench`, and no part of the interface
    #[command(hide = true)]
    Batches { dataset: PathBuf, batch_size: NonZeroUsize, steps: usize },
}

impl Command {
    /// Given if several processes can share the work.
    fn hardware(&self) -> Option<&torch::HardwareArguments> {
        match self {
            Self::Train(arguments) => Some(&arguments.hardware),
            Self::Evaluate(arguments) => Some(&arguments.hardware),
            Self::Parse(arguments) => Some(&arguments.hardware),
            Self::Probe(arguments) => Some(&arguments.hardware),
            Self::Surprisal(arguments) => Some(&arguments.hardware),
            _ => None,
        }
    }

    fn run(self) -> Result<()> {
        match self {
            Self::Train(arguments) => team::print(train::run(&arguments)?.display()),
            Self::Evaluate(arguments) => eval::run(&arguments),
            Self::Parse(arguments) => eval::parse::run(&arguments),
            Self::Probe(arguments) => eval::probe::run(&arguments),
            Self::Batches { dataset, batch_size, steps } => data::print_batches(&dataset, batch_size.get(), steps),
            Self::Completions { shell } => completions::print(shell, Self::command()),
            Self::Doctor(arguments) => torch::doctor::run(&arguments),
            Self::Suites(arguments) => eval::targeted::list(arguments),
            Self::Surprisal(arguments) => eval::surprisal::run(&arguments),
        }
    }
}

pub fn main() -> ExitCode {
    let command = wording::arguments::<Command>();
    let joined = match (command.hardware().map(|hardware| hardware.nproc.map(usize::from)), team::launched()) {
        (Some(Some(asked @ 2..)), None) => {
            return team::launch::run(asked).unwrap_or_else(|error| files::exit_code(Err(error)));
        }
        (Some(Some(asked @ 2..)), Some(started)) if asked != started => Err(anyhow!(
            "mpirun or srun has started {started} process(es), and --nproc asks for {asked}. Leave out one of them."
        )),
        (Some(Some(2..)), Some(_)) => {
            team::launch::end_with_parent();
            team::join()
        }
        (Some(None), Some(2..)) => team::join(),
        _ => Ok(()),
    };
    let outcome = joined.and_then(|()| torch::catching_errors(|| command.run()));
    if let Some(stopped) = outcome.as_ref().err().and_then(|error| error.downcast_ref::<signals::Stopped>()) {
        team::say(stopped);
        team::leave(true);
        return stopped.exit_code();
    }
    if outcome.as_ref().is_err_and(|error| error.is::<check::WorkLeft>()) {
        team::say(check::WorkLeft);
        team::leave(true);
        return check::WORK_LEFT.into();
    }
    if outcome.is_err() && !team::is_leader() {
        // The leader mostly has the same error, and then ends this process before it says it again.
        thread::sleep(Duration::from_secs(3));
    }
    let (together, code) = (outcome.is_ok(), files::exit_code(outcome));
    team::leave(together);
    code
}
