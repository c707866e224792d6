use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::*;
use crate::{
    tree::{
        DependencyTree,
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
fn both_decoders_find_the_best_of_all_trees() {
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
        assert_eq!(
            best_projective_heads(scores),
            trees.iter().find(|tree| tree.check_projective().is_ok()).unwrap().heads
        );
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
fn cky_finds_the_best_of_all_sets_of_spans_that_do_not_cross() {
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
        assert_eq!(best_spans(scores), sets.filter(nests).max_by(|a, b| sum(a).total_cmp(&sum(b))).unwrap());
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
