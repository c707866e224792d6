//! The beam search for one word, round by round.
//!
//! A hypothesis that would generate the word has at first only an upper bound on its probability. The softmax over the
//! vocabulary is taken only if that bound could make a cut, so the result is the same as if it were always taken.
//!
//! On a GPU a round waits twice at most: for the actions together with the bounds, and then for every token of every
//! candidate that could come to matter.
//!
//! The sound stop drops the hypotheses below the word's cut. Under the other they can change the result, but only by
//! ending the rounds sooner. So once many are below it, the search looks ahead without them. If that finds nothing better,
//! the word is done. If it does, the search goes back.

use espalier_formats::run::{Search, Stop};
use espalier_syntax::transitions::Action;

use super::{
    Stepper,
    hypothesis::{Hypothesis, catch_up},
    rules::Rules,
    word::{Candidate, WordSearch, score_tokens},
};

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

pub struct Beam<'a, State> {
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
    complete: Vec<Hypothesis<State>>,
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

impl<'a, State: Clone> Beam<'a, State> {
    fn heeds_the_word_cut(&self) -> bool {
        self.settings.stop == Stop::Sound || matches!(self.look_ahead, LookAhead::From(_))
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
                self.candidates.push(Candidate::new(hypothesis, action, log_p, self.tokens));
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
        let least = if self.heeds_the_word_cut() { least.max(self.word_cut()) } else { least };
        self.candidates.iter_mut().filter(move |candidate| !candidate.unscored.is_empty() && candidate.bound >= least)
    }

    fn prune(&mut self) {
        let Search { beam, word_beam, fast_track, stop, .. } = self.settings;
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
        let is_full = stop == Stop::Count && self.complete_inside_the_beam >= beam;
        let staying = if hopeless || is_full { 0 } else { beam - inside };
        let staying = self.continuations.drain(..).take(staying);
        self.open = staying.map(|open| self.open[open.from].extended(open.action, open.log_p)).collect();
        let word_cut = self.word_cut();
        let hopeful = self.open.partition_point(|open| open.log_p >= word_cut);
        if stop == Stop::Count && matches!(self.look_ahead, LookAhead::NotYet) && 5 * hopeful < 4 * self.open.len() {
            self.look_ahead = LookAhead::From(self.open.clone());
        }
        if self.heeds_the_word_cut() {
            self.open.truncate(hopeful);
        }
        // With no fast track, a whole in-order beam can run into the limit on opens in a row.
        if self.open.is_empty() && self.complete.is_empty() && fast_track == 0 {
            *self = Self::new(self.first.clone(), self.tokens, Search { fast_track: 1, ..self.settings });
        }
    }
}

impl<'a, State: Clone> WordSearch<'a, State> for Beam<'a, State> {
    fn new(kept: Vec<Hypothesis<State>>, tokens: &'a [usize], settings: Search) -> Self {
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

    fn is_done(&self) -> bool {
        self.open.is_empty()
    }

    fn into_complete(self) -> Vec<Hypothesis<State>> {
        self.complete
    }

    fn round(model: &impl Stepper<State = State>, rules: &Rules, searches: &mut [Self]) {
        catch_up(model, searches.iter_mut().flat_map(|search| &mut search.open));
        let bounds = model.token_bounds(&Vec::from_iter(searches.iter().flat_map(|search| search.generating(rules))));
        searches.iter_mut().for_each(|search| search.extend(model, rules));
        let candidates = searches.iter_mut().flat_map(|search| &mut search.candidates);
        let generating = candidates.filter(|candidate| !candidate.unscored.is_empty());
        generating
            .zip(model.downloads().read(&bounds))
            .for_each(|(candidate, &bound)| candidate.bound += f64::from(bound));
        let all_at_once = model.waits_are_costly();
        loop {
            let mut doubtful: Vec<_> = searches.iter_mut().flat_map(|search| search.doubtful(all_at_once)).collect();
            if doubtful.is_empty() {
                break;
            }
            score_tokens(model, rules, &mut doubtful, if all_at_once { usize::MAX } else { 1 });
        }
        searches.iter_mut().for_each(Self::prune);
    }
}
