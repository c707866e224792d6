//! Planting a researcher's own distances.

use std::fs;

use serde_json::{Value, json};

use crate::{
    assert_same_steps, evaluation,
    make::make,
    support::{Scratch, conllu},
    training_lines, with_dataset,
};

const PREPROCESS: &str = "pipeline preprocess t --structure dependency --tokenizer bpe:350";

/// A line for each sentence of `t`, with the paths between its words, whose arcs have these lengths.
fn matrices(scratch: &Scratch, length: impl Fn(&str) -> f64, with_the_ends: bool) -> Vec<Value> {
    let all = ["train", "dev", "test"].map(|split| scratch.read(&format!("t/{split}.conllu"))).concat();
    let matrix = |block: &str| {
        let rows = Vec::from_iter(
            block.lines().filter(|line| !line.starts_with('#')).map(|line| Vec::from_iter(line.split('\t'))),
        );
        let size = rows.len() + 2;
        let mut far =
            Vec::from_iter((0..size).map(|i| Vec::from_iter((0..size).map(|j| if i == j { 0.0 } else { 1e6 }))));
        for (word, row) in (1..).zip(&rows) {
            let head: usize = row[6].parse().unwrap();
            for other in if head == 0 { vec![0, size - 1] } else { vec![head] } {
                (far[word][other], far[other][word]) = (length(row[7]), length(row[7]));
            }
        }
        for (k, i, j) in (0..size.pow(3)).map(|at| (at / size / size, at / size % size, at % size)) {
            far[i][j] = f64::min(far[i][j], far[i][k] + far[k][j]);
        }
        let kept = if with_the_ends { 0..size } else { 1..size - 1 };
        let distances = Vec::from_iter(far[kept.clone()].iter().map(|row| row[kept.clone()].to_vec()));
        json!({"words": Vec::from_iter(rows.iter().map(|row| row[1])), "distances": distances})
    };
    all.split_terminator("\n\n").map(matrix).collect()
}

fn write(scratch: &Scratch, name: &str, lines: &[Value]) {
    scratch.write(name, String::from_iter(lines.iter().rev().map(|line| format!("{line}\n"))));
}

fn losses(scratch: &Scratch, name: &str, flags: &str, training: &str) -> (Vec<Value>, f64) {
    let dataset = scratch.run(&format!("{PREPROCESS} {flags} --out-in all")).ok().out;
    scratch
        .run(&format!("trainer train tpt --data {dataset} --steps 3 --width 64 --lambda 1 {training} --out {name}"))
        .ok();
    (training_lines(scratch, name), evaluation(scratch, name)["attention_loss"].as_f64().unwrap())
}

#[test]
fn the_trees_own_distances_give_its_losses_and_weights_give_those_of_their_matrices() {
    let scratch = with_dataset();
    let expected = losses(&scratch, "tree", "", "");
    write(&scratch, "words.jsonl", &matrices(&scratch, |_| 1.0, false));
    let found = losses(&scratch, "words", "--distances-from words.jsonl", "");
    assert_same_steps(&found.0, &expected.0);
    assert_eq!(found.1, expected.1);

    write(
        &scratch,
        "weighted.jsonl",
        &matrices(&scratch, |label| if label.starts_with("nsubj") { 0.25 } else { 1.5 }, true),
    );
    scratch.write("weights.csv", "\u{feff}label;weight\r\nnsubj;0,25\r\n*;1,5\r\n");
    let weighted = losses(&scratch, "matrices", "--distances-from weighted.jsonl", "");
    assert_same_steps(&losses(&scratch, "weights", "--edge-weights weights.csv", "").0, &weighted.0);
    assert!((weighted.1 - expected.1).abs() > 0.05);
    let shuffled = losses(&scratch, "random", "--edge-weights weights.csv", "--distances random");
    assert_ne!(shuffled.0[0]["attention_loss"], weighted.0[0]["attention_loss"]);
    assert_eq!(fs::read_dir(scratch.path("all")).unwrap().count(), 4);
}

#[test]
fn a_datasets_own_parquet_serves_and_the_report_names_the_file() {
    let scratch = with_dataset();
    ["dev", "test"].iter().for_each(|split| {
        fs::copy(scratch.path("t/train.conllu"), scratch.path(&format!("t/{split}.conllu"))).map(drop).unwrap()
    });
    fs::copy(scratch.path("d/train/part-00000.parquet"), scratch.path("my idea.parquet")).unwrap();
    make(&scratch, &["preprocess", "CORPUS=t", "TOKENIZER=bpe:300", "DISTANCES_FROM=my idea.parquet"]).ok();
    let [own, of_the_tree] = ["SEED=0", "DISTANCES_FROM=none"].map(|variable| {
        let run = make(&scratch, &["train-tpt", "STEPS=2", "WIDTH=64", "PRECISION=f32", variable]).ok().out;
        run.lines().last().unwrap().to_owned()
    });
    assert!(own.contains("my-idea") && !of_the_tree.contains("my-idea"));
    assert_same_steps(&training_lines(&scratch, &own), &training_lines(&scratch, &of_the_tree));
    make(&scratch, &["report"]).ok();
    assert!(scratch.read("outputs/report/index.html").contains("dependency with distances my idea, λ = 0.05"));
    make(&scratch, &["train-rnng", "EDGE_WEIGHTS=w"]).fails_with("Leave out EDGE_WEIGHTS");
}

#[test]
fn what_does_not_fit_the_words_is_refused_with_its_line() {
    let scratch = Scratch::new();
    scratch.write("t/train.conllu", format!("# sent_id = s1\n{}", conllu(&["a", "b"])));
    for (file, text, message) in [
        (
            "m.jsonl",
            r#"{"sentence_id": "s1", "words": ["a", "c"], "distances": [[0, 1], [1, 0]]}"#,
            r#"m.jsonl:2 has "c" as word 2"#,
        ),
        (
            "m.jsonl",
            r#"{"words": "a c", "distances": [[0, 1], [1, 0]]}"#,
            "train.conllu:2: m.jsonl has no matrix for the sentence s1",
        ),
        (
            "m.jsonl",
            r#"{"sentence_id": "s1", "distances": [[0]]}"#,
            "m.jsonl:2 has 1 rows, and the sentence s1 has 2 words",
        ),
        ("m.jsonl", r#"{"words": "a b", "distances": [[0, 1], [1]]}"#, "m.jsonl:2: the matrix is not square"),
        ("m.jsonl", r#"{"words": "a b", "distances": [[0, 1], [0, 0]]}"#, "only above its diagonal"),
        ("m.jsonl", r#"{"words": "a b", "distances": [[0, -1], [-1, 0]]}"#, "a distance is -1"),
        ("m.jsonl", r#"{"words": "a b", "distances": [[0, NaN], [NaN, 0]]}"#, "m.jsonl:2: give one JSON object"),
        ("m.jsonl", r#"{"words": "a b", "distances": [1]}"#, "a flat list"),
        ("m.jsonl", r#"{"tokens": "a b", "matrix": []}"#, "this one has: matrix, tokens"),
        (
            "m.jsonl",
            "{\"words\": \"a b\", \"distances\": [[0, 1], [1, 0]]}\n{\"words\": \"a b\", \"distances\": [[0, 2], [2, 0]]}",
            "both fit",
        ),
        ("m.parquet", "PAR1", "as Parquet"),
        ("w.tsv", "label\tweight\ndep\tx", "w.tsv:3: the weight is \"x\""),
        ("w.tsv", "dep\t1\ndep\t2", "w.tsv:3: the label \"dep\""),
        ("w.tsv", "dep\tO.25\nroot\t2", "its first row: the weight is \"O.25\""),
        ("w.tsv", "NP\t2", "no tree has any label of w.tsv: NP"),
    ] {
        scratch.write(file, format!("\n{text}\n"));
        let flag = if file == "w.tsv" { "edge-weights" } else { "distances-from" };
        scratch.run(&format!("{PREPROCESS} --{flag} {file} --out d")).fails_with(message);
        assert!(!scratch.path("d").exists());
    }
}
