//! Values that were computed with PyTorch and Transformers. `make test-reference` runs these.

use crate::{assert_same_steps, evaluation, support::Scratch, training_lines};

#[test]
#[ignore = "needs the reference folder"]
fn losses_and_gradient_norms_equal_the_expected_ones() {
    let (scratch, tiny) = (Scratch::with_reference(), "expected/tiny-tpt");
    scratch
        .run(&format!(
            "pipeline preprocess --train {tiny}/batch.conllu --structure dependency --tokenizer {tiny}/model --out d"
        ))
        .ok();
    let expected = scratch.json(&format!("{tiny}/losses.json"));
    let plain =
        "--steps 4 --batch-size 8 --lr 0.001 --schedule constant --warmup 0 --clip none --weight-decay 0 --dropout 0";
    assert!(expected["cases"][0].is_object());
    for case in expected["cases"].as_array().unwrap() {
        let flags = ["reduce", "layers", "heads", "lambda"]
            .map(|key| format!("--{key} {}", case[key]).replace(['[', ']', '"'], ""));
        for tokens in [1000, 60] {
            let train = format!(
                "trainer train tpt --data d --init {tiny}/model --out-in {tokens} --micro-batch-tokens {tokens}"
            );
            let lines =
                training_lines(&scratch, &scratch.run(&format!("{train} {plain} {}", flags.join(" "))).ok().out);
            assert_same_steps(&lines, case["steps"].as_array().unwrap());
            assert_eq!(lines[0]["tokens"], expected["predicted_tokens"]);
        }
    }
}

/// `column` of the expected table has each suite's correct items.
fn assert_gpt2_on_syntaxgym(flags: &str, column: usize) {
    let scratch = Scratch::with_reference();
    let result = evaluation(&scratch, &format!("gpt2 --syntaxgym data/syntaxgym {flags}"));
    let (table, mut differing_items) = (scratch.read("expected/gpt2/syntaxgym.tsv"), 0.0);
    for cells in table.lines().skip(1).map(|line| line.split('\t').collect::<Vec<_>>()) {
        let [items, correct] = [1, column].map(|column| cells[column].parse::<f64>().unwrap());
        differing_items +=
            (result["syntaxgym"]["suites"][cells[0]].as_f64().unwrap() / 100.0 * items - correct).abs().round();
    }
    println!("score {}, with {differing_items} item(s) unlike the expected", result["syntaxgym"]["score"]);
    assert!(differing_items <= 1.0 && result["syntaxgym"]["scored_suites"] == 31 && table.lines().count() == 35);
}

#[test]
#[ignore = "needs the reference folder and GPT-2"]
fn gpt2_on_syntaxgym() {
    assert_gpt2_on_syntaxgym("", 2);
}

#[test]
#[ignore = "needs the reference folder and GPT-2"]
fn gpt2_on_syntaxgym_without_the_start_token() {
    assert_gpt2_on_syntaxgym("--no-start-token", 3);
}

#[test]
#[ignore = "needs the reference folder and GPT-2"]
fn gpt2s_perplexity_is_that_of_the_expected_surprisals() {
    let scratch = Scratch::with_reference();
    let sentences = scratch.read("expected/gpt2/sentences.txt");
    scratch.write(
        "t.conllu",
        sentences.lines().map(|line| crate::support::conllu(&line.split(' ').collect::<Vec<_>>())).collect::<String>(),
    );
    scratch.run("pipeline preprocess --train t.conllu --structure none --tokenizer bpe:257 --out d").ok();
    let table = scratch.read("expected/gpt2/surprisals.tsv");
    let bits: Vec<f64> = table.lines().skip(1).map(|line| line.split('\t').nth(3).unwrap().parse().unwrap()).collect();
    let found = evaluation(&scratch, "gpt2 --data d --split train")["perplexity"].as_f64().unwrap().log2();
    assert!((found - bits.iter().sum::<f64>() / bits.len() as f64).abs() < 1e-3, "{found}");
}
