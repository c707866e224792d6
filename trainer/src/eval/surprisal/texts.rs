//! The texts that lines or rows make up, and where in them each line or row lies.

use std::{collections::HashMap, ops::Range};

use anyhow::{Context, Result, ensure};
use clap::{Args, ValueEnum};
use espalier_corpus::treebank::text::words;

use crate::{eval::delimited::Delimited, team};

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Holding {
    Sentences,
    Words,
}

#[derive(Args)]
#[command(next_help_heading = "Tables")]
pub struct TableArguments {
    /// Read a CSV or TSV, whose text is in this column, and add the surprisals to it
    #[arg(long, value_name = "NAME")]
    pub column: Option<String>,
    /// The column, or columns, that tell documents apart
    #[arg(long, value_name = "NAME", value_delimiter = ',', requires = "column")]
    document_column: Vec<String>,
    /// Those that tell a document's sentences apart, such as item,condition
    #[arg(long, value_name = "NAME", value_delimiter = ',', requires = "column")]
    sentence_column: Vec<String>,
    /// The number of each word or region in its sentence. Rows may then repeat, in any order
    #[arg(long, value_name = "NAME", requires = "column")]
    position_column: Option<String>,
    /// What each row holds [default: words if there are positions, or if every cell is one word]
    #[arg(long, requires = "column", conflicts_with = "position_column")]
    rows: Option<Holding>,
}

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

/// Each group's rows, in the order in which the groups first appear.
fn grouped<K: std::hash::Hash + Eq>(
    rows: impl IntoIterator<Item = usize>,
    key: impl Fn(usize) -> K,
) -> Vec<Vec<usize>> {
    let (mut places, mut groups) = (HashMap::new(), Vec::<Vec<usize>>::new());
    for row in rows {
        let place = *places.entry(key(row)).or_insert(groups.len());
        groups.resize_with(groups.len().max(place + 1), Vec::new);
        groups[place].push(row);
    }
    groups
}

fn number(cell: &str) -> Option<f64> {
    cell.trim().parse().ok().filter(|number: &f64| number.is_finite())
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

    pub fn of_table(table: &Delimited, column: &str, arguments: &TableArguments, in_documents: bool) -> Result<Self> {
        let layout = Layout::new(table, column, arguments)?;
        let (mut texts, mut gaps) = (Self::default(), Vec::new());
        texts.spans = vec![Span { text: 0, words: 0..0 }; table.rows.len()];
        for document in grouped(0..table.rows.len(), |row| layout.cells(row, &layout.document)) {
            let sentences =
                layout.sentences(document).into_iter().map(|rows| layout.parts(rows)).collect::<Result<Vec<_>>>()?;
            if in_documents && layout.sentence.is_empty() {
                layout.ensure_sentences_once(&sentences)?;
            }
            gaps.extend(layout.gaps(&sentences, in_documents));
            for (index, parts) in sentences.iter().enumerate() {
                if !in_documents || index == 0 {
                    texts.begin_text();
                }
                let spans = texts.add(parts.iter().map(|repeats| words(layout.text(repeats[0]))).collect());
                parts
                    .iter()
                    .zip(spans)
                    .for_each(|(repeats, span)| repeats.iter().for_each(|&row| texts.spans[row] = span.clone()));
            }
        }
        if let Some(&first) = gaps.first() {
            team::say(format!(
                "warning: the numbers of words or sentences skip one {} time(s), first before {}. If rows were filtered out, the model has not \
                 seen those words: score the whole table first.",
                gaps.len(),
                table.place(first)
            ));
        }
        if let Some(first) = texts
            .texts
            .iter()
            .flatten()
            .next()
            .filter(|_| layout.holding == Holding::Words && layout.positions.is_empty())
        {
            team::say(format!(
                "With no --position-column, a sentence is its rows in their order. The first begins: {}",
                first[..first.len().min(40)].join(" ")
            ));
        }
        Ok(texts)
    }
}

struct Layout<'a> {
    table: &'a Delimited,
    column: usize,
    document: Vec<usize>,
    sentence: Vec<usize>,
    /// For each row, or empty.
    positions: Vec<f64>,
    lowest_position: f64,
    holding: Holding,
}

impl<'a> Layout<'a> {
    fn new(table: &'a Delimited, column: &str, arguments: &TableArguments) -> Result<Self> {
        let columns = |names: &[String]| names.iter().map(|name| table.column(name)).collect::<Result<Vec<_>>>();
        let (column, document, sentence) =
            (table.column(column)?, columns(&arguments.document_column)?, columns(&arguments.sentence_column)?);
        let mut positions = Vec::new();
        for position in columns(arguments.position_column.as_slice())? {
            for (row, cells) in table.rows.iter().enumerate() {
                let cell = &cells[position];
                // Spreadsheets leave rows of empty cells.
                let is_blank = cells.iter().all(|cell| cell.trim().is_empty());
                positions.push(number(cell).or(is_blank.then_some(f64::INFINITY)).with_context(|| {
                    format!("{}: the position is {cell:?}. Give every row a number.", table.place(row))
                })?);
            }
        }
        let single = table.rows.iter().filter(|cells| cells[column].split_whitespace().count() <= 1).count();
        let has_single_words = table.rows.len() > 1 && single == table.rows.len();
        ensure!(
            2 * single <= table.rows.len()
                || single == table.rows.len()
                || arguments.rows.is_some()
                || arguments.position_column.is_some(),
            "most cells are one word, and some are more. Say what a row is, with --position-column, --rows words or --rows sentences."
        );
        let has_words = has_single_words || arguments.position_column.is_some();
        ensure!(
            !has_words
                || arguments.rows.is_some()
                || arguments.position_column.is_some()
                || document.len() + sentence.len() > 0,
            "every cell is one word, and nothing says which words make a sentence. Name the columns that do with \
             --sentence-column and --position-column. Or give --rows words for one running text, or --rows sentences."
        );
        let holding = arguments.rows.unwrap_or(if has_words { Holding::Words } else { Holding::Sentences });
        let lowest_position = positions.iter().copied().fold(f64::INFINITY, f64::min);
        Ok(Self { table, column, document, sentence, positions, lowest_position, holding })
    }

    fn text(&self, row: usize) -> &'a str {
        self.table.rows[row][self.column].trim()
    }

    fn cells(&self, row: usize, columns: &[usize]) -> Vec<&'a str> {
        columns.iter().map(|&column| self.table.rows[row][column].trim()).collect()
    }

    /// A document's rows by sentence: in the order of their numbers, or else as they first appear.
    fn sentences(&self, rows: Vec<usize>) -> Vec<Vec<usize>> {
        let is_alone = self.sentence.is_empty() && self.holding == Holding::Sentences;
        let mut sentences = grouped(rows, |row| (self.cells(row, &self.sentence), is_alone.then_some(row)));
        let numbers = |rows: &Vec<usize>| {
            self.cells(rows[0], &self.sentence).into_iter().map(number).collect::<Option<Vec<f64>>>()
        };
        if sentences.iter().all(|rows| numbers(rows).is_some()) {
            sentences.sort_by(|a, b| numbers(a).partial_cmp(&numbers(b)).unwrap_or(std::cmp::Ordering::Equal));
        }
        sentences
    }

    /// A sentence's parts in their order, each as the rows that repeat it.
    fn parts(&self, mut rows: Vec<usize>) -> Result<Vec<Vec<usize>>> {
        if self.holding == Holding::Words && self.positions.is_empty() {
            self.ensure_said_once(&rows)?;
            return Ok(rows.into_iter().map(|row| vec![row]).collect());
        }
        let position = |row: usize| self.positions.get(row).copied().unwrap_or(0.0);
        rows.sort_by(|&a, &b| position(a).total_cmp(&position(b)));
        let parts: Vec<Vec<usize>> =
            rows.chunk_by(|&a, &b| position(a) == position(b)).map(<[usize]>::to_vec).collect();
        for pair in parts.iter().flat_map(|repeats| repeats.windows(2)) {
            let [first, second] =
                [pair[0], pair[1]].map(|row| format!("{} has {:?}", self.table.place(row), self.text(row)));
            ensure!(
                self.text(pair[0]) == self.text(pair[1]),
                "{first} and {second}, at the same place of the same sentence. Name every column that tells them apart, with \
                 --document-column, --sentence-column (such as item,condition) and --position-column."
            );
        }
        Ok(parts)
    }

    /// The rows before which a number is missing. Positions start again in each sentence, or run on.
    fn gaps(&self, sentences: &[Vec<Vec<usize>>], in_documents: bool) -> Vec<usize> {
        let rows: Vec<(usize, bool)> = sentences
            .iter()
            .flat_map(|parts| parts.iter().enumerate().map(|(at, repeats)| (repeats[0], at == 0)))
            .collect();
        let sentence_number = |row| if let [only] = self.cells(row, &self.sentence)[..] { number(only) } else { None };
        let position = |row: usize| self.positions.get(row).copied().filter(|position| position.is_finite());
        let follows_a_gap = |at: usize| {
            let ((row, starts), before) = (rows[at], at.checked_sub(1).map(|before| rows[before].0));
            let runs_on = |own: f64| {
                before
                    .and_then(position)
                    .is_some_and(|earlier| if starts { own == earlier + 1.0 } else { own <= earlier + 1.0 })
            };
            let lacks_a_word =
                position(row).is_some_and(|own| !(runs_on(own) || starts && own == self.lowest_position));
            lacks_a_word
                || in_documents
                    && before
                        .and_then(sentence_number)
                        .zip(sentence_number(row))
                        .is_some_and(|(earlier, own)| own > earlier + 1.0)
        };
        (0..rows.len()).filter(|&at| follows_a_gap(at)).map(|at| rows[at].0).collect()
    }

    /// A sentence that each participant's row repeats would be its own context.
    fn ensure_sentences_once(&self, sentences: &[Vec<Vec<usize>>]) -> Result<()> {
        let rows = || sentences.iter().map(|parts| parts[0][0]).filter(|&row| !self.text(row).is_empty());
        ensure!(
            3 * grouped(rows(), |row| self.text(row)).len() > 2 * rows().count() || rows().count() < 2,
            "{}: this document's sentences repeat, as if for several participants. Name their numbers with --sentence-column.",
            self.table.place(sentences[0][0][0])
        );
        Ok(())
    }

    /// Without positions, the rows of several participants would read as one long sentence.
    fn ensure_said_once(&self, rows: &[usize]) -> Result<()> {
        let words: Vec<&str> = rows.iter().map(|&row| self.text(row)).collect();
        let stutters = words.chunk_by(|a, b| a == b).count() * 3 <= words.len() * 2;
        let starts_again = (2..=words.len() / 2).any(|length| words[..length] == words[length..2 * length]);
        let is_scattered = rows[rows.len() - 1] - rows[0] >= rows.len();
        ensure!(
            !(words.len() > 3 && stutters || starts_again || is_scattered),
            "{}: this sentence's rows repeat or lie apart, as if for several participants. Name the words' numbers with --position-column.",
            self.table.place(rows[0])
        );
        Ok(())
    }
}
