//! The parser that `--proposals` asks for.

use anyhow::{Context, Result, bail, ensure};
use espalier_cli::trainer::SearchFlags;
use espalier_formats::run::{Proposals, Run};
use espalier_trainer::models::files::{Architecture, ModelFiles};

/// `None` if no proposals are asked for.
pub fn parser(flags: &SearchFlags, model: &ModelFiles) -> Result<(Option<Proposals>, Option<ModelFiles>)> {
    let Some((trees, grammar)) = flags.proposals().zip(model.architecture.grammar()) else { return Ok((None, None)) };
    let folder = flags.parser.as_ref().context("--proposals needs a --parser: a run folder of `make train-parser`.")?;
    let name = folder.to_string_lossy();
    let no_parser = || format!("{name} is no parser. Give --parser a run folder of `make train-parser`.");
    ensure!(Run::is_in(folder), no_parser());
    let files = ModelFiles::open_any(&name)?;
    let Architecture::Parser(config) = &files.architecture else { bail!(no_parser()) };
    let structure = grammar.structure;
    let (has_them, needed) = if structure.is_converted() {
        (config.dependencies.is_some(), "CoNLL-U")
    } else {
        (config.phrases.is_some(), "brackets")
    };
    ensure!(
        has_them,
        "the model's structure is {structure}, and {name} has learnt no {needed}. Give a --parser that has."
    );
    Ok((Some(Proposals { trees, parser: files.hash()? }), Some(files)))
}
