use std::f64::consts::LN_2;

use serde_json::Value;

use crate::{assert_same_steps, column, evaluation, numbers, support::Scratch, training_lines, with_both_datasets};

const KINDS: [&str; 3] = ["plm", "plm-mask", "tg"];
const NARROW: &str = "--beam 8 --word-beam 3";

#[test]
fn each_model_learns_a_dozen_sentences_by_heart_and_parses_them_back() {
    let scratch = Scratch::new();
    scratch.run("pipeline sample s").ok();
    let sample = scratch.read("s/sample-train.ptb");
    let dozen: String =
        sample.split_inclusive('\n').filter(|tree| tree.starts_with('(') && tree.len() < 180).take(12).collect();
    ["train", "dev"].iter().for_each(|split| scratch.write(&format!("t/{split}.ptb"), &dozen));
    scratch.run("pipeline preprocess t --structure constituency --tokenizer bpe:330 --out d").ok();
    for kind in KINDS {
        let flags = "--epochs 50 --warmup 5 --lr 0.002 --dropout 0";
        scratch.run(&format!("trainer train {kind} --data d --out {kind} {flags}")).ok();
        let result = evaluation(&scratch, &format!("{kind} {NARROW}"));
        assert!(result["sentences"] == 12 && result["parsing"]["f1"] == 100.0, "{kind}: {result}");
        assert_eq!(column(&scratch, kind, "parses.parquet", "parse"), column(&scratch, kind, "parses.parquet", "gold"));

        // The training pass's dev loss is what the actions give one at a time.
        let sum = |table, name| numbers(column(&scratch, kind, table, name)).iter().sum::<f64>();
        let followed = sum("parses.parquet", "joint_bits") * LN_2 / sum("words.parquet", "pieces");
        let dev: Value =
            serde_json::from_str(scratch.read(&format!("{kind}/metrics.jsonl")).lines().last().unwrap()).unwrap();
        let passed = dev["dev_next_word_loss"].as_f64().unwrap() + dev["dev_action_loss"].as_f64().unwrap();
        assert!((followed - passed).abs() < 1e-4, "{kind}: {followed} for {passed}");
    }
}

#[test]
fn split_and_padded_batches_change_no_step_and_bf16_little() {
    let scratch = with_both_datasets();
    for kind in KINDS {
        let ways =
            ["", "--micro-batch-tokens 60", "--cuda-graphs", "--precision bf16", "--precision bf16 --cuda-graphs"];
        let train = |(at, flags)| {
            scratch
                .run(&format!(
                    "trainer train {kind} --data c --out {kind}{at} --steps 3 --batch-size 6 --dropout 0 {flags}"
                ))
                .ok();
            training_lines(&scratch, &format!("{kind}{at}"))
        };
        let runs: Vec<_> = ways.into_iter().enumerate().map(train).collect();
        runs[1..3].iter().for_each(|run| assert_same_steps(run, &runs[0]));
        for (run, key) in runs[3..].iter().flat_map(|run| [(run, "action_loss"), (run, "gradient_norm")]) {
            let ratio = run[2][key].as_f64().unwrap() / runs[0][2][key].as_f64().unwrap();
            assert!(ratio != 1.0 && (ratio - 1.0).abs() < 0.02, "{kind}, {key}: {ratio}");
        }
    }
}

#[test]
fn actions_that_outgrow_the_context_are_skipped_in_training_and_an_error_in_scoring() {
    let scratch = Scratch::new();
    let (short, long) = ("(S (N a) (V b))\n", format!("(S {})\n", "(NP (N a))".repeat(350)));
    scratch.write("t/train.ptb", [short, short, &long].concat());
    scratch.write("t/dev.ptb", [short, &long].concat());
    scratch.write("lines.txt", format!("a b\n\n{}\n", "a ".repeat(1030)));
    scratch.run("pipeline preprocess t --structure constituency --tokenizer words --out d").ok();
    assert!(
        scratch.run("trainer train plm --data d --out r --epochs 2").ok().err.contains("skipped 1 training sentence")
    );
    assert_eq!(scratch.json("r/run.json")["finished"]["skipped_sentences"], 1);
    for (command, place) in
        [("evaluate r", "dev.ptb:2"), ("parse r lines.txt", "lines.txt:3"), ("surprisal r lines.txt", "lines.txt:3")]
    {
        let line = format!("trainer {command} --beam 1 --word-beam 1 --fast-track 1 --max-open 1");
        scratch.run(&line).fails_with("outgrows the model's context").fails_with(place);
    }
}

#[test]
fn with_no_search_plm_is_the_gpt2_of_its_weights() {
    let scratch = with_both_datasets();
    scratch.write("lines.txt", "The dog sees the cat .\n");
    for kind in ["plm", "plm-mask"] {
        scratch.run(&format!("trainer train {kind} --data c --out {kind} --steps 2")).ok();
        for file in ["model.safetensors", "tokenizer.json", "tokenizer_config.json", "splitting.json"] {
            scratch.write(&format!("plain/{file}"), std::fs::read(scratch.path(kind).join(file)).unwrap());
        }
        scratch.write("plain/config.json", scratch.json(&format!("{kind}/config.json"))["transformer"].to_string());
        let surprisals = |model: &str| scratch.run(&format!("trainer surprisal {model} lines.txt")).ok().out;
        assert_eq!(surprisals(&format!("{kind} --no-search=1")), surprisals("plain"));
        assert_ne!(surprisals(&format!("{kind} {NARROW}")), surprisals("plain"));
    }
}

#[test]
fn settings_that_do_not_apply_are_refused_and_a_run_goes_on_from_its_own_kind() {
    let scratch = with_both_datasets();
    for kind in ["plm", "tg"] {
        scratch.run(&format!("trainer train {kind} --data c --out {kind} --steps 3 --warmup 0")).ok();
    }
    scratch.run("trainer train tg --data c --out more --init tg --steps 1").ok();
    let [first, later] = ["tg", "more"].map(|run| training_lines(&scratch, run)[0]["action_loss"].as_f64());
    assert!(later < first);
    for (line, message) in [
        ("train plm --data d --out x", "flat-pos"),
        ("train plm --data c --out x --lambda 0.1", "--lambda"),
        ("train tg --data c --out x --order in-order", "top-down"),
        ("train plm-mask --data c --out x --init plm", "--init"),
        ("evaluate tg --no-search", "is for PLM and PLM-mask"),
        ("evaluate plm --no-search --beam 3", "none of the search's other flags"),
        ("parse plm --no-search", "--no-search"),
        ("surprisal plm --no-search --corrected", "--corrected"),
        ("surprisal tg --context document", "--context"),
    ] {
        scratch.run(&format!("trainer {line}")).fails_with(message);
    }
}

#[test]
fn the_report_has_the_joint_perplexity_and_each_scores_cost() {
    let scratch = with_both_datasets();
    scratch.run("trainer train plm-mask --data c --out o/runs/r --steps 2").ok();
    let [searched, plain] = [NARROW, "--no-search"]
        .map(|flags| evaluation(&scratch, &format!("o/runs/r --data c --syntaxgym s/syntaxgym --sample 6 {flags}")));
    assert!(searched["search"]["fast_track"] == 5 && plain["no_search"] == true && plain["parsing"].is_null());
    let page = scratch.read(&scratch.run("pipeline report o").ok().out);
    let mut parts = vec![
        format!("<td>{:.1}</td>", searched["parsing"]["joint_perplexity"].as_f64().unwrap()),
        "flat-pos, PLM-mask<small>no search".to_owned(),
        "Accuracy against the cost of scoring".to_owned(),
        format!("chance {:.1}", searched["syntaxgym"]["chance"].as_f64().unwrap()),
    ];
    for result in std::fs::read_dir(scratch.path("o/runs/r/eval")).unwrap() {
        let cost = &scratch.json(result.unwrap().path().join("result.json").to_str().unwrap())["cost"];
        let milliseconds = cost["seconds"].as_f64().map(|seconds| 1000.0 * seconds / cost["words"].as_f64().unwrap());
        parts.extend(milliseconds.map(|milliseconds| format!("<td>{milliseconds:.2}<")));
    }
    assert_eq!(parts.len(), 8);
    parts.iter().for_each(|part| assert!(page.contains(part), "{part}"));
}

#[test]
fn threads_that_search_apart_give_one_threads_surprisals() {
    let scratch = crate::with_both_datasets();
    scratch.run("trainer train tg --data c --steps 2 --out r").ok();
    let [one, three] = [1, 3].map(|threads| {
        scratch.run(&format!("trainer evaluate r --beam 8 --threads {threads} --out {threads}")).ok();
        crate::numbers(crate::column(&scratch, &threads.to_string(), "words.parquet", "surprisal"))
    });
    assert!(one.len() == three.len() && one.iter().zip(three).all(|(one, three)| (one - three).abs() < 1e-3));
}
