//! The trees that a model gives a user's sentences, and how they are written.

use anyhow::{Result, ensure};
use espalier_cli::trainer::SearchFlags;
use espalier_formats::run::{Scoring, Search};
use espalier_syntax::{
    parsed::Parsed,
    splitter::Token,
    transitions::Order,
    tree::{DependencyTree, Tree, binary},
};
use espalier_trainer::{
    measures::{Input, Model, parsing::tagged},
    models::files::ModelFiles,
    scorer::{Parse, Scorer},
    torch::HardwareRequest,
};

use crate::proposals;

pub fn can_parse(files: &ModelFiles) -> bool {
    files.architecture.grammar().is_some() || files.treereg().is_some()
}

pub fn has_heads(files: &ModelFiles) -> bool {
    files.architecture.grammar().is_some_and(|grammar| grammar.order == Order::ArcStandard)
}

/// How the trees are searched, with the parser of any proposals.
pub fn scoring(
    name: &str,
    files: &ModelFiles,
    flags: &SearchFlags,
    request: &HardwareRequest,
) -> Result<(Scoring, Option<ModelFiles>)> {
    let (kind, stop) = (files.architecture.kind(), files.usual_stop());
    let scoring = flags.scoring(name, kind, stop)?;
    ensure!(!scoring.no_search, "a parse is what the search finds. Leave out --no-search.");
    let (proposals, parser) = proposals::parser(flags, files)?;
    ensure!(
        proposals.is_none() || scoring.search == Some(Search::usual(kind, stop)),
        "--proposals take the place of the search here. Leave out --beam and the search's other flags."
    );
    Ok((Scoring { proposals, precision: request.precision_of_scores(), ..scoring }.of_whole_sentences(), parser))
}

pub struct Found {
    pub tree: Vec<i32>,
    /// TreeReg reads its tree off the states, so it has none.
    pub searched: Option<Parse>,
    pub unknown_words: usize,
}

/// `None` for a sentence that outgrows the model's context.
pub fn parse(
    model: &Model,
    scoring: &Scoring,
    sentences: &[&[String]],
    advance: &mut dyn FnMut(usize),
) -> Result<Vec<Option<Found>>> {
    let scored = model.scorer(scoring, Input::Text { corrected: false })?.score(sentences, advance)?;
    let mut of_states = model.state_parser()?.map(|parser| parser.parse(sentences)).transpose()?.into_iter().flatten();
    let found = scored.into_iter().map(|scored| {
        let (own, scored) = (of_states.next(), scored?);
        let tree = own.unwrap_or_else(|| Some(scored.parse.as_ref()?.tree.clone()))?;
        Some(Found {
            tree,
            unknown_words: scored.words.iter().filter(|word| word.unknown).count(),
            searched: scored.parse,
        })
    });
    Ok(found.collect())
}

/// From a model's heads, or from its actions. It has no tags or relations.
pub fn of_model(files: &ModelFiles, tree: &[i32], words: &[String]) -> Result<Tree> {
    if !has_heads(files) {
        let unlabelled = vec![binary::LABEL.to_owned()];
        let labels = files.architecture.grammar().map_or(&unlabelled, |grammar| &grammar.labels);
        return tagged((tree, labels), words, &[]).map(Tree::Phrase);
    }
    Ok(Tree::Dependency(DependencyTree {
        words: words.to_vec(),
        tags: vec!["_".to_owned(); tree.len()],
        relations: tree.iter().map(|&head| if head == 0 { "root" } else { "dep" }.to_owned()).collect(),
        heads: tree.iter().map(|&head| head as usize).collect(),
    }))
}

/// Without its id. `parts` has the model's words for each of the `typed` ones.
pub fn conllu(tree: DependencyTree, typed: &[String], parts: &[Vec<String>]) -> String {
    let mut tokens = Vec::new();
    for (typed, parts) in typed.iter().zip(parts) {
        if parts.len() > 1 && parts.concat() != *typed {
            tokens.push(Token { words: parts.clone(), ..Token::alone(typed) });
            continue;
        }
        tokens.extend(parts.iter().map(|part| Token { spaces: String::new(), ..Token::alone(part) }));
        tokens.last_mut().into_iter().for_each(|last| last.spaces = " ".to_owned());
    }
    Parsed { tokens, dependencies: Some(tree), phrases: None }.conllu(true).unwrap_or_default().trim_end().to_owned()
        + "\n"
}
