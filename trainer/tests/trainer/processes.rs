//! Several real processes. `make test-mpi` runs these.

use std::fs;

use libc::{SIGINT, SIGKILL};
use serde_json::Value;

use crate::{
    MODELS, assert_same_run,
    background::{Background, signal, wait_until},
    evaluation,
    make::make,
    resume::{checkpoints, lines},
    support::Scratch,
    with_both_datasets, with_dataset,
};

/// 24 sentences in batches of 11 end with 2, so a third process has none.
pub const FIVE_STEPS: &str =
    "--steps 5 --batch-size 11 --dropout 0 --warmup 0 --lr 0.0003 --device cpu --precision f32";

/// Every number of the metrics, the dev lines' too.
#[track_caller]
pub fn assert_same_losses(scratch: &Scratch, found: &str, expected: &str) {
    assert_losses_within(1e-4, scratch, found, expected);
}

#[track_caller]
pub fn assert_losses_within(tolerance: f64, scratch: &Scratch, found: &str, expected: &str) {
    let [found, expected] = [found, expected].map(|run| {
        scratch
            .read(&format!("{run}/metrics.jsonl"))
            .lines()
            .map(|line| serde_json::from_str(line).unwrap())
            .collect::<Vec<Value>>()
    });
    assert!(found.len() == expected.len() && expected.len() > 5);
    for (found, expected) in found.iter().zip(&expected) {
        for (key, value) in
            expected.as_object().unwrap().iter().filter(|(key, value)| *key != "seconds" && value.is_number())
        {
            assert!(
                (found[key].as_f64().unwrap() / value.as_f64().unwrap() - 1.0).abs() < tolerance,
                "{key}: {found} for {expected}"
            );
        }
    }
}

fn descendants(id: u32) -> Vec<u32> {
    let children = fs::read_to_string(format!("/proc/{id}/task/{id}/children")).unwrap();
    children
        .split_whitespace()
        .map(|child| child.parse().unwrap())
        .flat_map(|child| [vec![child], descendants(child)].concat())
        .collect()
}

fn is_alive(id: &u32) -> bool {
    fs::read_to_string(format!("/proc/{id}/status")).is_ok_and(|status| !status.contains("zombie"))
}

#[test]
#[ignore = "needs MPI"]
fn one_two_and_three_give_the_same_losses_and_scores() {
    let scratch = with_both_datasets();
    let modern = ("modern", "tpt --data d --preset modern --muon-lr 0.001 --embedding-lr 0.01");
    for (name, model) in ["tpt", "rnng", "tg"].into_iter().zip(MODELS).chain([modern]) {
        let search = if model.starts_with("tpt") { "" } else { "--beam 6" };
        let [one, others @ ..] = [1, 2, 3].map(|count| {
            let run = format!("{name}{count}");
            assert_eq!(
                scratch.run(&format!("trainer train {model} {FIVE_STEPS} --nproc {count} --out {run}")).ok().out,
                run
            );
            assert_eq!(scratch.json(&format!("{run}/run.json"))["execution"]["processes"], count);
            assert_same_losses(&scratch, &run, &format!("{name}1"));
            let measures = format!("--split train --syntaxgym s/syntaxgym --sample 20 {search}");
            evaluation(&scratch, &format!("{name}1 {measures} --nproc {count} --out {run}"))
        });
        for other in others {
            assert_eq!((&other["syntaxgym"], &other["words_hash"]), (&one["syntaxgym"], &one["words_hash"]));
            for key in ["/perplexity", if search.is_empty() { "/attention_loss" } else { "/parsing/f1" }] {
                let [found, expected] = [&other, &one].map(|scores| scores.pointer(key).unwrap().as_f64().unwrap());
                assert!((found - expected).abs() <= 1e-4 * expected, "{key}: {found} for {expected}");
            }
        }
    }
    scratch.run(&format!("trainer train tpt --data d {FIVE_STEPS} --nproc 3 --cuda-graphs --out replayed")).ok();
    assert_same_losses(&scratch, "replayed", "tpt1");
}

#[test]
#[ignore = "needs MPI"]
fn they_share_a_second_stage_in_documents_and_a_probe() {
    let scratch = crate::scaffold::with_first_stage();
    let train = format!(
        "trainer train tpt --data text --init o/runs/first {FIVE_STEPS} --context document --context-tokens 40"
    );
    for scaffold in ["replay", "self"] {
        for count in [1, 3] {
            scratch.run(&format!("{train} --scaffold {scaffold} --nproc {count} --out {scaffold}{count}")).ok();
        }
        // `self` starts at a loss of 0, which has no ratio.
        let [found, expected] = [3, 1].map(|count| crate::training_lines(&scratch, &format!("{scaffold}{count}")));
        crate::assert_same_steps(&found, &expected);
    }
    let [one, two] =
        [1, 2].map(|count| scratch.run(&format!("trainer probe replay1 --nproc {count} --out p{count}")).ok().out);
    assert_eq!(one, two);
}

#[test]
#[ignore = "needs MPI"]
fn they_stop_together_and_go_on_with_any_number() {
    let scratch = with_dataset();
    let train = "trainer train tpt --data d --steps 24 --batch-size 8 --device cpu --precision f32";
    let interrupt = |flags: &str, run: &str| {
        let training = Background::start(scratch.command(&format!("{train} {flags} --nproc 2 --out {run}")));
        let stopped = training.until(|| lines(&scratch, run) > 2).stopped_by(SIGINT);
        assert!(
            stopped.code == Some(128 + SIGINT) && stopped.err.matches("same command again").count() == 1,
            "{stopped:?}"
        );
    };
    scratch.run(&format!("{train} --nproc 2 --out whole")).ok();
    interrupt("", "broken");
    scratch.run(&format!("{train} --nproc 2 --out broken")).ok();
    assert_same_run(&scratch, "broken", "whole");

    scratch.run(&format!("{train} --dropout 0 --out one")).ok();
    interrupt("--dropout 0", "mixed");
    assert!(scratch.run(&format!("{train} --dropout 0 --nproc 3 --out mixed")).ok().err.contains("Going on"));
    assert_same_losses(&scratch, "mixed", "one");
}

#[test]
#[ignore = "needs MPI"]
fn when_one_dies_or_fails_none_is_left() {
    let scratch = with_dataset();
    let train = "trainer train tpt --data d --steps 1000000 --batch-size 4 --save-every 3 --nproc 2 --out r";
    // The command itself, mpirun, and each process of the group.
    for victim in 0..4 {
        let before = checkpoints(&scratch, "r");
        let training = Background::start(scratch.command(train)).until(|| checkpoints(&scratch, "r") != before);
        let family = [vec![training.child.id()], descendants(training.child.id())].concat();
        signal(family[victim], SIGKILL);
        assert_ne!(training.outcome().code, Some(0));
        wait_until(|| !family.iter().any(is_alive));
    }
    scratch.run(&format!("{train} --lr 0.5")).fails_with("holds a run with");
    scratch.run(&format!("{train}2 --lr 1e30 --clip none")).fails_with("diverged");
}

#[test]
#[ignore = "needs MPI"]
fn make_starts_them() {
    let scratch = with_dataset();
    let done = make(&scratch, &["train-tpt", "CORPUS=t", "STEPS=2", "NPROC=2", "SAMPLE=5"]).ok();
    assert!(done.err.contains("first of 2 processes") && done.out.matches("dev perplexity").count() == 1, "{done:?}");
}

#[test]
#[ignore = "needs MPI"]
fn one_of_them_may_have_nothing_to_score() {
    let scratch = with_dataset();
    scratch.write("a.txt", "The dog barks.\n");
    scratch.run("pipeline preprocess t --structure flat-pos --tokenizer bpe:300 --out flat").ok();
    for model in ["tpt", "rnng", "plm"] {
        scratch.run(&format!("trainer train {model} --data flat --steps 1 --out {model}")).ok();
        let [one, two] = [1, 2]
            .map(|count| scratch.run(&format!("trainer surprisal {model} a.txt --threads 1 --nproc {count}")).ok().out);
        assert_eq!(one, two);
    }
}

#[test]
#[ignore = "needs MPI"]
fn those_with_different_commands_each_train_their_own_run() {
    let scratch = with_dataset();
    let sweep = "set -- mpirun --allow-run-as-root --oversubscribe -np 2 sh -c 'exec \"$0\" \"$@\" --seed $OMPI_COMM_WORLD_RANK' \"$0\" \"$@\"; exec \"$@\"";
    assert_eq!(
        scratch.run_after(sweep, "trainer train tpt --data d --steps 1 --out-in runs").ok().out.lines().count(),
        2
    );
}

#[test]
fn a_missing_mpi_gets_advice() {
    let scratch = with_dataset();
    scratch
        .run_after("export ESPALIER_MPI=absent", "trainer train tpt --data d --nproc 2 --out r")
        .fails_with("Install Open MPI");
}

#[test]
#[ignore = "needs MPI"]
fn two_train_a_parser_and_annotate_as_one_does() {
    let scratch = crate::annotate::with_parser();
    for count in [1, 2] {
        scratch.run(&format!("{} {FIVE_STEPS} --nproc {count} --out run-{count}", crate::parser::TRAIN)).ok();
        scratch.run(&format!("trainer annotate r long.jsonl --nproc {count} --out corpus-{count}")).ok();
    }
    assert_same_losses(&scratch, "run-2", "run-1");
    assert!(scratch.contents("corpus-2") == scratch.contents("corpus-1"));
}
