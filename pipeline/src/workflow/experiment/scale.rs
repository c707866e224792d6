//! The study of scale: parse a text, choose a planting on a small part of it, and train on larger parts.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use espalier_cli::{console, trainer::HardwareFlags, wording};
use espalier_formats::dataset::{Manifest, Split};
use espalier_io::hash;
use espalier_report::Candidate;
use espalier_syntax::treebank;
use log::info;

use super::{estimate, study::Study};
use crate::{
    prepare::DataFolder,
    workflow::{
        Outputs,
        annotate::{self, OF_THE_TEXT},
        given::{Given, flags_of, has},
        parsers, trainer,
    },
};

fn name_of(path: &Path) -> String {
    let name =
        path.canonicalize().unwrap_or(path.to_owned()).file_name().unwrap_or_default().to_string_lossy().into_owned();
    name.split('.').next().unwrap_or_default().to_owned()
}

/// Published sets that lie beside the treebank serve, where the user has named and downloaded none.
fn with_sets_beside(treebank: &Path, mut given: Given) -> Result<Given> {
    let raw = given.parse::<DataFolder>()?.raw();
    for (flag, name) in [("syntaxgym", "syntaxgym"), ("pairs", "blimp")] {
        let beside = treebank.with_file_name(name);
        given = given.or(flag, (beside.is_dir() && !raw.join(name).exists()).then_some(beside.display()));
    }
    Ok(given)
}

/// Also gives the treebank, and the flags of `annotate` if there is a text to parse.
fn study(given: &Given) -> Result<(Study, PathBuf, Option<Given>)> {
    ensure!(
        given.has("corpus"),
        "name a treebank with --corpus, such as gum. With --text, a parser learns from it and parses that text."
    );
    ensure!(
        !parsers::is_wanted(given)?,
        "the study's proposals need a --parser. Run `make train-parser` on the treebank, and give its run folder."
    );
    let treebank = super::corpora(given)?.remove(0);
    let name = given.get("text").map(|text| format!("{}-{}", name_of(text.as_ref()), name_of(&treebank)));
    let of_text = given
        .flags
        .iter()
        .map(|(name, _)| name)
        .find(|name| OF_THE_TEXT.contains(&name.as_str()) || *name == "encoder");
    if let Some(flag) = of_text.filter(|_| name.is_none()) {
        anyhow::bail!("--{flag} is for the text that the study parses. Give --text too, or leave it out.");
    }
    let corpus = name
        .as_ref()
        .map_or(Ok(treebank.clone()), |name| given.parse::<DataFolder>().map(|data| data.raw().join(name)))?;
    let study = Study::new(corpus, &treebank::formats_in(&treebank)?, &with_sets_beside(&treebank, given.clone())?)?;
    let hardware = flags_of::<HardwareFlags>("");
    let is_of_parsing = |name: &str| {
        OF_THE_TEXT.contains(&name)
            || has(&hardware, name)
            || ["corpus", "encoder", "outputs", "data-folder"].contains(&name)
    };
    Ok((study, treebank, name.map(|name| given.without(|name| !is_of_parsing(name)).and("name", name))))
}

pub fn list(given: &Given, hardware: &[Given]) -> Result<()> {
    let (study, treebank, parsing) = study(given)?;
    let rest = study.rest(&study.placeholder(), "CHOSEN");
    let jobs = Vec::from_iter(study.tuning().into_iter().chain(rest));
    let none = given.without(|_| true);
    parsing.iter().try_for_each(|flags| {
        console::print(format!("{} annotate{flags}", given.make.as_deref().unwrap_or("espalier")))
    })?;
    for job in &jobs {
        let waits = job.own.flags.iter().any(|(_, value)| value == "CHOSEN");
        let line = job.shell_line(if let [only] = hardware { only } else { &none });
        console::print(if waits { format!("# {line}") } else { line })?;
    }
    info!("{} runs. Those after a # take the planting that the first {} choose.", jobs.len(), study.tuning().len());
    estimate::tell(&jobs, &treebank, given.get("text").map(Path::new), hardware)
}

/// So that no lack shows only after hours of training. Gives the hashes of the sets of pairs.
fn check(study: &Study) -> Result<Vec<String>> {
    let plan = study.first_job(&study.baseline).plan().0?;
    let words = Manifest::read(&plan.dataset)?.splits[&Split::Train].words;
    ensure!(
        study.parts.len() == 1 || study.parts[0].to <= Some(words + words / 10),
        "{} has only {words} words to train on, and the smallest part is to have {}. Give --words smaller sizes, or all.",
        study.corpus.display(),
        study.parts[0]
    );
    let sets = plan.targeted()?.sets;
    ensure!(
        !sets.is_empty(),
        "the study chooses its planting on minimal pairs. Run `make download CORPUS=blimp`, or give --pairs FOLDER."
    );
    sets.iter().map(hash::of_value).collect()
}

pub fn run(given: &Given, hardware: &Given, report: impl Fn() -> Result<()>) -> Result<()> {
    let (study, _, parsing) = study(given)?;
    if let Some(flags) = parsing {
        let words = annotate::trainer_words(None, &[], &flags.or("device", hardware.get("device")))?;
        trainer::ask(&words, wording::typed(), None)?;
    }
    let pairs = check(&study)?;
    super::carry_out(&study.tuning(), given, || Ok(()))?;

    let variants = Vec::from_iter(study.candidates());
    let candidate = |variant| {
        let run = study.first_job(variant).plan().0?.finished_run(Some(&tempfile::tempfile()?))?;
        Ok(Candidate {
            run: run.context("a run has gone. Give the same command again")?.into(),
            is_only_tried: study.trials.contains(variant),
        })
    };
    let candidates = variants.iter().copied().map(candidate).collect::<Result<Vec<_>>>()?;
    let best = espalier_report::choose(&given.parse::<Outputs>()?.outputs, &candidates, pairs)?;
    info!("Dev perplexity and half of the pairs choose {}.", study.first_job(variants[best]));
    super::carry_out(&study.rest(variants[best], &candidates[best].run.to_string_lossy()), given, report)
}
