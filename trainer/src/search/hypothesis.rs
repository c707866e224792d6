//! The actions so far of one analysis. Hypotheses share their histories and the model's states.

use espalier_syntax::transitions::{Action, ParserState};

use super::Stepper;
use crate::chain::Chain;

#[derive(Clone)]
pub struct Hypothesis<State> {
    pub log_p: f64,
    pub parser: ParserState,
    pub history: Chain<Action>,
    pub state: State,
    /// The last action, while `state` is still the one before it. Most hypotheses are dropped before it is computed.
    pending: Option<Action>,
}

impl<State: Clone> Hypothesis<State> {
    pub fn new(state: State) -> Self {
        Self { log_p: 0.0, parser: ParserState::default(), history: Chain::default(), state, pending: None }
    }

    /// This one must have caught up.
    pub fn extended(&self, action: Action, log_p: f64) -> Self {
        let (parser, history) = (self.parser.after(action), self.history.pushed(action));
        Self { log_p, parser, history, state: self.state.clone(), pending: Some(action) }
    }
}

/// Brings all their states up to date, in one batch.
pub fn catch_up<'a, M: Stepper<State: 'a>>(model: &M, hypotheses: impl Iterator<Item = &'a mut Hypothesis<M::State>>) {
    let behind: Vec<_> = hypotheses.filter_map(|hypothesis| Some((hypothesis.pending.take()?, hypothesis))).collect();
    if !behind.is_empty() {
        let states =
            model.advance(&behind.iter().map(|(action, hypothesis)| (&hypothesis.state, *action)).collect::<Vec<_>>());
        behind.into_iter().zip(states).for_each(|((_, hypothesis), state)| hypothesis.state = state);
    }
}
