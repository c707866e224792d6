//! The Makefile's experiments, on programs that are built already.

use std::{fs, os::unix::fs::symlink, process::Command};

use crate::{
    background::Background,
    resume::{checkpoints, lines},
    support::{Outcome, Scratch, conllu, programs},
    with_dataset,
};

pub fn make(scratch: &Scratch, arguments: &[&str]) -> Outcome {
    Outcome::of(&mut command(scratch, arguments))
}

pub fn command(scratch: &Scratch, arguments: &[&str]) -> Command {
    if fs::create_dir(scratch.path("target")).is_ok() {
        symlink(programs(), scratch.path("target/release")).unwrap();
    }
    let mut command = Command::new("make");
    command.args(["-f", concat!(env!("CARGO_MANIFEST_DIR"), "/../Makefile"), "-o", "build", "-o", "pipeline"]);
    command.env_clear().env("PATH", std::env::var_os("PATH").unwrap()).env("OMP_NUM_THREADS", "1");
    // Settings in the environment must be ignored.
    command.env("SIZE", "80x24").env("LAMBDA", "9").env("HOME", scratch.path(""));
    command.args(arguments).current_dir(scratch.path(""));
    command
}

#[test]
fn later_targets_use_what_preprocess_was_given_and_do_nothing_twice() {
    let scratch = with_dataset();
    let awkward = "my 'trees': $(shell false) `x`, #1 木";
    fs::rename(scratch.path("t"), scratch.path(awkward)).unwrap();
    make(&scratch, &["preprocess", &format!("CORPUS=~/{awkward}"), "TOKENIZER=bpe:300"]).ok();
    let train = ["train-tpt", "STEPS=1", "LAMBDA=0.1", "SYNTAXGYM=s/syntaxgym/number_src_synthetic.json"];
    let first = make(&scratch, &train).ok();
    assert!(first.err.contains(&format!("{awkward}, the structure dependency and the tokenizer bpe:300")), "{first:?}");
    assert!(
        ["dev perplexity", "test perplexity", "SyntaxGym", "small-lambda0.1-"]
            .iter()
            .all(|part| first.out.contains(part))
    );

    let before = scratch.contents("outputs");
    let second = make(&scratch, &train).ok();
    assert!(second.out == first.out && !second.err.contains("Training") && scratch.contents("outputs") == before);

    fs::rename(scratch.path(awkward), scratch.path("renamed")).unwrap();
    assert_eq!(make(&scratch, &[&train[..], &["CORPUS=renamed"]].concat()).ok().out, first.out);
    fs::rename(scratch.path("renamed"), scratch.path(awkward)).unwrap();

    scratch.write(&format!("{awkward}/test.conllu"), conllu(&["changed"]));
    assert_ne!(make(&scratch, &train).ok().out.lines().last(), first.out.lines().last());
    assert!(scratch.read(&make(&scratch, &["report"]).ok().out).contains("2 runs"));
}

#[test]
fn a_remembered_structure_gives_way_where_it_does_not_suit() {
    let scratch = with_dataset();
    assert!(make(&scratch, &["preprocess", "STRUCTURE=binary"]).ok().out.starts_with("data/processed/sample-binary-"));
    assert!(make(&scratch, &["train-tpt", "STEPS=1", "CORPUS=t"]).ok().out.contains("tpt-t-dependency-"));
    make(&scratch, &["train-tpt", "CORPUS=t", "STRUCTURE=binary"]).fails_with("needs brackets");
}

#[test]
fn a_run_is_continued_on_text_and_probed() {
    let scratch = with_dataset();
    scratch.write("my text.txt", "The dog barks. The cats sleep!\nA cat naps. Dogs don't.\n".repeat(9));
    let run = format!("RUN={}", make(&scratch, &["train-tpt", "CORPUS=t", "STEPS=1"]).ok().out.lines().last().unwrap());
    let second = make(&scratch, &["continue", &run, "TEXT=my text.txt", "STEPS=2", "CONTEXT=document"]).ok().out;
    let parts = ["dev perplexity (in documents", "dev attention loss", "tpt-my-text-none-small-scaffold-replay-"];
    assert!(parts.iter().all(|part| second.contains(part)), "{second}");
    let model = format!("MODEL={}", second.lines().last().unwrap());
    assert_eq!(make(&scratch, &["probe", &model]).ok().out.lines().count(), 17);
    make(&scratch, &["continue", &run]).fails_with("TEXT=");
    make(&scratch, &["continue", "RUN=t", "TEXT=my text.txt"]).fails_with("t is not a run folder");
    make(&scratch, &["continue", &run, "TEXT=typo"]).fails_with("there is no text typo");
    make(&scratch, &["continue", &run, "TEXT=my text.txt", "TOKENIZER=bpe:300"]).fails_with("tokenizer is not that of");
}

#[test]
fn mistakes_stop_make_before_it_trains() {
    let scratch = with_dataset();
    make(&scratch, &["train-tpt", "LAMDA=0.1"]).fails_with("no variable LAMDA");
    make(&scratch, &["train-tpt", "CORPUS=t", "SYNTAXGYM=typo"]).fails_with("typo");
    make(&scratch, &["train-tpt", "CORPUS=t", "SYNTAXGYM=t"]).fails_with("holds no suite");
    make(&scratch, &["train-rnng", "CORPUS=t", "BEAM=wide"]).fails_with("--beam");
    make(&scratch, &["train-tpt", "CORPUS=t", "BEAM=5"]).fails_with("needs no search");
    make(&scratch, &["train-rnng", "CORPUS=t", "RENORMALIZE=of"]).fails_with("--renormalize");
    make(&scratch, &["train-plm", "TEXT=s/syntaxgym"]).fails_with("plain text has none");
    make(&scratch, &["download"]).fails_with("Name what to download");
    make(&scratch, &["download", "CORPUS=ptb"]).fails_with("licensed corpus");
    make(&scratch, &["demo", "SEED=3"]).fails_with("takes no SEED");
    make(&scratch, &["preprocess", "CORPUS=t"]).ok();
    fs::remove_dir_all(scratch.path("t")).unwrap();
    make(&scratch, &["train-tpt"]).fails_with("there is no corpus");
    assert!(!scratch.path("outputs").exists());
}

#[test]
fn the_rnng_gets_a_structure_and_a_tokenizer_that_suit_it() {
    let scratch = with_dataset();
    make(&scratch, &["preprocess", "CORPUS=t", "STRUCTURE=dependency"]).ok();
    let done =
        make(&scratch, &["train-rnng", "STEPS=1", "ORDER=in-order", "BEAM=5", "SAMPLE=2", "LEAF_PHRASES=1"]).ok();
    assert!(done.err.contains("the structure flat-pos and the tokenizer words"), "{done:?}");
    for part in ["test bracket F1", "beam 5 / 10 / 1; a sample of 2", "rnng-t-flat-pos-small-in-order-seed0-"] {
        assert!(done.out.contains(part), "{done:?}");
    }
    assert!(scratch.read(&make(&scratch, &["report"]).ok().out).contains("flat-pos --leaf-phrases, RNNG"));
}

#[test]
fn broken_sentences_are_skipped_only_when_asked() {
    let scratch = with_dataset();
    scratch.write("t/test.conllu", conllu(&["fine"]) + "1\tbroken\n");
    for flags in [&[][..], &["SKIP_INVALID=off"]] {
        make(&scratch, &[&["preprocess", "CORPUS=t"], flags].concat()).fails_with("test.conllu:");
    }
    let dataset = make(&scratch, &["preprocess", "CORPUS=t", "SKIP_INVALID=1"]).ok().out;
    assert!(scratch.read(&format!("{dataset}/skipped.tsv")).contains("10 columns are due"));
    assert!(make(&scratch, &["preprocess", "SKIP_INVALID=0"]).ok().err.contains("lacks the 1 broken sentence"));
    make(&scratch, &["preprocess", "MIN_WORDS=1", "MAX_WORDS=99"]).fails_with("test.conllu:");
}

#[test]
fn a_stopped_make_waits_for_the_checkpoint_and_parallel_targets_keep_their_order() {
    let scratch = with_dataset();
    let targets = ["-j3", "preprocess", "train-tpt", "report", "CORPUS=t", "STEPS=30", "BATCH_SIZE=8"];
    let run = || Some(fs::read_dir(scratch.path("outputs/runs")).ok()?.next()?.ok()?.path().display().to_string());
    let making =
        Background::start(command(&scratch, &targets)).until(|| run().is_some_and(|run| lines(&scratch, &run) > 0));
    let stopped = making.stopped_by(libc::SIGTERM);
    assert!(
        stopped.err.contains("same command again") && checkpoints(&scratch, &run().unwrap()).len() == 1,
        "{stopped:?}"
    );
    assert!(make(&scratch, &targets).ok().err.contains("Going on"));
    assert!(scratch.read("outputs/report/index.html").contains("1 run"));
}

#[test]
fn switches_are_off_however_that_is_spelled_and_advice_names_variables() {
    let scratch = with_dataset();
    make(&scratch, &["train-tpt", "CUDA_GRAPH=1"]).fails_with("no variable CUDA_GRAPH");
    make(&scratch, &["train-tpt", "STATUS=maybe"]).fails_with("STATUS is 1 or 0");
    let done =
        make(&scratch, &["train-tpt", "CORPUS=t", "STEPS=1", "STATUS=False", "NO_SEARCH=0", "RENORMALIZE=Off"]).ok();
    let run = scratch.json(&format!("{}/run.json", done.out.lines().last().unwrap()));
    assert_eq!(run["command"], "make train-tpt CORPUS='t' NO_SEARCH='0' RENORMALIZE='Off' STATUS='False' STEPS='1'");
    assert!(run["date"].as_str().is_some_and(|date| date.starts_with("20") && date.ends_with('Z')));
    let status = make(&scratch, &["train-tg", "CORPUS=t", "NO_SEARCH=0", "STATUS=YES"]).ok();
    assert!(status.out.starts_with("to train"), "{status:?}");

    scratch.write("a.txt", "The dog barks.\n".repeat(20));
    let refused = make(&scratch, &["train-tpt", "TEXT=a.txt", "LAMBDA=0.1"]).fails_with("SCAFFOLD");
    assert!(!refused.err.contains("--scaffold"), "{refused:?}");
    make(&scratch, &["train-tpt", "CORPUS=t", "STEPS=many"]).fails_with("`--steps` is STEPS");
}

#[test]
fn evaluate_heeds_the_data_variables_and_gives_a_model_of_trees_its_own_kind() {
    let scratch = with_dataset();
    make(&scratch, &["preprocess", "CORPUS=t", "TOKENIZER=bpe:300"]).ok();
    let search = ["BEAM=5", "SAMPLE=2"];
    let trained = make(&scratch, &[&["train-rnng", "STEPS=1", "STRUCTURE=left-x"][..], &search].concat()).ok();
    assert!(trained.err.contains("the RNNG gets the tokenizer bpe:300"), "{trained:?}");
    let model = format!("MODEL={}", trained.out.lines().last().unwrap());
    let evaluate = |variable| make(&scratch, &[&["evaluate", &model, variable][..], &search].concat()).ok();
    assert!(evaluate("CORPUS=t").out.contains("dev bracket F1"));
    assert!(evaluate("STRUCTURE=flat-pos").out.contains("No F1"));
    assert!(evaluate("MAX_WORDS=8").err.contains("over MAX_WORDS"));
}

#[test]
fn a_second_stage_on_real_text_is_not_given_the_samples_suites() {
    let scratch = with_dataset();
    make(&scratch, &["preprocess"]).ok();
    scratch.write("a.txt", "The dog barks.\n".repeat(20));
    scratch.run("trainer train tpt --data d --steps 1 --out first").ok();
    let second = make(&scratch, &["continue", "RUN=first", "TEXT=a.txt", "STEPS=1"]).ok();
    let again = make(&scratch, &["evaluate", &format!("MODEL={}", second.out.lines().last().unwrap())]).ok();
    assert!(again.err.contains("no SyntaxGym score") && !again.out.contains("SyntaxGym"), "{again:?}");
}
