//! The lines of a text file, or of the `text` column of JSON Lines or Parquet.

use std::{fs::File, iter, path::Path};

use anyhow::{Context, Result, bail, ensure};
use arrow_array::cast::AsArray;
use parquet::arrow::{
    ProjectionMask,
    arrow_reader::{ArrowReaderOptions, ParquetRecordBatchReaderBuilder},
};
use serde::Deserialize;

use crate::treebank::{Source, lines, text};

const COLUMN: &str = "text";
/// A row may be a whole book.
const ROWS_AT_A_TIME: usize = 64;

pub struct Line {
    /// In a table, the number of its row.
    pub number: usize,
    pub text: String,
    pub starts_record: bool,
}

pub type Lines = Box<dyn Iterator<Item = Result<Line>> + Send>;
/// Each with its number.
type Texts = Box<dyn Iterator<Item = Result<(usize, String)>> + Send>;

impl Source {
    pub(super) fn has_records(&self) -> bool {
        ["jsonl", "ndjson", "json", "parquet"].contains(&text::extension(&self.path).as_str())
    }
}

pub fn open(source: &Source) -> Result<Lines> {
    let (path, lines) = (source.path.clone(), || lines::Lines::open(&source.path, source.encoding));
    let records: Texts = match text::extension(&path).as_str() {
        "parquet" => of_parquet(&path).with_context(|| format!("cannot read {} as Parquet", path.display()))?,
        "csv" | "tsv" | "xlsx" => bail!(
            "{} is a table. Save its text alone, or as JSON Lines or Parquet with a `{COLUMN}` column.",
            path.display()
        ),
        "bz2" | "zst" | "zip" => {
            bail!("{} is packed in a way that Espalier cannot read. Unpack it, or use gzip or xz.", path.display())
        }
        _ if source.has_records() => Box::new(numbered(lines()?).map(move |line| of_json(&path, line?))),
        _ => {
            let line = |(number, text)| Line { number, text, starts_record: false };
            return Ok(Box::new(numbered(lines()?).map(move |numbered| numbered.map(line))));
        }
    };
    let name = source.path.display().to_string();
    Ok(Box::new(records.flat_map(move |record| match record {
        Ok((number, text)) if text.contains('\0') => {
            vec![Err(anyhow::anyhow!("{name}:{number}: the text has a NUL character. Remove it."))]
        }
        Ok((number, text)) => {
            let line = |(at, text): (usize, &str)| Ok(Line { number, text: text.to_owned(), starts_record: at == 0 });
            text.trim_start_matches(lines::BYTE_ORDER_MARK).lines().enumerate().map(line).collect()
        }
        Err(error) => vec![Err(error)],
    })))
}

fn numbered(mut lines: lines::Lines) -> impl Iterator<Item = Result<(usize, String)>> {
    iter::from_fn(move || {
        lines.next_line().map(|line| line.map(|(number, text)| (number, text.to_owned()))).transpose()
    })
}

fn of_json(path: &Path, (number, line): (usize, String)) -> Result<(usize, String)> {
    #[derive(Deserialize)]
    struct Record {
        // A null is an empty text, and a missing field an error.
        #[serde(deserialize_with = "Option::deserialize")]
        text: Option<String>,
    }
    if line.trim().is_empty() {
        return Ok((number, String::new()));
    }
    let record = serde_json::from_str::<Record>(&line).map_err(|cause| {
        let cause = if line.trim_start().starts_with('[') {
            "this is an array".to_owned()
        } else {
            cause.to_string().replace(" at line 1 ", " at ")
        };
        anyhow::anyhow!(
            "{}:{number}: {cause}. JSON Lines needs one object a line, with its text under \"{COLUMN}\".",
            path.display()
        )
    })?;
    Ok((number, record.text.unwrap_or_default()))
}

fn of_parquet(path: &Path) -> Result<Texts> {
    // Without the embedded Arrow schema, every kind of string has one type.
    let options = ArrowReaderOptions::new().with_skip_arrow_metadata(true);
    let builder = ParquetRecordBatchReaderBuilder::try_new_with_options(File::open(path)?, options)?;
    let columns: Vec<&str> = builder.schema().fields().iter().map(|field| field.name().as_str()).collect();
    ensure!(
        columns.contains(&COLUMN),
        "it has the columns {}. Name the one with the text `{COLUMN}`.",
        columns.join(", ")
    );
    let (projection, name) = (ProjectionMask::columns(builder.parquet_schema(), [COLUMN]), path.display().to_string());
    let batches = builder.with_projection(projection).with_batch_size(ROWS_AT_A_TIME).build()?;
    let texts = batches.flat_map(move |batch| {
        let texts = batch.with_context(|| format!("cannot read on in {name}. Check that the file is whole")).and_then(
            |batch| {
                let texts = batch.column(0).as_string_opt::<i32>();
                let texts = texts.with_context(|| format!("the column `{COLUMN}` of {name} must hold strings"))?;
                Ok(texts.iter().map(|text| Ok(text.unwrap_or_default().to_owned())).collect())
            },
        );
        texts.unwrap_or_else(|error| vec![Err(error)])
    });
    Ok(Box::new((1..).zip(texts).map(|(number, text)| text.map(|text| (number, text)))))
}
