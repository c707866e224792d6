//! The search for one word, round by round.
//!
//! A hypothesis that would generate the word has at first only an upper bound on its probability. The softmax over the
//! vocabulary is taken only if that bound could make a cut, so the result is the same as if it were always taken.
//!
//! On a GPU a round waits twice at most: for the actions together with the bounds, and then for every token of every
//! candidate that could come to matter.
//!
//! Hypotheses below the word's cut can change the result only by ending the rounds sooner. So once many are, the search
//! looks ahead without them. If that finds nothing better, the word is done. If it does, the search goes back.

use espalier_formats::run::Search;
use espalier_syntax::transitions::Action;

use super::{
    Stepper,
    hypothesis::{Hypothesis, catch_up},
    rules::Rules,
};

/// One that completes the word, or the sentence.
struct Candidate<'a, State> {
    /// Its probability has all but the `unscored` tokens.
    hypothesis: Hypothesis<State>,
    unscored: &'a [usize],
    starts_word: bool,
    /// Exact once no token is unscored.
    bound: f64,
}

/// One that stays open.
struct Continuation {
    from: usize,
    action: Action,
    log_p: f64,
}

enum LookAhead<State> {
    NotYet,
    /// With the open hypotheses to go back to.
    From(Vec<Hypothesis<State>>),
    Over,
}

pub struct WordSearch<'a, State> {
    /// Empty for the sentence's end.
    tokens: &'a [usize],
    settings: Search,
    first: Vec<Hypothesis<State>>,
    open: Vec<Hypothesis<State>>,
    continuations: Vec<Continuation>,
    candidates: Vec<Candidate<'a, State>>,
    complete_inside_the_beam: usize,
    look_ahead: LookAhead<State>,
    /// The best `word_beam` so far, the best first.
    pub complete: Vec<Hypothesis<State>>,
}

/// The `rank`th largest, from 1. All values make a cut that has room to spare, and none makes a cut of 0.
fn cut(values: impl Iterator<Item = f64>, rank: usize) -> f64 {
    let mut values: Vec<f64> = values.collect();
    match rank {
        0 => f64::INFINITY,
        _ if values.len() < rank => f64::NEG_INFINITY,
        _ => *values.select_nth_unstable_by(rank - 1, |a, b| b.total_cmp(a)).1,
    }
}

impl<'a, State: Clone> WordSearch<'a, State> {
    pub fn new(kept: Vec<Hypothesis<State>>, tokens: &'a [usize], settings: Search) -> Self {
        let (continuations, candidates, complete) = Default::default();
        Self {
            tokens,
            settings,
            first: kept.clone(),
            open: kept,
            continuations,
            candidates,
            complete_inside_the_beam: 0,
            look_ahead: LookAhead::NotYet,
            complete,
        }
    }

    pub fn is_done(&self) -> bool {
        self.open.is_empty()
    }

    /// Nothing below it can be kept for the next word.
    fn word_cut(&self) -> f64 {
        cut(self.complete.iter().map(|hypothesis| hypothesis.log_p), self.settings.word_beam)
    }

    fn extend(&mut self, model: &impl Stepper<State = State>, rules: &Rules) {
        for (from, hypothesis) in self.open.iter().enumerate() {
            for (action, log_p) in
                rules.choices(hypothesis.parser, !self.tokens.is_empty(), model.actions(&hypothesis.state))
            {
                let log_p = hypothesis.log_p + log_p;
                if !rules.completes(&hypothesis.parser, action) {
                    self.continuations.push(Continuation { from, action, log_p });
                    continue;
                }
                let mut hypothesis =
                    if self.tokens.is_empty() { hypothesis.extended(action, log_p) } else { hypothesis.clone() };
                hypothesis.log_p = log_p;
                self.candidates.push(Candidate { hypothesis, unscored: self.tokens, starts_word: true, bound: log_p });
            }
        }
        let least = cut(self.continuations.iter().map(|open| open.log_p), self.settings.beam);
        self.continuations.retain(|open| open.log_p.total_cmp(&least).is_ge());
        self.continuations.sort_by(|a, b| b.log_p.total_cmp(&a.log_p));
    }

    /// Those that `extend` will make candidates of, each with the word's first token.
    fn generating(&self, rules: &Rules) -> impl Iterator<Item = (&State, usize)> {
        let allowed = self.open.iter().filter(|hypothesis| rules.may_generate(&hypothesis.parser));
        allowed.filter_map(|hypothesis| Some((&hypothesis.state, *self.tokens.first()?)))
    }

    /// The candidates whose exact probability could still change the result. Unless `all_at_once`, the fast track takes
    /// the best bounds first, and more may become doubtful when those are scored.
    fn doubtful(&mut self, all_at_once: bool) -> impl Iterator<Item = &mut Candidate<'a, State>> {
        let Search { beam, fast_track, .. } = self.settings;
        let exact = self.candidates.iter().filter(|candidate| candidate.unscored.is_empty()).map(|exact| exact.bound);
        let mut fast_cut = cut(exact.clone(), fast_track);
        if fast_cut == f64::NEG_INFINITY && !all_at_once {
            fast_cut = cut(self.candidates.iter().map(|candidate| candidate.bound), fast_track);
        }
        let least = if self.continuations.len() + self.candidates.len() <= beam && self.continuations.len() < beam {
            self.word_cut()
        } else {
            cut(self.continuations.iter().map(|open| open.log_p).chain(exact), beam).min(fast_cut.max(self.word_cut()))
        };
        let least = if let LookAhead::From(_) = self.look_ahead { least.max(self.word_cut()) } else { least };
        self.candidates.iter_mut().filter(move |candidate| !candidate.unscored.is_empty() && candidate.bound >= least)
    }

    fn prune(&mut self) {
        let Search { beam, word_beam, fast_track, .. } = self.settings;
        self.candidates.sort_by(|a, b| b.bound.total_cmp(&a.bound));
        let rank = |bound: f64| self.continuations.partition_point(|open| open.log_p > bound);
        let inside =
            (0..).zip(&self.candidates).take_while(|(at, candidate)| at + rank(candidate.bound) < beam).count();
        let earlier_cut = self.word_cut();
        let taken = self.candidates.drain(..).take(inside.max(fast_track));
        let taken =
            Vec::from_iter(taken.filter(|candidate| candidate.unscored.is_empty()).map(|exact| exact.hypothesis));
        if let LookAhead::From(open) = &mut self.look_ahead {
            if taken.iter().any(|found| found.log_p >= earlier_cut) {
                (self.open, self.look_ahead) = (std::mem::take(open), LookAhead::Over);
                return self.continuations.clear();
            }
        } else {
            self.complete.extend(taken);
            self.complete.sort_by(|a, b| b.log_p.total_cmp(&a.log_p));
            self.complete.truncate(word_beam);
            self.complete_inside_the_beam += inside;
        }

        // Probabilities only fall, so further rounds change nothing once the best open one misses the word's cut.
        let hopeless = self.continuations.first().is_some_and(|best| best.log_p < self.word_cut());
        let staying = if hopeless || self.complete_inside_the_beam >= beam { 0 } else { beam - inside };
        let staying = self.continuations.drain(..).take(staying);
        self.open = staying.map(|open| self.open[open.from].extended(open.action, open.log_p)).collect();
        let word_cut = self.word_cut();
        let hopeful = self.open.partition_point(|open| open.log_p >= word_cut);
        if matches!(self.look_ahead, LookAhead::NotYet) && 5 * hopeful < 4 * self.open.len() {
            self.look_ahead = LookAhead::From(self.open.clone());
        }
        if let LookAhead::From(_) = self.look_ahead {
            self.open.truncate(hopeful);
        }
        // With no fast track, a whole in-order beam can run into the limit on opens in a row.
        if self.open.is_empty() && self.complete.is_empty() && fast_track == 0 {
            *self = Self::new(self.first.clone(), self.tokens, Search { fast_track: 1, ..self.settings });
        }
    }
}

/// Scores up to `count` more tokens of each candidate, with one wait.
fn score_tokens<M: Stepper>(model: &M, rules: &Rules, candidates: &mut [&mut Candidate<M::State>], count: usize) {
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

/// One round of each search. Every call of the model serves them all.
pub fn round<M: Stepper>(model: &M, rules: &Rules, searches: &mut [WordSearch<M::State>]) {
    catch_up(model, searches.iter_mut().flat_map(|search| &mut search.open));
    let bounds = model.token_bounds(&Vec::from_iter(searches.iter().flat_map(|search| search.generating(rules))));
    searches.iter_mut().for_each(|search| search.extend(model, rules));
    let candidates = searches.iter_mut().flat_map(|search| &mut search.candidates);
    let generating = candidates.filter(|candidate| !candidate.unscored.is_empty());
    generating.zip(model.downloads().read(&bounds)).for_each(|(candidate, &bound)| candidate.bound += f64::from(bound));
    let all_at_once = model.waits_are_costly();
    loop {
        let mut doubtful: Vec<_> = searches.iter_mut().flat_map(|search| search.doubtful(all_at_once)).collect();
        if doubtful.is_empty() {
            break;
        }
        score_tokens(model, rules, &mut doubtful, if all_at_once { usize::MAX } else { 1 });
    }
    searches.iter_mut().for_each(WordSearch::prune);
}
