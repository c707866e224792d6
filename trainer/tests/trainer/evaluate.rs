use serde_json::{Value, json};
use tch::Tensor;

use crate::{column, evaluation, support::Scratch, with_dataset};

/// A model with no weights but zeros, which finds each of its 257 tokens equally likely. A token is a byte.
pub fn with_uniform_model() -> Scratch {
    let scratch = with_dataset();
    scratch.run("pipeline preprocess t --structure dependency --tokenizer bpe:257 --out bytes").ok();
    scratch.run("trainer train tpt --data bytes --steps 1 --batch-size 1 --out m").ok();
    let weights = Tensor::read_safetensors(scratch.path("m/model.safetensors")).unwrap();
    let zeros: Vec<_> = weights.iter().map(|(name, values)| (name, values.zeros_like())).collect();
    Tensor::write_safetensors(&zeros, scratch.path("m/model.safetensors")).unwrap();
    scratch
}

/// Each item gives the two regions of the conditions `a` and `b`.
pub fn suite(name: &str, formulas: &[&str], items: &[[[&str; 2]; 2]]) -> Value {
    let condition = |name: &str, [first, second]: [&str; 2]| json!({"condition_name": name, "regions": [{"region_number": 2, "content": second}, {"region_number": 1, "content": first}]});
    let items = (1..)
        .zip(items)
        .map(|(number, [a, b])| json!({"item_number": number, "conditions": [condition("a", *a), condition("b", *b)]}));
    let predictions = formulas.iter().map(|formula| json!({"type": "formula", "formula": formula}));
    json!({"meta": {"name": name, "metric": "sum"}, "predictions": predictions.collect::<Vec<_>>(), "items": items.collect::<Vec<_>>()})
}

#[test]
fn perplexity_is_per_word_and_leaves_out_the_end() {
    let scratch = with_uniform_model();
    let text = scratch.run("pipeline convert t/dev.conllu --structure none").ok().out;
    let (sentences, words) = (text.lines().count() as f64, text.split_whitespace().count() as f64);
    let bytes = text.lines().map(str::len).sum::<usize>() as f64;
    // The dataset d has another tokenizer, which must not matter.
    let first_bytes = text.lines().map(|line| line.find(' ').unwrap()).sum::<usize>() as f64;
    for (flags, scored, words) in
        [("", bytes, words), ("--data d", bytes, words), ("--no-start-token", bytes - first_bytes, words - sentences)]
    {
        let result = evaluation(&scratch, &format!("m {flags}"));
        assert!((result["perplexity"].as_f64().unwrap().ln() - 257f64.ln() * scored / words).abs() < 1e-4, "{flags}");
        let on_all_words = result["words_hash"] == scratch.json("d/manifest.json")["splits"]["dev"]["words_hash"];
        assert!(on_all_words == (scored == bytes) && result["start_token"] == on_all_words);
        assert!(
            result["words"].as_f64() == Some(words) && result["unknown_share"] == 0.0 && result["synthetic"] == true
        );
    }
}

#[test]
fn suites_are_judged_by_their_first_prediction_and_averaged_by_suite() {
    let scratch = with_uniform_model();
    let (right, wrong, tie) = ([["x", " a "], ["xyz", "b c"]], [["x", "long"], ["x", ""]], [["x", "a"], ["yy", "b"]]);
    let shorter = "(2;%a%) < (2;%b%)";
    for (name, formulas, items) in [
        ("number_x", &[shorter, "(2;%a%) = (2;%b%)"][..], &[right, right, wrong, tie][..]),
        ("npi_x", &["(*;%b%) - (*;%a%) > 32"], &[right]),
        ("fgd-embed3", &[shorter], &[wrong]),
    ] {
        scratch.write(&format!("suites/{name}.json"), format!("\u{feff}{}", suite(name, formulas, items)));
    }
    let result = &evaluation(&scratch, "m --syntaxgym suites")["syntaxgym"];
    assert_eq!(result["suites"], json!({"number_x": 50.0, "npi_x": 100.0, "fgd-embed3": 0.0}));
    assert_eq!(result["circuits"], json!({"Agreement": 50.0, "Licensing": 100.0}));
    assert_eq!(result["further_predictions"], json!({"number_x": [25.0]}));
    assert_eq!(result["score"], 75.0);

    scratch.write("suites/bad.json", suite("bad", &["(2;%a%) < (2;%c%)"], &[right]).to_string());
    scratch
        .run("trainer evaluate m --syntaxgym suites")
        .fails_with("bad.json: item 1, prediction 1: the item has no condition c")
        .fails_with("the suite bad")
        .fails_with("character 11");
}

#[test]
fn a_stored_score_is_used_until_the_scorer_changes() {
    let scratch = with_dataset();
    scratch.run("trainer train tpt --data d --steps 1 --out r").ok();
    let computed = evaluation(&scratch, "r");
    let mut stored = scratch.contents("r").into_iter().map(|(name, _)| format!("r/{name}"));
    let file = stored.find(|name| name.contains("perplexity-dev") && name.ends_with("result.json")).unwrap();
    let mut result = scratch.json(&file);
    result["result"]["perplexity"] = 1.5.into();
    scratch.write(&file, result.to_string());
    // Without its checksums it is a result of the first release, and the edit cannot be seen.
    std::fs::remove_file(scratch.path(&file).with_file_name("checksums.json")).unwrap();
    assert_eq!(evaluation(&scratch, "r")["perplexity"], 1.5);
    result["scorer_version"] = 0.into();
    scratch.write(&file, result.to_string());
    assert_eq!(evaluation(&scratch, "r"), computed);

    let table = scratch.path(&file).with_file_name("words.parquet");
    std::fs::remove_file(&table).unwrap();
    evaluation(&scratch, "r");
    assert!(table.exists());
}

#[test]
fn every_form_of_metric_and_prediction_is_read() {
    let scratch = with_uniform_model();
    // The second regions are of 2 and 6 bytes, and of 5.
    let mut suite = suite("s", &[], &[[["x", "a bcdef"], ["x", "abcd"]]]);
    suite["predictions"] = json!([{"region_number": 2, "l_operand": "a", "relation": "greaterthan", "r_operand": "b"}]);
    for (metric, accuracy) in
        [(json!("all"), 100.0), (json!(["mean", "sum"]), 0.0), (json!("max"), 100.0), (json!("min"), 0.0)]
    {
        suite["meta"]["metric"] = metric;
        scratch.write("s.json", suite.to_string());
        assert_eq!(evaluation(&scratch, "m --syntaxgym s.json")["syntaxgym"]["score"], accuracy);
    }
}

#[test]
fn a_sample_shortens_the_attention_loss_too() {
    let scratch = with_dataset();
    scratch.run("trainer train tpt --data d --steps 1 --out r").ok();
    let (whole, sampled) = (evaluation(&scratch, "r"), evaluation(&scratch, "r --sample 3 --out part"));
    assert!(sampled["attention_sample"] == 3 && whole["attention_sample"].is_null());
    assert_ne!(sampled["attention_loss"], whole["attention_loss"]);

    let (ids, dev) = (column(&scratch, "part", "words.parquet", "sentence_id"), scratch.read("t/dev.conllu"));
    let is_sampled = |sentence: &&str| ids.iter().any(|id| sentence.contains(&format!("# sent_id = {id}\n")));
    scratch.write("t/dev.conllu", dev.split_inclusive("\n\n").filter(is_sampled).collect::<String>());
    scratch.run("pipeline preprocess t --structure dependency --tokenizer d --out three").ok();
    let [found, expected] =
        [sampled, evaluation(&scratch, "r --data three")].map(|result| result["attention_loss"].as_f64().unwrap());
    assert!((found - expected).abs() < 1e-5, "{found} for {expected}");
}
