//! What earlier releases wrote must open. `tests/fixtures` has each format version, and is never written again.

use std::process::Command;

use crate::{
    assert_same_steps, evaluation,
    support::{Outcome, Scratch},
    training_lines,
};

pub fn with_fixtures() -> Scratch {
    let scratch = Scratch::new();
    Outcome::of(
        Command::new("cp").args(["-R", concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/.")]).arg(scratch.path("")),
    )
    .ok();
    scratch
}

#[test]
fn datasets_and_runs_of_version_1_give_their_scores_and_a_report() {
    let scratch = with_fixtures();
    assert!(scratch.run("pipeline inspect dataset-1").ok().out.contains("flat-pos"));
    for (model, perplexity) in [("tpt", 14.9270), ("rnng", 23.4333)] {
        let afresh = evaluation(&scratch, &format!("run-1/{model} --out afresh"))["perplexity"].as_f64().unwrap();
        assert!((afresh / perplexity - 1.0).abs() < 1e-4, "{model}: {afresh}");
    }
    scratch.write("a.txt", "the dog's");
    for dataset in ["dataset-1", "moved"] {
        std::fs::rename(scratch.path("dataset-1"), scratch.path(dataset)).unwrap();
        assert!(scratch.run("trainer surprisal run-1/rnng a.txt").ok().out.ends_with("\t2\ttrue"));
    }
    std::fs::create_dir(scratch.path("outputs")).unwrap();
    std::fs::rename(scratch.path("run-1"), scratch.path("outputs/runs")).unwrap();
    let report = scratch.read(&scratch.run("pipeline report outputs").ok().out);
    assert!(report.contains("2 runs") && !report.contains("left out") && !report.contains("another version"));
}

#[test]
fn transformers_over_actions_and_second_stages_of_version_1_do_so_too() {
    let scratch = with_fixtures();
    for (run, perplexity) in [("plm-mask", 19.7671), ("tg", 20.3176), ("second-stage", 5.00429)] {
        let afresh = evaluation(&scratch, &format!("run-1-more/{run} --out afresh"))["perplexity"].as_f64().unwrap();
        assert!((afresh / perplexity - 1.0).abs() < 1e-4, "{run}: {afresh}");
    }
    std::fs::create_dir(scratch.path("outputs")).unwrap();
    std::fs::rename(scratch.path("run-1-more"), scratch.path("outputs/runs")).unwrap();
    let report = scratch.read(&scratch.run("pipeline report outputs").ok().out);
    assert!(report.contains("3 runs") && report.contains("scaffold replay") && !report.contains("left out"));
}

#[test]
fn checkpoints_of_version_1_go_on_as_an_unbroken_run_does() {
    let scratch = with_fixtures();
    for model in ["tpt", "rnng"] {
        let flags = "--steps 200 --batch-size 4 --dropout 0 --precision f32 --log-every 10";
        let train = format!("trainer train {model} --data dataset-1 --init run-1/{model} {flags} --out");
        assert!(scratch.run(&format!("{train} checkpoint-1/{model}")).ok().err.contains("Going on"));
        scratch.run(&format!("{train} {model}")).ok();
        assert_same_steps(
            &training_lines(&scratch, &format!("checkpoint-1/{model}"))[..5],
            &training_lines(&scratch, model)[..5],
        );
    }
}

#[test]
fn a_newer_format_is_refused_by_name() {
    let scratch = with_fixtures();
    for (file, command) in [
        ("run-1/tpt/run.json", "evaluate run-1/tpt"),
        ("dataset-1/manifest.json", "train tpt --data dataset-1 --out r"),
    ] {
        scratch.write(file, scratch.read(file).replace("\"format_version\": 1", "\"format_version\": 99"));
        scratch.run(&format!("trainer {command}")).fails_with(&format!("{file} has format version 99"));
    }
}

#[test]
fn a_dataset_of_version_1_serves_the_later_models() {
    let scratch = with_fixtures();
    for model in ["treereg", "pushdown"] {
        scratch
            .run(&format!("trainer train {model} --data dataset-1 --width 16 --depth 1 --steps 2 --out {model}"))
            .ok();
        let search = if model == "treereg" { "" } else { "--beam 4" };
        assert!(evaluation(&scratch, &format!("{model} {search}"))["parsing"]["f1"].as_f64() > Some(0.0));
    }
}
