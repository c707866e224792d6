//! The command `evaluate`, and `surprisal`, `parse` and `probe` beside it.

mod attention;
mod brackets;
mod delimited;
mod drawn;
mod model;
mod pairs;
pub mod parse;
mod parsing;
mod perplexity;
pub mod probe;
mod reader;
mod scoring;
mod store;
mod summary;
pub mod surprisal;
mod syntaxgym;
mod table;
pub mod targeted;

use std::{num::NonZeroUsize, path::PathBuf};

use anyhow::{Context, Result, ensure};
use clap::Args;
use espalier_corpus::{
    dataset::{Dataset, Split},
    hash,
    run::{Basis, DatasetUsed, Planting, Scoring},
};

use crate::{
    data::ContextArguments,
    models::{
        files::{Architecture, ModelFiles},
        tpt,
    },
    search::SearchArguments,
    team,
    torch::HardwareArguments,
};
use model::{Input, LazyModel};
use reader::Reader;
use store::{Store, StoreArguments};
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
    /// Compute nothing, and end with status 3 unless every result is stored already
    #[arg(long)]
    check: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    context: ContextArguments,
    #[command(flatten)]
    store: StoreArguments,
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
    own_dataset(&run.dataset).map(Some)
}

fn own_dataset(used: &DatasetUsed) -> Result<Dataset> {
    let dataset = Dataset::open(&used.path).context("the run's dataset has moved. Name it with --data")?;
    let path = dataset.folder.display();
    ensure!(dataset.manifest.hash == used.hash, "{path} is no longer the run's dataset. Name one with --data.");
    Ok(dataset)
}

/// A run on plain text is measured on its treebank too, wherever it is measured on that text.
fn treebank(dataset: &Dataset, split: Split, files: &ModelFiles) -> Option<Dataset> {
    let used = files.run.as_ref().filter(|run| run.dataset.hash == dataset.manifest.hash)?.treebank.as_ref()?;
    let treebank = used.open();
    if treebank.is_none() {
        team::say(format!(
            "warning: no attention loss, since the treebank {} has moved. Evaluate with it as --data.",
            used.path.display()
        ));
    }
    treebank.filter(|treebank| treebank.has(split))
}

/// A run's own recipe, and for any other model the structure's.
fn measured_planting(dataset: &Dataset, files: &ModelFiles) -> Option<Planting> {
    let Architecture::Gpt2(config) = &files.architecture else { return None };
    let recipe = tpt::recipe(dataset.manifest.settings.structure, config)?;
    let own = files.run.as_ref().and_then(|run| run.settings.planting.clone());
    Some(own.unwrap_or(Planting { lambda: 0.0, ..recipe }))
}

pub fn run(arguments: &Arguments) -> Result<()> {
    let mut targeted = arguments.targeted.read()?;
    let files = ModelFiles::open(&arguments.model)?;
    let dataset = dataset(arguments, &files)?;
    let split = arguments.split.unwrap_or(Split::Dev);
    let treebank = dataset.as_ref().and_then(|dataset| treebank(dataset, split, &files));
    let trees = treebank.as_ref().or(dataset.as_ref());
    let mut model =
        LazyModel::new(&files, &arguments.hardware, trees.and_then(|trees| measured_planting(trees, &files)));
    let context_tokens = arguments
        .context
        .tokens(&files.architecture, files.run.as_ref().and_then(|run| run.settings.context_tokens))?;
    ensure!(
        context_tokens.is_none() || dataset.is_none() || !arguments.no_start_token,
        "in a document every sentence has a start. Leave out --no-start-token, or give --context sentence."
    );
    model.context_tokens = context_tokens;
    let scoring =
        scoring::of_model(&arguments.model, &files, &arguments.search, &arguments.hardware, !arguments.no_start_token)?;
    let model_hash = files.hash()?;
    let store = Store::new(&model, arguments.store.folder(&arguments.model, &files, &model_hash)?)
        .only_checking(arguments.check);
    let basis = |data_hash: String, split, scoring| Basis { model_hash: model_hash.clone(), data_hash, split, scoring };
    let sample = arguments.sample.map(usize::from);

    let synthetic = files.run.as_ref().is_some_and(|run| run.dataset.synthetic);
    let mut summary =
        Summary { synthetic, commit: files.commit.clone(), scoring: scoring.clone(), ..Summary::default() };
    if let Some(dataset) = &dataset {
        let reader = dataset.split(split)?;
        summary.scoring.context_tokens = context_tokens;
        if let Some((tokens, trained)) =
            context_tokens.zip(files.longest_context()).filter(|(tokens, trained)| 10 * tokens > 11 * trained)
        {
            team::say(format!(
                "warning: a context of {tokens} tokens is longer than any that the model trained on ({trained}). --context-tokens shortens it."
            ));
        }
        summary.scoring.sample = sample.filter(|&size| size < reader.sentences());
        let basis = basis(dataset.manifest.hash.clone(), Some(split), summary.scoring.clone());
        summary.split = Some(split);
        summary.synthetic |= dataset.manifest.synthetic;
        summary.perplexity = Some(store.get_or_compute(&basis, || {
            // To a pretrained model a boundary token would end the document. The space in its place may add a token.
            let has_boundaries = context_tokens.is_none() || files.splitting()?.is_some();
            let scorer = model
                .scorer(&scoring, if has_boundaries { Input::Dataset } else { Input::Text { corrected: false } })?;
            perplexity::measure(&scorer, &dataset.manifest, &reader, &basis.scoring, has_boundaries)
        })?);
        if let Some((planting, trees)) = model.planting.as_ref().zip(trees) {
            let reader = trees.split(split)?;
            summary.attention_sample = sample.filter(|&size| size < reader.sentences());
            // The teacher has a row for the start, so attention is always measured with it.
            let basis = Basis {
                data_hash: trees.manifest.hash.clone(),
                scoring: Scoring { context_tokens, sample: summary.attention_sample, ..Scoring::default() },
                ..basis
            };
            summary.attention = Some(store.get_or_compute(&basis, || {
                let (model, micro_batch) = model.tpt()?;
                let sentences = attention::Sentences {
                    reader: &reader,
                    labels: &trees.manifest.labels,
                    tokenizer: &files.tokenizer,
                };
                attention::measure(model, planting, &sentences, basis.scoring.sample, micro_batch)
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
            let result = store
                .of_text(suites)?
                .get_or_compute(&basis, || syntaxgym::measure(score, suites, basis.scoring.sample))?;
            summary.synthetic |= result.synthetic;
            summary.syntaxgym = Some(Scored { result, scoring: basis.scoring });
        }
        for set in &targeted.sets {
            let basis = basis(hash::of_value(set)?, None, of_text(sample.filter(|&size| set.sample_leaves_out(size))));
            let result =
                store.of_text(set)?.get_or_compute(&basis, || pairs::measure(score, set, basis.scoring.sample))?;
            summary.pairs.insert(set.name.clone(), Scored { result, scoring: basis.scoring });
        }
    }
    if team::is_leader() {
        summary.warn();
    }
    team::print(if arguments.json { serde_json::to_string_pretty(&summary)? } else { summary.to_string() }.trim_end())
}
