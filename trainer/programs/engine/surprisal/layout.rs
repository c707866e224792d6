//! What a table's rows are, and which sentences they make.

use std::collections::HashMap;

use anyhow::{Context, Result, anyhow, bail, ensure};
use espalier_cli::trainer::{Holding, TableFlags};
use espalier_formats::items::{
    delimited::Delimited,
    whole_text::{self, Part},
};
use espalier_syntax::treebank::text::{has_end, words};
use log::{info, warn};

/// Its parts in their order, each as the rows that repeat it.
pub type Sentence = Vec<Vec<usize>>;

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

pub struct Layout<'a> {
    table: &'a Delimited,
    column: usize,
    document: Vec<usize>,
    sentence: Vec<usize>,
    whole_text: Option<usize>,
    /// For each row, or empty.
    positions: Vec<f64>,
    lowest_position: f64,
    holding: Holding,
}

impl<'a> Layout<'a> {
    pub fn new(table: &'a Delimited, column: &str, flags: &TableFlags) -> Result<Self> {
        let columns = |names: &[String]| names.iter().map(|name| table.column(name)).collect::<Result<Vec<_>>>();
        let (column, document, mut sentence) =
            (table.column(column)?, columns(&flags.document_column)?, columns(&flags.sentence_column)?);
        let whole_text = columns(flags.text_column.as_slice())?.pop();
        sentence.extend(whole_text.filter(|_| flags.sentence_column.is_empty()));
        let mut positions = Vec::new();
        for position in columns(flags.position_column.as_slice())? {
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
        let has_parts = flags.position_column.is_some() || whole_text.is_some();
        let is_told = has_parts || flags.rows.is_some();
        ensure!(
            is_told || 2 * single <= table.rows.len() || single == table.rows.len(),
            "{}: most cells are one word, and some are more. Say what a row is, with --position-column, --rows words or --rows sentences.",
            table.name
        );
        ensure!(
            is_told || !has_single_words || document.len() + sentence.len() > 0,
            "{}: every cell is one word, and nothing says which words make a sentence. Name the columns that do with \
             --sentence-column and --position-column. Or give --rows words for one running text, or --rows sentences.",
            table.name
        );
        let holding =
            flags.rows.unwrap_or(if has_parts || has_single_words { Holding::Words } else { Holding::Sentences });
        let lowest_position = positions.iter().copied().fold(f64::INFINITY, f64::min);
        let layout = Self { table, column, document, sentence, whole_text, positions, lowest_position, holding };
        layout.warn_of_missing_ids();
        if !is_told && holding == Holding::Sentences && layout.sentence.is_empty() {
            layout.ensure_no_regions()?;
        }
        Ok(layout)
    }

    /// Merged cells of a spreadsheet leave a value in their first row alone.
    fn warn_of_missing_ids(&self) {
        for &column in self.document.iter().chain(&self.sentence).filter(|&&column| Some(column) != self.whole_text) {
            let filled = (0..self.table.rows.len()).filter(|&row| !self.text(row).is_empty());
            let (missing, given): (Vec<_>, Vec<_>) = filled.partition(|&row| self.cells(row, &[column]) == [""]);
            if let Some(&first) = missing.first().filter(|_| !given.is_empty()) {
                warn!(
                    "{} has no {}, like {} row(s) in all, which count as having the same one. If cells were merged, fill each.",
                    self.table.place(first),
                    self.table.header[column].trim(),
                    missing.len()
                );
            }
        }
    }

    /// Each region would be scored as a sentence of its own, with no context.
    fn ensure_no_regions(&self) -> Result<()> {
        const NAMES_OF_POSITIONS: [&str; 6] = ["region", "position", "segment", "chunk", "zone", "roi"];
        let filled = Vec::from_iter((0..self.table.rows.len()).filter(|&row| !self.text(row).is_empty()));
        let is_capitalized = |row| self.text(row).starts_with(char::is_uppercase);
        let shows_its_sentences = filled.iter().any(|&row| is_capitalized(row) || has_end(self.text(row)));
        let names_positions = |column: &usize| {
            let heading = self.table.header[*column].to_lowercase();
            NAMES_OF_POSITIONS.iter().any(|name| heading.starts_with(name))
        };
        let counters = Vec::from_iter((0..self.table.header.len()).filter(names_positions));
        let runs_on = |&&[row, next]: &&[usize; 2]| {
            let counts_on = |&column: &usize| {
                let [own, later] = [row, next].map(|row| number(&self.table.rows[row][column]));
                own.zip(later).is_some_and(|(own, later)| own < later)
            };
            !has_end(self.text(row)) && (shows_its_sentences && !is_capitalized(next) || counters.iter().any(counts_on))
        };
        let cut = Vec::from_iter(filled.array_windows().filter(runs_on));
        // A table may be sorted by region, or have whole fillers among its items, so a column of regions counts in any order.
        let has_several = |&column: &usize| grouped(filled.iter().copied(), |row| self.cells(row, &[column])).len() > 1;
        let open = Vec::from_iter(filled.array_windows().filter(|&&[row, _]| !has_end(self.text(row))));
        let are_regions =
            2 * cut.len() >= filled.len() || 4 * open.len() >= filled.len() && counters.iter().any(has_several);
        match cut.first().or(open.first()) {
            Some(&&[row, next]) if are_regions => bail!(
                "{}: the rows look like regions of sentences, such as {:?} and then {:?}. Name the columns that tell the sentences \
                 apart with --sentence-column (such as item,condition), and the regions' numbers with --position-column. \
                 If each row stands alone, give --rows sentences.",
                self.table.place(row),
                self.text(row),
                self.text(next)
            ),
            _ => Ok(()),
        }
    }

    /// Each one's sentences.
    pub fn documents(&self, in_documents: bool) -> Result<Vec<Vec<Sentence>>> {
        let sentences = |rows| {
            let sentences =
                self.sentences(rows).into_iter().map(|rows| self.parts(rows)).collect::<Result<Vec<_>>>()?;
            if in_documents && self.sentence.is_empty() {
                self.ensure_sentences_once(&sentences)?;
            }
            Ok(sentences)
        };
        grouped(0..self.table.rows.len(), |row| self.cells(row, &self.document)).into_iter().map(sentences).collect()
    }

    /// For each of a document's sentences, in turn: words that no row has, and a part's words.
    pub fn words(&self, sentences: &[Sentence]) -> Result<Vec<Vec<Vec<String>>>> {
        let Some(column) = self.whole_text else {
            let of_part = |repeats: &Vec<usize>| [Vec::new(), words(self.text(repeats[0]))];
            return Ok(sentences.iter().map(|parts| parts.iter().flat_map(of_part).collect()).collect());
        };
        let part = |repeats: &Vec<usize>| Part {
            row: repeats[0],
            words: words(self.text(repeats[0])),
            position: self.positions.get(repeats[0]).map(|position| position + f64::from(self.lowest_position == 0.0)),
        };
        let with_text = |parts: &Sentence| {
            let whole = |row: usize| self.table.rows[row][column].trim();
            let mut rows = parts.iter().flatten().copied().filter(|&row| !whole(row).is_empty());
            let first = rows.next().unwrap_or(parts[0][0]);
            if let Some(other) = rows.find(|&row| whole(row) != whole(first)) {
                bail!(
                    "{} and {} are of one sentence, and have different texts. Name every column that tells sentences apart with --sentence-column.",
                    self.table.place(first),
                    self.table.place(other)
                );
            }
            Ok((whole(first), parts.iter().map(part).collect()))
        };
        whole_text::supplied(&sentences.iter().map(with_text).collect::<Result<Vec<_>>>()?).map_err(|row| {
            anyhow!(
                "{}: the column {} does not have {:?} after the words before it. Correct the one or the other.",
                self.table.place(row),
                self.table.header[column],
                self.text(row)
            )
        })
    }

    /// Of words that the model will not have seen.
    pub fn warn(&self, documents: &[Vec<Sentence>], in_documents: bool) {
        const SUPPLY_THEM: &str = "If a column has the whole text, name it with --text-column.";
        if self.whole_text.is_some() {
            return;
        }
        if self.lowest_position > 1.0 && self.lowest_position.is_finite() {
            warn!(
                "no position in {} is below {}, so the model has not seen the first words of any text, \
                 and the surprisals after them are off. {SUPPLY_THEM}",
                self.table.name, self.lowest_position
            );
        }
        let gaps = Vec::from_iter(documents.iter().flat_map(|sentences| self.gaps(sentences, in_documents)));
        if let Some(&first) = gaps.first() {
            warn!(
                "the numbers of words or sentences skip one {} time(s), first before {}. If rows were filtered out, the model has not \
                 seen those words: score the whole table first. {SUPPLY_THEM}",
                gaps.len(),
                self.table.place(first)
            );
        }
        let words_of =
            |parts: &Sentence| Vec::from_iter(parts.iter().flat_map(|repeats| words(self.text(repeats[0]))).take(40));
        let first = documents.iter().flatten().map(words_of).find(|words| !words.is_empty());
        if let Some(first) = first.filter(|_| self.holding == Holding::Words && self.positions.is_empty()) {
            info!(
                "With no --position-column, a sentence is its rows in their order. The first begins: {}",
                first.join(" ")
            );
        }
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

    fn parts(&self, mut rows: Vec<usize>) -> Result<Sentence> {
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
    fn gaps(&self, sentences: &[Sentence], in_documents: bool) -> Vec<usize> {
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
    fn ensure_sentences_once(&self, sentences: &[Sentence]) -> Result<()> {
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
