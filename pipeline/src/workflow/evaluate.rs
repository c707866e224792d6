//! The task `evaluate`, for one model or several.

use std::path::Path;

use anyhow::{Result, ensure};
use espalier_cli::trainer::{RevisionFlag, SearchFlags};
use espalier_formats::run::{ModelKind, Run, Stop};
use espalier_io::files;
use log::info;

use super::{
    given::{Given, flags_of, has},
    parsers,
    run::{asks_for_other_data, dataset, evaluate_words, with_suites_and_pairs},
    trainer,
};

/// A folder of runs stands for its finished language models.
fn named_by(model: &str) -> Result<Vec<String>> {
    let mut runs = files::list(Path::new(model)).unwrap_or_default();
    runs.retain(|folder| Run::is_in(folder));
    if runs.is_empty() || Path::new(model).join("config.json").exists() {
        return Ok(vec![model.to_owned()]);
    }
    let mut suited = Vec::new();
    for folder in runs {
        let run = Run::read(&folder)?;
        if run.finished.is_some() && run.settings.model != ModelKind::Parser {
            suited.push(folder.display().to_string());
        } else {
            info!("Passing over {}, which is no finished language model.", folder.display());
        }
    }
    ensure!(!suited.is_empty(), "{model} holds no finished language model. Name a model.");
    Ok(suited)
}

/// A pretrained model has no run.
fn kind_of(run: Option<&Run>) -> ModelKind {
    run.map_or(ModelKind::Tpt, |run| run.settings.model)
}

fn trainer_words(model: &str, run: Option<&Run>, given: Given) -> Result<Vec<String>> {
    let data = asks_for_other_data(&given).then(|| dataset(&given, &format!("--measured={model}"))).transpose()?;
    let (kind, is_synthetic) = (kind_of(run), run.is_some_and(|run| run.dataset.synthetic));
    let mut given = if kind == ModelKind::Parser { given } else { with_suites_and_pairs(given, is_synthetic)? };
    if given.has("corpus") && kind.generates_trees() {
        // So that no mistake waits for a parser's training.
        given.parse::<SearchFlags>()?.scoring(model, kind, Stop::default())?;
        given = parsers::with_one(&given)?;
    }
    evaluate_words(&given, data.as_deref(), model)
}

pub fn all(models: &[String], revision: &RevisionFlag, given: &Given) -> Result<()> {
    let named = models.iter().map(|model| named_by(model)).collect::<Result<Vec<_>>>()?.concat();
    let are_several = named != models[..1];
    let runs = Vec::from_iter(named.iter().map(|model| Run::read(model.as_ref()).ok()));
    let searches = |run: &Option<Run>| kind_of(run.as_ref()).generates_trees();
    let (of_search, any_searches) = (flags_of::<SearchFlags>(""), runs.iter().any(searches));
    for (model, run) in named.iter().zip(&runs) {
        // Each flag goes to the models that it suits.
        let own = given.without(|name| any_searches && !searches(run) && has(&of_search, name));
        let is_local = are_several && Path::new(model).exists();
        let mut words = trainer_words(&if is_local { model.clone() } else { revision.of(model) }, run.as_ref(), own)?;
        words.splice(1..1, are_several.then(|| "--among-others".to_owned()));
        trainer::show(&words, None)?;
    }
    Ok(())
}
