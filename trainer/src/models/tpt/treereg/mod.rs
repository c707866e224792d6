//! TreeReg (Nandi, Manning and Murty 2025): a loss that makes a phrase's last state orthogonal to those around it.

mod parse;
#[cfg(test)]
mod tests;

use espalier_formats::{dataset::Row, run::TreeReg, tokenize::Tokens};
use espalier_syntax::tree::binary::Fork;
use tch::Tensor;

use crate::{
    data::Totals,
    models::{
        lists::{Lists, padded},
        transformer::{Layout, Packed},
    },
    torch::{indices, paired_dots, upload},
};
pub use parse::StateParser;

/// Of a squared length. It keeps the root's gradient finite where two states are parallel.
const FLOOR: f64 = 1e-6;

/// The first quarter of the coordinates of [slot, width].
fn read_part(states: &Tensor) -> Tensor {
    states.narrow(1, 0, (states.size()[1] + 3) / 4)
}

/// The terms of a fork's score, as the positions of x and y in o(x, y). That of the token after the fork is the same
/// for every middle, and is left out.
fn terms(tokens: &Tokens, Fork { start, middle, end }: Fork) -> impl Iterator<Item = [usize; 2]> + use<> {
    // The last token before a word, which for the first word is the start.
    let [before, left, right] = [start, middle, end].map(|word| tokens.starts[word + 1] - 1);
    [[left + 1, left], [right, left]].into_iter().chain((start > 0).then_some([left, before]))
}

/// A batch's nodes of three words or more. Each is a list of the places where it could fork.
pub struct Nodes {
    pub settings: TreeReg,
    /// Each is [term].
    slots: [Tensor; 2],
    lists: Lists,
    /// Both are [node]: the tree's own place, and the node's weight in the batch's mean.
    middles: Tensor,
    weights: Tensor,
}

impl Nodes {
    /// `None` on a step where TreeReg does not count.
    pub fn new(
        settings: TreeReg,
        sequences: &[&[Row]],
        packed: &Packed,
        totals: &Totals,
        layout: Layout,
    ) -> Option<Self> {
        let (sentences, device) = (totals.with_trees.sentences, packed.inputs.device());
        if sentences == 0 || totals.step.is_some_and(|step| !(step - 1).is_multiple_of(settings.every)) {
            return None;
        }
        let (mut lengths, mut middles, mut weights) = (Vec::new(), Vec::new(), Vec::new());
        let (mut places, mut pairs) = (Vec::new(), (Vec::new(), Vec::new()));
        for (sequence, &first) in sequences.iter().zip(&packed.starts) {
            let firsts =
                sequence.iter().scan(first, |next, row| Some(std::mem::replace(next, *next + row.tokens.predicted())));
            for (row, first) in sequence.iter().zip(firsts) {
                let mut forks = row.forks();
                forks.retain(|fork| fork.end - fork.start > 2);
                for fork in &forks {
                    for (column, middle) in (fork.start + 1..fork.end).enumerate() {
                        for [x, y] in terms(&row.tokens, Fork { middle, ..*fork }) {
                            places.push((lengths.len(), column));
                            pairs.extend([(first + x, first + y)]);
                        }
                    }
                    lengths.push(fork.end - fork.start - 1);
                    middles.push(fork.middle - fork.start - 1);
                    weights.push(1.0 / (forks.len() * sentences) as f32);
                }
            }
        }
        // There are fewer nodes than slots. Those that are added have one place and no weight.
        let (slots, room) = (packed.inputs.numel(), layout.room_for(places.len()));
        let count = if layout == Layout::Bucketed { slots } else { lengths.len().max(1) };
        lengths.resize(count, 1);
        middles.resize(count, 0);
        weights.resize(count, 0.0);
        Some(Self {
            settings,
            slots: [pairs.0, pairs.1].map(|chosen| padded(chosen, room, slots, device)),
            lists: Lists::new(lengths, &places, layout, device),
            middles: indices(middles, device).unsqueeze(1),
            weights: upload(Tensor::from_slice(&weights), device).unsqueeze(1),
        })
    }

    pub fn tensors(&self) -> impl Iterator<Item = &Tensor> {
        self.slots.iter().chain(self.lists.tensors()).chain([&self.middles, &self.weights])
    }

    /// From the layer's [slot, width].
    pub fn loss(&self, states: &Tensor) -> Tensor {
        let (states, [x, y]) = (read_part(states).contiguous(), &self.slots);
        let squares = states.square().sum_dim_intlist(1, false, None).clamp_min(FLOOR);
        let parallel = paired_dots([&states; 2], [x, y]).square() / squares.gather(0, y, false);
        let orthogonal = (squares.gather(0, x, false) - parallel).clamp_min(FLOOR).sqrt();
        -(self.lists.logits(&orthogonal).log_softmax(1, None).gather(1, &self.middles, false) * &self.weights).sum(None)
    }
}
