//! The dataset for one of make's targets: what was given, else what `make preprocess` remembered, else the default.

use std::path::{self, Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use clap::Args;
use espalier_corpus::{
    files::{self, StagedFolder},
    run::{ModelKind, Size},
    tree::{Labelling, Shape, Structure},
    treebank::{self, Format, sample},
};
use serde::{Deserialize, Serialize};

use crate::{
    download::{self, Resource},
    preprocess::{self, DEFAULT_BPE, Options},
};

const SAMPLE: &str = "sample";

#[derive(Args)]
pub struct Arguments {
    /// The folder with raw/CORPUS and processed/NAME
    #[arg(long, default_value = "data", value_name = "FOLDER")]
    data_folder: PathBuf,
    #[command(flatten)]
    choices: Choices,
    /// Plain text in place of the corpus: a folder or a file. Nothing remembered applies to it but the tokenizer
    #[arg(long, value_name = "PATH", conflicts_with_all = ["corpus", "remember"])]
    text: Option<PathBuf>,
    /// The text's dev split
    #[arg(long, value_name = "FILE", requires = "text")]
    dev_text: Option<PathBuf>,
    /// The model to train, which picks the default structure and tokenizer
    #[arg(long, default_value = "tpt")]
    model: ModelKind,
    /// The size of the model to train, which picks the default tokenizer
    #[arg(long, default_value = "small")]
    size: Size,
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
    /// As for preprocess [default: constituency for brackets, else dependency, or flat-pos for a model that generates trees]
    #[arg(long)]
    structure: Option<Structure>,
    /// As for preprocess [default: a trained BPE at small, gpt2 at base, words for the RNNG]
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
                language: given.language.or(earlier.language),
                encoding: given.encoding.or(earlier.encoding),
                layout: given.layout.or(earlier.layout),
                dev_sentences: given.dev_sentences.or(earlier.dev_sentences),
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
    if memory.exists() {
        files::read_json(&memory).context("run `make preprocess CORPUS=...` again")
    } else {
        Ok(Choices::default())
    }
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
        "there is no corpus {}. Give CORPUS= a treebank's folder, its name under {}, or gum or a UD name such as UD_English-EWT to download.",
        corpus.display(),
        raw.display()
    );
    Ok(folder)
}

pub fn run(arguments: Arguments) -> Result<PathBuf> {
    let Arguments { data_folder, choices: given, text, dev_text, model, size, remember, fresh } = arguments;
    ensure!(
        text.is_none() || !model.generates_trees(),
        "{model} learns from trees, and plain text has none. Give CORPUS= a treebank in place of TEXT, or use `make train-tpt`."
    );
    let (raw, processed) = (data_folder.join("raw"), data_folder.join("processed"));
    // Preprocessing a corpus starts afresh, so that no choice made for another lingers.
    let mut remembered =
        if fresh || remember && given.corpus.is_some() { Choices::default() } else { remembered(&data_folder)? };
    let corpus = given.corpus.as_deref().or(remembered.corpus.as_deref()).unwrap_or(Path::new(SAMPLE));
    let folder = match &text {
        Some(text) if !text.exists() => bail!("there is no text {}. Give TEXT= a file or a folder.", text.display()),
        Some(text) => text.clone(),
        None => corpus_folder(corpus, &raw)?,
    };
    if remembered.corpus.as_ref().is_some_and(|earlier| earlier.canonicalize().ok() != folder.canonicalize().ok()) {
        remembered.options = Options::default();
    }
    let formats = if text.is_some() { vec![Format::Text] } else { treebank::formats_in(&folder)? };
    remembered.structure.take_if(|structure| {
        structure.format().is_some_and(|format| !formats.contains(&format))
            || model.generates_trees() && !structure.has_phrases()
    });
    let structure = given.structure.or(remembered.structure).unwrap_or(match formats[0] {
        Format::Conllu if model.generates_trees() => Structure::Converted(Shape::Flat, Labelling::Pos),
        format => Structure::native(format),
    });
    if !structure.is_converted() {
        remembered.options.conversion = Default::default();
    }

    let choices = Choices { corpus: Some(path::absolute(&folder)?), ..given.or(remembered) };
    let tokenizer = choices.tokenizer.as_deref().unwrap_or(match (model, size) {
        (ModelKind::Rnng, _) => "words",
        (_, Size::Small) => DEFAULT_BPE,
        (_, Size::Base) => "gpt2",
    });
    eprintln!("Using the corpus {}, the structure {structure} and the tokenizer {tokenizer}.", folder.display());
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
        options: choices.options.clone(),
    })?;
    if remember {
        files::write_json(&memory(&data_folder), &choices)?;
    }
    Ok(dataset)
}
