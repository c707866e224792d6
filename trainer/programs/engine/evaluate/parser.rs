//! The command `evaluate`, for a parser.

use std::cell::OnceCell;

use anyhow::{Context, Result, ensure};
use espalier_cli::{console, trainer::EvaluateFlags};
use espalier_formats::{
    dataset::Split,
    run::{Basis, ModelKind, ParserScores, Scoring, listed},
};
use espalier_syntax::splitter::Splitter;
use espalier_trainer::{
    measures::{Model, parser},
    models::files::ModelFiles,
    torch::{HardwareRequest, Work},
};
use serde::Serialize;

use crate::stored;

#[derive(Serialize)]
struct Summary<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    model: Option<&'a str>,
    split: Split,
    #[serde(flatten)]
    scores: ParserScores,
}

pub fn run(flags: &EvaluateFlags, name: &str, files: &ModelFiles, request: HardwareRequest) -> Result<()> {
    ensure!(
        flags.targeted.is_empty() && !flags.no_start_token && flags.context.context.is_none(),
        "{name} is a parser, which gives words no probabilities. Leave out --syntaxgym, --pairs and their like."
    );
    let scoring = Scoring {
        precision: request.precision_of_scores(),
        ..flags.scoring(name, ModelKind::Parser, files.usual_stop())?
    };
    let (dataset, model) = (
        super::dataset(flags, files)?.context("there is nothing to measure. Give --data.")?,
        Model::new(files, request),
    );
    ensure!(
        dataset.manifest.settings.for_parser,
        "{} lacks its treebank's raw text. Build it with --for-parser, as `make evaluate` does.",
        dataset.folder.display()
    );
    let (store, hardware) = (stored::store(&flags.store, name, &model)?.only_checking(flags.check), OnceCell::new());
    let every_split = [Split::Dev, Split::Test].into_iter().filter(|&split| dataset.has(split)).collect();
    let (splits, mut loaded) =
        (if flags.every_split { every_split } else { vec![flags.split.unwrap_or(Split::Dev)] }, None);
    for split in splits {
        let sentences = dataset.split(split)?.sentences();
        let scoring =
            Scoring { sample: flags.sample.map(usize::from).filter(|&size| size < sentences), ..scoring.clone() };
        let basis =
            Basis { model_hash: files.hash()?, data_hash: dataset.manifest.hash.clone(), split: Some(split), scoring };
        let scores = store.get_or_compute(&basis, || {
            let (parser, splitter) = match &mut loaded {
                Some(loaded) => loaded,
                vacant => {
                    let chosen = request.choose(Work::Scoring)?;
                    vacant
                        .insert((parser::load(files, hardware.get_or_init(|| chosen))?, Splitter::read(name.as_ref())?))
                }
            };
            Ok((parser::measure(parser, splitter, &dataset, split, basis.scoring.sample)?, Vec::new()))
        })?;
        store.place::<ParserScores>(&basis)?.iter().for_each(|folder| log::info!("Saved in {}", folder.display()));
        if flags.among_others && !flags.json {
            console::print(format!("== {name}"))?;
        }
        if flags.json {
            console::print(serde_json::to_string_pretty(&Summary {
                model: flags.among_others.then_some(name),
                split,
                scores,
            })?)?;
            continue;
        }
        let notes = [
            dataset.manifest.synthetic.then(|| "synthetic".to_owned()),
            basis.scoring.precision_note(),
            basis.scoring.sample.map(|size| format!("its first {size} sentences")),
        ];
        let split =
            format!("{split}{}", String::from_iter(notes.into_iter().flatten().map(|note| format!(", {note}"))));
        console::print(format!(
            "{split}, with the treebank's words: {}",
            listed(&scores.with_treebank_words.named(), 2)
        ))?;
        scores
            .from_raw_text
            .iter()
            .try_for_each(|raw| console::print(format!("{split}, from raw text: {}", listed(&raw.named(), 2))))?;
    }
    if flags.store.out.is_none() && !flags.check && request.group.rank() == 0 {
        stored::update_card(name.as_ref());
    }
    Ok(())
}
