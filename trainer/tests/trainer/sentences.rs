//! `generate`, `parse --best` and `draw`.

use crate::{
    parser::{TRAIN, with_treebank},
    support::{Scratch, conllu},
};

/// Three of its four sentences are the first of two. Most words have several tokens.
fn trained(model: &str, structure: &str) -> Scratch {
    let scratch = Scratch::new();
    let [common, rare] = [&["dogs", "bark"][..], &["cats", "sleep", "much"]].map(conllu);
    scratch.write("t/train.conllu", common.repeat(3) + &rare);
    scratch.run(&format!("pipeline preprocess t --structure {structure} --tokenizer bpe:266 --out d")).ok();
    let settings =
        "--steps 400 --batch-size 4 --width 64 --lr 0.005 --warmup 5 --schedule linear --dropout 0 --weight-decay 0";
    let depth = if model.starts_with("rnng") { "" } else { "--depth 2" };
    scratch.run(&format!("trainer train {model} --data d --out run {settings} {depth}")).ok();
    scratch
}

#[test]
fn each_family_generates_its_sentences_as_often_as_it_has_read_them_with_their_trees() {
    let of_phrases = "cats sleep much\t(X (XX cats) (XX sleep) (XX much))";
    let of_arcs = "3\tmuch\t_\t_\t_\t_\t1\tdep\t_\t_";
    for (model, structure, ending) in [
        ("tpt", "dependency", "cats sleep much"),
        ("rnng --order in-order", "flat-x", of_phrases),
        ("tg", "flat-x", of_phrases),
        ("dtg", "dependency", of_arcs),
        ("pushdown", "flat-x", "cats sleep much\t(X (XX cats) (X (XX sleep) (XX much)))"),
    ] {
        let scratch = trained(model, structure);
        let generate = |flags: &str| scratch.run(&format!("trainer generate run {flags}")).ok().out;
        let many = generate("--samples 200");
        let counts = ["dogs bark", "cats sleep much"].map(|sentence| many.matches(sentence).count());
        assert!((125..=170).contains(&counts[0]) && (25..=70).contains(&counts[1]), "{model}: {counts:?}");
        assert!(many.starts_with(&generate("--samples 20")) && !many.starts_with(&generate("--samples 20 --seed 1")));
        let prompted = generate("--prompt cats --temperature 0");
        assert!(prompted.ends_with(ending), "{model}: {prompted}");
        // However wild the steps, each sample ends as a whole tree.
        assert!(generate("--temperature 50 --samples 20 --max-tokens 7").lines().count() >= 20);
    }
}

#[test]
fn the_best_parses_are_distinct_ranked_and_sum_to_one() {
    let scratch = trained("rnng", "flat-x");
    scratch.write("lines", "\ndogs sleep much bark\n");
    let ranked = scratch.run("trainer parse run lines --best 200 --max-open 2 --max-opens-in-a-row 2").ok().out;
    let rows = Vec::from_iter(ranked.lines().skip(1).map(|line| Vec::from_iter(line.split('\t'))));
    let [shares, bits] =
        [2, 3].map(|column| Vec::from_iter(rows.iter().map(|row| row[column].parse::<f64>().unwrap())));
    // Under one phrase, n words can be cut into phrases and bare words in 2, 5, 13 and 34 ways.
    assert_eq!((rows.len(), std::collections::BTreeSet::from_iter(rows.iter().map(|row| row[4])).len()), (34, 34));
    assert!(bits.is_sorted() && (shares.iter().sum::<f64>() - 1.0).abs() < 1e-4);
    assert!((shares[1] / shares[0] - (bits[0] - bits[1]).exp2()).abs() < 1e-3);
    assert_eq!(
        scratch.run("trainer parse run lines --max-open 2 --max-opens-in-a-row 2").ok().out,
        format!("\n{}", rows[0][4])
    );

    // Three words have seven projective trees, of which arcs spell one in two ways.
    scratch.run("pipeline preprocess t --structure dependency --tokenizer words --out e").ok();
    scratch.run("trainer train rnng --order arc-standard --data e --out arcs --steps 1").ok();
    scratch.write("lines", "dogs bark dogs\n");
    let ranked = scratch.run("trainer parse arcs lines -k 50").ok().out;
    let shares =
        Vec::from_iter(ranked.lines().filter_map(|line| line.strip_prefix("# probability = ")?.parse::<f64>().ok()));
    assert!(shares.len() == 7 && (shares.iter().sum::<f64>() - 1.0).abs() < 1e-4, "{ranked}");
}

#[test]
fn a_picture_has_the_parse_or_the_attention_beside_the_teacher() {
    let scratch = with_treebank();
    scratch.run(&format!("{TRAIN} --steps 1 --out parser")).ok();
    scratch.run("trainer train tpt --data d --steps 1 --width 64 --out planted").ok();
    scratch.run("trainer train dtg --data d --steps 1 --width 64 --out arcs").ok();
    scratch.write("one.conllu", conllu(&["dogs", "<&>", "bark"]));
    let draw =
        |line: &str| crate::support::Outcome::of(scratch.command(&format!("trainer draw {line}")).arg("dogs <&> bark"));
    for (line, captions) in [
        ("planted --pre-split", &["Attention, layers 1–3"][..]),
        ("planted --tree one.conllu", &["The given tree, dependency", "Teacher", "Attention"]),
        ("planted --parser parser", &["The parser&#39;s tree, dependency", "Teacher", "Attention"]),
        ("arcs --tree one.conllu", &["The given tree", "The model&#39;s parse"]),
        ("parser", &["The model&#39;s parse"]),
    ] {
        let svg = draw(line).ok().out;
        assert!(
            svg.starts_with("<svg") && !svg.contains("<&>") && svg.matches("<g ").count() == captions.len(),
            "{line}"
        );
        assert!(captions.iter().all(|caption| svg.contains(caption)), "{line}");
    }
    // Before the third word the start and the second are 2 arcs away, and the first 1: e / (e + 2).
    draw("planted --tree one.conllu --out a.svg").ok();
    assert!(scratch.read("a.svg").contains("\u{2068}bark\u{2069} → \u{2068}dogs\u{2069}: 0.58"));
    draw("planted --tree t/dev.conllu").fails_with("no tree in t/dev.conllu");
    draw("planted --out a.png").fails_with(".svg");
}
