use crate::{
    evaluation,
    support::{Scratch, conllu},
    with_dataset,
};

fn page(scratch: &Scratch) -> String {
    scratch.read(&scratch.run("pipeline report o").ok().out)
}

/// Returns the dev perplexity.
fn add_run(scratch: &Scratch, name: &str, flags: &str) -> f64 {
    scratch.run(&format!("trainer train tpt --steps 2 --batch-size 12 --warmup 0 --out o/runs/{name} {flags}")).ok();
    evaluation(scratch, &format!("o/runs/{name}"))["perplexity"].as_f64().unwrap()
}

#[test]
fn with_no_runs_it_says_what_to_type() {
    assert!(page(&Scratch::new()).contains("make train-tpt"));
}

#[test]
fn seeds_are_averaged_other_words_stand_apart_and_bad_runs_are_named() {
    let scratch = with_dataset();
    let [a, b] = [0, 1].map(|seed| add_run(&scratch, &format!("planted{seed}"), &format!("--data d --seed {seed}")));
    add_run(&scratch, "baseline", "--data d --lambda 0");
    let suite =
        evaluation(&scratch, "o/runs/baseline --syntaxgym s/syntaxgym/number_prep_synthetic.json")["syntaxgym"].take();
    let [score, low, high] =
        [&suite["score"], &suite["interval"][0], &suite["interval"][1]].map(|one| one.as_f64().unwrap());
    scratch.write("own/train.conllu", conllu(&["<script>", "50%_&", "\"x\""]));
    scratch
        .run("pipeline preprocess --train own/train.conllu --dev own/train.conllu --structure dependency --tokenizer bpe:300 --out other")
        .ok();
    add_run(&scratch, "<b>", "--data other");
    add_run(&scratch, "cut", "--data other --seed 2");
    scratch.write("o/runs/cut/metrics.jsonl", "{\"step\": 1, \"next_");
    scratch.write("o/runs/junk/run.json", "{");
    add_run(&scratch, "one-head", "--data d --layers 3 --heads 0");
    scratch.run("pipeline report o/runs").fails_with("the folder above runs/");

    let page = page(&scratch);
    let [head, own, synthetic] = page.split("<section id=\"words-").collect::<Vec<_>>()[..] else { panic!("{page}") };
    assert!(head.contains("junk is left out") && head.contains("cut lacks a score or a figure"), "{head}");
    let spread = format!("<td>2</td><td>{:.1} ± {:.1}</td>", (a + b) / 2.0, (a - b).abs() / 2f64.sqrt());
    assert!(synthetic.contains(&spread), "{spread}");
    for part in [
        "t (synthetic)",
        "Suite, number_prep",
        "Teacher",
        "dependency, baseline (seed 0)",
        "λ = 0.05, layers 3, heads 0 (seed 0)",
    ] {
        assert!(synthetic.contains(part), "{part}");
    }
    assert_eq!(synthetic.matches("<th>Dev attention loss<").count(), 2);
    assert!(head.contains("Dev perplexity: <strong>") && head.contains("withheld: one seed"), "{head}");
    assert!(
        head.contains(&format!("<strong>baseline</strong> has {score:.1} [{low:.1}, {high:.1}], where chance is")),
        "{head}"
    );
    let figures = || scratch.contents("o/report/exports").iter().filter(|(name, _)| name.ends_with(".svg")).count();
    let usual = figures();
    let whole = scratch.read(&scratch.run("pipeline report o --all-figures").ok().out);
    assert!(
        usual == page.matches(">SVG</a>").count()
            && figures() == whole.matches("<figure>").count()
            && usual < figures()
    );
    assert!(own.contains("&#60;script&#62;") && !own.contains("synthetic"));
    assert!(!["<script", "<b>", "http", "NaN"].iter().any(|text| page.contains(text)));
}
