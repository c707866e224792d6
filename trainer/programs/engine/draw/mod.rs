//! The command `draw`.

mod given_tree;

use std::io::{self, IsTerminal};

use anyhow::{Context, Result, ensure};
use espalier_cli::{console, trainer::DrawFlags};
use espalier_figures::{Picture, heat_map};
use espalier_formats::{
    dataset::Row,
    run::{ModelKind, Planting, Rows},
    tokenize::Encoder,
};
use espalier_io::files;
use espalier_syntax::{
    language::Spacing,
    splitter::Splitter,
    tree::{Item, PhraseTree, Structure, Tree, actions::Labels, triangle_index},
    treebank::text,
};
use espalier_trainer::{
    measures::{Model, attention::Maps, parsing::NO_TAG, reader::Reader, scoring},
    models::files::{Architecture, ModelFiles},
    torch::HardwareRequest,
};
use log::{info, warn};

use crate::trees;

/// A map has a cell for each pair of them.
const MOST_WORDS: usize = 200;

type Captioned = (String, Picture);

/// A model's trees have tags that only stand in.
fn without_blank_tags(tree: Tree) -> Tree {
    let Tree::Phrase(tree) = tree else { return tree };
    let is_blank = |at: usize| tree.preterminal_at(at).is_some_and(|(_, tag)| tag == NO_TAG);
    let is_kept = |&(at, item): &(usize, &Item)| {
        !(is_blank(at) || *item == Item::Close && at.checked_sub(2).is_some_and(is_blank))
    };
    Tree::Phrase(PhraseTree(tree.0.iter().enumerate().filter(is_kept).map(|(_, item)| item.clone()).collect()))
}

/// The teacher's, if there is a tree, and the model's.
fn attention(model: &Model, planting: Planting, words: &[String], tree: Option<Tree>) -> Result<Vec<Captioned>> {
    let planting = Planting { rows: if words.len() < 2 { Rows::All } else { planting.rows }, ..planting };
    let ((planted, _), tokens) = (model.planted(&planting, None)?, Encoder::new(&model.files.tokenizer).encode(words)?);
    ensure!(tokens.predicted() <= planted.transformer.spec.context, scoring::outgrown(words, scoring::SPLIT_IT));
    let has_a_tree = tree.is_some();
    let row = match tree {
        Some(tree) => Row::new(tree, tokens, &mut Labels::default()).context("the tree is too deep")?,
        None => Row { distances: vec![0; triangle_index(words.len() + 2, 0)], tokens, ..Row::default() },
    };
    let (Maps { teacher, attention }, words) =
        (Maps::of(&planted, &row)?, Vec::from_iter(words.iter().map(String::as_str)));
    let teacher = has_a_tree
        .then(|| ("Teacher, from the tree's distances".to_owned(), heat_map(&words, planting.rows, &teacher)));
    let own = (format!("Attention, {}", planting.place()), heat_map(&words, planting.rows, &attention));
    Ok(teacher.into_iter().chain([own]).collect())
}

fn check_out(flags: &DrawFlags) -> Result<()> {
    match &flags.out {
        Some(out) => ensure!(
            out.extension().is_some_and(|kind| kind.eq_ignore_ascii_case("svg")),
            "the picture is SVG. End --out in .svg."
        ),
        None => ensure!(
            !io::stdout().is_terminal(),
            "the picture is SVG. Name a file with --out, such as --out sentence.svg."
        ),
    }
    Ok(())
}

/// A pretrained model has no treebank to split by, so it takes the parser's words.
fn words(flags: &DrawFlags, name: &str, files: &ModelFiles) -> Result<Vec<String>> {
    let typed = [text::words(&flags.sentence)];
    ensure!(!typed[0].is_empty(), "the sentence is empty. Give one in quotation marks.");
    let (reader, is_a_parser) = (Reader::new(files, flags.pre_split)?, files.architecture.kind() == ModelKind::Parser);
    let splitter =
        if is_a_parser { Some(name.as_ref()) } else { flags.search.parser.as_deref().filter(|_| !reader.splits()) };
    match splitter.filter(|_| !flags.pre_split) {
        Some(parser) => Ok(Splitter::read(parser)?.parts(&typed[0]).concat()),
        None => reader.ensure_spaces(Spacing::of(&typed)).map(|()| reader.parts(&typed[0]).concat()),
    }
}

pub fn run(flags: &DrawFlags, request: HardwareRequest) -> Result<()> {
    check_out(flags)?;
    let files = ModelFiles::open_any(&flags.revision.of(&flags.model))?;
    let svg = svg(flags, &Model::new(&files, request))?;
    match &flags.out {
        Some(out) => files::write(out, svg).and_then(|()| console::print(out.display())),
        None => console::print(svg.trim_end()),
    }
}

/// As a file, or `None` for a tree that is too large.
pub fn svg_of_a_tree(caption: String, tree: Tree) -> Option<String> {
    let picture = (tree.words().len() <= MOST_WORDS).then(|| espalier_figures::tree(&without_blank_tags(tree)))?;
    Some(Picture::grid(&[&[(caption, picture)]], "A sentence's tree").file(&Vec::new()))
}

pub fn svg(flags: &DrawFlags, model: &Model) -> Result<String> {
    let (name, files, request) = (&flags.revision.of(&flags.model), model.files, model.request);
    let parser =
        flags.search.parser.as_ref().map(|folder| ModelFiles::open_any(&folder.to_string_lossy())).transpose()?;
    ensure!(
        parser.iter().all(|parser| parser.architecture.kind() == ModelKind::Parser),
        "--parser names no parser. Give a run folder of `make train-parser`."
    );
    let (scoring, proposer) = trees::scoring(name, files, &flags.search.without_an_idle_parser(), &request)?;
    let mut words = words(flags, name, files)?;
    let typed_tree = flags.tree.as_ref().map(|tree| given_tree::read(tree, &flags.sentence, &words)).transpose()?;
    typed_tree.iter().for_each(|tree| words = tree.words().into_iter().map(str::to_owned).collect());
    ensure!(
        (1..=MOST_WORDS).contains(&words.len()),
        "a picture has room for 1 to {MOST_WORDS} words. Shorten the sentence."
    );

    let trained = files.run.as_ref().map(|run| (run.trees().structure, run.trees().conversion));
    let format = trained.and_then(|(structure, _)| structure.format());
    let parsed = parser.as_ref().map(|parser| given_tree::parse(parser, &words, format, request)).transpose()?;
    let whose = if parsed.is_some() { "The parser's tree" } else { "The given tree" };
    let given = typed_tree.or(parsed).map(|tree| given_tree::as_trained(tree, trained));

    let model = model.with_parser(proposer.as_ref());
    let mut drawn = Vec::from_iter(
        given.iter().map(|(tree, structure)| (format!("{whose}, {structure}"), espalier_figures::tree(tree))),
    );
    let own = if trees::can_parse(files) {
        let found = trees::parse(&model, &scoring, &[&words], &mut |_| ())?.remove(0);
        let found = found.ok_or_else(|| scoring::outgrown(&words, scoring::SPLIT_IT))?;
        if found.unknown_words > 0 {
            info!("Words unknown to the model: {} of {}.", found.unknown_words, words.len());
        }
        Some(without_blank_tags(trees::of_model(files, &found.tree, &words)?))
    } else {
        let is_a_parser = files.architecture.kind() == ModelKind::Parser;
        let wanted = given.as_ref().and_then(|(_, structure)| structure.format());
        is_a_parser.then(|| given_tree::parse(files, &words, wanted, request)).transpose()?
    };
    drawn.extend(own.map(|tree| ("The model's parse".to_owned(), espalier_figures::tree(&tree))));

    let mut maps = Vec::new();
    if let Architecture::Words(config) = &files.architecture {
        let own = files.run.as_ref().and_then(|run| run.settings.planting.clone());
        let planting =
            own.or_else(|| config.spec().recipe(Structure::Dependency)).context("the model has no recipe")?;
        if let Some(own) =
            files.run.as_ref().and_then(|run| run.trees().own_distances.as_ref()).filter(|_| given.is_some())
        {
            warn!(
                "the teacher in the picture has the tree's plain distances, and the run learnt those of {}.",
                own.name
            );
        }
        maps = attention(&model, planting, &words, given.map(|(tree, _)| tree))?;
    }
    let rows = Vec::from_iter(drawn.chunks(1).chain([&maps[..]]));
    Ok(Picture::grid(&rows, "A sentence's tree and attention").file(&Vec::new()))
}
