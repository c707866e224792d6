//! A dependency tree as arcs between the two items on top of a stack (Nivre 2004; Zhao, Lou and Tu 2024). Its tree is
//! each word's head, from 1, with 0 for the root's.

use super::{Action, ParserState, TransitionSystem, generating, is_inside_a_word};
use crate::tree::{actions::Limits, binary};

pub struct ArcStandard;

impl TransitionSystem for ArcStandard {
    fn unlabelled(&self) -> &'static [Action] {
        &[Action::GENERATE, Action::LeftArc, Action::RightArc, Action::Root, Action::Final]
    }

    fn own_labels(&self) -> Option<&'static [&'static str]> {
        Some(&["left", "right", "root"])
    }

    fn actions_of(&self, heads: &[i32], words: &[Vec<usize>]) -> Vec<Action> {
        let mut arcs = binary::of_heads(heads.iter().map(|&head| head as usize)).into_iter().peekable();
        let mut actions = Vec::new();
        for (end, tokens) in (1..).zip(words) {
            actions.extend(generating(Some(tokens)));
            while let Some((_, is_headed_on_the_right)) = arcs.next_if(|(fork, _)| fork.end == end) {
                actions.push(if is_headed_on_the_right { Action::LeftArc } else { Action::RightArc });
            }
        }
        actions.extend([Action::Root, Action::Final]);
        actions
    }

    fn tree_of(&self, actions: &[Action], _: &[Vec<usize>]) -> Vec<i32> {
        let (mut heads, mut stack) = (Vec::new(), Vec::new());
        for &action in actions {
            match action {
                Action::Generate { starts_word: true, .. } => {
                    stack.push(heads.len());
                    heads.push(0);
                }
                Action::LeftArc | Action::RightArc => {
                    let dependent = stack.remove(stack.len() - 1 - usize::from(action == Action::LeftArc));
                    heads[dependent] = stack[stack.len() - 1] as i32 + 1;
                }
                _ => {}
            }
        }
        heads
    }

    fn is_legal(&self, state: &ParserState, action: Action, _: Limits, words_remain: bool) -> bool {
        let is_rooted = state.last == Some(Action::Root);
        match action {
            Action::Generate { .. } => words_remain,
            Action::LeftArc | Action::RightArc => state.items > 1,
            Action::Root => !words_remain && state.items == 1 && !is_rooted,
            Action::Final => is_rooted,
            _ => false,
        }
    }

    fn ends_the_sentence(&self, _: &ParserState, action: Action) -> bool {
        action == Action::Final
    }

    /// A word that has no dependent yet lies there as all its tokens.
    fn reduced(&self, action: Action, pushed_by: &mut dyn Iterator<Item = Action>) -> usize {
        let items = if action == Action::Root { 1 } else { 2 };
        (0..items).map(|_| 1 + (&mut *pushed_by).take_while(is_inside_a_word).count()).sum()
    }
}
