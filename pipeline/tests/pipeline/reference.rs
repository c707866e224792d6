//! Real treebanks against values that were computed independently. `make test-reference` runs these.

use std::collections::HashSet;

use espalier_formats::dataset::Split;
use espalier_syntax::splitting::Splitting;
use serde_json::{Value, json};

use crate::{rows, support::Scratch};

fn unpacked(scratch: &Scratch, file: &str) -> String {
    String::from_utf8(liblzma::decode_all(std::fs::File::open(scratch.path(file)).unwrap()).unwrap()).unwrap()
}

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
        let expected = unpacked(&scratch, &format!("expected/distances/{name}-dev.{structure}.jsonl.xz"));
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
        if cells[0].ends_with(".mrg") || cells[0].ends_with(".psd") {
            continue;
        }
        let lost: usize = cells[3].parse().unwrap();
        let convert =
            |flag| scratch.run(&format!("pipeline convert data/wild/{} --structure left-dep {flag}", cells[0])).ok();
        let (skipping, lifting, all) = (convert(""), convert("--projectivize"), text.lines().count());
        assert_eq!([skipping.out.lines().count(), lifting.out.lines().count()], [all - lost, all], "{}", cells[0]);
        assert_eq!(skipping.err.contains("--projectivize"), 10 * lost >= all, "{}", cells[0]);
        scratch.write("lifted.ptb", lifting.out);
        // UD 1.0 has escapes for forms, and in brackets those read as escapes.
        let text = text.replace("-LRB-", "(").replace("-RRB-", ")").replace("-LSB-", "[").replace("-RSB-", "]");
        assert!(scratch.run("pipeline convert lifted.ptb --structure none").ok().out == text, "{}", cells[0]);
    }
}

#[test]
#[ignore = "needs the reference folder"]
fn the_nine_conversions_equal_the_expected_ones() {
    let scratch = Scratch::with_reference();
    for name in ["flat", "left", "right"]
        .into_iter()
        .flat_map(|shape| ["x", "pos", "dep"].map(|labels| format!("{shape}-{labels}")))
    {
        let found =
            scratch.run(&format!("pipeline convert data/ud-english-ewt/en_ewt-ud-dev.conllu.xz --structure {name}"));
        assert!(
            found.ok().out == unpacked(&scratch, &format!("expected/conversions/ewt-dev.{name}.ptb.xz")).trim_end(),
            "{name}"
        );
    }
}

#[test]
#[ignore = "needs the reference folder"]
fn converted_treebanks_have_the_published_counts() {
    let scratch = Scratch::with_reference();
    let counts = |corpus: &str, place: &str| {
        let manifest = scratch.json(&format!("{corpus}/manifest.json"));
        ["train", "dev", "test"].map(|split| manifest["splits"][split].pointer(place).unwrap().clone())
    };
    for (corpus, sentences, vocabulary) in
        [("ud-english-ewt", [11_887, 1_947, 2_023], "9,329"), ("ud-japanese-gsd", [7_005, 500, 542], "8,664")]
    {
        scratch
            .run(&format!("pipeline preprocess data/{corpus} --structure flat-pos --tokenizer words --out {corpus}"))
            .ok();
        assert_eq!(counts(corpus, "/sentences"), sentences);
        assert!(
            scratch
                .run(&format!("pipeline inspect {corpus}"))
                .ok()
                .out
                .contains(&format!("({vocabulary} and the unknown"))
        );
    }
    assert_eq!(counts("ud-english-ewt", "/skipped/crossing arcs"), [579, 52, 46]);
    assert_eq!(counts("ud-english-ewt", "/skipped/arcs over the root"), [77, 3, 8]);
}

/// Of the gold words, and of the words found, the share that has the same place in the sentence's letters.
fn assert_dev_is_split_as_its_gold_words(corpus: &str, code: &str, least: f64) {
    let scratch = Scratch::with_reference();
    scratch.run(&format!("pipeline preprocess data/{corpus} --structure none --tokenizer words --out d")).ok();
    let splitting = Splitting::read(&scratch.path("d")).unwrap().unwrap();
    let spans = |words: &[String]| -> HashSet<_> {
        words.iter().scan(0, |end, word| Some((std::mem::replace(end, *end + word.len()), word.clone()))).collect()
    };
    let (file, gold) =
        (unpacked(&scratch, &format!("data/{corpus}/{code}-ud-dev.conllu.xz")), rows(&scratch, "d", Split::Dev));
    let texts: Vec<&str> = file.lines().filter_map(|line| line.strip_prefix("# text = ")).collect();
    let (mut agreed, mut found, mut expected) = (0, 0, 0);
    for (text, row) in texts.iter().zip(&gold) {
        let words = splitting.split(&text.split_whitespace().collect::<Vec<_>>()).concat();
        agreed += spans(&words).intersection(&spans(&row.words)).count();
        (found, expected) = (found + words.len(), expected + row.words.len());
    }
    let [recall, precision] = [expected, found].map(|all| 100.0 * agreed as f64 / all as f64);
    println!("{corpus}: recall {recall:.2}%, precision {precision:.2}%, of {expected} gold words");
    assert!(texts.len() == gold.len() && recall >= least && precision >= least);
}

#[test]
#[ignore = "needs the reference folder"]
fn english_and_japanese_are_split_as_their_gold_words() {
    assert_dev_is_split_as_its_gold_words("ud-english-ewt", "en_ewt", 97.0);
    assert_dev_is_split_as_its_gold_words("ud-japanese-gsd", "ja_gsd", 88.0);
}

#[test]
#[ignore = "needs the reference folder"]
fn french_contractions_and_an_undeclared_language_are_learnt() {
    let scratch = Scratch::with_reference();
    scratch
        .run("pipeline preprocess --train data/wild/fr_gsd-sample.conllu --structure none --tokenizer words --out d")
        .ok();
    let splitting = Splitting::read(&scratch.path("d")).unwrap().unwrap();
    assert_eq!(splitting.split(&["L'oiseau", "du", "jardin."]).concat(), ["L'", "oiseau", "de", "le", "jardin", "."]);
    assert_eq!(splitting.language.as_deref(), Some("fr"));
}
