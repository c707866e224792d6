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
    tree::{NotProjective, Structure, Tree},
    treebank::{Sentence, Treebank},
};

use crate::conversion_flags::{ConversionFlags, warn_of_heavy_loss};

#[derive(Args)]
pub struct Arguments {
    /// CoNLL-U or brackets: plain, .gz or .xz
    file: PathBuf,
    /// constituency, binary or a conversion such as flat-pos for brackets, dependency for WORD/HEAD/RELATION, none for words
    #[arg(long)]
    structure: Structure,
    /// Leave out broken sentences, with a warning for each
    #[arg(long)]
    skip_invalid: bool,
    #[command(flatten)]
    conversion: ConversionFlags,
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
    let (structure, options) = (arguments.structure, arguments.conversion.options(arguments.structure)?);
    let treebank = Treebank::find(None, BTreeMap::from([(Split::Train, vec![arguments.file.clone()])]), structure)?;
    let source = &treebank.splits[&Split::Train][0];
    let converted = |sentence: Sentence| match sentence.tree {
        tree if tree.words().is_empty() => Err("no words"),
        tree => structure.apply(tree, options).map_err(NotProjective::reason),
    };
    // A first pass finds any fault, so that an error leaves no half of the output behind.
    let (mut kept, mut skipped) = (0, BTreeMap::<&str, usize>::new());
    for block in source.blocks()? {
        match block?.parse() {
            Ok(sentences) => sentences.into_iter().for_each(|sentence| match converted(sentence) {
                Ok(_) => kept += 1,
                Err(reason) => *skipped.entry(reason).or_default() += 1,
            }),
            Err(fault) if arguments.skip_invalid => eprintln!("warning: skipped {fault}"),
            Err(fault) => return Err(fault.into()),
        }
    }
    skipped.iter().for_each(|(reason, count)| eprintln!("Skipped {count} tree(s) with {reason}."));
    warn_of_heavy_loss(|reason| skipped.get(reason).copied().unwrap_or(0), kept);
    ensure!(kept > 0, "{} has no sentence{}", source.path.display(), if skipped.is_empty() { "" } else { " left" });
    let mut out = BufWriter::new(io::stdout().lock());
    for block in source.blocks()? {
        for tree in block?.parse().unwrap_or_default().into_iter().flat_map(converted) {
            writeln!(out, "{}", one_line(&tree))?;
        }
    }
    Ok(out.flush()?)
}
