//! The RNNG's losses. The trees are known, so no action is replayed: all phrases of one height are composed together,
//! then all stack states of one depth are computed together, and each softmax is taken once.

use std::path::Path;

use anyhow::Result;
use espalier_formats::dataset::{Columns, Row};
use espalier_syntax::transitions::{Action, TransitionSystem};
use tch::{Device, Reduction, Tensor};

use super::{
    Rnng,
    composition::Phrases,
    layers::{Forest, placed},
    stack::{self, Stack},
};
use crate::{
    data::{Batcher, Totals},
    grammar::Oracle,
    models::{ACTION, Losses, Mode, NEXT_WORD, Parameters, Trainable, files},
    torch::indices,
};

pub struct RnngTraining {
    pub rnng: Rnng,
    pub oracle: Oracle,
    pub dropout: f64,
}

pub struct RnngBatcher {
    oracle: Oracle,
    device: Device,
}

/// Each item that is ever on a stack is a node. It has a vector, and a state from which the next action is predicted.
/// The table of vectors has the sentences' starts, the tokens, the labels, and then the phrases by height.
pub struct RnngBatch {
    sentences: i64,
    tokens: Tensor,
    labels: Tensor,
    phrases: Vec<Phrases>,
    stacks: Forest,
    /// For each node, its row in the table.
    vectors: Tensor,
    /// The nodes that predict an action, and those actions.
    acting: Tensor,
    actions: Tensor,
    /// For each token, its action's place among all actions.
    generating: Tensor,
    totals: Totals,
}

struct Node {
    below: Option<usize>,
    /// The part of the table that its vector is in.
    part: usize,
    /// For a phrase, the nodes of its label and children.
    composed: Vec<usize>,
}

const STARTS: usize = 0;
const TOKENS: usize = 1;
const LABELS: usize = 2;

#[derive(Default)]
struct Plan {
    nodes: Vec<Node>,
    /// Each action, with the node that predicts it.
    actions: Vec<(usize, Action)>,
}

impl Plan {
    fn add_sentence(&mut self, system: &dyn TransitionSystem, actions: Vec<Action>) {
        let mut stack = Stack::default().pushed((None, self.nodes.len()));
        self.nodes.push(Node { below: None, part: STARTS, composed: Vec::new() });
        let last = actions.len() - 1;
        for (at, action) in actions.into_iter().enumerate() {
            self.actions.push((*stack::top(&stack), action));
            let (rest, part, composed) = match action {
                _ if at == last => break,
                Action::Close => {
                    let stack::Closed { label, children, rest } = stack::close(&stack, system);
                    let composed: Vec<usize> = [label].into_iter().chain(children).copied().collect();
                    let highest = composed.iter().map(|&node| self.nodes[node].part).fold(LABELS, usize::max);
                    (rest, highest + 1, composed)
                }
                Action::Open { .. } => (&stack, LABELS, Vec::new()),
                _ => (&stack, TOKENS, Vec::new()),
            };
            self.nodes.push(Node { below: Some(*stack::top(rest)), part, composed });
            stack = rest.pushed((Some(action), self.nodes.len() - 1));
        }
    }
}

impl Batcher for RnngBatcher {
    type Batch = RnngBatch;

    fn columns(&self) -> Columns {
        Oracle::COLUMNS
    }

    fn fits(&self, row: &Row) -> bool {
        self.oracle.covers(row)
    }

    fn predicted_tokens(&self, totals: &Totals) -> usize {
        totals.word_tokens()
    }

    fn batch(&self, sequences: &[&[Row]], totals: &Totals) -> RnngBatch {
        let rows: Vec<&Row> = sequences.iter().copied().flatten().collect();
        let (system, device, mut plan) = (self.oracle.system, self.device, Plan::default());
        rows.iter().filter_map(|row| self.oracle.actions(row)).for_each(|actions| plan.add_sentence(system, actions));
        let Plan { nodes, actions } = plan;
        let mut table: Vec<usize> = (0..nodes.len()).collect();
        table.sort_by_key(|&node| nodes[node].part);
        let mut table_rows = vec![0; nodes.len()];
        table.iter().enumerate().for_each(|(row, &node)| table_rows[node] = row);
        let phrases = table.chunk_by(|&a, &b| nodes[a].part == nodes[b].part).skip(LABELS + 1).map(|height| {
            let phrase = |&node: &usize| nodes[node].composed.iter().map(|&read| table_rows[read]).collect();
            Phrases::new(&height.iter().map(phrase).collect::<Vec<_>>(), device)
        });

        let (mut tokens, mut labels, mut generating) = (Vec::new(), Vec::new(), Vec::new());
        for (at, (_, action)) in actions.iter().enumerate() {
            match *action {
                Action::Generate { token, .. } => {
                    tokens.push(token);
                    generating.push(at);
                }
                Action::Open { label } => labels.push(label),
                Action::Close | Action::Final => {}
            }
        }
        let (stacks, places) = Forest::new(&nodes.iter().map(|node| node.below).collect::<Vec<_>>(), device);
        RnngBatch {
            sentences: rows.len() as i64,
            tokens: indices(tokens, device),
            labels: indices(labels, device),
            phrases: phrases.collect(),
            stacks,
            vectors: placed(table_rows.iter().copied(), &places, device),
            acting: indices(actions.iter().map(|&(node, _)| places[node]), device),
            actions: indices(actions.iter().map(|(_, action)| system.index(*action)), device),
            generating: indices(generating, device),
            totals: *totals,
        }
    }
}

impl Trainable for RnngTraining {
    type Batcher = RnngBatcher;

    fn parameters(&self) -> &Parameters {
        &self.rnng.parameters
    }

    fn terms(&self) -> Vec<&'static str> {
        vec![NEXT_WORD, ACTION]
    }

    fn batcher(&self, _: Mode) -> RnngBatcher {
        RnngBatcher { oracle: self.oracle.clone(), device: self.parameters().device() }
    }

    fn losses(&self, batch: &RnngBatch, mode: Mode) -> Losses {
        let (rnng, layers) = (&self.rnng, self.rnng.layers(mode));
        let dropout = mode.dropout(self.dropout);
        let embedded = [
            rnng.start.expand([batch.sentences, -1], false),
            rnng.vocabulary.weight.index_select(0, &batch.tokens),
            rnng.labels.index_select(0, &batch.labels),
        ];
        let mut vectors = Tensor::cat(&embedded, 0).dropout(dropout, true);
        for phrases in &batch.phrases {
            vectors = Tensor::cat(&[&vectors, &layers.composer.compose(phrases, &vectors, dropout)], 0);
        }
        let mut states = vectors.index_select(0, &batch.vectors); // [node, width]
        for layer in &layers.stack {
            states = layer.over(&batch.stacks, &states).dropout(dropout, true);
        }
        let hidden = layers.top.forward(&states.index_select(0, &batch.acting)).relu(); // [action, width]
        let nats =
            |logits: Tensor, targets| logits.cross_entropy_loss::<Tensor>(targets, None, Reduction::Sum, -100, 0.0);
        let actions = nats(layers.actions.forward(&hidden), &batch.actions);
        let tokens = nats(layers.vocabulary.forward(&hidden.index_select(0, &batch.generating)), &batch.tokens);
        let count = batch.totals.word_tokens() as f64;
        let objective = (&actions + &tokens) / batch.totals.all.sentences as f64;
        Losses::new(objective, [(NEXT_WORD, tokens / count), (ACTION, actions / count)])
    }

    fn save(&self, folder: &Path) -> Result<()> {
        files::save(folder, &self.rnng.config, self.rnng.parameters.named())
    }
}
