//! A phrase structure as top-down actions: a label's index opens a phrase. Preterminals give no action.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

use super::{Item, PhraseTree};

pub const WORD: i32 = -1;
pub const CLOSE: i32 = -2;

/// Labels, numbered in the order in which they first appear.
#[derive(Default)]
pub struct Labels {
    pub names: Vec<String>,
    indices: HashMap<String, i32>,
}

impl Labels {
    pub fn get(&self, name: &str) -> Option<i32> {
        self.indices.get(name).copied()
    }

    pub fn index(&mut self, name: &str) -> i32 {
        if let Some(index) = self.get(name) {
            return index;
        }
        let index = self.names.len() as i32;
        self.indices.insert(name.to_owned(), index);
        self.names.push(name.to_owned());
        index
    }
}

pub fn of_tree(tree: &PhraseTree, labels: &mut Labels) -> Vec<i32> {
    let actions = tree.0.iter().enumerate().filter_map(|(at, item)| match item {
        Item::Open(label) => tree.preterminal_at(at).is_none().then(|| labels.index(label)),
        Item::Word(_) => Some(WORD),
        Item::Close => tree.preterminal_at(at - 2).is_none().then_some(CLOSE),
    });
    actions.collect()
}

/// Whether they are one phrase over `words` words, with no empty phrase and no label from `labels` on.
pub fn are_a_tree(actions: &[i32], words: usize, labels: usize) -> bool {
    let mut open = 0;
    for (at, &action) in actions.iter().enumerate() {
        match action {
            WORD if open > 0 => {}
            CLOSE if open > 0 && actions[at - 1] < 0 => open -= 1,
            0.. if (action as usize) < labels && (open > 0 || at == 0) => open += 1,
            _ => return false,
        }
    }
    open == 0 && actions.iter().filter(|&&action| action == WORD).count() == words
}

/// The inverse of `of_tree`. `None` if the actions do not suit the words and labels.
pub fn to_tree(actions: &[i32], words: &[String], tags: &[String], labels: &[String]) -> Option<PhraseTree> {
    let (mut items, mut tagged) = (Vec::new(), words.iter().cloned().zip(tags.iter().cloned()));
    for &action in actions {
        match action {
            CLOSE => items.push(Item::Close),
            WORD => match tagged.next()? {
                (word, tag) if tag.is_empty() => items.push(Item::Word(word)),
                (word, tag) => items.extend([Item::Open(tag), Item::Word(word), Item::Close]),
            },
            label => items.push(Item::Open(labels.get(usize::try_from(label).ok()?)?.clone())),
        }
    }
    Some(PhraseTree(items))
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Limits {
    pub max_open: usize,
    pub max_opens_in_a_row: usize,
}

impl Limits {
    fn allow(&mut self, open: usize, opens_in_a_row: usize) {
        self.max_open = self.max_open.max(open);
        self.max_opens_in_a_row = self.max_opens_in_a_row.max(opens_in_a_row);
    }
}

/// The least that a search must allow in order to reach some trees.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct SearchLimits {
    pub top_down: Limits,
    pub in_order: Limits,
}

impl SearchLimits {
    pub fn widen(&mut self, other: Self) {
        self.top_down.allow(other.top_down.max_open, other.top_down.max_opens_in_a_row);
        self.in_order.allow(other.in_order.max_open, other.in_order.max_opens_in_a_row);
    }

    pub fn reach(&mut self, actions: &[i32]) {
        let mut finished_children: Vec<usize> = Vec::new();
        let (mut top_down_row, mut in_order_open, mut in_order_row) = (0, 0, 0);
        for &action in actions {
            if action >= 0 {
                finished_children.push(0);
                top_down_row += 1;
                self.top_down.allow(finished_children.len(), top_down_row);
                continue;
            }
            top_down_row = 0;
            let closed = if action == CLOSE { finished_children.pop() } else { None };
            in_order_open -= usize::from(closed.is_some());
            if closed != Some(1) {
                in_order_row = 0;
            }
            // In-order opens a phrase when its first child is finished.
            if let Some(children) = finished_children.last_mut() {
                *children += 1;
                if *children == 1 {
                    (in_order_open, in_order_row) = (in_order_open + 1, in_order_row + 1);
                    self.in_order.allow(in_order_open, in_order_row);
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::treebank::brackets::tests::tree;

    #[test]
    fn only_one_whole_tree_passes() {
        assert!(are_a_tree(&[0, 1, WORD, CLOSE, WORD, CLOSE], 2, 2));
        for broken in [
            &[][..],
            &[WORD, WORD],
            &[0, WORD, WORD],
            &[0, WORD, CLOSE],
            &[0, WORD, WORD, CLOSE, CLOSE],
            &[0, WORD, CLOSE, 0, WORD, CLOSE],
            &[0, WORD, CLOSE, WORD],
            &[0, 1, CLOSE, WORD, WORD, CLOSE],
            &[2, WORD, WORD, CLOSE],
            &[0, WORD, WORD, -3],
        ] {
            assert!(!are_a_tree(broken, 2, 2), "{broken:?}");
        }
    }

    #[test]
    fn actions_skip_preterminals_and_give_the_tree_back() {
        let (tree, mut labels) = (tree("(S (NP (NP (N dogs))) bark (NP (N a) (N lot)))"), Labels::default());
        let actions = of_tree(&tree, &mut labels);
        assert_eq!(actions, [0, 1, 1, WORD, CLOSE, CLOSE, WORD, 1, WORD, WORD, CLOSE, CLOSE]);
        let (words, tags): (Vec<_>, Vec<_>) = tree.tagged_words().map(|(w, t)| (w.to_owned(), t.to_owned())).unzip();
        assert_eq!(to_tree(&actions, &words, &tags, &labels.names), Some(tree));

        // In-order: dogs (NP ) (NP ) (S bark a (NP lot ) )
        let mut limits = SearchLimits::default();
        limits.reach(&actions);
        assert_eq!(limits.top_down, Limits { max_open: 3, max_opens_in_a_row: 3 });
        assert_eq!(limits.in_order, Limits { max_open: 2, max_opens_in_a_row: 3 });
    }
}
