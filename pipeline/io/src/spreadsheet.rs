//! Cells that a spreadsheet must not run.

use std::borrow::Cow;

/// A leading apostrophe makes a spreadsheet take a cell as text. A number is no formula.
pub fn inert(cell: &str) -> Cow<'_, str> {
    let is_number = cell.replace(',', ".").parse::<f64>().is_ok_and(f64::is_finite);
    let could_run =
        cell.starts_with(['\t', '\r']) || cell.trim_start().starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠']);
    if could_run && !is_number { format!("'{cell}").into() } else { cell.into() }
}
