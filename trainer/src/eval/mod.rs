//! The command `evaluate`.

mod attention;
mod perplexity;
mod scoring;
mod store;
mod summary;
mod syntaxgym;
mod table;

use std::{
    cell::OnceCell,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use clap::Args;
use espalier_corpus::{
    dataset::{Dataset, Split},
    files, hash,
    run::{Basis, Planting, Scoring},
};

use crate::{
    models::{
        gpt2::{Gpt2Scorer, ModelFiles},
        tpt::{self, Teacher, Tpt},
    },
    torch::{Hardware, HardwareArguments},
};
use store::Store;
use summary::Summary;

#[derive(Args)]
pub struct Arguments {
    /// A run folder, a Hugging Face GPT-2 folder, or a hub name
    model: String,
    /// Measure perplexity and attention loss on this dataset [default: the run's, unless only suites are given]
    #[arg(long, value_name = "DATASET")]
    data: Option<PathBuf>,
    /// train, dev or test [default: dev]
    #[arg(long)]
    split: Option<Split>,
    /// A folder of test suites in SyntaxGym's format
    #[arg(long, value_name = "FOLDER")]
    syntaxgym: Option<PathBuf>,
    /// Give the model no start token, and leave each sentence's first token unscored
    #[arg(long)]
    no_start_token: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// Keep the results under FOLDER/eval [default: the run's folder]
    #[arg(long, value_name = "FOLDER")]
    out: Option<PathBuf>,
    #[command(flatten)]
    hardware: HardwareArguments,
}

/// Loads the model only if some result is not stored yet.
struct LazyModel<'a> {
    files: &'a ModelFiles,
    arguments: &'a Arguments,
    planting: Option<Planting>,
    loaded: OnceCell<(Tpt, Hardware)>,
}

impl LazyModel<'_> {
    fn get(&self) -> Result<&(Tpt, Hardware)> {
        if let Some(loaded) = self.loaded.get() {
            return Ok(loaded);
        }
        let hardware = self.arguments.hardware.choose()?;
        let model =
            Tpt { gpt2: self.files.load(hardware.device)?, teacher: self.planting.as_ref().map(Teacher::of_trees) };
        Ok(self.loaded.get_or_init(|| (model, hardware)))
    }

    fn scorer(&self) -> Result<Gpt2Scorer<'_>> {
        let (model, hardware) = self.get()?;
        Ok(Gpt2Scorer {
            model: &model.gpt2,
            tokenizer: &self.files.tokenizer,
            start_token: !self.arguments.no_start_token,
            micro_batch_tokens: hardware.micro_batch_tokens,
        })
    }
}

fn dataset(arguments: &Arguments, files: &ModelFiles) -> Result<Option<Dataset>> {
    if let Some(folder) = &arguments.data {
        return Dataset::open(folder).map(Some);
    } else if arguments.syntaxgym.is_some() && arguments.split.is_none() {
        return Ok(None);
    }
    let run = files.run.as_ref().context("there is nothing to measure. Give --data DATASET or --syntaxgym FOLDER.")?;
    let dataset = Dataset::open(&run.dataset.path).context("the run's dataset has moved. Name it with --data")?;
    let path = dataset.folder.display();
    ensure!(dataset.manifest.hash == run.dataset.hash, "{path} is no longer the run's dataset. Name one with --data.");
    Ok(Some(dataset))
}

/// A run's own recipe, and for any other model the structure's.
fn measured_planting(dataset: &Dataset, files: &ModelFiles) -> Option<Planting> {
    let recipe = tpt::recipe(dataset.manifest.settings.structure, &files.config)?;
    let own = files.run.as_ref().and_then(|run| run.settings.planting.clone());
    Some(own.unwrap_or(Planting { lambda: 0.0, ..recipe }))
}

pub fn list_suites(folder: &Path) -> Result<()> {
    let suites = syntaxgym::read_suites(folder)?;
    suites.iter().try_for_each(|suite| files::print(format!("{}: {} items", suite.meta.name, suite.items.len())))
}

pub fn run(arguments: &Arguments) -> Result<()> {
    let suites = arguments.syntaxgym.as_deref().map(syntaxgym::read_suites).transpose()?;
    let files = ModelFiles::open(&arguments.model)?;
    let dataset = dataset(arguments, &files)?;
    let planting = dataset.as_ref().and_then(|dataset| measured_planting(dataset, &files));
    let model = LazyModel { files: &files, arguments, planting, loaded: OnceCell::new() };
    let store = Store::new(arguments.out.clone().or(files.run.as_ref().map(|_| PathBuf::from(&arguments.model))));
    let (model_hash, scoring) = (files.hash()?, Scoring { start_token: !arguments.no_start_token });
    let basis =
        |data_hash: String, split| Basis { model_hash: model_hash.clone(), data_hash, split, scoring: scoring.clone() };

    if files.run.as_ref().and_then(|run| run.finished.as_ref()).is_some_and(|saved| saved.model_hash != model_hash) {
        eprintln!(
            "warning: the model in {} has changed since its run, so the report will not use these scores",
            arguments.model
        );
    }

    let synthetic = files.run.as_ref().is_some_and(|run| run.dataset.synthetic);
    let mut summary = Summary { synthetic, scoring: scoring.clone(), ..Summary::default() };
    if let Some(dataset) = &dataset {
        let split = arguments.split.unwrap_or(Split::Dev);
        let (reader, basis) = (dataset.split(split)?, basis(dataset.manifest.hash.clone(), Some(split)));
        summary.split = Some(split);
        summary.synthetic |= dataset.manifest.synthetic;
        summary.perplexity =
            Some(store.get_or_compute(&basis, || perplexity::measure(&model.scorer()?, &reader, &scoring))?);
        if let Some(planting) = &model.planting {
            // The teacher has a row for the start, so attention is always measured with it.
            summary.attention = Some(store.get_or_compute(&Basis { scoring: Scoring::default(), ..basis }, || {
                let (model, hardware) = model.get()?;
                let sentences = attention::Sentences {
                    reader: &reader,
                    labels: &dataset.manifest.labels,
                    tokenizer: &files.tokenizer,
                };
                attention::measure(model, planting, &sentences, hardware.micro_batch_tokens)
            })?);
        }
    }
    if let Some(suites) = &suites {
        let basis = basis(hash::of_value(suites)?, None);
        let result = store.get_or_compute(&basis, || syntaxgym::measure(&model.scorer()?, suites))?;
        summary.synthetic |= result.synthetic;
        summary.syntaxgym = Some(result);
    }
    summary.warn();
    files::print(if arguments.json { serde_json::to_string_pretty(&summary)? } else { summary.to_string() }.trim_end())
}
