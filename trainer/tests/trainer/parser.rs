//! Training and scoring a parser, on the tiny random encoders that `bench/encoders.py` has written.

use std::{os::unix::fs::symlink, process::Command};

use libc::SIGTERM;

use crate::{
    assert_same_run,
    background::Background,
    evaluation,
    make::make,
    processes::{FIVE_STEPS, assert_same_losses},
    resume::lines,
    support::{Outcome, Scratch},
    with_dataset,
};

pub const TRAIN: &str = "trainer train parser --data p";

/// The treebank `t` has brackets too, and no space before a stop. `p` is its dataset for the encoder `bert`.
pub fn with_treebank() -> Scratch {
    let scratch = with_dataset();
    for encoder in ["bert", "roberta"] {
        symlink(format!("{}/tests/fixtures/encoders/{encoder}", env!("CARGO_MANIFEST_DIR")), scratch.path(encoder))
            .unwrap();
    }
    for split in ["train", "dev", "test"] {
        let file = format!("t/{split}.conllu");
        let mut lines = Vec::from_iter(scratch.read(&file).lines().map(str::to_owned));
        for at in 1..lines.len() {
            if lines[at].contains("\t.\t") {
                lines[at - 1] = format!("{}\tSpaceAfter=No", lines[at - 1].rsplit_once('\t').unwrap().0);
            }
        }
        scratch.write(&file, lines.join("\n") + "\n");
        let brackets = scratch.read(&format!("s/sample-{split}.ptb"));
        scratch.write(&format!("t/{split}.ptb"), brackets.split_inclusive('\n').take(30).collect::<String>());
    }
    scratch.run("pipeline preprocess t --structure dependency --tokenizer bert --for-parser --out p").ok();
    scratch
}

/// The form, tag, head and relation of each word.
pub fn words(conllu: &str) -> Vec<[&str; 4]> {
    let cells =
        conllu.lines().map(|line| Vec::from_iter(line.split('\t'))).filter(|cells| cells[0].parse::<usize>().is_ok());
    cells.map(|cells| [1, 3, 6, 7].map(|column| cells[column])).collect()
}

#[test]
fn it_learns_both_kinds_of_tree_by_heart_and_its_scores_are_those_of_its_output() {
    let scratch = with_treebank();
    scratch.run(&format!("{TRAIN} --steps 150 --batch-size 12 --lr 0.002 --warmup 10 --dropout 0 --out r")).ok();
    let scores = evaluation(&scratch, "r --split train");
    for (way, name) in ["with_treebank_words", "from_raw_text"]
        .into_iter()
        .flat_map(|way| ["upos", "las", "bracket_f1"].map(|name| (way, name)))
    {
        assert!(scores[way][name].as_f64().unwrap() > 95.0, "{scores}");
    }

    scratch.write("dev.txt", scratch.run("pipeline convert t/dev.conllu --structure none").ok().out);
    let (found, gold) =
        (scratch.run("trainer annotate r dev.txt --pre-split --precision f32").ok().out, scratch.read("t/dev.conllu"));
    let (found, gold, scores) = (words(&found), words(&gold), evaluation(&scratch, "r"));
    for (name, columns) in [("upos", 1..2), ("uas", 2..3), ("las", 2..4)] {
        let is_same = |a: &str, b: &str| a.split(':').next() == b.split(':').next();
        let right = found
            .iter()
            .zip(&gold)
            .filter(|(found, gold)| columns.clone().all(|at| is_same(found[at], gold[at])))
            .count();
        let expected = 100.0 * right as f64 / gold.len() as f64;
        assert!((scores["with_treebank_words"][name].as_f64().unwrap() - expected).abs() < 1e-9, "{name}: {scores}");
    }
    assert!(found.iter().all(|[_, _, head, relation]| (*head == "0") == (*relation == "root")));
}

#[test]
fn a_stop_and_smaller_passes_change_nothing() {
    let scratch = with_treebank();
    let train = format!("{TRAIN} --steps 40 --batch-size 8");
    scratch.run(&format!("{train} --out whole")).ok();
    let stopped = Background::start(scratch.command(&format!("{train} --out r")))
        .until(|| lines(&scratch, "r") > 0)
        .stopped_by(SIGTERM);
    assert_eq!(stopped.code, Some(128 + SIGTERM), "{stopped:?}");
    scratch.run(&format!("{train} --out r")).ok();
    assert_same_run(&scratch, "r", "whole");
    assert_eq!(scratch.read("r/splitter.json"), scratch.read("whole/splitter.json"));
    for tokens in [60, 2048] {
        scratch.run(&format!("{TRAIN} {FIVE_STEPS} --micro-batch-tokens {tokens} --out {tokens}")).ok();
    }
    assert_same_losses(&scratch, "60", "2048");
}

#[test]
fn make_goes_from_raw_text_to_a_report_that_names_the_parser() {
    let scratch = with_treebank();
    let make = |line: &str| make(&scratch, &Vec::from_iter(line.split(' ')));
    scratch.write("texts/a.txt", "The dog barks. The cats near the dog sleep.\n\n".repeat(6));
    scratch.write("texts/dev.jsonl", r#"{"text": "The cat sleeps."}"#);
    let annotate = "annotate TEXT=texts CORPUS=t ENCODER=bert STEPS=2 NAME=mine PROJECTIVE=1";
    assert_eq!(make(annotate).ok().out, "data/raw/mine");
    let again = make(annotate).ok().err;
    assert!(!again.contains("Training") && !again.contains("Parsing with"), "{again}");
    assert!(
        make("preprocess CORPUS=mine TOKENIZER=bpe:270").ok().err.contains("those of a parser: parser-t-bert-seed0")
    );
    assert!(!make("preprocess STRUCTURE=flat-pos").ok().err.contains("crossing"));
    make("train-tpt STRUCTURE=constituency STEPS=1").ok();
    let brackets_alone = make("train-parser CORPUS=t STRUCTURE=constituency ENCODER=roberta STEPS=2").ok().out;
    assert!(
        brackets_alone.contains("bracket F1") && !brackets_alone.contains("LAS") && !brackets_alone.contains("raw")
    );
    let report = scratch.read(&make("report").ok().out);
    for text in
        ["made by a parser", "trained on t, dev LAS ", "Parsers, from raw text", "t (synthetic), constituency, roberta"]
    {
        assert!(report.contains(text), "{text}");
    }

    // The parser that is there serves, with no encoder from the hub. A lone file is for training, whatever its name.
    make("annotate TEXT=texts/dev.jsonl CORPUS=t NAME=lone").ok();
    assert!(scratch.path("data/raw/lone/train/000000.ptb").exists() && scratch.path("data/raw/mine/dev").exists());
    scratch.write("latin.txt", b"caf\xe9");
    let run = brackets_alone.lines().last().unwrap();
    assert!(
        make(&format!("evaluate MODEL={run} CORPUS=mine"))
            .ok()
            .out
            .starts_with("dev, with the treebank's words: bracket F1")
    );
    for (line, cause) in [
        (format!("annotate TEXT=texts PARSER={run} NAME=mine"), "is not the corpus of this text, parser and flags"),
        (format!("annotate TEXT=texts PARSER={run} NAME=x FORMAT=conllu"), "had only brackets"),
        (format!("annotate TEXT=texts PARSER={run} NAME=x EPOCHS=2"), "Leave out EPOCHS"),
        (format!("probe MODEL={run}"), "is a parser"),
        ("annotate TEXT=nothing CORPUS=t NAME=x".to_owned(), "there is no text nothing"),
        ("annotate TEXT=latin.txt CORPUS=t NAME=x ENCODER=bert STEPS=3".to_owned(), "latin.txt:1"),
        ("annotate TEXT=texts CORPUS=t OUT=texts ENCODER=bert STEPS=3".to_owned(), "Choose another name."),
        ("annotate TEXT=texts CORPUS=t NAME=mine ENCODER=bert STEPS=3".to_owned(), "or remove that corpus"),
        (
            "annotate TEXT=texts CORPUS=t NAME=x ENCODER=bert STRUCTURE=constituency PROJECTIVE=1".to_owned(),
            "has no conllu",
        ),
        ("annotate TEXT=texts CORPUS=t".to_owned(), "NAME=mine"),
        ("annotate TEXT=texts NAME=x".to_owned(), "a treebank to train one on"),
        ("annotate TEXT=texts CORPUS=t NAME=../x".to_owned(), "one folder"),
        ("train-parser CORPUS=t ENCODER=bert LAMBDA=0.1".to_owned(), "Leave out LAMBDA"),
        ("train-parser CORPUS=t ENCODER=bert STRUCTURE=flat-pos".to_owned(), "a treebank's own trees"),
        ("train-tpt ENCODER=bert".to_owned(), "are for `make train-parser`"),
    ] {
        assert!(!make(&line).fails_with(cause).err.contains("Training"), "{line}");
    }
}

#[test]
fn an_encoder_that_is_not_implemented_is_refused_by_name() {
    let scratch = with_treebank();
    Outcome::of(Command::new("cp").args(["-RL", "bert", "other"]).current_dir(scratch.path(""))).ok();
    for (key, value, cause) in [
        ("model_type", "electra", "a electra model"),
        ("hidden_act", "relu", "hidden_act"),
        ("position_embedding_type", "relative_key", "position_embedding_type"),
    ] {
        let mut config = scratch.json("bert/config.json");
        config[key] = value.into();
        scratch.write("other/config.json", config.to_string());
        scratch.run(&format!("{TRAIN} --encoder other --out r")).fails_with(cause);
    }
    scratch.run("trainer train parser --data d --out r").fails_with("--for-parser");
}
