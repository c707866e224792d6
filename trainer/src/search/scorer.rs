//! Word surprisals and parses, from a search, from a parser's proposals, or from both.

use std::{collections::BTreeMap, f64::consts::LN_2};

use anyhow::Result;
use espalier_formats::{
    run::{Bounds, Search},
    tokenize::{Encoder, Tokenizer, Tokens},
};
use espalier_syntax::transitions::Action;

use super::{
    Stepper,
    follow::follow,
    generation::Generator,
    rules::{Rules, log_sum},
    sentences::{Found, Searcher, Sentence},
    union::Sets,
};
use crate::{
    grammar::{Grammar, Vocabulary},
    sampling::{Sample, Sampling},
    scorer::{Joint, Parse, Parser, Proposer, Scored, ScoredWord, Scorer},
};

/// A Transformer holds a state for each action of a given tree, where a search's hypotheses share most of theirs.
const STATES_OF_A_SENTENCE: usize = 8;
/// Enough to keep the model's calls full until near their end.
const PROPOSALS_AT_A_TIME: usize = 8192;

pub struct SearchScorer<'a, M> {
    pub model: M,
    pub grammar: &'a Grammar,
    pub tokenizer: &'a Tokenizer,
    pub vocabulary: Vocabulary,
    /// It has this, or the next, or both.
    pub search: Option<Search>,
    pub proposer: Option<Box<dyn Proposer + 'a>>,
    /// Whether a particle filter runs again with half as many.
    pub halves: bool,
    /// Whether a parse has all the trees that were found.
    pub ranks: bool,
    pub hypotheses_at_a_time: usize,
}

impl<M: Stepper> SearchScorer<'_, M> {
    fn rules(&self) -> Rules {
        Rules::new(self.grammar, &self.search.unwrap_or_default())
    }

    fn searches(&self) -> Vec<Search> {
        let halved =
            |search: Search| Some(search.with_particles(search.particles.filter(|&all| self.halves && all > 1)? / 2));
        self.search.into_iter().chain(self.search.and_then(halved)).collect()
    }

    /// `searched` has what each search found in each sentence.
    fn with_proposals(
        &self,
        proposer: &dyn Proposer,
        (sentences, words): (&[&[String]], &[Sentence]),
        searched: &[Vec<Found>],
        advance: &mut dyn FnMut(f64),
    ) -> Result<Vec<Option<(Found, Bounds)>>> {
        let (rules, mut united) = (self.rules(), vec![None; sentences.len()]);
        // A pair's two sentences then share the beginnings of their trees.
        let fits = |&at: &usize| words[at].iter().map(Vec::len).sum::<usize>() <= self.model.most_tokens();
        let mut sorted = Vec::from_iter((0..sentences.len()).filter(fits));
        sorted.sort_by_key(|&at| sentences[at]);
        let work = |some: &[usize]| some.iter().map(|&at| words[at].len()).sum::<usize>() as f64;
        for portion in sorted.chunks(PROPOSALS_AT_A_TIME.div_ceil(proposer.count())) {
            let proposed = proposer.propose(&Vec::from_iter(portion.iter().map(|&at| sentences[at])), self.grammar)?;
            let (mut derivations, mut sets) = (Vec::new(), Vec::new());
            for (&at, trees) in portion.iter().zip(proposed) {
                let mut add = |set: Vec<Vec<Action>>| {
                    let start = derivations.len();
                    derivations.extend(set);
                    start..derivations.len()
                };
                let [own, with_half] = [0, 1].map(|search| {
                    Some(add(searched.get(search)?[at].histories.iter().map(|history| history.to_vec()).collect()))
                });
                sets.push(Sets {
                    searched: own.unwrap_or_default(),
                    searched_with_half: with_half,
                    proposed: add(trees.iter().map(|tree| rules.system.actions_of(tree, &words[at])).collect()),
                    half_of_the_proposals: proposer.count() / 2,
                });
            }
            let followed = follow(&self.model, &rules, &derivations, self.derivations_at_a_time());
            portion
                .iter()
                .zip(sets)
                .for_each(|(&at, sets)| united[at] = sets.united(&derivations, &followed, self.ranks));
            advance(work(portion) / work(&sorted));
        }
        Ok(united)
    }

    fn derivations_at_a_time(&self) -> usize {
        self.hypotheses_at_a_time.div_ceil(STATES_OF_A_SENTENCE)
    }

    fn scored(
        &self,
        Found { prefixes, measures, best, finished, .. }: Found,
        bounds: Bounds,
        tokens: &Tokens,
    ) -> Scored {
        let (system, words) = (self.grammar.order.system(), self.vocabulary.words(tokens));
        let prefix = |steps: usize| steps.checked_sub(1).map_or(0.0, |last| prefixes[last]);
        let mut steps = (0..).map(|step| ScoredWord {
            bits: (prefix(step) - prefix(step + 1)) / LN_2,
            parser: measures.get(step).copied(),
            ..ScoredWord::default()
        });
        let word = |(at, own): (usize, &Vec<usize>)| {
            let all = ScoredWord::total(steps.by_ref().take(if system.acts_inside_words() { own.len() } else { 1 }));
            ScoredWord { parser: all.parser, ..ScoredWord::new(all.bits, self.tokenizer, tokens, at) }
        };
        // Arcs and attachments can spell one tree in several ways.
        let mut by_tree = BTreeMap::<_, Vec<f64>>::new();
        finished
            .into_iter()
            .for_each(|(actions, log_p)| by_tree.entry(system.tree_of(&actions, &words)).or_default().push(log_p));
        let mut ranked = Vec::from_iter(by_tree.into_iter().map(|(tree, ways)| (tree, log_sum(ways.into_iter()))));
        ranked.sort_by(|a, b| b.1.total_cmp(&a.1));
        let parse =
            Parse { tree: system.tree_of(&best, &words), ranked, log_probability: prefix(prefixes.len()), bounds };
        Scored { words: (1..).zip(&words).map(word).collect(), parse: Some(parse) }
    }
}

/// `with_half` is what a filter with half the particles has found.
fn without_proposals(found: Found, with_half: Option<&Found>) -> Option<(Found, Bounds)> {
    let halved = with_half.filter(|half| !half.outgrown).map(|half| -half.prefixes[half.measures.len() - 1] / LN_2);
    (!found.outgrown).then(|| (found, Bounds { halved, ..Bounds::default() }))
}

impl<M: Stepper> Scorer for SearchScorer<'_, M> {
    fn score(&self, sentences: &[&[String]], advance: &mut dyn FnMut(usize)) -> Result<Vec<Option<Scored>>> {
        let _no_gradients = tch::no_grad_guard();
        let mut encoder = Encoder::new(self.tokenizer);
        let tokens = sentences.iter().map(|words| encoder.encode(words)).collect::<Result<Vec<_>>>()?;
        let words = Vec::from_iter(tokens.iter().map(|tokens| self.vocabulary.words(tokens)));
        let (rules, searches, mut done, mut told) = (self.rules(), self.searches(), 0.0, 0);
        let steps = Vec::from_iter(words.iter().map(|words| rules.steps(words)));
        // Sentences finish in bursts, so the work is told as it goes, in sentences' worth.
        let worth_of_a_pass = sentences.len() as f64 / (searches.len() + usize::from(self.proposer.is_some())) as f64;
        let mut by_shares = |share: f64| {
            done += share * worth_of_a_pass;
            let due = sentences.len().min(done as usize);
            advance(due - std::mem::replace(&mut told, due));
        };
        let search = |&settings: &Search| {
            let (hypotheses_at_a_time, keeps_histories) = (self.hypotheses_at_a_time, self.proposer.is_some());
            Searcher {
                model: &self.model,
                rules: &rules,
                settings,
                hypotheses_at_a_time,
                keeps_histories,
                ranks: self.ranks,
            }
            .search(&steps, &mut by_shares)
        };
        let mut searched = Vec::from_iter(searches.iter().map(search));
        let found = match self.proposer.as_deref() {
            Some(proposer) => self.with_proposals(proposer, (sentences, &words), &searched, &mut by_shares)?,
            None => {
                let (own, with_half) = (searched.remove(0), searched.first());
                let alone = |(at, found): (usize, _)| without_proposals(found, with_half.map(|all| &all[at]));
                own.into_iter().enumerate().map(alone).collect()
            }
        };
        advance(sentences.len() - told);
        let scored = |(found, tokens): (Option<_>, _)| found.map(|(found, bounds)| self.scored(found, bounds, tokens));
        Ok(found.into_iter().zip(&tokens).map(scored).collect())
    }

    fn tokenizer(&self) -> &Tokenizer {
        self.tokenizer
    }

    fn generate(&self, sampling: &Sampling) -> Result<Option<Vec<Sample>>> {
        Generator::new(&self.model, self.rules(), self.tokenizer, &self.vocabulary, sampling)?
            .generate(self.search.unwrap_or_default())
    }

    fn parser(&self) -> Option<&dyn Parser> {
        Some(self)
    }
}

impl<M: Stepper> Parser for SearchScorer<'_, M> {
    fn grammar(&self) -> &Grammar {
        self.grammar
    }

    fn joint(&self, sentences: &[(&[String], Vec<i32>)]) -> Result<Vec<Joint>> {
        let _no_gradients = tch::no_grad_guard();
        let (mut encoder, rules) = (Encoder::new(self.tokenizer), self.rules());
        let derivation = |(words, tree): &(&[String], Vec<i32>)| {
            Ok(rules.system.actions_of(tree, &self.vocabulary.words(&encoder.encode(words)?)))
        };
        let derivations = sentences.iter().map(derivation).collect::<Result<Vec<_>>>()?;
        let followed = follow(&self.model, &rules, &derivations, self.derivations_at_a_time());
        Ok(followed.into_iter().map(|followed| followed.joint).collect())
    }
}
