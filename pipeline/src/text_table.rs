//! Cells in columns, for a terminal.

use unicode_width::UnicodeWidthStr;

pub fn table(rows: &[Vec<String>], is_number: impl Fn(usize) -> bool) -> String {
    let width =
        |column| rows.iter().filter_map(|row| row.get(column)).map(|cell: &String| cell.width()).max().unwrap_or(0);
    let widths: Vec<usize> = (0..rows.iter().map(Vec::len).max().unwrap_or(0)).map(width).collect();
    let padded = |(column, cell): (usize, &String)| {
        let padding = " ".repeat(widths[column] - cell.width());
        if is_number(column) { format!("  {padding}{cell}") } else { format!("  {cell}{padding}") }
    };
    rows.iter().map(|row| row.iter().enumerate().map(padded).collect::<String>().trim_end().to_owned() + "\n").collect()
}
