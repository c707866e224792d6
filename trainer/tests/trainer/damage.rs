//! Files that were damaged or edited after they were written.

use std::{fs, sync::Arc};

use arrow_array::{ArrayRef, ListArray, RecordBatch, cast::AsArray, types::UInt16Type};
use parquet::{
    arrow::{ArrowWriter, arrow_reader::ParquetRecordBatchReaderBuilder},
    file::properties::WriterProperties,
};

use crate::{evaluation, formats::with_fixtures, support::Scratch, with_both_datasets, with_dataset};

const PART: &str = "d/train/part-00000.parquet";

fn flipped(bytes: &[u8], at: usize) -> Vec<u8> {
    [&bytes[..at], &[bytes[at] ^ 1], &bytes[at + 1..]].concat()
}

fn file_named(scratch: &Scratch, folder: &str, ending: &str) -> (String, Vec<u8>) {
    let (name, bytes) = scratch.contents(folder).into_iter().find(|(name, _)| name.ends_with(ending)).unwrap();
    (format!("{folder}/{name}"), bytes)
}

#[test]
fn a_flipped_bit_anywhere_in_a_dataset_stops_training() {
    let scratch = with_dataset();
    for (file, places) in [(PART, 6), ("d/tokenizer.json", 1), ("d/splitting.json", 1)] {
        let bytes = fs::read(scratch.path(file)).unwrap();
        for place in 1..=places {
            scratch.write(file, flipped(&bytes, place * bytes.len() / (places + 1)));
            scratch.run("trainer train tpt --data d --steps 1 --out r").fails_with(&format!("{file} is damaged"));
        }
        scratch.write(file, bytes);
    }
    assert!(!scratch.path("r").exists());
}

#[test]
fn distances_that_another_program_has_edited_make_another_run() {
    let scratch = with_dataset();
    let train = || scratch.run("trainer train tpt --data d --steps 1 --lambda 0.1 --out-in runs").ok();
    let original = train().out;
    let reader = ParquetRecordBatchReaderBuilder::try_new(fs::File::open(scratch.path(PART)).unwrap()).unwrap();
    let rows = reader.build().unwrap().next().unwrap().unwrap();
    let doubled = |(at, column): (usize, &ArrayRef)| -> ArrayRef {
        if rows.schema().field(at).name() != "distances" {
            return column.clone();
        }
        let (item, offsets, values, nulls) = column.as_list::<i32>().clone().into_parts();
        let values = values.as_primitive::<UInt16Type>().unary::<_, UInt16Type>(|distance| 2 * distance);
        Arc::new(ListArray::new(item, offsets, Arc::new(values), nulls))
    };
    let columns = rows.columns().iter().enumerate().map(doubled).collect();
    let by_pyarrow = WriterProperties::builder().set_created_by("parquet-cpp-arrow version 21.0.0".to_owned()).build();
    let mut writer = ArrowWriter::try_new(Vec::new(), rows.schema(), Some(by_pyarrow)).unwrap();
    writer.write(&RecordBatch::try_new(rows.schema(), columns).unwrap()).unwrap();
    scratch.write(PART, writer.into_inner().unwrap());

    let edited = train();
    assert!(edited.out != original && edited.err.contains("a dataset of its own"), "{edited:?}");
    assert!(train().err.contains("up to date"));
    scratch.run(&format!("trainer evaluate {}", edited.out)).ok();
    scratch.run(&format!("trainer evaluate {original}")).fails_with("no longer the run's dataset");
}

#[test]
fn whatever_uses_changed_weights_or_settings_says_so() {
    let scratch = with_both_datasets();
    scratch.write("a.txt", "the dog\n");
    scratch.run("trainer train tpt --data d --steps 1 --out r").ok();
    assert!(!scratch.run("trainer surprisal r a.txt").ok().err.contains("warning"));
    scratch.write("r/splitting.json", scratch.read("r/splitting.json") + " ");
    assert!(scratch.run("trainer surprisal r a.txt").ok().err.contains("r/splitting.json is damaged"));
    let (file, weights) = file_named(&scratch, "r", "model.safetensors");
    scratch.write(&file, flipped(&weights, weights.len() - 4));
    for command in ["surprisal r a.txt", "evaluate r", "train tpt --data d --steps 1 --init r --out next"] {
        assert!(scratch.run(&format!("trainer {command}")).ok().err.contains("has changed since its run"), "{command}");
    }

    scratch.run("trainer train plm --data c --steps 1 --out p").ok();
    let (config, perplexity) =
        (scratch.read("p/config.json"), || evaluation(&scratch, "p --no-search")["perplexity"].take());
    let before = perplexity();
    for (usual, other) in [("gelu_new", "gelu"), ("\"layer_norm_epsilon\": ", "\"layer_norm_epsilon\": 0.1, \"was\": ")]
    {
        scratch.write("p/config.json", config.replace(usual, other));
        assert_ne!(perplexity(), before, "{other}");
    }
}

#[test]
fn a_cut_table_costs_the_report_one_figure_and_is_computed_again() {
    let (new, old) = (with_dataset(), with_fixtures());
    new.run("trainer train tpt --data d --steps 1 --out outputs/runs/tpt").ok();
    fs::create_dir(old.path("outputs")).unwrap();
    fs::rename(old.path("run-1"), old.path("outputs/runs")).unwrap();
    for scratch in [new, old] {
        let report = || scratch.read(&scratch.run("pipeline report outputs").ok().out);
        let scores = evaluation(&scratch, "outputs/runs/tpt");
        for table in ["maps.parquet", "words.parquet"] {
            let (file, bytes) = file_named(&scratch, "outputs/runs/tpt", table);
            scratch.write(&file, &bytes[..bytes.len() / 2]);
            assert!(report().contains("lacks a score or a figure") && !report().contains("left out"));
            let mended = scratch.run("trainer evaluate --json outputs/runs/tpt").ok();
            assert!(mended.err.contains("It is computed again") && !report().contains("lacks a score"), "{mended:?}");
            assert_eq!(evaluation(&scratch, "outputs/runs/tpt")["words"], scores["words"]);
        }
    }
}
