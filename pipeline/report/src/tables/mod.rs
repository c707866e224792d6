//! The report's one kind of table, which it shows as HTML and exports as CSV and LaTeX.

mod csv;
mod latex;

use std::ops::Range;

use crate::{bootstrap::Interval, scores::Spread};

/// As many as fit a printed page, beside the labels.
const CHARACTERS_ACROSS: usize = 98;
const MISSING: &str = "–";

/// A heading, a row's label or a value.
#[derive(Clone, Default)]
pub struct Cell {
    pub text: String,
    /// Shown small.
    pub note: String,
    /// Of a row's curves.
    pub colour: Option<&'static str>,
    /// What `text` shows, unrounded. Each has the ending of its heading in a CSV.
    numbers: Vec<(&'static str, f64)>,
}

impl Cell {
    pub fn text(text: impl ToString) -> Self {
        Self { text: text.to_string(), ..Self::default() }
    }

    pub fn missing() -> Self {
        Self::text(MISSING)
    }

    pub fn is_missing(&self) -> bool {
        self.text == MISSING
    }

    pub fn is_prose(&self) -> bool {
        self.numbers.is_empty() && self.text.chars().count() > 24
    }

    pub fn number(value: Option<f64>, decimals: usize) -> Self {
        Self::spread(value.map(|mean| Spread { mean, deviation: None }), decimals)
    }

    pub fn spread(spread: Option<Spread>, decimals: usize) -> Self {
        let Some(Spread { mean, deviation }) = spread else { return Self::missing() };
        let mut cell = Self { numbers: vec![("", mean)], ..Self::text(format!("{mean:.decimals$}")) };
        cell.text.extend(deviation.map(|deviation| format!(" ± {deviation:.decimals$}")));
        cell.numbers.extend(deviation.map(|deviation| (": sd", deviation)));
        cell
    }

    /// With one decimal, or none from 1,000 on.
    pub fn score(spread: Option<Spread>) -> Self {
        Self::spread(spread, usize::from(spread.is_some_and(|spread| spread.mean < 1000.0)))
    }

    pub fn interval(interval: Option<Interval>) -> Self {
        let mut cell = Self::number(interval.map(|interval| interval.mean), 1);
        if let Some([low, high]) = interval.and_then(|interval| interval.ends) {
            cell.text += &format!(" [{low:.1}, {high:.1}]");
            cell.numbers.extend([(": low", low), (": high", high)]);
        }
        cell
    }

    pub fn noting(self, note: impl ToString) -> Self {
        Self { note: note.to_string(), ..self }
    }

    pub fn coloured(mut self, colour: &'static str) -> Self {
        self.colour = Some(colour);
        self
    }

    fn with_note(&self) -> String {
        if self.note.is_empty() { self.text.clone() } else { format!("{} ({})", self.text, self.note) }
    }
}

pub struct Column {
    pub heading: Cell,
    pub cells: Vec<Cell>,
    /// Whether it makes sense only beside the one before it.
    continues: bool,
}

impl Column {
    pub fn new(heading: impl ToString, note: impl ToString, cells: impl IntoIterator<Item = Cell>) -> Self {
        Self { heading: Cell::text(heading).noting(note), cells: Vec::from_iter(cells), continues: false }
    }

    /// In characters, with the gap. Headings and prose wrap at their spaces.
    fn width(&self) -> usize {
        let wrapping = self
            .cells
            .iter()
            .filter(|cell| cell.is_prose())
            .chain([&self.heading])
            .flat_map(|cell| cell.text.split(' '));
        let whole = self.cells.iter().filter(|cell| !cell.is_prose()).map(|cell| cell.text.as_str());
        2 + wrapping.chain(whole).map(|text| text.chars().count()).fold(9, usize::max)
    }

    pub fn continuing(self) -> Self {
        Self { continues: true, ..self }
    }
}

pub struct Table {
    pub title: String,
    pub labels: Column,
    pub columns: Vec<Column>,
}

/// Some of a table's columns, with the rows that have a value in them. A label comes first in each.
pub struct Part<'a> {
    pub headings: Vec<&'a Cell>,
    pub rows: Vec<Vec<&'a Cell>>,
}

impl Table {
    pub fn parts(&self) -> Vec<Part<'_>> {
        let (mut ranges, mut end) = (Vec::<Range<usize>>::new(), 0);
        for together in self.columns.chunk_by(|_, next| next.continues) {
            end += together.len();
            match ranges.last_mut().filter(|last| {
                self.columns[last.start..end].iter().map(Column::width).sum::<usize>() <= CHARACTERS_ACROSS
            }) {
                Some(last) => last.end = end,
                None => ranges.push(end - together.len()..end),
            }
        }
        let part = |range: Range<usize>| {
            let is_first = range.start == 0;
            let columns: Vec<&Column> = [&self.labels].into_iter().chain(&self.columns[range]).collect();
            let rows =
                (0..self.labels.cells.len()).map(|row| Vec::from_iter(columns.iter().map(|column| &column.cells[row])));
            Part {
                rows: rows.filter(|row| is_first || !row[1..].iter().all(|cell| cell.is_missing())).collect(),
                headings: columns.iter().map(|column| &column.heading).collect(),
            }
        };
        ranges.into_iter().map(part).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn exports_keep_text_as_text_and_numbers_apart() {
        let labels = Column::new("Model", "", ["=50%_&", "[λ]\\"].map(Cell::text));
        let cells =
            [Cell::spread(Some(Spread { mean: -1.26, deviation: Some(0.5) }), 1), Cell::missing().noting("a, b")];
        let table = Table { title: "#1".to_owned(), labels, columns: vec![Column::new("Dev loss", "nats", cells)] };
        let header = "Model,Dev loss (nats),Dev loss (nats): sd,Dev loss (nats): note";
        assert_eq!(table.csv().unwrap(), format!("{header}\n'=50%_&,-1.26,0.5,\n[λ]\\,,,\"a, b\"\n"));
        let latex = table.latex();
        for line in [
            r"=50\%\_\& & $-$1.3 $\pm$ 0.5 \\",
            r"{[}$\lambda${]}\textbackslash{} & --\textsuperscript{b} \\",
            r"\caption{\#1}",
        ] {
            assert!(latex.contains(line), "{latex}");
        }
    }
}
