//! A table as it is shown: in parts that fit a page, none of which has a column that is mostly empty.

use super::{Cell, Column, Table};

/// As many as fit a printed page, beside the labels.
const CHARACTERS_ACROSS: usize = 98;

/// Some of a table's columns, with the rows that have a value in them. A label comes first in each.
pub struct Part<'a> {
    pub headings: Vec<&'a Cell>,
    pub rows: Vec<Vec<&'a Cell>>,
}

impl Column {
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

    fn has(&self, row: usize) -> bool {
        let cell = &self.cells[row];
        !(cell.is_missing() && cell.note.is_empty() || cell.is_unshown)
    }
}

impl Table {
    /// Those that are shown, and have a value in one of these columns.
    fn rows_of(&self, columns: &[&Column]) -> Vec<usize> {
        let is_shown =
            |row: &usize| !self.labels.cells[*row].is_unshown && columns.iter().any(|column| column.has(*row));
        (0..self.labels.cells.len()).filter(is_shown).collect()
    }

    fn can_share_a_part(&self, columns: &[&Column]) -> bool {
        let rows = self.rows_of(columns).len();
        columns.iter().map(|column| column.width()).sum::<usize>() <= CHARACTERS_ACROSS
            && columns.iter().all(|&column| 2 * self.rows_of(&[column]).len() >= rows)
    }

    /// Each column joins the first part that has room for it. Columns that belong together do so as one, if they can.
    pub fn parts(&self) -> Vec<Part<'_>> {
        let (filled, mut parts) =
            (self.columns.iter().filter(|&column| !self.rows_of(&[column]).is_empty()), Vec::<Vec<&Column>>::new());
        for together in Vec::from_iter(filled).chunk_by(|_, next| next.continues) {
            for columns in together.chunks(if self.can_share_a_part(together) { together.len() } else { 1 }) {
                match parts.iter_mut().find(|part| self.can_share_a_part(&[part, columns].concat())) {
                    Some(part) => part.extend(columns),
                    None => parts.push(columns.to_vec()),
                }
            }
        }
        let part = |own: Vec<_>| {
            let columns = [&[&self.labels], &own[..]].concat();
            let row = |row: usize| columns.iter().map(|column| &column.cells[row]).collect();
            Part {
                rows: self.rows_of(&own).into_iter().map(row).collect(),
                headings: columns.iter().map(|column| &column.heading).collect(),
            }
        };
        parts.into_iter().map(part).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_column_that_few_rows_have_stands_apart_with_those_rows() {
        let column = |heading, cells: &str| {
            Column::new(
                heading,
                "",
                cells.chars().map(|cell| if cell == ' ' { Cell::missing() } else { Cell::text(cell) }),
            )
        };
        let columns =
            vec![column("few", "1    "), column("most", " 2345"), column("none", "     "), column("two", "6  7 ")];
        let table = Table { title: String::new(), labels: column("", "abcde"), columns };
        let shown = |part: &Part| {
            let rows = [&part.headings].into_iter().chain(&part.rows);
            Vec::from_iter(rows.map(|row| String::from_iter(row.iter().map(|cell| &*cell.text)))).join(" ")
        };
        assert_eq!(Vec::from_iter(table.parts().iter().map(shown)), ["fewtwo a16 d–7", "most b2 c3 d4 e5"]);
    }
}
