//! make's grids, and the verdicts that the report gives on them.

use std::{collections::BTreeMap, fs};

use crate::{
    background::Background,
    column,
    make::{command, make},
    numbers,
    resume::{checkpoints, lines},
    support::{Scratch, conllu},
    with_dataset,
};

/// Adds the same sentences as brackets, in the folder `b`.
fn with_brackets() -> Scratch {
    let scratch = with_dataset();
    for (split, sentences) in [("train", 24), ("dev", 8), ("test", 4)] {
        let trees = scratch.run(&format!("pipeline convert s/sample-{split}.ptb --structure constituency")).ok().out;
        scratch.write(&format!("b/{split}.ptb"), trees.split_inclusive('\n').take(sentences).collect::<String>());
    }
    scratch
}

/// The rows of the exported table whose name starts so.
pub fn exported(scratch: &Scratch, start: &str) -> Vec<BTreeMap<String, String>> {
    let mut files = scratch.contents("outputs/report/exports").into_iter();
    let (_, bytes) = files.find(|(name, _)| name.starts_with(start) && name.ends_with(".csv")).unwrap();
    csv::Reader::from_reader(&bytes[..]).deserialize().map(Result::unwrap).collect()
}

#[test]
fn each_set_of_words_gets_one_baseline_and_a_missing_format_is_not_run() {
    let scratch = with_brackets();
    scratch.write("other words/train.conllu", conllu(&["Just", "these"]));
    let listed =
        make(&scratch, &["experiment-tpt", "CORPORA=t b 'other words'", "SEEDS=3", "BEAM=4", "LAYERS=3", "LIST=1"])
            .ok()
            .out;
    let baselines = Vec::from_iter(listed.lines().filter(|line| line.contains("LAMBDA=0")));
    assert!(
        listed.lines().count() == 9 && baselines.len() == 2 && baselines[1].contains("CORPUS='other words'"),
        "{listed}"
    );
    for line in listed.lines() {
        let (is_tpt, is_plm) = (line.contains("train-tpt"), line.contains("train-plm"));
        let found = ["BEAM=4", "LAYERS=3", "NO_SEARCH=1"].map(|variable| line.contains(variable));
        assert_eq!(found, [!is_tpt, is_tpt && !baselines.contains(&line), is_plm], "{line}");
    }
    let of_brackets = make(&scratch, &["experiment-rnng", "CORPUS=b", "LIST=1"]).ok();
    assert!(of_brackets.out.lines().count() == 1 && of_brackets.err.matches("not run").count() == 9, "{of_brackets:?}");
    assert!(!scratch.path("outputs").exists());

    make(&scratch, &["experiment-rnng", "CORPUS=t", "LAMBDA=1"]).fails_with("no use for LAMBDA");
    make(&scratch, &["experiment-tpt", "CORPUS=t", "SEEDS=0-2"]).fails_with("whole numbers");
    make(&scratch, &["sweep", "CORPUS=t", "LAMBDAS=0,0.1"]).fails_with("spaces between");
    make(&scratch, &["sweep", "CORPUS=t"]).fails_with("name what to sweep");
    make(&scratch, &["train-tpt", "SEEDS=0 1"]).fails_with("take SEEDS");
}

#[test]
fn failed_runs_fail_a_sweep_without_stopping_it_and_one_seed_gives_no_verdict() {
    let scratch = with_dataset();
    // One lambda overflows in training, and one layer is refused beforehand.
    let sweep = ["sweep", "CORPUS=t", "STEPS=2", "WARMUP=0", "LAMBDAS=1e39 0 5", "LAYERS=9 3", "DEVICES=cpu cpu"];
    let first = make(&scratch, &sweep).fails_with("3 of 5 runs failed");
    assert!(first.err.contains("diverged") && first.err.contains("LAYERS names 9"), "{first:?}");
    let runs = |part: &str| {
        let mut names = fs::read_dir(scratch.path("outputs/runs"))
            .unwrap()
            .map(|entry| entry.unwrap().file_name().into_string().unwrap());
        format!("outputs/runs/{}", names.find(|name| name.contains(part)).unwrap())
    };
    let before = scratch.contents(&runs("lambda5-"));
    make(&scratch, &sweep).fails_with("2 of 5 runs are done");
    assert!(scratch.contents(&runs("lambda5-")) == before);

    let [planted, baseline] = ["lambda5-", "lambda0-"].map(|part| {
        let dev = fs::read_dir(scratch.path(&runs(part)).join("eval")).unwrap().map(|entry| entry.unwrap().path());
        dev.filter(|path| path.to_string_lossy().contains("perplexity-dev"))
            .for_each(|path| fs::remove_dir_all(path).unwrap());
        let bits = numbers(column(&scratch, &runs(part), "words.parquet", "surprisal"));
        (bits.iter().sum::<f64>() / bits.len() as f64).exp2()
    });
    let row = exported(&scratch, "tree-planting-claim-4").remove(0);
    let [difference, low, high] = ["", ": low", ": high"]
        .map(|end| row[&format!("Difference (with its 95% interval){end}")].parse::<f64>().unwrap());
    assert!(
        (difference - 100.0 * (planted / baseline - 1.0)).abs() < 1e-6 && low < difference && difference < high,
        "{row:?}"
    );
    assert_eq!([&row["Verdict"], &row["Verdict: note"]], ["withheld", "one seed"]);
    let verdicts = exported(&scratch, "tree-planting-verdicts");
    assert_eq!(
        Vec::from_iter(verdicts.iter().map(|row| &row["Verdict"])),
        ["not run", "not run", "not run", &row["Verdict"]]
    );
}

#[test]
fn the_penn_treebanks_perplexity_is_not_quoted_beside_another_language() {
    let is_quoted = ["en", "ja"].map(|code| {
        let scratch = with_dataset();
        for split in ["train", "dev"] {
            scratch.write(&format!("ud/{code}_t-ud-{split}.conllu"), scratch.read(&format!("t/{split}.conllu")));
        }
        make(&scratch, &["train-rnng", "CORPUS=ud", "STEPS=1", "SAMPLE=1", "BEAM=10", "report"]).ok();
        exported(&scratch, "ud-synthetic-perplexity-by-conversion")[0].values().any(|cell| cell == "about 105")
    });
    assert_eq!(is_quoted, [true, false]);
}

#[test]
fn a_stopped_sweep_saves_starts_nothing_more_and_goes_on() {
    let scratch = with_dataset();
    let sweep = ["sweep", "CORPUS=t", "STEPS=25", "BATCH_SIZE=4", "LAMBDAS=0 1"];
    let runs = || {
        Vec::from_iter(
            fs::read_dir(scratch.path("outputs/runs"))
                .into_iter()
                .flatten()
                .map(|entry| entry.unwrap().path().display().to_string()),
        )
    };
    let making = Background::start(command(&scratch, &sweep))
        .until(|| runs().first().is_some_and(|run| lines(&scratch, run) > 0));
    let stopped = making.stopped_by(libc::SIGTERM);
    assert!(
        stopped.err.contains("same command again") && runs().len() == 1 && checkpoints(&scratch, &runs()[0]).len() == 1,
        "{stopped:?}"
    );
    make(&scratch, &sweep).ok();
    assert!(scratch.read("outputs/report/index.html").contains("2 runs"));
}
