//! The command `parse`.

use anyhow::{Context, Result, ensure};
use espalier_cli::{console, trainer::ParseFlags};
use espalier_formats::run::{Scoring, Search};
use espalier_syntax::{
    language::Spacing,
    parsed::Parsed,
    splitter::Token,
    transitions::Order,
    tree::{DependencyTree, binary},
    treebank::text,
};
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

/// `parts` has the model's words for each of the `typed` ones. The trees have no tags or relations.
fn conllu(line: usize, heads: &[i32], typed: &[String], parts: &[Vec<String>]) -> String {
    let mut tokens = Vec::new();
    for (typed, parts) in typed.iter().zip(parts) {
        if parts.len() > 1 && parts.concat() != *typed {
            tokens.push(Token { words: parts.clone(), ..Token::alone(typed) });
            continue;
        }
        tokens.extend(parts.iter().map(|part| Token { spaces: String::new(), ..Token::alone(part) }));
        tokens.last_mut().into_iter().for_each(|last| last.spaces = " ".to_owned());
    }
    let tree = DependencyTree {
        words: parts.concat(),
        tags: vec!["_".to_owned(); heads.len()],
        relations: heads.iter().map(|&head| if head == 0 { "root" } else { "dep" }.to_owned()).collect(),
        heads: heads.iter().map(|&head| head as usize).collect(),
    };
    let sentence = Parsed { tokens, dependencies: Some(tree), phrases: None }.conllu(true).unwrap_or_default();
    format!("# sent_id = {line}\n{}\n", sentence.trim_end())
}

pub fn run(flags: &ParseFlags, request: HardwareRequest) -> Result<()> {
    let files = ModelFiles::open(&flags.model)?;
    let grammar = files.architecture.grammar();
    ensure!(
        grammar.is_some() || files.treereg().is_some(),
        "{} is a model of words alone, so it cannot parse. Give a run of `make train-rnng`, `make train-tg` or `make train-treereg`.",
        flags.model
    );
    let scoring = surprisal::scoring(&flags.model, &files, &flags.search, flags.file.as_deref(), &request)?;
    ensure!(!scoring.no_search, "a parse is what the search finds. Leave out --no-search.");
    let (proposals, parser) = proposals::parser(&flags.search, &files)?;
    ensure!(
        proposals.is_none() || scoring.search == Some(Search::usual(files.architecture.kind(), files.usual_stop())),
        "--proposals take the place of the search here. Leave out --beam and the search's other flags."
    );
    let scoring = Scoring { proposals, ..scoring }.of_whole_sentences();
    let input = text::read(flags.file.as_deref(), flags.encoding)?;
    let (reader, typed) = (
        Reader::new(&files, flags.pre_split)?.with_splitter_of(flags.splitter.as_deref())?,
        Vec::from_iter(input.lines.iter().map(|line| text::words(line))),
    );
    reader.ensure_spaces(Spacing::of(&typed))?;
    let parts = Vec::from_iter(typed.iter().map(|words| reader.parts(words)));
    let lines = Vec::from_iter(parts.iter().map(|parts| parts.concat()));
    let model = Model::new(&files, request).with_parser(parser.as_ref());
    let (scorer, state_parser) = (model.scorer(&scoring, Input::Text { corrected: false })?, model.state_parser()?);
    let progress = Forecast::new("sentence", lines.iter().filter(|words| !words.is_empty()).count(), &scoring);
    let labels = grammar.map_or(vec![binary::LABEL.to_owned()], |grammar| grammar.labels.clone());
    let (has_heads, mut unknown) = (grammar.is_some_and(|grammar| grammar.order == Order::ArcStandard), 0);
    for (first, lines) in (1..).step_by(LINES_AT_A_TIME).zip(lines.chunks(LINES_AT_A_TIME)) {
        let sentences: Vec<&[String]> = lines.iter().map(Vec::as_slice).filter(|words| !words.is_empty()).collect();
        let scored = scorer.score(&sentences, &mut |finished| progress.advance(finished))?;
        unknown += scored.iter().flatten().flat_map(|scored| &scored.words).filter(|word| word.unknown).count();
        let searched = || Ok(scored.into_iter().map(|scored| Some(scored?.parse?.tree)).collect());
        let mut trees = state_parser.as_ref().map_or_else(searched, |parser| parser.parse(&sentences))?.into_iter();
        for (line, words) in (first..).zip(lines) {
            let mut tree = || trees.next().flatten().ok_or_else(|| scoring::outgrown(words, scoring::SPLIT_IT));
            match (!words.is_empty()).then(&mut tree).transpose().with_context(|| format!("{}:{line}", input.name))? {
                Some(heads) if has_heads => console::print(conllu(line, &heads, &typed[line - 1], &parts[line - 1]))?,
                Some(tree) => console::print(written((&tree, &labels), words, &[])?)?,
                // An empty line stays one, so that the lines in and out match. CoNLL-U has their numbers for that.
                None if !has_heads => console::print("")?,
                None => {}
            }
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
