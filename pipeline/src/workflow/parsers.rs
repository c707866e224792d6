//! Finding a treebank's parser among the runs, and training one for proposals.

use std::path::PathBuf;

use anyhow::{Context, Result};
use espalier_cli::trainer::{HardwareFlags, SearchFlags};
use espalier_formats::{
    dataset::{Manifest, Split},
    run::{ModelKind, ParserScores, Run},
};
use espalier_io::{files, hash};
use espalier_syntax::tree::Structure;
use log::info;

use super::{
    Outputs, encoder,
    given::{Given, flags_of, has},
    run::Plan,
};

/// Of the parsers that have read this treebank's training files at least once, the one with the best dev score.
pub fn best_trained(given: &Given) -> Result<Option<PathBuf>> {
    let treebank = encoder::treebank(given, Structure::None)?;
    let contents =
        treebank.splits[&Split::Train].iter().map(|source| hash::of_file(&source.path)).collect::<Result<Vec<_>>>()?;
    let scored = |folder: PathBuf| {
        let run = Run::read(&folder).ok().filter(|run| run.settings.model == ModelKind::Parser)?;
        let (Manifest { sources, settings, .. }, sentences) =
            (run.dataset.open()?.manifest, run.dataset.train?.sentences);
        let is_its_own = contents
            .iter()
            .all(|own| sources.iter().any(|source| (source.split, &source.sha256) == (Split::Train, own)));
        let is_trained =
            settings.train_words.is_none() && run.finished.as_ref()?.steps * run.settings.batch_size >= sentences;
        let scores =
            ParserScores::of_run(&folder, &run, Split::Dev).filter(|_| is_its_own && is_trained)?.with_treebank_words;
        Some((scores.las.or(scores.bracket_f1)?, folder))
    };
    let runs = files::list(&given.parse::<Outputs>()?.outputs.join("runs")).unwrap_or_default();
    Ok(runs.into_iter().filter_map(scored).max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, folder)| folder))
}

/// Whether proposals are asked for, and no parser is named.
pub fn is_wanted(given: &Given) -> Result<bool> {
    Ok(given.parse::<SearchFlags>()?.proposals().is_some() && !given.has("parser"))
}

/// Adds the treebank's parser, if one is wanted and there is one.
pub fn with_one_at_hand(given: &Given) -> Result<Given> {
    let found = if is_wanted(given)? { best_trained(given)? } else { None };
    Ok(given.clone().or("parser", found.as_ref().map(|folder| folder.display())))
}

/// Likewise, and trains it if there is none. The flags of training are the language model's, so the parser gets none of them.
pub fn with_one(given: &Given) -> Result<Given> {
    let (given, hardware) = (with_one_at_hand(given)?, flags_of::<HardwareFlags>(""));
    if !is_wanted(&given)? {
        return Ok(given);
    }
    info!(
        "The proposals need a parser. None of this treebank's has a score on its whole dev split, so one is trained first. --parser RUN names another, and --proposals 0 does without."
    );
    let shared = ["corpus", "encoder", "encoding", "skip-invalid", "outputs", "data-folder"];
    let own = given.without(|name| !shared.contains(&name) && !has(&hardware, name));
    let parser = Plan::new(ModelKind::Parser, Given { expanded: Default::default(), ..own })
        .and_then(|plan| plan.trained_and_scored());
    Ok(given.and("parser", parser.context("cannot train a parser for the proposals")?))
}
