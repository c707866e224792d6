//! A parser's encoder, and the task `annotate`: from a treebank and raw text to a corpus.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::Args;
use espalier_cli::{
    console,
    trainer::{AnnotateFlags, HardwareFlags, TrainFlags},
    wording,
};
use espalier_formats::{
    dataset::{Manifest, Split},
    run::{DeviceChoice, ModelKind, ParserScores, Run},
};
use espalier_io::files;
use espalier_syntax::{language, tree::Structure, treebank::Treebank};
use log::info;

use super::{
    Outputs,
    given::{Given, flags_of, has},
    run::Plan,
    trainer,
};
use crate::{
    prepare::{self, DataFolder},
    preprocess::{Options, ud_language},
};

#[derive(Args)]
pub struct NameFlag {
    /// Write the corpus DATA/raw/NAME, which --corpus can then name
    #[arg(long, value_name = "NAME")]
    name: Option<String>,
}

fn is_english(given: &Given) -> Result<bool> {
    const TELLING_SENTENCES: usize = 300;
    let folder = prepare::corpus_in(&given.parse::<DataFolder>()?.data_folder, given.get("corpus").map(PathBuf::from))?;
    let encoding = given.without(|name| name != "encoding").parse::<Options>()?.encoding.unwrap_or_default();
    // Building the dataset gives its messages and faults again.
    let find = || Treebank::find(Some(&folder), [].into(), Structure::None, encoding, || Ok(Default::default()));
    let train = &console::captured(find).0?.splits[&Split::Train];
    let blocks =
        train.iter().flat_map(|source| source.blocks()).flatten().map_while(Result::ok).take(TELLING_SENTENCES);
    let trees = Vec::from_iter(blocks.flat_map(|block| block.parse()).map(|sentence| sentence.tree));
    let language = ud_language(&train[0]).or_else(|| language::guessed(trees.iter().flat_map(|tree| tree.words())));
    Ok(language.as_deref() == Some("en"))
}

/// The encoder is the dataset's tokenizer too. A CPU gets a small one, since a base-size one has eight times the work.
pub fn with_an_encoder(given: Given) -> Result<Given> {
    ensure!(!given.has("tokenizer"), "a parser has its encoder's tokenizer. Give --encoder in place of --tokenizer.");
    ensure!(!given.has("init"), "a parser starts from a pretrained encoder. Give --encoder in place of --init.");
    let has_a_gpu = match given.parse::<HardwareFlags>()?.device {
        DeviceChoice::Auto => espalier_libtorch::nvidia_gpu_present(),
        device => device != DeviceChoice::Cpu,
    };
    let encoder = match given.get("encoder") {
        Some(encoder) => encoder,
        None => match (is_english(&given)?, has_a_gpu) {
            (true, false) => "sentence-transformers/all-MiniLM-L6-v2",
            (false, false) => "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
            (true, true) => "FacebookAI/roberta-base",
            (false, true) => "FacebookAI/xlm-roberta-base",
        },
    };
    let encoder = given.parse::<espalier_cli::trainer::RevisionFlag>()?.of(encoder);
    Ok(given.without(|name| ["encoder", "revision"].contains(&name)).and("encoder", &encoder).and("tokenizer", encoder))
}

/// Of those that learnt the same trees as this dataset has, the one with the best dev score.
fn best_trained(runs: &Path, manifest: &Manifest) -> Option<PathBuf> {
    let words = &manifest.splits.get(&Split::Train)?.words_hash;
    let scored = |folder: PathBuf| {
        let run = Run::read(&folder).ok().filter(|run| {
            (run.settings.model, run.dataset.structure) == (ModelKind::Parser, manifest.settings.structure)
                && (&run.dataset.corpus, run.dataset.words_hashes.get(&Split::Train)) == (&manifest.corpus, Some(words))
        })?;
        let scores = ParserScores::of_run(&folder, &run, Split::Dev)?.with_treebank_words;
        Some((scores.las.or(scores.bracket_f1)?, folder))
    };
    files::list(runs).ok()?.into_iter().filter_map(scored).max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, folder)| folder)
}

fn shapes_training(name: &str) -> bool {
    has(&flags_of::<TrainFlags>(""), name) && !has(&flags_of::<HardwareFlags>(""), name) || name == "train-flags"
}

fn trained(given: &Given) -> Result<String> {
    let of_the_text = ["text", "layout", "encoding", "pre-split"];
    let plan = Plan::new(ModelKind::Parser, given.without(|name| of_the_text.contains(&name)))?;
    let earlier = best_trained(&given.parse::<Outputs>()?.outputs.join("runs"), &Manifest::read(&plan.dataset)?);
    match earlier.filter(|_| !given.flags.iter().any(|(name, _)| shapes_training(name))) {
        Some(folder) => Ok(folder.display().to_string()),
        None => plan.trained_and_scored(|summary| info!("{summary}")),
    }
}

/// It ends by becoming the trainer, which may read standard input.
pub fn annotate(parser: Option<&str>, paths: &[PathBuf], given: &Given) -> Result<()> {
    let of_training = given.flags.iter().map(|(name, _)| name).find(|name| shapes_training(name) || *name == "corpus");
    if let Some((parser, flag)) = parser.zip(of_training) {
        anyhow::bail!("{parser} is trained already. Leave out --{flag}, or the parser.");
    }
    ensure!(
        parser.is_some() || given.has("corpus"),
        "name a parser's run folder, or with --corpus a treebank to train one on."
    );
    let (name, mut words) =
        (given.parse::<NameFlag>()?.name, given.clone().or("nproc", [1]).words::<AnnotateFlags>("")?);
    ensure!(
        name.as_deref().is_none_or(|name| Path::new(name).file_name() == Some(name.as_ref()) && !given.has("out")),
        "--name is that of one folder in the data folder's raw/, in place of --out. Give a name such as mine."
    );
    let named = name.map(|name| given.parse::<DataFolder>().map(|data| data.raw().join(name))).transpose()?;
    words.extend(named.or(given.get("out").map(PathBuf::from)).map(|out| format!("--out={}", out.display())));
    let texts = Vec::from_iter(paths.iter().cloned().chain(given.get("text").map(PathBuf::from)));
    if let Some(absent) = texts.iter().find(|text| !text.exists() && *text != "-") {
        anyhow::bail!("there is no text {}. Give a file or a folder.", absent.display());
    }
    let with = |parser: &str| -> Result<Vec<String>> {
        let texts =
            texts.iter().map(|text| text.to_str().map(str::to_owned).context("a text's path is not UTF-8. Rename it."));
        words.iter().cloned().chain(["--".to_owned(), parser.to_owned()]).map(Ok).chain(texts).collect()
    };
    // A mistake in the flags must not wait for the end of training.
    wording::parse::<AnnotateFlags>(&with("PARSER")?)?;
    let parser = parser.map_or_else(|| trained(given), |parser| Ok(parser.to_owned()))?;
    trainer::become_it(&[vec!["annotate".to_owned()], with(&parser)?].concat())
}
