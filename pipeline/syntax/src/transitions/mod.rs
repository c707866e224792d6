//! A sentence and its tree as the actions of a model of both. Training and search know trees only through these.

mod in_order;
mod top_down;

use crate::{choice, tree::actions::Limits};

choice!(Order { TopDown, InOrder });

impl Order {
    pub fn system(self) -> &'static dyn TransitionSystem {
        match self {
            Self::TopDown => &top_down::TopDown,
            Self::InOrder => &in_order::InOrder,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Action {
    /// `token` is a row of the model's embedding.
    Generate {
        token: usize,
        starts_word: bool,
    },
    Close,
    Final,
    Open {
        label: usize,
    },
}

impl Action {
    /// Stands for generating whatever comes next.
    pub const GENERATE: Self = Self::Generate { token: 0, starts_word: true };

    pub fn token(self) -> Option<usize> {
        if let Self::Generate { token, .. } = self { Some(token) } else { None }
    }
}

/// All that legality depends on, but the words.
#[derive(Clone, Copy, Default)]
pub struct ParserState {
    open: usize,
    opens_in_a_row: usize,
    last: Option<Action>,
}

impl ParserState {
    pub fn open_phrases(&self) -> usize {
        self.open
    }

    fn just_opened(&self) -> bool {
        matches!(self.last, Some(Action::Open { .. }))
    }

    fn has_room(&self, limits: Limits) -> bool {
        self.open < limits.max_open && self.opens_in_a_row < limits.max_opens_in_a_row
    }

    pub fn after(self, action: Action) -> Self {
        let (open, opens_in_a_row) = match action {
            Action::Open { .. } => (self.open + 1, self.opens_in_a_row + 1),
            // Only in-order closes just after an open, which makes a phrase of one child.
            Action::Close => (self.open - 1, if self.just_opened() { self.opens_in_a_row } else { 0 }),
            Action::Generate { .. } | Action::Final => (self.open, 0),
        };
        Self { open, opens_in_a_row, last: Some(action) }
    }
}

/// A tree is given as a dataset stores it, and a word as its tokens.
pub trait TransitionSystem: Sync {
    /// The actions that have no label. In the softmax over actions they come before the opens.
    fn unlabelled(&self) -> &'static [Action];

    fn actions_of(&self, tree: &[i32], words: &[Vec<usize>]) -> Vec<Action>;

    fn tree_of(&self, actions: &[Action]) -> Vec<i32>;

    /// The answer is the same for every label.
    fn is_legal(&self, state: &ParserState, action: Action, limits: Limits, words_remain: bool) -> bool;

    fn ends_the_sentence(&self, state: &ParserState, action: Action) -> bool;

    /// How many items a close takes off a stack, given the actions that pushed them, from the top down.
    fn reduced(&self, pushed_by: &mut dyn Iterator<Item = Action>) -> usize;

    /// In the order of the softmax.
    fn all(&self, labels: usize) -> Vec<Action> {
        self.unlabelled().iter().copied().chain((0..labels).map(|label| Action::Open { label })).collect()
    }

    /// The action's place in `all`.
    fn index(&self, action: Action) -> usize {
        match action {
            Action::Open { label } => self.unlabelled().len() + label,
            _ => self.unlabelled().iter().position(|&other| other == action).unwrap_or(0),
        }
    }
}

fn generating(tokens: Option<&Vec<usize>>) -> impl Iterator<Item = Action> {
    tokens.into_iter().flatten().enumerate().map(|(at, &token)| Action::Generate { token, starts_word: at == 0 })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tree::actions::{CLOSE, WORD};

    #[test]
    fn both_orders_of_a_worked_example() {
        let (tree, words) =
            ([0, 1, 2, WORD, CLOSE, CLOSE, WORD, 1, WORD, WORD, CLOSE, CLOSE], [vec![7, 8], vec![9], vec![5], vec![6]]);
        for (order, expected) in
            [(Order::TopDown, "(0 (1 (2 7 +8 ) ) 9 (1 5 6 ) )"), (Order::InOrder, "7 +8 (2 ) (1 ) (0 9 5 (1 6 ) ) .")]
        {
            let actions = order.system().actions_of(&tree, &words);
            let shown = actions.iter().map(|action| match action {
                Action::Generate { token, starts_word } => format!("{}{token}", if *starts_word { "" } else { "+" }),
                Action::Open { label } => format!("({label}"),
                Action::Close => ")".to_owned(),
                Action::Final => ".".to_owned(),
            });
            assert_eq!(shown.collect::<Vec<_>>().join(" "), expected);
            assert_eq!(order.system().tree_of(&actions), tree);
        }
    }
}
