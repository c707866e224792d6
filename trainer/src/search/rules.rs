//! Which actions are legal, and what each costs.

use espalier_formats::run::Search;
use espalier_syntax::{
    transitions::{Action, ParserState, TransitionSystem},
    tree::actions::Limits,
};

use crate::grammar::Grammar;

pub struct Rules {
    pub system: &'static dyn TransitionSystem,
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
        let system = grammar.order.system();
        Self { system, renormalize: search.renormalize, limits, actions: system.all(grammar.labels.len()) }
    }

    /// What the search takes as its words.
    pub fn steps(&self, words: &[Vec<usize>]) -> Vec<Vec<usize>> {
        if self.system.acts_inside_words() {
            words.iter().flatten().map(|&token| vec![token]).collect()
        } else {
            words.to_vec()
        }
    }

    /// Where a word remains.
    pub fn may_generate(&self, at: &ParserState) -> bool {
        self.system.is_legal(at, Action::GENERATE, self.limits, true)
    }

    /// Whether it generates the word, or ends the sentence.
    pub fn completes(&self, at: &ParserState, action: Action) -> bool {
        !matches!(action, Action::Open { .. })
            && (action.token().is_some() || self.system.ends_the_sentence(at, action))
    }

    /// The legal actions between two words, with their log probabilities, from the model's for all actions.
    pub fn choices(&self, at: ParserState, words_remain: bool, all: &[f32]) -> impl Iterator<Item = (Action, f64)> {
        let is_legal = move |action| self.system.is_legal(&at, action, self.limits, words_remain);
        let may_open = is_legal(Action::Open { label: 0 });
        let attachments = (0..).map(|spans| Action::Attach { spans });
        let paired = self.actions.iter().copied().chain(attachments).zip(all.iter().copied().map(f64::from));
        let legal = paired
            .filter(move |&(action, _)| if let Action::Open { .. } = action { may_open } else { is_legal(action) });
        let total = if self.renormalize { log_sum(legal.clone().map(|(_, log_p)| log_p)) } else { 0.0 };
        legal.map(move |(action, log_p)| (action, log_p - total))
    }

    /// The log probability of going on with a word, which is then the only legal action.
    pub fn inside_a_word(&self, all: &[f32]) -> f64 {
        if self.renormalize { 0.0 } else { all[self.system.index(Action::GENERATE)].into() }
    }
}

pub fn log_sum(logs: impl Iterator<Item = f64> + Clone) -> f64 {
    let largest = logs.clone().fold(f64::NEG_INFINITY, f64::max);
    largest + logs.map(|log| (log - largest).exp()).sum::<f64>().ln()
}
