//! Tests that run `espalier-trainer`, with the pipeline and the Makefile around it.

mod action_lm;
mod annotate;
mod background;
#[cfg(target_os = "linux")]
mod cluster;
mod damage;
mod documents;
mod driver;
mod estimates;
mod evaluate;
mod experiments;
mod families;
mod formats;
#[cfg(target_os = "linux")]
mod gpu;
mod hosts;
mod install;
mod layout;
mod make;
mod modern;
mod moved;
mod own_distances;
mod own_items;
mod pairs;
mod parser;
mod probe;
mod processes;
mod reading_times;
mod reference;
mod report;
mod resume;
mod rivals;
mod rnng;
mod scaffold;
mod scale;
mod sentences;
#[cfg(target_os = "linux")]
mod standin;
mod statistics;
mod stress;
#[path = "../../../pipeline/tests/pipeline/support.rs"]
mod support;
mod surprisal;
mod train;

use std::collections::BTreeMap;

use parquet::{file::reader::SerializedFileReader, record::Field};
use serde_json::Value;

use support::Scratch;

/// A scratch folder with the treebank `t`, which is a little of the sample, and its dataset `d`.
fn with_dataset() -> Scratch {
    let scratch = Scratch::new();
    scratch.run("pipeline sample s").ok();
    for (split, sentences) in [("train", 24), ("dev", 8), ("test", 4)] {
        let text = scratch.read(&format!("s/sample-{split}.conllu"));
        scratch.write(&format!("t/{split}.conllu"), text.split_inclusive("\n\n").take(sentences).collect::<String>());
    }
    scratch.run("pipeline preprocess t --structure dependency --tokenizer bpe:350 --out d").ok();
    scratch
}

/// Each model with its dataset in `with_both_datasets`.
const MODELS: [&str; 3] = ["tpt --data d", "rnng --data c", "tg --data c"];

fn with_both_datasets() -> Scratch {
    let scratch = with_dataset();
    scratch.run("pipeline preprocess t --structure flat-pos --tokenizer words --out c").ok();
    scratch
}

/// The weights, bit for bit, and every line of the metrics but for its time.
#[track_caller]
fn assert_same_run(scratch: &Scratch, found: &str, expected: &str) {
    let [found, expected] = [found, expected].map(|run| {
        let metrics = scratch.read(&format!("{run}/metrics.jsonl"));
        let lines: Vec<String> =
            metrics.lines().map(|line| line.split(",\"seconds").next().unwrap().to_owned()).collect();
        let mut finished = scratch.json(&format!("{run}/run.json"))["finished"].take();
        assert!(finished["seconds"].take().is_f64() && finished["model_hash"].is_string());
        let names = std::fs::read_dir(scratch.path(run)).unwrap().map(|entry| entry.unwrap().file_name());
        (lines, finished, names.collect::<std::collections::BTreeSet<_>>())
    });
    assert_eq!(found, expected);
}

fn training_lines(scratch: &Scratch, run: &str) -> Vec<Value> {
    let lines = scratch.read(&format!("{run}/metrics.jsonl"));
    lines
        .lines()
        .map(|line| serde_json::from_str::<Value>(line).unwrap())
        .filter(|line| line.get("step").is_some())
        .collect()
}

#[track_caller]
fn assert_same_steps(found: &[Value], expected: &[Value]) {
    assert_eq!(found.len(), expected.len());
    for (found, expected) in found.iter().zip(expected) {
        let other_loss = if expected["action_loss"].is_f64() { "action_loss" } else { "attention_loss" };
        for key in ["next_word_loss", other_loss, "gradient_norm"] {
            assert!(
                (found[key].as_f64().unwrap() - expected[key].as_f64().unwrap()).abs() < 1e-4,
                "{key}: {found} for {expected}"
            );
        }
    }
}

fn evaluation(scratch: &Scratch, arguments: &str) -> Value {
    serde_json::from_str(&scratch.run(&format!("trainer evaluate --json {arguments}")).ok().out).unwrap()
}

/// A column of the one table of this name under `FOLDER/eval`, as text.
fn column(scratch: &Scratch, folder: &str, table: &str, name: &str) -> Vec<String> {
    let tables =
        std::fs::read_dir(scratch.path(folder).join("eval")).unwrap().map(|entry| entry.unwrap().path().join(table));
    let [path] = &tables.filter(|path| path.exists()).collect::<Vec<_>>()[..] else {
        panic!("not one {table} in {folder}")
    };
    let cell = |row: parquet::record::Row| match row
        .into_columns()
        .into_iter()
        .find(|(column, _)| column == name)
        .unwrap()
        .1
    {
        Field::Str(text) => text,
        other => other.to_string(),
    };
    SerializedFileReader::try_from(path.as_path()).unwrap().into_iter().map(|row| cell(row.unwrap())).collect()
}

/// Each row of a CSV, by its headings.
fn records(text: &str) -> Vec<BTreeMap<String, String>> {
    csv::Reader::from_reader(text.as_bytes()).deserialize().map(Result::unwrap).collect()
}

fn numbers(texts: Vec<String>) -> Vec<f64> {
    texts.iter().map(|text| text.parse().unwrap()).collect()
}
