use serde_json::json;

use crate::{
    column,
    evaluate::{suite, with_uniform_model},
    evaluation,
    make::make,
    numbers,
    support::{Scratch, conllu},
};

/// The uniform model prefers the shorter sentence.
fn with_pairs() -> Scratch {
    let scratch = with_uniform_model();
    let line = |paradigm: &str, term: &str, good: &str| {
        json!({"sentence_good": good, "sentence_bad": "b bb", "UID": paradigm, "linguistics_term": term}).to_string()
            + "\r\n"
    };
    scratch
        .write("blimp/one.jsonl", ["a", "a a", "aaaaa", "a aa"].map(|good| line("one", "s-selection", good)).concat());
    scratch.write("blimp/two.jsonl", line("two", "argument_structure", "a") + &line("three", "binding", "aaaaaa"));
    scratch.write("blimp/LICENSE.txt", "free");
    scratch.write("clams/de_evalset/simple_agrmt.txt", "True\taa\nFalse\tbbb\nFalse\tb\n");
    scratch.write("clams/en_evalset/simple_npi_anim.txt", "True\taa\nFalse\tbbb\n".repeat(2));
    scratch.write("<own>.csv", "\u{feff}bad;Good;Paradigm\nbbb;a;<b>\n");
    scratch
}

#[test]
fn accuracy_is_the_mean_over_paradigms_and_a_tie_is_wrong() {
    let scratch = with_pairs();
    let pairs = &evaluation(&scratch, "m --pairs blimp/ --pairs clams --pairs <own>.csv")["pairs"];
    assert_eq!(pairs["blimp"]["paradigms"]["one"], json!({"accuracy": 50.0, "pairs": 4, "ties": 1}));
    assert_eq!(pairs["blimp"]["phenomena"]["argument_structure"], json!({"accuracy": 75.0, "pairs": 5, "ties": 1}));
    assert_eq!(
        ["blimp", "de_evalset", "en_evalset", "<own>"].map(|set| pairs[set]["accuracy"].as_f64().unwrap()),
        [50.0, 50.0, 100.0, 100.0]
    );
    assert_eq!(evaluation(&scratch, "m --pairs blimp --sample 3")["pairs"]["blimp"]["pairs"], 3);

    for (file, text, message) in [
        ("a.txt", "True\ta\nTrue\tb\nFalse\tc", "a.txt:1: no False line"),
        ("a.txt", "good\tbad", "a.txt:1: CLAMS has"),
        ("a.jsonl", "\n{\"sentence_good\": \"a\"}", "a.jsonl:2"),
        ("a.tsv", "good\tbad\na\t", "a.tsv:2: a sentence is empty"),
        ("a.tsv", "right\tbad\na\tb", "no column good"),
    ] {
        scratch.write(file, text);
        scratch.run(&format!("trainer evaluate m --pairs {file}")).fails_with(message);
    }
}

#[test]
fn make_puts_a_pretrained_model_in_the_report_and_skips_other_languages() {
    let scratch = with_pairs();
    ["m/run.json", "m/splitting.json"].iter().for_each(|file| std::fs::remove_file(scratch.path(file)).unwrap());
    for (name, language) in [("number_x", "en"), ("kongruenz", "deu")] {
        let mut suite = suite(name, &["(2;%a%) < (2;%b%)"], &[[["x", "a"], ["x", "bb"]]]);
        (suite["meta"]["language"], suite["region_meta"]) = (language.into(), json!({"2": "<verb>"}));
        scratch.write(&format!("data/raw/syntaxgym/{name}.json"), suite.to_string());
    }
    let done = make(&scratch, &["evaluate", "MODEL=m", "PAIRS=clams", "LANGUAGE=en", "CORPUS=t"]).ok();
    assert!(
        done.err.contains("Skipping kongruenz, de_evalset: the language is de") && !done.out.contains("de_evalset"),
        "{done:?}"
    );
    make(&scratch, &["evaluate", "MODEL=m", "PAIRS=<own>.csv", "LANGUAGE=en"]).ok();
    let page = scratch.read(&make(&scratch, &["report"]).ok().out);
    for part in ["m, pretrained", "Pairs, en_evalset", "chance 50.0", "2 &#60;verb&#62;", "dev words ("] {
        assert!(page.contains(part), "{part}");
    }
    assert!(!["<b>", "<own>", "NaN", "no run"].iter().any(|text| page.contains(text)));
    scratch.write("latin.csv", b"good,bad\ncaf\xe9,caf\xe9s\n");
    make(&scratch, &["evaluate", "MODEL=m", "PAIRS=latin.csv", "ENCODING=latin1"]).ok();
    make(&scratch, &["evaluate", "MODEL=m", "LANGUAGE=english"]).fails_with("a code such as");
    make(&scratch, &["evaluate"]).fails_with("Name what to score");
}

#[test]
fn published_sets_are_read_as_they_come() {
    let scratch = with_uniform_model();
    let line = |fields: serde_json::Value| fields.to_string() + "\n";
    let of_zhoblimp =
        |paradigm| line(json!({"sentence_good": "a", "sentence_bad": "bb", "UID": paradigm, "phenomenon": "BA"}));
    scratch.write("zho/a.jsonl", ["one", "two"].map(of_zhoblimp).concat());
    scratch.write("zho/about.json", "{}");
    scratch.write("renamed/a.json", of_zhoblimp("one"));
    let of_jblimp =
        json!({"ID": 0, "good_sentence": "a", "bad_sentence": "bb", "phenomenon": "binding", "paradigm": "anaphor"});
    scratch.write("j.jsonl", line(of_jblimp));
    for (file, cells) in [("transitive", "a;bb"), ("ditransitive", "aaa;bb")] {
        scratch.write(
            &format!("tur/{file}.csv"),
            format!("good_sentence;bad_sentence;good_cue;phenomenon\n{cells};a;arguments \n"),
        );
    }
    scratch
        .write("ru/x.csv", "id,source_sentence,target_sentence,phenomenon,PID\n7,\"a, a\",bbbbbbbb,Aspect,duration\n");
    scratch.write("multi/deu/data.tsv", "sen\twrong_sen\tphenomenon\n\"\"\"a\"\"\"\tbbbbbb\tSV-#\n");
    let sets = evaluation(
        &scratch,
        "m --pairs zho --pairs renamed --pairs j.jsonl --pairs tur --pairs ru --pairs multi",
    )["pairs"]
        .take();
    let names =
        |set: &str, level: &str| Vec::from_iter(sets[set][level].as_object().unwrap().keys().cloned()).join(" ");
    for (set, phenomena, paradigms, accuracy) in [
        ("zho", "BA", "one two", 100.0),
        ("renamed", "BA", "one", 100.0),
        ("j", "binding", "anaphor", 100.0),
        ("tur", "arguments", "ditransitive transitive", 50.0),
        ("ru", "Aspect", "duration", 100.0),
        ("deu", "SV-#", "SV-#", 100.0),
    ] {
        assert_eq!([names(set, "phenomena"), names(set, "paradigms")], [phenomena, paradigms]);
        assert_eq!(sets[set]["accuracy"], accuracy, "{set}");
    }

    let pair = |paradigm| format!("{{\"good\": \"a\", \"bad\": \"bb\", \"paradigm\": {paradigm}}}\n");
    scratch.write("mixed/a.jsonl", pair(1));
    scratch.write("mixed/b.json", pair(2));
    scratch.write("mixed/about.json", "{\"name\": \"mine\"}");
    scratch.write(
        "uid.csv",
        "sentence_good,sentence_bad,UID,linguistics_term\na,bb,x,é\n,,,\na,bb,x,e\u{301}\na,bb,y,é\n",
    );
    scratch.write("lines.csv", "id,good,bad\n1,\"It rained.\nThen, at last, it stopped.\",\"a\nb\"\n");
    let found = scratch.run("trainer evaluate m --json --pairs mixed --pairs uid.csv --pairs lines.csv").ok().out;
    let found: serde_json::Value = serde_json::from_str(&found).unwrap();
    let paradigms = |set: &str| {
        Vec::from_iter(found["pairs"][set]["paradigms"].as_object().unwrap().keys())
            .into_iter()
            .cloned()
            .collect::<String>()
    };
    assert_eq!(["mixed", "uid", "lines"].map(paradigms), ["12", "xy", "lines"]);
    scratch.run("trainer suites --pairs uid.csv --bad-column othr").fails_with("no file of pairs has the column othr");

    scratch.write("own.tsv", "Right\tWrong\na\tbb\n");
    scratch.run("trainer suites --pairs own.tsv --pairs j.jsonl --good-column right --bad-column wrong").ok();
    scratch.run("trainer suites --pairs own.tsv").fails_with("--good-column");
    make(&scratch, &["evaluate", "MODEL=m", "PAIRS=own.tsv"]).fails_with("with GOOD_COLUMN");
    for columns in
        [&["GOOD_COLUMN=Right", "BAD_COLUMN=Wrong"][..], &["EVALUATE_FLAGS=--good-column Right --bad-column=Wrong"]]
    {
        let done = make(&scratch, &[&["evaluate", "MODEL=m", "PAIRS=own.tsv"], columns].concat()).ok();
        assert!(done.out.contains("100.0%"), "{done:?}");
    }
}

#[test]
fn a_japanese_model_finds_the_words_of_its_pairs_even_from_the_first_release() {
    let scratch = Scratch::new();
    scratch.write("t/ja_own-ud-train.conllu", conllu(&["猫", "が", "窓辺", "で", "寝る", "。"]).repeat(4));
    scratch.run("pipeline preprocess t --structure dependency --tokenizer bpe:270 --out d").ok();
    scratch.run("trainer train tpt --data d --steps 1 --out m").ok();
    scratch.write("typed.csv", "good,bad\n猫が窓辺で寝る。,窓辺が猫で寝る。\n");
    scratch.write("split.csv", "good,bad\n猫 が 窓辺 で 寝る 。,窓辺 が 猫 で 寝る 。\n");
    let bits = |set: &str, out: &str| {
        evaluation(&scratch, &format!("m --pairs {set}.csv --out {out}"));
        numbers(column(&scratch, out, "pairs.parquet", "good_surprisal"))[0]
    };
    let expected = bits("split", "a");
    assert!((bits("typed", "b") - expected).abs() < 1e-4);
    for folder in ["d", "m"] {
        let (file, mut rules) = (format!("{folder}/splitting.json"), scratch.json("m/splitting.json"));
        rules.as_object_mut().unwrap().remove("lexicon").unwrap();
        scratch.write(&file, rules.to_string());
        std::fs::remove_file(scratch.path(folder).join("checksums.json")).unwrap();
    }
    assert!((bits("typed", "c") - expected).abs() < 1e-4);
}
