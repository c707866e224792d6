//! A user's CSV or TSV, every cell of which stays text.

use anyhow::{Context, Result, bail, ensure};
use espalier_syntax::treebank::text::Text;

use super::own_columns::distinct;

pub const REGION_COLUMNS: [&str; 3] = ["region_number", "region", "text"];

pub struct Delimited {
    pub name: String,
    pub delimiter: u8,
    pub header: Vec<String>,
    pub rows: Vec<Vec<String>>,
    /// Where each row came from: its line in a file, or its index in memory.
    lines: Vec<u64>,
    is_in_memory: bool,
}

fn quoted(cell: &str) -> String {
    format!("\"{}\"", cell.replace('"', "\"\""))
}

/// Whether `raw` starts with these cells, each bare or properly quoted. The library reads on past a stray mark.
fn is_well_quoted(mut raw: &str, cells: &csv::StringRecord) -> bool {
    cells.iter().all(|cell| {
        let rest = if raw.starts_with('"') { raw.strip_prefix(&quoted(cell)) } else { raw.strip_prefix(cell) };
        rest.inspect(|rest| raw = rest.get(1..).unwrap_or_default()).is_some()
    })
}

impl Delimited {
    /// Each row has a cell for each heading.
    pub fn in_memory(name: String, header: Vec<String>, rows: Vec<Vec<String>>) -> Self {
        Self { name, delimiter: b'\t', header, lines: (0..rows.len() as u64).collect(), rows, is_in_memory: true }
    }

    /// Unless `is_quoted` tells, a CSV has quoted cells, and a TSV has none unless its header has.
    pub fn parse(text: &Text, is_quoted: Option<bool>) -> Result<Self> {
        let name = text.name.clone();
        // Excel takes the separator from such a first line. It stays as an empty one, for the lines' numbers.
        let named = text.lines.first().and_then(|line| match line.trim_matches(['"', ' ']).as_bytes() {
            [b's', b'e', b'p', b'=', mark] => Some(*mark),
            _ => None,
        });
        let lines = &text.lines[usize::from(named.is_some())..];
        let all = "\n".repeat(text.lines.len() - lines.len()) + &lines.join("\n");
        let first = lines
            .iter()
            .find(|line| !line.trim().is_empty())
            .with_context(|| format!("{name} is empty. A table needs a header."))?;
        let usual = if text.extension == "csv" { b',' } else { b'\t' };
        // Spreadsheets write semicolons where the comma is for decimals.
        let count = |mark: &u8| first.matches(char::from(*mark)).count();
        let commonest = [b';', b',', usual].into_iter().max_by_key(count).filter(|_| !first.contains('\t'));
        let delimiter = named.or(commonest).unwrap_or(b'\t');
        let quoting = is_quoted.unwrap_or(delimiter != b'\t' || first.starts_with('"'));
        let mut reader = csv::ReaderBuilder::new()
            .delimiter(delimiter)
            .quoting(quoting)
            .has_headers(false)
            .flexible(true)
            .from_reader(all.as_bytes());
        let mut table = Self { delimiter, is_in_memory: false, ..Self::in_memory(name, Vec::new(), Vec::new()) };
        for cells in reader.records() {
            let cells = cells?;
            let (line, byte) = cells.position().map_or((0, 0), |position| (position.line(), position.byte() as usize));
            let raw = all[byte..].trim_start_matches('\n');
            let line = line + (all.len() - byte - raw.len()) as u64;
            let place = || format!("{}:{line}", table.name);
            // Two words that are quotation marks would swallow the rows between them.
            let breaks = cells.as_slice().matches('\n').count();
            let is_numbered = |line: &str| line.starts_with(|c: char| c.is_ascii_digit());
            let is_a_row = |line: &str| match line.split(char::from(delimiter)).count() {
                _ if line.is_empty() => true,
                1 => cells.len() == 1 && !line.contains(' '),
                count => count == cells.len() && is_numbered(line) == is_numbered(raw),
            };
            let may_be_rows = breaks > 0 && raw.lines().take(1 + breaks).all(is_a_row);
            ensure!(
                !quoting || is_well_quoted(raw, &cells) && (is_quoted.is_some() || !may_be_rows),
                "{}: a quotation mark opens a cell, and does not close it at its end on this line. If such marks are text, \
                 give --quoted=false. If a cell has several lines, give --quoted. In R, write with quote = FALSE.",
                place()
            );
            let looks_quoted = |cell: &str| {
                (cell.contains("\"\"") || cell.contains(','))
                    && cell
                        .get(1..cell.len() - 1)
                        .is_some_and(|inner| !inner.is_empty() && quoted(&inner.replace("\"\"", "\"")) == cell)
            };
            ensure!(
                quoting || is_quoted.is_some() || !cells.iter().any(looks_quoted),
                "{}: a cell is quoted as pandas and spreadsheets quote them. Give --quoted, or --quoted=false if its marks are text.",
                place()
            );
            let cells: Vec<String> = cells.iter().map(str::to_owned).collect();
            let is_blank = raw.lines().next().is_some_and(|line| line.trim().is_empty());
            if is_blank && cells.len() != table.header.len() {
                continue;
            } else if table.header.is_empty() {
                table.header = cells;
            } else if cells.len() == table.header.len() {
                table.rows.push(cells);
                table.lines.push(line);
            } else {
                let (found, expected) = (cells.len(), table.header.len());
                bail!(
                    "{}: the row has {found} cell(s), and the header {expected}. Quote a cell that holds the separator, and in R write with row.names = FALSE.",
                    place()
                );
            }
        }
        Ok(table)
    }

    pub fn find(&self, name: &str) -> Option<usize> {
        self.header.iter().position(|heading| heading.trim() == name)
    }

    pub fn column(&self, name: &str) -> Result<usize> {
        let (table, all) = (&self.name, self.header.join(", "));
        ensure!(
            self.header.iter().filter(|heading| heading.trim() == name).count() < 2,
            "{table} has two columns named {name}. Rename one."
        );
        self.find(name).with_context(|| format!("{table} has no column {name}. Its header names: {all}"))
    }

    /// The rows that have a filled cell. Spreadsheets leave others.
    pub fn filled_rows(&self) -> impl Iterator<Item = (usize, &Vec<String>)> {
        self.rows.iter().enumerate().filter(|(_, cells)| cells.iter().any(|cell| !cell.trim().is_empty()))
    }

    /// From a column for each of the `regions` to a row for each. Those have the other columns, and last `REGION_COLUMNS`.
    pub fn by_region(&self, regions: &[String]) -> Result<Self> {
        let names = Vec::from_iter(regions.iter().map(|name| name.trim()));
        let in_any_case = |name: &str| {
            let alike = self.header.iter().map(|own| own.trim()).find(|own| own.to_lowercase() == name.to_lowercase());
            self.column(alike.filter(|_| self.find(name).is_none()).unwrap_or(name))
        };
        let columns = names.iter().map(|name| in_any_case(name)).collect::<Result<Vec<_>>>()?;
        if let Some(twice) = (1..names.len()).find(|&at| columns[..at].contains(&columns[at])) {
            bail!("--regions names {} twice. Name each column once, in the sentence's order.", names[twice]);
        }
        let own_numbers = names.iter().map(|name| name.parse().ok()).collect::<Option<Vec<usize>>>();
        let numbers = own_numbers.filter(|own| own.is_sorted_by(|a, b| a < b)).unwrap_or((1..=names.len()).collect());
        let others = |cells: &[String]| {
            Vec::from_iter((0..cells.len()).filter(|at| !columns.contains(at)).map(|at| cells[at].clone()))
        };
        let mut header = distinct(REGION_COLUMNS.map(str::to_owned).into_iter().chain(others(&self.header)));
        header.rotate_left(REGION_COLUMNS.len());
        let (mut rows, mut lines) = (Vec::new(), Vec::new());
        for (row, cells) in self.filled_rows() {
            for ((number, name), &column) in numbers.iter().zip(&names).zip(&columns) {
                rows.push([others(cells), vec![number.to_string(), name.to_string(), cells[column].clone()]].concat());
                lines.push(self.lines[row]);
            }
        }
        Ok(Self { name: self.name.clone(), header, rows, lines, ..*self })
    }

    pub fn origin(&self, row: usize) -> usize {
        self.lines[row] as usize
    }

    pub fn place(&self, row: usize) -> String {
        let (name, origin) = (&self.name, self.origin(row));
        if self.is_in_memory { format!("{name}[{origin}]") } else { format!("{name}:{origin}") }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(extension: &str, text: &str, is_quoted: Option<bool>) -> Result<String> {
        let text =
            Text { name: "t".into(), extension: extension.into(), lines: text.lines().map(str::to_owned).collect() };
        Delimited::parse(&text, is_quoted).map(|table| table.rows.concat().join("|"))
    }

    #[test]
    fn cells_stay_as_typed_however_the_table_was_saved() {
        for (extension, text, is_quoted) in [
            ("tsv", "a\tb\n\"\tNA\n\n=1+1\tx,y", None),
            ("csv", "a,b\n\"\"\"\",NA\n=1+1,\"x,y\"", None),
            ("csv", "a;b\n\"\"\"\";NA\n=1+1;x,y", None),
            ("", "\"a\"\t\"b\"\n\"\"\"\"\tNA\n\"=1+1\"\t\"x,y\"", None),
            ("tsv", "a\tb\n\"\"\"\"\tNA\n=1+1\tx,y", Some(true)),
            ("csv", "a;b\n\";NA\n=1+1;x,y", Some(false)),
            ("csv", "sep=;\na,c;b\n\"\"\"\";NA\n=1+1;x,y", None),
            ("csv", " \na,b\n\"\"\"\",NA\n  \n=1+1,\"x,y\"\n\t", None),
        ] {
            assert_eq!(parse(extension, text, is_quoted).unwrap(), "\"|NA|=1+1|x,y", "{text}");
        }
    }

    #[test]
    fn a_cell_may_have_several_lines() {
        assert_eq!(parse("csv", "id,text\n1,\"One.\n  \nTwo.\"\n2,b", None).unwrap(), "1|One.\n  \nTwo.|2|b");
    }

    #[test]
    fn what_could_be_misread_is_refused_with_its_line() {
        for (extension, text, message) in [
            ("csv", "a\nx\n\n\"\ny\n\"\nz", "t:4: a quotation mark"),
            ("csv", "a\n\"Hi\" she said", "t:2: a quotation mark"),
            ("csv", "sep=,\nat,word\n1,\"\n2,Hi\n3,\"", "t:3: a quotation mark"),
            ("csv", "a\n\"Hi", "t:2: a quotation mark"),
            ("tsv", "a\n\"\"\"\"", "t:2: a cell is quoted"),
            ("txt", "a\n\"Well,\"", "t:2: a cell is quoted"),
            ("csv", "a\nWell, no", "t:2: the row has 2"),
            ("csv", "", "empty"),
        ] {
            let error = parse(extension, text, None).unwrap_err().to_string();
            assert!(error.contains(message), "{error}");
        }
    }
}
