use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::*;
use crate::{
    tree::{
        DependencyTree, Labelling, Shape, Structure,
        actions::{self, Labels},
    },
    treebank::brackets::tests::tree,
};

const STRIDE: usize = 7;

fn tables() -> impl Iterator<Item = (usize, Vec<f32>)> {
    let mut random = ChaCha8Rng::seed_from_u64(0);
    (0..150).map(move |case| (1 + case % 5, (0..STRIDE * STRIDE).map(|_| random.random_range(-3.0..3.0)).collect()))
}

#[test]
fn both_decoders_find_the_best_of_all_trees_and_the_chart_lists_the_projective_ones_in_order() {
    for (words, values) in tables() {
        let scores = Scores { values: &values, stride: STRIDE, words };
        let heads =
            |number: usize| (0..words as u32).map(|word| number / (words + 1).pow(word) % (words + 1)).collect();
        let all = (0..(words + 1).pow(words as u32))
            .map(|number| DependencyTree { heads: heads(number), ..Default::default() });
        let mut trees = Vec::from_iter(all.filter(|tree| tree.check().is_ok()));
        let sum =
            |tree: &DependencyTree| (1..).zip(&tree.heads).map(|(word, &head)| scores.at(word, head)).sum::<f64>();
        trees.sort_by(|a, b| sum(b).total_cmp(&sum(a)));
        assert_eq!(best_heads(scores), trees[0].heads);
        let projective = trees.into_iter().filter(|tree| tree.check_projective().is_ok()).map(|tree| tree.heads);
        let (chart, projective) = (eisner::ArcChart::new(scores), Vec::from_iter(projective));
        assert_eq!(best_projective_heads(scores), projective[0]);
        assert_eq!(Vec::from_iter(choices::best_first(|chooser| chart.heads(chooser).unwrap())), projective);
    }
}

#[test]
fn scores_that_are_no_numbers_or_all_alike_still_give_a_tree() {
    for value in [f32::NAN, f32::INFINITY, f32::NEG_INFINITY, 0.0] {
        let scores = Scores { values: &[value; STRIDE * STRIDE], stride: STRIDE, words: 6 };
        for heads in [best_heads(scores), best_projective_heads(scores)] {
            assert!(heads.len() == 6 && DependencyTree { heads, ..Default::default() }.check().is_ok());
        }
    }
}

#[test]
fn cky_lists_all_sets_of_spans_that_do_not_cross_from_the_best_down() {
    for (words, values) in tables().filter(|(words, _)| *words < 5) {
        let scores = Scores { values: &values, stride: STRIDE, words };
        let inner = (0..words).flat_map(|start| (start + 1..=words).rev().map(move |end| start..end)).skip(1);
        let sets = (0..1 << inner.clone().count()).map(|set| {
            let chosen = inner.clone().enumerate().filter_map(|(bit, span)| (set >> bit & 1 == 1).then_some(span));
            Vec::from_iter(std::iter::once(0..words).chain(chosen))
        });
        let nests = |set: &Vec<std::ops::Range<usize>>| {
            !set.iter().any(|a| set.iter().any(|b| a.start < b.start && b.start < a.end && a.end < b.end))
        };
        let sum =
            |set: &Vec<std::ops::Range<usize>>| set.iter().map(|span| scores.at(span.start, span.end)).sum::<f64>();
        let (chart, mut sets) = (spans::SpanChart::new(scores), Vec::from_iter(sets.filter(nests)));
        sets.sort_by(|a, b| sum(b).total_cmp(&sum(a)));
        assert_eq!(best_spans(scores), sets[0]);
        assert_eq!(Vec::from_iter(choices::best_first(|chooser| chart.spans(chooser).unwrap())), sets);
    }
}

#[test]
fn a_tree_comes_back_from_its_chains() {
    let (tree, mut labels) = (tree("(S (S (VP (V Go) (ADVP (R on)))) (NP bare (N word)) (. .))"), Labels::default());
    let chains = chains_of(&actions::of_tree(&tree, &mut labels), &labels.names);
    let spelled = Vec::from_iter(chains.iter().map(|(span, chain)| format!("{span:?} {}", chain.join("+"))));
    assert_eq!(spelled, ["0..5 S", "0..2 S+VP", "1..2 ADVP", "2..4 NP"]);
    let (words, tags): (Vec<_>, Vec<_>) =
        tree.tagged_words().map(|(word, tag)| (word.to_owned(), tag.to_owned())).unzip();
    assert_eq!(tree_of(chains.iter().map(|(span, chain)| (span.clone(), chain)), words.iter().zip(&tags)), tree);
}

#[test]
fn proposals_are_distinct_after_conversion_and_have_only_the_models_labels() {
    let strings = |names: &[&str]| Vec::from_iter(names.iter().map(|name| name.to_string()));
    let (values, names) = (tables().nth(2).unwrap().1, strings(&["unknown", "b", "a"]));
    let (scores, of_labels) = (Scores { values: &values, stride: STRIDE, words: 3 }, |_, _| &[9.0, 0.0, 1.0][..]);
    let proposed = |shape, labelling, labels: &[&str], count| {
        let (structure, labels) = (Structure::Converted(shape, labelling), &strings(labels));
        Proposing { structure, conversion: Default::default(), labels, count }
            .of_arcs(scores, labelling, &names, of_labels)
    };
    // Three words have 7 projective trees. Flat, they are (a b c) three times, and ((a b) c) and (a (b c)) twice each.
    assert_eq!(proposed(Shape::Flat, Labelling::X, &["X"], 99).len(), 3);
    let all = proposed(Shape::Flat, Labelling::Pos, &["aP", "bP"], 99);
    assert!(all.len() == 2 + 4 + 4 && !all[0].contains(&1));
    assert_eq!(proposed(Shape::Flat, Labelling::Pos, &["aP", "bP"], 4), all[..4]);
    assert_eq!(proposed(Shape::Right, Labelling::Dep, &["a", "b"], 99).len(), 4 + 4);
    assert!(proposed(Shape::Left, Labelling::Dep, &["c"], 99).is_empty());

    // Over two words there is the root, with one of two chains, and each word has one of them or none.
    let (chains, labels) = ([&["unknown"][..], &["b"], &["a", "b"]].map(strings), &strings(&["a", "b"]));
    let native = Proposing { structure: Structure::Constituency, conversion: Default::default(), labels, count: 99 };
    let all = native.of_spans(Scores { words: 2, ..scores }, &chains, of_labels);
    assert!(all.len() == 2 * 3 * 3 && all.iter().all(|tree| actions::are_a_tree(tree, 2, 2)));
}
