//! One run of a grid, as the calls of make that train and score it.

use std::{
    collections::BTreeSet,
    fmt,
    path::PathBuf,
    process::{Command, Stdio},
    str::FromStr,
};

use anyhow::{Context, Result, ensure};
use clap::Args;
use espalier_corpus::{hash, run::ModelKind};

#[derive(Clone, PartialEq)]
pub struct Variable {
    pub name: String,
    pub value: String,
}

impl Variable {
    pub fn new(name: &str, value: impl fmt::Display) -> Self {
        Self { name: name.to_owned(), value: value.to_string() }
    }
}

impl FromStr for Variable {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        text.split_once('=').map(|(name, value)| Self::new(name, value)).ok_or("give NAME=VALUE")
    }
}

/// As it is typed in a shell.
impl fmt::Display for Variable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}={}", self.name, shlex::try_quote(&self.value).map_err(|_| fmt::Error)?)
    }
}

#[derive(Args)]
pub struct Make {
    #[arg(long)]
    make: String,
    #[arg(long)]
    makefile: String,
}

impl Make {
    /// The programs are built already, and a compute node may have no cargo.
    fn words(&self) -> Vec<&str> {
        let file = if self.makefile == "Makefile" { vec![] } else { vec!["-f", &self.makefile] };
        [vec![&*self.make, "-o", "build"], file].concat()
    }
}

pub struct Status {
    pub state: String,
    pub dataset: PathBuf,
}

impl Status {
    pub fn is_done(&self) -> bool {
        self.state == "done"
    }
}

#[derive(PartialEq)]
pub struct Job {
    pub model: ModelKind,
    /// What sets it apart in its grid.
    pub own: Vec<Variable>,
    /// The other variables of each call. The first trains, and later ones score in further ways.
    pub calls: Vec<Vec<Variable>>,
}

impl fmt::Display for Job {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "train-{}", self.model)?;
        self.own.iter().try_for_each(|variable| write!(f, " {variable}"))
    }
}

impl Job {
    pub fn log_name(&self) -> String {
        let last_part = |variable: &Variable| {
            variable.value.trim_end_matches('/').rsplit('/').next().unwrap_or_default().to_owned()
        };
        let parts: Vec<String> = [self.model.to_string()].into_iter().chain(self.own.iter().map(last_part)).collect();
        let call: String = self.calls[0].iter().map(Variable::to_string).collect();
        let hash = hash::of_bytes(format!("{self} {call}").as_bytes());
        hash::folder_name(&Vec::from_iter(parts.iter().map(String::as_str)), &hash) + ".log"
    }

    pub fn shell_line(&self, make: &Make, hardware: &[Variable]) -> Result<String> {
        let make = shlex::try_join(make.words())?;
        let line = |call: &Vec<Variable>| {
            call.iter().chain(hardware).fold(format!("{make} {self}"), |line, variable| format!("{line} {variable}"))
        };
        Ok(self.calls.iter().map(line).collect::<Vec<_>>().join(" && "))
    }

    pub fn commands<'a>(&'a self, make: &'a Make, more: &'a [Variable]) -> impl Iterator<Item = Command> {
        self.calls.iter().map(move |call| {
            let mut command = Command::new(&make.make);
            command.args(&make.words()[1..]).arg(format!("train-{}", self.model)).stdin(Stdio::null());
            command.args(
                self.own.iter().chain(call).chain(more).map(|Variable { name, value }| format!("{name}={value}")),
            );
            // Those of the make that called this program, such as -i or -w, would change what the call means.
            command.env_remove("MAKEFLAGS").env_remove("MAKELEVEL");
            command
        })
    }

    /// It builds the dataset if need be, and adds to `warnings`.
    pub fn status(&self, make: &Make, warnings: &mut BTreeSet<String>) -> Result<Status> {
        let mut last = None;
        for mut command in self.commands(make, &[Variable::new("STATUS", 1)]) {
            let output = command.output().context("cannot start make")?;
            let (printed, said) = (String::from_utf8(output.stdout)?, String::from_utf8_lossy(&output.stderr));
            ensure!(output.status.success(), cause(&said));
            warnings.extend(said.lines().filter(|line| line.starts_with("warning:")).map(str::to_owned));
            let (state, dataset) = printed.trim_end().split_once('\t').context("make gave no status")?;
            if !last.insert(Status { state: state.to_owned(), dataset: dataset.into() }).is_done() {
                break;
            }
        }
        last.context("a run has no command")
    }
}

/// The error in what a failed call said, or else its last lines.
pub fn cause(said: &str) -> String {
    let lines: Vec<&str> = said.lines().collect();
    let start = lines.iter().position(|line| line.starts_with("error:"));
    let is_makes = |line: &&str| start.is_some() && line.contains("make: ***");
    lines[start.unwrap_or(lines.len().saturating_sub(3))..]
        .iter()
        .copied()
        .filter(|line| !is_makes(line))
        .collect::<Vec<_>>()
        .join("\n")
}
