//! Values that were computed with PyTorch and Transformers. `make test-reference` runs these.

use espalier_formats::tokenize::Tokenizer;
use serde_json::{Value, json};

use crate::{assert_same_steps, column, evaluation, numbers, support::Scratch, training_lines};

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
                "trainer train tpt --data d --init {tiny}/model --precision f32 --out-in {tokens} --micro-batch-tokens {tokens}"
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

/// A parse in the reference's actions, as brackets with `w` for each word.
fn skeleton(actions: &[Value], in_order: bool) -> String {
    let mut stack = Vec::<String>::new();
    for action in actions.iter().map(|action| action.as_str().unwrap()) {
        match action {
            "generate" => stack.push("w".to_owned()),
            "final" => {}
            "close" => {
                let label = stack.iter().rposition(|item| item.starts_with('(') && !item.ends_with(')')).unwrap();
                stack.swap(label, label - usize::from(in_order));
                let phrase = stack.split_off(label - usize::from(in_order)).join(" ");
                stack.push(phrase + " )");
            }
            label => stack.push(format!("({label}")),
        }
    }
    stack.concat()
}

/// The same, from brackets in which every word has a tag.
fn skeleton_of_brackets(tree: &str) -> String {
    let tokens: Vec<&str> = tree.split(' ').collect();
    let part = |(at, token): (usize, &&str)| match token.starts_with('(') {
        true => tokens[at + 1].starts_with('(').then(|| token.to_string()),
        false => Some("w".to_owned() + &" )".repeat(token.matches(')').count() - 1)),
    };
    tokens.iter().enumerate().filter_map(part).collect::<Vec<_>>().join(" ")
}

#[test]
#[ignore = "needs the reference folder"]
fn the_tiny_rnngs_probabilities_and_parses_equal_the_expected_ones() {
    let (scratch, tiny) = (Scratch::with_reference(), "expected/tiny-rnng");
    let names = scratch.json(&format!("{tiny}/names.json"));
    let words: Vec<&str> = names["vocabulary"].as_array().unwrap().iter().map(|word| word.as_str().unwrap()).collect();
    scratch
        .run(&format!(
            "pipeline preprocess --train {tiny}/trees.ptb --structure constituency --tokenizer words --out d"
        ))
        .ok();
    for order in ["top-down", "in-order"] {
        let weights = std::fs::read(scratch.path(&format!("{tiny}/{order}.safetensors"))).unwrap();
        let width = safetensors::SafeTensors::deserialize(&weights).unwrap().tensor("start").unwrap().shape()[0];
        let config = json!({
            "model_type": "rnng", "format_version": 1, "width": width, "vocab_size": words.len(), "order": order,
            "labels": names["labels"], "max_open": 100, "max_opens_in_a_row": 8, "structure": "constituency",
        });
        scratch.write(&format!("{order}/config.json"), config.to_string());
        scratch.write(&format!("{order}/model.safetensors"), weights);
        Tokenizer::of_words(&words[1..]).unwrap().save(&scratch.path(order), None).unwrap();
        let expected = scratch.read(&format!("{tiny}/{order}.jsonl"));
        let expected: Vec<Value> = expected.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
        for (name, flag) in [("plain", ""), ("renormalized", "--renormalize")] {
            let out = format!("{order}-{name}");
            evaluation(&scratch, &format!("{order} --data d --split train --beam 20 --word-beam 5 {flag} --out {out}"));
            let surprisals = expected.iter().flat_map(|line| line[name]["surprisals"].as_array().unwrap());
            for (table, name, expected) in [
                ("words.parquet", "surprisal", surprisals.collect::<Vec<_>>()),
                ("parses.parquet", "joint_bits", expected.iter().map(|line| &line["joint_bits"]).collect()),
            ] {
                let found = numbers(column(&scratch, &out, table, name));
                assert!(found.len() == expected.len() && !found.is_empty());
                for (found, expected) in found.iter().zip(expected) {
                    assert!((found - expected.as_f64().unwrap()).abs() < 1e-3, "{out}, {name}: {found} for {expected}");
                }
            }
            for (parse, line) in column(&scratch, &out, "parses.parquet", "parse").iter().zip(&expected) {
                let expected = skeleton(line[name]["actions"].as_array().unwrap(), order == "in-order");
                assert_eq!(skeleton_of_brackets(parse), expected, "{out}");
            }
        }
    }
}
