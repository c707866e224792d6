//! Plain text with one sentence a line.

use std::{io, path::Path};

use anyhow::{Result, bail};

use super::{Format, lines::Lines};
use crate::{encoding::Encoding, tree::unescaped};

/// Each line's space-separated words, with `-LRB-` and its relatives read as in a treebank. No path, or `-`, is
/// standard input.
pub fn read_lines(path: Option<&Path>, encoding: Encoding) -> Result<Vec<Vec<String>>> {
    let mut lines = match path.filter(|path| *path != Path::new("-")) {
        Some(path) if Format::of_path(path).is_some() => bail!(
            "{} is a treebank, and this reads plain text. Get its words with \
             `espalier-pipeline convert FILE --structure none`, and add --pre-split.",
            path.display()
        ),
        Some(path) => Lines::open(path, encoding)?,
        None => Lines::new(Path::new("standard input"), Box::new(io::stdin()), encoding),
    };
    let mut sentences = Vec::new();
    while let Some((_, line)) = lines.next_line()? {
        sentences.push(line.split_whitespace().map(|word| unescaped(word.to_owned())).collect());
    }
    Ok(sentences)
}
