//! Training's states under attention composition. A phrase's vector then depends on the state before its close, so the
//! sentences of a batch take their actions in step.

use tch::{Device, Tensor};

use super::{
    attention::{Attention, Closing, Closings},
    layers::Lstm,
    plan::{Phrase, Plan},
};
use crate::torch::indices;

/// One node of each sentence that is still going: first those with an embedding, and then the phrases.
struct Turn {
    /// Rows of the items that are held.
    below: Tensor,
    phrases: Option<Closings>,
    /// Rows of the items that are held and then the new ones: those that a later turn reads.
    held: Tensor,
}

pub struct Turns {
    turns: Vec<Turn>,
    /// Rows of the table of embeddings, turn by turn, and how many each turn has.
    embedded: Tensor,
    counts: Vec<i64>,
}

impl Turns {
    /// Also gives each node's place among the states.
    pub fn new(plan: &Plan, device: Device) -> (Self, Vec<usize>) {
        let (nodes, table_rows) = (&plan.nodes, plan.table().rows);
        let mut last_read = vec![0; nodes.len()];
        for node in nodes {
            let composed = node.phrase.iter().flat_map(|phrase| phrase.opened.iter().chain(&phrase.children));
            node.below.iter().chain(composed).for_each(|&read| last_read[read] = node.turn);
        }
        let mut order = Vec::from_iter(0..nodes.len());
        order.sort_by_key(|&node| (nodes[node].turn, nodes[node].phrase.is_some()));
        // At first one row of zeros is held, which lies below the starts.
        let (mut held, mut rows, mut turns, mut counts) = (vec![None], vec![0; nodes.len()], Vec::new(), Vec::new());
        for (turn, new) in order.chunk_by(|&a, &b| nodes[a].turn == nodes[b].turn).enumerate() {
            let closing = |&node: &usize| {
                let Phrase { label, children, .. } = nodes[node].phrase.as_ref()?;
                let children = children.iter().map(|&child| rows[child]).collect();
                Some(Closing { label: *label, children, top: rows[node - 1] })
            };
            let phrases = Vec::from_iter(new.iter().filter_map(closing));
            let below = indices(new.iter().map(|&node| nodes[node].below.map_or(0, |below| rows[below])), device);
            let all = held.into_iter().chain(new.iter().copied().map(Some)).enumerate();
            let kept: Vec<usize>;
            (kept, held) = all.filter(|(_, node)| node.is_some_and(|node| last_read[node] > turn)).unzip();
            held.iter().flatten().enumerate().for_each(|(row, &node)| rows[node] = row);
            counts.push((new.len() - phrases.len()) as i64);
            let phrases = (!phrases.is_empty()).then(|| Closings::new(&phrases, device));
            turns.push(Turn { below, phrases, held: indices(kept, device) });
        }
        let embedded = order.iter().filter(|&&node| nodes[node].phrase.is_none()).map(|&node| table_rows[node]);
        let mut places = vec![0; nodes.len()];
        order.iter().enumerate().for_each(|(place, &node)| places[node] = place);
        (Self { turns, embedded: indices(embedded, device), counts }, places)
    }

    /// The upper layer's, as [node, width]. `table` has the embeddings.
    pub fn states(&self, table: &Tensor, stack: &[Lstm; 2], attention: &Attention, dropout: f64) -> Tensor {
        let (width, mut states) = (table.size()[1], Vec::new());
        // [item, 5 * width]: its vector, and each layer's state and memory.
        let mut held = Tensor::zeros([1, 5 * width], (table.kind(), table.device()));
        for (turn, embedded) in
            self.turns.iter().zip(table.index_select(0, &self.embedded).split_with_sizes(&self.counts, 0))
        {
            let compose =
                |phrases| attention.compose(phrases, &held.narrow(1, 0, width), &held.narrow(1, 3 * width, width));
            let vectors =
                Tensor::cat(&Vec::from_iter([embedded].into_iter().chain(turn.phrases.iter().map(compose))), 0);
            let below = held.index_select(0, &turn.below).chunk(5, 1);
            let lower = stack[0].after(&below[1], &below[2], &vectors);
            let upper = stack[1].after(&below[3], &below[4], &lower[0].dropout(dropout, true));
            let new = Tensor::cat(&[&vectors, &lower[0], &lower[1], &upper[0], &upper[1]], 1);
            held = Tensor::cat(&[&held, &new], 0).index_select(0, &turn.held);
            states.push(upper[0].shallow_clone());
        }
        Tensor::cat(&states, 0).dropout(dropout, true)
    }
}
