//! A parser's trees as tables, for the Python package.

use anyhow::{Context, Result};
use espalier_cli::trainer::{AnnotateFlags, TreeFormat};
use espalier_formats::run::Table;
use espalier_io::progress::Progress;
use espalier_syntax::{
    parsed::Parsed,
    splitter::{text_of, words_of},
    tree::{PhraseTree, Tree},
};

use super::{Annotator, shards::Shards};
use crate::{
    draw,
    serve::{Input, MOST_PICTURES, Reply},
};

/// Enough to keep the passes full. Progress is told after each portion.
const LINES_AT_A_TIME: usize = 1024;

/// Each sentence comes with its number.
fn pictures(sentences: &[(usize, Parsed)], format: TreeFormat) -> Vec<String> {
    let picture = |(number, parsed): &(usize, Parsed)| {
        let tree = match format {
            TreeFormat::Conllu => Tree::Dependency(parsed.dependencies.clone()?),
            TreeFormat::Brackets => Tree::Phrase(parsed.phrases.clone()?),
        };
        draw::svg_of_a_tree(format!("Sentence {number}"), tree)
    };
    sentences.iter().take(MOST_PICTURES).filter_map(picture).collect()
}

fn written(parsed: &Parsed, number: usize, format: TreeFormat) -> Result<String> {
    let text = match format {
        TreeFormat::Conllu => parsed.conllu(true).map(|own| format!("# sent_id = {number}\n{}\n", own.trim_end())),
        TreeFormat::Brackets => parsed.brackets().map(|own| own.trim_end().to_owned()),
    };
    text.context("the parser gives no such tree")
}

/// Each line is a sentence, and gets a row.
pub fn frame_of_trees(flags: &AnnotateFlags, annotator: &mut Annotator, input: &Input) -> Result<Reply> {
    let (format, progress) =
        (super::formats(flags, annotator.config)?[0], Progress::new("sentence", input.lines.len()));
    let mut sentences = Vec::new();
    for lines in Vec::from_iter((1..).zip(&input.lines)).chunks(LINES_AT_A_TIME) {
        let split =
            |&(number, line): &(usize, &String)| annotator.sentences(line, true, flags, || input.place(number - 1));
        let paragraphs = lines.iter().map(split).collect();
        for (&(number, _), parsed) in lines.iter().zip(annotator.parse(paragraphs, flags)?) {
            sentences.extend(parsed.into_iter().map(|own| (number, own)));
        }
        progress.advance(lines.len());
    }
    let trees = sentences.iter().map(|(number, own)| written(own, *number, format)).collect::<Result<Vec<_>>>()?;
    let table = input.sentences(sentences.iter().map(|(number, _)| *number)).texts("tree", trees.iter());
    Ok(Reply { table: Some(table), pictures: pictures(&sentences, format) })
}

/// The lines or files are running text, and each word gets a row.
pub fn frame_of_words(flags: &AnnotateFlags, annotator: &mut Annotator, input: &Input) -> Result<Reply> {
    let (format, mut sentences, mut places) = (super::formats(flags, annotator.config)?[0], Vec::new(), Vec::new());
    super::with_scratch(|scratch| {
        let sources = super::sources(flags, input.lines.join("\n").as_bytes(), &scratch.join(&input.name))?;
        // This reading finds any fault in the text before any of it is parsed.
        let shards = Shards::of(&sources).collect::<Result<Vec<_>>>()?;
        let progress = Progress::new("shard", shards.len());
        for shard in &shards {
            for (paragraph, parsed) in annotator.trees(shard, flags)?.0 {
                places.extend(parsed.iter().map(|_| paragraph.id()));
                sentences.extend((sentences.len() + 1..).zip(parsed));
            }
            progress.advance(1);
        }
        Ok(())
    })?;
    let words = Vec::from_iter(sentences.iter().map(|(_, parsed)| words_of(&parsed.tokens)));
    // For each word, the index of its sentence.
    let owners = || words.iter().enumerate().flat_map(|(index, words)| words.iter().map(move |_| index));
    let mut table = Table::new("")
        .integers("sentence_id", owners().map(|index| index + 1))
        .integers("token_id", words.iter().flat_map(|words| 1..=words.len()))
        .texts("token", words.iter().flatten());
    let config = annotator.config;
    if config.dependencies.is_some() {
        let trees = || sentences.iter().filter_map(|(_, parsed)| parsed.dependencies.as_ref());
        table = table
            .texts("upos", trees().flat_map(|tree| &tree.tags))
            .integers("head", trees().flat_map(|tree| tree.heads.iter().copied()))
            .texts("deprel", trees().flat_map(|tree| &tree.relations));
    }
    if config.phrases.is_some() {
        let phrases = sentences.iter().filter_map(|(_, parsed)| parsed.phrases.as_ref());
        let trees = sentences.iter().map(|(number, parsed)| written(parsed, *number, TreeFormat::Brackets));
        let trees = trees.collect::<Result<Vec<_>>>()?;
        table = table
            .texts("xpos", phrases.flat_map(PhraseTree::tagged_words).map(|(_, tag)| tag))
            .texts("tree", owners().map(|index| &trees[index]));
    }
    let texts = Vec::from_iter(sentences.iter().map(|(_, parsed)| text_of(&parsed.tokens)));
    let table = table
        .texts("sentence", owners().map(|index| texts[index].trim_end()))
        .texts("source", owners().map(|index| &places[index]));
    Ok(Reply { table: Some(table), pictures: pictures(&sentences, format) })
}
