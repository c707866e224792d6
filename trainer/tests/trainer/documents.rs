use std::f64::consts::LN_2;

use serde_json::Value;

use crate::{assert_same_steps, column, evaluation, numbers, support::Scratch, training_lines, with_dataset};

/// The treebank `t` with so many sentences in each document, as the dataset `name`.
fn in_documents_of(scratch: &Scratch, sentences: usize, name: &str) {
    for split in ["train", "dev"] {
        let text = scratch.read(&format!("t/{split}.conllu"));
        let block = |(at, block): (usize, &str)| {
            let words: String = block.split_inclusive('\n').filter(|line| !line.starts_with('#')).collect();
            if at % sentences == 0 { format!("# newdoc id = {split}{at}\n{words}") } else { words }
        };
        scratch.write(
            &format!("{name}-trees/{split}.conllu"),
            text.split_inclusive("\n\n").enumerate().map(block).collect::<String>(),
        );
    }
    scratch.run(&format!("pipeline preprocess {name}-trees --structure dependency --tokenizer d --out {name}")).ok();
}

#[test]
fn documents_of_one_sentence_give_the_sentences_losses_and_longer_ones_are_cut_between_sentences() {
    let scratch = with_dataset();
    in_documents_of(&scratch, 1, "one");
    in_documents_of(&scratch, 4, "four");
    let train = |run: &str, flags: &str| {
        scratch.run(&format!("trainer train tpt --out {run} --steps 3 --dropout 0 {flags}")).ok();
        (
            training_lines(&scratch, run),
            scratch.json(&format!("{run}/run.json"))["finished"]["longest_context"].as_u64().unwrap(),
        )
    };
    let (alone, longest_sentence) = train("alone", "--data one");
    assert_same_steps(&train("ones", "--data one --context document").0, &alone);
    let (together, longest) = train("fours", "--data four --context document");
    assert!(together[0]["tokens"] == alone[0]["tokens"] && together[0]["next_word_loss"] != alone[0]["next_word_loss"]);
    assert_same_steps(
        &train("split", "--data four --context document --micro-batch-tokens 40 --cuda-graphs").0,
        &together,
    );
    let (cut, shorter) = train("cut", &format!("--data four --context document --context-tokens {}", longest - 1));
    assert!(longest_sentence < shorter && shorter < longest && cut[0]["tokens"] == alone[0]["tokens"]);
    scratch
        .run("trainer train tpt --data four --out x --context document --context-tokens 2000")
        .fails_with("at most 1024");
}

#[test]
fn evaluation_reads_documents_as_training_and_surprisal_do() {
    let scratch = with_dataset();
    in_documents_of(&scratch, 4, "four");
    scratch.run("trainer train tpt --data four --out r --epochs 4 --warmup 0 --context document").ok();
    let result = evaluation(&scratch, "r");
    let dev: Value = serde_json::from_str(scratch.read("r/metrics.jsonl").lines().last().unwrap()).unwrap();
    assert!((result["attention_loss"].as_f64().unwrap() - dev["dev_attention_loss"].as_f64().unwrap()).abs() < 1e-4);
    let alone = evaluation(&scratch, "r --context sentence --out alone");
    assert!(
        result["context_tokens"] == 512
            && alone["words_hash"] == result["words_hash"]
            && alone["perplexity"] != result["perplexity"]
    );

    let words = scratch.run("pipeline convert t/dev.conllu --structure none").ok().out;
    scratch.write(
        "lines.txt",
        Vec::from_iter(Vec::from_iter(words.lines()).chunks(4).map(|lines| lines.join("\n"))).join("\n\n"),
    );
    let table = scratch.run("trainer surprisal r lines.txt --pre-split --context document").ok().out;
    let expected = numbers(table.lines().skip(1).map(|line| line.split('\t').nth(3).unwrap().to_owned()).collect());
    let found = numbers(column(&scratch, "r", "words.parquet", "surprisal"));
    assert!(
        found.len() == expected.len()
            && found.iter().zip(&expected).all(|(found, expected)| (found - expected).abs() * LN_2 < 1e-3)
    );

    // A sampled sentence keeps the sentences before it.
    assert_eq!(evaluation(&scratch, "r --sample 3 --out sample")["sentences"], 3);
    let sampled = numbers(column(&scratch, "sample", "words.parquet", "surprisal"));
    assert!(sampled.iter().all(|bits| found.iter().any(|whole| (whole - bits).abs() < 1e-4)));
}
