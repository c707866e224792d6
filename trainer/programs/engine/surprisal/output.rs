//! The table that `surprisal` gives, in each of its formats.

use std::{
    fs::File,
    io::{self, IsTerminal, Seek, Write},
    path::Path,
};

use anyhow::{Context, Result, ensure};
use arrow_array::RecordBatch;
use espalier_cli::trainer::{OutputFlags, TableFormat};
use espalier_formats::{
    dataset::parquet_properties,
    items::delimited::Delimited,
    run::{ReducedPrecision, Table},
};
use espalier_io::{files, spreadsheet::inert};
use parquet::arrow::ArrowWriter;

use super::{
    columns::{Columns, Rows},
    lines::no_temporary_file,
};

pub struct Output<'a> {
    flags: &'a OutputFlags,
    format: TableFormat,
    delimiter: u8,
    decimal_mark: &'static str,
    /// Empty for plain text.
    given: &'a [String],
    added: Columns,
}

/// Finds what would go wrong before the scoring is done.
pub fn plan<'a>(
    flags: &'a OutputFlags,
    table: Option<&'a Delimited>,
    input: Option<&Path>,
    precision: Option<ReducedPrecision>,
) -> Result<Output<'a>> {
    let own_delimiter = table.map(|table| table.delimiter).filter(|&delimiter| delimiter != b'\t');
    let named = flags.out.as_deref().and_then(|out| out.extension()?.to_string_lossy().to_lowercase().parse().ok());
    let usual = if own_delimiter.is_some() { TableFormat::Csv } else { TableFormat::Tsv };
    let format = if flags.spreadsheet { TableFormat::Csv } else { flags.format.or(named).unwrap_or(usual) };
    match &flags.out {
        Some(out) => {
            let is_input = input.is_some_and(|input| {
                input.canonicalize().is_ok_and(|input| out.canonicalize().is_ok_and(|out| out == input))
            });
            ensure!(
                !is_input && (out.is_file() && !out.is_symlink() || !out.exists()),
                "{} is the input, or no plain file. Choose another --out, or leave it out for standard output.",
                out.display()
            );
            let extension = out.extension().unwrap_or_default().to_string_lossy().to_lowercase();
            let is_other =
                ["gz", "xz", "zip", "xls", "xlsx", "ods", "json", "rds", "feather"].contains(&extension.as_str());
            ensure!(
                !is_other && named.is_none_or(|named| named == format),
                "the table would not be a .{extension}. End --out in the .tsv, .csv or .parquet of its format."
            );
        }
        None => ensure!(
            format != TableFormat::Parquet || !io::stdout().is_terminal(),
            "Parquet is not text. Name a file with --out."
        ),
    }
    let added = Columns::new(flags, table, precision)?;
    if let Some(table) = table {
        let breaks_tsv =
            |cells: &Vec<String>| format == TableFormat::Tsv && cells.iter().any(|cell| cell.contains(['\t', '\n']));
        ensure!(
            !table.rows.iter().chain([&table.header]).any(breaks_tsv),
            "a cell holds a tab or a line break, which a TSV cannot. Give --format csv."
        );
    }
    let delimiter = if format == TableFormat::Tsv { b'\t' } else { own_delimiter.unwrap_or(b',') };
    // Semicolons mostly part the cells where the comma is for decimals.
    let has_points = table.is_some_and(|table| {
        table
            .rows
            .iter()
            .flatten()
            .any(|cell| cell.contains('.') && !cell.ends_with('.') && cell.parse::<f64>().is_ok())
    });
    let decimal_mark = if delimiter == b';' && !has_points { "," } else { "." };
    Ok(Output { flags, format, delimiter, decimal_mark, given: table.map_or(&[], |table| &table.header), added })
}

/// The table grows in a temporary file, so that an error leaves none half written.
pub struct Writer<'a> {
    output: Output<'a>,
    sink: Sink,
}

enum Sink {
    Delimited(File),
    Parquet(Box<ArrowWriter<File>>),
    /// In every process but rank 0.
    Nowhere,
}

impl Writer<'_> {
    pub fn add(&mut self, rows: &Rows) -> Result<()> {
        match &mut self.sink {
            Sink::Delimited(file) => {
                file.write_all(&self.output.delimited(rows, false)?).with_context(no_temporary_file)
            }
            Sink::Parquet(writer) => {
                writer.write(&self.output.parquet(rows)?).and_then(|()| writer.flush()).with_context(no_temporary_file)
            }
            Sink::Nowhere => Ok(()),
        }
    }

    pub fn finish(self) -> Result<()> {
        let mut whole = match self.sink {
            Sink::Delimited(file) => file,
            Sink::Parquet(writer) => writer.into_inner().with_context(no_temporary_file)?,
            Sink::Nowhere => return Ok(()),
        };
        whole.rewind()?;
        let mut copy_to = |out: &mut dyn Write| Ok(io::copy(&mut whole, out).and_then(|_| out.flush())?);
        match &self.output.flags.out {
            Some(out) => files::write_with(out, |file, _| copy_to(file)),
            None => copy_to(&mut io::stdout()),
        }
    }
}

impl<'a> Output<'a> {
    pub fn begin(self, rank: usize) -> Result<Writer<'a>> {
        let file = || tempfile::tempfile().with_context(no_temporary_file);
        let sink = if rank > 0 {
            Sink::Nowhere
        } else if self.format == TableFormat::Parquet {
            let schema = self.parquet(&Rows::default())?.schema();
            Sink::Parquet(Box::new(ArrowWriter::try_new(file()?, schema, Some(parquet_properties()))?))
        } else {
            let mut file = file()?;
            file.write_all(&self.delimited(&Rows::default(), true)?).with_context(no_temporary_file)?;
            Sink::Delimited(file)
        };
        Ok(Writer { output: self, sink })
    }

    fn delimited(&self, rows: &Rows, with_header: bool) -> Result<Vec<u8>> {
        let spreadsheet = self.flags.spreadsheet;
        let style = if self.format == TableFormat::Tsv { csv::QuoteStyle::Never } else { csv::QuoteStyle::Necessary };
        // Excel reads UTF-8 only after a byte-order mark.
        let start = if spreadsheet && with_header { "\u{feff}" } else { "" }.as_bytes().to_vec();
        let mut writer = csv::WriterBuilder::new().delimiter(self.delimiter).quote_style(style).from_writer(start);
        let mut write = |given: &[String], added: &[String]| {
            writer.write_record(
                given.iter().chain(added).map(|cell| if spreadsheet { inert(cell) } else { cell.into() }.into_owned()),
            )
        };
        if with_header {
            write(self.given, &self.added.names)?;
        }
        for (given, added) in rows.given().zip(self.added.written(rows, self.decimal_mark)) {
            write(given, &added)?;
        }
        Ok(writer.into_inner()?)
    }

    fn parquet(&self, rows: &Rows) -> Result<RecordBatch> {
        let given = self.given.iter().enumerate().fold(Table::new(""), |table, (column, heading)| {
            table.texts(heading, rows.given().map(|cells| &cells[column]))
        });
        self.added.added_to(given, rows).into_portion()
    }
}
