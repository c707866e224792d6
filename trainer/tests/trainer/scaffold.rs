use serde_json::Value;

use crate::{assert_same_steps, evaluation, support::Scratch, training_lines, with_dataset};

const SECOND: &str = "trainer train tpt --data text --init o/runs/first --batch-size 8 --warmup 0";

/// Also has the planted run `o/runs/first`, and the dataset `text`.
pub fn with_first_stage() -> Scratch {
    let scratch = with_dataset();
    scratch
        .run("trainer train tpt --data d --out o/runs/first --steps 20 --warmup 0 --lambda 1 --layers 1,3 --heads 2")
        .ok();
    let words = scratch.run("pipeline convert s/sample-dev.conllu --structure none").ok().out;
    scratch.write("plain/a.txt", words.split_inclusive('\n').take(40).collect::<String>());
    scratch.run("pipeline preprocess plain --structure none --tokenizer o/runs/first --out text").ok();
    scratch
}

fn treebank_curve(scratch: &Scratch, run: &str) -> Vec<(u64, f64)> {
    let point = |line: Value| Some((line["after_step"].as_u64()?, line["dev_attention_loss"].as_f64()?));
    scratch
        .read(&format!("{run}/metrics.jsonl"))
        .lines()
        .filter_map(|line| point(serde_json::from_str(line).unwrap()))
        .collect()
}

#[test]
fn both_scaffolds_hold_up_what_plain_text_wears_down_and_the_report_compares_them() {
    let scratch = with_first_stage();
    let first = evaluation(&scratch, "o/runs/first")["attention_loss"].as_f64().unwrap();
    let [none, replay, frozen] = ["none", "replay", "self"].map(|scaffold| {
        let run = format!("o/runs/{scaffold}");
        scratch.run(&format!("{SECOND} --out {run} --scaffold {scaffold} --steps 20 --lr 0.003")).ok();
        let (curve, stored) = (treebank_curve(&scratch, &run), scratch.json(&format!("{run}/run.json")));
        assert!(curve.len() == 21 && curve[0].0 == 0 && (curve[0].1 - first).abs() < 1e-4, "{curve:?}");
        assert_eq!(stored["settings"]["planting"], scratch.json("o/runs/first/run.json")["settings"]["planting"]);
        assert!((evaluation(&scratch, &run)["attention_loss"].as_f64().unwrap() - curve[20].1).abs() < 1e-4);
        assert_eq!(training_lines(&scratch, &run)[0]["attention_loss"].is_null(), scaffold == "none");
        let count = |key: &str| stored["finished"][key].as_u64().unwrap_or(0);
        (curve[20].1, count("tokens") - count("replayed_tokens"), count("replayed_tokens"))
    });
    assert!(replay.0 < 0.9 * none.0 && frozen.0 < 0.9 * none.0, "{none:?} {replay:?} {frozen:?}");
    assert!(none.1 == replay.1 && none.1 == frozen.1 && replay.2 > 0);

    // Another seed of both stages is the same experiment.
    let flags = "--steps 20 --warmup 0 --lambda 1 --layers 1,3 --heads 2 --seed 1";
    scratch.run(&format!("trainer train tpt --data d --out other {flags}")).ok();
    let second = SECOND.replace("o/runs/first", "other");
    scratch.run(&format!("{second} --out o/runs/again --scaffold none --steps 20 --lr 0.003 --seed 1")).ok();
    let page = scratch.read(&scratch.run("pipeline report o").ok().out);
    for part in [
        "text, no scaffold, after (t dependency, λ = 1)</th><td>2</td>".to_owned(),
        "text, scaffold self, λ = 1, after (t dependency, λ = 1)</th><td>1</td>".to_owned(),
        format!("<td>{:.3}</td>", replay.0),
        "dependency of t, layer-sum, layers 1,3, heads 2".to_owned(),
    ] {
        assert!(page.contains(&part), "{part}");
    }
}

#[test]
fn no_scaffold_is_plain_training_and_splitting_a_batch_changes_no_step() {
    let scratch = with_first_stage();
    let steps = |name: &str, flags: &str| {
        scratch.run(&format!("{SECOND} --out {name} --steps 3 --dropout 0 {flags}")).ok();
        training_lines(&scratch, name)
    };
    let losses = |lines: Vec<Value>| Vec::from_iter(lines.iter().map(|line| line["next_word_loss"].as_f64()));
    assert_eq!(losses(steps("bare", "")), losses(steps("none", "--scaffold none")));
    for scaffold in ["replay", "self"] {
        let whole = steps(scaffold, &format!("--scaffold {scaffold}"));
        for (at, flags) in ["--micro-batch-tokens 30", "--cuda-graphs"].into_iter().enumerate() {
            assert_same_steps(&steps(&format!("{scaffold}{at}"), &format!("--scaffold {scaffold} {flags}")), &whole);
        }
        // The student starts as its teacher, and then leaves it.
        let [first, last] = [0, 2].map(|step| whole[step]["attention_loss"].as_f64().unwrap());
        assert!((first.abs() < 1e-6) == (scaffold == "self") && last > 1e-5);
    }
}

#[test]
fn what_cannot_be_a_second_stage_is_refused() {
    let scratch = with_first_stage();
    scratch.run("pipeline preprocess plain --structure none --tokenizer bpe:300 --out foreign").ok();
    scratch.run("pipeline preprocess t --structure dependency --tokenizer bpe:300 --out trees").ok();
    scratch.run("trainer train tpt --data d --out baseline --steps 1 --lambda 0").ok();
    for (flags, message) in [
        ("--data foreign --init o/runs/first --scaffold none", "tokenizer is not that of"),
        ("--data text --init o/runs/first --scaffold replay --treebank trees", "tokenizer of trees is not the model's"),
        ("--data text --init o/runs/first --scaffold replay --treebank text", "has no trees"),
        ("--data text --init o/runs/first --scaffold none --lambda 0.1", "--lambda"),
        ("--data text --init o/runs/first --scaffold self --replay-share 0.2", "--replay-share"),
        ("--data text --init baseline --scaffold replay", "lambda 0"),
        ("--data text --scaffold replay", "--treebank"),
        ("--data text --scaffold self --treebank d", "--init"),
        ("--data d --init o/runs/first --scaffold self", "has trees"),
    ] {
        scratch.run(&format!("trainer train tpt --out x {flags}")).fails_with(message);
    }
    // `self` needs no treebank.
    std::fs::remove_dir_all(scratch.path("d")).unwrap();
    scratch.run(&format!("{SECOND} --out x --scaffold replay")).fails_with("moved");
    assert!(
        scratch
            .run(&format!("{SECOND} --out x --scaffold self --steps 1"))
            .ok()
            .err
            .contains("no attention loss is logged")
    );
}
