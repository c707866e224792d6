//! From a treebank or plain text to a dataset.

mod checks;
mod chunks;
mod counts;
mod edge_weights;
mod held_out;
mod own_distances;
mod part;
mod phrases;
mod rows;
mod skips;
mod split;
mod vocabulary;

use std::{
    collections::BTreeMap,
    num::NonZeroUsize,
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Result, ensure};
use clap::{ArgGroup, Args};
use espalier_cli::values::{Switch, choice};
use espalier_fetch::hub;
use espalier_formats::{
    dataset::{Dataset, Manifest, Settings, SourceFile, Split, WordRange},
    tokenize::{Tokenizer, TokenizerSpec},
};
use espalier_io::{
    checksums::Checksums,
    encoding::Encoding,
    files::{self, StagedFolder},
    hash,
};
use espalier_syntax::{
    splitting::Splitting,
    tree::Structure,
    treebank::{Format, Layout, Plain, Provenance, Source, Treebank},
};
use log::{info, warn};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::conversion_flags::ConversionFlags;
use own_distances::{DistanceFlags, Distances};
use part::Part;
use phrases::Phrases;
use rows::Additions;

pub const DEFAULT_BPE: &str = "bpe:8192";

#[derive(Args)]
#[command(group(ArgGroup::new("input").args(["folder", "train"]).required(true).multiple(true)))]
#[command(group(ArgGroup::new("output").args(["out", "out_in"]).required(true)))]
pub struct Arguments {
    /// A treebank or plain text, whose files have train, dev or test in their paths
    pub folder: Option<PathBuf>,
    /// The train split's files
    #[arg(long, num_args = 1.., value_name = "FILE")]
    pub train: Vec<PathBuf>,
    /// The dev split's files
    #[arg(long, num_args = 1.., value_name = "FILE")]
    pub dev: Vec<PathBuf>,
    /// The test split's files
    #[arg(long, num_args = 1.., value_name = "FILE")]
    pub test: Vec<PathBuf>,
    /// dependency, constituency, binary, none, or a conversion: flat, left or right with -x, -pos or -dep
    #[arg(long)]
    pub structure: Structure,
    /// gpt2 or another hub name, a folder or tokenizer.json, bpe:N to train one of N tokens, or words
    #[arg(long)]
    pub tokenizer: TokenizerSpec,
    /// The dataset's folder
    #[arg(long, value_name = "DATASET")]
    pub out: Option<PathBuf>,
    /// Put the dataset in this folder, named after its content and settings
    #[arg(long, value_name = "FOLDER")]
    pub out_in: Option<PathBuf>,
    /// For `train parser`, with its encoder as the tokenizer: keep the raw text, and any brackets beside the dependencies
    #[arg(long)]
    pub for_parser: bool,
    #[command(flatten)]
    pub options: Options,
}

#[derive(Args, Clone, Default, Serialize, Deserialize)]
pub struct Options {
    /// Leave out broken sentences and list them in skipped.tsv
    #[arg(long, switch())]
    pub skip_invalid: Option<bool>,
    /// Leave out shorter sentences [default: 1]
    #[arg(long, value_name = "N")]
    pub min_words: Option<NonZeroUsize>,
    /// Leave out longer sentences [default: 1000]
    #[arg(long, value_name = "N")]
    pub max_words: Option<NonZeroUsize>,
    #[command(flatten)]
    #[serde(flatten)]
    pub conversion: ConversionFlags,
    #[command(flatten)]
    #[serde(flatten)]
    pub distances: DistanceFlags,
    /// The encoding of files with no byte-order mark, such as latin1 or shift_jis [default: utf-8]
    #[arg(long, value_name = "NAME")]
    pub encoding: Option<Encoding>,
    /// What a line of plain text is: a sentence (lines), a paragraph, part of one (wrapped), or WikiText [default: as each file's first lines suggest]
    #[arg(long, value_parser = choice::<Layout>())]
    pub layout: Option<Layout>,
    /// Where there is no dev split, draw about N sentences from train; 0 for none [default for a folder: a tenth, at most 2000]
    #[arg(long, value_name = "N")]
    pub dev_sentences: Option<usize>,
    /// Train on only the first words, such as 1M, or on those of a range, such as 1M-all. Punctuation counts [default: all]
    #[arg(long, value_name = "N")]
    pub train_words: Option<WordRange>,
    /// The language's code, for the manifest [default: from a UD file's name]
    #[arg(long, value_name = "CODE")]
    pub language: Option<String>,
    /// Threads to work on; the output is the same for any number [default: all]
    #[arg(long, value_name = "N")]
    #[serde(skip)]
    pub threads: Option<NonZeroUsize>,
}

impl Options {
    pub fn settings(&self, structure: Structure, tokenizer: String) -> Result<Settings> {
        Ok(Settings {
            structure,
            conversion: self.conversion.options(structure)?,
            tokenizer,
            min_words: self.min_words.map_or(1, usize::from),
            max_words: self.max_words.map_or(1000, usize::from),
            skip_invalid: self.skip_invalid == Some(true),
            encoding: self.encoding.unwrap_or_default(),
            layout: self.layout,
            for_parser: false,
            train_words: self.train_words.filter(|range| *range != WordRange::default()),
            own_distances: self.distances.described(structure)?,
        })
    }
}

pub fn run(arguments: Arguments) -> Result<PathBuf> {
    let threads = arguments.options.threads.map_or(0, usize::from);
    rayon::ThreadPoolBuilder::new().num_threads(threads).build()?.install(|| build(arguments))
}

fn build(arguments: Arguments) -> Result<PathBuf> {
    let Arguments { folder, train, dev, test, structure, tokenizer: spec, out, out_in, for_parser, options } =
        arguments;
    let (train_is_found, encoding) = (train.is_empty(), options.encoding.unwrap_or_default());
    let named = BTreeMap::from([(Split::Train, train), (Split::Dev, dev), (Split::Test, test)]);
    let plain = || {
        Ok(Plain {
            layout: options.layout,
            splitting: vocabulary::splitting_for_text(&spec, options.language.as_deref())?,
            keeps_paragraphs: false,
        })
    };
    let treebank = Treebank::find(folder.as_deref(), named, structure, encoding, plain)?;
    let plain = (treebank.format == Format::Text).then(|| &treebank.splits[&Split::Train][0].plain);
    ensure!(
        plain.is_some() || options.layout.is_none(),
        "--layout is for plain text, and {} is a treebank. Leave it out.",
        treebank.name
    );
    ensure!(
        !for_parser || [Structure::Dependency, Structure::Constituency].contains(&structure),
        "a parser learns a treebank's own trees, and the structure is {structure}. Give a treebank, as dependency or constituency."
    );
    let settings = Settings { for_parser, ..options.settings(structure, spec.to_string())? };
    let brackets = Phrases::files(folder.as_deref(), &settings)?;
    let (tokenizer, sources) = rayon::join(|| Pending::of(&spec), || hashed_sources(&treebank));
    let (tokenizer, mut sources) = (tokenizer?, sources?);
    sources.extend(brackets.as_ref().map(hashed_sources).transpose()?.into_iter().flatten());
    let place = |hash: &str| {
        let tokenizer =
            Path::new(&settings.tokenizer).file_name().unwrap_or_default().to_string_lossy().replace(':', "");
        let distances = settings.own_distances.as_ref().map_or("", |own| &own.name);
        let name = hash::folder_name(&[&treebank.name, &structure.to_string(), distances, &tokenizer], hash);
        out.clone().unwrap_or_else(|| files::hashed_entry(&out_in.clone().unwrap_or_default(), &name))
    };
    let mut parts: BTreeMap<_, _> = treebank.splits.iter().map(|(split, files)| (*split, Part::whole(files))).collect();
    let (mut hash, mut dev_drawn_by) =
        (dataset_hash(&sources, &settings, &tokenizer, options.language.as_deref())?, None);
    if let Some(plain) = plain {
        hash = hash::of_value(&(hash, plain.layout, &plain.splitting))?;
        if treebank.splits.values().flatten().map(Source::was_misread).collect::<Result<Vec<_>>>()?.contains(&true) {
            hash = hash::of_value(&(hash, "graphemes and sentences"))?;
        }
    }
    ensure!(
        options.dev_sentences.is_none_or(|count| count == 0 || !parts.contains_key(&Split::Dev)),
        "{} has a dev split of its own. Leave out --dev-sentences.",
        treebank.name
    );
    // A dataset with no dev split that --out already holds stays good.
    let by_default = (train_is_found || plain.is_some()) && !out.as_ref().is_some_and(|out| is_dataset(out, &hash));
    if !parts.contains_key(&Split::Dev) && options.dev_sentences.map_or(by_default, |count| count > 0) {
        let with_dev = hash::of_value(&(&hash, "dev", options.dev_sentences))?;
        if is_dataset(&place(&with_dev), &with_dev) {
            hash = with_dev;
        } else {
            dev_drawn_by = held_out::add_dev(&mut parts, options.dev_sentences)?;
            hash = dev_drawn_by.map_or(hash, |_| with_dev);
        }
    }
    let out = place(&hash);
    let language = options
        .language
        .or_else(|| plain?.splitting.language.clone())
        .or_else(|| ud_language(&treebank.splits[&Split::Train][0]));
    // Every part of a corpus splits text alike.
    let whole_train = parts[&Split::Train].clone();
    let learn_splitting = || match plain {
        Some(plain) => plain.splitting.clone(),
        None => vocabulary::learn_splitting(&whole_train, language.as_deref()),
    };
    let Some(staged) = StagedFolder::if_vacant(&out)? else {
        ensure!(
            is_dataset(&out, &hash),
            "{} exists, and is not the dataset of these files and settings. Remove it, or choose another --out.",
            out.display()
        );
        let dataset = Dataset::open(&out)?;
        dataset.check()?;
        if !Splitting::is_in(&out)
            && let Err(error) = learn_splitting().write(&out)
        {
            warn!("{error:#}. Runs on this dataset will split text by Penn's conventions.");
        }
        info!("The dataset {} is up to date.", out.display());
        let broken: usize =
            dataset.manifest.splits.values().filter_map(|split| split.skipped.get(skips::INVALID)).sum();
        if broken > 0 && !settings.skip_invalid {
            warn!("it was built with --skip-invalid, and lacks the {broken} broken sentence(s) in its skipped.tsv");
        }
        return Ok(out);
    };

    checks::of_files(&treebank, &sources)?;
    let additions =
        Additions { distances: options.distances.read()?, phrases: Phrases::read(brackets.as_ref(), &settings)? };
    if let Some(range) = settings.train_words {
        parts.insert(Split::Train, whole_train.clone().within(range)?);
    }
    let tokenizer = match tokenizer {
        Pending::Loaded(tokenizer) => *tokenizer,
        Pending::Bpe(size) => vocabulary::train_bpe(&parts[&Split::Train], &settings, size)?,
        Pending::Words => vocabulary::train_words(&parts[&Split::Train], &settings)?,
    };
    let built = std::thread::scope(|scope| -> Result<_> {
        let splitting = scope.spawn(|| learn_splitting().write(staged.path()));
        let built = split::build(staged.path(), &parts, &settings, &additions, &tokenizer)?;
        splitting.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)).map(|()| built)
    })?;
    checks::of_rows(&built, &parts, &settings, &treebank.name)?;
    if let Distances::Weighted(weights) = &additions.distances {
        weights.check_labels()?;
    }
    let synthetic =
        treebank.splits.values().flatten().map(|source| source.is_synthetic()).collect::<Result<Vec<_>>>()?;
    if brackets.is_some() && built.train_labels == 0 {
        warn!(
            "no tree in the brackets of {} has the words of a sentence in its CoNLL-U, so they are left out",
            treebank.name
        );
    }
    let provenance = folder.as_deref().map(Provenance::read).transpose()?.flatten();
    let train = &built.splits[&Split::Train].1;
    let manifest = Manifest {
        format_version: settings.format_version(),
        hash,
        corpus: treebank.name.clone(),
        synthetic: synthetic.contains(&true),
        language,
        word_splitting: treebank.format.word_splitting().to_owned(),
        settings,
        sources,
        start_id: tokenizer.start_id,
        end_id: tokenizer.end_id,
        vocabulary_size: tokenizer.vocabulary_size(),
        labels: built.labels.names,
        train_labels: built.train_labels,
        splits: built.splits.iter().map(|(split, (summary, _))| (*split, summary.clone())).collect(),
        distance_histogram: train.distance_histogram.clone(),
        search_limits: train.search_limits,
        dev_drawn_by,
        tokenizer_commit: tokenizer.commit.clone(),
        parsed_by: provenance.map(|own| own.parsed_by).or(treebank.parsed_by()?),
    };
    tokenizer.save(staged.path(), None)?;
    manifest.write(staged.path())?;
    Checksums::of(staged.path(), &[])?.write(staged.path())?;
    staged.commit()?;
    info!("{}", crate::inspect::counts(&manifest).trim_end());
    Ok(out)
}

fn is_dataset(folder: &Path, hash: &str) -> bool {
    Manifest::read(folder).is_ok_and(|manifest| manifest.hash == hash)
}

/// A tokenizer is trained only once it is known that the dataset is not there yet.
enum Pending {
    Loaded(Box<Tokenizer>),
    Bpe(usize),
    Words,
}

impl Pending {
    fn of(spec: &TokenizerSpec) -> Result<Self> {
        Ok(match spec {
            TokenizerSpec::Bpe(size) => Self::Bpe(*size),
            TokenizerSpec::Words => Self::Words,
            TokenizerSpec::Pretrained(name) => Self::Loaded(Box::new(hub::tokenizer(name)?)),
        })
    }
}

fn hashed_sources(treebank: &Treebank) -> Result<Vec<SourceFile>> {
    let sources: Vec<_> =
        treebank.splits.iter().flat_map(|(split, files)| files.iter().map(|file| (*split, file))).collect();
    let hashed = |(split, source): (Split, &Arc<Source>)| {
        Ok(SourceFile { split, name: source.name.clone(), sha256: hash::of_file(&source.path)? })
    };
    sources.into_par_iter().map(hashed).collect::<Vec<_>>().into_iter().collect()
}

/// Names and paths stay out of it. So does `skip_invalid`, which changes no dataset that can be built without it.
fn dataset_hash(
    sources: &[SourceFile],
    settings: &Settings,
    tokenizer: &Pending,
    language: Option<&str>,
) -> Result<String> {
    let contents: Vec<_> = sources.iter().map(|source| (source.split, &source.sha256)).collect();
    let tokenizer = match tokenizer {
        Pending::Loaded(tokenizer) => tokenizer.hash()?,
        Pending::Bpe(_) | Pending::Words => settings.tokenizer.clone(),
    };
    let inputs = (contents, settings.structure, tokenizer, settings.min_words, settings.max_words);
    let hash = match language {
        _ if settings.conversion != Default::default() => hash::of_value(&(inputs, language, settings.conversion)),
        Some(_) => hash::of_value(&(inputs, language)),
        None => hash::of_value(&inputs),
    }?;
    let hash = if settings.for_parser { hash::of_value(&(hash, "for a parser"))? } else { hash };
    let hash = if let Some(range) = settings.train_words { hash::of_value(&(hash, range))? } else { hash };
    let own_distances = settings.own_distances.as_ref().map(|own| (own.source, &own.sha256));
    let hash = if let Some(own) = own_distances { hash::of_value(&(hash, own))? } else { hash };
    if settings.encoding.is_utf8() { Ok(hash) } else { hash::of_value(&(hash, settings.encoding)) }
}

/// `en` for `en_ewt-ud-train.conllu`.
pub fn ud_language(source: &Source) -> Option<String> {
    let (treebank, _) = source.path.file_name()?.to_str()?.split_once("-ud-")?;
    treebank.split('_').next().map(str::to_owned)
}
