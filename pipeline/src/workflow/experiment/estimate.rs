//! How long a study will take, from a few steps of each kind of model on this machine.

use std::{
    fs,
    path::{Path, PathBuf},
    thread,
};

use anyhow::{Context, Result};
use espalier_cli::console;
use espalier_formats::{
    dataset::{Split, WordRange},
    run::{METRICS_FILE, Run, Search, Stop, TrainSize},
};
use espalier_syntax::{
    tree::Structure,
    treebank::{self, Plain, Treebank},
};
use log::info;
use serde::Deserialize;

use super::Job;
use crate::workflow::given::Given;

/// The first of them set things up, and do not count.
const TRIAL_STEPS: [usize; 2] = [6, 16];
const USUAL_EPOCHS: f64 = 5.0;
/// Of the default parser on a CPU, as `make bench-parsing` has measured it.
const PARSED_IN_A_SECOND_ON_A_CORE: f64 = 5000.0;
/// Searching SyntaxGym, BLiMP's sample and 400 sentences takes as long as training on this many words, for each place in the beam.
const WORDS_OF_A_SEARCH: f64 = 60_000.0;

#[derive(Deserialize)]
struct Logged {
    seconds: Option<f64>,
}

/// For a word of training, and for a step.
fn timed(job: &Job, treebank: &Path, hardware: &Given) -> Result<[f64; 2]> {
    let scratch = tempfile::tempdir()?;
    let own = job
        .own
        .without(|name| !["structure", "order"].contains(&name))
        .and("corpus", treebank.display())
        .and("train-words", "100k");
    let own = own
        .and("steps", TRIAL_STEPS[1])
        .and("data-folder", scratch.path().display())
        .and("outputs", scratch.path().display());
    let shared = job.shared.without(|name| own.has(name) || ["epochs", "minutes", "log-every"].contains(&name));
    let mut plan = Job { model: job.model, own, shared, plain: None }.plan().0?;
    plan.given.flags.extend(hardware.flags.clone());
    let folder = PathBuf::from(plan.trained(Some(&tempfile::tempfile()?))?);
    let metrics = fs::read_to_string(folder.join(METRICS_FILE))?;
    let seconds =
        Vec::from_iter(metrics.lines().flat_map(serde_json::from_str).filter_map(|line: Logged| line.seconds));
    let (first, last) = seconds.get(TRIAL_STEPS[0] - 1).zip(seconds.last()).context("the trial logged no steps")?;
    let (step, Run { settings, dataset, .. }) =
        ((last - first) / (TRIAL_STEPS[1] - TRIAL_STEPS[0]) as f64, Run::read(&folder)?);
    let TrainSize { sentences, words } = dataset.train_size().context("the trial has no train split")?;
    Ok([step * sentences.div_ceil(settings.batch_size) as f64 / words as f64, step])
}

/// Of the train split that the study will have.
fn rough_words(treebank: &Path, text: Option<&Path>) -> Result<f64> {
    // Raw text gains its punctuation.
    let (sources, share) = match text {
        Some(text) => (
            treebank::texts(
                &[text.to_owned()],
                Default::default(),
                Plain { keeps_paragraphs: true, ..Plain::default() },
                false,
            )?
            .into_iter()
            .map(|(_, source)| source)
            .collect(),
            1.2,
        ),
        None => (
            Treebank::find(Some(treebank), [].into(), Structure::None, Default::default(), || Ok(Plain::default()))?
                .splits
                .remove(&Split::Train)
                .unwrap_or_default(),
            1.0,
        ),
    };
    let blocks = sources.iter().flat_map(|source| source.blocks()).flatten().flatten();
    Ok(share * blocks.map(|block| block.rough_word_count()).sum::<usize>() as f64)
}

fn seconds(job: &Job, all_words: f64, [seconds_a_word, seconds_a_step]: [f64; 2]) -> f64 {
    let number = |name| job.shared.get(name).and_then(|value| value.parse::<f64>().ok());
    let part: WordRange = job.own.get("train-words").and_then(|part| part.parse().ok()).unwrap_or_default();
    let words = (part.to.map_or(all_words, |to| all_words.min(to as f64)) - part.from as f64).max(0.0);
    let weight = match job.own.get("scaffold") {
        Some("replay") => 1.1,
        Some("self") => 1.3,
        _ => 1.0,
    };
    let training = weight * words * number("epochs").unwrap_or(USUAL_EPOCHS) * seconds_a_word;
    let beam = number("beam").unwrap_or(Search::usual(job.model, Stop::Sound).beam as f64);
    let searching = if job.model.generates_trees() { beam * WORDS_OF_A_SEARCH } else { 0.0 };
    let fixed = number("minutes").map(|minutes| 60.0 * minutes).or(number("steps").map(|steps| steps * seconds_a_step));
    fixed.unwrap_or(training) + searching * seconds_a_word
}

pub fn tell(jobs: &[Job], treebank: &Path, text: Option<&Path>, hardware: &[Given]) -> Result<()> {
    info!("Timing a few steps of each kind of model.");
    let (words, mut total) = (console::captured(|| rough_words(treebank, text)).0?, 0.0);
    let mut rates = Vec::new();
    for job in jobs {
        let known = rates.iter().find_map(|&(class, rate)| (class == job.model.class()).then_some(rate));
        let rate = known.map_or_else(|| timed(job, treebank, &hardware[0]), Ok)?;
        rates.push((job.model.class(), rate));
        total += seconds(job, words, rate) / hardware.len() as f64;
    }
    info!("Here all the runs take about {:.1} hours, those that are done included.", total / 3600.0);
    if text.is_some() {
        let cores = thread::available_parallelism().map_or(1, usize::from) as f64;
        let hours = words / PARSED_IN_A_SECOND_ON_A_CORE / cores / 3600.0;
        info!("Parsing takes about {hours:.1} more on the CPU, once the parser is trained.");
    }
    Ok(())
}
