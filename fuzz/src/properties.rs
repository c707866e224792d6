//! What holds for every tree.

use espalier_syntax::{
    tree::{ConversionOptions, Labelling, PhraseTree, Shape, Structure, Tree, actions, triangle_index},
    treebank::{Format, read_bytes},
};

pub fn check(tree: &Tree) {
    let derived = |structure: Structure, options| {
        let Ok(Tree::Phrase(derived)) = structure.apply(tree.clone(), options) else { panic!("{structure}: {tree:?}") };
        check_phrases(&derived);
        assert_eq!(Tree::Phrase(derived).words(), tree.words(), "{structure}");
    };
    match tree {
        Tree::Words(words) => assert!(words.is_empty()),
        Tree::Phrase(phrases) => {
            check_phrases(phrases);
            survives_writing(phrases);
            derived(Structure::Binary, ConversionOptions::default());
        }
        Tree::Dependency(arcs) => {
            let distances = arcs.distances().expect("the tree is small");
            is_a_tree_metric(&distances, arcs.words.len() + 2);
            for (word, &head) in (1..).zip(&arcs.heads) {
                assert_eq!(distances[triangle_index(head.max(word), head.min(word))], 1);
            }
            for (shape, labelling) in Shape::ALL.into_iter().zip(Labelling::ALL) {
                for leaf_phrases in [false, true] {
                    derived(
                        Structure::Converted(shape, labelling),
                        ConversionOptions { leaf_phrases, projectivize: true },
                    );
                }
            }
        }
    }
}

fn check_phrases(tree: &PhraseTree) {
    let (words, mut labels) = (tree.tagged_words().count(), actions::Labels::default());
    is_a_tree_metric(&tree.distances().expect("the tree is small"), words + 2);
    assert!(actions::are_a_tree(&actions::of_tree(tree, &mut labels), words, labels.names.len()), "{tree}");
}

/// The four-point condition: of the three ways to pair four points, the two longest are equal.
fn is_a_tree_metric(distances: &[u16], positions: usize) {
    assert!(distances.len() == triangle_index(positions, 0) && !distances.contains(&0));
    let d = |i: usize, j: usize| if i == j { 0 } else { u32::from(distances[triangle_index(i.max(j), i.min(j))]) };
    // It is enough that it holds with one point fixed.
    for (i, j, k) in (0..positions.min(40)).flat_map(|i| (0..=i).flat_map(move |j| (0..=j).map(move |k| (i, j, k)))) {
        let end = positions - 1;
        let mut sums = [d(i, j) + d(k, end), d(i, k) + d(j, end), d(j, k) + d(i, end)];
        sums.sort_unstable();
        assert_eq!(sums[1], sums[2]);
    }
}

fn survives_writing(tree: &PhraseTree) {
    // Brackets have no way to write a word that is spelled like one of their escapes.
    if tree.tagged_words().any(|(word, _)| ["\\/", "\\*", "-L", "-R"].iter().any(|escape| word.contains(escape))) {
        return;
    }
    let read = read_bytes(Format::Brackets, tree.to_string().as_bytes()).expect("it is text");
    assert!(matches!(&read[..], [Ok(sentence)] if sentence.tree == Tree::Phrase(tree.clone())), "{tree}: {read:?}");
}
