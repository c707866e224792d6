//! Searching many sentences side by side, and following their given trees.

use std::collections::BTreeMap;

use espalier_formats::run::Search;
use espalier_syntax::transitions::Action;

use super::{
    Stepper,
    hypothesis::{Hypothesis, catch_up},
    rules::{Rules, log_sum},
    word::{self, WordSearch},
};
use crate::scorer::Joint;

/// Each word's tokens. There is at least one word.
pub type Sentence = Vec<Vec<usize>>;

#[derive(Clone, Default)]
pub struct Found {
    /// The log probability of each prefix, from the first word's on, and last that of the finished sentence.
    pub prefixes: Vec<f64>,
    pub best: Vec<Action>,
    /// Whether the search was given up, since the words, or a hypothesis that it kept, have outgrown the model's context.
    pub outgrown: bool,
}

/// The sentences that agree up to and with the word that is searched. A suite's conditions share long beginnings.
struct Branch {
    sentences: Vec<usize>,
    word: usize,
    follows_a_sibling: bool,
}

/// Searches about `lanes` words at a time. `advance` hears of finished sentences.
pub fn search<M: Stepper>(
    model: &M,
    rules: &Rules,
    settings: Search,
    sentences: &[Sentence],
    lanes: usize,
    advance: &mut dyn FnMut(usize),
) -> Vec<Found> {
    let branches = |members: Vec<usize>, word: usize, kept: &[Hypothesis<M::State>]| {
        let mut by_word = BTreeMap::<&[usize], Vec<usize>>::new();
        for member in members {
            by_word.entry(sentences[member].get(word).map_or(&[], Vec::as_slice)).or_default().push(member);
        }
        let branch = |(at, (tokens, sentences))| {
            (Branch { sentences, word, follows_a_sibling: at > 0 }, WordSearch::new(kept.to_vec(), tokens, settings))
        };
        by_word.into_iter().enumerate().map(branch).collect::<Vec<_>>()
    };
    let is_too_long = |words: &Sentence| words.iter().map(Vec::len).sum::<usize>() > model.most_tokens();
    let mut found =
        Vec::from_iter(sentences.iter().map(|words| Found { outgrown: is_too_long(words), ..Found::default() }));
    let searched = Vec::from_iter((0..sentences.len()).filter(|&member| !found[member].outgrown));
    advance(sentences.len() - searched.len());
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
        word::round(model, rules, &mut searches);
        while let Some(lane) = searches.iter().position(WordSearch::is_done) {
            let (Branch { sentences: members, word, .. }, kept) =
                (running.swap_remove(lane), searches.swap_remove(lane).complete);
            if !kept.iter().all(|hypothesis| model.fits(&hypothesis.state)) {
                members.iter().for_each(|&member| found[member].outgrown = true);
                advance(members.len());
                continue;
            }
            let prefix = log_sum(kept.iter().map(|hypothesis| hypothesis.log_p));
            members.iter().for_each(|&member| found[member].prefixes.push(prefix));
            if word < sentences[members[0]].len() {
                waiting.extend(branches(members, word + 1, &kept));
                continue;
            }
            let mut best: Vec<Action> = kept.iter().take(1).flat_map(|best| best.history.iter().copied()).collect();
            best.reverse();
            members.iter().for_each(|&member| found[member].best.clone_from(&best));
            advance(members.len());
        }
    }
    found
}

/// The probability of each whole sequence of actions.
pub fn follow<M: Stepper>(model: &M, rules: &Rules, sequences: &[Vec<Action>]) -> Vec<Joint> {
    let (start, mut joints) = (Hypothesis::new(model.begin()), vec![Joint::default(); sequences.len()]);
    let mut going: Vec<_> =
        sequences.iter().zip(&mut joints).map(|(actions, joint)| (start.clone(), &actions[..], joint)).collect();
    while !going.is_empty() {
        catch_up(model, going.iter_mut().map(|(hypothesis, ..)| hypothesis));
        let queries = going.iter().filter_map(|(hypothesis, rest, _)| Some((&hypothesis.state, rest[0].token()?)));
        let tokens = model.tokens(&queries.collect::<Vec<_>>());
        let mut tokens = model.downloads().read(&tokens).iter().copied();
        for (hypothesis, rest, joint) in &mut going {
            let (action, all) = (rest[0], model.actions(&hypothesis.state));
            let (index, words_remain) =
                (rules.system.index(action), rest.iter().any(|action| action.token().is_some()));
            let searched = match action {
                _ if !rules.renormalize => all[index].into(),
                Action::Generate { starts_word: false, .. } => rules.inside_a_word(all),
                _ => {
                    // An action beyond the limits keeps its own probability, so that its tree can be a search error.
                    let mut choices = rules.choices(hypothesis.parser, words_remain, all);
                    choices
                        .find(|(legal, _)| rules.system.index(*legal) == index)
                        .map_or(all[index].into(), |(_, log_p)| log_p)
                }
            };
            let of_token = f64::from(action.token().and_then(|_| tokens.next()).unwrap_or(0.0));
            joint.outgrown = !model.fits(&hypothesis.state);
            joint.own += f64::from(all[index]) + of_token;
            joint.searched += searched + of_token;
            (*hypothesis, *rest) = (hypothesis.extended(action, joint.own), &rest[1..]);
        }
        going.retain(|(_, rest, _)| !rest.is_empty());
    }
    joints
}
