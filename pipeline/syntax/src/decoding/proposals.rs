//! A parser's likeliest trees of a sentence, as the actions that a model of words and trees has learnt.

use std::collections::HashSet;

use super::{
    Chain, Scores,
    choices::{Chooser, best_first},
    eisner::ArcChart,
    finite,
    spans::SpanChart,
    tree_of,
};
use crate::tree::{
    ConversionOptions, DependencyTree, Labelling, Structure, Tree,
    actions::{self, Labels},
};

/// A conversion can make one tree of several, as `flat-x` does of those that differ in a phrase's head.
const TRIES_FOR_A_TREE: usize = 10;

/// The trees come from the likeliest down, so fewer are always the first of more. A label counts by how far it falls short
/// of the best one in its place.
#[derive(Clone, Copy)]
pub struct Proposing<'a> {
    pub structure: Structure,
    pub conversion: ConversionOptions,
    /// The model's.
    pub labels: &'a [String],
    pub count: usize,
}

/// Of those that are known, by their indices.
fn pick_label(chooser: &mut Chooser, known: &[usize], scores: &[f32]) -> Option<usize> {
    chooser.pick(known.iter().map(|&label| (label, finite(scores[label]))))
}

impl Proposing<'_> {
    fn distinct(&self, trees: impl Iterator<Item = Option<Tree>>) -> Vec<Vec<i32>> {
        let (mut labels, mut seen) = (Labels::default(), HashSet::new());
        self.labels.iter().for_each(|label| _ = labels.index(label));
        let converted = |tree| match self.structure.apply(tree?, self.conversion) {
            Ok(Tree::Phrase(tree)) => Some(actions::of_tree(&tree, &mut labels)),
            _ => None,
        };
        let trees = trees.take(self.count.saturating_mul(TRIES_FOR_A_TREE)).filter_map(converted);
        let sayable = trees.filter(|tree| tree.iter().all(|&step| step < self.labels.len() as i32));
        sayable.filter(|tree| seen.insert(tree.clone())).take(self.count).collect()
    }

    /// Projective dependency trees as they are: each word's head.
    pub fn of_heads(&self, arcs: Scores) -> Vec<Vec<i32>> {
        let chart = ArcChart::new(arcs);
        let trees = best_first(|chooser| chart.heads(chooser)).flatten().take(self.count);
        trees.map(|heads| heads.into_iter().map(|head| head as i32).collect()).collect()
    }

    /// `names` are the tags or the relations that the labels are made of, and `of_names` scores them for a word and its head.
    pub fn of_arcs<'s>(
        &self,
        arcs: Scores,
        labelling: Labelling,
        names: &[String],
        of_names: impl Fn(usize, usize) -> &'s [f32],
    ) -> Vec<Vec<i32>> {
        let (chart, blank) = (ArcChart::new(arcs), vec![String::new(); arcs.words]);
        let known = Vec::from_iter((0..names.len()).filter(|&at| self.labels.contains(&labelling.named(&names[at]))));
        self.distinct(best_first(|chooser| {
            let (heads, mut chosen) = (chart.heads(chooser)?, blank.clone());
            // A word with no phrase of its own is a preterminal, whose label is no action.
            let has_a_phrase = |word| self.conversion.leaf_phrases || arcs.words == 1 || heads.contains(&word);
            for word in (1..=arcs.words).filter(|&word| labelling != Labelling::X && has_a_phrase(word)) {
                chosen[word - 1].clone_from(&names[pick_label(chooser, &known, of_names(word, heads[word - 1]))?]);
            }
            let (tags, relations) =
                if labelling == Labelling::Pos { (chosen, blank.clone()) } else { (blank.clone(), chosen) };
            Some(Tree::Dependency(DependencyTree { words: blank.clone(), tags, relations, heads }))
        }))
    }

    /// `of_chains` scores the `chains` for two boundaries.
    pub fn of_spans<'s>(
        &self,
        odds: Scores,
        chains: &[Chain],
        of_chains: impl Fn(usize, usize) -> &'s [f32],
    ) -> Vec<Vec<i32>> {
        let (chart, word, tag) = (SpanChart::new(odds), String::new(), "X".to_owned());
        let known =
            Vec::from_iter((0..chains.len()).filter(|&at| chains[at].iter().all(|label| self.labels.contains(label))));
        self.distinct(best_first(|chooser| {
            let mut labelled = Vec::new();
            for span in chart.spans(chooser)? {
                let chain = pick_label(chooser, &known, of_chains(span.start, span.end))?;
                labelled.push((span, &chains[chain]));
            }
            Some(Tree::Phrase(tree_of(labelled.into_iter(), std::iter::repeat_n((&word, &tag), odds.words))))
        }))
    }
}
