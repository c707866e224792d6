use serde_json::Value;

use crate::{evaluation, support::Scratch, with_dataset};

fn probed(scratch: &Scratch, arguments: &str) -> Value {
    serde_json::from_str(&scratch.run(&format!("trainer probe --json {arguments}")).ok().out).unwrap()
}

#[test]
fn the_planted_head_stands_out_with_the_loss_that_evaluation_measures_and_is_drawn() {
    let scratch = with_dataset();
    scratch.run("trainer train tpt --data d --out o/runs/r --steps 25 --warmup 0 --lambda 5 --layers 2 --heads 1").ok();
    let probe = probed(&scratch, "o/runs/r --micro-batch-tokens 40");
    let heads = probe["heads"].as_array().unwrap();
    let best = heads.iter().min_by(|a, b| a["kl"].as_f64().partial_cmp(&b["kl"].as_f64()).unwrap()).unwrap();
    assert!(heads.len() == 16 && best["layer"] == 2 && best["head"] == 1 && best["planted"] == true, "{probe}");
    let (kl, loss) =
        (best["kl"].as_f64().unwrap(), evaluation(&scratch, "o/runs/r")["attention_loss"].as_f64().unwrap());
    assert!((kl - loss).abs() < 1e-4, "{kl} for {loss}");
    assert!(heads.iter().filter(|head| head["nearest"].as_f64() >= best["nearest"].as_f64()).count() == 1, "{probe}");
    let page = scratch.read(&scratch.run("pipeline report o").ok().out);
    assert!(page.contains(&format!("layer 2, head 1: {kl:.2}")) && page.matches("Map of heads").count() == 2);
}

#[test]
fn the_previous_word_baseline_of_a_worked_example() {
    let scratch = Scratch::new();
    // `c` hangs off `a`, `d` off `c`, and `e` off `a`. So of these three, only `d` has its nearest word just before it.
    let heads = [("a", 0), ("b", 1), ("c", 1), ("d", 3), ("e", 1)];
    let line = |(id, (word, head)): (usize, (&str, u8))| format!("{id}\t{word}\t_\tX\t_\t_\t{head}\tdep\t_\t_\n");
    scratch.write("t/train.conllu", (1..).zip(heads).map(line).collect::<String>());
    scratch.run("pipeline preprocess t --structure dependency --tokenizer bpe:257 --out d").ok();
    scratch.run("pipeline preprocess t --structure none --tokenizer bpe:257 --out words").ok();
    scratch.run("trainer train tpt --data d --out r --steps 1").ok();
    let probe = probed(&scratch, "r --split train");
    assert!(probe["words"] == 3 && (probe["previous_word_nearest"].as_f64().unwrap() - 100.0 / 3.0).abs() < 1e-9);
    assert_eq!(scratch.run("trainer probe r --split train").ok().out.lines().count(), 17);
    scratch.run("trainer probe r --data words --split train").fails_with("has no trees");
}
