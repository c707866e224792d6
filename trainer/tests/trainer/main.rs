//! Tests that run `espalier-trainer`, with the pipeline and the Makefile around it.

mod evaluate;
mod make;
mod reference;
mod report;
#[path = "../../../pipeline/tests/pipeline/support.rs"]
mod support;
mod train;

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

fn training_lines(scratch: &Scratch, run: &str) -> Vec<Value> {
    let lines = scratch.read(&format!("{run}/metrics.jsonl"));
    lines
        .lines()
        .map(|line| serde_json::from_str::<Value>(line).unwrap())
        .filter(|line| line.get("step").is_some())
        .collect()
}

#[track_caller]
fn assert_same_steps(found: &[Value], due: &[Value]) {
    assert_eq!(found.len(), due.len());
    for (found, due) in found.iter().zip(due) {
        for key in ["next_word_loss", "attention_loss", "gradient_norm"] {
            assert!(
                (found[key].as_f64().unwrap() - due[key].as_f64().unwrap()).abs() < 1e-4,
                "{key}: {found} for {due}"
            );
        }
    }
}

fn evaluation(scratch: &Scratch, arguments: &str) -> Value {
    serde_json::from_str(&scratch.run(&format!("trainer evaluate --json {arguments}")).ok().out).unwrap()
}
