//! TreeReg, Pushdown, DTG and the RNNG of arcs, as a user meets them.

use serde_json::Value;

use crate::{
    assert_same_steps, column, evaluation, make::make, numbers, support::Scratch, training_lines, with_both_datasets,
};

const SMALL: &str = "--width 32 --depth 2";
const NARROW: &str = "--beam 8 --word-beam 3";

#[test]
fn make_builds_each_ones_dataset_whatever_was_remembered_and_reports_them() {
    let scratch = crate::parser::with_treebank();
    make(&scratch, &["preprocess", "CORPUS=t", "STRUCTURE=dependency", "TOKENIZER=bpe:330"]).ok();
    for (target, structure, line) in [
        ("train-treereg", "dependency", "dev unlabelled binary F1"),
        ("train-tpt TREEREG=0.5 STRUCTURE=constituency", "constituency", "dev unlabelled binary F1"),
        ("train-pushdown BEAM=4", "binary", "dev unlabelled binary F1"),
        ("preprocess STRUCTURE=constituency", "", ""),
        ("train-dtg BEAM=4", "dependency", "dev UAS"),
        ("train-rnng ORDER=arc-standard BEAM=4", "dependency", "dev UAS"),
    ] {
        let sizes = if structure.is_empty() { "" } else { " STEPS=2 WIDTH=32 SAMPLE=3" };
        let done = make(&scratch, &Vec::from_iter(format!("{target}{sizes}").split(' '))).ok();
        assert!(done.out.contains(line), "{done:?}");
        assert!(
            structure.is_empty() || done.out.lines().last().unwrap().contains(&format!("-t-{structure}-")),
            "{done:?}"
        );
    }
    let page = scratch.read(&make(&scratch, &["report"]).ok().out);
    for part in [
        "dependency, TreeReg<",
        "constituency, λ = 0.1 with TreeReg × 0.5<",
        "binary, Pushdown<",
        "dependency, DTG<",
        "dependency, RNNG<",
        "Dev UAS",
        "Dev unlabelled F1",
        "Treereg loss, train",
    ] {
        assert!(page.contains(part), "{part}");
    }
}

#[test]
fn split_and_padded_batches_change_no_step_and_no_word_sees_a_later_one() {
    let scratch = with_both_datasets();
    scratch.write("a.txt", "The dog near the cats sleeps .");
    scratch.write("b.txt", "The dog near the teacher that barks");
    for (name, model) in [("treereg", "--data c --treereg-every 2"), ("pushdown", "--data c"), ("dtg", "--data d")] {
        let [whole, others @ ..] =
            [("", ""), ("1", "--micro-batch-tokens 60"), ("2", "--cuda-graphs")].map(|(run, way)| {
                let steps = "--steps 3 --batch-size 6 --dropout 0 --warmup 0 --precision f32";
                scratch.run(&format!("trainer train {name} {model} {SMALL} {steps} {way} --out {name}{run}")).ok();
                training_lines(&scratch, &format!("{name}{run}"))
            });
        let gradients =
            |lines: &[Value]| Vec::from_iter(lines.iter().map(|line| line["gradient_norm"].as_f64().unwrap()));
        for other in &others {
            assert!(gradients(other).iter().zip(gradients(&whole)).all(|(a, b)| (a / b - 1.0).abs() < 1e-3), "{name}");
        }
        if name == "treereg" {
            assert_eq!(Vec::from_iter(whole.iter().map(|line| line["treereg_loss"].is_f64())), [true, false, true]);
        } else {
            others.iter().for_each(|other| assert_same_steps(other, &whole));
        }
        let search = if name == "treereg" { "" } else { NARROW };
        let [a, b] = ["a.txt", "b.txt"].map(|text| {
            let table = scratch.run(&format!("trainer surprisal {name} {text} {search}")).ok().out;
            numbers(table.lines().skip(1).map(|line| line.split('\t').nth(3).unwrap().to_owned()).collect())
        });
        assert!(a[..4].iter().zip(&b).all(|(a, b)| (a - b).abs() < 1e-3) && a[5] != b[5], "{name}: {a:?}, {b:?}");
    }
}

#[test]
fn a_dependency_models_parses_are_conllu_that_reads_back_and_crossing_arcs_are_lifted() {
    let scratch = with_both_datasets();
    let word = |(id, head): (usize, usize)| format!("{id}\tdog\t_\tX\t_\t_\t{head}\tdep\t_\t_\n");
    let crossing = String::from_iter((1..).zip([3, 0, 2, 1]).map(word)) + "\n";
    ["train", "dev"]
        .map(|split| format!("t/{split}.conllu"))
        .iter()
        .for_each(|file| scratch.write(file, scratch.read(file) + "\n" + &crossing));
    scratch.run("pipeline preprocess t --structure dependency --tokenizer bpe:350 --out x").ok();
    scratch.write("lines.txt", "The dog, sadly, sleeps.\n\nYes\n");
    for model in ["dtg --depth 1", "rnng --order arc-standard"] {
        let trained = scratch.run(&format!("trainer train {model} --data x --width 32 --steps 3 --out-in runs")).ok();
        assert!(trained.err.contains("1 training sentence(s) are not projective"), "{trained:?}");
        let (run, scores) = (&trained.out, evaluation(&scratch, &format!("{} {NARROW}", trained.out)));
        assert_eq!(scores["search"]["stop"], "sound");
        let [gold, found] = ["gold", "parse"].map(|name| column(&scratch, run, "parses.parquet", name).join(" "));
        let right = gold.split(' ').zip(found.split(' ')).filter(|(gold, found)| gold == found).count();
        let uas = 100.0 * right as f64 / scores["words"].as_f64().unwrap();
        assert!(gold.ends_with("3 0 2 1") && (scores["parsing"]["uas"].as_f64().unwrap() - uas).abs() < 1e-9);

        let parsed = scratch.run(&format!("trainer parse {run} lines.txt {NARROW}")).ok().out;
        assert!(parsed.starts_with("# sent_id = 1\n# text = The dog, sadly, sleeps.\n1\tThe\t"), "{parsed}");
        assert!(parsed.ends_with("\n\n# sent_id = 3\n# text = Yes\n1\tYes\t_\t_\t_\t_\t0\troot\t_\t_"), "{parsed}");
        scratch.write("parsed.conllu", parsed + "\n\n");
        let words = scratch.run("pipeline convert parsed.conllu --structure none").ok().out;
        assert_eq!(words, "The dog , sadly , sleeps .\nYes");
    }
}

#[test]
fn proposals_bound_each_one_at_least_as_tightly_as_its_search() {
    let scratch = crate::parser::with_treebank();
    scratch.run(&format!("{} --steps 2 --out parser", crate::parser::TRAIN)).ok();
    for (model, structure) in [("dtg", "dependency"), ("pushdown", "binary"), ("pushdown", "flat-pos")] {
        scratch
            .run(&format!("pipeline preprocess t --structure {structure} --tokenizer bpe:330 --out {structure}-data"))
            .ok();
        let run = scratch
            .run(&format!("trainer train {model} --data {structure}-data {SMALL} --steps 2 --out-in runs"))
            .ok()
            .out;
        let scores = evaluation(&scratch, &format!("{run} {NARROW} --sample 3 --proposals 20 --parser parser"));
        let [both, search, proposals] = ["/perplexity", "/bounds/search", "/bounds/proposals"]
            .map(|key| scores.pointer(key).unwrap().as_f64().unwrap());
        assert!(both < search && both < proposals, "{scores}");
    }
}

#[test]
fn treereg_goes_on_from_any_transformer_and_on_plain_text_beside_its_trees() {
    let scratch = crate::scaffold::with_first_stage();
    scratch.run("trainer train treereg --data d --init o/runs/first --steps 2 --treereg-every 1 --out regular").ok();
    scratch.run("trainer train tpt --data text --init regular --scaffold replay --steps 2 --out grown").ok();
    assert!(training_lines(&scratch, "grown").iter().all(|line| line["treereg_loss"].as_f64() > Some(0.0)));
    scratch.write("lines.txt", "The dog near the cats sleeps.\n\nYes\n");
    let parsed = scratch.run("trainer parse grown lines.txt").ok().out;
    assert!(parsed.matches("(X ").count() == 6 + 1 && parsed.ends_with("\n\n(X (XX Yes))"), "{parsed}");
    scratch.run("trainer train treereg --data text --out no").fails_with("TreeReg needs trees");
    scratch.run("trainer parse o/runs/first lines.txt").fails_with("cannot parse");
}

#[test]
fn settings_that_do_not_apply_are_refused() {
    let scratch = with_both_datasets();
    scratch.run(&format!("trainer train pushdown --data c {SMALL} --steps 1 --out pushdown")).ok();
    scratch.run("trainer train pushdown --data c --init pushdown --steps 1 --out more").ok();
    for (line, message) in [
        ("train dtg --data c --out x", "with the structure dependency"),
        ("train rnng --order arc-standard --data c --out x", "with the structure dependency"),
        ("train rnng --data d --out x", "Give --order arc-standard"),
        ("train pushdown --data d --out x", "flat-pos"),
        ("train dtg --data d --out x --order top-down", "arc-standard"),
        ("train rnng --data c --out x --order attachments", "in-order or arc-standard"),
        ("train dtg --data d --out x --treereg 1", "--treereg"),
        ("train tpt --data d --out x --treereg-every 2", "Give --treereg 1 too"),
        ("train treereg --data d --out x --treereg-layer 4", "0 to 3"),
        ("train tg --data c --out x --init pushdown", "--init"),
        ("evaluate pushdown --max-open 3", "opens no phrases"),
        ("evaluate pushdown --no-search", "is for PLM and PLM-mask"),
    ] {
        scratch.run(&format!("trainer {line}")).fails_with(message);
    }
}

#[test]
#[ignore = "trains for a minute or two"]
fn each_learns_the_samples_agreement_across_attractors_and_parses_its_dev_split() {
    let scratch = Scratch::new();
    for (target, score) in [
        ("train-treereg TREEREG_EVERY=3", "f1"),
        ("train-pushdown BEAM=10", "f1"),
        ("train-dtg BEAM=10", "uas"),
        ("train-rnng ORDER=arc-standard BEAM=10 WEIGHT_DECAY=0.05", "uas"),
    ] {
        let line = format!("{target} PRESET=modern WIDTH=64 BATCH_TOKENS=500 DROPOUT=0 EVALUATE_FLAGS=--json");
        let out = make(&scratch, &Vec::from_iter(line.split(' '))).ok().out;
        let scores =
            Vec::from_iter(serde_json::Deserializer::from_str(&out).into_iter::<Value>().map_while(Result::ok));
        let [parses, agreement] = [&scores[0]["parsing"][score], &scores[2]["syntaxgym"]["circuits"]["Agreement"]];
        assert!(parses.as_f64() > Some(90.0) && agreement.as_f64() > Some(90.0), "{target}: {parses}, {agreement}");
    }
}
