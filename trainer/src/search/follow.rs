//! The probabilities of given actions. Derivations that begin alike share the work of that beginning.

use espalier_syntax::transitions::Action;

use super::{
    Stepper,
    hypothesis::{Hypothesis, catch_up},
    rules::Rules,
};
use crate::scorer::Joint;

/// A beginning of a derivation. Those with the same actions have the same number.
#[derive(Clone, Copy, Default)]
pub struct Beginning {
    pub number: usize,
    pub log_p: f64,
}

#[derive(Clone, Default)]
pub struct Followed {
    pub joint: Joint,
    /// Up to each word's last token.
    pub words: Vec<Beginning>,
    /// Given if the actions end the sentence.
    pub whole: Option<Beginning>,
}

/// The derivations that share their first `taken` actions, and have more.
struct Node<'a, State> {
    hypothesis: Hypothesis<State>,
    members: &'a [usize],
    taken: usize,
}

/// The first of the actions, as a search that renormalizes counts it.
fn renormalized<State>(rules: &Rules, from: &Hypothesis<State>, rest: &[Action], all: &[f32]) -> f64 {
    if let Action::Generate { starts_word: false, .. } = rest[0] {
        return rules.inside_a_word(all);
    }
    let (index, words_remain) = (rules.system.index(rest[0]), rest.iter().any(|action| action.token().is_some()));
    let legal = rules.choices(from.parser, words_remain, all).find(|(legal, _)| rules.system.index(*legal) == index);
    // An action beyond the limits keeps its own probability, so that its tree can be a search error.
    legal.map_or(all[index].into(), |(_, log_p)| log_p)
}

/// None is empty. Each call of the model serves at most `at_a_time` beginnings.
pub fn follow<M: Stepper>(model: &M, rules: &Rules, derivations: &[Vec<Action>], at_a_time: usize) -> Vec<Followed> {
    let (mut sorted, mut all) = (Vec::from_iter(0..derivations.len()), vec![Followed::default(); derivations.len()]);
    sorted.sort_by_key(|&member| &derivations[member]);
    let (mut waiting, mut number) =
        (vec![Node { hypothesis: Hypothesis::new(model.begin()), members: &sorted, taken: 0 }], 0);
    while !waiting.is_empty() {
        // The newest go first, so that few states are held.
        let mut nodes = waiting.split_off(waiting.len().saturating_sub(at_a_time));
        catch_up(model, nodes.iter_mut().map(|node| &mut node.hypothesis));
        let branches = Vec::from_iter(nodes.iter().flat_map(|node| {
            let next = |member: usize| derivations[member][node.taken];
            node.members
                .chunk_by(move |&a, &b| next(a) == next(b))
                .map(move |members| (node, next(members[0]), members))
        }));
        let queries = branches.iter().filter_map(|(node, action, _)| Some((&node.hypothesis.state, action.token()?)));
        let tokens = model.tokens(&Vec::from_iter(queries));
        let mut tokens = model.downloads().read(&tokens).iter().copied();
        for (Node { hypothesis: from, taken, .. }, action, members) in branches {
            let (actions, outgrown) = (model.actions(&from.state), !model.fits(&from.state));
            let of_action = f64::from(actions[rules.system.index(action)]);
            let of_token = f64::from(action.token().and_then(|_| tokens.next()).unwrap_or(0.0));
            number += 1;
            let beginning = Beginning { number, log_p: from.log_p + of_action + of_token };
            for &member in members {
                let (Followed { joint, words, whole }, rest) = (&mut all[member], &derivations[member][*taken..]);
                let searched = if rules.renormalize { renormalized(rules, from, rest, actions) } else { of_action };
                *joint = Joint { own: beginning.log_p, searched: joint.searched + searched + of_token, outgrown };
                if let Action::Generate { starts_word, .. } = action {
                    words.pop_if(|_| !starts_word);
                    words.push(beginning);
                }
                *whole = rules.system.ends_the_sentence(&from.parser, action).then_some(beginning);
            }
            // A derivation sorts before those that go on from it.
            let members = &members[members.partition_point(|&member| derivations[member].len() == taken + 1)..];
            let next = || Node { hypothesis: from.extended(action, beginning.log_p), members, taken: taken + 1 };
            waiting.extend((!members.is_empty()).then(next));
        }
    }
    all
}
