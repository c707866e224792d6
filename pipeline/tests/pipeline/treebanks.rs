//! Treebanks as people have them.

use std::{collections::BTreeSet, io::Write, process::Command};

use espalier_formats::dataset::Split;

use crate::{
    rows,
    support::{Outcome, Scratch, conllu, programs},
};

fn preprocess(scratch: &Scratch, rest: &str) -> Outcome {
    scratch.run(&format!("pipeline preprocess t --tokenizer words --structure {rest}"))
}

fn first_words(scratch: &Scratch, dataset: &str, split: Split) -> Vec<String> {
    rows(scratch, dataset, split).into_iter().map(|mut row| row.words.remove(0)).collect()
}

#[test]
fn text_is_read_in_the_encoding_that_is_named_and_in_no_other() {
    let utf16 = |text: &str| text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<u8>>();
    for (bytes, flags, expected) in [
        (b"\n(S (N caf\xe9))".to_vec(), "--encoding latin1", Ok("café")),
        (b"\n(S (N \x94\x4c))".to_vec(), "--encoding Shift_JIS", Ok("猫")),
        (utf16("(S (N é))"), "--encoding utf-16le", Ok("é")),
        (utf16("\u{feff}(S (N \u{fffd}))"), "--encoding latin1", Ok("\u{fffd}")),
        (b"\n(S (N caf\xe9))".to_vec(), "", Err("a.ptb:2: the text is not UTF-8")),
        (b"\n(S (N \x94))".to_vec(), "--encoding shift_jis", Err("a.ptb:2: the text is not Shift_JIS")),
        (
            [utf16("\u{feff}\n(S (N "), vec![0, 0xd8], utf16("))")].concat(),
            "",
            Err("a.ptb:2: the text is not UTF-16LE"),
        ),
        (utf16("(S (N a))"), "", Err("--encoding utf-16le")),
    ] {
        let scratch = Scratch::new();
        scratch.write("t/a.ptb", bytes);
        let outcome = preprocess(&scratch, &format!("none --out d {flags}"));
        match expected {
            Ok(word) => assert_eq!(first_words(&scratch, &outcome.ok().out, Split::Train), [word]),
            Err(cause) => drop(outcome.fails_with(cause)),
        }
    }
}

#[test]
fn the_first_faults_are_shown_and_all_are_recorded() {
    let scratch = Scratch::new();
    scratch.write("t/train.mrg", "(S (V like(d)))\n".repeat(7) + "(())\n(S (N a))\n");
    for outcome in [preprocess(&scratch, "none --out d"), scratch.run("pipeline convert t/train.mrg --structure none")]
    {
        assert_eq!(outcome.fails_with("and 2 more").err.matches("^\n").count(), 5);
    }
    preprocess(&scratch, "none --out d --skip-invalid").ok();
    assert_eq!(scratch.read("d/skipped.tsv").lines().count(), 1 + 8);
    assert_eq!(
        scratch.json("d/manifest.json")["splits"]["train"]["skipped"],
        serde_json::json!({"invalid": 7, "no words": 1})
    );
}

#[test]
fn the_penn_treebank_has_its_usual_splits() {
    for name in ["t/parsed/mrg/wsj/NN/wsj_NN01.mrg", "t/NN/WSJ_NN01.MRG", "t/wsj/NN/a.mrg"] {
        let scratch = Scratch::new();
        for section in ["00", "02", "21", "22", "23", "24"] {
            scratch.write(&name.replace("NN", section), format!("\n( (S (CD {section})))"));
        }
        scratch.write("t/brown/cf/cf01.mrg", "( (S (N brown)))");
        assert!(preprocess(&scratch, "constituency --out d").ok().err.contains("3 other file(s)"));
        assert_eq!(
            [Split::Train, Split::Dev, Split::Test].map(|split| first_words(&scratch, "d", split).join(" ")),
            ["02 21", "22", "23"]
        );
    }
}

#[test]
fn bllip_is_found_and_cleaned_and_other_indices_get_a_warning() {
    for (mark, labels) in [('#', 2), ('@', 201)] {
        let scratch = Scratch::new();
        scratch.write(
            "t/1987/w7_001/w7_001.000",
            (0..200).map(|at| format!("(S1 (S (NP{mark}{at} (N a)) (V b)))\n")).collect::<String>(),
        );
        assert_eq!(preprocess(&scratch, "constituency --out d").ok().err.contains("implausibly many"), labels > 2);
        assert_eq!(scratch.json("d/manifest.json")["labels"].as_array().unwrap().len(), labels);
    }
}

#[test]
fn a_missing_dev_split_is_drawn_alike_for_every_structure_and_is_not_learned_from() {
    let scratch = Scratch::new();
    let sentence = |at: usize| conllu(&[&at.to_string(), &at.to_string()]);
    scratch.write("t/all.conllu", (0..40).map(sentence).collect::<String>());
    assert!(
        preprocess(&scratch, "dependency --out d")
            .ok()
            .err
            .contains("4 of the 40 training sentences become one, drawn by sentence")
    );
    preprocess(&scratch, "flat-x --out e").ok();
    // Pinned, since another draw would change what a dataset of the same name holds.
    assert_eq!(
        [first_words(&scratch, "d", Split::Dev), first_words(&scratch, "e", Split::Dev)],
        [["1", "13", "15", "21"]; 2]
    );
    assert!(
        rows(&scratch, "d", Split::Dev).iter().all(|row| row.tokens.ids[1] == 0)
            && rows(&scratch, "d", Split::Train).len() == 36
    );
    assert!(preprocess(&scratch, "dependency --out d").ok().err.contains("up to date"));

    preprocess(&scratch, "dependency --out whole --dev-sentences 0").ok();
    assert!(
        preprocess(&scratch, "dependency --out whole").ok().err.contains("up to date")
            && !scratch.path("whole/dev").exists()
    );
    preprocess(&scratch, "dependency --out x --dev-sentences 40").fails_with("under the treebank's 40");

    scratch.write(
        "t/all.conllu",
        (0..40).map(|at| ["# newdoc\n", ""][at % 2].to_owned() + &sentence(at)).collect::<String>(),
    );
    assert!(preprocess(&scratch, "dependency --out f").ok().err.contains("by document"));
    let [train, dev] = [Split::Train, Split::Dev]
        .map(|split| rows(&scratch, "f", split).into_iter().map(|row| row.document_id).collect::<BTreeSet<_>>());
    assert!(train.len() == 18 && dev.len() == 2 && train.is_disjoint(&dev));
}

#[test]
fn doubtful_content_gets_a_warning() {
    let scratch = Scratch::new();
    let document = |id: &str, words| format!("# newdoc id = {id}\n") + &conllu(words);
    scratch.write("t/train.conllu", document("x", &["a", "b"]) + &document("y", &["_", "_"]) + &document("x", &["c"]));
    scratch.write("t/train-2.conllu", "\r\n");
    scratch.write("t/test.conllu", conllu(&["a"]) + &conllu(&["a", "b"]));
    let warnings = preprocess(&scratch, "dependency --out d").ok().err;
    for expected in [
        "1 of 2 test sentences also occur in train. The longest, test.conllu:3,",
        "`_` in 1 train",
        "train-2.conllu is empty",
    ] {
        assert!(warnings.contains(expected), "{warnings}");
    }
    assert_eq!(
        rows(&scratch, "d", Split::Train).into_iter().map(|row| row.document_id).collect::<Vec<_>>(),
        ["x", "y", "x#2"]
    );
    scratch.write("t/train.psd", "(S (: ;) (N a))\n(S (N a)\n; (ADVP (R not))\n  (V b))");
    assert!(preprocess(&scratch, "constituency --out c").ok().err.contains("train.psd:2 has a bare `;`"));
}

#[test]
fn files_that_may_be_missed_or_joined_by_mistake_get_a_warning() {
    let scratch = Scratch::new();
    for name in ["a/en-ud-train.conllu", "b/fr-ud-train.conllup", "not-to-release/train.conllu", "test.conllu.txt"] {
        scratch.write(&format!("t/{name}"), conllu(&[name]));
    }
    std::os::unix::fs::symlink("nowhere", scratch.path("t/notes.pdf")).unwrap();
    let warnings = preprocess(&scratch, "dependency --out d").ok().err;
    for expected in ["such as t/test.conllu.txt", "2 UD treebanks, such as en and fr", "notes.pdf leads nowhere"] {
        assert!(warnings.contains(expected), "{warnings}");
    }
    assert_eq!(first_words(&scratch, "d", Split::Train), ["a/en-ud-train.conllu", "b/fr-ud-train.conllup"]);
    scratch.run("pipeline convert /dev/null --structure dependency").fails_with("a pipe or a device");
}

#[test]
fn converted_files_of_the_penn_treebank_keep_their_splits() {
    let scratch = Scratch::new();
    for section in ["02", "22", "23"] {
        scratch.write(&format!("t/wsj_{section}00.mrg.conllu"), conllu(&[section]));
    }
    preprocess(&scratch, "dependency --out d").ok();
    assert_eq!(
        [Split::Train, Split::Dev, Split::Test].map(|split| first_words(&scratch, "d", split)),
        [["02"], ["22"], ["23"]]
    );
}

#[test]
fn huge_input_is_refused_or_skipped_within_a_gigabyte() {
    let nested = |open: &str, depth| format!("{}(N a){}\n(S (N b))\n", open.repeat(depth), ")".repeat(depth));
    let long_sentence = |words| format!("(S{})\n", " a".repeat(words));
    for (name, text, copies, said) in [
        ("a.conllu.gz", "x".repeat(1 << 20), 2000, "a.conllu.gz:1: the line is over 4 MB"),
        ("a.conllu.gz", "1\tx\n".repeat(1 << 18), 2000, "a.conllu.gz:1: the sentence is over 4 MB"),
        ("a.ptb.gz", "(S\n".repeat(1 << 18), 2000, "a.ptb.gz:1: the tree that starts here is over 4 MB"),
        ("a.ptb.gz", long_sentence(1_000_000) + &long_sentence(1), 1, "1 over --max-words"),
        ("a.ptb.gz", nested("(A", 1_000_000), 1, "1 over 65,535 tokens or levels"),
        ("a.ptb.gz", nested("(", 1_000_000), 1, "train          2"),
        ("a.ptb.gz", long_sentence(1000), 150, "150,000"),
    ] {
        let (scratch, mut member) = (Scratch::new(), flate2::write::GzEncoder::new(Vec::new(), Default::default()));
        member.write_all(text.as_bytes()).unwrap();
        scratch.write(name, member.finish().unwrap().repeat(copies));
        let structure = if name.contains("ptb") { "constituency" } else { "dependency" };
        let line = format!(
            "ulimit -v 1000000; exec \"$0\" preprocess --train {name} --structure {structure} --tokenizer words --out d --skip-invalid --threads 2"
        );
        let outcome = Outcome::of(
            Command::new("sh")
                .args(["-c", &line])
                .arg(programs().join("espalier-pipeline"))
                .current_dir(scratch.path("")),
        );
        assert!(outcome.code == Some(said.contains("MB").into()) && outcome.err.contains(said), "{said}: {outcome:?}");
    }
}
