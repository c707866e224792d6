//! The preset `modern`, the flags of a new model's shape, and fitting a run to a time.

use libc::SIGTERM;

use crate::{
    assert_same_run, background::Background, evaluation, make::make, resume::lines, training_lines, with_both_datasets,
    with_dataset,
};

#[test]
fn every_model_goes_on_bit_for_bit() {
    let scratch = with_both_datasets();
    for model in [
        "tpt --data d",
        "tpt --data d --backbone gpt2",
        "plm --data c",
        "plm-mask --data c",
        "tg --data c",
        "rnng --data c",
    ] {
        let train = format!("trainer train {model} --preset modern --width 128 --epochs 12 --batch-size 8 --out-in");
        let whole = scratch.run(&format!("{train} whole")).ok().out;
        let run = whole.replace("whole/", "resumed/");
        Background::start(scratch.command(&format!("{train} resumed")))
            .until(|| lines(&scratch, &run) >= 5)
            .stopped_by(SIGTERM);
        assert!(scratch.run(&format!("{train} resumed")).ok().err.contains("Going on from the checkpoint"));
        assert_same_run(&scratch, &run, &whole);
    }
}

#[test]
fn the_model_with_the_lowest_dev_loss_is_kept() {
    let scratch = with_dataset();
    let flags =
        "--preset modern --width 64 --epochs 40 --batch-size 12 --dropout 0 --weight-decay 0 --lr 0.02 --precision f32";
    scratch.run(&format!("trainer train tpt --data d {flags} --out r")).ok();
    let metrics = scratch.read("r/metrics.jsonl");
    let lines = metrics.lines().map(|line| serde_json::from_str::<serde_json::Value>(line).unwrap());
    let dev = Vec::from_iter(lines.filter_map(|line| Some((line["dev_next_word_loss"].as_f64()?, line))));
    let (_, best) = dev.iter().min_by(|a, b| a.0.total_cmp(&b.0)).unwrap();
    assert!(best["after_step"] == scratch.json("r/run.json")["finished"]["kept_step"] && best["after_step"] != 80);
    let [found, expected] =
        [&evaluation(&scratch, "r")["attention_loss"], &best["dev_attention_loss"]].map(|loss| loss.as_f64().unwrap());
    assert!((found - expected).abs() < 1e-4, "{found} for {best}");
}

#[test]
fn minutes_fix_the_steps_once_and_the_same_command_finds_its_run() {
    let scratch = with_dataset();
    let train = "trainer train tpt --data d --preset modern --width 64 --minutes 0.03 --out-in runs";
    let run = scratch.run(train).ok().out;
    let (about, steps) = (scratch.json(&format!("{run}/run.json")), training_lines(&scratch, &run).len());
    assert!(about["settings"]["budget"]["minutes"] == 0.03 && about["finished"]["steps"] == steps, "{about}");
    let again = scratch.run(train).ok();
    assert!(again.out == run && again.err.contains("up to date"), "{again:?}");
    scratch.run(&train.replace("0.03 --out-in runs", &format!("0.02 --out {run}"))).fails_with("--minutes 0.03");
    let fixed = scratch.run(&train.replace("--minutes 0.03", &format!("--steps {steps}"))).ok().out;
    assert_eq!(scratch.json(&format!("{fixed}/run.json"))["finished"]["model_hash"], about["finished"]["model_hash"]);
}

#[test]
fn a_shape_is_built_as_given_or_refused_with_its_cause() {
    let scratch = with_both_datasets();
    scratch
        .run("trainer train tpt --data d --backbone llama --depth 3 --width 48 --attention-heads 2 --steps 1 --out r")
        .ok();
    let config = scratch.json("r/config.json");
    assert_eq!(["num_hidden_layers", "hidden_size", "num_attention_heads"].map(|key| config[key].clone()), [3, 48, 2]);
    for (flags, cause) in [
        ("tpt --data d --width 50 --attention-heads 4", "does not divide into 4 heads"),
        ("tpt --data d --qk-norm", "--backbone llama"),
        ("tpt --data d --muon-lr 0.1", "--optimizer muon"),
        ("tpt --data d --init r --depth 2", "has the shape"),
        ("tpt --data d --revision main", "is that of --init"),
        ("rnng --data c --depth 2", "only its --width"),
    ] {
        scratch.run(&format!("trainer train {flags} --steps 1 --out x")).fails_with(cause);
    }
}

#[test]
fn make_grows_a_modern_run_on_text_and_plots_perplexity_against_time() {
    let scratch = with_dataset();
    scratch.write("a.txt", "The dog barks.\nThe cats sleep.\n".repeat(20));
    let first = make(&scratch, &["train-tpt", "CORPUS=t", "PRESET=modern", "WIDTH=64", "STEPS=2"]).ok().out;
    let run = format!("RUN={}", first.lines().last().unwrap());
    let second = make(&scratch, &["continue", &run, "TEXT=a.txt", "PRESET=modern", "STEPS=2"]).ok();
    assert!(second.err.contains("--optimizer muon") && second.out.contains("attention loss"), "{second:?}");
    let report = scratch.read(&make(&scratch, &["report"]).ok().out);
    assert!(report.contains("Dev perplexity against time") && report.contains("--preset modern"));
}
