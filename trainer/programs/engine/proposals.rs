//! The parser that `--proposals` asks for.

use anyhow::{Context, Result, bail, ensure};
use espalier_cli::trainer::SearchFlags;
use espalier_formats::run::Proposals;
use espalier_syntax::treebank::Format;
use espalier_trainer::models::files::{Architecture, ModelFiles};
use log::warn;

/// `None` if no proposals are asked for.
pub fn parser(flags: &SearchFlags, model: &ModelFiles) -> Result<(Option<Proposals>, Option<ModelFiles>)> {
    let Some((trees, grammar)) = flags.proposals().zip(model.architecture.grammar()) else { return Ok((None, None)) };
    let folder = flags.parser.as_ref().context("--proposals needs a --parser: a run folder of `make train-parser`.")?;
    let name = folder.to_string_lossy();
    let files = ModelFiles::open_any(&name)?;
    let Architecture::Parser(config) = &files.architecture else { bail!("{name}/config.json is not a parser's.") };
    let structure = grammar.structure;
    let (has_them, needed) = if structure.format() == Some(Format::Conllu) {
        (config.dependencies.is_some(), "CoNLL-U")
    } else {
        (config.phrases.is_some(), "brackets")
    };
    ensure!(
        has_them,
        "the model's structure is {structure}, and {name} has learnt no {needed}. Give a --parser that has."
    );
    let language = |files: &ModelFiles| files.splitting().map(|splitting| splitting?.language.clone());
    // A language can be a guess, and any trees give a true bound, so this is no error.
    if let Some((own, parsers)) = language(model)?.zip(language(&files)?).filter(|(own, parsers)| own != parsers) {
        warn!(
            "the model's language is {own}, and that of {name} is {parsers}, so its trees will be poor. Give a --parser of the model's treebank."
        );
    }
    Ok((Some(Proposals { trees, parser: files.hash()? }), Some(files)))
}
