//! Plain text: files, JSON Lines and Parquet to sentences of words.

mod layout;
mod records;
mod sentences;
#[cfg(test)]
mod tests;

use std::{collections::VecDeque, path::Path, sync::Arc};

use anyhow::{Result, ensure};

use super::{Block, Source, text};
use crate::{
    language,
    splitting::{self, Splitting},
};
pub use layout::Layout;
use records::Line;
pub use sentences::starts as sentence_starts;

pub(super) const EXTENSIONS: [&str; 12] =
    ["txt", "text", "tokens", "raw", "train", "dev", "valid", "test", "jsonl", "ndjson", "json", "parquet"];
/// WikiText's stand-in for a rare word.
const UNKNOWN: &str = "<unk>";
/// How much of a file decides its layout, and how much of a wrapped paragraph is held.
const SAMPLED_BYTES: usize = 1 << 17;

/// How a corpus of plain text is read.
#[derive(Debug, Default)]
pub struct Plain {
    /// Found for each file, unless it is given.
    pub layout: Option<Layout>,
    pub splitting: Splitting,
    /// Whether a block is a paragraph, for a parser that finds sentences and words itself.
    pub keeps_paragraphs: bool,
}

/// Whether a folder's file is about the text, and no part of it.
pub(super) fn is_note(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    ["readme", "license", "licence", "copying", "dataset_info", "provenance.json"]
        .iter()
        .any(|note| name.starts_with(note))
}

pub(super) fn is_text(path: &Path) -> bool {
    !is_note(path) && EXTENSIONS.contains(&text::extension(path).as_str())
}

pub(super) fn words(block: &Block) -> Vec<String> {
    // Letters, so that its brackets are not split off.
    const HIDDEN: &str = "Xunknownwordx";
    let parts = block.source.plain.splitting.split(&text::words(&block.text.replace(UNKNOWN, HIDDEN)));
    parts.into_iter().flatten().map(|word| word.replace(HIDDEN, UNKNOWN)).collect()
}

pub(super) struct Cutter {
    source: Arc<Source>,
    lines: records::Lines,
    pub layout: Layout,
    /// Whether its start shows that the first release split it otherwise.
    pub was_misread: bool,
    paragraph: String,
    /// Where each line starts in the paragraph, and its number.
    line_starts: Vec<(usize, usize)>,
    /// The line at which the document starts. `None` while it is the file's first.
    document: Option<usize>,
    /// The last sentence's line, and how many have started there.
    last: (usize, usize),
    ready: VecDeque<Block>,
}

impl Cutter {
    pub fn open(source: Arc<Source>) -> Result<Self> {
        let (mut lines, mut sample, mut bytes) = (records::open(&source)?, Vec::new(), 0);
        while bytes < SAMPLED_BYTES
            && let Some(line) = lines.next().transpose()?
        {
            bytes += line.text.len() + 1;
            sample.push(line);
        }
        let (path, words) = (source.path.display(), Vec::from_iter(sample.iter().map(|line| text::words(&line.text))));
        ensure!(
            source.plain.keeps_paragraphs || !language::Spacing::of(&words).lacks_spaces(),
            "{path} has no spaces between its words. Let a parser find them, with `make annotate`, \
             or put a space between the words, as the model's treebank splits them."
        );
        let layout = match source.plain.layout {
            Some(layout) => layout,
            None => Layout::of(&sample, &source)?,
        };
        let has_new_starts =
            |text: &str| sentences::is_caseless(text) && sentences::starts(text, &source.plain.splitting).len() > 1;
        let was_misread = sample
            .iter()
            .any(|Line { text, .. }| splitting::was_misread(text) || layout != Layout::Lines && has_new_starts(text));
        let (paragraph, line_starts, document, last, ready) = Default::default();
        let lines = Box::new(sample.into_iter().map(Ok).chain(lines));
        Ok(Self { source, lines, layout, was_misread, paragraph, line_starts, document, last, ready })
    }

    pub fn next_block(&mut self) -> Result<Option<Block>> {
        while self.ready.is_empty() {
            let Some(line) = self.lines.next().transpose()? else {
                self.cut_paragraph(true);
                break;
            };
            self.add(line);
        }
        Ok(self.ready.pop_front())
    }

    fn add(&mut self, Line { number, text, starts_record }: Line) {
        let (text, is_wikitext) = (text.trim(), self.layout == Layout::Wikitext);
        let heading = layout::heading_level(text).filter(|_| is_wikitext);
        // The hub's WikiText has a row for each line.
        let starts_document = if is_wikitext { heading == Some(1) } else { starts_record };
        if starts_document || text.is_empty() {
            self.cut_paragraph(true);
        }
        if starts_document || text.is_empty() && self.layout == Layout::Lines {
            self.document = Some(number + usize::from(!starts_document && !self.source.has_records()));
        }
        if text.is_empty() || heading.is_some() {
            return;
        }
        // A wrapped line of a script that has no spaces may end inside a word.
        if self.source.plain.keeps_paragraphs && language::join_without_a_space(self.paragraph.trim_end(), text) {
            self.paragraph.pop();
        }
        self.line_starts.push((self.paragraph.len(), number));
        self.paragraph += &if is_wikitext { layout::unescaped_wikitext(text) } else { text.to_owned() };
        self.paragraph.push(' ');
        if self.layout != Layout::Wrapped || self.paragraph.len() > SAMPLED_BYTES {
            self.cut_paragraph(self.layout != Layout::Wrapped);
        }
    }

    /// Unless the paragraph has ended, its last sentence is held back.
    fn cut_paragraph(&mut self, has_ended: bool) {
        let (paragraph, line_starts) = (std::mem::take(&mut self.paragraph), std::mem::take(&mut self.line_starts));
        let mut starts = match self.layout {
            _ if paragraph.is_empty() => return,
            Layout::Lines => vec![0],
            _ if self.source.plain.keeps_paragraphs && has_ended => vec![0],
            _ => sentences::starts(&paragraph, &self.source.plain.splitting),
        };
        let line_at = |at: usize| line_starts[line_starts.partition_point(|&(start, _)| start <= at) - 1].1;
        match starts[..] {
            [_, .., held] if !has_ended => {
                (self.paragraph, self.line_starts) = (paragraph[held..].to_owned(), vec![(0, line_at(held))]);
            }
            _ => starts.push(paragraph.len()),
        }
        if self.source.plain.keeps_paragraphs {
            starts.drain(1..starts.len() - 1);
        }
        for bounds in starts.windows(2) {
            let (line, mut block) = (line_at(bounds[0]), Block::new(&self.source));
            self.last = (line, if self.last.0 == line { self.last.1 + 1 } else { 1 });
            block.push(line, &paragraph[bounds[0]..bounds[1]]);
            block.number_in_line = self.last.1;
            block.is_a_sentence = self.layout == Layout::Lines || !self.source.plain.keeps_paragraphs;
            block.document_id = self.document.map(|line| format!("{}:{line}", self.source.name).into());
            self.ready.push_back(block);
        }
    }
}
