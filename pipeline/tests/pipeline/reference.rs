//! Real treebanks against values that were computed independently. `make test-reference` runs these.

use espalier_corpus::dataset::Split;
use serde_json::{Value, json};

use crate::{rows, support::Scratch};

#[test]
#[ignore = "needs the reference folder and GPT-2's tokenizer"]
fn rows_equal_the_expected_ones() {
    let scratch = Scratch::with_reference();
    for (corpus, name, structure) in
        [("ud-english-ewt", "ewt", "dependency"), ("gum", "gum", "constituency"), ("gum", "gum", "binary")]
    {
        scratch
            .run(&format!(
                "pipeline preprocess data/{corpus} --structure {structure} --tokenizer gpt2 --out {structure}"
            ))
            .ok();
        let file =
            std::fs::File::open(scratch.path(&format!("expected/distances/{name}-dev.{structure}.jsonl.xz"))).unwrap();
        let expected = String::from_utf8(liblzma::decode_all(file).unwrap()).unwrap();
        let rows = rows(&scratch, structure, Split::Dev);
        assert!((100..=rows.len()).contains(&expected.lines().count()));
        for (row, line) in rows.iter().zip(expected.lines()) {
            let found = json!({"words": row.words, "token_ids": row.tokens.ids, "word_starts": row.tokens.starts, "distances": row.distances});
            assert_eq!(found, serde_json::from_str::<Value>(line).unwrap(), "{}", row.sentence_id);
        }
    }
    assert_eq!(scratch.json("dependency/manifest.json")["splits"]["train"]["sentences"], 12_543);
}

#[test]
#[ignore = "needs the reference folder"]
fn gums_two_annotations_give_the_same_words() {
    let scratch = Scratch::with_reference();
    let [dependency, constituency] = ["conllu", "ptb"].map(|format| {
        scratch.run(&format!("pipeline convert data/gum/gum-train.{format}.xz --structure none")).ok().out
    });
    assert!(dependency == constituency);
}

#[test]
#[ignore = "needs the reference folder"]
fn awkward_files_give_the_expected_counts() {
    let scratch = Scratch::with_reference();
    let table = scratch.read("expected/wild-counts.tsv");
    assert!(table.lines().count() > 1);
    for cells in table.lines().skip(1).map(|line| line.split('\t').collect::<Vec<_>>()) {
        let text = scratch.run(&format!("pipeline convert data/wild/{} --structure none", cells[0])).ok().out;
        assert_eq!(
            [text.lines().count(), text.split_whitespace().count()].map(|count| count.to_string()),
            cells[1..3],
            "{}",
            cells[0]
        );
    }
}
