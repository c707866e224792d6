//! The stack items of sentences whose trees are known. Each item that is ever on a stack is a node. It has a vector, and
//! a state from which the next action is predicted.

use espalier_syntax::transitions::{Action, TransitionSystem};

use super::stack::{self, Stack};

/// The parts of a table of vectors. Phrases follow, by their heights.
const STARTS: usize = 0;
const TOKENS: usize = 1;
pub const LABELS: usize = 2;

/// Or an arc, with its head and its dependent as the children.
pub struct Phrase {
    pub label: usize,
    /// The node of its label, which an arc lacks.
    pub opened: Option<usize>,
    pub children: Vec<usize>,
}

pub struct Node {
    pub below: Option<usize>,
    /// The part of the table that its vector is in.
    pub part: usize,
    pub phrase: Option<Phrase>,
    /// How many of its sentence's come before it.
    pub turn: usize,
}

#[derive(Default)]
pub struct Plan {
    pub nodes: Vec<Node>,
    /// Node i predicts action i.
    pub actions: Vec<Action>,
}

pub struct Table {
    /// The nodes, in the order of their rows.
    pub order: Vec<usize>,
    /// Both are by node: its own row, and a phrase's label's. An arc's label is no node, and has a row before the first phrase's.
    pub rows: Vec<usize>,
    pub label_rows: Vec<usize>,
}

impl Plan {
    pub fn add_sentence(&mut self, system: &dyn TransitionSystem, actions: Vec<Action>) {
        let mut stack = Stack::default().pushed((None, self.nodes.len()));
        self.nodes.push(Node { below: None, part: STARTS, phrase: None, turn: 0 });
        for (turn, &action) in (1..actions.len()).zip(&actions) {
            let (rest, part, phrase) = match action {
                Action::Open { .. } => (&stack, LABELS, None),
                Action::Generate { .. } => (&stack, TOKENS, None),
                _ => {
                    let stack::Closed { label, opened, children, rest } = stack::close(&stack, action, system);
                    let children = Vec::from_iter(children.into_iter().copied());
                    let highest = children.iter().map(|&node| self.nodes[node].part).fold(LABELS, usize::max);
                    (rest, highest + 1, Some(Phrase { label, opened: opened.copied(), children }))
                }
            };
            self.nodes.push(Node { below: Some(*stack::top(rest)), part, phrase, turn });
            stack = rest.pushed((Some(action), self.nodes.len() - 1));
        }
        self.actions.extend(actions);
    }

    pub fn table(&self) -> Table {
        let (mut table, mut rows) = (Vec::from_iter(0..self.nodes.len()), vec![0; self.nodes.len()]);
        table.sort_by_key(|&node| self.nodes[node].part);
        let embedded = self.nodes.iter().filter(|node| node.phrase.is_none()).count();
        let arcs = self.actions.iter().filter_map(|action| action.arc()).count();
        table.iter().enumerate().for_each(|(at, &node)| rows[node] = if at < embedded { at } else { at + arcs });
        let mut of_arcs = embedded..;
        let label = |node: &Node| node.phrase.as_ref()?.opened.map(|opened| rows[opened]).or_else(|| of_arcs.next());
        let labels = self.nodes.iter().map(label).map(Option::unwrap_or_default).collect();
        Table { order: table, rows, label_rows: labels }
    }
}
