//! Proposals, particles, the stopping rules and parser measures, as a user asks for them.

use serde_json::Value;

use crate::{
    evaluation,
    experiments::exported,
    make::make,
    parser::{TRAIN, with_treebank},
    support::Scratch,
};

const NARROW: &str = "--beam 4 --word-beam 2";

/// `parser` has seen a little of the treebank, and so has `r`, an RNNG on `right-dep`.
fn with_models() -> Scratch {
    let scratch = with_treebank();
    scratch.run(&format!("{TRAIN} --steps 5 --out parser")).ok();
    scratch.run("pipeline preprocess t --structure right-dep --tokenizer bpe:300 --out c").ok();
    scratch.run("trainer train rnng --data c --out r --steps 3 --width 16").ok();
    scratch
}

fn number(value: &Value) -> f64 {
    value.as_f64().unwrap()
}

#[track_caller]
fn assert_close(found: &Value, expected: &Value) {
    assert!((number(found) / number(expected) - 1.0).abs() < 1e-4, "{found} for {expected}");
}

#[test]
fn perplexity_unites_the_trees_of_proposals_and_search_and_each_part_is_what_it_gives_alone() {
    let scratch = with_models();
    scratch.run("pipeline preprocess t --structure constituency --tokenizer bpe:300 --out b").ok();
    scratch.run("trainer train tg --data b --out tg --steps 3 --width 16 --depth 1").ok();
    for model in ["r", "tg"] {
        let [none, half, all] = [0, 6, 12].map(|trees| {
            evaluation(&scratch, &format!("{model} {NARROW} --sample 3 --proposals {trees} --parser parser"))
        });
        assert_close(&all["bounds"]["search"], &none["perplexity"]);
        assert_close(&all["bounds"]["halved"], &half["perplexity"]);
        assert!(number(&all["bounds"]["proposals"]) < number(&half["bounds"]["proposals"]) && none["bounds"].is_null());
        let is_no_better = |part| number(&all["bounds"][part]) / number(&all["perplexity"]) > 1.0 - 1e-6;
        assert!(["search", "proposals", "halved"].into_iter().all(is_no_better), "{all}");
        assert_eq!(all["proposals"]["trees"], 12);
    }
    let [half, all] = [20, 40].map(|particles| evaluation(&scratch, &format!("r --particles {particles} --sample 3")));
    assert_close(&all["bounds"]["halved"], &half["perplexity"]);
    let text = scratch.run("trainer evaluate r --particles 40 --sample 3").ok().out;
    assert!(text.contains("upper bound, 40 particles") && text.contains("with half the particles"), "{text}");
}

#[test]
fn pairs_and_parses_take_proposals_alone_and_suites_the_search_alone() {
    let (scratch, proposals) = (with_models(), "--proposals 5 --parser parser");
    scratch.write("pairs.tsv", "good\tbad\nThe dog barks .\tThe dog bark .\n");
    let scores =
        evaluation(&scratch, &format!("r --pairs pairs.tsv --syntaxgym s/syntaxgym --sample 1 {NARROW} {proposals}"));
    let (pairs, suites) = (&scores["pairs"]["pairs"], &scores["syntaxgym"]);
    assert!(pairs["search"].is_null() && pairs["proposals"]["trees"] == 5, "{pairs}");
    assert!(suites["search"]["beam"] == 4 && suites["proposals"].is_null());

    // With one proposal there is nothing to rerank, so the parse has the shape of the parser's own tree.
    scratch.run("pipeline preprocess t --structure flat-x --tokenizer bpe:300 --out x").ok();
    scratch.run("trainer train rnng --data x --out flat --steps 1 --width 16").ok();
    scratch.write("lines.txt", "The dog near the cats barks .\n");
    let own = scratch.run("trainer annotate parser lines.txt --pre-split --projective --precision f32").ok().out;
    scratch.write("own.conllu", own);
    let expected = scratch.run("pipeline convert own.conllu --structure flat-x").ok().out;
    let reranked = scratch.run("trainer parse flat lines.txt --pre-split --proposals 1 --parser parser").ok().out;
    assert_eq!(reranked.replace("(XX ", "(X "), expected);

    scratch.run("pipeline preprocess --train t/train.ptb --dev t/dev.ptb --structure constituency --tokenizer bert --for-parser --out q").ok();
    scratch.run("trainer train parser --data q --steps 1 --out of-brackets").ok();
    for (line, message) in [
        ("evaluate r --proposals 5", "needs a --parser"),
        ("evaluate r --parser parser", "Give --proposals"),
        ("evaluate r --proposals 5 --parser r", "r is no parser"),
        ("evaluate r --proposals 5 --parser absent", "absent is no parser"),
        ("evaluate r --proposals 5 --parser of-brackets", "has learnt no CoNLL-U"),
        ("evaluate r --proposals 5 --parser parser --renormalize", "Leave out --renormalize"),
        ("evaluate r --particles 5 --beam 5", "takes the place of the beam"),
        ("parse r lines.txt --proposals 5 --parser parser --max-open 1", "take the place of the search"),
        ("surprisal r lines.txt --proposals 5 --parser parser", "has seen the later words"),
        ("train tg --data c --out no --composition attention", "is for an RNNG"),
        ("train rnng --data c --out no --init r --composition attention", "the composition of r is lstm"),
    ] {
        scratch.run(&format!("trainer {line}")).fails_with(message);
    }

    for (run, language) in [("r", "ja"), ("parser", "en")] {
        let file = format!("{run}/splitting.json");
        let mut splitting: Value = serde_json::from_str(&scratch.read(&file)).unwrap();
        splitting["language"] = language.into();
        scratch.write(&file, splitting.to_string());
    }
    let said = scratch.run(&format!("trainer parse r lines.txt --pre-split {proposals}")).ok().err;
    assert!(said.contains("the model's language is ja, and that of parser is en"), "{said}");
}

#[test]
fn a_mistake_about_proposals_waits_for_no_training() {
    let scratch = with_models();
    for (line, cause) in [
        ("train-rnng CORPUS=t PROPOSALS=5 PARSER=typo", "typo is no parser"),
        ("evaluate MODEL=r CORPUS=t PROPOSALS=5 RENORMALIZE=1", "Leave out RENORMALIZE"),
        ("experiment-scale CORPUS=t PROPOSALS=5", "need a PARSER"),
        ("experiment-tpt CORPUS=t COMPOSITION=attention", "no use for COMPOSITION"),
    ] {
        assert!(!make(&scratch, &Vec::from_iter(line.split(' '))).fails_with(cause).err.contains("Training"), "{line}");
    }
}

#[test]
fn a_modern_run_stops_soundly_and_surprisal_adds_parser_measures_on_request() {
    let scratch = with_models();
    scratch.run("trainer train rnng --data c --out modern --steps 1 --width 16 --preset modern").ok();
    let stops = ["r", "r --stop sound", "modern", "modern --stop count"]
        .map(|flags| evaluation(&scratch, &format!("{flags} {NARROW} --sample 1"))["search"]["stop"] == "sound");
    assert_eq!(stops, [false, true, true, false]);

    scratch.write("lines.txt", "The dog barks\n");
    let plain = scratch.run("trainer surprisal r lines.txt --beam 1 --word-beam 1 --pre-split").ok().out;
    let table =
        scratch.run("trainer surprisal r lines.txt --beam 1 --word-beam 1 --pre-split --parser-measures").ok().out;
    assert!(table.lines().zip(plain.lines()).all(|(more, plain)| more.starts_with(&format!("{plain}\t"))));
    assert!(table.lines().next().unwrap().ends_with("unknown\tactions\topen_phrases\tentropy"));
    // One hypothesis has no entropy, and its tree is the parse.
    let tree = scratch.run("trainer parse r lines.txt --beam 1 --word-beam 1 --pre-split").ok().out;
    let mut open = 0;
    for (row, before) in table.lines().skip(1).zip(tree.split("(XX ")) {
        let [opens, closes] = ['(', ')'].map(|mark| before.matches(mark).count());
        let closes = closes.saturating_sub(1);
        open = open + opens - closes;
        assert!(row.ends_with(&format!("\t{}.0000\t{open}.0000\t0.0000", opens + closes + 1)), "{row} of {tree}");
    }
    scratch.run("trainer train tpt --data d --out words --steps 1 --width 16 --depth 1").ok();
    scratch.run("trainer surprisal words lines.txt --parser-measures").fails_with("scored with none");
}

#[test]
fn the_conversions_experiment_trains_one_parser_and_reports_the_tight_bounds() {
    let scratch = with_treebank();
    for split in ["train", "dev", "test"] {
        // Only the sample is spared its parser.
        let text = scratch.read(&format!("t/{split}.ptb"));
        scratch.write(&format!("b/{split}.ptb"), text.split_inclusive('\n').skip(1).take(4).collect::<String>());
    }
    let experiment = ["experiment-rnng", "CORPUS=b", "STEPS=1", "WIDTH=8", "BEAM=4", "SAMPLE=1"];
    let with = |more: &[&str]| make(&scratch, &[&experiment[..], more].concat());
    let listed = with(&["LIST=1"]).ok();
    assert!(listed.out.contains("PROPOSALS=300") && listed.err.contains("no parser yet"), "{listed:?}");
    assert!(with(&["ENCODER=./absent"]).ok().err.contains("by the search alone"));
    with(&["ENCODER=./absent", "PROPOSALS=4"]).fails_with("cannot train a parser");

    let done = with(&["ENCODER=bert"]).ok();
    assert!(scratch.read(&done.out).contains("upper bound, 300 proposals of parser"));
    assert!(exported(&scratch, "b-")[0].keys().any(|heading| heading.contains("Halved")));
    assert!(with(&[]).ok().err.contains("1 of 1 runs are done"));
}

#[test]
#[ignore = "needs the reference folder"]
fn with_the_sound_stop_every_model_parses_back_the_japanese_sentences_that_it_knows_by_heart() {
    let scratch = Scratch::with_reference();
    let dev = "data/ud-japanese-gsd/ja_gsd-ud-dev.conllu.xz";
    let all = scratch.run(&format!("pipeline convert {dev} --structure left-pos")).ok().out;
    let is_short = |tree: &&str| (5..=10).contains(&tree.split(' ').filter(|part| !part.starts_with('(')).count());
    let trees = String::from_iter(all.split_inclusive('\n').filter(is_short).take(12));
    ["t/train.ptb", "t/dev.ptb"].into_iter().for_each(|file| scratch.write(file, &trees));
    scratch.run("pipeline preprocess t --structure constituency --tokenizer bpe:400 --out d").ok();
    for model in ["rnng", "plm", "plm-mask", "tg"] {
        let flags = "--steps 150 --lr 0.005 --warmup 10 --dropout 0 --width 64";
        let shape = if model == "rnng" { "" } else { "--depth 2 --attention-heads 2" };
        scratch.run(&format!("trainer train {model} --data d --out {model} {flags} {shape}")).ok();
        let scores = evaluation(&scratch, &format!("{model} --stop sound"));
        assert!(scores["sentences"] == 12 && scores["parsing"]["f1"] == 100.0, "{model}: {scores}");
    }
}
