use std::f64::consts::LN_2;

use espalier_formats::dataset::{Columns, Dataset, EncodedGroup, Split, SplitWriter};
use serde_json::Value;

use crate::{
    assert_same_steps, column, evaluation, numbers,
    support::{Scratch, conllu},
    training_lines, with_dataset,
};

const NARROW: &str = "--beam 8 --word-beam 3";

/// Also has `c`, the treebank converted, and `r`, an RNNG that has seen a little of it.
fn with_rnng() -> Scratch {
    let scratch = crate::with_both_datasets();
    scratch.run("trainer train rnng --data c --out r --steps 3").ok();
    scratch
}

fn dev_losses(scratch: &Scratch, run: &str) -> Vec<f64> {
    let loss = |line: Value| Some(line.get("dev_next_word_loss")?.as_f64()? + line["dev_action_loss"].as_f64()?);
    scratch
        .read(&format!("{run}/metrics.jsonl"))
        .lines()
        .filter_map(|line| loss(serde_json::from_str(line).unwrap()))
        .collect()
}

#[test]
fn the_kept_models_dev_loss_is_the_lowest_and_is_what_its_actions_give_one_at_a_time() {
    let scratch = with_dataset();
    for (split, sentences) in [("train", 12), ("dev", 5)] {
        let text = scratch.read(&format!("s/sample-{split}.ptb"));
        scratch.write(&format!("t/{split}.ptb"), text.split_inclusive('\n').take(sentences).collect::<String>());
    }
    let mut kept_an_earlier_one = false;
    for (structure, tokenizer, order) in [
        ("flat-pos", "words", "top-down"),
        ("right-x", "bpe:280", "in-order"),
        ("flat-x", "bpe:280", "top-down --composition attention --width 32"),
        ("left-pos", "bpe:280", "in-order --composition attention --width 32"),
        ("constituency", "bpe:280", "top-down"),
        ("binary", "words", "in-order"),
    ] {
        let (data, run) = (format!("{structure}-data"), structure);
        scratch
            .run(&format!("pipeline preprocess t --structure {structure} --tokenizer {tokenizer} --out {data}"))
            .ok();
        let trained = scratch
            .run(&format!("trainer train rnng --data {data} --out {run} --order {order} --epochs 24 --lr 0.05"))
            .ok();
        kept_an_earlier_one |= trained.err.contains("Keeping the model of epoch");
        assert!(evaluation(&scratch, &format!("{run} {NARROW}"))["parsing"]["f1"].is_f64());
        let sum = |table, name| numbers(column(&scratch, run, table, name)).iter().sum::<f64>();
        let followed = sum("parses.parquet", "joint_bits") * LN_2 / sum("words.parquet", "pieces");
        let lowest = dev_losses(&scratch, run).into_iter().fold(f64::MAX, f64::min);
        assert!((followed - lowest).abs() < 1e-4, "{structure}: {followed} for {lowest}");
    }
    assert!(kept_an_earlier_one);
}

#[test]
fn splitting_a_batch_changes_no_step() {
    let scratch = with_rnng();
    let [whole, split] = [2048, 30].map(|tokens| {
        let train =
            format!("trainer train rnng --data c --out {tokens} --steps 3 --dropout 0 --micro-batch-tokens {tokens}");
        scratch.run(&train).ok();
        training_lines(&scratch, &tokens.to_string())
    });
    assert_same_steps(&split, &whole);
}

#[test]
fn a_dev_label_that_training_lacks_is_counted() {
    let scratch = Scratch::new();
    scratch.write("t/train.ptb", "(S (NP (N a)) (V b))\n(S (N a) (V b))");
    scratch.write("t/dev.ptb", "(S (PP (N a)) (V b))\n(S (N a) (V c))");
    scratch.run("pipeline preprocess t --structure constituency --tokenizer words --out d").ok();
    assert!(scratch.run("trainer train rnng --data d --out r --epochs 1").ok().err.contains("leaves out 1 sentence"));
    let result = evaluation(&scratch, "r");
    assert!(
        result["parsing"]["unseen_label_sentences"] == 1 && result["words"] == 4 && result["unknown_share"] == 0.25
    );
}

#[test]
fn a_bad_action_sequence_stops_the_run_before_it_starts() {
    let scratch = with_rnng();
    let reader = Dataset::open(&scratch.path("c")).unwrap().split(Split::Dev).unwrap();
    let mut rows = reader.read_group(0, Columns::All).unwrap();
    rows[5].actions.pop();
    std::fs::remove_dir_all(scratch.path("c/dev")).unwrap();
    let mut writer = SplitWriter::new(&scratch.path("c/dev"));
    writer.append(EncodedGroup::new(&rows).unwrap()).unwrap();
    writer.close_part().unwrap();
    scratch.run("trainer train rnng --data c --out again").fails_with("c/dev/part-");
    assert!(!scratch.path("again").exists());
}

#[test]
fn searches_and_samples_are_labelled_and_kept_apart() {
    let scratch = with_rnng();
    let text = scratch.run(&format!("trainer evaluate r {NARROW} --sample 3")).ok().out;
    assert!(
        text.contains("upper bound, beam 8 / 3 / 1; a sample of 3 sentences") && text.contains("search errors"),
        "{text}"
    );
    let [sample, all] = [3, 99].map(|size| evaluation(&scratch, &format!("r {NARROW} --sample {size}")));
    assert!(sample["sentences"] == 3 && sample["sample"] == 3 && all["sentences"] == 8 && all["sample"].is_null());
    assert!(evaluation(&scratch, "r")["perplexity"].as_f64() < all["perplexity"].as_f64());
    assert!(!scratch.run(&format!("trainer evaluate r {NARROW} --renormalize")).ok().out.contains("upper bound"));
    // Other trees over the same words give the same perplexity, and no F1.
    let on_other_trees = evaluation(&scratch, &format!("r --data d {NARROW}"));
    assert!(on_other_trees["perplexity"] == all["perplexity"] && on_other_trees["parsing"].is_null());

    let suites = &evaluation(&scratch, &format!("r --syntaxgym s/syntaxgym {NARROW} --sample 12"))["syntaxgym"];
    assert!(suites["sample"] == 12 && suites["scored_suites"] == 6 && suites["unknown_share"].as_f64() > Some(0.0));
    let least = scratch.run(&format!("trainer evaluate r --syntaxgym s/syntaxgym {NARROW} --sample 1")).ok().out;
    assert!(least.contains("a sample of 6 items"), "{least}");
}

#[test]
fn a_tree_beyond_the_limits_can_be_a_search_error() {
    let scratch = Scratch::new();
    let tree = "(S (NP (N a)) (VP (V b)))\n";
    scratch.write("t/train.ptb", tree.repeat(2));
    scratch.write("t/dev.ptb", tree);
    scratch.run("pipeline preprocess t --structure constituency --tokenizer words --out d").ok();
    scratch.run("trainer train rnng --data d --out r --epochs 60 --lr 0.01 --dropout 0").ok();
    for (flags, share) in [("", 0.0), ("--max-open 1", 1.0), ("--max-open 1 --renormalize", 1.0)] {
        assert_eq!(evaluation(&scratch, &format!("r {flags}"))["parsing"]["search_error_share"], share, "{flags}");
    }
}

#[test]
fn parse_prints_a_tree_for_each_line_and_its_words_come_back() {
    let scratch = with_rnng();
    scratch.write("lines.txt", "\u{feff}The dog (a cat?) didn't bark.\r\n\r\n猫\r\n");
    let trees = scratch.run(&format!("trainer parse r lines.txt {NARROW}")).ok().out;
    assert_eq!(trees.lines().map(str::is_empty).collect::<Vec<_>>(), [false, true, false]);
    scratch.write("trees.ptb", trees);
    assert_eq!(
        scratch.run("pipeline convert trees.ptb --structure none").ok().out,
        "The dog ( a cat ? ) did n't bark .\n猫"
    );
    scratch.run("trainer parse r t/dev.conllu").fails_with("t/dev.conllu");
}

#[test]
fn settings_of_the_other_model_are_refused() {
    let scratch = with_rnng();
    scratch.run("trainer train tpt --data c --out planted --steps 1").ok();
    assert!(training_lines(&scratch, "planted")[0]["attention_loss"].as_f64() > Some(0.0));
    for (line, message) in [
        ("train rnng --data d --out x", "flat-pos"),
        ("train rnng --data c --out x --lambda 0.1", "--lambda"),
        ("train tpt --data c --out x --order in-order", "--order"),
        ("train rnng --data c --out x --init planted", "--init"),
        ("train rnng --data c --out x --init r --order in-order", "its order is top-down"),
        ("evaluate planted --beam 5", "needs no search"),
        ("evaluate r --no-start-token", "no start token"),
        ("parse planted", "cannot parse"),
    ] {
        scratch.run(&format!("trainer {line}")).fails_with(message);
    }
}

#[test]
fn the_report_has_each_conversions_perplexity_f1_and_tree() {
    let scratch = with_dataset();
    scratch.write("t/test.conllu", conllu(&["<b>"]));
    let [flat, right] = ["flat-pos", "right-dep"].map(|structure| {
        scratch.run(&format!("pipeline preprocess t --structure {structure} --tokenizer words --out {structure}")).ok();
        scratch.run(&format!("trainer train rnng --data {structure} --out o/runs/{structure} --steps 2")).ok();
        evaluation(&scratch, &format!("o/runs/{structure} {NARROW}"))
    });
    evaluation(&scratch, &format!("o/runs/flat-pos {NARROW} --sample 2"));
    let page = scratch.read(&scratch.run("pipeline report o").ok().out);
    let shown = |value: &Value| format!("<td>{:.1}", value.as_f64().unwrap());
    for part in [
        format!("<th>flat</th>{}<small>", shown(&flat["perplexity"])),
        format!("<th>right</th><td>–</td>{}<small>", shown(&right["perplexity"])),
        shown(&right["parsing"]["f1"]),
        "upper bound, beam 8 / 3 / 1; a sample of 2 sentences".to_owned(),
        "dev words in the sample of 2 sentences".to_owned(),
        "right-dep, RNNG<".to_owned(),
    ] {
        assert!(page.contains(&part), "{part}");
    }
    assert_eq!([page.matches("id=\"words-").count(), page.matches("Phrase structure").count()], [1, 2]);
}
