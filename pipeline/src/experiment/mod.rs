//! make's experiments: a grid of runs, each of which is a call of make, spread over devices.

mod grids;
mod job;
mod workers;

use std::{collections::BTreeSet, env, path::PathBuf, thread};

use anyhow::{Context, Result, bail, ensure};
use clap::{Args, ValueEnum};
use espalier_corpus::{files, switch::Switch};

use crate::{prepare, report};
use job::{Make, Variable};

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Grid {
    Tpt,
    Rnng,
    Sweep,
}

/// The lists are as users type them in make's variables, with spaces between their items.
#[derive(Args)]
pub struct Arguments {
    grid: Grid,
    #[command(flatten)]
    make: Make,
    #[arg(long, default_value = "data")]
    data_folder: PathBuf,
    #[arg(long, default_value = "outputs")]
    outputs: PathBuf,
    #[arg(long, conflicts_with = "corpora")]
    corpus: Option<PathBuf>,
    #[arg(long)]
    corpora: Option<String>,
    #[arg(long)]
    seeds: Option<String>,
    #[arg(long)]
    lambdas: Option<String>,
    #[arg(long, default_value = "")]
    devices: String,
    #[arg(long, switch())]
    list: Option<bool>,
    /// For every run. The next three are for planted models, for searches and for conversions
    #[arg(long)]
    shared: Vec<Variable>,
    #[arg(long)]
    planted: Vec<Variable>,
    #[arg(long)]
    searched: Vec<Variable>,
    #[arg(long)]
    converted: Vec<Variable>,
}

fn listed(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| c == ',' || c.is_whitespace()).filter(|item| !item.is_empty())
}

impl Arguments {
    fn seeds(&self) -> Result<BTreeSet<u32>> {
        let text = self.seeds.as_deref().unwrap_or(if self.grid == Grid::Tpt { "0 1" } else { "0" });
        let seeds = listed(text).map(|seed| seed.parse().ok()).collect::<Option<BTreeSet<_>>>();
        seeds
            .filter(|seeds| !seeds.is_empty())
            .with_context(|| format!("SEEDS is {text:?}. Give whole numbers, such as SEEDS=\"0 1\"."))
    }

    fn corpus_folders(&self) -> Result<Vec<PathBuf>> {
        let Some(text) = &self.corpora else {
            return Ok(vec![prepare::corpus_in(&self.data_folder, self.corpus.clone())?]);
        };
        let names = shlex::split(text).filter(|names| !names.is_empty());
        let names = names.context(
            "cannot read CORPORA. Put spaces between corpora, and quotation marks around one that has a space.",
        )?;
        let path = |name: &String| {
            name.strip_prefix("~/").zip(env::home_dir()).map_or(name.into(), |(rest, home)| home.join(rest))
        };
        names.iter().map(|name| prepare::corpus_in(&self.data_folder, Some(path(name)))).collect()
    }

    /// What each worker adds to its calls. They share out the cores, unless THREADS is given.
    fn hardware(&self) -> Vec<Vec<Variable>> {
        let devices: Vec<&str> = listed(&self.devices).collect();
        let shares =
            devices.len() > 1 && !self.shared.iter().any(|variable| ["THREADS", "NPROC"].contains(&&*variable.name));
        let cores = thread::available_parallelism().map_or(1, usize::from);
        let threads = shares.then(|| Variable::new("THREADS", (cores / devices.len()).max(1)));
        let of = |device| [Variable::new("DEVICE", device)].into_iter().chain(threads.clone()).collect();
        if devices.is_empty() { vec![Vec::new()] } else { devices.iter().map(of).collect() }
    }
}

pub fn run(arguments: Arguments) -> Result<()> {
    let (make, hardware, is_listing) = (&arguments.make, arguments.hardware(), arguments.list == Some(true));
    ensure!(
        !is_listing || hardware.len() == 1,
        "with LIST=1 the scheduler gives out the devices. Leave out DEVICES, or give DEVICE=cuda."
    );
    if let Some(device) = listed(&arguments.devices)
        .find(|device| !["auto", "cpu", "cuda", "mps"].iter().any(|kind| device.starts_with(kind)))
    {
        bail!("there is no device {device}. Name devices as in DEVICES=\"cuda:0 cuda:1\".");
    }
    let jobs = grids::jobs(&arguments)?;
    let (mut due, mut faults, mut warnings) = (Vec::new(), Vec::new(), BTreeSet::new());
    for job in &jobs {
        let status = job.status(make, &mut warnings);
        eprintln!("{:10}  {job}", status.as_ref().map_or("cannot run", |status| &status.state));
        match status {
            Ok(status) => due.extend((!status.is_done()).then_some(job)),
            Err(fault) => faults.push(fault.to_string()),
        }
    }
    eprintln!("{} of {} runs are done.", jobs.len() - due.len() - faults.len(), jobs.len());
    warnings.iter().chain(BTreeSet::from_iter(&faults)).for_each(|text| eprintln!("{text}"));
    let mut failed = faults.len();
    if is_listing {
        // Those that are done are printed too, so that an array's indices stay the same.
        jobs.iter().filter(|_| failed == 0).try_for_each(|job| files::print(job.shell_line(make, &hardware[0])?))?;
    } else if failed < jobs.len() {
        failed += workers::run(&due, make, &hardware, &arguments.outputs.join("logs"))?;
        files::print(report::run(&arguments.outputs)?.display())?;
    }
    ensure!(
        failed == 0,
        "{failed} of {} runs failed. Once the cause is mended, give the same command again.",
        jobs.len()
    );
    Ok(())
}
