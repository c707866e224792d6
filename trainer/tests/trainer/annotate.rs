//! From raw text to trees.

use std::fs;

use libc::SIGKILL;
use serde_json::json;

use crate::{
    background::Background,
    driver::espalier,
    parser::{TRAIN, with_treebank, words},
    support::{Outcome, Scratch},
};

/// Has the parser `r`, and in `long.jsonl` the text of three shards. Long words are the cheapest way to fill them.
pub fn with_parser() -> Scratch {
    let scratch = with_treebank();
    scratch.run(&format!("{TRAIN} --steps 2 --out r")).ok();
    let record = |number| format!("{}\n", json!({"text": format!("The dog {number} sees {}.", "a".repeat(1500))}));
    scratch.write("long.jsonl", String::from_iter((0..400).map(record)));
    scratch
}

/// The paragraphs, from the tokens and their notes on spaces alone.
fn rebuilt(conllu: &str) -> Vec<String> {
    let (mut paragraphs, mut covered) = (Vec::<String>::new(), 0);
    for line in conllu.lines() {
        paragraphs.extend((line == "# newpar").then(String::new));
        let [id, form, .., notes] = Vec::from_iter(line.split('\t'))[..] else {
            covered = 0;
            continue;
        };
        let last = id.rsplit('-').next().unwrap().parse().unwrap();
        if last > covered {
            let spaces = notes.strip_prefix("SpacesAfter=").unwrap_or(if notes == "SpaceAfter=No" { "" } else { " " });
            *paragraphs.last_mut().unwrap() += &(form.to_owned() + &spaces.replace(r"\s", " ").replace(r"\t", "\t"));
            covered = last;
        }
    }
    paragraphs.iter().map(|text| text.trim_end().to_owned()).collect()
}

#[test]
fn awkward_text_can_be_rebuilt_from_trees_that_read_back() {
    let scratch = with_parser();
    let long = "dog sees ".repeat(300);
    let paragraphs = [
        "# sent_id = 1\t(a)\t_  | 2 |",
        "See 1\\/2 http://x.y/a?b=(c) 👩\u{200d}👧 \u{200b} [CLS] 猫が寝る。",
        long.trim_end(),
    ];
    scratch.write("odd.txt", paragraphs.join("\r\n"));
    let printed = espalier(&scratch, "annotate r odd.txt --layout paragraphs").ok().out;
    assert_eq!(rebuilt(&printed), paragraphs);
    let mut piped = scratch.command("trainer annotate r --layout paragraphs");
    let piped = Outcome::of(piped.stdin(fs::File::open(scratch.path("odd.txt")).unwrap())).ok().out;
    assert_eq!(piped.replace("stdin", "odd.txt"), printed);

    scratch.write("saved/train.conllu", &printed);
    let dataset = scratch.run("pipeline preprocess saved --structure dependency --tokenizer bpe:260 --out-in x").ok();
    assert!(dataset.err.contains("those of a parser"), "{dataset:?}");
    scratch.write("odd.ptb", espalier(&scratch, "annotate r odd.txt --layout paragraphs --format brackets").ok().out);
    let in_brackets = scratch.run("pipeline convert odd.ptb --structure none").ok().out;
    assert_eq!(
        Vec::from_iter(in_brackets.split_whitespace()),
        Vec::from_iter(words(&printed).iter().map(|word| word[0]))
    );

    scratch.write("bad.jsonl", "{\"text\": \"Fine.\"}\n{\"body\": 1}\n");
    scratch.run("trainer annotate r bad.jsonl --out c").fails_with("bad.jsonl:2");
    assert!(!scratch.path("c").exists());
    let mut piped = scratch.command("trainer annotate r");
    Outcome::of(piped.stdin(fs::File::open(scratch.path("bad.jsonl")).unwrap())).fails_with("error: stdin.jsonl:2");
    scratch.run("trainer annotate r t/dev.conllu").fails_with("is a treebank");
    scratch.run("trainer annotate bert odd.txt").fails_with("is no parser");
}

#[test]
fn a_kill_and_shares_give_the_same_corpus_and_half_of_one_is_refused() {
    let scratch = with_parser();
    let annotate = |more: &str| scratch.command(&format!("trainer annotate r long.jsonl --out {more}"));
    Outcome::of(&mut annotate("whole")).ok();
    assert_eq!(scratch.contents("whole/train").len(), 2 * 3);
    Background::start(annotate("killed"))
        .until(|| scratch.path("killed/train/000000.conllu").exists())
        .stopped_by(SIGKILL);
    Outcome::of(&mut annotate("killed")).ok();
    Outcome::of(&mut annotate("shared --share 1/2")).ok();
    scratch
        .run("pipeline preprocess shared --structure dependency --tokenizer bpe:260 --out x")
        .fails_with("lacks 4 of its 6 files");
    Outcome::of(&mut annotate("shared --share 0/2")).ok();
    assert!(
        scratch.contents("killed") == scratch.contents("whole")
            && scratch.contents("shared") == scratch.contents("whole")
    );
}

#[test]
fn surprisal_takes_its_words_from_a_parsers_splitter() {
    let scratch = with_treebank();
    // In this treebank `#` ends a word, which no rule of the language model's would guess.
    let sentence = "1\tab#\t_\tX\t_\t_\t0\troot\t_\tSpaceAfter=No\n2\tcd\t_\tX\t_\t_\t1\tdep\t_\t_\n\n";
    scratch.write("odd/train.conllu", sentence.repeat(30));
    scratch.run("pipeline preprocess odd --structure dependency --tokenizer bert --for-parser --out o").ok();
    scratch.run("trainer train parser --data o --steps 1 --out r").ok();
    scratch.run("trainer train tpt --data d --steps 1 --out lm").ok();
    let bits = |text: &str, flags: &str| {
        scratch.write("line.txt", text);
        let table = scratch.run(&format!("trainer surprisal lm line.txt {flags}")).ok().out;
        let mut rows = table.lines().map(|line| Vec::from_iter(line.split('\t')));
        let column = rows.next().unwrap().iter().position(|&name| name == "surprisal").unwrap();
        rows.map(|cells| cells[column].parse::<f64>().unwrap()).sum::<f64>()
    };
    let expected = bits("ab# cd", "--pre-split");
    assert!((bits("ab#cd", "--splitter r") - expected).abs() < 1e-3 && (bits("ab#cd", "") - expected).abs() > 0.01);
}
