//! Experiments: a grid of runs, spread over devices.

mod estimate;
mod grids;
mod proposals;
mod scale;
mod study;
mod workers;

use std::{collections::BTreeSet, env, fmt, path::PathBuf, thread};

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use espalier_cli::{console, values::Switch};
use espalier_formats::run::{DeviceChoice, ModelKind};
use log::{error, info, warn};

use super::{
    Outputs,
    given::Given,
    run::{Plan, Status},
    trainer,
};
use crate::prepare::{self, DataFolder};

espalier_syntax::choice!(Grid { Tpt, Rnng, Sweep, Scale });

/// Lists have spaces between their items.
#[derive(Args)]
pub struct GridFlags {
    /// In place of --corpus. Put quotation marks around a path with a space
    #[arg(long, value_name = "LIST")]
    corpora: Option<String>,
    /// [default: "0 1" for tpt, "0 1 2" for scale, else 0]
    #[arg(long, value_name = "LIST")]
    seeds: Option<String>,
    /// For a sweep, which also takes lists as --layers and --heads, or for scale to choose among, as it does among --heads
    #[arg(long, value_name = "LIST")]
    lambdas: Option<String>,
    /// For scale: the sizes of its nested parts, or all [default: "1M 8.7M"]
    #[arg(long, value_name = "LIST")]
    words: Option<String>,
    /// One run goes on each at a time
    #[arg(long, value_name = "LIST")]
    devices: Option<String>,
    /// Print one shell command a run, and run none
    #[arg(long, switch())]
    list: Option<bool>,
}

/// One run of a grid.
#[derive(PartialEq)]
struct Job {
    model: ModelKind,
    /// What sets it apart in its grid.
    own: Given,
    shared: Given,
    /// For a run that is also scored on everything, as a plain Transformer: the flags that do so, in place of `shared`.
    plain: Option<Given>,
}

impl fmt::Display for Job {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "train{}{}{}", if self.own.make.is_some() { '-' } else { ' ' }, self.model, self.own)
    }
}

impl Job {
    /// It builds the dataset if need be, and says nothing. What it would have said comes second.
    fn plan(&self) -> (Result<Plan>, String) {
        let given = Given { flags: [&self.own.flags[..], &self.shared.flags].concat(), ..self.shared.clone() };
        let (mut plan, said) = console::captured(|| Plan::new(self.model, given));
        plan.iter_mut().for_each(|plan| plan.then_plain = self.plain.is_some());
        (plan, said)
    }

    fn shell_line(&self, hardware: &Given) -> String {
        let program = self.own.make.as_deref().unwrap_or("espalier");
        let line = |flags| format!("{program} {self}{flags}{hardware}");
        Vec::from_iter([&self.shared].into_iter().chain(&self.plain).map(line)).join(" && ")
    }
}

fn listed(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| c == ',' || c.is_whitespace()).filter(|item| !item.is_empty())
}

/// The flag for several, or the one for one.
fn either<'a>(given: &'a Given, several: &str, one: &str) -> Result<Option<&'a str>> {
    ensure!(!given.has(several) || !given.has(one), "give only one of --{one} and --{several}.");
    Ok(given.get(several).or(given.get(one)))
}

fn seeds(grid: Grid, given: &Given) -> Result<BTreeSet<u32>> {
    let text = either(given, "seeds", "seed")?.unwrap_or(match grid {
        Grid::Tpt => "0 1",
        Grid::Scale => "0 1 2",
        Grid::Rnng | Grid::Sweep => "0",
    });
    let seeds = listed(text).map(|seed| seed.parse().ok()).collect::<Option<BTreeSet<_>>>();
    seeds
        .filter(|seeds| !seeds.is_empty())
        .with_context(|| format!("--seeds is {text:?}. Give whole numbers, such as \"0 1\"."))
}

fn corpora(given: &Given) -> Result<Vec<PathBuf>> {
    let (DataFolder { data_folder }, text) = (given.parse()?, either(given, "corpora", "corpus")?);
    let Some(text) = text.filter(|_| given.has("corpora")) else {
        return Ok(vec![prepare::corpus_in(&data_folder, text.map(PathBuf::from))?]);
    };
    let names = shlex::split(text).filter(|names| !names.is_empty());
    let names = names.context(
        "cannot read --corpora. Put spaces between corpora, and quotation marks around one that has a space.",
    )?;
    let path = |name: &String| {
        name.strip_prefix("~/").zip(env::home_dir()).map_or(name.into(), |(rest, home)| home.join(rest))
    };
    names.iter().map(|name| prepare::corpus_in(&data_folder, Some(path(name)))).collect()
}

/// What each worker adds to its runs. They share out the cores, unless the user has.
fn hardware(given: &Given) -> Result<Vec<Given>> {
    let (devices, none) =
        (Vec::from_iter(listed(either(given, "devices", "device")?.unwrap_or_default())), given.without(|_| true));
    if let Some(device) = devices.iter().find(|device| device.parse::<DeviceChoice>().is_err()) {
        bail!("there is no device {device}. Give --devices names such as \"cuda:0 cuda:1\".");
    }
    let shares = devices.len() > 1 && !given.has("threads") && !given.has("nproc");
    let threads = shares.then(|| (thread::available_parallelism().map_or(1, usize::from) / devices.len()).max(1));
    let of = |device| none.clone().and("device", device).or("threads", threads);
    Ok(if devices.is_empty() { vec![none.clone()] } else { devices.iter().map(of).collect() })
}

/// Lists the jobs with their states. Gives those that have work left, and the number that cannot run.
fn left_to_do(jobs: &[Job]) -> Result<(Vec<(&Job, Plan)>, usize)> {
    let (mut left, mut faults, mut warnings) = (Vec::new(), Vec::new(), BTreeSet::new());
    for job in jobs {
        let ((plan, said), log) = (job.plan(), tempfile::tempfile()?);
        let status = plan.and_then(|plan| Ok((plan.status(Some(&log))?, plan)));
        ensure!(!trainer::is_stopping(), "stopped. Give the same command again to go on.");
        warnings.extend(
            (said + &trainer::written_to(&log)?)
                .lines()
                .filter_map(|line| line.strip_prefix("warning: "))
                .map(str::to_owned),
        );
        info!("{:10}  {job}", status.as_ref().map_or("cannot run".to_owned(), |(status, _)| status.to_string()));
        match status {
            Ok((status, plan)) => left.extend((status != Status::Done).then_some((job, plan))),
            Err(fault) => faults.push(format!("{fault:#}")),
        }
    }
    info!("{} of {} runs are done.", jobs.len() - left.len() - faults.len(), jobs.len());
    warnings.iter().for_each(|warning| warn!("{warning}"));
    BTreeSet::from_iter(&faults).iter().for_each(|fault| error!("{fault}"));
    Ok((left, faults.len()))
}

fn ensure_none_failed(failed: usize, jobs: &[Job]) -> Result<()> {
    ensure!(
        failed == 0,
        "{failed} of {} runs failed. Once the cause is mended, give the same command again.",
        jobs.len()
    );
    Ok(())
}

/// If any run fails, the others are still reported.
fn carry_out(jobs: &[Job], given: &Given, report: impl Fn() -> Result<()>) -> Result<()> {
    let (left, mut failed) = left_to_do(jobs)?;
    if failed < jobs.len() {
        failed += workers::run(&left, &hardware(given)?, &given.parse::<Outputs>()?.outputs.join("logs"))?;
        report()?;
    }
    ensure_none_failed(failed, jobs)
}

pub fn run(grid: Grid, given: &Given, report: impl Fn() -> Result<()>) -> Result<()> {
    let (hardware, is_listing) = (hardware(given)?, given.parse::<GridFlags>()?.list == Some(true));
    grids::refuse_unused(grid, given)?;
    if grid == Grid::Scale {
        return if is_listing { scale::list(given, &hardware) } else { scale::run(given, &hardware[0], report) };
    }
    ensure!(
        !is_listing || hardware.len() == 1,
        "with --list the scheduler gives out the devices. Leave out --devices, or give --device cuda."
    );
    let mut jobs = grids::jobs(grid, given)?;
    proposals::provide(grid, &mut jobs, (!is_listing).then_some(&hardware[0]))?;
    if !is_listing {
        return carry_out(&jobs, given, report);
    }
    ensure_none_failed(left_to_do(&jobs)?.1, &jobs)?;
    // Those that are done are printed too, so that an array's indices stay the same.
    jobs.iter().try_for_each(|job| console::print(job.shell_line(&hardware[0])))
}
