//! Unlabelled binary trees over words, from phrase structures and from dependency trees.

use std::{collections::BTreeSet, iter::repeat_n};

use super::{
    DependencyTree,
    actions::{CLOSE, WORD},
};

/// The one label of an unlabelled tree.
pub const LABEL: &str = "X";

/// A node, whose children have the words `start..middle` and `middle..end`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Fork {
    pub start: usize,
    pub middle: usize,
    pub end: usize,
}

/// From a dataset's actions: factored to the right, and without unary chains.
pub fn of_phrases(tree: &[i32]) -> Vec<Fork> {
    // For each open phrase, where its children start.
    let (mut forks, mut open, mut words) = (Vec::new(), Vec::<Vec<usize>>::new(), 0);
    for &step in tree {
        if step == CLOSE {
            let starts = open.pop().unwrap_or_default();
            forks.extend(starts.windows(2).map(|pair| Fork { start: pair[0], middle: pair[1], end: words }));
            continue;
        }
        open.last_mut().into_iter().for_each(|starts| starts.push(words));
        if step == WORD { words += 1 } else { open.push(Vec::new()) }
    }
    forks
}

/// One for each arc, in the order of the arc-standard oracle, with whether its head is on the right. Arcs that are not
/// projective are lifted first.
pub fn of_heads(heads: impl IntoIterator<Item = usize>) -> Vec<(Fork, bool)> {
    let mut tree = DependencyTree { heads: Vec::from_iter(heads), ..Default::default() };
    if tree.check_projective().is_err() {
        tree.projectivize();
    }
    let (heads, mut dependents_to_come) = (&tree.heads, vec![0; tree.heads.len() + 1]);
    heads.iter().for_each(|&head| dependents_to_come[head] += 1);
    // Each item has its head word, from 1, and the index of its first word.
    let (mut forks, mut stack) = (Vec::new(), Vec::<(usize, usize)>::new());
    for end in 1..=heads.len() {
        let (mut top, mut middle) = (end, end - 1);
        while let Some((below, start)) = stack
            .pop_if(|(below, _)| heads[*below - 1] == top || heads[top - 1] == *below && dependents_to_come[top] == 0)
        {
            let is_on_the_right = heads[below - 1] == top;
            forks.push((Fork { start, middle, end }, is_on_the_right));
            (top, middle) = (if is_on_the_right { top } else { below }, start);
            dependents_to_come[top] -= 1;
        }
        stack.push((top, middle));
    }
    forks
}

/// As a dataset's actions, with the label 0. The spans do not cross. One of a single word is left out, unless it is the root.
pub fn bracketed(spans: impl IntoIterator<Item = (usize, usize)>, words: usize) -> Vec<i32> {
    let (mut opens, mut closes) = (vec![0; words], vec![0; words]);
    for (start, end) in
        BTreeSet::from_iter(spans.into_iter().filter(|(start, end)| end - start > 1).chain([(0, words)]))
    {
        opens[start] += 1;
        closes[end - 1] += 1;
    }
    let around = |(opens, closes)| repeat_n(0, opens).chain([WORD]).chain(repeat_n(CLOSE, closes));
    opens.into_iter().zip(closes).flat_map(around).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn triples(forks: impl IntoIterator<Item = Fork>) -> Vec<[usize; 3]> {
        forks.into_iter().map(|Fork { start, middle, end }| [start, middle, end]).collect()
    }

    #[test]
    fn phrases_are_factored_to_the_right_and_lose_their_unary_chains() {
        // ((((a)) b) c (d e))
        let forks = of_phrases(&[0, 1, 2, 3, WORD, CLOSE, CLOSE, WORD, CLOSE, WORD, 1, WORD, WORD, CLOSE, CLOSE]);
        assert_eq!(triples(forks.clone()), [[0, 1, 2], [3, 4, 5], [0, 2, 5], [2, 3, 5]]);
        assert_eq!(
            bracketed(forks.iter().map(|fork| (fork.start, fork.end)), 5),
            [0, 0, WORD, WORD, CLOSE, 0, WORD, 0, WORD, WORD, CLOSE, CLOSE, CLOSE]
        );
        assert_eq!(bracketed([], 1), [0, WORD, CLOSE]);
    }

    #[test]
    fn a_head_takes_its_left_dependents_first_and_crossing_arcs_are_lifted() {
        let forks = |heads: [usize; 4]| triples(of_heads(heads).into_iter().map(|(fork, _)| fork));
        assert_eq!(forks([2, 3, 0, 3]), [[0, 1, 2], [0, 2, 3], [0, 3, 4]]);
        assert_eq!(forks([0, 1, 2, 3]), [[2, 3, 4], [1, 2, 4], [0, 1, 4]]);
        assert_eq!(forks([3, 0, 2, 2]), forks([2, 0, 2, 2]));
    }
}
