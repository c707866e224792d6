//! Pretrained families, on the tiny models and surprisals that `bench/families.py` has had Transformers write.

use std::process::Command;

use serde_json::{Value, json};

use crate::{
    evaluation,
    support::{Outcome, Scratch},
    training_lines, with_dataset,
};

const FAMILIES: [&str; 5] = ["llama", "llama3", "qwen2", "qwen3", "neox"];

pub fn with_families() -> Scratch {
    let (scratch, fixtures) = (with_dataset(), concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/transformers/."));
    Outcome::of(Command::new("cp").args(["-R", fixtures]).arg(scratch.path(""))).ok();
    let lines: Vec<String> = serde_json::from_value(scratch.json("llama/expected.json")["lines"].take()).unwrap();
    scratch.write("lines.txt", lines.join("\n"));
    scratch
}

/// `run` gives the outcome of a command line.
pub fn assert_transformers_surprisals(scratch: &Scratch, run: impl Fn(&str) -> Outcome) {
    for (family, way) in FAMILIES.into_iter().flat_map(|family| [(family, "plain"), (family, "corrected")]) {
        let flag = if way == "corrected" { " --corrected" } else { "" };
        let rows = run(&format!("trainer surprisal {family} lines.txt{flag}")).ok().out;
        let found =
            Vec::from_iter(rows.lines().skip(1).map(|row| row.split('\t').nth(3).unwrap().parse::<f64>().unwrap()));
        let expected: Vec<f64> =
            serde_json::from_value(scratch.json(&format!("{family}/expected.json"))[way].take()).unwrap();
        let are_close = found.iter().zip(&expected).all(|(found, expected)| (found - expected).abs() < 1e-3);
        assert!(found.len() == expected.len() && are_close, "{family}, {way}: {found:?} for {expected:?}");
    }
}

#[test]
fn each_goes_on_from_a_prompt() {
    let scratch = with_families();
    for family in FAMILIES {
        let text =
            scratch.run(&format!("trainer generate {family} --prompt The --temperature 0 --max-tokens 4")).ok().out;
        assert!(text.split_once("The").is_some_and(|(_, rest)| !rest.trim().is_empty()), "{family}: {text}");
    }
}

#[test]
fn each_gives_transformers_surprisals() {
    let scratch = with_families();
    assert_transformers_surprisals(&scratch, |line| scratch.run(line));
}

#[test]
fn each_is_probed_and_planted_from_its_own_weights() {
    let scratch = with_families();
    for family in FAMILIES {
        scratch
            .run(&format!("pipeline preprocess t --structure dependency --tokenizer {family} --out {family}-d"))
            .ok();
        let probed = scratch.run(&format!("trainer probe {family} --data d --out {family}-probe")).ok().out;
        assert!(probed.lines().count() > 4, "{probed}");
        let train = format!("trainer train tpt --data {family}-d --init {family} --batch-size 24 --precision f32");
        scratch.run(&format!("{train} --steps 8 --lambda 1 --lr 0.01 --out {family}-run")).ok();
        let before = evaluation(&scratch, &format!("{family} --data {family}-d --split train --out {family}-before"));
        let (steps, loss) =
            (training_lines(&scratch, &format!("{family}-run")), |of: &Value| of["attention_loss"].as_f64().unwrap());
        assert!((loss(&steps[0]) - loss(&before)).abs() < 1e-3, "{family}: {} for {before}", steps[0]);
        assert!(loss(&evaluation(&scratch, &format!("{family}-run --split train"))) < loss(&before), "{family}");
    }
    scratch.run("trainer train tpt --data neox-d --init neox-run --steps 1 --batch-size 2 --out later").ok();
    assert_eq!(scratch.json("later/run.json")["settings"]["lr"], 5e-5);
}

#[test]
fn what_is_not_implemented_is_refused_by_name() {
    let scratch = with_families();
    for (family, key, value, named) in [
        ("llama", "model_type", json!("mamba"), "a mamba model"),
        ("llama", "rope_scaling", json!({"type": "linear", "factor": 2.0}), "rotary scaling linear"),
        ("qwen3", "rope_parameters", json!({"rope_type": "yarn", "factor": 2.0}), "rotary scaling yarn"),
        ("neox", "rope_parameters", json!({"rope_type": "dynamic"}), "rotary scaling dynamic"),
        ("llama", "rope_scaling", json!({"factor": 4.0}), "rotary scaling of no type"),
        ("llama", "sliding_window", json!(2), "sliding_window"),
        ("llama", "rope_interleaved", json!(true), "rope_interleaved"),
        ("neox", "rope_theta", json!(7), "rope_theta"),
        ("llama", "hidden_act", json!("relu"), "hidden_act"),
        ("llama", "partial_rotary_factor", json!(0.5), "partial_rotary_factor"),
        ("llama", "num_key_value_heads", json!(3), "num_key_value_heads"),
        ("llama", "quantization_config", json!({"bits": 4}), "quantization_config"),
        ("qwen2", "use_sliding_window", json!(true), "use_sliding_window"),
        ("llama", "num_hidden_layers", json!(3), "lacks model.layers.2"),
    ] {
        let path = format!("{family}/config.json");
        let (whole, mut edited) = (scratch.read(&path), scratch.json(&path));
        edited[key] = value;
        scratch.write(&path, edited.to_string());
        scratch.run(&format!("trainer surprisal {family} lines.txt")).fails_with(named);
        scratch.write(&path, whole);
    }
}

#[test]
fn a_revision_is_found_in_the_hubs_cache() {
    let scratch = with_families();
    scratch.write("hf/hub/models--me--tiny/refs/step8", "abc123");
    scratch.write("hf/hub/models--me--tiny/.no_exist/abc123/model.safetensors", "");
    std::fs::create_dir(scratch.path("hf/hub/models--me--tiny/snapshots")).unwrap();
    let expected = scratch.run("trainer surprisal qwen3 lines.txt").ok().out;
    std::fs::rename(scratch.path("qwen3"), scratch.path("hf/hub/models--me--tiny/snapshots/abc123")).unwrap();
    let scored = |model| {
        let mut command = scratch.command(&format!("trainer surprisal {model} lines.txt"));
        Outcome::of(command.env("HF_HUB_CACHE", scratch.path("hf/hub")).env("HF_HUB_OFFLINE", "1"))
    };
    assert_eq!(["me/tiny --revision step8", "me/tiny@step8"].map(|model| scored(model).ok().out), [&*expected; 2]);
    scored("me/tiny").fails_with("not in the cache");
    scored("llama --revision step8").fails_with("only a hub model has revisions");
}
