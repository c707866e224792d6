//! Causal attention inside each sentence of a packed batch.

use tch::{Device, Kind, Tensor};

use crate::torch::cpu_attention;
use crate::torch::indices;

pub enum Layout {
    /// The CPU's kernel reads the sentences where they lie.
    Ragged {
        lengths: Tensor,
    },
    Shelved(Shelves),
}

impl Layout {
    pub fn new(lengths: &[usize], device: Device) -> Self {
        match device {
            Device::Cpu => Self::Ragged { lengths: indices(lengths.iter().copied(), device) },
            _ => Self::Shelved(Shelves::new(lengths, device)),
        }
    }

    /// From [token, 3 * width] to [token, width] and, if they are kept, the weights before dropout as [head, pair].
    pub fn attend(&self, qkv: &Tensor, heads: i64, dropout: f64, keep_weights: bool) -> (Tensor, Option<Tensor>) {
        match self {
            Self::Ragged { lengths } => cpu_attention(qkv, lengths, heads, dropout, keep_weights),
            Self::Shelved(shelves) => shelves.attend(qkv, heads, dropout, keep_weights),
        }
    }
}

/// libtorch's attention needs rows of one length. Several sentences share a row, and a mask keeps them apart.
pub struct Shelves {
    /// [shelf * slot]. An empty slot borrows token 0, and nothing reads its result.
    token_in_slot: Tensor,
    /// [token]
    slot_of_token: Tensor,
    /// [pair], as places in [shelf * query slot * key slot].
    pairs: Tensor,
    /// [shelf, slot], with 0 for an empty slot.
    sentence_in_slot: Tensor,
    /// Built by the first layer, since the loader's thread must launch no kernel.
    mask: std::cell::OnceCell<Tensor>,
}

impl Shelves {
    fn new(lengths: &[usize], device: Device) -> Self {
        // CUDA's fused attention copies a mask whose rows are not aligned.
        let slots = lengths.iter().max().map_or(1, |longest| longest.next_multiple_of(16));
        let (mut filled, mut slot_of_token, mut pairs) = (Vec::new(), Vec::new(), Vec::new());
        let (mut token_in_slot, mut sentence_in_slot) = (Vec::new(), Vec::new());
        for (sentence, &length) in lengths.iter().enumerate() {
            let shelf = filled.iter().position(|used| used + length <= slots).unwrap_or(filled.len());
            filled.resize(filled.len().max(shelf + 1), 0);
            token_in_slot.resize(filled.len() * slots, 0);
            sentence_in_slot.resize(filled.len() * slots, 0);
            let first = filled[shelf];
            for query in first..first + length {
                let slot = shelf * slots + query;
                (token_in_slot[slot], sentence_in_slot[slot]) = (slot_of_token.len(), sentence + 1);
                slot_of_token.push(slot);
                pairs.extend((first..=query).map(|key| slot * slots + key));
            }
            filled[shelf] += length;
        }
        Self {
            token_in_slot: indices(token_in_slot, device),
            slot_of_token: indices(slot_of_token, device),
            pairs: indices(pairs, device),
            sentence_in_slot: indices(sentence_in_slot, device).view([-1, slots as i64]),
            mask: Default::default(),
        }
    }

    /// [shelf, 1, query, key], to be added to the scores.
    fn mask(&self) -> &Tensor {
        self.mask.get_or_init(|| {
            let visible = self.sentence_in_slot.unsqueeze(2).eq_tensor(&self.sentence_in_slot.unsqueeze(1)).tril(0);
            visible.to_kind(Kind::Float).log().unsqueeze(1)
        })
    }

    fn attend(&self, qkv: &Tensor, heads: i64, dropout: f64, keep_weights: bool) -> (Tensor, Option<Tensor>) {
        let (width, slots) = (qkv.size()[1] / 3, self.sentence_in_slot.size()[1]);
        let shelved = qkv.index_select(0, &self.token_in_slot).view([-1, slots, 3, heads, width / heads]);
        let parts = shelved.permute([2, 0, 3, 1, 4]).unbind(0);
        let (query, key, value) = (&parts[0], &parts[1], &parts[2]); // [shelf, head, slot, head width]
        let (mixed, weights) = if keep_weights {
            let scores = query.matmul(&key.transpose(2, 3)) / ((width / heads) as f64).sqrt() + self.mask();
            let weights = scores.softmax(-1, Kind::Float);
            let by_pair = weights.transpose(0, 1).reshape([heads, -1]).index_select(1, &self.pairs);
            (weights.dropout(dropout, true).matmul(value), Some(by_pair))
        } else {
            (
                Tensor::scaled_dot_product_attention(query, key, value, Some(self.mask()), dropout, false, None, false),
                None,
            )
        };
        (mixed.transpose(1, 2).reshape([-1, width]).index_select(0, &self.slot_of_token), weights)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LENGTHS: [usize; 6] = [5, 19, 1, 12, 14, 2];

    /// Fixed, irregular numbers: the generator is shared with the tests that run beside these.
    fn numbers(shape: &[i64]) -> Tensor {
        let count = Tensor::arange(shape.iter().product::<i64>(), (Kind::Double, Device::Cpu));
        (count.square() * 0.37).sin().to_kind(Kind::Float).view(shape)
    }

    fn results(layout: &Layout, keep_weights: bool) -> Vec<Tensor> {
        let qkv = numbers(&[53, 3 * 36]).set_requires_grad(true);
        let (mixed, weights) = layout.attend(&qkv, 3, 0.0, keep_weights);
        let mut results: Vec<Tensor> = [mixed].into_iter().chain(weights).collect();
        results.iter().map(|result| (result * numbers(&result.size())).sum(None)).sum::<Tensor>().backward();
        results.push(qkv.grad());
        results
    }

    #[test]
    fn the_cpu_kernel_and_the_gpu_layout_agree_in_values_and_gradients() {
        let (ragged, shelved) =
            (Layout::new(&LENGTHS, Device::Cpu), Layout::Shelved(Shelves::new(&LENGTHS, Device::Cpu)));
        for keep_weights in [false, true] {
            for (ours, libtorchs) in results(&ragged, keep_weights).iter().zip(results(&shelved, keep_weights)) {
                assert!(ours.allclose(&libtorchs, 1e-4, 1e-5, false));
            }
        }
    }

    #[test]
    fn dropout_drops_its_share_after_the_weights_and_the_same_pairs_on_the_way_back() {
        // With the identity as values, the output shows which weights were dropped.
        let (length, options) = (48, (Kind::Float, Device::Cpu));
        let qkv =
            Tensor::cat(&[numbers(&[length, 2 * length]), Tensor::eye(length, options)], 1).set_requires_grad(true);
        let (mixed, weights) = Layout::new(&[length as usize], Device::Cpu).attend(&qkv, 1, 0.25, true);
        let (causal, kept) = (Tensor::ones([length, length], options).tril(0), mixed.gt(0.0));
        let share = kept.sum(Kind::Float).double_value(&[]) / causal.sum(None).double_value(&[]);
        assert!((0.68..0.82).contains(&share), "{share}");

        let parts = qkv.chunk(3, 1);
        let plain = (parts[0].mm(&parts[1].tr()) / (length as f64).sqrt() + causal.log()).softmax(1, None);
        assert!(weights.unwrap().allclose(&plain.masked_select(&causal.gt(0.0)), 1e-4, 1e-6, false));
        let gradient = |output: Tensor| {
            Tensor::run_backward(&[(output * numbers(&[length, length])).sum(None)], &[&qkv], false, false)
        };
        assert!(gradient(mixed)[0].allclose(&gradient((plain * kept / 0.75).mm(&parts[2]))[0], 1e-4, 1e-5, false));
    }
}
