//! The command `evaluate`, and `parse` beside it.

mod attention;
mod brackets;
mod drawn;
mod model;
pub mod parse;
mod parsing;
mod perplexity;
mod scoring;
mod store;
mod summary;
mod syntaxgym;
mod table;

use std::{
    num::NonZeroUsize,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use espalier_corpus::{
    dataset::{Dataset, Split},
    files, hash,
    run::{Basis, Planting, Scoring},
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
use model::{LazyModel, Loaded};
use store::Store;
use summary::{SuiteSummary, Summary};

#[derive(Args)]
pub struct Arguments {
    /// A run folder, a Hugging Face GPT-2 folder, or a hub name
    model: String,
    /// Measure perplexity, and attention loss or bracket F1, on this dataset [default: the run's, unless only suites are given]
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
    /// The suites' words are split as the treebank's already: only split at spaces
    #[arg(long)]
    pre_split: bool,
    /// Score a seeded sample: N sentences of the split, and about N items of the suites
    #[arg(long, value_name = "N")]
    sample: Option<NonZeroUsize>,
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// Keep the results under FOLDER/eval [default: the run's folder]
    #[arg(long, value_name = "FOLDER")]
    out: Option<PathBuf>,
    #[command(flatten)]
    search: SearchArguments,
    #[command(flatten)]
    pub hardware: HardwareArguments,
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
    let Architecture::Gpt2(config) = &files.architecture else { return None };
    let recipe = tpt::recipe(dataset.manifest.settings.structure, config)?;
    let own = files.run.as_ref().and_then(|run| run.settings.planting.clone());
    Some(own.unwrap_or(Planting { lambda: 0.0, ..recipe }))
}

/// What all measures share.
fn scoring(arguments: &Arguments, files: &ModelFiles) -> Result<Scoring> {
    let (name, searches) = (&arguments.model, matches!(files.architecture, Architecture::Rnng(_)));
    ensure!(
        searches || arguments.search == SearchArguments::default(),
        "{name} is a model of words alone, which needs no search. Leave out the search's flags."
    );
    ensure!(
        !(searches && arguments.no_start_token),
        "{name} is an RNNG, which has no start token. Leave out --no-start-token."
    );
    Ok(Scoring {
        start_token: !arguments.no_start_token,
        search: searches.then(|| arguments.search.settings()),
        ..Scoring::default()
    })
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
    let model = LazyModel::new(&files, &arguments.hardware, planting);
    let store = Store::new(arguments.out.clone().or(files.run.as_ref().map(|_| PathBuf::from(&arguments.model))));
    let (model_hash, scoring) = (files.hash()?, scoring(arguments, &files)?);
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
            perplexity::measure(&model.scorer(&scoring)?, &dataset.manifest, &reader, &basis.scoring)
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
    if let Some(suites) = &suites {
        let scoring = Scoring {
            sample: sample.filter(|&size| syntaxgym::sample_leaves_out(suites, size)),
            // A Transformer of subwords reads the suites' text as it is, as in the papers.
            split_words: !arguments.pre_split && (scoring.search.is_some() || files.tokenizer.is_word_level()),
            ..scoring
        };
        let basis = basis(hash::of_value(suites)?, None, scoring.clone());
        let result = store.get_or_compute(&basis, || syntaxgym::measure(&model.scorer(&scoring)?, suites, &scoring))?;
        summary.synthetic |= result.synthetic;
        summary.syntaxgym = Some(SuiteSummary { result, scoring });
    }
    if team::is_leader() {
        summary.warn();
    }
    team::print(if arguments.json { serde_json::to_string_pretty(&summary)? } else { summary.to_string() }.trim_end())
}
