//! A phrase opens before its first child (Dyer et al. 2016).

use super::{Action, ParserState, TransitionSystem, generating};
use crate::tree::actions::{CLOSE, Limits, WORD};

pub struct TopDown;

impl TransitionSystem for TopDown {
    fn unlabelled(&self) -> &'static [Action] {
        &[Action::GENERATE, Action::Close]
    }

    fn actions_of(&self, tree: &[i32], words: &[Vec<usize>]) -> Vec<Action> {
        let (mut actions, mut words) = (Vec::new(), words.iter());
        tree.iter().for_each(|&step| match step {
            WORD => actions.extend(generating(words.next())),
            CLOSE => actions.push(Action::Close),
            label => actions.push(Action::Open { label: label as usize }),
        });
        actions
    }

    fn tree_of(&self, actions: &[Action], _: &[Vec<usize>]) -> Vec<i32> {
        let step = |action: &Action| match *action {
            Action::Generate { starts_word, .. } => starts_word.then_some(WORD),
            Action::Open { label } => Some(label as i32),
            _ => Some(CLOSE),
        };
        actions.iter().filter_map(step).collect()
    }

    fn is_legal(&self, state: &ParserState, action: Action, limits: Limits, words_remain: bool) -> bool {
        match action {
            Action::Open { .. } => state.has_room(limits) && words_remain,
            Action::Generate { .. } => words_remain && state.open > 0,
            Action::Close => !state.just_opened() && state.open > usize::from(words_remain),
            _ => false,
        }
    }

    fn ends_the_sentence(&self, state: &ParserState, action: Action) -> bool {
        action == Action::Close && state.open == 1
    }

    fn reduced(&self, _: Action, pushed_by: &mut dyn Iterator<Item = Action>) -> usize {
        1 + pushed_by.take_while(|action| !matches!(action, Action::Open { .. })).count()
    }
}
