//! The dataset for a task: what was given, else what `preprocess` remembered, else the default.

use std::path::{self, Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use clap::Args;
use espalier_cli::values::choice;
use espalier_fetch::download::{self, Resource};
use espalier_formats::{
    dataset::{Manifest, Settings},
    run::{DatasetUsed, ModelClass, ModelKind, Run, Size},
};
use espalier_io::{
    files::{self, StagedFolder},
    moved,
};
use espalier_syntax::{
    transitions::Order,
    tree::{Labelling, Shape, Structure},
    treebank::{self, Format, sample},
};
use log::{info, warn};
use serde::{Deserialize, Serialize};

use crate::preprocess::{self, DEFAULT_BPE, Options};

const SAMPLE: &str = "sample";

#[derive(Args)]
pub struct DataFolder {
    /// The folder with raw/CORPUS and processed/NAME
    #[arg(long, default_value = "data", value_name = "FOLDER")]
    pub data_folder: PathBuf,
}

impl DataFolder {
    pub fn raw(&self) -> PathBuf {
        self.data_folder.join("raw")
    }

    pub fn remembers_distances(&self) -> bool {
        remembered(&self.data_folder).is_ok_and(|choices| choices.options.distances.file().is_some())
    }
}

#[derive(Args)]
pub struct Arguments {
    #[command(flatten)]
    folder: DataFolder,
    #[command(flatten)]
    choices: Choices,
    /// Plain text in place of the corpus: a folder or a file. Nothing remembered applies to it but the tokenizer
    #[arg(long, value_name = "PATH", conflicts_with_all = ["corpus", "remember"])]
    text: Option<PathBuf>,
    /// The text's dev split
    #[arg(long, value_name = "FILE", requires = "text")]
    dev_text: Option<PathBuf>,
    /// The model to train, which picks the default structure and tokenizer
    #[arg(long, default_value = "tpt", value_parser = choice::<ModelKind>())]
    model: ModelKind,
    /// The size of the model to train, which picks the default tokenizer
    #[arg(long, default_value = "small", value_parser = choice::<Size>())]
    size: Size,
    /// A model to measure. If it is a run's, its kind and its trees are the default
    #[arg(long, value_name = "MODEL")]
    measured: Option<PathBuf>,
    /// Remember the choices for later calls
    #[arg(long)]
    remember: bool,
    /// Use no remembered choice
    #[arg(long)]
    fresh: bool,
}

#[derive(Args, Clone, Default, Serialize, Deserialize)]
struct Choices {
    /// A name under raw/, a treebank to download, or a folder's path [default: sample]
    #[arg(long)]
    corpus: Option<PathBuf>,
    /// dependency, constituency, binary, none, or a conversion such as flat-pos [default: constituency for brackets, else dependency, or flat-pos for a model that generates phrases; for Pushdown flat-x; for it and TreeReg, binary on brackets]
    #[arg(long)]
    structure: Option<Structure>,
    /// A hub name, a folder, bpe:N or words [default: a trained BPE below base, gpt2 from base on, words for the RNNG]
    #[arg(long)]
    tokenizer: Option<String>,
    #[command(flatten)]
    options: Options,
}

impl Choices {
    fn or(self, remembered: Self) -> Self {
        let (given, earlier) = (self.options, remembered.options);
        Self {
            corpus: self.corpus.or(remembered.corpus),
            structure: self.structure.or(remembered.structure),
            tokenizer: self.tokenizer.or(remembered.tokenizer),
            options: Options {
                skip_invalid: given.skip_invalid.or(earlier.skip_invalid),
                min_words: given.min_words.or(earlier.min_words),
                max_words: given.max_words.or(earlier.max_words),
                conversion: given.conversion.or(earlier.conversion),
                distances: if given.distances.is_given() { given.distances.absolute() } else { earlier.distances },
                language: given.language.or(earlier.language),
                encoding: given.encoding.or(earlier.encoding),
                layout: given.layout.or(earlier.layout),
                dev_sentences: given.dev_sentences.or(earlier.dev_sentences),
                train_words: given.train_words.or(earlier.train_words),
                threads: given.threads,
            },
        }
    }
}

fn memory(data_folder: &Path) -> PathBuf {
    data_folder.join("processed/remembered.json")
}

fn remembered(data_folder: &Path) -> Result<Choices> {
    let memory = memory(data_folder);
    if !memory.exists() {
        return Ok(Choices::default());
    }
    let mut choices: Choices = files::read_json(&memory).context("run `make preprocess CORPUS=...` again")?;
    // In a project that was moved, it lies in the data folder or beside it.
    if let Some(corpus) = choices.corpus.as_mut().filter(|corpus| !corpus.exists()) {
        let has_moved = |place: &PathBuf| {
            place.is_dir()
                && (place.starts_with(data_folder.canonicalize().unwrap_or_default()) || is_elsewhere(corpus))
        };
        if let Some(found) = moved::places(corpus, data_folder, 2).into_iter().find(has_moved) {
            warn!(
                "{} is gone, so {} is taken for it. Give --corpus if that is another.",
                corpus.display(),
                found.display()
            );
            *corpus = found;
        }
    }
    Ok(choices)
}

/// Whether it was on another machine or disk. One that is gone from a folder that is still there was removed.
fn is_elsewhere(corpus: &Path) -> bool {
    corpus.parent().is_some_and(|parent| !parent.exists())
}

/// The datasets that were built from a corpus of this name, with their manifests.
fn built_from(corpus: &Path, processed: &Path) -> Vec<(PathBuf, Manifest)> {
    let folders = files::list(processed).unwrap_or_default().into_iter();
    let datasets = folders.filter_map(|folder| Manifest::read(&folder).ok().map(|manifest| (folder, manifest)));
    datasets.filter(|(_, manifest)| corpus.ends_with(&manifest.corpus)).collect()
}

/// The one dataset that has these settings, for a corpus that has not come along.
fn built_already(corpus: &Path, processed: &Path, settings: &Settings) -> Result<PathBuf> {
    let shaping = |it: &Settings| {
        let lengths = (it.min_words, it.max_words, it.train_words);
        let distances = it.own_distances.as_ref().map(|own| (own.source, own.sha256.clone()));
        (it.structure, it.conversion, it.for_parser, it.tokenizer.clone(), lengths, it.encoding, distances)
    };
    let mut alike = built_from(corpus, processed);
    alike.retain(|(_, manifest)| shaping(&manifest.settings) == shaping(settings));
    let [(dataset, _)] = &alike[..] else {
        bail!(
            "the corpus {} is not here, and {} has {} datasets of it with these settings, where one would do. Bring it, and give --corpus its folder.",
            corpus.display(),
            processed.display(),
            alike.len()
        )
    };
    warn!("the corpus is not here, so its dataset {} is taken as it is.", dataset.display());
    Ok(dataset.clone())
}

/// The folder of this corpus, or else of the remembered one.
pub fn corpus_in(data_folder: &Path, given: Option<PathBuf>) -> Result<PathBuf> {
    let corpus = if given.is_some() { given } else { remembered(data_folder)?.corpus };
    corpus_folder(corpus.as_deref().unwrap_or(Path::new(SAMPLE)), &data_folder.join("raw"))
}

fn corpus_folder(corpus: &Path, raw: &Path) -> Result<PathBuf> {
    let named = raw.join(corpus);
    if corpus == Path::new(SAMPLE)
        && let Some(staged) = StagedFolder::if_vacant(&named)?
    {
        sample::write(staged.path())?;
        staged.commit()?;
    }
    let is_name = corpus.components().count() == 1 && corpus.file_name().is_some();
    let folder = if is_name && !files::is_vacant(&named) { named } else { corpus.to_owned() };
    if !folder.exists()
        && let Some(treebank) = Resource::named(&corpus.to_string_lossy()).ok().filter(Resource::is_treebank)
    {
        return download::provide(&treebank, raw);
    }
    ensure!(
        folder.exists(),
        "there is no corpus {}. Give --corpus a treebank's folder, its name under {}, or gum or a UD name such as UD_English-EWT to download.",
        corpus.display(),
        raw.display()
    );
    Ok(folder)
}

pub fn run(arguments: Arguments) -> Result<PathBuf> {
    let Arguments {
        folder: DataFolder { data_folder },
        choices: given,
        text,
        dev_text,
        model,
        size,
        measured,
        remember,
        fresh,
    } = arguments;
    let measured = measured.filter(|model| Run::is_in(model)).map(|folder| Run::read(&folder)).transpose()?;
    let gives_trees = |Run { settings, .. }: &Run| {
        settings.model != ModelKind::Tpt || settings.treereg.is_some() && settings.scaffolding.is_none()
    };
    let of_trees = measured.filter(|run| gives_trees(run) && text.is_none());
    let model = of_trees.as_ref().map_or(model, |run| run.settings.model);
    let order = of_trees.as_ref().map_or(model.orders().first().copied(), |run| run.settings.order);
    ensure!(
        text.is_none() || model.class() == ModelClass::Words,
        "{model} learns from trees, and plain text has none. Give --corpus a treebank in place of --text, or use `make train-tpt`."
    );
    let (raw, processed) = (data_folder.join("raw"), data_folder.join("processed"));
    // Preprocessing a corpus starts afresh, so that no choice made for another lingers.
    let mut remembered =
        if fresh || remember && given.corpus.is_some() { Choices::default() } else { remembered(&data_folder)? };
    let corpus = given.corpus.as_deref().or(remembered.corpus.as_deref()).unwrap_or(Path::new(SAMPLE));
    let is_absent = given.corpus.is_none() && corpus.is_absolute() && is_elsewhere(corpus) && text.is_none();
    let folder = match &text {
        Some(text) if !text.exists() => bail!("there is no text {}. Give --text a file or a folder.", text.display()),
        Some(text) => text.clone(),
        None if is_absent => corpus.to_owned(),
        None => corpus_folder(corpus, &raw)?,
    };
    if remembered.corpus.as_ref().is_some_and(|earlier| earlier.canonicalize().ok() != folder.canonicalize().ok()) {
        remembered.options = Options::default();
    }
    let formats = match &text {
        Some(_) => vec![Format::Text],
        None if is_absent => {
            let built = built_from(&folder, &processed);
            let is_built =
                |format: &Format| built.iter().any(|(_, manifest)| manifest.word_splitting == format.word_splitting());
            let formats = Vec::from_iter([Format::Conllu, Format::Brackets, Format::Text].into_iter().filter(is_built));
            if formats.is_empty() { vec![Format::Conllu] } else { formats }
        }
        None => treebank::formats_in(&folder)?,
    };
    ensure!(
        order != Some(Order::ArcStandard) || formats.contains(&Format::Conllu),
        "{} learns dependency trees, and {} has no CoNLL-U. Give another --corpus, or parse this one's words with `make annotate`.",
        model.title(),
        folder.display()
    );
    let for_parser = model == ModelKind::Parser;
    // What was chosen for a language model does not suit a parser.
    if for_parser {
        (remembered.structure, remembered.tokenizer, remembered.options.train_words) = (None, None, None);
    }
    if let Some(DatasetUsed { structure, conversion, tokenizer, .. }) = of_trees.map(|run| run.dataset) {
        remembered.tokenizer = if for_parser { Some(tokenizer) } else { remembered.tokenizer };
        remembered.structure = Some(structure);
        remembered.options.conversion = conversion.into();
    }
    if let (ModelKind::Rnng, None, Some(tokenizer)) =
        (model, &given.tokenizer, remembered.tokenizer.as_ref().filter(|&it| it != "words"))
    {
        warn!(
            "the RNNG gets the tokenizer {tokenizer}, which `make preprocess` remembered. --tokenizer words gives its usual one."
        );
    }
    remembered.structure.take_if(|structure| {
        structure.format().is_some_and(|format| !formats.contains(&format))
            || order.is_some_and(|order| !order.can_spell(*structure))
            || model == ModelKind::Treereg && *structure == Structure::None
    });
    let is_of_binary_trees = matches!(model, ModelKind::Treereg | ModelKind::Pushdown);
    let structure = given.structure.or(remembered.structure).unwrap_or(match formats[0] {
        _ if order == Some(Order::ArcStandard) => Structure::Dependency,
        _ if is_of_binary_trees && formats.contains(&Format::Brackets) => Structure::Binary,
        Format::Conllu if model == ModelKind::Pushdown => Structure::Converted(Shape::Flat, Labelling::X),
        Format::Conllu if model.generates_trees() => Structure::Converted(Shape::Flat, Labelling::Pos),
        format => Structure::native(format),
    });
    if !structure.is_converted() {
        remembered.options.conversion = Default::default();
    }

    if let Some((source, _)) = given.options.distances.file().filter(|_| model != ModelKind::Tpt) {
        bail!("only tree planting reads distances, and {} has none. Leave out --{source}.", model.title());
    }
    if model != ModelKind::Tpt || structure == Structure::None {
        remembered.options.distances = Default::default();
    }
    if let Some((source, file)) = remembered.options.distances.file().filter(|_| !given.options.distances.is_given()) {
        let said = format!(
            "the distances are those of {}, which `make preprocess` remembered. --{source} none gives the tree's.",
            file.display()
        );
        // An experiment names its corpus, and shows only warnings.
        if given.corpus.is_some() { warn!("{said}") } else { info!("As before, {said}") }
    }

    let choices = Choices { corpus: Some(path::absolute(&folder)?), ..given.or(remembered) };
    let tokenizer = choices.tokenizer.as_deref().unwrap_or(match (model, size) {
        (ModelKind::Rnng, _) => "words",
        (ModelKind::Parser, _) if choices.tokenizer.is_none() => bail!("give the parser's encoder as --tokenizer."),
        (_, Size::Small | Size::SmallPlus | Size::Medium) => DEFAULT_BPE,
        (_, Size::Base | Size::Large) => "gpt2",
    });
    info!("Using the corpus {}, the structure {structure} and the tokenizer {tokenizer}.", folder.display());
    if is_absent {
        let settings = Settings { for_parser, ..choices.options.settings(structure, tokenizer.to_owned())? };
        return built_already(&folder, &processed, &settings);
    }
    let file = text.filter(|text| text.is_file());
    let dataset = preprocess::run(preprocess::Arguments {
        folder: file.is_none().then_some(folder),
        train: Vec::from_iter(file),
        dev: Vec::from_iter(dev_text),
        test: Vec::new(),
        structure,
        tokenizer: tokenizer.parse().map_err(|advice| anyhow!("cannot use the tokenizer {tokenizer}: {advice}"))?,
        out: None,
        out_in: Some(processed),
        for_parser,
        options: choices.options.clone(),
    })?;
    if remember {
        files::write_json(&memory(&data_folder), &choices)?;
    }
    Ok(dataset)
}
