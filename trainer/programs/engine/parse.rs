//! The command `parse`.

use anyhow::{Context, Result, bail, ensure};
use espalier_cli::{console, trainer::ParseFlags};
use espalier_formats::run::{Scoring, Search};
use espalier_syntax::{language::Spacing, treebank::text};
use espalier_trainer::{
    measures::{Forecast, Input, Model, parsing::written, reader::Reader, scoring},
    models::files::ModelFiles,
    scorer::Scorer,
    torch::HardwareRequest,
};
use log::info;

use crate::{proposals, surprisal};

/// Enough to keep the search's batches full. Trees are printed after each portion.
const LINES_AT_A_TIME: usize = 1024;

pub fn run(flags: &ParseFlags, request: HardwareRequest) -> Result<()> {
    let files = ModelFiles::open(&flags.model)?;
    let Some(grammar) = files.architecture.grammar() else {
        bail!(
            "{} is a model of words alone, so it cannot parse. Give a run of `make train-rnng` or `make train-tg`.",
            flags.model
        )
    };
    let scoring = surprisal::scoring(&flags.model, &files, &flags.search, flags.file.as_deref(), &request)?;
    ensure!(!scoring.no_search, "a parse is what the search finds. Leave out --no-search.");
    let (proposals, parser) = proposals::parser(&flags.search, &files)?;
    ensure!(
        proposals.is_none() || scoring.search == Some(Search::usual(files.architecture.kind(), files.preset())),
        "--proposals take the place of the search here. Leave out --beam and the search's other flags."
    );
    let scoring = Scoring { proposals, ..scoring }.of_whole_sentences();
    let input = text::read(flags.file.as_deref(), flags.encoding)?;
    let (reader, lines) = (
        Reader::new(&files, flags.pre_split)?.with_splitter_of(flags.splitter.as_deref())?,
        Vec::from_iter(input.lines.iter().map(|line| text::words(line))),
    );
    reader.ensure_spaces(Spacing::of(&lines))?;
    let lines: Vec<Vec<String>> = lines.iter().map(|words| reader.parts(words).concat()).collect();
    let model = Model::new(&files, request).with_parser(parser.as_ref());
    let scorer = model.scorer(&scoring, Input::Text { corrected: false })?;
    let progress = Forecast::new("sentence", lines.iter().filter(|words| !words.is_empty()).count(), &scoring);
    let mut unknown = 0;
    for (first, lines) in (1..).step_by(LINES_AT_A_TIME).zip(lines.chunks(LINES_AT_A_TIME)) {
        let sentences: Vec<&[String]> = lines.iter().map(Vec::as_slice).filter(|words| !words.is_empty()).collect();
        let scored = scorer.score(&sentences, &mut |finished| progress.advance(finished))?;
        unknown += scored.iter().flatten().flat_map(|scored| &scored.words).filter(|word| word.unknown).count();
        let mut parses = scored.into_iter().map(|scored| scored?.parse);
        for (line, words) in (first..).zip(lines) {
            // An empty line stays one, so that the lines in and out match.
            let mut parse = || parses.next().flatten().ok_or_else(|| scoring::outgrown(words, scoring::SPLIT_IT));
            let parse =
                (!words.is_empty()).then(&mut parse).transpose().with_context(|| format!("{}:{line}", input.name))?;
            let tree = parse.map(|parse| written((&parse.tree, &grammar.labels), words, &[])).transpose()?;
            console::print(tree.unwrap_or_default())?;
        }
    }
    if let Some(precision) = scoring.precision_note() {
        info!("These trees were searched {precision}.");
    }
    if unknown > 0 {
        let words: usize = lines.iter().map(Vec::len).sum();
        let advice = if 2 * unknown > words { " Check the language, and that spaces separate the words." } else { "" };
        info!("Words unknown to the model: {unknown} of {words}.{advice}");
    }
    Ok(())
}
