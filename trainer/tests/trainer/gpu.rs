//! Training and scoring down the GPU path, against the CPU.

use libc::SIGUSR1;
use serde_json::Value;

use crate::{
    background::Background,
    evaluation, make,
    processes::{assert_losses_within, assert_same_losses},
    resume::lines,
    standin::{self, Counts},
    support::{Outcome, Scratch},
    training_lines, with_both_datasets, with_dataset,
};

const STEPS: &str = "--steps 9 --batch-size 6 --dropout 0 --warmup 0 --lr 0.0001";

/// Also has `b`, which has trees, and words of several tokens.
fn with_datasets() -> Scratch {
    let scratch = with_both_datasets();
    scratch.run("pipeline preprocess t --structure flat-pos --tokenizer bpe:350 --out b").ok();
    scratch
}

/// Gives the replays of both parts.
fn stop_and_resume(scratch: &Scratch, train: &str, run: &str) -> usize {
    let train = format!("{train} --device cuda --out {run}");
    let stopped =
        Background::start(standin::command(scratch, &train)).until(|| lines(scratch, run) > 0).stopped_by(SIGUSR1);
    assert_eq!(stopped.code, Some(128 + SIGUSR1), "{stopped:?}");
    let resumed = standin::run(scratch, &train).ok();
    assert!(resumed.err.contains("Going on from") && !resumed.err.contains("warning"), "{resumed:?}");
    Counts::of(&stopped).replays + Counts::of(&resumed).replays
}

fn trains_stops_resumes_and_scores_as_on_the_cpu(model: &str) {
    let (scratch, train) = (with_datasets(), format!("trainer train {model} {STEPS}"));
    scratch.run(&format!("{train} --device cpu --out cpu")).ok();
    for (precision, tolerance) in [("f32", 1e-4), ("bf16", 3e-2)] {
        for graphs in [false, true].into_iter().filter(|&graphs| !(graphs && model.starts_with("rnng"))) {
            let run = format!("{precision}-{graphs}");
            let replays =
                stop_and_resume(&scratch, &format!("{train} --precision {precision} --cuda-graphs={graphs}"), &run);
            assert_eq!(replays > 0, graphs);
            assert_losses_within(tolerance, &scratch, &run, "cpu");
        }
    }

    let measures = match model {
        _ if model.starts_with("tpt") => "",
        _ if model.contains("--data d") || model.starts_with("pushdown") => "--beam 6 --word-beam 3",
        _ => "--beam 6 --word-beam 3 --max-open 4",
    };
    let measures = format!("--split dev --syntaxgym s/syntaxgym --sample 3 {measures}");
    let expected = evaluation(&scratch, &format!("cpu {measures} --device cpu"));
    for (precision, tolerance) in [("auto", 1e-4), ("bf16", 5e-2)] {
        let evaluate = format!("trainer evaluate f32-false --json {measures} --device cuda:1 --precision {precision}");
        let scored = standin::run(&scratch, &evaluate).ok();
        assert_eq!(Counts::of(&scored).gpus_used(), [false, true]);
        let found: Value = serde_json::from_str(&scored.out).unwrap();
        for key in
            ["/perplexity", if model.starts_with("tpt") { "/attention_loss" } else { "/parsing/joint_perplexity" }]
        {
            let [found, expected] = [&found, &expected].map(|scores| scores.pointer(key).unwrap().as_f64().unwrap());
            assert!((found / expected - 1.0).abs() < tolerance, "{key} in {precision}: {found} for {expected}");
        }
        assert_eq!(found["precision"] == "bf16", precision == "bf16");
        assert!(precision == "bf16" || found["syntaxgym"] == expected["syntaxgym"]);
    }
}

macro_rules! for_each_model {
    ($($name:ident: $model:literal),*) => {
        mod trains_stops_resumes_and_scores_as_on_the_cpu {
            $(#[test] fn $name() { super::trains_stops_resumes_and_scores_as_on_the_cpu($model) })*
        }
    };
}

for_each_model!(
    tpt: "tpt --data d --lambda 0.1",
    modern_with_treereg: "tpt --data d --lambda 0.1 --treereg 1 --treereg-every 2 --preset modern --muon-lr 0.001 --embedding-lr 0.01",
    modern_rnng: "rnng --data c --preset modern --muon-lr 0.001 --embedding-lr 0.001",
    modern_tg: "tg --data b --preset modern --muon-lr 0.001 --embedding-lr 0.01",
    rnng: "rnng --data c",
    in_order_rnng_of_subwords: "rnng --data b --order in-order",
    plm: "plm --data b",
    plm_mask: "plm-mask --data b",
    tg: "tg --data b",
    modern_pushdown: "pushdown --data b --preset modern --muon-lr 0.001 --embedding-lr 0.01",
    dtg: "dtg --data d --width 64 --depth 2",
    rnng_of_arcs: "rnng --data d --order arc-standard"
);

#[test]
fn a_parser_trains_with_no_wait_and_parses_as_on_the_cpu() {
    let (scratch, train) = (crate::parser::with_treebank(), format!("{} {STEPS}", crate::parser::TRAIN));
    scratch.run(&format!("{train} --device cpu --out cpu")).ok();
    for (precision, tolerance) in [("f32", 1e-4), ("bf16", 3e-2)] {
        stop_and_resume(&scratch, &format!("{train} --precision {precision}"), precision);
        assert_losses_within(tolerance, &scratch, precision, "cpu");
    }
    let [short, long] = [2, 4].map(|steps| {
        let train = format!("{} --steps {steps} --batch-size 4 --device cuda --out-in runs", crate::parser::TRAIN);
        Counts::of(&standin::run(&scratch, &train).ok())
    });
    assert!(long.launches > short.launches && long.main_waits == short.main_waits, "{short:?}, {long:?}");
    scratch.write("text.txt", "The dog near the cats sleeps. The teachers that the dog sees bark.");
    let annotate = |flags: &str| standin::run(&scratch, &format!("trainer annotate cpu text.txt {flags}")).ok();
    assert_eq!(annotate("--device cuda --precision f32").out, annotate("--device cpu --precision f32").out);
    assert!(annotate("--device cuda:1 --format brackets").err.contains("Using cuda:1 in bf16"));
}

#[test]
fn second_stages_in_documents_the_probe_and_corrected_surprisals_equal_the_cpus() {
    let scratch = crate::scaffold::with_first_stage();
    for scaffold in ["replay", "self"] {
        let train = format!("trainer train tpt --data text --init o/runs/first --scaffold {scaffold} {STEPS}");
        let train = format!("{train} --context document --context-tokens 40 --heads 1,3");
        scratch.run(&format!("{train} --device cpu --out cpu-{scaffold}")).ok();
        standin::run(&scratch, &format!("{train} --device cuda --cuda-graphs --out {scaffold}")).ok();
        crate::assert_same_steps(
            &training_lines(&scratch, scaffold),
            &training_lines(&scratch, &format!("cpu-{scaffold}")),
        );
    }
    scratch.write("lines.txt", "The dog sleeps.\nThe dog near the cats barks.\n");
    for line in ["trainer probe self --out DEVICE", "trainer surprisal self lines.txt --corrected"] {
        let [found, expected] = ["cuda", "cpu"].map(|device| {
            let printed = standin::run(&scratch, &format!("{line} --device DEVICE").replace("DEVICE", device)).ok().out;
            Vec::from_iter(printed.split_whitespace().filter_map(|cell| cell.parse::<f64>().ok()))
        });
        assert!(found.len() == expected.len() && found.len() > 20, "{line}");
        assert!(found.iter().zip(&expected).all(|(found, expected)| (found - expected).abs() < 1e-3), "{line}");
    }
}

#[test]
fn each_pretrained_family_gives_transformers_surprisals() {
    let scratch = crate::families::with_families();
    crate::families::assert_transformers_surprisals(&scratch, |line| {
        standin::run(&scratch, &format!("{line} --device cuda"))
    });
}

#[test]
fn a_training_step_never_waits() {
    let scratch = with_datasets();
    // A capture waits once, so with graphs each step has the same sentences. The RNNG waits for each dev loss.
    for model in [
        "tpt --data d --precision bf16 --batch-size 4 --micro-batch-tokens 30",
        "tpt --data d --cuda-graphs --batch-size 24",
        "tpt --data d --preset modern --keep-best=false --precision bf16 --batch-size 4",
        "rnng --data c --batch-size 4",
        "plm --data b --batch-size 4",
        "plm-mask --data b --batch-size 4",
        "tg --data b --precision bf16 --batch-size 4",
        "treereg --data b --treereg-every 1 --batch-size 4",
        "pushdown --data b --batch-size 4",
        "dtg --data d --batch-size 4",
    ] {
        let [short, long] = [2, 4].map(|steps| {
            Counts::of(
                &standin::run(&scratch, &format!("trainer train {model} --steps {steps} --device cuda --out-in runs"))
                    .ok(),
            )
        });
        assert!(long.launches > short.launches && long.main_waits == short.main_waits, "{model}: {short:?}, {long:?}");
    }
}

#[test]
fn a_replayed_step_draws_the_dropout_that_a_launched_one_would() {
    let scratch = with_dataset();
    let train = "trainer train tpt --data d --steps 9 --batch-size 24 --dropout 0.5 --cuda-graphs";
    let replays = Counts::of(&standin::run(&scratch, &format!("{train} --device cuda --out whole")).ok()).replays;
    // Every batch has one shape, whose first pass after the stop is launched again.
    assert!(stop_and_resume(&scratch, train, "resumed") < replays);
    assert_same_losses(&scratch, "resumed", "whole");
}

#[test]
fn a_cap_on_memory_shrinks_the_micro_batch_and_changes_no_result() {
    let scratch = with_datasets();
    for (name, model) in [("tpt", "tpt --data d"), ("graphs", "tpt --data d --cuda-graphs"), ("rnng", "rnng --data c")]
    {
        let train = |cap: &str, run: &str| {
            let flags =
                "--steps 3 --batch-size 24 --dropout 0 --warmup 0 --lr 0.0001 --micro-batch-tokens 4096 --device cuda";
            standin::run(
                &scratch,
                &format!("ESPALIER_STANDIN_MEGABYTES={cap} trainer train {model} {flags} --out {name}-{run}"),
            )
        };
        let peak = Counts::of(&train("", "free").ok()).peak_bytes[0] as f64 / 1e6;
        assert!(train(&(0.9 * peak).to_string(), "capped").ok().err.contains("memory ran out. Going on"));
        assert!(
            scratch.json(&format!("{name}-capped/run.json"))["execution"]["micro_batch_tokens"].as_u64() < Some(300)
        );
        assert_same_losses(&scratch, &format!("{name}-capped"), &format!("{name}-free"));
        train(&(0.1 * peak).to_string(), "starved").fails_with("smaller passes cannot help");
    }
}

#[test]
fn a_speed_up_that_fails_is_reported_once_and_changes_no_result() {
    let scratch = with_dataset();
    let train = |failing: &str| {
        let flags = format!("--steps 6 --batch-size 6 --cuda-graphs --device cuda --out run-{failing}");
        standin::run(&scratch, &format!("ESPALIER_STANDIN_FAIL={failing} trainer train tpt --data d {flags}")).ok()
    };
    assert!(Counts::of(&train("nothing")).replays > 0);
    for (failing, lost) in [
        ("capture", &["CUDA graphs"][..]),
        ("replay", &["CUDA graphs"]),
        ("streams", &["side streams", "CUDA graphs"]),
        ("pinning", &["pinned memory"]),
    ] {
        let said = train(failing).err;
        let complaints =
            Vec::from_iter(said.lines().filter(|line| line.starts_with("warning") || line.starts_with("libtorch")));
        assert_eq!(complaints.len(), lost.len(), "{said}");
        assert!(
            complaints.iter().zip(lost).all(|(line, lost)| line.contains(&format!("going on without {lost}"))),
            "{said}"
        );
        assert_same_losses(&scratch, &format!("run-{failing}"), "run-nothing");
        assert_eq!(scratch.json(&format!("run-{failing}/run.json"))["execution"]["cuda_graphs"], failing == "pinning");
    }
}

/// Each process has its own settings of the environment.
fn on_two_gpus(scratch: &Scratch, settings: [&str; 2], line: &str) -> [Outcome; 2] {
    let start = |rank: usize| {
        let mut command = standin::command(scratch, &format!("PMI_SIZE=2 PMI_RANK={rank} {} {line}", settings[rank]));
        command
            .env("ESPALIER_MPI", standin::libtorch().join("lib/libmpi.so"))
            .env("ESPALIER_STANDIN_JOB", scratch.path(""));
        Background::start(command)
    };
    [0, 1].map(start).map(Background::outcome)
}

#[test]
fn two_processes_sum_during_the_backward_pass_and_give_the_cpus_losses() {
    let scratch = with_datasets();
    // 24 sentences in batches of 23 leave the second process with none in every other step.
    let steps = "--steps 4 --batch-size 23 --dropout 0 --warmup 0 --lr 0.0001";
    for (name, model, hardware) in [
        ("tpt", "tpt --data d", "--micro-batch-tokens 70"),
        ("graphs", "tpt --data d", "--cuda-graphs"),
        ("modern", "tpt --data d --preset modern --muon-lr 0.001 --embedding-lr 0.01", ""),
        ("rnng", "rnng --data c", ""),
        ("tg", "tg --data b", ""),
        ("treereg", "tpt --data b --treereg 1 --treereg-every 3 --width 64", ""),
        ("pushdown", "pushdown --data b --width 64", ""),
        ("dtg", "dtg --data d --width 64", ""),
    ] {
        let train = format!("trainer train {model} {steps}");
        let cpus = scratch.run(&format!("{train} --device cpu --out-in cpu")).ok().out;
        let [first, second] = on_two_gpus(&scratch, [""; 2], &format!("{train} {hardware} --device cuda --out {name}"))
            .map(|outcome| Counts::of(&outcome.ok()));
        assert_eq!([first.gpus_used(), second.gpus_used()], [[true, false], [false, true]]);
        assert_eq!(first.sums_in_backward >= 3 * 4, name != "graphs", "{name}: {first:?}");
        assert_same_losses(&scratch, name, &cpus);
        if name == "tpt" {
            // Only one runs out of memory, and repeats a pass whose first sum has begun.
            let train = format!("{train} --device cuda --out capped");
            let [_, capped] = on_two_gpus(&scratch, ["", "ESPALIER_STANDIN_FAIL=memory"], &train).map(Outcome::ok);
            assert!(capped.err.contains("memory ran out"), "{capped:?}");
            assert_same_losses(&scratch, "capped", &cpus);
        }
    }
    let [first, _] =
        on_two_gpus(&scratch, [""; 2], "trainer train tpt --data d --steps 1 --device cuda:1 --out shared");
    first.fails_with("needs a GPU of its own");
}

#[test]
fn make_trains_every_model_on_it_and_reports() {
    let scratch = with_dataset();
    let make = |arguments: &str| {
        Outcome::of(&mut standin::using_it(make::command(&scratch, &Vec::from_iter(arguments.split(' '))))).ok()
    };
    make("preprocess CORPUS=t");
    for target in ["tpt LAMBDA=0.1", "rnng BEAM=3", "plm BEAM=3", "plm-mask NO_SEARCH=1", "tg BEAM=3"] {
        let done = make(&format!("train-{target} DEVICE=cuda STEPS=2 BATCH_SIZE=4 SAMPLE=1 PRECISION=bf16"));
        // PRECISION is the training's. Its scores stay in f32.
        assert!(
            done.err.contains("Using cuda:0 in bf16")
                && done.out.contains("test perplexity")
                && !done.out.contains("bf16")
        );
        if target.starts_with("tpt") {
            let evaluate =
                format!("evaluate MODEL={} DEVICE=cuda PRECISION=bf16 SAMPLE=1", done.out.lines().last().unwrap());
            assert!(make(&evaluate).out.contains("dev perplexity (synthetic; in bf16;"));
        }
    }
    let report = scratch.read(&make("report").out);
    assert!(report.contains("5 runs") && report.contains("in bf16"));
}

#[test]
#[ignore = "needs the reference data"]
fn a_step_on_ewt_keeps_to_its_launches() {
    let scratch = Scratch::with_reference();
    for (model, dataset, most) in
        [("tpt --precision bf16", "dependency --tokenizer bpe:8192", 310), ("rnng", "flat-pos --tokenizer words", 1500)]
    {
        let data =
            scratch.run(&format!("pipeline preprocess data/ud-english-ewt --structure {dataset} --out-in d")).ok().out;
        let [short, long] = [1, 5].map(|steps| {
            let train = format!("trainer train {model} --data {data} --steps {steps} --device cuda --out-in runs");
            Counts::of(&standin::run(&scratch, &train).ok()).launches
        });
        assert!((100..most).contains(&((long - short) / 4)), "{model}: {short} and {long}");
    }
}
