use std::fs;

use libc::{SIGCONT, SIGINT, SIGKILL, SIGSTOP, SIGTERM, SIGUSR1};

use crate::{
    MODELS, assert_same_run,
    background::{Background, signal},
    support::Scratch,
    with_both_datasets, with_dataset,
};

const TRAIN: &str = "trainer train tpt --data d --steps 24 --batch-size 8 --device cpu";

pub fn lines(scratch: &Scratch, run: &str) -> usize {
    fs::read_to_string(scratch.path(&format!("{run}/metrics.jsonl"))).map_or(0, |text| text.lines().count())
}

/// Oldest first.
pub fn checkpoints(scratch: &Scratch, run: &str) -> Vec<String> {
    let entries = fs::read_dir(scratch.path(&format!("{run}/checkpoints"))).into_iter().flatten().flatten();
    let mut steps: Vec<usize> =
        entries.filter_map(|entry| entry.file_name().to_str()?.strip_prefix("step-")?.parse().ok()).collect();
    steps.sort();
    steps.iter().map(|step| format!("{run}/checkpoints/step-{step}")).collect()
}

/// Has the finished run `whole`, and `r`, the same run with its last two checkpoints.
fn interrupted() -> (Scratch, [String; 2]) {
    let scratch = with_dataset();
    scratch.run(&format!("{TRAIN} --out whole")).ok();
    let training = Background::start(scratch.command(&format!("{TRAIN} --out r --save-every 2")));
    training.until(|| lines(&scratch, "r") >= 7).stopped_by(SIGTERM);
    let kept = checkpoints(&scratch, "r").try_into().unwrap();
    (scratch, kept)
}

#[test]
fn each_signal_saves_and_the_same_command_goes_on_to_the_same_model() {
    let scratch = with_both_datasets();
    // At this rate the RNNG's best epoch is an early one, which its checkpoints must carry.
    for (model, flags) in MODELS.into_iter().zip(["--epochs 14", "--epochs 50 --lr 0.02", "--epochs 14"]) {
        let train = format!("trainer train {model} {flags} --batch-size 8 --device cpu --out");
        let whole = scratch.run(&format!("{train} whole")).ok();
        assert_eq!(whole.err.contains("Keeping the model"), model.starts_with("rnng"));
        for (quarter, number) in (1..).zip([SIGINT, SIGTERM, SIGUSR1]) {
            let expected = (quarter * lines(&scratch, "whole") / 6).max(lines(&scratch, "r") + 1);
            let stopped = Background::start(scratch.command(&format!("{train} r")))
                .until(|| lines(&scratch, "r") >= expected)
                .stopped_by(number);
            assert!(stopped.code == Some(128 + number) && stopped.err.contains("same command again"), "{stopped:?}");
        }
        assert!(scratch.run(&format!("{train} r")).ok().err.contains("Going on from the checkpoint"));
        assert_same_run(&scratch, "r", "whole");
        ["r", "whole"].iter().for_each(|run| fs::remove_dir_all(scratch.path(run)).unwrap());
    }
}

#[test]
fn a_second_stage_goes_on_to_the_same_model_and_curve() {
    let scratch = crate::scaffold::with_first_stage();
    for scaffold in ["replay", "self"] {
        let flags = "--steps 24 --batch-size 8 --context document --context-tokens 40 --device cpu";
        let train = format!("trainer train tpt --data text --init o/runs/first --scaffold {scaffold} {flags} --out");
        scratch.run(&format!("{train} whole-{scaffold}")).ok();
        let training = Background::start(scratch.command(&format!("{train} {scaffold}")));
        training.until(|| lines(&scratch, scaffold) >= 6).stopped_by(SIGTERM);
        assert!(scratch.run(&format!("{train} {scaffold}")).ok().err.contains("Going on from the checkpoint"));
        assert_same_run(&scratch, scaffold, &format!("whole-{scaffold}"));
    }
}

#[test]
fn a_damaged_checkpoint_gives_way_to_the_one_before_and_a_newer_format_is_refused() {
    let (scratch, [older, newer]) = interrupted();
    let (train, state) = (format!("{TRAIN} --out r"), format!("{newer}/state.json"));
    let (good_state, good_older) =
        (scratch.read(&state), fs::read(scratch.path(&format!("{older}/tensors.safetensors"))).unwrap());
    scratch.write(&state, good_state.replace("\"format_version\": 1", "\"format_version\": 99"));
    scratch.run(&train).fails_with("format version 99");

    let mut flipped = good_older.clone();
    flipped[1_000_000] ^= 1;
    scratch.write(&format!("{older}/tensors.safetensors"), flipped);
    for damaged in [good_state.replace("\"tokens\": ", "\"tokens\": 1"), String::new()] {
        scratch.write(&state, damaged);
        let before = scratch.contents("r");
        scratch.run(&train).fails_with("no checkpoint in r/checkpoints is whole");
        assert!(scratch.contents("r") == before);
    }

    scratch.write(&format!("{older}/tensors.safetensors"), good_older);
    scratch.write("r/metrics.jsonl", scratch.read("r/metrics.jsonl") + "{\"step\":");
    assert!(
        scratch
            .run(&format!("{train} --save-every 2"))
            .ok()
            .err
            .contains(&format!("passing over the damaged checkpoint {newer}"))
    );
    assert_same_run(&scratch, "r", "whole");
}

#[test]
fn a_full_disk_is_an_error_that_leaves_the_checkpoints_good() {
    let (scratch, _) = interrupted();
    let before = scratch.contents("r/checkpoints");
    for (flags, message) in [("--save-every 1", "was not saved"), ("", "the model was not saved")] {
        let failed =
            scratch.run_after("trap '' XFSZ; ulimit -f 1000", &format!("{TRAIN} --out r {flags}")).fails_with(message);
        assert!(failed.err.contains("go on after step") && scratch.contents("r/checkpoints") == before, "{failed:?}");
    }
    scratch.run(&format!("{TRAIN} --out r")).ok();
    assert_same_run(&scratch, "r", "whole");
}

#[test]
fn other_settings_or_data_are_refused_with_the_difference() {
    let (scratch, _) = interrupted();
    scratch.run("pipeline preprocess t --structure dependency --tokenizer bpe:300 --out e").ok();
    let before = scratch.contents("r");
    scratch.run(&format!("{TRAIN} --out r --lr 0.5")).fails_with("--lr 0.001, where this one has --lr 0.5");
    scratch.run(&format!("{TRAIN} --out r").replace("--data d", "--data e")).fails_with("another dataset");
    assert!(scratch.contents("r") == before);

    scratch.run(&format!("{TRAIN} --out r --profile t")).fails_with("t is a folder");
    scratch.write("r/metrics.jsonl", scratch.read("r/metrics.jsonl").replacen("{\"step\":2,", "", 1));
    let resumed = scratch.run(&format!("{TRAIN} --out r --micro-batch-tokens 50 --profile trace.json")).ok();
    assert!(resumed.err.contains("damaged lines") && crate::training_lines(&scratch, "r").len() == 23, "{resumed:?}");
    assert!(scratch.read("trace.json").contains("aten::_fused_adamw_"));
    assert_eq!(scratch.json("r/run.json")["earlier_executions"][0]["micro_batch_tokens"], 2048);
}

#[test]
fn one_process_writes_a_run_saves_by_time_and_leaves_no_lock_when_killed() {
    let scratch = with_dataset();
    let train = format!("{TRAIN} --out r");
    let first = Background::start(scratch.command(&format!("{train} --save-minutes 0.001")))
        .until(|| !checkpoints(&scratch, "r").is_empty());
    signal(first.child.id(), SIGSTOP);
    scratch.run(&train).fails_with("another process is training r");
    signal(first.child.id(), SIGCONT);
    first.stopped_by(SIGKILL);
    assert!(scratch.run(&train).ok().err.contains("Going on"));

    // What a kill in its very last moment leaves.
    let finished = scratch.contents("r");
    ["r/.lock", "r/checkpoints/step-2/state.json"].iter().for_each(|file| scratch.write(file, ""));
    assert!(scratch.run(&train).ok().err.contains("up to date") && scratch.contents("r") == finished);
}

#[test]
fn of_builds_that_start_together_one_writes_the_dataset() {
    let scratch = with_dataset();
    let build = || {
        Background::start(scratch.command("pipeline preprocess s --structure binary --tokenizer bpe:400 --out-in all"))
    };
    let is_staged = || fs::read_dir(scratch.path("all")).is_ok_and(|entries| entries.count() > 0);
    build().until(is_staged).stopped_by(SIGKILL);
    let outcomes = [build(), build(), build()].map(|build| build.outcome().ok());
    assert!(outcomes.iter().filter(|outcome| outcome.err.contains("up to date")).count() >= 2, "{outcomes:?}");
    assert_eq!(fs::read_dir(scratch.path("all")).unwrap().count(), 1);
}
