//! The properties and the fuzz targets, on seeded inputs.

use espalier_fuzz::properties;
use espalier_syntax::{
    tree::{DependencyTree, Tree},
    treebank::{Format, read_bytes},
};
use rand::prelude::*;
use rand_chacha::ChaCha8Rng;

const WORDS: [&str; 10] = ["a", "猫", "_", "#", "\"", "NaN", "\\", "*", ";", "<s>"];

fn trees(format: Format, text: &str) -> Vec<Tree> {
    let read = read_bytes(format, text.as_bytes()).unwrap_or_else(|error| panic!("{error}\n{text}"));
    read.into_iter().map(|sentence| sentence.unwrap_or_else(|fault| panic!("{fault}\n{text}")).tree).collect()
}

#[test]
fn dependency_trees_survive_conllu_and_have_the_properties() {
    let mut random = ChaCha8Rng::seed_from_u64(1);
    for _ in 0..500 {
        let mut order: Vec<usize> = (1..=random.random_range(1..16)).collect();
        order.shuffle(&mut random);
        let mut heads = vec![0; order.len()];
        (1..order.len()).for_each(|at| heads[order[at] - 1] = order[random.random_range(0..at)]);
        let mut column =
            |values: &[&str]| order.iter().map(|_| values.choose(&mut random).unwrap().to_string()).collect::<Vec<_>>();
        let (words, tags, relations) = (column(&WORDS), column(&["N", "_"]), column(&["obj", "nmod:poss"]));
        let line = |at: usize| {
            format!("{}\t{}\t_\t{}\t_\t_\t{}\t{}\t_\t_\n", at + 1, words[at], tags[at], heads[at], relations[at])
        };
        let read = trees(Format::Conllu, &(0..order.len()).map(line).collect::<String>());
        assert_eq!(read, [Tree::Dependency(DependencyTree { words, tags, relations, heads })]);
        properties::check(&read[0]);
    }
}

fn phrase(random: &mut ChaCha8Rng, depth: usize, tokens: &mut Vec<&str>) {
    tokens.extend(["(", ["S", "NP", "VP"].choose(random).unwrap()]);
    for _ in 0..random.random_range(1..4) {
        match (random.random_range(0..5), *WORDS.choose(random).unwrap()) {
            (0, word) => tokens.push(word),
            (1 | 2, _) if depth > 0 => phrase(random, depth - 1, tokens),
            (_, word) => tokens.extend(["(", "N", word, ")"]),
        }
    }
    tokens.push(")");
}

#[test]
fn bracketed_trees_read_alike_with_any_spacing_and_have_the_properties() {
    let mut random = ChaCha8Rng::seed_from_u64(2);
    for _ in 0..100 {
        let mut tokens = Vec::new();
        (0..20).for_each(|_| phrase(&mut random, 3, &mut tokens));
        let read = trees(Format::Brackets, &tokens.join(" "));
        let gaps = [" ", "\t", "\n", "\r\n  ", "\n\n", "\u{a0}"];
        let spaced: String = tokens.iter().flat_map(|token| [token, *gaps.choose(&mut random).unwrap()]).collect();
        assert!(read.len() == 20 && read == trees(Format::Brackets, &spaced));
        read.iter().for_each(properties::check);
    }
}

#[test]
fn damaged_seeds_pass_the_fuzz_targets() {
    let mut random = ChaCha8Rng::seed_from_u64(3);
    for (target, seed) in [
        (espalier_fuzz::brackets as fn(&[u8]), &include_bytes!("../seeds/brackets")[..]),
        (espalier_fuzz::conllu, include_bytes!("../seeds/conllu")),
        (espalier_fuzz::formula, include_bytes!("../seeds/formula")),
    ] {
        for _ in 0..2000 {
            let mut bytes = seed.to_vec();
            for _ in 0..random.random_range(1..4) {
                *bytes.choose_mut(&mut random).unwrap() = *seed.choose(&mut random).unwrap();
            }
            target(&bytes);
        }
    }
}
