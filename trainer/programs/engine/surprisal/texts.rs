//! The texts that lines or rows make up, and where in them each line or row lies.

use std::ops::Range;

use anyhow::Result;
use espalier_cli::trainer::TableFlags;
use espalier_formats::items::delimited::Delimited;
use espalier_syntax::treebank::text::words;
use espalier_trainer::scorer::ScoredWord;

use super::layout::Layout;

#[derive(Clone)]
pub struct Span {
    pub text: usize,
    /// Counted through the text's sentences.
    pub words: Range<usize>,
}

#[derive(Default)]
pub struct Texts {
    /// Each is sentences of words, and may be empty.
    pub texts: Vec<Vec<Vec<String>>>,
    /// One for each line or row.
    pub spans: Vec<Span>,
    words_in_the_last: usize,
}

impl Texts {
    fn begin_text(&mut self) {
        self.texts.push(Vec::new());
        self.words_in_the_last = 0;
    }

    /// Adds a sentence to the last text, and gives each part's span.
    fn add(&mut self, parts: Vec<Vec<String>>) -> Vec<Span> {
        let (text, next) = (self.texts.len() - 1, &mut self.words_in_the_last);
        let spans =
            parts.iter().map(|part| Span { text, words: std::mem::replace(next, *next + part.len())..*next }).collect();
        self.texts[text].extend(Some(parts.concat()).filter(|sentence| !sentence.is_empty()));
        spans
    }

    pub fn of_lines(lines: &[String], in_documents: bool) -> Self {
        let mut texts = Self::default();
        for words in lines.iter().map(|line| words(line)) {
            if !in_documents || words.is_empty() || texts.texts.is_empty() {
                texts.begin_text();
            }
            let spans = texts.add(vec![words]);
            texts.spans.extend(spans);
        }
        texts
    }

    /// Every so many rows are one sentence's regions, whose text is in the last column.
    pub fn of_regions(table: &Delimited, regions: usize) -> Self {
        let mut texts = Self::default();
        for rows in table.rows.chunks(regions) {
            texts.begin_text();
            let spans = texts.add(rows.iter().filter_map(|cells| cells.last()).map(|text| words(text)).collect());
            texts.spans.extend(spans);
        }
        texts
    }

    pub fn of_table(table: &Delimited, column: &str, flags: &TableFlags, in_documents: bool) -> Result<Self> {
        Self::of_rows(table, column, flags, in_documents, in_documents)
    }

    /// Each text is a document, whether or not a model is to read it `in_documents`.
    pub fn of_documents(table: &Delimited, column: &str, flags: &TableFlags, in_documents: bool) -> Result<Self> {
        Self::of_rows(table, column, flags, in_documents, true)
    }

    fn of_rows(table: &Delimited, column: &str, flags: &TableFlags, in_documents: bool, joins: bool) -> Result<Self> {
        let layout = Layout::new(table, column, flags)?;
        let mut texts = Self { spans: vec![Span { text: 0, words: 0..0 }; table.rows.len()], ..Self::default() };
        let documents = layout.documents(in_documents)?;
        for sentences in &documents {
            for (index, (parts, words)) in sentences.iter().zip(layout.words(sentences)?).enumerate() {
                if !joins || index == 0 {
                    texts.begin_text();
                }
                // Before each part come the words that no row has.
                for (repeats, span) in parts.iter().zip(texts.add(words).into_iter().skip(1).step_by(2)) {
                    repeats.iter().for_each(|&row| texts.spans[row] = span.clone());
                }
            }
        }
        layout.warn(&documents, in_documents);
        Ok(texts)
    }

    /// From each text's scores to each span's.
    pub fn by_span<'a>(&'a self, scored: &'a [Vec<ScoredWord>]) -> impl Iterator<Item = &'a [ScoredWord]> {
        self.spans.iter().map(|span| &scored[span.text][span.words.clone()])
    }
}
