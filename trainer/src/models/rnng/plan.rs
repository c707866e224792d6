//! The stack items of sentences whose trees are known. Each item that is ever on a stack is a node. It has a vector, and
//! a state from which the next action is predicted.

use espalier_syntax::transitions::{Action, TransitionSystem};

use super::stack::{self, Stack};

/// The parts of a table of vectors. Phrases follow, by their heights.
const STARTS: usize = 0;
const TOKENS: usize = 1;
pub const LABELS: usize = 2;

pub struct Node {
    pub below: Option<usize>,
    /// The part of the table that its vector is in.
    pub part: usize,
    /// For a phrase, its label, and the nodes of that label and of its children.
    pub phrase: Option<(usize, Vec<usize>)>,
    /// How many of its sentence's come before it.
    pub turn: usize,
}

#[derive(Default)]
pub struct Plan {
    pub nodes: Vec<Node>,
    /// Node i predicts action i.
    pub actions: Vec<Action>,
}

impl Plan {
    pub fn add_sentence(&mut self, system: &dyn TransitionSystem, actions: Vec<Action>) {
        let mut stack = Stack::default().pushed((None, self.nodes.len()));
        self.nodes.push(Node { below: None, part: STARTS, phrase: None, turn: 0 });
        for (turn, &action) in (1..actions.len()).zip(&actions) {
            let (rest, part, phrase) = match action {
                Action::Close => {
                    let stack::Closed { label: (label, opened), children, rest } = stack::close(&stack, system);
                    let composed: Vec<usize> = [opened].into_iter().chain(children).copied().collect();
                    let highest = composed.iter().map(|&node| self.nodes[node].part).fold(LABELS, usize::max);
                    (rest, highest + 1, Some((label, composed)))
                }
                Action::Open { .. } => (&stack, LABELS, None),
                _ => (&stack, TOKENS, None),
            };
            self.nodes.push(Node { below: Some(*stack::top(rest)), part, phrase, turn });
            stack = rest.pushed((Some(action), self.nodes.len() - 1));
        }
        self.actions.extend(actions);
    }

    /// The nodes in the order of the table, and each node's row there.
    pub fn table(&self) -> (Vec<usize>, Vec<usize>) {
        let (mut table, mut rows) = (Vec::from_iter(0..self.nodes.len()), vec![0; self.nodes.len()]);
        table.sort_by_key(|&node| self.nodes[node].part);
        table.iter().enumerate().for_each(|(row, &node)| rows[node] = row);
        (table, rows)
    }
}
