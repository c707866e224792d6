//! Lines of text, handed out in portions. They wait in a temporary file, so that a fault in the last line is found
//! before any is scored, even on standard input.

use std::{
    env,
    fs::File,
    io::{self, BufRead, BufReader, BufWriter, Seek, Write},
    path::Path,
};

use anyhow::{Context, Result};
use espalier_io::encoding::Encoding;
use espalier_syntax::{language::Spacing, treebank::text};

use super::portions::WORDS_AT_A_TIME;

pub struct Lines {
    /// For messages.
    pub name: String,
    pub spacing: Spacing,
    /// How many sentences or documents they make.
    pub texts: usize,
    in_documents: bool,
    waiting: io::Lines<BufReader<File>>,
    handed_out: usize,
}

pub fn no_temporary_file() -> String {
    format!("cannot write a temporary file in {}. Set TMPDIR to a folder with room", env::temp_dir().display())
}

impl Lines {
    pub fn read(file: Option<&Path>, encoding: Encoding, in_documents: bool) -> Result<Self> {
        let mut copy = BufWriter::new(tempfile::tempfile().with_context(no_temporary_file)?);
        let (mut spacing, mut texts, mut goes_on) = (Spacing::default(), 0, false);
        let input = text::for_each_line(file, encoding, |line| {
            let has_words = !line.trim().is_empty();
            spacing = spacing.with(line.split_whitespace());
            texts += usize::from(has_words && !goes_on);
            goes_on = has_words && in_documents;
            writeln!(copy, "{line}").with_context(no_temporary_file)
        })?;
        let mut copy = copy.into_inner().with_context(no_temporary_file)?;
        copy.rewind()?;
        let waiting = BufReader::new(copy).lines();
        Ok(Self { name: input.name, spacing, texts, in_documents, waiting, handed_out: 0 })
    }

    /// Whole texts, with the number of their first line.
    pub fn next_portion(&mut self) -> Result<Option<(usize, Vec<String>)>> {
        let (first, mut lines, mut words) = (self.handed_out + 1, Vec::new(), 0);
        for line in self.waiting.by_ref() {
            let line = line?;
            let count = line.split_whitespace().count();
            words += count.max(1);
            lines.push(line);
            if words >= WORDS_AT_A_TIME && (count == 0 || !self.in_documents) {
                break;
            }
        }
        self.handed_out += lines.len();
        Ok((!lines.is_empty()).then_some((first, lines)))
    }
}
