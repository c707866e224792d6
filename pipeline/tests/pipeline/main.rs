//! Tests that run `espalier-pipeline`.

mod download;
mod hub;
mod preprocess;
mod reference;
mod server;
mod setup;
#[allow(dead_code, reason = "the trainer's tests use the rest")]
mod support;
mod text;
mod treebanks;

use espalier_formats::dataset::{Columns, Dataset, Row, Split};

fn rows(scratch: &support::Scratch, dataset: &str, split: Split) -> Vec<Row> {
    let reader = Dataset::open(&scratch.path(dataset)).unwrap().split(split).unwrap();
    reader.groups(Columns::All).flat_map(Result::unwrap).collect()
}
