//! What the searches for one word share: a beam's and a particle filter's.

use espalier_formats::run::Search;
use espalier_syntax::transitions::Action;

use super::{
    Stepper,
    hypothesis::{Hypothesis, catch_up},
    rules::Rules,
};

pub trait WordSearch<'a, State>: Sized {
    /// From the hypotheses that reached the word before. No `tokens` stand for the sentence's end.
    fn new(kept: Vec<Hypothesis<State>>, tokens: &'a [usize], settings: Search) -> Self;

    /// One round of each search. Every call of the model serves them all.
    fn round(model: &impl Stepper<State = State>, rules: &Rules, searches: &mut [Self]);

    fn is_done(&self) -> bool;

    /// Those that have reached the word, the best first.
    fn into_complete(self) -> Vec<Hypothesis<State>>;
}

/// A hypothesis that completes the word, or the sentence.
pub struct Candidate<'a, State> {
    /// Its probability has all but the `unscored` tokens.
    pub hypothesis: Hypothesis<State>,
    pub unscored: &'a [usize],
    starts_word: bool,
    /// Exact once no token is unscored.
    pub bound: f64,
}

impl<'a, State: Clone> Candidate<'a, State> {
    /// `log_p` has the action, and none of the tokens.
    pub fn new(from: &Hypothesis<State>, action: Action, log_p: f64, tokens: &'a [usize]) -> Self {
        let mut hypothesis = if tokens.is_empty() { from.extended(action, log_p) } else { from.clone() };
        hypothesis.log_p = log_p;
        Self { hypothesis, unscored: tokens, starts_word: true, bound: log_p }
    }
}

/// Scores up to `count` more tokens of each candidate, with one wait.
pub fn score_tokens<M: Stepper>(model: &M, rules: &Rules, candidates: &mut [&mut Candidate<M::State>], count: usize) {
    let mut asked = Vec::new();
    for _ in 0..count {
        let mut going = Vec::from_iter(candidates.iter_mut().enumerate().filter(|(_, one)| !one.unscored.is_empty()));
        if going.is_empty() {
            break;
        }
        catch_up(model, going.iter_mut().map(|(_, candidate)| &mut candidate.hypothesis));
        let tokens =
            model.tokens(&Vec::from_iter(going.iter().map(|(_, one)| (&one.hypothesis.state, one.unscored[0]))));
        // Each with the state that goes on with the word, if it is inside one.
        let mut askers = Vec::new();
        for (index, Candidate { hypothesis, unscored, starts_word, .. }) in going {
            askers.push((index, (!*starts_word).then(|| hypothesis.state.clone())));
            let action = Action::Generate { token: unscored[0], starts_word: *starts_word };
            (*hypothesis, *unscored, *starts_word) =
                (hypothesis.extended(action, hypothesis.log_p), &unscored[1..], false);
        }
        asked.push((askers, tokens));
    }
    for (askers, tokens) in asked {
        for ((index, inside), &token) in askers.into_iter().zip(model.downloads().read(&tokens)) {
            let Candidate { hypothesis, bound, .. } = &mut *candidates[index];
            let going_on = inside.map_or(0.0, |state| rules.inside_a_word(model.actions(&state)));
            *bound = hypothesis.log_p + going_on + f64::from(token);
            hypothesis.log_p = *bound;
        }
    }
}
