use tch::{Kind, Tensor};

use crate::{
    assert_same_steps, evaluation,
    support::{Outcome, conllu},
    training_lines, with_dataset,
};

const TRAIN: &str = "trainer train tpt --data d --batch-size 8 --warmup 0 --device cpu --precision f32";

#[test]
fn planting_lowers_the_dev_attention_loss_and_a_control_does_not_as_much() {
    let scratch = with_dataset();
    // A few dozen sentences would be learnt by heart, and that does not carry over to dev.
    std::fs::remove_dir_all(scratch.path("d")).unwrap();
    scratch
        .run("pipeline preprocess t --train s/sample-train.conllu --structure dependency --tokenizer bpe:400 --out d")
        .ok();
    let [baseline, planted, control] =
        [("baseline", "--lambda 0"), ("planted", "--lambda 1"), ("control", "--lambda 1 --distances sequential")].map(
            |(run, flags)| {
                scratch.run(&format!("{TRAIN} --steps 60 --lr 0.0005 --out {run} {flags}")).ok();
                evaluation(&scratch, run)["attention_loss"].as_f64().unwrap()
            },
        );
    assert!(planted < 0.7 * baseline && planted < 0.7 * control, "{baseline} {planted} {control}");
    let lines = training_lines(&scratch, "baseline");
    assert!(lines.iter().all(|line| line["attention_loss"].is_null()));
    assert!(lines[59]["next_word_loss"].as_f64().unwrap() < 0.7 * lines[0]["next_word_loss"].as_f64().unwrap());
}

#[test]
fn splitting_a_batch_changes_nothing() {
    let scratch = with_dataset();
    for (run, tokens) in [("whole", 1000), ("split", 20)] {
        scratch
            .run(&format!(
                "{TRAIN} --steps 3 --lr 0.0001 --dropout 0 --rows words --out {run} --micro-batch-tokens {tokens}"
            ))
            .ok();
    }
    assert_same_steps(&training_lines(&scratch, "split"), &training_lines(&scratch, "whole"));
    assert_eq!(
        training_lines(&scratch, "split")[2]["tokens"],
        scratch.json("d/manifest.json")["splits"]["train"]["tokens"]
    );
}

#[test]
fn replaying_padded_batches_changes_nothing() {
    let scratch = with_dataset();
    for reduce in ["pooled --rows words", "head-mean --heads 1"] {
        let [launched, replayed] = ["", "--cuda-graphs --micro-batch-tokens 40"].map(|flags| {
            let out = format!("--out-in r{}", flags.len());
            let run =
                scratch.run(&format!("{TRAIN} --steps 4 --lr 0.0001 --dropout 0 --reduce {reduce} {flags} {out}"));
            training_lines(&scratch, &run.ok().out)
        });
        assert_same_steps(&replayed, &launched);
    }
}

#[test]
fn bf16_stays_near_f32_and_keeps_f32_weights_and_scores() {
    let scratch = crate::with_both_datasets();
    for (model, data) in [("tpt", "d"), ("rnng", "c")] {
        let [exact, rounded] = ["f32", "bf16"].map(|precision| {
            let flags = format!("--precision {precision} --out {model}-{precision}");
            scratch.run(&format!("trainer train {model} --data {data} --epochs 4 --batch-size 8 {flags}")).ok();
            let last = scratch.read(&format!("{model}-{precision}/metrics.jsonl")).lines().last().unwrap().to_owned();
            serde_json::from_str::<serde_json::Value>(&last).unwrap()["dev_next_word_loss"].as_f64().unwrap()
        });
        assert!(rounded != exact && (rounded / exact - 1.0).abs() < 0.01, "{model}: {rounded} for {exact}");
        assert_eq!(scratch.json(&format!("{model}-bf16/run.json"))["execution"]["precision"], "bf16");
        let weights = Tensor::read_safetensors(scratch.path(&format!("{model}-bf16/model.safetensors"))).unwrap();
        assert!(weights.iter().all(|(_, weight)| !weight.equal(&weight.to_kind(Kind::BFloat16).to_kind(Kind::Float))));
    }
    assert_eq!(evaluation(&scratch, "tpt-bf16 --out a"), evaluation(&scratch, "tpt-bf16 --precision f32"));
}

#[test]
fn scores_in_bf16_are_near_f32s_and_say_so() {
    let scratch = crate::with_both_datasets();
    scratch.write("lines.txt", "The dog sleeps.\n");
    for (name, model) in ["tpt", "rnng", "tg"].into_iter().zip(crate::MODELS) {
        scratch.run(&format!("trainer train {model} --steps 3 --batch-size 8 --out {name}")).ok();
        let search = if name == "tpt" { "" } else { "--beam 5" };
        let [exact, rounded] = ["auto", "bf16"]
            .map(|precision| evaluation(&scratch, &format!("{name} {search} --sample 3 --precision {precision}")));
        assert!(exact.get("precision").is_none() && rounded["precision"] == "bf16");
        assert_eq!(rounded["attention_loss"], exact["attention_loss"]);
        let key = if name == "tpt" { "/perplexity" } else { "/parsing/joint_perplexity" };
        let ratio = rounded.pointer(key).unwrap().as_f64().unwrap() / exact.pointer(key).unwrap().as_f64().unwrap();
        assert!(ratio != 1.0 && (ratio - 1.0).abs() < 0.01, "{name}: {ratio}");
        let table = scratch.run(&format!("trainer surprisal {name} lines.txt {search} --precision bf16")).ok().out;
        let last_column = Vec::from_iter(table.lines().map(|line| line.rsplit('\t').next().unwrap()));
        assert_eq!(last_column, ["precision", "bf16", "bf16", "bf16"]);
    }
    assert!(scratch.run("trainer parse tg lines.txt --beam 5 --precision bf16").ok().err.contains("searched in bf16"));
    assert!(scratch.run("trainer probe tpt --precision bf16").ok().err.contains("always measured in f32"));
}

#[test]
#[cfg(target_os = "linux")]
fn a_step_that_outgrows_the_memory_is_split_and_gives_the_same_losses() {
    let scratch = with_dataset();
    scratch
        .run("pipeline preprocess --train s/sample-train.conllu --structure dependency --tokenizer bpe:400 --out big")
        .ok();
    let train = "trainer train tpt --data big --steps 2 --batch-size 700 --dropout 0 --device cpu --precision f32";
    scratch.run(&format!("{train} --out roomy")).ok();
    let cramped =
        scratch.run_after("ulimit -d 500000", &format!("{train} --micro-batch-tokens 99999 --out cramped")).ok();
    assert!(cramped.err.contains("memory ran out. Going on with --micro-batch-tokens"), "{cramped:?}");
    assert_same_steps(&training_lines(&scratch, "cramped"), &training_lines(&scratch, "roomy"));
}

#[test]
fn a_seed_decides_the_weights_and_a_finished_run_is_left_alone() {
    let scratch = with_dataset();
    let train = |flags: &str| scratch.run(&format!("{TRAIN} --steps 2 {flags}"));
    let weights =
        |flags: &str| std::fs::read(scratch.path(&format!("{}/model.safetensors", train(flags).ok().out))).unwrap();
    assert!(weights("--out a") == weights("--out b") && weights("--out a") != weights("--out c --seed 1"));

    let before = scratch.contents("a");
    assert!(train("--out a --log-every 2 --micro-batch-tokens 50").ok().err.contains("up to date"));
    train("--out a --lr 0.5").fails_with("holds a run with --lr");
    train("--out t").fails_with("not a run folder");
    assert!(scratch.contents("a") == before);
    std::fs::copy(scratch.path("c/model.safetensors"), scratch.path("a/model.safetensors")).unwrap();
    train("--out a").fails_with("has changed since its run");
}

#[test]
fn a_runs_name_stays_the_same_across_releases() {
    let scratch = with_dataset();
    let flags = "--steps 1 --lr 0.001 --schedule cosine --clip 1 --weight-decay 0 --dropout 0.1 --out-in runs";
    assert_eq!(
        scratch.run(&format!("{TRAIN} {flags}")).ok().out,
        "runs/tpt-t-dependency-small-lambda0.05-seed0-0d257c63"
    );
}

#[test]
fn first_weights_have_transformers_names_and_spread() {
    let scratch = with_dataset();
    scratch.run(&format!("{TRAIN} --steps 1 --lr 1e-12 --out r")).ok();
    let weights = Tensor::read_safetensors(scratch.path("r/model.safetensors")).unwrap();
    assert_eq!(weights.len(), 4 + 4 * 12);
    let residual = 0.02 / 8f64.sqrt();
    for (name, shape, mean, deviation) in [
        ("wte.weight", &[350, 256][..], 0.0, 0.02),
        ("wpe.weight", &[1024, 256], 0.0, 0.02),
        ("h.0.attn.c_attn.weight", &[256, 768], 0.0, 0.02),
        ("h.1.attn.c_proj.weight", &[256, 256], 0.0, residual),
        ("h.2.mlp.c_fc.bias", &[1024], 0.0, 0.0),
        ("h.3.mlp.c_proj.weight", &[1024, 256], 0.0, residual),
        ("ln_f.weight", &[256], 1.0, 0.0),
    ] {
        let (_, values) = weights.iter().find(|(stored, _)| *stored == format!("transformer.{name}")).unwrap();
        let found = [values.mean(None), values.std(true)].map(|value| value.double_value(&[]));
        assert!(
            values.size() == shape && (found[0] - mean).abs() < 3e-4 && (found[1] - deviation).abs() < 3e-4,
            "{name}"
        );
    }
}

#[test]
fn a_sentence_longer_than_the_context_is_skipped_and_counted() {
    let scratch = with_dataset();
    let text = conllu(&["a", "b"]) + &conllu(&["word"; 300]) + &conllu(&["c"]);
    scratch.write("long.conllu", text);
    scratch.run("pipeline preprocess --train long.conllu --dev long.conllu --structure dependency --tokenizer bpe:257 --out l").ok();
    let warned = scratch.run("trainer train tpt --data l --epochs 2 --batch-size 1 --out r").ok().err;
    assert!(warned.contains("skipped 1 training sentence"), "{warned}");
    assert_eq!(training_lines(&scratch, "r").len(), 4);
    let result = evaluation(&scratch, "r");
    assert!(result["words"] == 3 && result["skipped_sentences"] == 1);
}

#[test]
fn a_loss_that_is_not_finite_stops_the_run_and_saves_no_model() {
    let scratch = with_dataset();
    scratch.run(&format!("{TRAIN} --steps 5000 --lr 1e30 --clip none --out r")).fails_with("diverged at step");
    assert!(!scratch.path("r/model.safetensors").exists());
    scratch.run("trainer evaluate r").fails_with("has not finished");
}

#[test]
fn impossible_requests_are_refused_before_anything_is_written() {
    let scratch = with_dataset();
    scratch.run(&format!("{TRAIN} --steps 1 --out first")).ok();
    scratch.run("pipeline preprocess t --structure none --tokenizer bpe:300 --out words").ok();
    let mut tokenizer = scratch.json("d/tokenizer.json");
    let mut added = tokenizer["added_tokens"][0].clone();
    (added["id"], added["content"], added["special"]) = (350.into(), "senator".into(), false.into());
    tokenizer["added_tokens"].as_array_mut().unwrap().push(added);
    scratch.write("grown.json", tokenizer.to_string());
    scratch.run("pipeline preprocess t --structure dependency --tokenizer grown.json --out grown").ok();
    for (flags, message) in [
        ("--data grown --init first", "tokenizer is not that of first"),
        ("--data d --layers 2,4", "layers are 0 to 3"),
        ("--data d --lambda -1", "0 or more"),
        ("--data d --lambda 0,1", "point for decimals"),
        ("--data d --device cuda:99", "cuda"),
        ("--data t", "not a dataset"),
        ("--data words --lambda 0.1", "no trees to plant"),
        ("--data words --init first", "tokenizer is not that of first"),
    ] {
        scratch.run(&format!("trainer train tpt --out r {flags}")).fails_with(message);
        assert!(!scratch.path("r").exists());
    }
}

#[test]
fn the_launcher_needs_no_environment_and_gives_advice_on_a_wrong_libtorch() {
    let scratch = with_dataset();
    assert!(Outcome::of(scratch.command("trainer --help").env_clear()).ok().out.contains("Usage: espalier-trainer <"));
    Outcome::of(scratch.command("trainer --help").env_clear().env("LIBTORCH", "d")).fails_with("make setup");
}

#[test]
fn the_doctor_names_libtorch_and_what_a_run_would_use() {
    let scratch = crate::support::Scratch::new();
    let found = scratch.run("trainer doctor --precision f32 --device cpu --threads 3").ok().out;
    for expected in ["libtorch     2.11.0 in /", "\nGPU ", "device       cpu", "threads      3", "oneDNN for the RNNG"]
    {
        assert!(found.contains(expected), "{found}");
    }
}
