//! The RNNG's losses. The trees are known, so with LSTMs no action is replayed: all phrases of one height are composed
//! together, then all stack states of one depth are computed together, and each softmax is taken once.

use std::path::Path;

use anyhow::Result;
use espalier_formats::{
    dataset::{Columns, Row},
    run::Composition,
};
use espalier_syntax::transitions::Action;
use tch::{Device, Reduction, Tensor};

use super::{
    Composer, Layers, Rnng,
    composition::Phrases,
    layers::{Forest, placed},
    plan::{LABELS, Plan, Table},
    turns::Turns,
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
    composition: Composition,
    device: Device,
}

/// In which order the nodes' states are computed.
enum Schedule {
    ByHeight {
        phrases: Vec<Phrases>,
        stacks: Forest,
        /// For each node, its row in the table.
        vectors: Tensor,
    },
    InTurns(Turns),
}

/// The table of vectors has the sentences' starts, the tokens, the labels, and then the phrases by height.
pub struct RnngBatch {
    sentences: i64,
    tokens: Tensor,
    labels: Tensor,
    schedule: Schedule,
    /// The nodes that predict an action, and those actions.
    acting: Tensor,
    actions: Tensor,
    /// For each token, its action's place among all actions.
    generating: Tensor,
    totals: Totals,
}

impl Schedule {
    /// Also gives each node's place among the states.
    fn new(plan: &Plan, composition: Composition, device: Device) -> (Self, Vec<usize>) {
        if composition == Composition::Attention {
            let (turns, places) = Turns::new(plan, device);
            return (Self::InTurns(turns), places);
        }
        let (nodes, Table { order, rows, label_rows }) = (&plan.nodes, plan.table());
        let read = |&node: &usize| {
            let children = nodes[node].phrase.iter().flat_map(|phrase| &phrase.children);
            Vec::from_iter([label_rows[node]].into_iter().chain(children.map(|&child| rows[child])))
        };
        let heights =
            order.chunk_by(|&a, &b| nodes[a].part == nodes[b].part).filter(|part| nodes[part[0]].part > LABELS);
        let phrases = heights.map(|height| Phrases::new(&Vec::from_iter(height.iter().map(read)), device));
        let (stacks, places) = Forest::new(&nodes.iter().map(|node| node.below).collect::<Vec<_>>(), device);
        let vectors = placed(rows.iter().copied(), &places, device);
        (Self::ByHeight { phrases: phrases.collect(), stacks, vectors }, places)
    }

    /// [node, width], from the table's embeddings.
    fn states(&self, mut table: Tensor, Layers { stack, composer, .. }: &Layers, dropout: f64) -> Tensor {
        match (self, composer) {
            (Self::ByHeight { phrases, stacks, vectors }, Composer::Lstm(composer)) => {
                for phrases in phrases {
                    table = Tensor::cat(&[&table, &composer.compose(phrases, &table, dropout)], 0);
                }
                stack
                    .iter()
                    .fold(table.index_select(0, vectors), |x, layer| layer.over(stacks, &x).dropout(dropout, true))
            }
            (Self::InTurns(turns), Composer::Attention(attention)) => turns.states(&table, stack, attention, dropout),
            _ => unreachable!("a model's batcher has its composition"),
        }
    }
}

impl Batcher for RnngBatcher {
    type Batch = RnngBatch;

    fn columns(&self) -> Columns {
        self.oracle.columns()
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
        let (schedule, places) = Schedule::new(&plan, self.composition, device);
        let (mut tokens, mut labels, mut generating) = (Vec::new(), Vec::new(), Vec::new());
        for (at, action) in plan.actions.iter().enumerate() {
            match *action {
                Action::Generate { token, .. } => {
                    tokens.push(token);
                    generating.push(at);
                }
                Action::Open { label } => labels.push(label),
                _ => labels.extend(action.arc()),
            }
        }
        RnngBatch {
            sentences: rows.len() as i64,
            tokens: indices(tokens, device),
            labels: indices(labels, device),
            schedule,
            acting: indices(places, device),
            actions: indices(plan.actions.iter().map(|action| system.index(*action)), device),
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
        RnngBatcher {
            oracle: self.oracle.clone(),
            composition: self.rnng.config.composition,
            device: self.parameters().device(),
        }
    }

    fn losses(&self, batch: &RnngBatch, mode: Mode) -> Losses {
        let (rnng, layers) = (&self.rnng, self.rnng.layers(mode));
        let dropout = mode.dropout(self.dropout);
        let embedded = [
            rnng.start.expand([batch.sentences, -1], false),
            rnng.vocabulary.weight.index_select(0, &batch.tokens),
            rnng.labels.index_select(0, &batch.labels),
        ];
        let states = batch.schedule.states(Tensor::cat(&embedded, 0).dropout(dropout, true), &layers, dropout);
        let hidden = layers.top.forward(&states.index_select(0, &batch.acting)).relu(); // [action, width]
        let logits = layers.actions.forward(&hidden);
        let actions = logits.cross_entropy_loss::<Tensor>(&batch.actions, None, Reduction::Sum, -100, 0.0);
        let tokens = layers.vocabulary.nats(&hidden.index_select(0, &batch.generating), &batch.tokens);
        let count = batch.totals.word_tokens() as f64;
        let objective = (&actions + &tokens) / batch.totals.all.sentences as f64;
        Losses::new(objective, [(NEXT_WORD, tokens / count), (ACTION, actions / count)])
    }

    fn save(&self, folder: &Path) -> Result<()> {
        files::save(folder, &self.rnng.config, self.rnng.parameters.named())
    }
}
