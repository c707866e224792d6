//! From one of make's targets and its variables to a task and its flags.

use std::{collections::BTreeMap, env, path::Path};

use anyhow::{Result, bail, ensure};
use clap::Args;
use espalier_cli::{
    trainer::{SearchFlags, TrainFlags},
    wording::{self, Typed},
};
use espalier_formats::run::ModelKind;

use super::{
    Task,
    experiment::{Grid, GridFlags},
    given::{self, Given, flags_of, variable},
};
use crate::setup;

/// Those that are no flag: what a task is done to, and those of the checkout's own targets.
const OTHER_VARIABLES: [&str; 8] =
    ["MODEL", "RUN", "PARSER", "SECONDS", "KILLS", "REFERENCE", "PYTHON", "SPACY_PYTHON"];

/// Variables that few targets take, each with those targets.
const TAKERS: [(&[&str], &str); 6] = [
    (&["PARSER", "OUT", "PROJECTIVE", "SHARE"], "`make annotate`"),
    (&["NAME"], "`make annotate`, and for a target that trains one run"),
    (&["FORMAT"], "`make annotate` and `make export`"),
    (&["SCORES"], "`make report`"),
    (&["SPREADSHEET"], "`make export`"),
    (&["REMOVE"], "`make clean`"),
];

#[derive(Args, Default)]
pub struct Call {
    target: String,
    /// All the targets that were typed
    #[arg(long, default_value = "")]
    goals: String,
    #[arg(long)]
    make: String,
    #[arg(long)]
    makefile: String,
    /// Each variable as NAME=VALUE. Then each that holds flags as NAME: and its words, which the shell has expanded
    #[arg(last = true)]
    variables: Vec<String>,
}

/// Spaces part the models, unless they are in quotation marks or the whole is one path.
fn listed(models: &str) -> Vec<String> {
    let several = shlex::split(models).filter(|several| several.len() != 1 && !Path::new(models).exists());
    several.unwrap_or(vec![models.to_owned()]).iter().map(|model| with_home(model)).collect()
}

/// Not every shell expands the ~ in CORPUS=~/treebank.
fn with_home(value: &str) -> String {
    let expanded = value.strip_prefix("~/").zip(env::home_dir()).map(|(rest, home)| home.join(rest));
    expanded.map_or(value.to_owned(), |path| path.display().to_string())
}

/// `None` for a target of the checkout.
fn task(target: &str, value: impl Fn(&str) -> Option<String>) -> Option<Task> {
    let (parser, value) = (value("PARSER"), |name| value(name).unwrap_or_default());
    Some(match target {
        "demo" => Task::Demo,
        "download" => Task::Download { name: value("CORPUS") },
        "preprocess" => Task::Preprocess,
        "annotate" => Task::Annotate { parser, files: Vec::new() },
        "continue" => Task::Continue { run: value("RUN") },
        "evaluate" => Task::Evaluate { models: listed(&value("MODEL")) },
        "probe" => Task::Probe { model: value("MODEL") },
        "report" => Task::Report,
        "export" => Task::Export,
        "runs" => Task::Runs,
        "clean" => Task::Clean,
        "setup" => Task::Setup,
        "experiment-tpt" | "experiment-rnng" | "experiment-scale" | "sweep" => {
            Task::Experiment { grid: target.rsplit('-').next()?.parse().ok()? }
        }
        _ => Task::Train { model: target.strip_prefix("train-")?.parse().ok()? },
    })
}

/// Most variables are passed over by the targets that have no use for them, so that several targets can share them.
/// These would have been meant to change the result.
fn refuse(name: &str, goals: &[Task]) -> Result<()> {
    let is_among =
        |flags: Vec<clap::Arg>| flags.iter().any(|flag| flag.get_long().map(variable).as_deref() == Some(name));
    let is_taken =
        goals.iter().any(|goal| is_among(goal.flags()) || matches!((goal, name), (Task::Continue { .. }, "RUN")));
    let is_of_a_run = || {
        is_among(flags_of::<TrainFlags>(""))
            || is_among(flags_of::<SearchFlags>(""))
            || ["TEXT", "SAMPLE", "SAMPLE_SENTENCES"].contains(&name)
    };
    ensure!(is_taken || name != "RUN", "RUN is for `make continue`. Others take MODEL or INIT");
    let is_taken = is_taken || name == "PARSER" && goals.iter().any(|goal| matches!(goal, Task::Annotate { .. }));
    if let Some((_, takers)) = TAKERS.iter().find(|(names, _)| !is_taken && names.contains(&name)) {
        bail!("{name} is for {takers}");
    }
    ensure!(is_taken || name != "STATUS", "STATUS is for a target that trains one run");
    ensure!(is_taken || !is_among(flags_of::<GridFlags>("")), "Only the experiments and sweep take {name}");
    goals.iter().try_for_each(|goal| match (goal, name) {
        (Task::Demo, _) if !is_among(goal.flags()) && name != "TORCH" => {
            bail!("The demo takes no {name}. Use `make train-tpt`")
        }
        (Task::Preprocess, "TEXT") => {
            bail!("TEXT is for training. To preprocess plain text, give CORPUS=FOLDER STRUCTURE=none")
        }
        (Task::Train { .. } | Task::Experiment { .. }, "MODEL") => {
            bail!("MODEL is for `make evaluate`. Training starts from a model with INIT")
        }
        (Task::Continue { .. }, "CORPUS" | "STRUCTURE" | "INIT" | "MODEL") => {
            bail!("`make continue` takes RUN and TEXT. Leave out {name}")
        }
        (Task::Annotate { .. }, "PARSER") => Ok(()),
        (Task::Annotate { .. }, _)
            if !is_taken && (is_of_a_run() || ["MODEL", "TOKENIZER", "DEV_TEXT"].contains(&name)) =>
        {
            bail!("`make annotate` takes PARSER, or CORPUS and the variables of `make train-parser`. Leave out {name}")
        }
        (Task::Probe { .. }, _) if !is_among(goal.flags()) && is_of_a_run() => {
            bail!("The probe reads every head on a treebank's sentences. Leave out {name}")
        }
        _ => Ok(()),
    })
}

impl Call {
    /// A folder from `init` may hold the first release's Makefile. That gives a grid its own variables as flags, and each
    /// other one in a flag that names the runs it suits.
    pub fn of_the_first_release(grid: &str, flags: &[String]) -> Self {
        let target = if grid == "sweep" { grid.to_owned() } else { format!("experiment-{grid}") };
        let mut call = Self { goals: target.clone(), target, ..Self::default() };
        for (flag, value) in flags.iter().filter_map(|flag| flag.trim_start_matches('-').split_once('=')) {
            match flag {
                "make" => call.make = value.to_owned(),
                "makefile" => call.makefile = value.to_owned(),
                "shared" | "planted" | "searched" | "converted" => call.variables.push(value.to_owned()),
                _ => call.variables.push(format!("{}={value}", variable(flag))),
            }
        }
        call
    }

    pub fn run(&self) -> Result<()> {
        let mut parts = self.variables.chunk_by(|_, next| !next.ends_with("_FLAGS:") || next.contains('='));
        let typed = BTreeMap::from_iter(parts.next().into_iter().flatten().filter_map(|typed| typed.split_once('=')));
        let all = [
            Task::Experiment { grid: Grid::Sweep },
            Task::Train { model: ModelKind::Tpt },
            Task::Annotate { parser: None, files: Vec::new() },
            Task::Report,
            Task::Export,
            Task::Clean,
            Task::Setup,
        ]
        .map(|task| task.flags())
        .concat();
        let flags =
            BTreeMap::from_iter(all.iter().filter_map(|flag| flag.get_long()).map(|flag| (variable(flag), flag)));
        let value = |name: &str| {
            let value = typed.get(name).filter(|value| !(value.is_empty() || name == "STATUS" && given::is_off(value)));
            value.map(|value| with_home(value))
        };
        let goals = Vec::from_iter(self.goals.split(' ').filter_map(|goal| task(goal, value)));
        self.speak_in_variables(&typed, &flags);

        // The programs are built already, and a compute node may have no cargo.
        let file = if self.makefile == "Makefile" { vec![] } else { vec!["-f", &self.makefile] };
        let mut given = Given {
            make: Some(shlex::try_join([vec![&*self.make, "-o", "build"], file].concat())?),
            ..Given::default()
        };
        given.expanded = parts
            .map(|words| (words[0].trim_end_matches(':').to_lowercase().replace('_', "-"), words[1..].to_vec()))
            .collect();
        for (&name, value) in typed.keys().map(|name| (name, value(name))) {
            ensure!(
                flags.contains_key(name) || OTHER_VARIABLES.contains(&name),
                "There is no variable {name}. `make help` lists them"
            );
            let Some(value) = value else { continue };
            ensure!(name != "STATUS" || given::is_on(&value), "STATUS is 1 or 0");
            refuse(name, &goals)?;
            // The corpus's name is for `annotate` alone, and so is the parser, unless proposals are asked for.
            let annotates = goals.iter().any(|goal| matches!(goal, Task::Annotate { .. }));
            if annotates
                && (name == "PARSER" && !typed.contains_key("PROPOSALS") || name == "NAME" && self.target != "annotate")
            {
                continue;
            }
            given.flags.extend(flags.get(name).map(|flag| (flag.to_string(), value)));
        }
        // A checkout's own targets only have their variables checked.
        let Some(task) = task(&self.target, value) else { return Ok(()) };
        match task {
            Task::Download { name } if name.is_empty() => {
                bail!("Name what to download, such as CORPUS=UD_English-EWT or CORPUS=syntaxgym")
            }
            Task::Evaluate { models } if models.is_empty() => {
                bail!("Name what to score, such as MODEL=gpt2 or a run's folder")
            }
            Task::Probe { model } if model.is_empty() => {
                bail!("Name what to probe, such as MODEL=gpt2 or a run's folder")
            }
            Task::Annotate { .. } if !given.has("text") || !(given.has("name") || given.has("out")) => {
                bail!(
                    "Name the text, the treebank to learn from and the new corpus: TEXT=FOLDER CORPUS=UD_English-EWT NAME=mine"
                )
            }
            Task::Continue { run } if run.is_empty() => {
                bail!("Name the first stage and the text: RUN=FOLDER TEXT=FOLDER")
            }
            task @ (Task::Setup
            | Task::Download { .. }
            | Task::Preprocess
            | Task::Report
            | Task::Export
            | Task::Runs
            | Task::Clean) => task.run(given),
            task => {
                given.has("torch").then(|| setup::libtorch(&given.parse()?, None)).transpose()?;
                task.run(given.without(|name| name == "torch"))
            }
        }
    }

    /// From now on messages name variables for flags, and a run records make's command line.
    fn speak_in_variables(&self, typed: &BTreeMap<&str, &str>, flags: &BTreeMap<String, &str>) {
        let quoted = |(name, value): (&&str, &&str)| format!(" {name}='{}'", value.replace('\'', "'\\''"));
        let first_stage = (self.target == "continue").then(|| "RUN:init ".to_owned());
        let variables =
            first_stage.into_iter().chain(flags.iter().map(|(name, flag)| format!("{name}:{flag} "))).collect();
        let command = format!("make {}{}", self.goals, String::from_iter(typed.iter().map(quoted)));
        wording::TYPED.get_or_init(|| Typed { command, variables });
    }
}
