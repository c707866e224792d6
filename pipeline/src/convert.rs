//! A treebank file as one tree a line.

use std::{
    collections::BTreeMap,
    io::{self, BufWriter, Write},
    path::PathBuf,
};

use anyhow::{Result, ensure};
use clap::Args;
use espalier_cli::values::choice;
use espalier_formats::dataset::Split;
use espalier_io::encoding::Encoding;
use espalier_syntax::{
    splitting::Splitting,
    tree::{NotProjective, Structure, Tree},
    treebank::{Layout, Plain, Sentence, Treebank},
};
use log::{info, warn};

use crate::{
    conversion_flags::{ConversionFlags, warn_of_heavy_loss},
    faults::{self, Faults},
};

#[derive(Args)]
pub struct Arguments {
    /// CoNLL-U, brackets or plain text, also as .gz or .xz
    file: PathBuf,
    /// constituency, binary or a conversion such as flat-pos for brackets, dependency for WORD/HEAD/RELATION, none for words
    #[arg(long)]
    structure: Structure,
    /// Leave out broken sentences, with a warning for each
    #[arg(long)]
    skip_invalid: bool,
    /// The file's encoding, unless it has a byte-order mark
    #[arg(long, value_name = "NAME", default_value_t)]
    encoding: Encoding,
    /// What a line of plain text is: a sentence (lines), a paragraph, part of one (wrapped), or WikiText [default: as the first lines suggest]
    #[arg(long, value_parser = choice::<Layout>())]
    layout: Option<Layout>,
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
    let treebank = Treebank::find(
        None,
        BTreeMap::from([(Split::Train, vec![arguments.file.clone()])]),
        structure,
        arguments.encoding,
        || Ok(Plain { layout: arguments.layout, splitting: Splitting::penn(None), keeps_paragraphs: false }),
    )?;
    let source = &treebank.splits[&Split::Train][0];
    let converted = |sentence: Sentence| match sentence.tree {
        tree if tree.words().is_empty() => Err("no words"),
        tree => structure.apply(tree, options).map_err(NotProjective::reason),
    };
    // A first pass finds any fault, so that an error leaves no half of the output behind.
    let (mut kept, mut skipped) = (0, BTreeMap::<&str, usize>::new());
    let (mut faults, mut has_words) = (Faults::default(), false);
    for block in source.blocks()? {
        match block?.parse().map(converted) {
            Ok(Ok(tree)) => (kept, has_words) = (kept + 1, has_words || !faults::is_blanked(&tree.words())),
            Ok(Err(reason)) => *skipped.entry(reason).or_default() += 1,
            Err(fault) if arguments.skip_invalid => warn!("skipped {fault}"),
            Err(fault) => faults.add(&fault),
        }
    }
    faults.refuse()?;
    skipped.iter().for_each(|(reason, count)| info!("Skipped {count} tree(s) with {reason}."));
    warn_of_heavy_loss(|reason| skipped.get(reason).copied().unwrap_or(0), kept);
    ensure!(kept > 0, "{} has no sentence{}", source.path.display(), if skipped.is_empty() { "" } else { " left" });
    ensure!(has_words, faults::without_its_text(source.path.display()));
    let mut out = BufWriter::new(io::stdout().lock());
    for block in source.blocks()? {
        if let Ok(Ok(tree)) = block?.parse().map(converted) {
            writeln!(out, "{}", one_line(&tree))?;
        }
    }
    Ok(out.flush()?)
}
