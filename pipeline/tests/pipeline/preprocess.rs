use std::{io::Write, process::Stdio};

use espalier_formats::dataset::Split;

use crate::{
    rows,
    support::{Scratch, conllu},
};

const DEPENDENCY: &str = "--structure dependency --tokenizer bpe:257";

#[test]
fn a_worked_example_gives_every_column() {
    let scratch = Scratch::new();
    scratch.write("t/train.mrg", "(S (NP (N a)) (V bc))\n");
    scratch.write("t/dev.mrg", "\n(VP (V a) (S (N b) (N c)))\n");
    scratch.run("pipeline preprocess t --structure constituency --tokenizer bpe:257 --out d").ok();
    let row = rows(&scratch, "d", Split::Train).remove(0);
    assert_eq!((&*row.sentence_id, &*row.document_id), ("train.mrg:1", "train.mrg"));
    assert_eq!([row.words, row.tags], [["a", "bc"], ["N", "V"]]);
    assert_eq!(row.tokens.starts, [0, 1, 2, 5, 6]);
    assert_eq!(row.distances, [5, 4, 5, 2, 5, 4]);
    assert_eq!(row.actions, [0, 1, -1, -2, -1, -2]);
    assert_eq!(rows(&scratch, "d", Split::Dev)[0].actions, [2, -1, 0, -1, -1, -2, -2]);
    let manifest = scratch.json("d/manifest.json");
    assert_eq!(manifest["labels"], serde_json::json!(["S", "NP", "VP"]));
    assert_eq!(manifest["distance_histogram"], serde_json::json!([0, 0, 1, 0, 2, 3]));
    assert_eq!((&manifest["train_labels"], &manifest["synthetic"]), (&2.into(), &false.into()));

    let drawn = scratch.run("pipeline inspect d").ok().out;
    assert!(drawn.contains("  S\n  ├─ NP\n  │  └─ N a\n  └─ V bc") && drawn.contains("3  (end)  2  5  4"), "{drawn}");
    scratch.run("pipeline inspect d --sentence 2").fails_with("only 1 sentences");
}

#[test]
fn the_output_is_the_same_for_any_number_of_threads() {
    let scratch = Scratch::new();
    scratch.run("pipeline sample s").ok();
    scratch.write("s/sample-train.ptb", scratch.read("s/sample-train.ptb").repeat(4));
    for threads in [1, 3] {
        scratch
            .run(&format!(
                "pipeline preprocess s --structure binary --tokenizer bpe:330 --out {threads} --threads {threads}"
            ))
            .ok();
    }
    assert!(scratch.contents("1") == scratch.contents("3"));
    assert_eq!(rows(&scratch, "3", Split::Train).len(), 12_000);
}

#[test]
fn the_structure_picks_the_format_and_the_samples_two_hold_the_same_words() {
    let scratch = Scratch::new();
    scratch.run("pipeline sample s").ok();
    let [dependency, constituency] = ["dependency", "constituency"].map(|structure| {
        scratch
            .run(&format!("pipeline preprocess s --structure {structure} --tokenizer bpe:300 --out {structure}"))
            .ok();
        scratch.json(&format!("{structure}/manifest.json"))
    });
    assert_eq!(dependency["sources"][0]["name"], "sample-train.conllu");
    assert_eq!(constituency["sources"][0]["name"], "sample-train.ptb");
    assert_eq!(dependency["splits"], constituency["splits"]);
    assert!(dependency["synthetic"] == true && constituency["synthetic"] == true);
}

#[test]
fn compressed_files_give_the_same_rows_and_cut_ones_an_error() {
    let (scratch, text) = (Scratch::new(), conllu(&["a", "b"]).repeat(50));
    let mut gz = flate2::write::GzEncoder::new(Vec::new(), Default::default());
    gz.write_all(text.as_bytes()).unwrap();
    let files = [
        ("plain", "", text.clone().into_bytes()),
        ("gz", ".gz", gz.finish().unwrap()),
        ("xz", ".xz", liblzma::encode_all(text.as_bytes(), 1).unwrap()),
    ];
    for (folder, extension, bytes) in files {
        scratch.write(&format!("{folder}/train.conllu{extension}"), &bytes);
        scratch.run(&format!("pipeline preprocess {folder} {DEPENDENCY} --out {folder}-d")).ok();
        assert_eq!(rows(&scratch, &format!("{folder}-d"), Split::Train), rows(&scratch, "plain-d", Split::Train));
        if !extension.is_empty() {
            scratch.write(&format!("{folder}/train.conllu{extension}"), &bytes[..bytes.len() - 12]);
            scratch.run(&format!("pipeline preprocess {folder} {DEPENDENCY} --out cut")).fails_with("file is whole");
        }
    }
}

#[test]
fn a_broken_tree_names_its_line_and_leaves_nothing_unless_it_is_skipped() {
    let scratch = Scratch::new();
    scratch
        .write("t/train.conllu", conllu(&["a"]) + &conllu(&["b", "c"]).replace("\t1\t", "\t7\t") + &conllu(&["d"; 4]));
    scratch.run(&format!("pipeline preprocess t {DEPENDENCY} --out out/d")).fails_with("t/train.conllu:4: HEAD 7");
    assert_eq!(scratch.contents("out"), []);
    assert_eq!(
        scratch.run("pipeline convert t/train.conllu --structure dependency").fails_with("train.conllu:4").out,
        ""
    );

    scratch.run(&format!("pipeline preprocess t {DEPENDENCY} --out out/d --skip-invalid --max-words 3")).ok();
    let skipped = scratch.read("out/d/skipped.tsv");
    assert!(
        skipped.contains("train.conllu\t4\tHEAD 7") && skipped.ends_with("train.conllu\t6\tover --max-words\n"),
        "{skipped}"
    );
    assert_eq!(rows(&scratch, "out/d", Split::Train).len(), 1);
}

#[test]
fn unusable_input_is_refused_with_its_cause() {
    for (file, bytes, message) in [
        ("train.conllu", &b""[..], "has no sentence"),
        ("train.conllu", b"# ok\n1\tcaf\xe9", "train.conllu:2: the text is not UTF-8"),
        ("train.conllu", conllu(&["_", "_"]).as_bytes(), "without its text"),
        ("train.mrg", b"(S (N a))", "Use the structure constituency"),
        ("dev.conllu", conllu(&["a"]).as_bytes(), "no file for training"),
        ("notes.pdf", b"%PDF", "holds no CoNLL-U"),
    ] {
        let scratch = Scratch::new();
        scratch.write(&format!("t/{file}"), bytes);
        scratch.run(&format!("pipeline preprocess t {DEPENDENCY} --out d")).fails_with(message);
        assert!(!scratch.path("d").exists());
    }
}

#[test]
fn a_datasets_name_follows_its_content_and_no_folder_is_overwritten() {
    let scratch = Scratch::new();
    let build = |words: &[&str]| {
        scratch.write("t/train.conllu", conllu(words));
        scratch.run(&format!("pipeline preprocess t {DEPENDENCY} --out-in all")).ok()
    };
    let first = build(&["a", "b"]).out;
    // Pinned, since a change of hash would orphan every user's datasets and runs.
    assert_eq!(first, "all/t-dependency-bpe257-fb1ad251");
    assert!(build(&["a", "b"]).err.contains("up to date"));
    assert_ne!(build(&["a", "c"]).out, first);
    scratch.run(&format!("pipeline preprocess t {DEPENDENCY} --out {first}")).fails_with("exists");
    scratch.run(&format!("pipeline preprocess t {DEPENDENCY} --out t")).fails_with("exists");
}

#[test]
fn a_newer_format_and_a_damaged_part_are_named() {
    let scratch = Scratch::new();
    scratch.write("t/train.conllu", conllu(&["a"]));
    scratch.run(&format!("pipeline preprocess t {DEPENDENCY} --out d")).ok();
    scratch.write("d/train/part-00000.parquet", "PAR1");
    scratch.run(&format!("pipeline preprocess t {DEPENDENCY} --out d")).fails_with("is damaged");
    scratch.run("pipeline inspect d").fails_with("part-00000.parquet is damaged");
    scratch.write("d/manifest.json", r#"{"format_version": 99}"#);
    scratch.run("pipeline inspect d").fails_with("format version 99");
}

#[test]
fn a_file_named_for_dev_is_not_also_trained_on() {
    let scratch = Scratch::new();
    scratch.write("t/21.conllu", conllu(&["a"]));
    scratch.write("t/22.conllu", conllu(&["b"]));
    scratch.run(&format!("pipeline preprocess t --dev ./t/22.conllu {DEPENDENCY} --out d")).ok();
    assert_eq!([Split::Train, Split::Dev].map(|split| rows(&scratch, "d", split).len()), [1, 1]);
    let both = scratch.run(&format!("pipeline preprocess --train t/21.conllu --dev t/21.conllu {DEPENDENCY} --out e"));
    assert!(both.ok().err.contains("same content"));
}

#[test]
fn a_comment_that_never_ends_is_an_error() {
    let scratch = Scratch::new();
    scratch.write("t.psd", "(S (N a))\n/* note\n(S (N b))\n");
    scratch.run("pipeline convert t.psd --structure none").fails_with("t.psd:2: the comment");
}

#[test]
fn a_closed_pipe_is_no_error() {
    let scratch = Scratch::new();
    scratch.run("pipeline sample s").ok();
    let mut command = scratch.command("pipeline convert s/sample-train.ptb --structure binary");
    let mut child = command.stdout(Stdio::piped()).spawn().unwrap();
    drop(child.stdout.take());
    assert!(child.wait().unwrap().success());
}

#[test]
fn parts_of_a_train_split_are_nested_and_the_same_for_every_structure() {
    let scratch = Scratch::new();
    scratch.run("pipeline sample s").ok();
    let words = |structure: &str, part: &str| {
        let out = format!("{structure}{part}");
        scratch
            .run(&format!(
                "pipeline preprocess s --structure {structure} --tokenizer bpe:257 --train-words {part} --out {out}"
            ))
            .ok();
        Vec::from_iter(rows(&scratch, &out, Split::Train).into_iter().map(|row| row.words))
    };
    let (first, rest) = (words("dependency", "0.5k"), words("none", "500-2k"));
    assert!(first.concat().len() >= 500 && first[..first.len() - 1].concat().len() < 500);
    assert_eq!([first, rest].concat(), words("binary", "2000"));
    scratch
        .run(&format!("pipeline preprocess s {DEPENDENCY} --train-words 1B-all --out d"))
        .fails_with("no sentence starts in");
    scratch.run(&format!("pipeline preprocess s {DEPENDENCY} --train-words 1,5M --out d")).fails_with("such as 50000");
}
