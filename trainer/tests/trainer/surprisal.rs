use std::process::Stdio;

use parquet::file::reader::SerializedFileReader;

use crate::{evaluate::with_uniform_model, support::Scratch, with_both_datasets, with_dataset};

fn rows(scratch: &Scratch, arguments: &str) -> Vec<Vec<String>> {
    let out = scratch.run(&format!("trainer surprisal {arguments}")).ok().out;
    out.lines().map(|line| line.split('\t').map(str::to_owned).collect()).collect()
}

fn cells(rows: &[Vec<String>], name: &str) -> Vec<String> {
    let column = rows[0].iter().position(|heading| heading == name).unwrap();
    rows[1..].iter().map(|row| row[column].clone()).collect()
}

#[track_caller]
fn assert_close(found: &[String], expected: &[String]) {
    let gap = |(a, b): (&String, &String)| (a.parse::<f64>().unwrap() - b.parse::<f64>().unwrap()).abs();
    assert!(
        found.len() == expected.len() && found.iter().zip(expected).all(|pair| gap(pair) < 1e-3),
        "{found:?} for {expected:?}"
    );
}

fn with_model() -> Scratch {
    let scratch = with_dataset();
    scratch.run("trainer train tpt --data d --steps 3 --warmup 0 --out m").ok();
    scratch
}

#[test]
fn each_typed_word_has_one_row_with_the_sum_of_its_subwords() {
    let scratch = with_uniform_model();
    scratch.write("a.txt", "\u{feff}We  don't.\r\n\r\n\" NA =1+1 -LRB- -5\r\n");
    let table = rows(&scratch, "m a.txt");
    assert_eq!(table[0], ["sentence_id", "token_id", "token", "surprisal", "pieces", "unknown"]);
    // ` do`, ` n't` and ` .` are 9 bytes, of 8.0056 bits each.
    assert_eq!(table[1..3], [["1", "1", "We", "16.0112", "2", "false"], ["1", "2", "don't.", "72.0506", "9", "false"]]);
    assert_eq!(cells(&table, "token")[2..], ["\"", "NA", "=1+1", "-LRB-", "-5"]);
    assert_eq!((&table[3][0][..], &rows(&scratch, "m a.txt --pre-split")[2][4][..]), ("3", "7"));

    let sheet = scratch.run("trainer surprisal m a.txt --spreadsheet").ok().out;
    assert!(
        ["\u{feff}sentence_id,", ",\"\"\"\",", ",'=1+1,", ",'-LRB-,", ",-5,"].iter().all(|part| sheet.contains(part)),
        "{sheet}"
    );
    scratch.run("trainer surprisal m a.txt --out a.parquet").ok();
    let stored = SerializedFileReader::try_from(scratch.path("a.parquet").as_path())
        .unwrap()
        .into_iter()
        .nth(3)
        .unwrap()
        .unwrap();
    assert!(
        stored.to_string().starts_with("{sentence_id: 3, token_id: 2, token: \"NA\", surprisal: 24.01"),
        "{stored}"
    );

    let mut closed =
        scratch.command("trainer surprisal m a.txt").stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    drop(closed.stdout.take());
    assert!(closed.wait().unwrap().success());
    assert_eq!(rows(&scratch, "m").len(), 1);
}

#[test]
fn a_long_text_is_never_cut_and_a_document_carries_its_context() {
    let scratch = with_model();
    scratch.write("long.txt", "the dog qx ".repeat(400));
    let long = scratch.run("trainer surprisal m long.txt").ok();
    assert!(
        long.out.lines().count() == 1201 && long.err.contains("up to 1024 tokens, longer than any"),
        "{}",
        long.err
    );

    scratch.write("a.txt", "the dog\nthe dog\n\nthe dog\n");
    let [alone, carried] = ["sentence", "document"]
        .map(|context| cells(&rows(&scratch, &format!("m a.txt --context {context}")), "surprisal"));
    assert!(alone[..2] == alone[2..4] && carried[2..4] != alone[2..4]);
    assert_close(&[&carried[..2], &carried[4..]].concat(), &alone[..4]);
}

#[test]
fn a_table_comes_back_in_its_order_with_the_surprisals_of_its_texts() {
    let scratch = with_model();
    scratch.write("a.txt", "the dog runs.\nNA \"\n");
    // Two participants, in no order, with sentence 10 after sentence 9.
    let table = "who\ts\tat\tword\np1\t10\t2\t\"\np1\t9\t1\tthe\np2\t9\t3\truns.\np2\t9\t1\tthe\np1\t9\t2\tdog\np2\t10\t1\tNA\n";
    scratch.write("rt.tsv", table);
    for context in ["sentence", "document"] {
        let expected = cells(&rows(&scratch, &format!("m a.txt --context {context}")), "surprisal");
        let found = rows(
            &scratch,
            &format!("m rt.tsv --column word --sentence-column s --position-column at --context {context}"),
        );
        assert_close(&cells(&found, "surprisal"), &[4, 0, 2, 0, 1, 3].map(|word| expected[word].clone()));
        assert_eq!(found.iter().map(|row| row[..4].join("\t") + "\n").collect::<String>(), table);
    }

    scratch.write("items.csv", "id,text\n007,the dog runs.\n2,\n");
    let by_word = cells(&rows(&scratch, "m a.txt"), "surprisal");
    let sum = by_word[..3].iter().map(|bits| bits.parse::<f64>().unwrap()).sum::<f64>();
    let items = rows(&scratch, "m items.csv --column text --format tsv --prefix m_");
    assert_close(&cells(&items[..2], "m_surprisal"), &[sum.to_string()]);
    assert_eq!((&items[1][0][..], items.len()), ("007", 3));
    assert_close(
        &cells(&rows(&scratch, "m items.csv --column text --format tsv --by-word")[..4], "surprisal"),
        &by_word[..3],
    );

    scratch.write("scored.csv", "text,surprisal\na b,1\n");
    scratch.write("ja.txt", "猫 が 寝 て いる 。\n犬 も 寝る 。\n猫が窓辺で寝ている。\n");
    scratch.write("mixed.csv", "story,word\n1,She\n1,left\n1,New York\n");
    scratch.write("twice.csv", "who,text\n1,a b\n2,a b\n");
    scratch.write("filtered.csv", "s;at;word\n1;1;a\n1;2;b\n2;2;c\n4;1;d\n;;\n");
    let filtered =
        scratch.run("trainer surprisal m filtered.csv --column word --sentence-column s --position-column at").ok();
    assert!(
        filtered.err.contains("1 time(s), first before filtered.csv:4") && filtered.out.ends_with("\n;;;;;"),
        "{filtered:?}"
    );
    for (arguments, message) in [
        ("rt.tsv", "--column"),
        ("rt.tsv --column Word", "names: who, s, at, word"),
        ("rt.tsv --column word", "nothing says which words make a sentence"),
        ("rt.tsv --column word --sentence-column s", "--position-column"),
        ("rt.tsv --column word --position-column at", "rt.tsv:5 has \"the\" and rt.tsv:7 has \"NA\""),
        ("rt.tsv --column word --position-column who", "rt.tsv:2: the position"),
        ("scored.csv --column text", "--prefix"),
        ("a.txt --out ./a.txt", "is the input"),
        ("ja.txt", "--pre-split"),
        ("mixed.csv --column word --document-column story", "most cells are one word"),
        ("twice.csv --column text --context document", "sentences repeat"),
        ("a.txt --out a.xlsx", "not be a .xlsx"),
    ] {
        assert!(scratch.run(&format!("trainer surprisal m {arguments}")).fails_with(message).out.is_empty());
    }
}

#[test]
fn an_rnng_gives_what_its_perplexity_counts_and_marks_unknown_words() {
    let scratch = with_both_datasets();
    scratch.run("trainer train rnng --data c --steps 3 --out r").ok();
    scratch.run("trainer evaluate r --beam 8").ok();
    scratch.write("dev.txt", scratch.run("pipeline convert t/dev.conllu --structure none").ok().out);
    let table = rows(&scratch, "r dev.txt --beam 8");
    assert_close(&cells(&table, "surprisal"), &crate::column(&scratch, "r", "words.parquet", "surprisal"));

    scratch.write("a.txt", "the zebu.");
    let odd = scratch.run("trainer surprisal r a.txt --beam 8").ok();
    assert!(odd.out.ends_with("\t2\ttrue") && odd.err.contains("50.0% of the words are unknown"), "{odd:?}");
    scratch.run("trainer surprisal r a.txt --corrected").fails_with("byte-level");
    scratch.run("trainer surprisal r a.txt --context document").fails_with("each sentence alone");
}

#[test]
#[ignore = "needs the reference folder and GPT-2"]
fn gpt2s_equal_the_expected_ones_with_and_without_the_correction() {
    let scratch = Scratch::with_reference();
    let expected: Vec<Vec<String>> = scratch
        .read("expected/gpt2/surprisals.tsv")
        .lines()
        .map(|line| line.split('\t').map(str::to_owned).collect())
        .collect();
    for (flags, column) in [
        ("", "surprisal"),
        ("--corrected", "surprisal_corrected"),
        ("--corrected --micro-batch-tokens 1", "surprisal_corrected"),
    ] {
        let found = rows(&scratch, &format!("gpt2 expected/gpt2/sentences.txt {flags}"));
        assert!(found.iter().map(|row| &row[..3]).eq(expected.iter().map(|row| &row[..3])));
        assert_close(&cells(&found, "surprisal"), &cells(&expected, column));
    }
}

#[test]
fn regions_are_never_scored_as_sentences_unasked() {
    let scratch = with_model();
    let table = "item,condition,region_number,content\n1,a,1,The old dog\n1,a,2,that we saw\n1,a,3,ran.\n1,b,1,A cat\n1,b,2,ran off.\n";
    scratch.write("items.csv", table);
    scratch.write("small.csv", table.to_lowercase().replace('.', ""));
    scratch.write("unnamed.csv", table.replace("region_number", "n"));
    for file in ["items.csv", "small.csv", "unnamed.csv"] {
        scratch
            .run(&format!("trainer surprisal m {file} --column content"))
            .fails_with(&format!("{file}:2: the rows look like regions"));
    }
    for rows in
        ["1,1,The dog\n2,1,A cat\n1,2,fell down.\n2,2,fell down.\n", "1,1,The dog\n1,2,fell down.\n2,1,We all left.\n"]
    {
        scratch.write("more.csv", format!("item,region,content\n{rows}"));
        scratch.run("trainer surprisal m more.csv --column content").fails_with("the rows look like regions");
    }
    scratch.write("a.txt", "The old dog that we saw ran.\nA cat ran off.\n");
    let by_region = "--sentence-column item,condition --position-column region_number --by-word --format tsv";
    let found = rows(&scratch, &format!("m items.csv --column content {by_region}"));
    assert_close(&cells(&found, "surprisal"), &cells(&rows(&scratch, "m a.txt"), "surprisal"));

    scratch.run("trainer surprisal m items.csv --column content --rows sentences").ok();
    for sentences in ["1,the dog ran\n2,a cat sat\n3,we left\n", "1,The dog ran\n2,A cat sat\n3,We left\n"] {
        scratch.write("whole.csv", format!("item,text\n{sentences}"));
        scratch.run("trainer surprisal m whole.csv --column text").ok();
    }
}

#[test]
fn missing_first_words_get_a_warning_or_come_from_the_whole_text() {
    let scratch = with_model();
    scratch.write("a.txt", "The cat ran.\n");
    scratch.write("rt.tsv", "item\tpos\tword\ttext\n1\t3\tran\tThe cat ran.\n1\t2\tcat\tThe cat ran.\n");
    let command = "m rt.tsv --column word --sentence-column item --position-column pos";
    let bare = scratch.run(&format!("trainer surprisal {command}")).ok();
    assert!(bare.err.contains("no position in rt.tsv is below 2") && bare.err.contains("--text-column"), "{bare:?}");
    let expected = cells(&rows(&scratch, "m a.txt"), "surprisal");
    let found = cells(&rows(&scratch, &format!("{command} --text-column text")), "surprisal");
    assert_close(&found, &[expected[2].clone(), expected[1].clone()]);
    scratch.write("rt.tsv", scratch.read("rt.tsv").replace("\tran\t", "\tsat\t"));
    scratch
        .run(&format!("trainer surprisal {command} --text-column text"))
        .fails_with("rt.tsv:2: the column text does not have \"sat\"");
}

#[test]
fn a_combining_accent_costs_what_the_composed_letter_does_and_is_printed_as_typed() {
    let scratch = with_uniform_model();
    scratch.write("a.txt", "caf\u{e9}\ncafe\u{301}\n");
    let check = |flags: &str| {
        let table = rows(&scratch, &format!("m a.txt {flags}"));
        assert_eq!([cells(&table, "token"), cells(&table, "pieces")], [["caf\u{e9}", "cafe\u{301}"], ["5", "5"]]);
    };
    ["", "--pre-split"].into_iter().for_each(check);
    ["m/run.json", "m/splitting.json"].iter().for_each(|file| std::fs::remove_file(scratch.path(file)).unwrap());
    check("");
}

#[test]
fn an_input_of_several_portions_gives_one_table_or_none() {
    let scratch = with_model();
    let text = "the dog runs\n\na cat\n".repeat(12_000);
    scratch.write("a.txt", &text);
    let table = rows(&scratch, "m a.txt");
    assert_eq!((table.len(), &table[60_000][..3]), (60_001, &["36000", "2", "cat"].map(str::to_owned)[..]));
    assert_close(&cells(&table, "surprisal")[59_995..], &cells(&table, "surprisal")[..5]);
    scratch.run("trainer surprisal m a.txt --out a.parquet").ok();
    assert_eq!(
        SerializedFileReader::try_from(scratch.path("a.parquet").as_path()).unwrap().into_iter().count(),
        60_000
    );
    scratch.write("a.txt", [text.as_bytes(), b"caf\xe9"].concat());
    assert!(scratch.run("trainer surprisal m a.txt").fails_with("a.txt:36001").out.is_empty());
}
