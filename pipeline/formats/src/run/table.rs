//! A result's details as a Parquet table.

use std::{collections::BTreeSet, path::Path, sync::Arc};

use anyhow::Result;
use arrow_array::{
    ArrayRef, BooleanArray, Float64Array, Int64Array, ListArray, RecordBatch, StringArray, types::Float32Type,
};
use espalier_io::files;
use parquet::arrow::ArrowWriter;

use crate::{
    dataset::parquet_properties,
    items::own_columns::{OwnColumns, PREFIX},
};

pub struct Table {
    file: &'static str,
    columns: Vec<(String, ArrayRef)>,
}

impl Table {
    pub fn new(file: &'static str) -> Self {
        Self { file, columns: Vec::new() }
    }

    fn with(mut self, name: &str, column: impl arrow_array::Array + 'static) -> Self {
        self.columns.push((name.to_owned(), Arc::new(column)));
        self
    }

    pub fn texts(self, name: &str, values: impl Iterator<Item = impl AsRef<str>>) -> Self {
        self.with(name, StringArray::from_iter_values(values))
    }

    /// A column for each name that any row has.
    pub fn own_columns(self, rows: &[&OwnColumns]) -> Self {
        BTreeSet::from_iter(rows.iter().flat_map(|own| own.keys())).into_iter().fold(self, |table, name| {
            table.with(&format!("{PREFIX}{name}"), StringArray::from_iter(rows.iter().map(|own| own.get(name))))
        })
    }

    pub fn integers(self, name: &str, values: impl Iterator<Item = usize>) -> Self {
        self.with(name, Int64Array::from_iter_values(values.map(|value| value as i64)))
    }

    pub fn numbers(self, name: &str, values: impl Iterator<Item = impl Into<Option<f64>>>) -> Self {
        self.with(name, values.map(Into::into).collect::<Float64Array>())
    }

    pub fn flags(self, name: &str, values: impl Iterator<Item = bool>) -> Self {
        self.with(name, values.map(Some).collect::<BooleanArray>())
    }

    pub fn number_lists<'a>(self, name: &str, lists: impl Iterator<Item = &'a Vec<f32>>) -> Self {
        self.with(
            name,
            ListArray::from_iter_primitive::<Float32Type, _, _>(lists.map(|list| Some(list.iter().copied().map(Some)))),
        )
    }

    pub fn write(self, folder: &Path) -> Result<()> {
        let batch = RecordBatch::try_from_iter(self.columns)?;
        let mut writer = ArrowWriter::try_new(Vec::new(), batch.schema(), Some(parquet_properties()))?;
        writer.write(&batch)?;
        files::write(&folder.join(self.file), writer.into_inner()?)
    }

    /// Any column may have nulls, so that all portions of a table have one schema.
    pub fn into_portion(self) -> Result<RecordBatch> {
        Ok(RecordBatch::try_from_iter_with_nullable(self.columns.into_iter().map(|(name, cells)| (name, cells, true)))?)
    }
}
