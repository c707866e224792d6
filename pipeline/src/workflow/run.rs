//! The steps of one run: its dataset, its training, and all its measures with the model loaded once.

use std::{
    fs::File,
    io::Write,
    path::{Path, PathBuf},
};

use anyhow::Result;
use espalier_cli::{
    console,
    trainer::{EvaluateFlags, HardwareFlags, ProbeFlags, Targeted, TrainFlags},
    wording::{self, Typed},
};
use espalier_formats::{
    dataset::Manifest,
    run::{MODELS_FOLDER, ModelKind, RUNS_FOLDER, Run, Stop},
};
use espalier_syntax::{transitions::Order, tree::Structure};
use log::{info, warn};

use super::{
    Outputs, encoder,
    given::{Given, flags_of, has},
    parsers, trainer,
};
use crate::prepare::{self, DataFolder};

#[derive(Clone, Copy, PartialEq, strum::Display)]
pub enum Status {
    #[strum(serialize = "to train")]
    ToTrain,
    #[strum(serialize = "to score")]
    ToScore,
    #[strum(serialize = "done")]
    Done,
}

/// Builds it, unless it is there. `purpose` is a flag of `prepare`.
pub fn dataset(given: &Given, purpose: &str) -> Result<PathBuf> {
    let given = given.without(|name| name == "language").or("tokenizer", given.get("init"));
    prepare::run(wording::parse(
        &[given.words::<prepare::Arguments>("preprocess-flags")?, vec![purpose.to_owned()]].concat(),
    )?)
}

/// Whether there are pairs, or a suite's table, for an encoding to be that of.
fn has_own_items(given: &Given) -> bool {
    given.has("pairs") || given.has("predict")
}

/// Whether a model is to be measured on another dataset than its own. An encoding alone is that of the items.
pub fn asks_for_other_data(given: &Given) -> bool {
    let of_data = flags_of::<prepare::Arguments>("");
    let is_neutral = |name| {
        ["data-folder", "threads", "size", "language"].contains(&name) || name == "encoding" && has_own_items(given)
    };
    given.flags.iter().any(|(name, _)| has(&of_data, name) && !is_neutral(name) || name == "preprocess-flags")
}

/// The trainer's command line, with its results in a folder of the outputs.
fn trainer_words<Step: clap::Args>(
    command: &str,
    given: &Given,
    results: &str,
    data: Option<&Path>,
) -> Result<Vec<String>> {
    let results = given.parse::<Outputs>()?.outputs.join(results);
    let mut words = vec![command.to_owned(), format!("--out-in={}", results.display())];
    words.extend(data.map(|data| format!("--data={}", data.display())));
    Ok([words, given.clone().or("nproc", [1]).words::<Step>(&format!("{command}-flags"))?].concat())
}

pub fn evaluate_words(given: &Given, data: Option<&Path>, model: &str) -> Result<Vec<String>> {
    let is_of_the_corpus = !has_own_items(given) || given.has("corpus");
    let given = given.without(|name| name == "encoding" && is_of_the_corpus).or("language", ["auto"]);
    let mut words = trainer_words::<EvaluateFlags>("evaluate", &given, MODELS_FOLDER, data)?;
    words.extend(data.map(|_| "--every-split").into_iter().chain(["--", model]).map(str::to_owned));
    Ok(words)
}

/// Adds those that are at hand, and checks them all, so that a fault does not wait for the end of training.
pub fn with_suites_and_pairs(given: Given, is_synthetic: bool) -> Result<Given> {
    let raw = given.parse::<DataFolder>()?.raw();
    let at_hand = |names: &[&str]| Vec::from_iter(names.iter().map(|name| raw.join(name)).filter(|path| path.exists()));
    // An encoding, a prediction or a region that was given is not that of the published sets.
    let given = given.without(|name| name == "encoding" && !has_own_items(&given));
    let mut suites = at_hand(&[if is_synthetic { "sample/syntaxgym" } else { "syntaxgym" }]);
    suites.retain(|_| !given.has("predict") && !given.has("regions"));
    let pairs = at_hand(if is_synthetic || given.has("encoding") { &[] } else { &["blimp", "clams", "jblimp"] });
    let given = given
        .or("syntaxgym", suites.iter().map(|path| path.display()))
        .or("pairs", pairs.iter().map(|path| path.display()));
    wording::parse::<EvaluateFlags>(&evaluate_words(&given, None, "")?[1..])?.targeted.read()?;
    if !given.has("syntaxgym") {
        let download =
            if given.make.is_some() { "make download CORPUS=syntaxgym" } else { "espalier download syntaxgym" };
        warn!(
            "there will be no SyntaxGym score. Run `{download}` to put the suites in {}/syntaxgym, or add --syntaxgym FOLDER to this command.",
            raw.display()
        );
    }
    Ok(given)
}

pub fn probe(model: &str, given: Given) -> Result<()> {
    let data = (asks_for_other_data(&given) || !Run::is_in(model.as_ref()))
        .then(|| dataset(&given, "--model=tpt"))
        .transpose()?;
    let words = trainer_words::<ProbeFlags>("probe", &given, MODELS_FOLDER, data.as_deref())?;
    trainer::show(&[words, vec!["--".to_owned(), model.to_owned()]].concat(), None)
}

/// A run whose flags are checked, and whose dataset is built.
#[derive(Clone)]
pub struct Plan {
    model: ModelKind,
    pub given: Given,
    pub dataset: PathBuf,
    /// Whether it is also scored on everything, as a plain Transformer.
    pub then_plain: bool,
    /// The command that the run records as its own.
    pub typed: Typed,
}

impl Plan {
    pub fn new(model: ModelKind, given: Given) -> Result<Self> {
        let is_parser = model == ModelKind::Parser;
        let given = if is_parser { encoder::with_an_encoder(given)? } else { given };
        let given = if model.generates_trees() { parsers::with_one_at_hand(&given)? } else { given };
        let inherited = || Run::read(given.get("init")?.as_ref()).ok()?.settings.order;
        let order = given.get("order").and_then(|order| order.parse().ok()).or_else(inherited);
        let order =
            order.into_iter().chain(model.orders().iter().copied()).find(|order| model.orders().contains(order));
        let given = given.or("structure", (order == Some(Order::ArcStandard)).then_some(Structure::Dependency));
        let plan = Self { model, given, dataset: ".".into(), then_plain: false, typed: wording::typed().clone() };
        wording::parse::<TrainFlags>(&plan.train_words()?[1..])?;
        let evaluation = wording::parse::<EvaluateFlags>(&plan.evaluate_words("")?[1..])?;
        evaluation.scoring("the model to train", model, Stop::default())?.check_limits(order)?;
        let dataset = dataset(&plan.given, &format!("--model={model}"))?;
        if is_parser {
            return Ok(Self { dataset, ..plan });
        }
        Ok(Self { given: with_suites_and_pairs(plan.given, Manifest::read(&dataset)?.synthetic)?, dataset, ..plan })
    }

    fn train_words(&self) -> Result<Vec<String>> {
        // Beside a language model, the encoder is that of the parser which proposes its trees.
        let given = self.given.without(|name| name == "encoder" && self.given.has("proposals"));
        let mut words = trainer_words::<TrainFlags>("train", &given, RUNS_FOLDER, Some(&self.dataset))?;
        words.insert(1, self.model.to_string());
        Ok(words)
    }

    /// A run that trains in bf16 is still scored in f32.
    fn evaluate_words(&self, run: &str) -> Result<Vec<String>> {
        let mut words = evaluate_words(&self.given.without(|name| name == "precision"), Some(&self.dataset), run)?;
        words.splice(1..1, self.then_plain.then(|| "--then-plain".to_owned()));
        Ok(words)
    }

    /// The trainer's messages go to `log`, or else to the console.
    pub fn status(&self, log: Option<&File>) -> Result<Status> {
        let Some(run) = self.finished_run(log)? else { return Ok(Status::ToTrain) };
        if parsers::is_wanted(&self.given)? {
            return Ok(Status::ToScore);
        }
        Ok(trainer::check(self.anywhere().evaluate_words(&run)?, log)?.map_or(Status::ToScore, |_| Status::Done))
    }

    /// What is done does not depend on the hardware, which a login node lacks.
    fn anywhere(&self) -> Self {
        let hardware = flags_of::<HardwareFlags>("");
        Self { given: self.given.without(|name| has(&hardware, name)).and("device", "cpu"), ..self.clone() }
    }

    /// Its folder, once it is trained.
    pub fn finished_run(&self, log: Option<&File>) -> Result<Option<String>> {
        trainer::check(self.anywhere().train_words()?, log)
    }

    /// Gives the run's folder.
    pub fn trained(&self, log: Option<&File>) -> Result<String> {
        trainer::ask(&self.train_words()?, &self.typed, log)
    }

    /// The suites and pairs that it is scored on.
    pub fn targeted(&self) -> Result<Targeted> {
        wording::parse::<EvaluateFlags>(&self.evaluate_words("")?[1..])?.targeted.read()
    }

    /// Gives the run's folder. Its scores become a message, which leaves standard output to what follows.
    pub fn trained_and_scored(&self) -> Result<String> {
        let run = self.trained(None)?;
        info!("{}", trainer::ask(&self.evaluate_words(&run)?, &self.typed, None)?);
        Ok(run)
    }

    pub fn carry_out(&self, log: Option<&File>) -> Result<()> {
        let plan = Self { given: parsers::with_one(&self.given)?, ..self.clone() };
        let run = plan.trained(log)?;
        trainer::show(&plan.evaluate_words(&run)?, log)?;
        log.map_or_else(|| console::print(&run), |mut log| Ok(writeln!(log, "{run}")?))
    }
}
