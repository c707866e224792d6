//! The programs that need no libtorch.
//!
//! `espalier` drives the whole workflow, and starts the trainer for the tensor work. Each of make's targets is one call
//! of it. `espalier-pipeline` has the single steps before and after training. Their commands are the interface.

mod clean;
mod conversion_flags;
mod convert;
mod faults;
mod init;
mod inspect;
mod prepare;
mod preprocess;
mod runs;
mod setup;
mod text_table;
mod workflow;

use std::{path::PathBuf, process::ExitCode};

use anyhow::Result;
use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};
use espalier_cli::{completions, console, trainer::DirectCommand};
use espalier_fetch::download;
use espalier_syntax::treebank::sample;

use workflow::{Task, given::Given, make, trainer};

/// Trees are many small strings, over which the system's allocator takes a quarter of the time.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Trains language models along syntax trees: from a treebank to a report, in any folder.
#[derive(Parser)]
#[command(name = "espalier", version)]
enum DriverCommand {
    #[command(flatten)]
    Task(Task),
    #[command(flatten)]
    OfTrainer(DirectCommand),
    #[command(flatten)]
    Shared(SharedCommand),
    /// For the Makefile, and no part of the interface
    #[command(hide = true)]
    Make(make::Call),
    /// For the Python package, and no part of the interface
    #[command(hide = true)]
    RunsTable { outputs: PathBuf },
}

/// Turns treebanks into Parquet datasets, and runs into a report.
#[derive(Parser)]
#[command(name = "espalier-pipeline", version)]
enum PipelineCommand {
    /// Build a dataset from a treebank, and print its path
    Preprocess(preprocess::Arguments),
    /// Build the dataset that make's experiments use, from what is given or remembered, and print its path
    Prepare(prepare::Arguments),
    /// Download an open treebank or test suites, and print the folder
    Download {
        /// gum, amalgum, syntaxgym, blimp, clams, jblimp, or a UD treebank such as UD_English-EWT. NAME@RELEASE picks a release
        name: String,
        /// A tag such as r2.7, or a commit [default: a pinned one]
        #[arg(long)]
        release: Option<String>,
        #[command(flatten)]
        folder: prepare::DataFolder,
    },
    /// Get libtorch, and say how to install the trainer if that is left to do
    Setup(setup::Arguments),
    /// Write OUTPUTS/report/index.html from the runs in OUTPUTS/runs
    Report {
        outputs: PathBuf,
        #[command(flatten)]
        flags: workflow::ReportFlags,
    },
    #[command(flatten)]
    Shared(SharedCommand),
    /// For the Makefile that the first release's `init` wrote
    #[command(hide = true)]
    Experiment {
        grid: String,
        #[arg(allow_hyphen_values = true)]
        flags: Vec<String>,
    },
}

#[derive(Subcommand)]
enum SharedCommand {
    /// Print a file's trees, or its words for the structure `none`, one sentence a line
    Convert(convert::Arguments),
    /// Print a dataset's counts, and one sentence with its tokens, tree and distances
    Inspect(inspect::Arguments),
    /// Write the built-in synthetic treebank and its suites
    Sample { folder: PathBuf },
    /// Write a Makefile and folders to work in
    Init { folder: PathBuf },
    /// Print the script that completes this program's arguments in a shell
    Completions { shell: completions::Shell },
}

impl SharedCommand {
    fn run<Program: CommandFactory>(self) -> Result<()> {
        match self {
            Self::Convert(arguments) => convert::run(&arguments),
            Self::Inspect(arguments) => inspect::run(&arguments),
            Self::Sample { folder } => sample::write(&folder).and_then(|()| print_path(folder)),
            Self::Init { folder } => init::run(&folder).and_then(|()| print_path(folder)),
            Self::Completions { shell } => completions::print(shell, Program::command()),
        }
    }
}

fn print_path(path: PathBuf) -> Result<()> {
    console::print(path.display())
}

pub fn driver_main() -> ExitCode {
    let matches = DriverCommand::command().get_matches();
    console::open();
    trainer::exit_code(match DriverCommand::from_arg_matches(&matches).unwrap_or_else(|error| error.exit()) {
        DriverCommand::Task(task) => task.run(Given::on_the_command_line(&task.flags(), &matches)),
        DriverCommand::OfTrainer(command) => trainer::hand_over(&command),
        DriverCommand::Shared(command) => command.run::<DriverCommand>(),
        DriverCommand::Make(call) => call.run(),
        DriverCommand::RunsTable { outputs } => runs::print_as_parquet(&outputs),
    })
}

pub fn pipeline_main() -> ExitCode {
    console::open();
    trainer::exit_code(match PipelineCommand::parse() {
        PipelineCommand::Preprocess(arguments) => preprocess::run(arguments).and_then(print_path),
        PipelineCommand::Prepare(arguments) => prepare::run(arguments).and_then(print_path),
        PipelineCommand::Download { name, release, folder } => {
            let name = release.map_or(name.clone(), |release| format!("{name}@{release}"));
            download::by_name(&name, &folder.raw()).and_then(print_path)
        }
        PipelineCommand::Setup(arguments) => setup::run(&arguments),
        PipelineCommand::Report { outputs, flags } => flags.write(&outputs),
        PipelineCommand::Shared(command) => command.run::<PipelineCommand>(),
        PipelineCommand::Experiment { grid, flags } => make::Call::of_the_first_release(&grid, &flags).run(),
    })
}
