//! A sentence and its tree as the actions of a model of both.

use espalier_corpus::{
    run::Order,
    tree::actions::{CLOSE, WORD},
};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Action {
    /// `token` is a row of the model's embedding.
    Generate {
        token: usize,
        starts_word: bool,
    },
    Close,
    Final,
    Open {
        label: usize,
    },
}

impl Action {
    /// Stands for generating whatever comes next.
    pub const GENERATE: Self = Self::Generate { token: 0, starts_word: true };

    /// Its place in the softmax over actions.
    pub fn index(self, order: Order) -> usize {
        match self {
            Self::Generate { .. } => 0,
            Self::Close => 1,
            Self::Final => 2,
            Self::Open { label } => 2 + usize::from(order == Order::InOrder) + label,
        }
    }

    /// In the order of `index`.
    pub fn all(order: Order, labels: usize) -> Vec<Self> {
        let last = (order == Order::InOrder).then_some(Self::Final);
        [Self::GENERATE, Self::Close]
            .into_iter()
            .chain(last)
            .chain((0..labels).map(|label| Self::Open { label }))
            .collect()
    }
}

/// From a dataset's top-down actions, which are a tree, and each word's tokens.
pub fn of_tree(order: Order, tree: &[i32], words: &[Vec<usize>]) -> Vec<Action> {
    let (mut actions, mut words) = (Vec::new(), words.iter());
    // For each phrase around this point, the label that in-order has yet to open.
    let mut waiting = Vec::new();
    for &step in tree {
        match step {
            WORD => {
                let tokens = words.next().into_iter().flatten().enumerate();
                actions.extend(tokens.map(|(at, &token)| Action::Generate { token, starts_word: at == 0 }));
            }
            CLOSE => {
                waiting.pop();
                actions.push(Action::Close);
            }
            label => waiting.push(Some(Action::Open { label: label as usize })),
        }
        if (step >= 0) == (order == Order::TopDown) {
            actions.extend(waiting.last_mut().and_then(Option::take));
        }
    }
    actions.extend((order == Order::InOrder).then_some(Action::Final));
    actions
}

/// The inverse of `of_tree`.
pub fn to_tree(order: Order, actions: &[Action]) -> Vec<i32> {
    let (mut tree, mut phrase_starts, mut child_start) = (Vec::new(), Vec::new(), 0);
    for action in actions {
        match *action {
            Action::Generate { starts_word: true, .. } => {
                child_start = tree.len();
                tree.push(WORD);
            }
            Action::Close => {
                child_start = phrase_starts.pop().unwrap_or(0);
                tree.push(CLOSE);
            }
            Action::Open { label } => {
                let start = if order == Order::InOrder { child_start } else { tree.len() };
                phrase_starts.push(start);
                tree.insert(start, label as i32);
            }
            Action::Generate { .. } | Action::Final => {}
        }
    }
    tree
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_orders_of_a_worked_example() {
        let (tree, words) =
            ([0, 1, 2, WORD, CLOSE, CLOSE, WORD, 1, WORD, WORD, CLOSE, CLOSE], [vec![7, 8], vec![9], vec![5], vec![6]]);
        for (order, due) in
            [(Order::TopDown, "(0 (1 (2 7 +8 ) ) 9 (1 5 6 ) )"), (Order::InOrder, "7 +8 (2 ) (1 ) (0 9 5 (1 6 ) ) .")]
        {
            let actions = of_tree(order, &tree, &words);
            let shown = actions.iter().map(|action| match action {
                Action::Generate { token, starts_word } => format!("{}{token}", if *starts_word { "" } else { "+" }),
                Action::Open { label } => format!("({label}"),
                Action::Close => ")".to_owned(),
                Action::Final => ".".to_owned(),
            });
            assert_eq!(shown.collect::<Vec<_>>().join(" "), due);
            assert_eq!(to_tree(order, &actions), tree);
        }
    }
}
