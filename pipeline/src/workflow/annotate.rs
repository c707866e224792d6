//! The task `annotate`: from a treebank and raw text to a corpus.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use clap::{Arg, Args};
use espalier_cli::{
    console,
    trainer::{
        AnnotateFlags, ContextFlags, DesignFlags, HardwareFlags, PlantingFlags, ScaffoldFlags, TrainFlags, TreeFormat,
    },
    wording,
};
use espalier_formats::{
    dataset::Manifest,
    run::{ModelKind, Run},
};
use espalier_io::files;
use espalier_syntax::{
    tree::Structure,
    treebank::{self, Layout, Plain, Provenance},
};

use super::{
    given::{Given, flags_of, has},
    parsers::best_trained,
    run::{Plan, Status},
    trainer,
};
use crate::{
    conversion_flags::ConversionFlags,
    prepare::{self, DataFolder},
};

pub const OF_THE_TEXT: [&str; 4] = ["text", "layout", "encoding", "pre-split"];
/// Flags of training and of its data that mean nothing to a parser.
pub const UNSUITED: [&str; 13] = [
    "distances-from",
    "edge-weights",
    "composition",
    "dev-text",
    "size",
    "preset",
    "init",
    "order",
    "tokenizer",
    "optimizer",
    "muon-lr",
    "embedding-lr",
    "cuda-graphs",
];

#[derive(Args)]
struct NameFlag {
    /// Write the corpus DATA/raw/NAME, which --corpus can then name
    #[arg(long, value_name = "NAME")]
    name: Option<String>,
}

/// Its own, and those of `others` that are not for language models alone.
pub fn flags(mut others: Vec<Arg>) -> Vec<Arg> {
    const HEADING: &str = "Annotating";
    let out = Arg::new("out")
        .long("out")
        .value_name("FOLDER")
        .help("Write a corpus into this folder, and not to standard output");
    let groups = [
        flags_of::<PlantingFlags>,
        flags_of::<DesignFlags>,
        flags_of::<ScaffoldFlags>,
        flags_of::<ContextFlags>,
        flags_of::<ConversionFlags>,
    ];
    let of_language_models = groups.map(|flags| flags("")).concat();
    others.retain(|flag| !has(&of_language_models, flag.get_long().unwrap_or_default()));
    [flags_of::<NameFlag>(HEADING), vec![out.help_heading(HEADING)], flags_of::<AnnotateFlags>(HEADING), others]
        .concat()
}

fn shapes_a_parser(name: &str) -> bool {
    let is_of_a_step = has(&flags_of::<TrainFlags>(""), name)
        || has(&flags_of::<prepare::Arguments>(""), name)
        || name.ends_with("-flags");
    is_of_a_step
        && !has(&flags_of::<HardwareFlags>(""), name)
        && !OF_THE_TEXT.contains(&name)
        && !["data-folder", "name"].contains(&name)
}

/// So that no mistake waits for the end of training.
fn check_before_training(flags: &AnnotateFlags, plan: &Plan) -> Result<()> {
    let Manifest { corpus, settings, train_labels, .. } = Manifest::read(&plan.dataset)?;
    let wanted = flags.format.or(flags.projective.filter(|&is_on| is_on).map(|_| TreeFormat::Conllu));
    let has = |format| {
        if format == TreeFormat::Conllu { settings.structure == Structure::Dependency } else { train_labels > 0 }
    };
    if let Some(format) = wanted.filter(|&format| !has(format)) {
        bail!("{corpus} has no {format} to learn from. Give another --corpus, or leave out --format and --projective.");
    }
    if let Some(out) = flags.out.as_ref().filter(|out| !files::is_vacant(out))
        && (Provenance::read(out)?.is_none() || plan.status(Some(&tempfile::tempfile()?))? == Status::ToTrain)
    {
        return Err(Provenance::in_the_way(out));
    }
    if flags.files.iter().all(|file| file == "-") {
        return Ok(());
    }
    let plain = Plain {
        layout: flags.layout.or(flags.pre_split.then_some(Layout::Lines)),
        keeps_paragraphs: true,
        ..Plain::default()
    };
    let texts = console::captured(|| treebank::texts(&flags.files, flags.encoding, plain, false)).0?;
    texts.iter().try_for_each(|(_, text)| text.blocks()?.try_for_each(|paragraph| paragraph.map(drop)))
}

fn trained(flags: &AnnotateFlags, given: &Given) -> Result<String> {
    let given = given.without(|name| OF_THE_TEXT.contains(&name) || name == "name");
    if !given.flags.iter().any(|(name, _)| shapes_a_parser(name) && name != "corpus")
        && let Some(folder) = best_trained(&given)?
    {
        return Ok(folder.display().to_string());
    }
    let plan = Plan::new(ModelKind::Parser, given)?;
    check_before_training(flags, &plan)?;
    plan.trained_and_scored()
}

/// It ends by becoming the trainer, which may read standard input.
pub fn run(parser: Option<&str>, paths: &[PathBuf], given: &Given) -> Result<()> {
    trainer::become_it(true, trainer_words(parser, paths, given)?)
}

/// It trains the parser if need be.
pub fn trainer_words(parser: Option<&str>, paths: &[PathBuf], given: &Given) -> Result<Vec<String>> {
    if let Some((parser, (flag, _))) = parser.zip(given.flags.iter().find(|(name, _)| shapes_a_parser(name))) {
        ensure!(Run::is_in(parser.as_ref()), "{parser} is no parser. To train one, give the text as --text.");
        bail!("{parser} is trained already. Leave out --{flag}, or the parser.");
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
        bail!("there is no text {}. Give a file or a folder.", absent.display());
    }
    let with = |parser: &str| -> Result<Vec<String>> {
        let texts =
            texts.iter().map(|text| text.to_str().map(str::to_owned).context("a text's path is not UTF-8. Rename it."));
        words.iter().cloned().chain(["--".to_owned(), parser.to_owned()]).map(Ok).chain(texts).collect()
    };
    let flags = wording::parse(&with("PARSER")?)?;
    let parser = parser.map_or_else(|| trained(&flags, given), |parser| Ok(parser.to_owned()))?;
    Ok([vec!["annotate".to_owned()], with(&parser)?].concat())
}
