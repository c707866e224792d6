//! The program `espalier-pipeline`. Its commands are the interface; this library is internal.
#![doc(hidden)]

mod conversion_flags;
mod convert;
mod download;
mod experiment;
mod faults;
mod init;
mod inspect;
mod prepare;
mod preprocess;
mod report;
mod setup;

use std::{path::PathBuf, process::ExitCode};

use anyhow::Result;
use clap::{CommandFactory, Parser};
use espalier_corpus::{completions, files, treebank::sample};

/// Turns treebanks into Parquet datasets, and runs into a report.
#[derive(Parser)]
#[command(name = "espalier-pipeline", version)]
enum Command {
    /// Build a dataset from a treebank, and print its path
    Preprocess(preprocess::Arguments),
    /// Build the dataset that make's experiments use, from what is given or remembered, and print its path
    Prepare(prepare::Arguments),
    /// Print a file's trees, or its words for the structure `none`, one sentence a line
    Convert(convert::Arguments),
    /// Print a dataset's counts, and one sentence with its tokens, tree and distances
    Inspect(inspect::Arguments),
    /// Write the built-in synthetic treebank and its suites
    Sample { folder: PathBuf },
    /// Download an open treebank or test suites, and print the folder
    Download(download::Arguments),
    /// Write a Makefile and folders to work in
    Init { folder: PathBuf },
    /// Get libtorch, and say how to install the trainer if that is due
    Setup(setup::Arguments),
    /// Write OUTPUTS/report/index.html from the runs in OUTPUTS/runs
    Report { outputs: PathBuf },
    /// Print the script that completes this program's arguments in a shell
    Completions { shell: completions::Shell },
    /// For make's experiments, and no part of the interface
    #[command(hide = true)]
    Experiment(experiment::Arguments),
}

impl Command {
    fn run(self) -> Result<()> {
        match self {
            Self::Preprocess(arguments) => print_path(preprocess::run(arguments)?),
            Self::Prepare(arguments) => print_path(prepare::run(arguments)?),
            Self::Convert(arguments) => convert::run(&arguments),
            Self::Inspect(arguments) => inspect::run(&arguments),
            Self::Sample { folder } => sample::write(&folder).and_then(|()| print_path(folder)),
            Self::Download(arguments) => print_path(download::run(arguments)?),
            Self::Init { folder } => init::run(&folder).and_then(|()| print_path(folder)),
            Self::Experiment(arguments) => experiment::run(arguments),
            Self::Completions { shell } => completions::print(shell, Self::command()),
            Self::Setup(arguments) => setup::run(&arguments),
            Self::Report { outputs } => print_path(report::run(&outputs)?),
        }
    }
}

fn print_path(path: PathBuf) -> Result<()> {
    files::print(path.display())
}

pub fn main() -> ExitCode {
    files::exit_code(espalier_corpus::wording::arguments::<Command>().run())
}
