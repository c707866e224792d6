//! Which pretrained encoder a parser gets.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use espalier_cli::{
    console,
    trainer::{HardwareFlags, RevisionFlag},
};
use espalier_formats::{dataset::Split, run::DeviceChoice};
use espalier_syntax::{language, tree::Structure, treebank::Treebank};

use super::given::Given;
use crate::{
    prepare::{self, DataFolder},
    preprocess::{Options, ud_language},
};

/// The files of the corpus that was given or is remembered.
pub fn treebank(given: &Given, structure: Structure) -> Result<Treebank> {
    let folder = prepare::corpus_in(&given.parse::<DataFolder>()?.data_folder, given.get("corpus").map(PathBuf::from))?;
    let encoding = given.without(|name| name != "encoding").parse::<Options>()?.encoding.unwrap_or_default();
    // Building the dataset gives the messages.
    console::captured(|| Treebank::find(Some(&folder), [].into(), structure, encoding, || Ok(Default::default()))).0
}

fn is_english(given: &Given) -> Result<bool> {
    const TELLING_SENTENCES: usize = 300;
    let train = &treebank(given, Structure::None)?.splits[&Split::Train];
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
    let encoder = given.parse::<RevisionFlag>()?.of(encoder);
    Ok(given.without(|name| ["encoder", "revision"].contains(&name)).and("encoder", &encoder).and("tokenizer", encoder))
}
