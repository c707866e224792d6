use serde_json::json;

use crate::{
    evaluate::{suite, with_uniform_model},
    evaluation,
    make::make,
    support::Scratch,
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
    for part in ["m, pretrained", "Pairs, en_evalset", "100.0 [100.0, 100.0]", "2 &#60;verb&#62;", "dev words ("] {
        assert!(page.contains(part), "{part}");
    }
    assert!(!["<b>", "<own>", "NaN", "no run"].iter().any(|text| page.contains(text)));
    scratch.write("latin.csv", b"good,bad\ncaf\xe9,caf\xe9s\n");
    make(&scratch, &["evaluate", "MODEL=m", "PAIRS=latin.csv", "ENCODING=latin1"]).ok();
    make(&scratch, &["evaluate", "MODEL=m", "LANGUAGE=english"]).fails_with("a code such as");
    make(&scratch, &["evaluate"]).fails_with("Name what to score");
}
