//! Plain text with one sentence a line.

use std::{io, path::Path};

use anyhow::{Result, bail};
use espalier_io::encoding::Encoding;

use super::{
    Format,
    lines::{Lines, without_compression},
    plain,
};
use crate::splitting::Splitting;

pub struct Text {
    /// For messages.
    pub name: String,
    /// In lower case, and without `.gz` or `.xz`.
    pub extension: String,
    pub lines: Vec<String>,
}

pub fn extension(path: &Path) -> String {
    without_compression(path).extension().unwrap_or_default().to_string_lossy().to_lowercase()
}

/// Visits each line, and gives the text with none. No path, or `-`, is standard input.
pub fn for_each_line(
    path: Option<&Path>,
    encoding: Encoding,
    mut visit: impl FnMut(&str) -> Result<()>,
) -> Result<Text> {
    let path = path.filter(|path| *path != Path::new("-"));
    let name = path.unwrap_or(Path::new("standard input"));
    let mut reader = match path {
        Some(path) if Format::of_path(path).is_some() => bail!(
            "{} is a treebank, and this reads plain text. Get its words with \
             `espalier-pipeline convert FILE --structure none`, and add --pre-split.",
            path.display()
        ),
        Some(path) => Lines::open(path, encoding)?,
        None => Lines::new(name, Box::new(io::stdin()), encoding),
    };
    while let Some((_, line)) = reader.next_line()? {
        visit(line)?;
    }
    Ok(Text { name: name.display().to_string(), extension: extension(name), lines: Vec::new() })
}

pub fn read(path: Option<&Path>, encoding: Encoding) -> Result<Text> {
    let mut lines = Vec::new();
    let text = for_each_line(path, encoding, |line| {
        lines.push(line.to_owned());
        Ok(())
    })?;
    Ok(Text { lines, ..text })
}

/// Whether a line ends as a sentence does, but for any closing marks.
pub fn has_end(text: &str) -> bool {
    text.trim_end_matches([' ', '"', '\'', ')', ']', '”', '’', '»', '“', '_', '」', '』'])
        .ends_with(['.', '!', '?', '…', '。', '！', '？', '।', '؟'])
}

/// Cuts running words into sentences, by the rules for plain text.
pub fn sentences(words: &[String]) -> Vec<Vec<String>> {
    let starts = plain::sentence_starts(&words.join(" "), &Splitting::penn(None));
    let (mut sentences, mut offset) = (vec![Vec::new(); starts.len()], 0);
    for word in words {
        sentences[starts.partition_point(|&start| start <= offset) - 1].push(word.clone());
        offset += word.len() + 1;
    }
    sentences.retain(|sentence| !sentence.is_empty());
    sentences
}

pub fn words(line: &str) -> Vec<String> {
    line.split_whitespace().map(str::to_owned).collect()
}
