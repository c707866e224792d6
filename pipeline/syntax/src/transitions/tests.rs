use std::collections::BTreeSet;

use super::*;
use crate::tree::{
    DependencyTree,
    actions::{CLOSE, WORD},
};

fn shown(actions: &[Action]) -> String {
    let shown = actions.iter().map(|action| match action {
        Action::Generate { token, starts_word } => format!("{}{token}", if *starts_word { "" } else { "+" }),
        Action::Open { label } => format!("({label}"),
        Action::Attach { spans } => format!("^{spans}"),
        Action::Close => ")".to_owned(),
        Action::Final => ".".to_owned(),
        arc => format!("{arc:?}"),
    });
    shown.collect::<Vec<_>>().join(" ")
}

#[test]
fn every_order_of_a_worked_example() {
    let words = [vec![7, 8], vec![9], vec![5], vec![6]];
    let phrases = [0, 1, 2, WORD, CLOSE, CLOSE, WORD, 1, WORD, WORD, CLOSE, CLOSE];
    let binary = [0, 0, WORD, WORD, CLOSE, 0, WORD, WORD, CLOSE, CLOSE];
    for (order, tree, expected) in [
        (Order::TopDown, &phrases[..], "(0 (1 (2 7 +8 ) ) 9 (1 5 6 ) )"),
        (Order::InOrder, &phrases, "7 +8 (2 ) (1 ) (0 9 5 (1 6 ) ) ."),
        (Order::ArcStandard, &[2, 3, 0, 3], "7 +8 9 LeftArc 5 LeftArc 6 RightArc Root ."),
        (Order::Attachments, &binary, "7 ^0 8 ^1 9 ^1 5 ^0 6 ^2 . ^2"),
    ] {
        let actions = order.system().actions_of(tree, &words);
        assert_eq!(shown(&actions), expected);
        assert_eq!(order.system().tree_of(&actions, &words), tree);
    }
}

/// Every legal way from `so_far` to the end, over so many more words of one token.
fn derivations(system: &dyn TransitionSystem, so_far: Vec<Action>, words: usize) -> Vec<Vec<Action>> {
    let state = so_far.iter().fold(ParserState::default(), |state, &action| state.after(action));
    let all = system.all(0).into_iter().chain((0..9).map(|spans| Action::Attach { spans }));
    let onward = |action| {
        let actions = [&so_far[..], &[action]].concat();
        if system.ends_the_sentence(&state, action) {
            return vec![actions];
        }
        derivations(system, actions, words - usize::from(action == Action::GENERATE))
    };
    all.filter(|&action| system.is_legal(&state, action, Limits::default(), words > 0)).flat_map(onward).collect()
}

#[test]
fn legal_actions_give_every_projective_or_binary_tree_and_no_other() {
    // Trees with one root and no crossing arcs, and Catalan's numbers.
    for (order, counts) in [(Order::ArcStandard, [1, 2, 7, 30, 143]), (Order::Attachments, [1, 1, 2, 5, 14])] {
        for (length, count) in (1..).zip(counts) {
            let (system, words) = (order.system(), vec![vec![0]; length]);
            let all = derivations(system, Vec::new(), length);
            let trees = BTreeSet::from_iter(all.iter().map(|actions| system.tree_of(actions, &words)));
            assert_eq!(trees.len(), count);
            for tree in trees {
                let actions = system.actions_of(&tree, &words);
                assert!(all.contains(&actions) && system.tree_of(&actions, &words) == tree);
                if order == Order::ArcStandard {
                    let tree = DependencyTree {
                        heads: tree.iter().map(|&head| head as usize).collect(),
                        ..Default::default()
                    };
                    assert!(tree.check().is_ok() && tree.check_projective().is_ok());
                }
            }
        }
    }
}

#[test]
fn a_span_that_cuts_a_word_is_no_phrase() {
    // (((a b) b') c), where b and b' are one word.
    let attached = [0, 1, 1, 1].into_iter().flat_map(|spans| [Action::GENERATE, Action::Attach { spans }]);
    let tree = Order::Attachments.system().tree_of(&Vec::from_iter(attached), &[vec![0], vec![0, 0], vec![0]]);
    assert_eq!(tree, [0, 0, WORD, WORD, CLOSE, WORD, CLOSE]);
}
