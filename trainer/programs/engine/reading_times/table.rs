//! A table of reading times as texts, sentences and words.

use std::collections::HashMap;

use anyhow::{Context, Result, bail, ensure};
use espalier_cli::trainer::ReadingTimesFlags;
use espalier_formats::{items::delimited::Delimited, run::Extent};
use espalier_syntax::treebank::text;
use log::{info, warn};

use crate::surprisal::{Span, Texts};

const NO_VALUE: [&str; 7] = ["", "na", "n/a", "#n/a", "nan", "null", "."];

/// Words are numbered through all the texts.
pub struct Readings {
    pub table: Delimited,
    /// What the regression holds out in turn. Each is sentences of words.
    pub texts: Vec<Vec<Vec<String>>>,
    /// The rows of each word.
    rows: Vec<Vec<usize>>,
}

impl Readings {
    pub fn read(flags: &ReadingTimesFlags) -> Result<Self> {
        let table = Delimited::parse(&text::read(Some(&flags.file), flags.reading.encoding)?, flags.table.quoted)?;
        let (column, in_documents) =
            (flags.table.column.as_deref().unwrap_or_default(), flags.reading.context == Extent::Document);
        let Texts { mut texts, spans, .. } = Texts::of_documents(&table, column, &flags.table, in_documents)?;
        let mut starts = vec![0];
        texts.iter().for_each(|text| starts.push(starts[starts.len() - 1] + text.concat().len()));
        let mut rows = vec![Vec::new(); starts[texts.len()]];
        for (row, Span { text, words }) in spans.iter().enumerate().filter(|(_, span)| !span.words.is_empty()) {
            ensure!(
                words.len() == 1,
                "{}: the column {column} has {} words, and a time must be one word's. Give each word a row.",
                table.place(row),
                words.len()
            );
            rows[starts[*text] + words.start].push(row);
        }
        if flags.table.sentence_column.is_empty() {
            texts.iter_mut().for_each(|text| *text = text.iter().flat_map(|words| text::sentences(words)).collect());
            info!(
                "With no --sentence-column, the punctuation gives {} sentences.",
                texts.iter().map(Vec::len).sum::<usize>()
            );
        }
        if flags.table.document_column.is_empty() {
            ensure!(
                !in_documents,
                "under --context document the regression holds out whole texts. Tell them apart with --document-column."
            );
            info!("With no --document-column, each sentence is a text of its own.");
            texts = texts.into_iter().flatten().map(|sentence| vec![sentence]).collect();
        }
        Ok(Self { table, texts, rows })
    }

    pub fn words(&self) -> impl Iterator<Item = &String> {
        self.texts.iter().flatten().flatten()
    }

    /// What a model is given, with each row's place in it.
    pub fn to_read(&self, context: Extent) -> Texts {
        let mut read = Texts::default();
        read.texts = match context {
            Extent::Document => self.texts.clone(),
            Extent::Sentence => self.texts.iter().flatten().map(|sentence| vec![sentence.clone()]).collect(),
        };
        read.spans = vec![Span { text: usize::MAX, words: 0..0 }; self.table.rows.len()];
        let places =
            read.texts.iter().enumerate().flat_map(|(text, own)| (0..own.concat().len()).map(move |at| (text, at)));
        for ((text, at), rows) in places.zip(&self.rows) {
            rows.iter().for_each(|&row| read.spans[row] = Span { text, words: at..at + 1 });
        }
        read
    }

    /// The cells of a column that have a value, with their rows.
    fn cells(&self, name: &str) -> Result<Vec<(usize, &str)>> {
        let column = self.table.column(name)?;
        let cells = self.table.rows.iter().map(|cells| cells[column].trim()).enumerate();
        Ok(cells.filter(|(_, cell)| !NO_VALUE.contains(&&*cell.to_lowercase())).collect())
    }

    /// For each word, the mean of its rows' numbers, if it has any.
    fn means(&self, name: &str, number: impl Fn(&str) -> Option<f64>, advice: &str) -> Result<Vec<Option<f64>>> {
        let cells: HashMap<usize, &str> = self.cells(name)?.into_iter().collect();
        let of_row = |row: &usize| {
            let fault = |cell| format!("{}: the column {name} has {cell:?}. {advice}, or NA.", self.table.place(*row));
            cells.get(row).map(|cell| number(cell).with_context(|| fault(cell)))
        };
        let mean = |rows: &Vec<usize>| {
            let numbers = rows.iter().filter_map(of_row).collect::<Result<Vec<_>>>()?;
            Ok((!numbers.is_empty()).then(|| numbers.iter().sum::<f64>() / numbers.len() as f64))
        };
        self.rows.iter().map(mean).collect()
    }

    pub fn counts(&self, name: &str) -> Result<Vec<Option<f64>>> {
        // A column with an empty cell comes from pandas as 3.0.
        let count = |cell: &str| cell.strip_suffix(".0").unwrap_or(cell).parse::<u64>().ok().map(|count| count as f64);
        self.means(name, count, "Give a count in plain digits, and no rate or logarithm")
    }

    /// Their decimal mark is the comma, if none has a point.
    pub fn times(&self, name: &str) -> Result<Vec<Option<f64>>> {
        let cells = self.cells(name)?;
        let (marked, whole): (Vec<_>, Vec<_>) = cells.iter().partition(|(_, cell)| cell.contains(['.', ',']));
        let could_be_thousands =
            |(_, cell): &(usize, &str)| cell.split_once(['.', ',']).is_some_and(|(a, b)| a.len() < 3 && b.len() == 3);
        if let Some((row, cell)) = marked
            .first()
            .filter(|_| marked.iter().all(could_be_thousands) && whole.iter().any(|(_, cell)| cell.len() == 3))
        {
            bail!(
                "{}: the column {name} has {cell:?}, which looks like thousands. Save the times without that mark.",
                self.table.place(*row)
            );
        }
        let has_points = cells.iter().any(|(_, cell)| cell.contains('.'));
        let time = |cell: &str| {
            cell.replace(if has_points { '.' } else { ',' }, ".").parse().ok().filter(|time: &f64| time.is_finite())
        };
        let times = self.means(name, time, "Give a number with the decimal mark of the others")?;
        if let zeros @ 1.. = cells.iter().filter(|(_, cell)| time(cell) == Some(0.0)).count() {
            warn!("{zeros} time(s) are 0, and count as times. If those words were skipped, make them NA.");
        }
        Ok(times)
    }

    /// Of a word's first row.
    pub fn place(&self, word: usize) -> String {
        self.rows[word].first().map_or(self.table.name.clone(), |&row| self.table.place(row))
    }
}
