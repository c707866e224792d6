//! A treebank file as one tree a line.

use std::{
    collections::BTreeMap,
    io::{self, BufWriter, Write},
    path::PathBuf,
};

use anyhow::{Result, ensure};
use clap::Args;
use espalier_corpus::{
    dataset::Split,
    tree::{Structure, Tree},
    treebank::Treebank,
};

#[derive(Args)]
pub struct Arguments {
    /// CoNLL-U or brackets: plain, .gz or .xz
    file: PathBuf,
    /// constituency or binary for brackets, dependency for WORD/HEAD/RELATION, none for words
    #[arg(long)]
    structure: Structure,
    /// Leave out broken sentences, with a warning for each
    #[arg(long)]
    skip_invalid: bool,
}

fn one_line(tree: &Tree) -> String {
    let words = tree.words().into_iter().map(|word| word.replace(char::is_whitespace, "_"));
    let words: Vec<String> = match tree {
        Tree::Phrase(tree) => return tree.to_string(),
        Tree::Dependency(tree) => words
            .zip(&tree.heads)
            .zip(&tree.relations)
            .map(|((word, head), relation)| format!("{word}/{head}/{relation}"))
            .collect(),
        Tree::Words(_) => words.collect(),
    };
    words.join(" ")
}

pub fn run(arguments: &Arguments) -> Result<()> {
    let treebank =
        Treebank::find(None, BTreeMap::from([(Split::Train, vec![arguments.file.clone()])]), arguments.structure)?;
    let source = &treebank.splits[&Split::Train][0];
    // A first pass finds any fault, so that an error leaves no half of the output behind.
    let (mut kept, mut without_words) = (0, 0);
    for block in source.blocks()? {
        match block?.parse() {
            Ok(sentences) => {
                for sentence in sentences {
                    *if sentence.tree.words().is_empty() { &mut without_words } else { &mut kept } += 1;
                }
            }
            Err(fault) if arguments.skip_invalid => eprintln!("warning: skipped {fault}"),
            Err(fault) => return Err(fault.into()),
        }
    }
    ensure!(kept > 0, "{} has no sentence", source.path.display());
    if without_words > 0 {
        eprintln!("Skipped {without_words} tree(s) with no words.");
    }
    let mut out = BufWriter::new(io::stdout().lock());
    for block in source.blocks()? {
        for sentence in
            block?.parse().unwrap_or_default().into_iter().filter(|sentence| !sentence.tree.words().is_empty())
        {
            writeln!(out, "{}", one_line(&arguments.structure.apply(sentence.tree)))?;
        }
    }
    Ok(out.flush()?)
}
