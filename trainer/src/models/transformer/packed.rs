//! Sentences as a Transformer reads them.

use tch::{Device, Kind, Tensor};

use super::{
    attention::Attention,
    prefixes::{Prefixes, Slot},
    rows::PackedRows,
};
use crate::{
    models::Mode,
    torch::{Kernels, indices, upload},
};

const ROUND_SLOTS: usize = 64;

#[derive(Clone, Copy, PartialEq)]
pub enum Layout {
    /// End to end with no padding, for the CPU's kernel.
    Ragged,
    /// Likewise, with a few empty slots at the end. oneDNN compiles a product in bf16 anew for each number of slots.
    Rounded,
    InRows,
    /// In rows, and padded to one of a few shapes.
    Bucketed,
}

impl Layout {
    pub fn fastest(device: Device, mode: Mode) -> Self {
        match (mode, device) {
            (Mode::Train { bucketed: true, .. }, _) => Self::Bucketed,
            (Mode::Train { .. }, Device::Cpu) if mode.kernels(device) == Kernels::Bf16 => Self::Rounded,
            (_, Device::Cpu) => Self::Ragged,
            _ => Self::InRows,
        }
    }

    /// The length of a list that has an entry for each of this many pairs.
    pub fn room_for(self, pairs: usize) -> usize {
        if self == Self::Bucketed { pairs.next_power_of_two() } else { pairs }
    }
}

enum Sentences {
    Ragged {
        lengths: Tensor,
        empty_slots: i64,
    },
    InRows {
        /// [row, slot]: the slot after the last that may attend to this one. An empty slot sees only itself.
        reach: Tensor,
        pairs: Tensor,
    },
}

/// From a list by slot that has 0 for the empty ones.
fn reach(mut values: Vec<i64>, width: usize, device: Device) -> Tensor {
    values.iter_mut().zip((1..=width as i64).cycle()).for_each(|(reach, own)| *reach = own.max(*reach));
    upload(Tensor::from_slice(&values), device).view([-1, width as i64])
}

/// Its tensors are [slot]. An empty slot reads token 0, and its target is -1.
pub struct Packed {
    pub inputs: Tensor,
    pub positions: Tensor,
    pub targets: Tensor,
    /// Each sentence's first slot.
    pub starts: Vec<usize>,
    sentences: Sentences,
}

impl Packed {
    /// Each token of a sentence but its last is read, and predicts the next.
    #[cfg(test)]
    pub fn new(sentences: &[&[u32]], layout: Layout, device: Device) -> Self {
        let lengths: Vec<usize> = sentences.iter().map(|ids| ids.len() - 1).collect();
        Self::of_positions(
            lengths,
            |sentence, at| (sentences[sentence][at], Some(sentences[sentence][at + 1])),
            layout,
            device,
        )
    }

    /// `read` gives the input and the target at each position of each sentence.
    pub fn of_positions(
        lengths: Vec<usize>,
        read: impl Fn(usize, usize) -> (u32, Option<u32>),
        layout: Layout,
        device: Device,
    ) -> Self {
        let rows = matches!(layout, Layout::InRows | Layout::Bucketed)
            .then(|| PackedRows::new(&lengths, layout == Layout::Bucketed));
        let filled: usize = lengths.iter().sum();
        let end_to_end = lengths.iter().scan(0, |next, length| Some(std::mem::replace(next, *next + length)));
        let (starts, slots) = match &rows {
            Some(rows) => (rows.starts.clone(), rows.count * rows.slots),
            None => {
                (end_to_end.collect(), filled.next_multiple_of(if layout == Layout::Rounded { ROUND_SLOTS } else { 1 }))
            }
        };
        let values_by_slot = |empty: i64, value: &dyn Fn(usize, usize) -> i64| {
            let mut values = vec![empty; slots];
            for (sentence, (&start, &length)) in starts.iter().zip(&lengths).enumerate() {
                (0..length).for_each(|at| values[start + at] = value(sentence, at));
            }
            values
        };
        let by_slot = |empty, value: &dyn Fn(usize, usize) -> i64| {
            upload(Tensor::from_slice(&values_by_slot(empty, value)), device)
        };
        Self {
            inputs: by_slot(0, &|sentence, at| read(sentence, at).0.into()),
            positions: by_slot(0, &|_, at| at as i64),
            targets: by_slot(-1, &|sentence, at| read(sentence, at).1.map_or(-1, i64::from)),
            sentences: match rows {
                None => Sentences::Ragged {
                    lengths: indices(lengths.iter().copied().chain((filled..slots).map(|_| 1)), device),
                    empty_slots: (slots - filled) as i64,
                },
                Some(rows) => {
                    let pairs = rows.pairs(&lengths);
                    // The padding's indices all differ, since a GPU would add to one index one value at a time.
                    let padding = 0..layout.room_for(pairs.len()) - pairs.len();
                    let end = |sentence: usize, _| (starts[sentence] % rows.slots + lengths[sentence]) as i64;
                    Sentences::InRows {
                        reach: reach(values_by_slot(0, &end), rows.slots, device),
                        pairs: indices(pairs.into_iter().chain(padding), device),
                    }
                }
            },
            starts,
        }
    }

    /// For scoring, which has no use for targets or pairs.
    pub(super) fn of_prefixes(prefixes: &Prefixes, device: Device) -> Self {
        let column = |value: fn(&Slot) -> usize| indices(prefixes.slots.iter().map(value), device);
        Self {
            inputs: column(|slot| slot.token as usize),
            positions: column(|slot| slot.position),
            targets: Tensor::new(),
            starts: Vec::new(),
            sentences: Sentences::InRows {
                reach: reach(prefixes.slots.iter().map(|slot| slot.reach as i64).collect(), prefixes.width, device),
                pairs: Tensor::new(),
            },
        }
    }

    /// Pads a list of each pair's place in [slot * relation]. The padding has the relation `idle`, which must add nothing.
    pub fn cells(&self, mut cells: Vec<usize>, relations: usize, idle: usize, layout: Layout) -> Tensor {
        // It points to many places, as the pairs' does.
        let padding = (0..self.inputs.numel()).cycle().take(layout.room_for(cells.len()) - cells.len());
        cells.extend(padding.map(|slot| slot * relations + idle));
        indices(cells, self.inputs.device())
    }

    /// All that a pass reads.
    pub fn tensors(&self) -> Vec<&Tensor> {
        let of_sentences = match &self.sentences {
            Sentences::Ragged { lengths, .. } => vec![lengths],
            Sentences::InRows { reach, pairs } => vec![reach, pairs],
        };
        [vec![&self.inputs, &self.positions, &self.targets], of_sentences].concat()
    }

    /// It launches kernels, which the loader's thread must not.
    pub fn attention(&self, kernels: Kernels) -> Attention<'_> {
        match &self.sentences {
            &Sentences::Ragged { ref lengths, empty_slots } => {
                Attention::Ragged { lengths, empty_slots, is_causal: true }
            }
            Sentences::InRows { reach, pairs } => {
                let slots = Tensor::arange(reach.size()[1], (Kind::Int64, reach.device()));
                let visible = reach.unsqueeze(1).gt_tensor(&slots.unsqueeze(1)).tril(0);
                Attention::InRows { mask: visible.to_kind(kernels.kind()).log(), pairs }
            }
        }
    }

    /// An encoder's, in which a slot sees its whole sentence. It takes no bias, and keeps no weights.
    pub fn attention_both_ways(&self, kernels: Kernels) -> Attention<'_> {
        match &self.sentences {
            &Sentences::Ragged { ref lengths, empty_slots } => {
                Attention::Ragged { lengths, empty_slots, is_causal: false }
            }
            Sentences::InRows { reach, pairs } => {
                let visible = reach.unsqueeze(1).eq_tensor(&reach.unsqueeze(2));
                Attention::InRows { mask: visible.to_kind(kernels.kind()).log(), pairs }
            }
        }
    }
}
