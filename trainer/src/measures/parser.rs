//! A parser's scores: with the treebank's words, and from its raw text.

use anyhow::{Result, bail, ensure};
use espalier_formats::{
    dataset::{self, Dataset, Split},
    run::ParserScores,
};
use espalier_syntax::splitter::{Splitter, text_of};

use super::alignment;
use crate::{
    models::{
        files::{Architecture, ModelFiles},
        parser::{LoadedParser, Parser},
    },
    torch::Hardware,
};

pub fn load<'a>(files: &'a ModelFiles, hardware: &'a Hardware) -> Result<LoadedParser<'a>> {
    let Architecture::Parser(config) = &files.architecture else { bail!("the model is no parser") };
    Ok(LoadedParser::new(Parser::load(config, &files.weights, hardware.device)?, &files.tokenizer, hardware))
}

/// With `first`, only so many sentences count. They are not drawn, since raw text needs its neighbours.
pub fn measure(
    parser: &mut LoadedParser,
    splitter: &Splitter,
    dataset: &Dataset,
    split: Split,
    first: Option<usize>,
) -> Result<ParserScores> {
    let mut rows = dataset.split(split)?.rows()?;
    rows.truncate(first.unwrap_or(usize::MAX));
    let gold = Vec::from_iter(rows.iter().map(|row| row.parsed(&dataset.manifest.labels)));
    let found = parser.parse(gold.iter().map(|sentence| sentence.tokens.clone()).collect(), false)?;
    let with_treebank_words = alignment::scores(&gold, &found).trees;
    ensure!(
        with_treebank_words.las.or(with_treebank_words.bracket_f1).is_some(),
        "{} has another kind of tree than the parser gives. Choose another treebank, or another --structure.",
        dataset.manifest.corpus
    );
    let (paragraphs, is_raw) = dataset::paragraphs(&rows);
    let sentences =
        paragraphs.iter().flat_map(|own| splitter.sentences(splitter.tokens(&text_of(own.iter().flatten())), false));
    let from_raw_text = is_raw.then(|| parser.parse(sentences.collect(), false)).transpose()?;
    Ok(ParserScores {
        sentences: rows.len(),
        words: rows.iter().map(|row| row.words.len()).sum(),
        with_treebank_words,
        from_raw_text: from_raw_text.map(|found| alignment::scores(&gold, &found)),
    })
}
