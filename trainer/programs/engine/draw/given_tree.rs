//! The tree that a sentence is drawn beside: the user's, or a parser's.

use std::{collections::BTreeMap, path::Path};

use anyhow::{Context, Result, ensure};
use espalier_io::encoding::Encoding;
use espalier_syntax::{
    splitter::Token,
    splitting::NormalForm,
    tree::{ConversionOptions, Structure, Tree},
    treebank::{self, Format, Split, Treebank},
};
use espalier_trainer::{
    measures::parser,
    models::files::ModelFiles,
    torch::{HardwareRequest, Work},
};

/// The same for a sentence however its words are split, and its quotation marks spelled.
fn letters<'a>(words: impl IntoIterator<Item = &'a str>) -> String {
    NormalForm::Nfc.of(&String::from_iter(words)).replace(|c: char| !c.is_alphanumeric(), "")
}

/// `given` is brackets or a file. The sentence is as it was `typed`, or as the model splits it into `words`.
pub fn read(given: &str, typed: &str, words: &[String]) -> Result<Tree> {
    let wanted = [letters([typed]), letters(words.iter().map(String::as_str))];
    let path = Path::new(given);
    if !path.exists() {
        ensure!(
            given.trim_start().starts_with('('),
            "there is no file {given}. Give --tree a treebank's file, or brackets."
        );
        let read =
            treebank::read_bytes(Format::Brackets, given.as_bytes())?.into_iter().next().context("--tree is empty.")?;
        let tree = read.context("cannot read the brackets of --tree")?.tree;
        ensure!(
            wanted.contains(&letters(tree.words())),
            "the tree has the words {:?}, and not the sentence's. Correct one.",
            tree.words()
        );
        return Ok(tree);
    }
    let open = |structure| {
        let files = BTreeMap::from([(Split::Train, vec![path.to_owned()])]);
        Treebank::find(None, files, structure, Encoding::default(), || Ok(Default::default()))
    };
    let format = open(Structure::None)?.format;
    ensure!(format != Format::Text, "{given} has no trees. Give --tree CoNLL-U or brackets.");
    for block in open(Structure::native(format))?.splits[&Split::Train][0].blocks()? {
        let tree = block?.parse()?.tree;
        if !tree.words().is_empty() && wanted.contains(&letters(tree.words())) {
            return Ok(tree);
        }
    }
    anyhow::bail!("no tree in {given} has the words of the sentence. Type it as the treebank has it.")
}

/// In the `wanted` format, if the parser has both.
pub fn parse(files: &ModelFiles, words: &[String], wanted: Option<Format>, request: HardwareRequest) -> Result<Tree> {
    let (hardware, tokens) = (request.choose(Work::Scoring)?, words.iter().map(|word| Token::alone(word)).collect());
    let parsed = parser::load(files, &hardware)?.parse(vec![tokens], false)?.remove(0);
    let (arcs, phrases) = (parsed.dependencies.map(Tree::Dependency), parsed.phrases.map(Tree::Phrase));
    if wanted == Some(Format::Brackets) { phrases.or(arcs) } else { arcs.or(phrases) }
        .context("the parser gives no tree")
}

/// In the model's structure if that is made from such a tree, and else as it is.
pub fn as_trained(tree: Tree, trained: Option<(Structure, ConversionOptions)>) -> (Tree, Structure) {
    let format = if let Tree::Dependency(_) = tree { Format::Conllu } else { Format::Brackets };
    let suited = trained.filter(|(structure, _)| structure.format() == Some(format));
    let converted = |(structure, options): (Structure, _)| {
        Some((structure.apply(tree.clone(), ConversionOptions { projectivize: true, ..options }).ok()?, structure))
    };
    suited.and_then(converted).unwrap_or((tree, Structure::native(format)))
}
