//! The table that `surprisal` gives, in each of its formats.

use std::{
    fs::File,
    io::{self, IsTerminal, Seek, Write},
    path::Path,
};

use anyhow::{Context, Result, bail, ensure};
use arrow_array::RecordBatch;
use espalier_cli::trainer::{OutputFlags, TableFormat};
use espalier_formats::{
    dataset::parquet_properties,
    items::delimited::Delimited,
    run::{ReducedPrecision, Table},
};
use espalier_io::{files, spreadsheet::inert};
use espalier_syntax::treebank::text;
use espalier_trainer::scorer::{ParserMeasures, ScoredWord};
use parquet::arrow::ArrowWriter;

use super::lines::no_temporary_file;

const SCORES: [&str; 3] = ["surprisal", "pieces", "unknown"];
const OF_A_WORD: [&str; 2] = ["token_id", "token"];
const OF_THE_PARSER: [&str; 3] = ["actions", "open_phrases", "entropy"];

fn of_the_parser(word: &ScoredWord) -> Option<[f64; 3]> {
    word.parser.map(|ParserMeasures { actions, open_phrases, entropy }| [actions, open_phrases, entropy])
}

pub struct Row<'a> {
    /// The table's own cells.
    given: &'a [String],
    /// For plain text, the line's number.
    line: usize,
    /// In a row for one word, its number and spelling.
    word: (usize, String),
    /// Null for a cell with no words.
    scored: Option<ScoredWord>,
}

pub struct Rows<'a>(Vec<Row<'a>>);

fn by_word<'a>(given: &'a [String], line: usize, words: Vec<String>, scored: &[ScoredWord]) -> Vec<Row<'a>> {
    (1..).zip(words).zip(scored).map(|(word, scored)| Row { given, line, word, scored: Some(*scored) }).collect()
}

impl<'a> Rows<'a> {
    pub fn of_lines<'s>(first: usize, lines: impl Iterator<Item = (Vec<String>, &'s [ScoredWord])>) -> Self {
        Self((first..).zip(lines).flat_map(|(line, (words, scored))| by_word(&[], line, words, scored)).collect())
    }

    pub fn of_table<'s>(
        given: &'a [Vec<String>],
        column: usize,
        scored: impl Iterator<Item = &'s [ScoredWord]>,
        each_word: bool,
    ) -> Self {
        let rows = |(given, scored): (&'a Vec<String>, &[ScoredWord])| match scored {
            [_, ..] if each_word => by_word(given, 0, text::words(&given[column]), scored),
            _ => {
                let total = (!scored.is_empty()).then(|| ScoredWord::total(scored.iter().copied()));
                vec![Row { given, line: 0, word: (0, String::new()), scored: total }]
            }
        };
        Self(given.iter().zip(scored).flat_map(rows).collect())
    }
}

pub struct Output<'a> {
    flags: &'a OutputFlags,
    format: TableFormat,
    delimiter: u8,
    decimal_mark: &'static str,
    /// `None` for plain text.
    given: Option<&'a [String]>,
    /// Of the columns after the given ones.
    added: Vec<String>,
    /// Given unless it is f32. It fills a last column.
    precision: Option<ReducedPrecision>,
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
    let mut added = Vec::from_iter(table.is_none().then(|| "sentence_id".to_owned()));
    added.extend(OF_A_WORD.iter().filter(|_| table.is_none() || flags.by_word).map(|name| name.to_string()));
    let unprefixed = if table.is_none() { added.len() } else { 0 };
    let measures = OF_THE_PARSER.into_iter().filter(|_| flags.parser_measures);
    added.extend(SCORES.into_iter().chain(measures).chain(precision.map(|_| "precision")).map(str::to_owned));
    added[unprefixed..].iter_mut().for_each(|name| name.insert_str(0, &flags.prefix));
    if let Some(table) = table {
        if let Some(taken) = added.iter().find(|name| table.find(name).is_some()) {
            bail!("the table has a column {taken} already. Give the new ones a --prefix, such as gpt2_.");
        }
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
    Ok(Output { flags, format, delimiter, decimal_mark, given: table.map(|table| &table.header[..]), added, precision })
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
    pub fn add(&mut self, Rows(rows): &Rows) -> Result<()> {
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
            let schema = self.parquet(&[])?.schema();
            Sink::Parquet(Box::new(ArrowWriter::try_new(file()?, schema, Some(parquet_properties()))?))
        } else {
            let mut file = file()?;
            file.write_all(&self.delimited(&[], true)?).with_context(no_temporary_file)?;
            Sink::Delimited(file)
        };
        Ok(Writer { output: self, sink })
    }

    fn has_words(&self) -> bool {
        self.given.is_none() || self.flags.by_word
    }

    fn delimited(&self, rows: &[Row], with_header: bool) -> Result<Vec<u8>> {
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
            write(self.given.unwrap_or_default(), &self.added)?;
        }
        for Row { given, line, word: (number, word), scored } in rows {
            let mut added = Vec::from_iter(self.given.is_none().then(|| line.to_string()));
            if let Some(scored @ ScoredWord { bits, subwords, unknown, .. }) = scored {
                added.extend([number.to_string(), word.clone()].into_iter().filter(|_| self.has_words()));
                let written = |number: f64| format!("{number:.4}").replace('.', self.decimal_mark);
                added.extend([written(*bits), subwords.to_string(), unknown.to_string()]);
                added.extend(
                    of_the_parser(scored).filter(|_| self.flags.parser_measures).into_iter().flatten().map(written),
                );
                added.extend(self.precision.map(|precision| precision.to_string()));
            }
            added.resize(self.added.len(), String::new());
            write(given, &added)?;
        }
        Ok(writer.into_inner()?)
    }

    fn parquet(&self, rows: &[Row]) -> Result<RecordBatch> {
        let (mut table, mut names) = (Table::new(""), self.added.iter());
        let mut name = || names.next().map_or("", String::as_str);
        for (column, heading) in self.given.unwrap_or_default().iter().enumerate() {
            table = table.texts(heading, rows.iter().map(|row| &row.given[column]));
        }
        if self.given.is_none() {
            table = table.integers(name(), rows.iter().map(|row| row.line));
        }
        if self.has_words() {
            table = table
                .integers(name(), rows.iter().map(|row| row.word.0))
                .texts(name(), rows.iter().map(|row| &row.word.1));
        }
        let scored = || rows.iter().map(|row| row.scored.unwrap_or_default());
        table = table
            .numbers(name(), rows.iter().map(|row| row.scored.map(|word| word.bits)))
            .integers(name(), scored().map(|word| word.subwords))
            .flags(name(), scored().map(|word| word.unknown));
        for measure in (0..OF_THE_PARSER.len()).filter(|_| self.flags.parser_measures) {
            table = table.numbers(name(), scored().map(|word| Some(of_the_parser(&word)?[measure])));
        }
        if let Some(precision) = self.precision {
            table = table.texts(name(), rows.iter().map(|_| precision.to_string()));
        }
        table.into_portion()
    }
}
