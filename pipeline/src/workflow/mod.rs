//! The tasks of `espalier`, and so of make: which flags each takes, and which steps it is made of.

mod annotate;
mod encoder;
mod evaluate;
mod experiment;
pub mod given;
pub mod make;
mod parsers;
mod run;
pub mod trainer;

use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};
use clap::{Arg, Args, Subcommand};
use espalier_cli::{
    console,
    trainer::{EvaluateFlags, HardwareFlags, ProbeFlags, RevisionFlag, TrainFlags},
    values::{Switch, choice},
};
use espalier_fetch::download;
use espalier_formats::run::{ModelKind, Run};
use espalier_report::ExportFormat;

use crate::{
    clean::{self, CleanFlags},
    prepare::{self, DataFolder},
    print_path, runs,
    setup::{self, TorchFlag},
};
use experiment::{Grid, GridFlags};
use given::{Given, flags_of, has};
use run::Plan;

#[derive(Subcommand)]
pub enum Task {
    /// Train a baseline and a planted model on the synthetic sample, and write their report
    #[command(args = Task::Demo.flags())]
    Demo,
    /// Get an open treebank or test suites, and print the folder
    #[command(args = flags_of::<DataFolder>("General"))]
    Download {
        /// gum, amalgum, syntaxgym, blimp, clams, jblimp, or a UD treebank such as UD_English-EWT. NAME@RELEASE picks a release
        name: String,
    },
    /// Build a dataset, and remember its corpus, structure and tokenizer
    #[command(args = Task::Preprocess.flags())]
    Preprocess,
    /// Build the dataset if need be, train a model, evaluate it, and print the run folder's path
    #[command(args = Task::Train { model: ModelKind::Tpt }.flags())]
    Train {
        #[arg(value_parser = choice::<ModelKind>())]
        model: ModelKind,
    },
    /// Parse raw text into CoNLL-U or brackets, with a parser or with one that is trained on --corpus if need be
    #[command(args = Task::Annotate { parser: None, files: Vec::new() }.flags())]
    Annotate {
        /// A run folder of `train parser`
        parser: Option<String>,
        /// Files or folders of text, JSON Lines or Parquet [default: --text, or standard input]
        files: Vec<PathBuf>,
    },
    /// Grow a planted run on plain text, and evaluate it
    #[command(args = Task::Continue { run: String::new() }.flags())]
    Continue {
        /// The first stage's folder
        run: String,
    },
    /// Score runs or pretrained models, for the report
    #[command(args = Task::Evaluate { models: Vec::new() }.flags())]
    Evaluate {
        /// Run folders, folders of runs, Transformers folders, or hub names
        #[arg(value_name = "MODEL", required = true)]
        models: Vec<String>,
    },
    /// Compare each head of a model with the trees, for the report
    #[command(args = Task::Probe { model: String::new() }.flags())]
    Probe {
        /// A run folder, a Transformers folder, or a hub name
        model: String,
    },
    /// Run the tree-planting paper's grid, the conversion paper's, a sweep, or the study of scale, and write the report
    #[command(args = Task::Experiment { grid: Grid::Tpt }.flags())]
    Experiment {
        #[arg(value_parser = choice::<Grid>())]
        grid: Grid,
    },
    /// Write OUTPUTS/report/index.html, with its tables and figures as LaTeX, CSV and SVG
    #[command(args = Task::Report.flags())]
    Report,
    /// Write tidy tables of the runs and of their items into OUTPUTS/export, for R or pandas
    #[command(args = Task::Export.flags())]
    Export,
    /// List the runs, with the settings that tell them apart, their date, state and main scores
    #[command(args = Task::Runs.flags())]
    Runs,
    /// Show what unused datasets and checkpoints take, and remove them if told
    #[command(args = Task::Clean.flags())]
    Clean,
    /// Get libtorch and all else that working offline needs
    #[command(args = Task::Setup.flags())]
    Setup,
}

#[derive(Args)]
struct Outputs {
    /// The folder with the runs and the report
    #[arg(long, default_value = "outputs", value_name = "FOLDER")]
    outputs: PathBuf,
}

#[derive(Args)]
pub struct ReportFlags {
    /// Draw every model's attention and its surprisals on every suite, and export those figures too
    #[arg(long, switch())]
    all_figures: Option<bool>,
    /// Read no runs, but draw the opening of the report that this scores.parquet is from, into OUTPUTS/redrawn
    #[arg(long, value_name = "FILE")]
    scores: Option<PathBuf>,
}

impl ReportFlags {
    pub fn write(&self, outputs: &Path) -> Result<()> {
        print_path(match &self.scores {
            Some(_) if self.all_figures == Some(true) => {
                bail!("--scores has no further figures. Leave out --all-figures.")
            }
            Some(scores) => espalier_report::redraw(scores, outputs)?,
            None => espalier_report::write(outputs, self.all_figures == Some(true))?,
        })
    }
}

espalier_syntax::choice!(TidyFormat { Csv, Parquet });

#[derive(Args)]
struct ExportFlags {
    /// That of the tables
    #[arg(long, default_value = "csv", value_parser = choice::<TidyFormat>())]
    format: TidyFormat,
    /// Write CSV for spreadsheets, in which no cell is a formula
    #[arg(long, switch())]
    spreadsheet: Option<bool>,
}

impl ExportFlags {
    fn write(&self, outputs: &Path) -> Result<()> {
        let format = match (self.format, self.spreadsheet == Some(true)) {
            (TidyFormat::Csv, false) => ExportFormat::Csv,
            (TidyFormat::Csv, true) => ExportFormat::Spreadsheet,
            (TidyFormat::Parquet, false) => ExportFormat::Parquet,
            (TidyFormat::Parquet, true) => bail!("--spreadsheet is for CSV. Leave it out."),
        };
        espalier_report::export(outputs, format)?.into_iter().try_for_each(print_path)
    }
}

#[derive(Args)]
struct StatusFlag {
    /// Only print done, to score or to train, a tab, and the dataset
    #[arg(long, switch())]
    status: Option<bool>,
}

impl Task {
    pub fn flags(&self) -> Vec<Arg> {
        let further = |name: &'static str, help| {
            Arg::new(name)
                .long(name)
                .value_name("FLAGS")
                .allow_hyphen_values(true)
                .help(help)
                .help_heading("To one step")
        };
        // The treebank's own language is seldom needed, and `--language` chooses suites.
        let data = [
            flags_of::<prepare::Arguments>("Data"),
            vec![further("preprocess-flags", "For `espalier-pipeline prepare` alone")],
        ];
        let data = Vec::from_iter(data.concat().into_iter().filter(|flag| flag.get_long() != Some("language")));
        let scoring = [
            flags_of::<EvaluateFlags>("Evaluation"),
            vec![further("evaluate-flags", "For `espalier-trainer evaluate` alone")],
        ]
        .concat();
        let training =
            [flags_of::<TrainFlags>("Training"), vec![further("train-flags", "For `espalier-trainer train` alone")]]
                .concat();
        let (outputs, status) = (flags_of::<Outputs>("General"), flags_of::<StatusFlag>("General"));
        let (lists, left_out): (_, &[_]) = match self {
            Self::Demo => (vec![outputs, flags_of::<DataFolder>("General"), flags_of::<HardwareFlags>("")], &[]),
            Self::Download { .. } => (vec![flags_of::<DataFolder>("General")], &[]),
            Self::Preprocess => (vec![data], &["text", "dev-text"]),
            Self::Train { .. } => (vec![outputs, status, training, data, scoring], &[]),
            Self::Annotate { .. } => (vec![annotate::flags([outputs, training, data].concat())], &annotate::UNSUITED),
            Self::Continue { .. } => (vec![outputs, status, training, data, scoring], &["corpus", "structure", "init"]),
            Self::Evaluate { .. } => (vec![outputs, data, scoring], &[]),
            Self::Probe { .. } => (vec![outputs, data, flags_of::<ProbeFlags>("General")], &["text", "dev-text"]),
            Self::Experiment { .. } => (vec![outputs, flags_of::<GridFlags>("Grid"), training, data, scoring], &[]),
            Self::Report => (vec![outputs, flags_of::<ReportFlags>("General")], &[]),
            Self::Export => (vec![outputs, flags_of::<ExportFlags>("General")], &[]),
            Self::Runs => (vec![outputs], &[]),
            Self::Clean => (vec![outputs, flags_of::<DataFolder>("General"), flags_of::<CleanFlags>("General")], &[]),
            Self::Setup => (vec![flags_of::<TorchFlag>("General")], &[]),
        };
        let mut flags = Vec::new();
        for flag in lists.concat() {
            match flag.get_long().unwrap_or_default() {
                name if has(&flags, name) || left_out.contains(&name) => {}
                "language" => flags.push(flag.default_value("auto")),
                // A sweep lists several values of each.
                "layers" | "heads" => flags.push(flag.value_parser(clap::value_parser!(String)).value_delimiter(None)),
                _ => flags.push(flag),
            }
        }
        flags
    }

    pub fn run(&self, given: Given) -> Result<()> {
        // A revision becomes part of its model's name, which the tokenizer's then follows.
        let revision: RevisionFlag = given.parse()?;
        let init = given.get("init").map(|init| revision.of(init));
        let given = given.without(|name| name == "init" || name == "revision" && init.is_some()).or("init", &init);
        let of_model = || given.without(|name| name == "revision");
        let outputs = given.parse::<Outputs>()?.outputs;
        let report = || given.parse::<ReportFlags>()?.write(&outputs);
        let train = |model, given: Given| {
            let (only_tells, plan) = (given.parse::<StatusFlag>()?.status == Some(true), Plan::new(model, given)?);
            if only_tells {
                console::print(format!("{}\t{}", plan.status(None)?, plan.dataset.display()))
            } else {
                plan.carry_out(None)
            }
        };
        match self {
            Self::Demo => {
                let sample = given
                    .clone()
                    .and("corpus", "sample")
                    .and("preprocess-flags", "--fresh")
                    .and("epochs", 3)
                    .and("preset", "modern");
                [0.0, 0.1]
                    .into_iter()
                    .try_for_each(|lambda| train(ModelKind::Tpt, sample.clone().and("lambda", lambda)))?;
                report()
            }
            Self::Download { name } => print_path(download::by_name(name, &given.parse::<DataFolder>()?.raw())?),
            Self::Preprocess => print_path(run::dataset(&given, "--remember")?),
            Self::Train { model } => train(*model, given),
            Self::Annotate { parser, files } => annotate::run(parser.as_deref(), files, &given),
            Self::Continue { run } => {
                ensure!(given.has("text"), "name the text to go on with, as --text FOLDER.");
                ensure!(Run::is_in(run.as_ref()), "{run} is not a run folder. Give one that training has printed.");
                train(ModelKind::Tpt, given.and("init", run).or("scaffold", ["replay"]))
            }
            Self::Evaluate { models } => evaluate::all(models, &revision, &of_model()),
            Self::Probe { model } => run::probe(&revision.of(model), of_model()),
            Self::Experiment { grid } => experiment::run(*grid, &given, report),
            Self::Report => report(),
            Self::Export => given.parse::<ExportFlags>()?.write(&outputs),
            Self::Runs => runs::list(&outputs),
            Self::Clean => clean::run(&given.parse()?, &given.parse::<DataFolder>()?.data_folder, &outputs),
            Self::Setup => setup::run(&setup::Arguments {
                wanted: given.parse()?,
                tokenizer: vec!["gpt2".to_owned()],
                ..Default::default()
            }),
        }
    }
}
