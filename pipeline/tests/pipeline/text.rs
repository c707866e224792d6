use espalier_corpus::dataset::Split;
use polars::prelude::*;

use crate::{rows, support::Scratch};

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
