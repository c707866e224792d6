//! The particle filter for one word (Crabbé, Fabre and Pallier 2019): a beam that widens where the model is unsure.
//!
//! Counts only decide what is kept. Probabilities are the model's own, so their sum is a bound.

use espalier_formats::run::Search;
use espalier_syntax::transitions::Action;

use super::{
    Stepper,
    hypothesis::{Hypothesis, catch_up},
    rules::{Rules, log_sum},
    word::{Candidate, WordSearch, score_tokens},
};

/// Where the word needs actions that the model finds very unlikely, more particles would only open phrases without end.
/// So after this many doublings, closing and generating need no particle. Of two arcs only one is forced, or each round would double the hypotheses.
const DOUBLINGS_BEFORE_FORCING: i32 = 4;

pub struct Particles<'a, State> {
    tokens: &'a [usize],
    particles: f64,
    doublings: i32,
    first: Vec<Hypothesis<State>>,
    /// Each with its count.
    open: Vec<(Hypothesis<State>, f64)>,
    candidates: Vec<Candidate<'a, State>>,
}

fn counts(particles: f64, log_ps: impl Iterator<Item = f64> + Clone) -> impl Iterator<Item = f64> {
    let total = log_sum(log_ps.clone());
    log_ps.map(move |log_p| (particles * (log_p - total).exp()).round_ties_even())
}

/// Drops those that get no particle, but never the best.
fn thin<State>(all: &mut Vec<Candidate<State>>, particles: f64) {
    all.sort_by(|a, b| b.bound.total_cmp(&a.bound));
    let living = counts(particles, all.iter().map(|one| one.bound)).filter(|&count| count > 0.0).count();
    all.truncate(living.max(1));
}

impl<State: Clone> Particles<'_, State> {
    fn start(&mut self) {
        let counts = counts(self.particles * 2f64.powi(self.doublings), self.first.iter().map(|one| one.log_p));
        // They come best first.
        let living = self.first.iter().zip(counts).enumerate().take_while(|(at, (_, count))| *at == 0 || *count > 0.0);
        self.open = living.map(|(_, (hypothesis, count))| (hypothesis.clone(), count)).collect();
    }

    fn extend(&mut self, model: &impl Stepper<State = State>, rules: &Rules) {
        for (from, count) in std::mem::take(&mut self.open) {
            let choices =
                Vec::from_iter(rules.choices(from.parser, !self.tokens.is_empty(), model.actions(&from.state)));
            for (&(action, log_p), count) in choices.iter().zip(counts(count, choices.iter().map(|choice| choice.1))) {
                let is_forced = self.doublings >= DOUBLINGS_BEFORE_FORCING
                    && !matches!(action, Action::Open { .. } | Action::RightArc);
                match (count > 0.0 || is_forced, rules.completes(&from.parser, action)) {
                    (false, _) => {}
                    (true, true) => {
                        self.candidates.push(Candidate::new(&from, action, from.log_p + log_p, self.tokens))
                    }
                    (true, false) => self.open.push((from.extended(action, from.log_p + log_p), count)),
                }
            }
        }
        // A broken model's counts are no numbers, however many there are. Its word then has no probability.
        if self.open.is_empty() && self.candidates.is_empty() && self.doublings < f64::MAX_EXP {
            self.doublings += 1;
            self.start();
        }
    }
}

impl<'a, State: Clone> WordSearch<'a, State> for Particles<'a, State> {
    fn new(first: Vec<Hypothesis<State>>, tokens: &'a [usize], settings: Search) -> Self {
        let particles = settings.particles.unwrap_or(1) as f64;
        let mut filter = Self { tokens, particles, doublings: 0, first, open: Vec::new(), candidates: Vec::new() };
        filter.start();
        filter
    }

    fn round(model: &impl Stepper<State = State>, rules: &Rules, filters: &mut [Self]) {
        catch_up(model, filters.iter_mut().flat_map(|filter| &mut filter.open).map(|(hypothesis, _)| hypothesis));
        filters.iter_mut().for_each(|filter| filter.extend(model, rules));
        let mut generating = Vec::from_iter(filters.iter_mut().filter(|filter| filter.open.is_empty()));
        score_tokens(model, rules, &mut Vec::from_iter(generating.iter_mut().flat_map(|one| &mut one.candidates)), 1);
        for filter in generating.into_iter().filter(|filter| !filter.is_done()) {
            thin(&mut filter.candidates, filter.particles);
        }
    }

    fn is_done(&self) -> bool {
        self.open.is_empty() && self.candidates.iter().all(|candidate| candidate.unscored.is_empty())
    }

    fn into_complete(mut self) -> Vec<Hypothesis<State>> {
        self.candidates.sort_by(|a, b| b.bound.total_cmp(&a.bound));
        self.candidates.into_iter().map(|candidate| candidate.hypothesis).collect()
    }
}
