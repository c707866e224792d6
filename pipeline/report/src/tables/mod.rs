//! The report's one kind of table, which it shows as HTML and exports as CSV and LaTeX.

mod csv;
mod latex;
mod parts;

use espalier_formats::bootstrap::Interval;

use crate::scores::Spread;

const MISSING: &str = "–";
const CHANCE: &str = ": chance";

/// A heading, a row's label or a value.
#[derive(Clone, Default)]
pub struct Cell {
    pub text: String,
    /// Shown small.
    pub note: String,
    /// Shown small too: an interval, a spread or a chance level. A CSV has those as numbers.
    pub aside: String,
    /// Whether it counts as empty, though a CSV has its text. A label's whole row then does.
    is_unshown: bool,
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
        Self::interval_to(interval, 1)
    }

    pub fn interval_to(interval: Option<Interval>, decimals: usize) -> Self {
        let Some(own) = interval else { return Self::missing() };
        Self {
            text: format!("{own:.decimals$}"),
            aside: String::new(),
            ..Self::number(Some(own.mean), decimals).within(interval)
        }
    }

    /// Adds the ends of an interval to a cell that shows the spread between seeds.
    pub fn within(mut self, interval: Option<Interval>) -> Self {
        if let Some([low, high]) = interval.and_then(|interval| interval.ends) {
            self.aside = format!("[{low:.1}, {high:.1}]");
            self.numbers.extend([(": low", low), (": high", high)]);
        }
        self
    }

    /// Adds the spread between seeds to a cell that shows an interval.
    pub fn over_seeds(mut self, spread: Option<Spread>, decimals: usize) -> Self {
        if let Some(deviation) = spread.and_then(|spread| spread.deviation) {
            self.aside = format!("± {deviation:.decimals$}");
            self.numbers.push((": sd", deviation));
        }
        self
    }

    /// Its column says so.
    pub fn at_chance(mut self, chance: Option<f64>) -> Self {
        self.numbers.extend(chance.map(|chance| (CHANCE, chance)));
        self
    }

    fn said_of_chance(&self) -> Option<String> {
        self.numbers.iter().find(|(ending, _)| *ending == CHANCE).map(|(_, chance)| format!("chance {chance:.1}"))
    }

    pub fn shown_if(self, is_shown: bool) -> Self {
        Self { is_unshown: !is_shown, ..self }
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
        let (mut heading, mut cells) = (Cell::text(heading).noting(note), Vec::from_iter(cells));
        let mut chances = Vec::from_iter(cells.iter().filter_map(Cell::said_of_chance));
        chances.dedup();
        match &chances[..] {
            [shared] => heading.aside.clone_from(shared),
            _ => cells.iter_mut().for_each(|cell| {
                cell.aside = format!("{} {}", cell.aside, cell.said_of_chance().unwrap_or_default()).trim().to_owned()
            }),
        }
        Self { heading, cells, continues: false }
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
