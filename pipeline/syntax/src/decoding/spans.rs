//! A phrase structure as labelled spans, and the best of them by CKY.

use std::ops::Range;

use super::{Scores, choices::Chooser, highest};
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

/// Of the sets of spans that do not cross. A score is the log odds against the empty label.
pub struct SpanChart<'a> {
    scores: Scores<'a>,
    /// By two boundaries: the best score of all that lies between them, without a phrase over the whole.
    inside: Vec<Vec<f64>>,
}

impl<'a> SpanChart<'a> {
    pub fn new(scores: Scores<'a>) -> Self {
        let mut chart = Self { scores, inside: vec![vec![0.0; scores.words + 1]; scores.words + 1] };
        for width in 2..=scores.words {
            for (start, end) in (0..).zip(width..=scores.words) {
                chart.inside[start][end] = highest(chart.first_children(start, end));
            }
        }
        chart
    }

    /// Whether there is a phrase over exactly these words.
    fn covers(&self, start: usize, end: usize) -> impl Iterator<Item = (bool, f64)> {
        [(false, 0.0), (true, self.scores.at(start, end))].into_iter()
    }

    /// Where the first of two or more children can end. A child of several words is a phrase, so no set is made twice.
    fn first_children(&self, start: usize, end: usize) -> impl Iterator<Item = (usize, f64)> {
        (start + 1..end).map(move |split| {
            let first =
                if split == start + 1 { highest(self.covers(start, split)) } else { self.scores.at(start, split) };
            (split, first + self.inside[start][split] + highest(self.covers(split, end)) + self.inside[split][end])
        })
    }

    /// The whole sentence and its phrases, in the order in which they open.
    pub fn spans(&self, chooser: &mut Chooser) -> Option<Vec<Range<usize>>> {
        let (mut spans, mut waiting) = (Vec::new(), vec![(0, self.scores.words, true)]);
        while let Some((start, end, is_a_phrase)) = waiting.pop() {
            spans.extend((is_a_phrase || chooser.pick(self.covers(start, end))?).then_some(start..end));
            if end - start > 1 {
                let split = chooser.pick(self.first_children(start, end))?;
                waiting.extend([(split, end, false), (start, split, split > start + 1)]);
            }
        }
        Some(spans)
    }
}

pub fn best_spans(scores: Scores) -> Vec<Range<usize>> {
    SpanChart::new(scores).spans(&mut Chooser::default()).unwrap_or_default()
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
