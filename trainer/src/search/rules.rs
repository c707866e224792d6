//! Which actions are legal, and what each costs.

use espalier_corpus::{
    run::{Order, Search},
    tree::actions::Limits,
};

use crate::models::{actions::Action, grammar::Grammar};

/// All that legality depends on, but the words.
#[derive(Clone, Copy, Default)]
pub struct Position {
    open: usize,
    opens_in_a_row: usize,
    last: Option<Action>,
}

impl Position {
    fn just_opened(&self) -> bool {
        matches!(self.last, Some(Action::Open { .. }))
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

pub struct Rules {
    pub order: Order,
    pub renormalize: bool,
    limits: Limits,
    actions: Vec<Action>,
}

impl Rules {
    pub fn new(grammar: &Grammar, search: &Search) -> Self {
        let limits = Limits {
            max_open: search.max_open.unwrap_or(grammar.limits.max_open),
            max_opens_in_a_row: search.max_opens_in_a_row.unwrap_or(grammar.limits.max_opens_in_a_row),
        };
        let (order, renormalize) = (grammar.order, search.renormalize);
        Self { order, renormalize, limits, actions: Action::all(order, grammar.labels.len()) }
    }

    fn is_legal(&self, at: &Position, action: Action, words_remain: bool) -> bool {
        let has_room = at.open < self.limits.max_open && at.opens_in_a_row < self.limits.max_opens_in_a_row;
        match (action, self.order) {
            (Action::Open { .. }, Order::TopDown) => has_room && words_remain,
            (Action::Open { .. }, Order::InOrder) => has_room && at.last.is_some() && !at.just_opened(),
            (Action::Generate { .. }, order) => {
                words_remain && (at.open > 0 || order == Order::InOrder && at.last.is_none())
            }
            (Action::Close, Order::TopDown) => !at.just_opened() && at.open > usize::from(words_remain),
            (Action::Close, Order::InOrder) => at.open > 0,
            (Action::Final, _) => !words_remain && at.open == 0 && at.last == Some(Action::Close),
        }
    }

    /// Where a word remains.
    pub fn may_generate(&self, at: &Position) -> bool {
        self.is_legal(at, Action::GENERATE, true)
    }

    /// Whether it generates the word, or ends the sentence.
    pub fn completes(&self, at: &Position, action: Action) -> bool {
        match action {
            Action::Generate { .. } | Action::Final => true,
            Action::Close => self.order == Order::TopDown && at.open == 1,
            Action::Open { .. } => false,
        }
    }

    /// The legal actions between two words, with their log probabilities, from the model's for all actions.
    pub fn choices(&self, at: Position, words_remain: bool, all: &[f32]) -> impl Iterator<Item = (Action, f64)> {
        let paired = self.actions.iter().copied().zip(all.iter().copied().map(f64::from));
        let legal = paired.filter(move |&(action, _)| self.is_legal(&at, action, words_remain));
        let total = if self.renormalize { log_sum(legal.clone().map(|(_, log_p)| log_p)) } else { 0.0 };
        legal.map(move |(action, log_p)| (action, log_p - total))
    }

    /// The log probability of going on with a word, which is then the only legal action.
    pub fn inside_a_word(&self, all: &[f32]) -> f64 {
        if self.renormalize { 0.0 } else { all[Action::GENERATE.index(self.order)].into() }
    }
}

pub fn log_sum(logs: impl Iterator<Item = f64> + Clone) -> f64 {
    let largest = logs.clone().fold(f64::NEG_INFINITY, f64::max);
    largest + logs.map(|log| (log - largest).exp()).sum::<f64>().ln()
}
