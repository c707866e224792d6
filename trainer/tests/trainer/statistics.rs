//! Sweeps in the report, tidy exports, the list of runs, and cleaning up.

use std::fs;

use crate::{make::make, records, support::Scratch, with_dataset};

#[test]
fn a_sweep_is_plotted_listed_and_exported() {
    let scratch = with_dataset();
    let shared = ["CORPUS=t", "TOKENIZER=bpe:300", "STEPS=3", "WIDTH=64", "WARMUP=0", "LR=0.01"];
    make(&scratch, &[&["sweep", "LAMBDAS=0 0.1 5"], &shared[..]].concat()).ok();
    let named = make(&scratch, &[&["train-tpt", "LAMBDA=5", "NAME=very, strong"], &shared[..]].concat()).ok();
    assert!(named.err.contains("is up to date") && !named.err.contains("damaged"), "{named:?}");
    let said = make(&scratch, &["report", "export", "runs"]).ok();
    assert!(!said.err.contains("warning"), "{said:?}");
    let listed = Vec::from_iter(said.out.lines().filter(|line| line.contains("finished")));
    assert!(
        listed.len() == 3 && listed[2].contains("very, strong") && listed[1].contains("  lambda=0.1  "),
        "{listed:?}"
    );

    let runs = records(&scratch.read("outputs/export/runs.csv"));
    assert!(runs[0].keys().all(|name| name.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '_')));
    let run = |lambda: &str| runs.iter().find(|run| run["lambda"] == lambda).unwrap();
    assert_eq!(
        ["name", "steps", "layers", "state"].map(|name| &*run("5")[name]),
        ["very, strong", "3", "1,2,3", "finished"]
    );
    let perplexity = |lambda: &str| run(lambda)["dev_perplexity"].parse::<f64>().unwrap();
    let exports = scratch.contents("outputs/report/exports");
    let export =
        |kind| exports.iter().find(|(name, _)| name.contains("-lambda-dependency") && name.ends_with(kind)).unwrap();
    let sweep = records(str::from_utf8(&export(".csv").1).unwrap());
    assert_eq!(Vec::from_iter(sweep.iter().map(|row| &*row["lambda"])), ["0", "0.1", "5"]);
    let best = sweep.iter().min_by(|a, b| perplexity(&a["lambda"]).total_cmp(&perplexity(&b["lambda"]))).unwrap();
    assert_eq!(best["lambda: note"], "best on dev");
    for row in &sweep[1..] {
        let [mean, low, high] = ["", ": low", ": high"]
            .map(|end| row[&format!("Against the baseline (Dev perplexity, in percent){end}")].parse::<f64>().unwrap());
        assert!(
            (mean - 100.0 * (perplexity(&row["lambda"]) / perplexity("0") - 1.0)).abs() < 1e-3
                && low < mean
                && mean < high
        );
    }
    assert_eq!(str::from_utf8(&export(".svg").1).unwrap().matches("best on dev").count(), 3);

    let card = scratch.read(&format!("outputs/runs/{}/README.md", run("5")["run"]));
    assert!(
        card.contains("# `very, strong`") && card.contains(&format!("| `dev perplexity` | {:.1} |", perplexity("5"))),
        "{card}"
    );
    scratch.write("outputs/export/model.R", "mine");
    make(&scratch, &["export", "FORMAT=parquet"]).ok();
    let rows =
        parquet::file::reader::SerializedFileReader::try_from(scratch.path("outputs/export/runs.parquet").as_path());
    assert_eq!((rows.unwrap().into_iter().count(), &*scratch.read("outputs/export/model.R")), (3, "mine"));
    make(&scratch, &["sweep", "LAMBDAS=0", "NAME=x"]).fails_with("no use for NAME");
}

fn names(scratch: &Scratch, folder: &str) -> Vec<String> {
    let entries = fs::read_dir(scratch.path(folder)).unwrap();
    let mut names = Vec::from_iter(entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()));
    names.sort();
    names
}

#[test]
fn clean_removes_only_what_it_is_told_to_and_nothing_that_is_in_use() {
    let scratch = with_dataset();
    for (name, size) in [("used", 300), ("spare", 310)] {
        scratch
            .run(&format!(
                "pipeline preprocess t --structure dependency --tokenizer bpe:{size} --out data/processed/{name}"
            ))
            .ok();
    }
    scratch.run("trainer train tpt --data data/processed/used --steps 1 --width 64 --out outputs/runs/done").ok();
    let mut unfinished = scratch.json("outputs/runs/done/run.json");
    unfinished["finished"].take();
    for run in ["stopped", "training"] {
        scratch.write(&format!("outputs/runs/{run}/run.json"), unfinished.to_string());
        ["step-7/state.json", "notes.txt"]
            .iter()
            .for_each(|file| scratch.write(&format!("outputs/runs/{run}/checkpoints/{file}"), "1"));
    }
    let _held = espalier_io::lock::Lock::take(&scratch.path("outputs/runs/training/.lock"), || Ok(())).unwrap();
    let listed = make(&scratch, &["runs"]).ok().out;
    assert!(
        ["  finished  ", "  stopped after step 7  ", "  training  "].iter().all(|state| listed.contains(state)),
        "{listed}"
    );

    let before = [scratch.contents("data"), scratch.contents("outputs")];
    let shown = make(&scratch, &["clean"]).ok();
    assert!(
        shown.out.lines().count() == 2
            && shown.out.contains("processed/spare")
            && shown.err.contains("REMOVE=datasets"),
        "{shown:?}"
    );
    make(&scratch, &["clean", "REMOVE=all", "OUTPUTS=ouputs"]).fails_with("ouputs has no run");
    scratch.write("outputs/runs/broken/run.json", "{");
    make(&scratch, &["clean", "REMOVE=all"]).fails_with("none is removed");
    fs::remove_dir_all(scratch.path("outputs/runs/broken")).unwrap();
    assert!([scratch.contents("data"), scratch.contents("outputs")] == before);

    let checkpoints =
        || ["stopped", "training"].map(|run| names(&scratch, &format!("outputs/runs/{run}/checkpoints")).join(" "));
    make(&scratch, &["clean", "REMOVE=datasets"]).ok();
    assert!(names(&scratch, "data/processed") == ["used"] && checkpoints() == ["notes.txt step-7"; 2]);
    make(&scratch, &["clean", "REMOVE=checkpoints"]).ok();
    assert_eq!(checkpoints(), ["notes.txt", "notes.txt step-7"]);
}
