//! A table with each number in a column of its own.

use anyhow::Result;
use espalier_io::spreadsheet::inert;

use super::{Cell, Column, Table};

/// Each is a heading and then its values.
fn split(Column { heading, cells, .. }: &Column) -> Vec<Vec<String>> {
    let value = |cell: &Cell, ending: &str| match (cell.numbers.iter().find(|(own, _)| *own == ending), ending) {
        (Some((_, number)), _) => number.to_string(),
        (None, "") if !cell.is_missing() => inert(&cell.text).into_owned(),
        (None, ": note") => inert(&cell.note).into_owned(),
        _ => String::new(),
    };
    let column = |ending: &str| {
        let values: Vec<String> = cells.iter().map(|cell| value(cell, ending)).collect();
        let is_kept = ending.is_empty() || values.iter().any(|value| !value.is_empty());
        is_kept.then(|| [vec![inert(&heading.with_note()).into_owned() + ending], values].concat())
    };
    ["", ": sd", ": low", ": high", ": note", ": chance"].into_iter().filter_map(column).collect()
}

impl Table {
    pub fn csv(&self) -> Result<String> {
        let columns: Vec<Vec<String>> = [&self.labels].into_iter().chain(&self.columns).flat_map(split).collect();
        let mut writer = ::csv::Writer::from_writer(Vec::new());
        (0..=self.labels.cells.len())
            .try_for_each(|row| writer.write_record(columns.iter().map(|column| &column[row])))?;
        Ok(String::from_utf8(writer.into_inner()?)?)
    }
}
