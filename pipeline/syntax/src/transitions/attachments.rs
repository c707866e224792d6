//! Each token joins some of the spans on top of a stack, which gives an unlabelled binary tree (Murty et al. 2023).

use std::iter::repeat_n;

use super::{Action, ParserState, TransitionSystem};
use crate::tree::{actions::Limits, binary};

pub struct Attachments;

impl TransitionSystem for Attachments {
    fn unlabelled(&self) -> &'static [Action] {
        &[Action::GENERATE, Action::Final]
    }

    fn own_labels(&self) -> Option<&'static [&'static str]> {
        Some(&[binary::LABEL])
    }

    fn acts_inside_words(&self) -> bool {
        true
    }

    /// A word of several tokens is a phrase of them, factored to the right like the others.
    fn actions_of(&self, tree: &[i32], words: &[Vec<usize>]) -> Vec<Action> {
        let (mut joined, mut actions) = (Vec::from_iter(words.iter().map(|tokens| tokens.len() - 1)), Vec::new());
        binary::of_phrases(tree).iter().for_each(|fork| joined[fork.end - 1] += 1);
        for (tokens, joined) in words.iter().zip(joined) {
            for (&token, spans) in tokens.iter().zip(repeat_n(0, tokens.len() - 1).chain([joined])) {
                actions.extend([Action::Generate { token, starts_word: true }, Action::Attach { spans }]);
            }
        }
        actions.extend([Action::Final, Action::Attach { spans: 2 }]);
        actions
    }

    /// The end joins what is left, from the right. A span that cuts a word has no place in a tree over words.
    fn tree_of(&self, actions: &[Action], words: &[Vec<usize>]) -> Vec<i32> {
        let (mut spans, mut starts, mut tokens) = (Vec::new(), Vec::new(), 0);
        for action in actions {
            match *action {
                Action::Generate { .. } => {
                    starts.push(tokens);
                    tokens += 1;
                }
                Action::Attach { spans: joined } => {
                    let first = starts.len().saturating_sub(joined + 1);
                    spans.extend(starts[first..].iter().map(|&start| (start, tokens)));
                    starts.truncate(first + 1);
                }
                _ => {}
            }
        }
        let mut edges = vec![0];
        words.iter().for_each(|tokens| edges.push(edges[edges.len() - 1] + tokens.len()));
        let in_words = |(start, end)| edges.binary_search(&start).ok().zip(edges.binary_search(&end).ok());
        binary::bracketed(spans.into_iter().filter_map(in_words), words.len())
    }

    fn is_legal(&self, state: &ParserState, action: Action, _: Limits, words_remain: bool) -> bool {
        match (state.last, action) {
            (None | Some(Action::Attach { .. }), Action::Generate { .. }) => words_remain,
            (Some(Action::Attach { .. }), Action::Final) => !words_remain,
            (Some(Action::Generate { .. }), Action::Attach { spans }) => spans < state.items,
            // Only the end attaches to the start, which lies below the items.
            (Some(Action::Final), Action::Attach { spans }) => spans == state.items + 1,
            _ => false,
        }
    }

    fn ends_the_sentence(&self, state: &ParserState, _: Action) -> bool {
        state.last == Some(Action::Final)
    }

    fn reduced(&self, action: Action, _: &mut dyn Iterator<Item = Action>) -> usize {
        if let Action::Attach { spans } = action { spans + 1 } else { 0 }
    }
}
