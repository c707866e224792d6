//! A project whose `data` and `outputs` were taken to another place, and whose treebank stayed behind.

use std::fs;

use crate::{make::make, support::Scratch, with_dataset};

#[test]
fn every_target_goes_on_after_a_move_with_or_without_checksums() {
    let laptop = with_dataset();
    laptop.write("data/a.txt", "The dog barks.\n".repeat(20));
    make(&laptop, &["preprocess", "CORPUS=t"]).ok();
    let train = ["train-tpt", "STEPS=1", "LAMBDA=0.1"];
    let trained = make(&laptop, &train).ok().out;
    let run = trained.lines().last().unwrap();
    let cluster = Scratch::new();
    ["data", "outputs"].iter().for_each(|folder| fs::rename(laptop.path(folder), cluster.path(folder)).unwrap());
    drop(laptop);

    for is_of_the_first_release in [false, true] {
        let files = ["data", "outputs"]
            .into_iter()
            .flat_map(|top| cluster.contents(top).into_iter().map(move |(name, _)| format!("{top}/{name}")));
        for checksums in files.filter(|file| is_of_the_first_release && file.ends_with("checksums.json")) {
            fs::remove_file(cluster.path(&checksums)).unwrap();
        }
        let again = make(&cluster, &train).ok();
        assert!(again.out == trained && !again.err.contains("Training"), "{again:?}");
        assert!(
            make(&cluster, &["evaluate", &format!("MODEL={run}"), "SAMPLE=2"]).ok().out.contains("dev attention loss")
        );
        make(&cluster, &["probe", &format!("MODEL={run}")]).ok();
        let second = make(&cluster, &["continue", &format!("RUN={run}"), "TEXT=data/a.txt", "STEPS=1"]).ok();
        assert!(second.out.contains("dev attention loss"), "{second:?}");
    }
    make(&cluster, &["train-tpt", "STEPS=1", "LAMBDA=0"]).ok();
    assert!(cluster.read(&make(&cluster, &["report"]).ok().out).contains("3 runs"));
    make(&cluster, &["train-tpt", "MAX_WORDS=7"]).fails_with("is not here");
}

#[test]
fn a_corpus_that_came_along_is_found() {
    let laptop = with_dataset();
    fs::create_dir_all(laptop.path("data/raw")).unwrap();
    fs::rename(laptop.path("t"), laptop.path("data/raw/t")).unwrap();
    make(&laptop, &["preprocess", "CORPUS=t"]).ok();
    let cluster = Scratch::new();
    fs::rename(laptop.path("data"), cluster.path("data")).unwrap();
    assert!(make(&cluster, &["preprocess", "STRUCTURE=flat-x"]).ok().out.starts_with("data/processed/t-flat-x-"));
}
