//! A phrase structure as labelled spans, and the best of them by CKY.

use std::ops::Range;

use super::{Scores, best};
use crate::tree::{
    Item, PhraseTree,
    actions::{CLOSE, WORD},
};

/// The labels of the phrases over one span, from the outermost.
pub type Chain = Vec<String>;

/// The spans of a dataset's actions, in the order in which they open.
pub fn chains_of(actions: &[i32], labels: &[String]) -> Vec<(Range<usize>, Chain)> {
    let (mut phrases, mut open, mut words) = (Vec::<(Range<usize>, &String)>::new(), Vec::<usize>::new(), 0);
    for &action in actions {
        match action {
            WORD => words += 1,
            CLOSE => open.pop().into_iter().for_each(|phrase| phrases[phrase].0.end = words),
            label => {
                open.push(phrases.len());
                phrases.push((words..words, &labels[label as usize]));
            }
        }
    }
    let chains = phrases.chunk_by(|outer, inner| outer.0 == inner.0);
    chains.map(|chain| (chain[0].0.clone(), chain.iter().map(|phrase| phrase.1.clone()).collect())).collect()
}

/// The whole sentence and the spans of the highest sum that do not cross, in the order in which they open. A score is the
/// log odds against the empty label.
pub fn best_spans(scores: Scores) -> Vec<Range<usize>> {
    let words = scores.words;
    let mut chart = vec![vec![(0, 0.0); words + 1]; words + 1];
    for width in 1..=words {
        for (start, end) in (0..).zip(width..=words) {
            let (split, inside) = best(start + 1..end, |split| chart[start][split].1 + chart[split][end].1);
            chart[start][end] = (split, inside.max(0.0) + scores.at(start, end).max(0.0));
        }
    }
    let (mut spans, mut waiting) = (Vec::new(), vec![(0, words)]);
    while let Some((start, end)) = waiting.pop() {
        spans.extend((scores.at(start, end) > 0.0 || end - start == words).then_some(start..end));
        if end - start > 1 {
            let split = chart[start][end].0;
            waiting.extend([(split, end), (start, split)]);
        }
    }
    spans
}

/// The spans come in the order in which they open. A word with an empty tag has no preterminal.
pub fn tree_of<'a>(
    spans: impl Iterator<Item = (Range<usize>, &'a Chain)>,
    tagged: impl Iterator<Item = (&'a String, &'a String)>,
) -> PhraseTree {
    let (mut spans, mut items, mut ends) = (spans.peekable(), Vec::new(), Vec::new());
    for (at, (word, tag)) in tagged.enumerate() {
        while let Some((span, chain)) = spans.next_if(|(span, _)| span.start == at) {
            items.extend(chain.iter().cloned().map(Item::Open));
            ends.extend(chain.iter().map(|_| span.end));
        }
        if !tag.is_empty() {
            items.push(Item::Open(tag.clone()));
            ends.push(at + 1);
        }
        items.push(Item::Word(word.clone()));
        while ends.pop_if(|end| *end == at + 1).is_some() {
            items.push(Item::Close);
        }
    }
    PhraseTree(items)
}
