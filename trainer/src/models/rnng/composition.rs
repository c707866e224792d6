//! Composing many phrases at once by a bidirectional LSTM, each into one vector.

use tch::{Device, Tensor};

use super::layers::{Forest, Linear, LstmPair, placed};
use crate::torch::indices;

/// Each phrase is a chain of nodes: its label, then its children.
pub struct Phrases {
    chains: Forest,
    /// For each direction, the vector that each node reads.
    reads: [Tensor; 2],
    ends: Tensor,
}

impl Phrases {
    /// A phrase is the row of its label and then those of its children, in a table of vectors.
    pub fn new(phrases: &[Vec<usize>], device: Device) -> Self {
        let mut order: Vec<usize> = (0..phrases.len()).collect();
        if device.is_cuda() {
            // With the longest first, every level is aligned.
            order.sort_by_key(|&phrase| std::cmp::Reverse(phrases[phrase].len()));
        }
        let (mut parents, mut ends) = (Vec::new(), vec![0; phrases.len()]);
        for &phrase in &order {
            let first = parents.len();
            parents.extend((0..phrases[phrase].len()).map(|at| at.checked_sub(1).map(|before| first + before)));
            ends[phrase] = parents.len() - 1;
        }
        let phrases = Vec::from_iter(order.into_iter().map(|phrase| &phrases[phrase]));
        let (chains, places) = Forest::new(&parents, device);
        let rightward = phrases.iter().copied().flatten().copied();
        let leftward = phrases.iter().flat_map(|phrase| phrase[..1].iter().chain(phrase[1..].iter().rev())).copied();
        Self {
            chains,
            reads: [placed(rightward, &places, device), placed(leftward, &places, device)],
            ends: indices(ends.into_iter().map(|node| places[node]), device),
        }
    }
}

pub struct LstmComposer {
    pub directions: LstmPair,
    pub join: Linear,
}

impl LstmComposer {
    /// [phrase, width]
    pub fn compose(&self, phrases: &Phrases, vectors: &Tensor, dropout: f64) -> Tensor {
        let read = |direction: usize| vectors.index_select(0, &phrases.reads[direction]);
        let last_states = self.directions.states_of(&phrases.ends, &phrases.chains, read);
        self.join.forward(&last_states.dropout(dropout, true)).relu()
    }
}
