//! Composing many phrases at once, each into one vector.

use tch::{Device, Tensor};

use super::layers::{Forest, Linear, Lstm, placed};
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
        let (mut parents, mut ends) = (Vec::new(), Vec::new());
        for phrase in phrases {
            let first = parents.len();
            parents.extend((0..phrase.len()).map(|at| at.checked_sub(1).map(|before| first + before)));
            ends.push(parents.len() - 1);
        }
        let (chains, places) = Forest::new(&parents, device);
        let rightward = phrases.iter().flatten().copied();
        let leftward = phrases.iter().flat_map(|phrase| phrase[..1].iter().chain(phrase[1..].iter().rev())).copied();
        Self {
            chains,
            reads: [placed(rightward, &places, device), placed(leftward, &places, device)],
            ends: indices(ends.into_iter().map(|node| places[node]), device),
        }
    }
}

pub struct Composer {
    pub directions: [Lstm; 2],
    pub join: Linear,
}

impl Composer {
    /// [phrase, width]
    pub fn compose(&self, phrases: &Phrases, vectors: &Tensor, dropout: f64) -> Tensor {
        let last_states = [0, 1].map(|direction| {
            let read = vectors.index_select(0, &phrases.reads[direction]);
            self.directions[direction].over(&phrases.chains, &read).index_select(0, &phrases.ends)
        });
        self.join.forward(&Tensor::cat(&last_states, 1).dropout(dropout, true)).relu()
    }
}
