//! The command `parse`.

use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use espalier_corpus::{encoding::Encoding, language::Spacing, treebank::text};

use super::{
    model::{Input, LazyModel},
    parsing::written,
    reader::Reader,
    scoring::{self, score_all},
};
use crate::{models::files::ModelFiles, progress::Progress, search::SearchArguments, team, torch::HardwareArguments};

/// Enough to keep the search's batches full. Trees are printed after each portion.
const LINES_AT_A_TIME: usize = 1024;

#[derive(Args)]
pub struct Arguments {
    /// The run folder of an RNNG, PLM, PLM-mask or TG
    model: String,
    /// One sentence a line [default: standard input]
    file: Option<PathBuf>,
    /// The words are split as the treebank's already: only split at spaces
    #[arg(long)]
    pre_split: bool,
    /// The file's encoding, unless it has a byte-order mark
    #[arg(long, value_name = "NAME", default_value_t)]
    encoding: Encoding,
    #[command(flatten)]
    search: SearchArguments,
    #[command(flatten)]
    pub hardware: HardwareArguments,
}

pub fn run(arguments: &Arguments) -> Result<()> {
    let files = ModelFiles::open(&arguments.model)?;
    let Some(grammar) = files.architecture.grammar() else {
        bail!(
            "{} is a model of words alone, so it cannot parse. Give a run of `make train-rnng` or `make train-tg`.",
            arguments.model
        )
    };
    ensure!(!arguments.search.is_off(), "a parse is what the search finds. Leave out --no-search.");
    scoring::ensure_all_can_read(arguments.file.as_deref())?;
    let input = text::read(arguments.file.as_deref(), arguments.encoding)?;
    let (reader, lines) =
        (Reader::new(&files, arguments.pre_split)?, Vec::from_iter(input.lines.iter().map(|line| text::words(line))));
    reader.ensure_spaces(Spacing::of(&lines))?;
    let lines: Vec<Vec<String>> = lines.iter().map(|words| reader.parts(words).concat()).collect();
    let model = LazyModel::new(&files, &arguments.hardware, None);
    let scoring = scoring::of_model(&arguments.model, &files, &arguments.search, &arguments.hardware, true)?;
    let scorer = model.scorer(&scoring, Input::Text { corrected: false })?;
    let mut progress = Progress::new("sentence", lines.iter().filter(|words| !words.is_empty()).count());
    let mut unknown = 0;
    for (first, lines) in (1..).step_by(LINES_AT_A_TIME).zip(lines.chunks(LINES_AT_A_TIME)) {
        let sentences: Vec<&[String]> = lines.iter().map(Vec::as_slice).filter(|words| !words.is_empty()).collect();
        let scored = score_all(&scorer, &sentences, &mut progress)?;
        unknown += scored.iter().flatten().flat_map(|scored| &scored.words).filter(|word| word.unknown).count();
        let mut parses = scored.into_iter().map(|scored| scored?.parse);
        for (line, words) in (first..).zip(lines) {
            // An empty line stays one, so that the lines in and out match.
            let mut parse = || parses.next().flatten().ok_or_else(|| scoring::outgrown(words, scoring::SPLIT_IT));
            let parse =
                (!words.is_empty()).then(&mut parse).transpose().with_context(|| format!("{}:{line}", input.name))?;
            let tree = parse.map(|parse| written((&parse.tree, &grammar.labels), words, &[])).transpose()?;
            progress.aside(|| team::print(tree.unwrap_or_default()))?;
        }
    }
    if let Some(precision) = scoring.precision_note() {
        progress.note(&format!("These trees were searched {precision}."));
    }
    if unknown > 0 {
        let words: usize = lines.iter().map(Vec::len).sum();
        let advice = if 2 * unknown > words { " Check the language, and that spaces separate the words." } else { "" };
        progress.note(&format!("Words unknown to the model: {unknown} of {words}.{advice}"));
    }
    Ok(())
}
