//! The command `evaluate`, and `surprisal` and `parse` beside it.

mod attention;
mod brackets;
mod delimited;
mod drawn;
mod model;
mod pairs;
pub mod parse;
mod parsing;
mod perplexity;
mod reader;
mod scoring;
mod store;
mod summary;
pub mod surprisal;
mod syntaxgym;
mod table;
pub mod targeted;

use std::{
    num::NonZeroUsize,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use espalier_corpus::{
    dataset::{Dataset, Split},
    hash,
    run::{Basis, Planting, Pretrained, Scoring},
};

use crate::{
    models::{
        files::{Architecture, ModelFiles},
        tpt,
    },
    search::SearchArguments,
    team,
    torch::HardwareArguments,
};
use model::{Input, LazyModel, Loaded};
use reader::Reader;
use store::Store;
use summary::{Scored, Summary};
use targeted::TargetedArguments;

#[derive(Args)]
pub struct Arguments {
    /// A run folder, a Hugging Face GPT-2 folder, or a hub name
    model: String,
    /// Measure perplexity, and attention loss or bracket F1, on this dataset [default: the run's, unless suites or pairs are given]
    #[arg(long, value_name = "DATASET")]
    data: Option<PathBuf>,
    /// train, dev or test [default: dev]
    #[arg(long)]
    split: Option<Split>,
    #[command(flatten)]
    targeted: TargetedArguments,
    /// Give the model no start token, and leave each sentence's first token unscored
    #[arg(long)]
    no_start_token: bool,
    /// The words of suites and pairs are split as the treebank's already: only split at spaces
    #[arg(long)]
    pre_split: bool,
    /// Score a seeded sample: N sentences of the split, and about N items of the suites and of each set of pairs
    #[arg(long, value_name = "N")]
    sample: Option<NonZeroUsize>,
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// Keep the results under FOLDER/eval [default: the run's folder]
    #[arg(long, value_name = "FOLDER")]
    out: Option<PathBuf>,
    /// Keep those of a model that is no run's in a folder inside this one. The report reads OUTPUTS/models
    #[arg(long, value_name = "FOLDER")]
    out_in: Option<PathBuf>,
    #[command(flatten)]
    search: SearchArguments,
    #[command(flatten)]
    pub hardware: HardwareArguments,
}

fn dataset(arguments: &Arguments, files: &ModelFiles) -> Result<Option<Dataset>> {
    if let Some(folder) = &arguments.data {
        return Dataset::open(folder).map(Some);
    } else if !arguments.targeted.is_empty() && arguments.split.is_none() {
        return Ok(None);
    }
    let run = files
        .run
        .as_ref()
        .context("there is nothing to measure. Give --data DATASET, --syntaxgym FOLDER or --pairs FOLDER.")?;
    let dataset = Dataset::open(&run.dataset.path).context("the run's dataset has moved. Name it with --data")?;
    let path = dataset.folder.display();
    ensure!(dataset.manifest.hash == run.dataset.hash, "{path} is no longer the run's dataset. Name one with --data.");
    Ok(Some(dataset))
}

/// A run's own recipe, and for any other model the structure's.
fn measured_planting(dataset: &Dataset, files: &ModelFiles) -> Option<Planting> {
    let Architecture::Gpt2(config) = &files.architecture else { return None };
    let recipe = tpt::recipe(dataset.manifest.settings.structure, config)?;
    let own = files.run.as_ref().and_then(|run| run.settings.planting.clone());
    Some(own.unwrap_or(Planting { lambda: 0.0, ..recipe }))
}

fn results_folder(arguments: &Arguments, files: &ModelFiles, model_hash: &str) -> Result<Option<PathBuf>> {
    let own = arguments.out.clone().or(files.run.as_ref().map(|_| PathBuf::from(&arguments.model)));
    let reported = arguments.out_in.as_ref().map(|models| models.with_file_name("runs"));
    let is_outside = |runs: &PathBuf| {
        runs.join(Path::new(&arguments.model).file_name().unwrap_or_default()).canonicalize().ok()
            != Path::new(&arguments.model).canonicalize().ok()
    };
    if let Some(runs) = reported.filter(|runs| files.run.is_some() && is_outside(runs)) {
        team::say(format!("The report shows this run only once its folder is in {}.", runs.display()));
    }
    let register = |parent: &PathBuf| team::leaders(|| Pretrained::register(parent, &arguments.model, model_hash));
    own.map(Ok).or_else(|| arguments.out_in.as_ref().map(register)).transpose()
}

pub fn run(arguments: &Arguments) -> Result<()> {
    let mut targeted = arguments.targeted.read()?;
    let files = ModelFiles::open(&arguments.model)?;
    let dataset = dataset(arguments, &files)?;
    let planting = dataset.as_ref().and_then(|dataset| measured_planting(dataset, &files));
    let model = LazyModel::new(&files, &arguments.hardware, planting);
    let scoring = scoring::of_model(&arguments.model, &files, &arguments.search, !arguments.no_start_token)?;
    let model_hash = files.hash()?;
    let store = Store::new(&model, results_folder(arguments, &files, &model_hash)?);
    let basis = |data_hash: String, split, scoring| Basis { model_hash: model_hash.clone(), data_hash, split, scoring };
    let sample = arguments.sample.map(usize::from);

    if files.run.as_ref().and_then(|run| run.finished.as_ref()).is_some_and(|saved| saved.model_hash != model_hash) {
        team::say(format!(
            "warning: the model in {} has changed since its run, so the report will not use these scores",
            arguments.model
        ));
    }

    let synthetic = files.run.as_ref().is_some_and(|run| run.dataset.synthetic);
    let mut summary = Summary { synthetic, scoring: scoring.clone(), ..Summary::default() };
    if let Some(dataset) = &dataset {
        let split = arguments.split.unwrap_or(Split::Dev);
        let reader = dataset.split(split)?;
        summary.scoring.sample = sample.filter(|&size| size < reader.sentences());
        let basis = basis(dataset.manifest.hash.clone(), Some(split), summary.scoring.clone());
        summary.split = Some(split);
        summary.synthetic |= dataset.manifest.synthetic;
        summary.perplexity = Some(store.get_or_compute(&basis, || {
            perplexity::measure(&model.scorer(&scoring, Input::Dataset)?, &dataset.manifest, &reader, &basis.scoring)
        })?);
        if let Some(planting) = &model.planting {
            // The teacher has a row for the start, so attention is always measured with it.
            summary.attention = Some(store.get_or_compute(&Basis { scoring: Scoring::default(), ..basis }, || {
                let (Loaded::Tpt(model), hardware) = model.get()? else { bail!("the model has no attention") };
                let sentences = attention::Sentences {
                    reader: &reader,
                    labels: &dataset.manifest.labels,
                    tokenizer: &files.tokenizer,
                };
                attention::measure(model, planting, &sentences, &hardware.micro_batch)
            })?);
        }
    }
    if !arguments.targeted.is_empty() {
        let reader = Reader::new(&files, arguments.pre_split)?;
        summary.skipped = arguments.targeted.keep_own_language(&mut targeted, &reader);
        let suites = &targeted.suites;
        let score = |texts: &[reader::Text]| reader.score(&model, &scoring, false, texts);
        let of_text = |sample| Scoring { sample, split_words: reader.splits(), ..scoring.clone() };
        if !suites.is_empty() {
            let basis = basis(
                hash::of_value(suites)?,
                None,
                of_text(sample.filter(|&size| syntaxgym::sample_leaves_out(suites, size))),
            );
            let result = store.get_or_compute(&basis, || syntaxgym::measure(score, suites, basis.scoring.sample))?;
            summary.synthetic |= result.synthetic;
            summary.syntaxgym = Some(Scored { result, scoring: basis.scoring });
        }
        for set in &targeted.sets {
            let basis = basis(hash::of_value(set)?, None, of_text(sample.filter(|&size| set.sample_leaves_out(size))));
            let result = store.get_or_compute(&basis, || pairs::measure(score, set, basis.scoring.sample))?;
            summary.pairs.insert(set.name.clone(), Scored { result, scoring: basis.scoring });
        }
    }
    if team::is_leader() {
        summary.warn();
    }
    team::print(if arguments.json { serde_json::to_string_pretty(&summary)? } else { summary.to_string() }.trim_end())
}
