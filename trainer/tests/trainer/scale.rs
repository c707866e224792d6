//! The study of scale, and the report's opening.

use std::{fs, path::Path};

use crate::{experiments::exported, make::make, parser::with_treebank, support::Scratch};

const TINY: [&str; 4] = ["STEPS=2", "WIDTH=64", "DEPTH=1", "TOKENIZER=bpe:300"];

#[test]
fn a_study_parses_chooses_grows_and_reports_what_its_scores_redraw() {
    let scratch = with_treebank();
    ["train", "dev", "test"].iter().for_each(|split| fs::remove_file(scratch.path(&format!("t/{split}.ptb"))).unwrap());
    let sentences = scratch.run("pipeline convert s/sample-train.conllu --structure none").ok().out;
    let lines = Vec::from_iter(sentences.lines().take(70));
    scratch.write("texts/train.txt", lines[..60].join("\n"));
    scratch.write("texts/dev.txt", lines[60..].join("\n"));
    let pairs = lines.iter().take(40).map(|line| format!("{line}\t{}\n", line.replacen(' ', " the ", 1)));
    scratch.write("pairs.tsv", "good\tbad\n".to_owned() + &String::from_iter(pairs));
    let study = [
        "experiment-scale",
        "TEXT=texts",
        "CORPUS=t",
        "ENCODER=bert",
        "PRE_SPLIT=1",
        "SEEDS=4",
        "LAMBDAS=2",
        "HEADS=all",
        "DEVICES=cpu cpu",
        "BEAM=4",
    ];
    let study = |more: &[&str]| make(&scratch, &[&study[..], &TINY, more].concat());
    study(&["WORDS=100 all"]).fails_with("chooses its planting on minimal pairs");
    study(&["WORDS=1M all", "PAIRS=pairs.tsv"]).fails_with("words to train on");
    let done = study(&["WORDS=100 all", "PAIRS=pairs.tsv"]).ok();
    assert!(done.err.contains("0 of 4 runs are done") && done.err.contains("0 of 10 runs are done"), "{done:?}");

    // A second stage has then read as many words as a model of the whole text.
    let (all, tuning) = (scratch.json("data/raw/texts-t/provenance.json"), scratch.json("outputs/tuning.json"));
    assert!(
        all["parsed_by"].as_str().unwrap().starts_with("parser-t-bert")
            && tuning["candidates"].as_array().unwrap().len() == 3
    );
    let words: usize = lines[..60].iter().map(|line| line.split(' ').count()).sum();
    let rows = exported(&scratch, &format!("{words}-words-of-texts-t-scores"));
    let chosen = Vec::from_iter(rows.iter().map(|row| &*row["Model: note"]));
    assert!(chosen == ["", "the chosen planting", "", "", ""] && rows[0]["Model"] == "baseline", "{rows:?}");
    let verdict = &rows[1]["Against the baseline (Pairs, pairs, held-out half, in points): note"];
    assert!(
        verdict.starts_with("withheld")
            && verdict.ends_with("one seed")
            && rows[1]["Pairs, pairs, held-out half: chance"] == "50"
    );

    assert_eq!(exported(&scratch, &format!("{words}-words-of-texts-t-second-stages")).len(), 3);
    let page = scratch.read(&done.out);
    for part in [", TreeReg<", " with TreeReg", "dependency, DTG", "dependency, RNNG", "ms a word of Pairs"] {
        assert!(page.contains(part), "{part}");
    }

    let opening = |page: String| {
        page.split_once("<section id=\"findings\">").unwrap().1.split_once("</section>").unwrap().0.to_owned()
    };
    let redrawn = make(&scratch, &["report", "SCORES=outputs/report/scores.parquet"]).ok().out;
    assert_eq!(opening(scratch.read(&redrawn)), opening(scratch.read(&done.out)));
    make(&scratch, &["report", "SCORES=pairs.tsv"]).fails_with("cannot read pairs.tsv");
}

#[test]
fn a_listed_study_has_every_run_and_a_time() {
    let scratch = with_treebank();
    let listed =
        make(&scratch, &[&["experiment-scale", "CORPUS=t", "LIST=1", "BATCH_SIZE=2"][..], &TINY].concat()).ok();
    let count = |parts: &[&str]| listed.out.lines().filter(|line| parts.iter().all(|part| line.contains(part))).count();
    // Eight models with three seeds, five trials, and five that generate trees. Then two models with two seeds, and three scaffolds.
    let counts =
        [&["WORDS=1M "][..], &["WORDS=8.7M"], &["# ", "WORDS=1M-8.7M", "SCAFFOLD"], &["BEAM="], &["=sequential"]]
            .map(count);
    assert!(
        counts == [34, 4, 3, 5, 3] && listed.err.contains("hours") && !scratch.path("outputs").exists(),
        "{listed:?}"
    );
    let swept = make(&scratch, &["sweep", "CORPUS=t", "LAMBDAS=0 0.1", "TREEREG=1", "LIST=1"]).ok().out;
    assert_eq!(swept.matches("TREEREG=1").count(), 2);
    make(&scratch, &["experiment-tpt", "CORPUS=t", "TREEREG=1"]).fails_with("no use for TREEREG");
    make(&scratch, &["experiment-rnng", "CORPUS=t", "ORDER=arc-standard"]).fails_with("arcs need none");
    make(&scratch, &["train-dtg", "CORPUS=t", "MAX_OPEN=9"]).fails_with("opens no phrases");
    assert!(!scratch.path("outputs").exists());
    make(&scratch, &["experiment-scale", "CORPUS=t", "WORDS=2M 1M"]).fails_with("growing sizes");
    make(&scratch, &["experiment-scale", "CORPUS=t", "HEADS=0 most"]).fails_with("numbers with commas");
    make(&scratch, &["experiment-scale", "CORPUS=t", "LAMBDA=1"]).fails_with("no use for LAMBDA");
    make(&scratch, &["experiment-tpt", "CORPUS=t", "WORDS=1M"]).fails_with("no use for WORDS");

    ["train", "dev", "test"].iter().for_each(|split| fs::remove_file(scratch.path(&format!("t/{split}.ptb"))).unwrap());
    let of_arcs = make(
        &scratch,
        &[&["experiment-scale", "CORPUS=t", "LIST=1", "BATCH_SIZE=2", "MAX_OPEN=9"][..], &TINY].concat(),
    )
    .ok();
    assert!(
        of_arcs.out.contains("ORDER=arc-standard")
            && !of_arcs.out.contains("MAX_OPEN")
            && of_arcs.err.contains("hours")
    );
}

#[test]
fn the_docs_show_the_plot_and_the_numbers_of_the_kept_scores() {
    let (scratch, docs) = (Scratch::new(), Path::new(env!("CARGO_MANIFEST_DIR")).join("../docs"));
    fs::copy(docs.join("scores.parquet"), scratch.path("scores.parquet")).unwrap();
    let page = scratch.read(&scratch.run("pipeline report o --scores scores.parquet").ok().out);
    for plot in ["syntaxgym.svg", "cost.svg"].map(|name| fs::read(docs.join(name)).unwrap()) {
        assert!(scratch.contents("o/redrawn/exports").iter().any(|(_, bytes)| *bytes == plot));
    }
    let results = fs::read_to_string(docs.join("results.md")).unwrap();
    let cells = results.lines().filter(|line| line.starts_with('|')).flat_map(|line| line.split('|'));
    let scores = Vec::from_iter(
        cells.map(|cell| cell.trim_matches([' ', '*', '+'])).filter(|cell| cell.ends_with(']') || cell.contains('±')),
    );
    assert!(scores.len() > 40);
    scores.iter().for_each(|score| assert!(page.contains(&format!("<td>{score}<")), "{score}"));
}
