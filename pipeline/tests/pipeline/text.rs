use espalier_formats::dataset::Split;
use polars::prelude::*;

use crate::{
    rows,
    support::{Scratch, conllu},
};

fn write_parquet(scratch: &Scratch, name: &str, mut table: DataFrame) {
    let mut bytes = Vec::new();
    ParquetWriter::new(&mut bytes).with_compression(ParquetCompression::Snappy).finish(&mut table).unwrap();
    scratch.write(name, bytes);
}

#[test]
fn parquet_and_json_lines_give_the_same_documents_with_the_treebanks_words() {
    let scratch = Scratch::new();
    let token = |id: &str, form: &str, head: &str| format!("{id}\t{form}\t_\t_\t_\t_\t{head}\t_\t_\t_\n");
    let tree =
        [token("1-2", "du", "_"), token("1", "de", "3"), token("2", "le", "3"), token("3", "pain", "0")].concat();
    scratch.write("t/train.conllu", (tree + "\n").repeat(4));
    scratch.run("pipeline preprocess t --structure dependency --tokenizer bpe:260 --out trees").ok();

    let texts = [Some("Voici du pain. Il est bon."), None, Some("Encore du pain ! Merci.")];
    write_parquet(&scratch, "p/a.parquet", df!("id" => [1, 2, 3], "text" => texts).unwrap());
    scratch.write("p/README.txt", "Not a part of the text.");
    scratch.write("j/a.jsonl", texts.map(|text| serde_json::json!({ "text": text }).to_string()).join("\n"));
    for folder in ["p", "j"] {
        scratch
            .run(&format!("pipeline preprocess {folder} --structure none --tokenizer trees --out {folder}-data"))
            .ok();
        let rows = rows(&scratch, &format!("{folder}-data"), Split::Train);
        let shown =
            rows.iter().map(|row| format!("{} {}", row.document_id.rsplit(':').next().unwrap(), row.words.join(" ")));
        assert_eq!(
            Vec::from_iter(shown),
            ["1 Voici de le pain .", "1 Il est bon .", "3 Encore de le pain !", "3 Merci ."]
        );
        assert_eq!(scratch.read(&format!("{folder}-data/splitting.json")), scratch.read("trees/splitting.json"));
    }
    for (table, message) in
        [(df!("body" => ["a"]), "it has the columns body"), (df!("text" => [1]), "must hold strings")]
    {
        write_parquet(&scratch, "bad/a.parquet", table.unwrap());
        scratch.run("pipeline preprocess bad --structure none --tokenizer trees --out x").fails_with(message);
    }
}

#[test]
fn text_that_names_no_split_is_for_training_and_a_layout_makes_another_dataset() {
    let scratch = Scratch::new();
    scratch.write("t/novel.txt", "It rains. It pours.\n");
    scratch.write("t/wiki-valid.txt", "Sun.\n");
    let build = |flags: &str| scratch.run(&format!("pipeline preprocess t --tokenizer bpe:257 --out-in o {flags}"));
    let [found, given] = ["", "--layout lines"].map(|layout| build(&format!("--structure none {layout}")).ok());
    assert!(found.err.contains("novel.txt as one paragraph a line"), "{found:?}");
    assert_eq!([found, given].map(|built| rows(&scratch, &built.out, Split::Train).len()), [2, 1]);
    build("--structure dependency").fails_with("holds plain text");
}

#[test]
fn babylms_folder_has_its_splits_and_may_start_with_a_stage_direction() {
    let scratch = Scratch::new();
    for (split, text) in
        [("train", "(Music)\nIt rains.\nIt pours.\n"), ("dev", "(Laughter)\nSun.\n"), ("test", "Snow.\n")]
    {
        scratch.write(&format!("t/a.{split}"), text);
    }
    scratch.run("pipeline preprocess t --structure none --tokenizer bpe:257 --out d").ok();
    assert_eq!([Split::Train, Split::Dev, Split::Test].map(|split| rows(&scratch, "d", split).len()), [3, 2, 1]);
}

#[test]
fn words_alone_need_no_tree() {
    let scratch = Scratch::new();
    let sentence =
        |head: &str| ["1\tHi", "2\tthere"].map(|word| format!("{word}\t_\t_\t_\t_\t{head}\t_\t_\t_\n")).concat() + "\n";
    scratch.write("t/train.conllu", sentence("_") + &sentence("0"));
    scratch.run("pipeline preprocess t --structure none --tokenizer bpe:257 --out d").ok();
    assert_eq!(
        Vec::from_iter(rows(&scratch, "d", Split::Train).iter().map(|row| row.words.join(" "))),
        ["Hi there"; 2]
    );
    assert_eq!(scratch.run("pipeline convert t/train.conllu --structure none").ok().out, "Hi there\nHi there");
    scratch.run("pipeline preprocess t --structure dependency --tokenizer bpe:257 --out e").fails_with("HEAD is");
}

#[test]
fn limits_wrong_kinds_of_file_and_a_full_disk_are_named() {
    let scratch = Scratch::new();
    let utf32 = Vec::from_iter(format!("\u{feff}{}", conllu(&["a"])).chars().flat_map(|c| u32::from(c).to_le_bytes()));
    for (bytes, message) in [
        (
            conllu(&["a", &"b".repeat(10_001)]).into_bytes(),
            "train.conllu:2: a word has 10001 characters, and the limit is 10000",
        ),
        (conllu(&["a"; 5001]).into_bytes(), "train.conllu:1: the sentence has over 5000 words"),
        (utf32, "If this is UTF-32, save it as UTF-8"),
        (b"\x1f\x8b\x08\x00\x00".to_vec(), "If the file is compressed, unpack it"),
    ] {
        scratch.write("t/train.conllu", bytes);
        scratch
            .run("pipeline preprocess t --structure dependency --tokenizer bpe:260 --max-words 65000 --out d")
            .fails_with(message);
    }
    scratch.write("t/train.conllu", conllu(&["a", "b"]));
    let command = "pipeline preprocess t --structure dependency --tokenizer bpe:257 --out all/d";
    scratch.run_after("trap '' XFSZ; ulimit -f 1", command).fails_with("cannot write in all/");
    assert_eq!(scratch.contents("all"), []);
}
