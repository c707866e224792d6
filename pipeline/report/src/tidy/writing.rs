//! One table from parts that need not have the same columns, as CSV or Parquet.

use std::{io::Write, iter::repeat_n, sync::Arc};

use anyhow::{Result, ensure};
use arrow_array::{
    Array, ArrayRef, BooleanArray, Float64Array, RecordBatch, StringArray,
    cast::AsArray,
    new_null_array,
    types::{Float64Type, Int64Type},
};
use arrow_schema::{DataType, Field, Schema};
use espalier_formats::{dataset::parquet_properties, items::own_columns::distinct};
use espalier_io::spreadsheet::inert;
use parquet::arrow::ArrowWriter;

#[derive(Clone, Copy, PartialEq)]
pub enum ExportFormat {
    Csv,
    /// A CSV in which no cell is a formula.
    Spreadsheet,
    Parquet,
}

impl ExportFormat {
    pub(super) fn extension(self) -> &'static str {
        if self == Self::Parquet { "parquet" } else { "csv" }
    }
}

#[derive(Clone)]
pub enum Cell {
    Text(String),
    Number(Option<f64>),
    Flag(bool),
}

/// One row, with each cell's heading.
pub type Record = Vec<(String, Cell)>;
/// Some rows, column by column.
pub type Part = Vec<(String, ArrayRef)>;
/// Hands each part to its argument. It is called twice, so that only one part is held at a time.
pub type Parts<'a> = &'a dyn Fn(&mut dyn FnMut(Part) -> Result<()>) -> Result<()>;

pub fn repeated(record: &Record, rows: usize) -> Part {
    let column = |cell: &Cell| -> ArrayRef {
        match cell {
            Cell::Text(text) => Arc::new(StringArray::from_iter_values(repeat_n(text, rows))),
            Cell::Number(number) => Arc::new(Float64Array::from(vec![*number; rows])),
            Cell::Flag(is_on) => Arc::new(BooleanArray::from(vec![*is_on; rows])),
        }
    };
    record.iter().map(|(name, cell)| (name.clone(), column(cell))).collect()
}

/// A name that R and pandas take as it is.
fn identifier(heading: &str) -> String {
    const RESERVED_IN_R: [&str; 9] = ["if", "else", "repeat", "while", "function", "for", "in", "next", "break"];
    let name = Vec::from_iter(heading.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()))
        .join("_")
        .to_lowercase();
    if name.starts_with(char::is_alphabetic) && !RESERVED_IN_R.contains(&name.as_str()) {
        name
    } else {
        format!("x_{name}")
    }
}

fn with_identifiers(part: Part) -> Part {
    distinct(part.iter().map(|(name, _)| identifier(name)))
        .into_iter()
        .zip(part.into_iter().map(|(_, cells)| cells))
        .collect()
}

fn text(column: &ArrayRef, row: usize, format: ExportFormat) -> String {
    match column.data_type() {
        _ if column.is_null(row) => String::new(),
        DataType::Float64 => column.as_primitive::<Float64Type>().value(row).to_string(),
        DataType::Int64 => column.as_primitive::<Int64Type>().value(row).to_string(),
        DataType::Boolean => if column.as_boolean().value(row) { "TRUE" } else { "FALSE" }.to_owned(),
        _ => {
            let text = column.as_string_opt::<i32>().map_or("", |texts| texts.value(row));
            if format == ExportFormat::Spreadsheet { inert(text).into_owned() } else { text.to_owned() }
        }
    }
}

pub fn write(out: impl Write + Send, format: ExportFormat, parts: Parts) -> Result<()> {
    let mut fields = Vec::<Field>::new();
    parts(&mut |part| {
        for (name, cells) in with_identifiers(part) {
            match fields.iter().find(|field| *field.name() == name) {
                Some(field) => ensure!(
                    field.data_type() == cells.data_type(),
                    "two kinds of column are named {name}. Rename yours."
                ),
                None => fields.push(Field::new(name, cells.data_type().clone(), true)),
            }
        }
        Ok(())
    })?;
    let schema = Arc::new(Schema::new(fields));
    let whole = |part: Part| {
        let (rows, part) = (part[0].1.len(), with_identifiers(part));
        let own = |field: &Field| part.iter().find(|(name, _)| name == field.name()).map(|(_, cells)| cells.clone());
        let columns =
            schema.fields().iter().map(|field| own(field).unwrap_or_else(|| new_null_array(field.data_type(), rows)));
        RecordBatch::try_new(schema.clone(), columns.collect())
    };
    if format == ExportFormat::Parquet {
        let mut writer = ArrowWriter::try_new(out, schema.clone(), Some(parquet_properties()))?;
        parts(&mut |part| Ok(writer.write(&whole(part)?)?))?;
        return Ok(writer.close().map(drop)?);
    }
    let mut writer = ::csv::Writer::from_writer(out);
    writer.write_record(schema.fields().iter().map(|field| field.name()))?;
    parts(&mut |part| {
        let batch = whole(part)?;
        let cells = |row| batch.columns().iter().map(move |column| text(column, row, format));
        Ok((0..batch.num_rows()).try_for_each(|row| writer.write_record(cells(row)))?)
    })?;
    Ok(writer.flush()?)
}

/// For the report, whose files people open in spreadsheets. All records have the same columns.
pub fn csv(records: &[Record]) -> Result<String> {
    let mut writer = ::csv::Writer::from_writer(Vec::new());
    records.first().into_iter().try_for_each(|first| writer.write_record(first.iter().map(|(name, _)| name)))?;
    for record in records {
        writer.write_record(repeated(record, 1).iter().map(|(_, cell)| text(cell, 0, ExportFormat::Spreadsheet)))?;
    }
    Ok(String::from_utf8(writer.into_inner()?)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parts_share_one_header_of_identifiers_and_text_stays_text() {
        let text = |name: &str, text: &str| (name.to_owned(), Cell::Text(text.to_owned()));
        let first = vec![
            text("Verb type", "=1+1"),
            text("verb-type", "a,\"b\""),
            ("2nd (ms)".to_owned(), Cell::Number(Some(-0.5))),
        ];
        let second = vec![("if".to_owned(), Cell::Flag(true)), text("verb_type", "x")];
        for (format, mark) in [(ExportFormat::Csv, ""), (ExportFormat::Spreadsheet, "'")] {
            let mut out = Vec::new();
            write(&mut out, format, &|add| [&first, &second].iter().try_for_each(|record| add(repeated(record, 1))))
                .unwrap();
            let expected = format!("verb_type,verb_type_2,x_2nd_ms,x_if\n{mark}=1+1,\"a,\"\"b\"\"\",-0.5,\nx,,,TRUE\n");
            assert_eq!(String::from_utf8(out).unwrap(), expected);
        }
    }
}
