//! A phrase opens after its first child (Liu and Zhang 2017).

use super::{Action, ParserState, TransitionSystem, generating, is_inside_a_word, top_down::TopDown};
use crate::tree::actions::{CLOSE, Limits, WORD};

pub struct InOrder;

impl TransitionSystem for InOrder {
    fn unlabelled(&self) -> &'static [Action] {
        &[Action::GENERATE, Action::Close, Action::Final]
    }

    fn actions_of(&self, tree: &[i32], words: &[Vec<usize>]) -> Vec<Action> {
        // `waiting` has, for each phrase around this point, the label that is yet to be opened.
        let (mut actions, mut words, mut waiting) = (Vec::new(), words.iter(), Vec::new());
        for &step in tree {
            match step {
                WORD => actions.extend(generating(words.next())),
                CLOSE => actions.extend(waiting.pop().map(|_| Action::Close)),
                label => waiting.push(Some(Action::Open { label: label as usize })),
            }
            actions.extend(waiting.last_mut().filter(|_| step < 0).and_then(Option::take));
        }
        actions.push(Action::Final);
        actions
    }

    fn tree_of(&self, actions: &[Action], _: &[Vec<usize>]) -> Vec<i32> {
        let (mut tree, mut phrase_starts, mut child_start) = (Vec::new(), Vec::new(), 0);
        for action in actions {
            match *action {
                Action::Generate { starts_word: true, .. } => {
                    child_start = tree.len();
                    tree.push(WORD);
                }
                Action::Close => {
                    child_start = phrase_starts.pop().unwrap_or(0);
                    tree.push(CLOSE);
                }
                Action::Open { label } => {
                    phrase_starts.push(child_start);
                    tree.insert(child_start, label as i32);
                }
                _ => {}
            }
        }
        tree
    }

    fn is_legal(&self, state: &ParserState, action: Action, limits: Limits, words_remain: bool) -> bool {
        match action {
            Action::Open { .. } => state.has_room(limits) && state.last.is_some() && !state.just_opened(),
            Action::Generate { .. } => words_remain && (state.open > 0 || state.last.is_none()),
            Action::Close => state.open > 0,
            Action::Final => !words_remain && state.open == 0 && state.last == Some(Action::Close),
            _ => false,
        }
    }

    fn ends_the_sentence(&self, _: &ParserState, action: Action) -> bool {
        action == Action::Final
    }

    /// The first child lies below the label. If it is a word, all its tokens do.
    fn reduced(&self, action: Action, pushed_by: &mut dyn Iterator<Item = Action>) -> usize {
        TopDown.reduced(action, pushed_by) + 1 + pushed_by.take_while(is_inside_a_word).count()
    }
}
