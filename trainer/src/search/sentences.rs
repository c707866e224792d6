//! Searching many sentences side by side.

use std::collections::BTreeMap;

use espalier_formats::run::Search;
use espalier_syntax::transitions::Action;

use super::{
    Stepper,
    beam::Beam,
    hypothesis::Hypothesis,
    particles::Particles,
    rules::{Rules, log_sum},
    word::WordSearch,
};
use crate::{chain::Chain, scorer::ParserMeasures};

/// Few hypotheses have only one of a filter's particles, and those die soon.
const PARTICLES_FOR_A_HYPOTHESIS: usize = 8;

/// Each word's tokens. There is at least one word.
pub type Sentence = Vec<Vec<usize>>;

#[derive(Clone, Default)]
pub struct Found {
    /// The log probability of each prefix, from the first word's on, and last that of the finished sentence.
    pub prefixes: Vec<f64>,
    /// For each word.
    pub measures: Vec<ParserMeasures>,
    pub best: Vec<Action>,
    /// If they were asked for: those that reached the last word, and those that finished.
    pub histories: Vec<Chain<Action>>,
    /// Likewise: those that finished, with their log probabilities.
    pub finished: Vec<(Vec<Action>, f64)>,
    /// Whether the search was given up, since the words, or a hypothesis that it kept, have outgrown the model's context.
    pub outgrown: bool,
}

/// The sentences that agree up to and with the word that is searched. A suite's conditions share long beginnings.
struct Branch {
    sentences: Vec<usize>,
    word: usize,
    follows_a_sibling: bool,
}

pub struct Searcher<'a, M> {
    pub model: &'a M,
    pub rules: &'a Rules,
    pub settings: Search,
    pub hypotheses_at_a_time: usize,
    pub keeps_histories: bool,
    pub ranks: bool,
}

/// The words and ends to search, with those that sentences share counted once.
fn distinct_beginnings(mut sentences: Vec<&Sentence>) -> usize {
    sentences.sort();
    sentences.dedup();
    let shared = |pair: &[&Sentence]| pair[0].iter().zip(pair[1]).take_while(|(a, b)| a == b).count();
    sentences.iter().map(|words| words.len() + 1).sum::<usize>() - sentences.windows(2).map(shared).sum::<usize>()
}

/// Of the hypotheses that have reached a word, whose probabilities add up to `prefix`.
fn measures<State>(rules: &Rules, kept: &[Hypothesis<State>], prefix: f64) -> ParserMeasures {
    let mean = |value: &dyn Fn(&Hypothesis<State>) -> f64| {
        kept.iter().map(|one| (one.log_p - prefix).exp() * value(one)).sum::<f64>()
    };
    let since_the_last_word = |history: &Chain<Action>| {
        let from_its_start =
            history.iter().skip_while(|action| matches!(action, Action::Generate { starts_word: false, .. }));
        // Every token has one attachment, so it is its joins that tell of work.
        let steps = |action: &Action| if let Action::Attach { spans } = *action { spans } else { 1 };
        1 + from_its_start.skip(1).take_while(|action| action.token().is_none()).map(steps).sum::<usize>()
    };
    ParserMeasures {
        actions: mean(&|one| since_the_last_word(&one.history) as f64),
        open_phrases: mean(&|one| rules.system.unfinished(&one.parser) as f64),
        entropy: mean(&|one| prefix - one.log_p) / std::f64::consts::LN_2,
    }
}

impl<M: Stepper> Searcher<'_, M> {
    /// `advance` hears of each share of the work that is done.
    pub fn search(&self, sentences: &[Sentence], advance: &mut dyn FnMut(f64)) -> Vec<Found> {
        match self.settings.particles {
            Some(particles) => {
                self.by::<Particles<_>>(particles.div_ceil(PARTICLES_FOR_A_HYPOTHESIS), sentences, advance)
            }
            None => self.by::<Beam<_>>(self.settings.beam, sentences, advance),
        }
    }

    /// Each word's search holds about `width` hypotheses.
    fn by<'s, W: WordSearch<'s, M::State>>(
        &self,
        width: usize,
        sentences: &'s [Sentence],
        advance: &mut dyn FnMut(f64),
    ) -> Vec<Found> {
        let (&Self { model, rules, settings, .. }, lanes) = (self, self.hypotheses_at_a_time.div_ceil(width));
        let branches = |members: Vec<usize>, word: usize, kept: &[Hypothesis<M::State>]| {
            let mut by_word = BTreeMap::<&[usize], Vec<usize>>::new();
            for member in members {
                by_word.entry(sentences[member].get(word).map_or(&[], Vec::as_slice)).or_default().push(member);
            }
            let branch = |(at, (tokens, sentences))| {
                (Branch { sentences, word, follows_a_sibling: at > 0 }, W::new(kept.to_vec(), tokens, settings))
            };
            by_word.into_iter().enumerate().map(branch).collect::<Vec<_>>()
        };
        let is_too_long = |words: &Sentence| words.iter().map(Vec::len).sum::<usize>() > model.most_tokens();
        let mut found =
            Vec::from_iter(sentences.iter().map(|words| Found { outgrown: is_too_long(words), ..Found::default() }));
        let searched = Vec::from_iter((0..sentences.len()).filter(|&member| !found[member].outgrown));
        let share = 1.0 / distinct_beginnings(searched.iter().map(|&member| &sentences[member]).collect()) as f64;
        let mut waiting = branches(searched, 0, &[Hypothesis::new(model.begin())]);
        let (mut running, mut searches) = (Vec::new(), Vec::new());
        while !(waiting.is_empty() && running.is_empty()) {
            // The newest go first, so that few hypotheses wait.
            // Those that part at one word start together, so that a model can serve their first moves at once.
            let mut first = waiting.len().saturating_sub(lanes.saturating_sub(running.len()));
            while (1..waiting.len()).contains(&first)
                && waiting[first].0.follows_a_sibling
                && running.len() + waiting.len() - first < 2 * lanes
            {
                first -= 1;
            }
            for (branch, search) in waiting.split_off(first) {
                running.push(branch);
                searches.push(search);
            }
            W::round(model, rules, &mut searches);
            while let Some(lane) = searches.iter().position(W::is_done) {
                let (Branch { sentences: members, word, .. }, kept) =
                    (running.swap_remove(lane), searches.swap_remove(lane).into_complete());
                advance(share);
                if !kept.iter().all(|hypothesis| model.fits(&hypothesis.state)) {
                    members.iter().for_each(|&member| found[member].outgrown = true);
                    continue;
                }
                members
                    .iter()
                    .for_each(|&member| self.record(&mut found[member], sentences[member].len() - word, &kept));
                if word < sentences[members[0]].len() {
                    waiting.extend(branches(members, word + 1, &kept));
                }
            }
        }
        found
    }

    /// `words_left` counts the one that was searched.
    fn record(&self, found: &mut Found, words_left: usize, kept: &[Hypothesis<M::State>]) {
        let prefix = log_sum(kept.iter().map(|hypothesis| hypothesis.log_p));
        found.prefixes.push(prefix);
        if words_left > 0 {
            found.measures.push(measures(self.rules, kept, prefix));
        } else {
            found.best = kept.first().map(|best| best.history.to_vec()).unwrap_or_default();
            found.finished = kept.iter().filter(|_| self.ranks).map(|one| (one.history.to_vec(), one.log_p)).collect();
        }
        if self.keeps_histories && words_left <= 1 {
            found.histories.extend(kept.iter().map(|hypothesis| hypothesis.history.clone()));
        }
    }
}
