//! Attention inside each sentence of a packed batch.

use tch::{Kind, Tensor};

use crate::torch::{cpu_attention, written_attention};

pub enum Attention<'a> {
    Ragged {
        lengths: &'a Tensor,
        /// Each is a last sequence of one slot, whose pair is in neither the bias nor the weights.
        empty_slots: i64,
        is_causal: bool,
    },
    InRows {
        /// [row, query, key], to be added to the scores.
        mask: Tensor,
        /// Places in the flattened mask.
        pairs: &'a Tensor,
    },
}

impl Attention<'_> {
    /// From [slot, 3 * width] to [slot, width] and, if they are kept, the weights before dropout as [head, pair].
    /// `bias` is [head, pair], and is added to the scores.
    pub fn attend(
        &self,
        qkv: &Tensor,
        bias: Option<&Tensor>,
        heads: i64,
        dropout: f64,
        keep_weights: bool,
    ) -> (Tensor, Option<Tensor>) {
        let (mask, pairs) = match self {
            &Self::Ragged { lengths, empty_slots, is_causal } => {
                let resized = |by_pair: &Tensor, change: i64| {
                    if change == 0 { by_pair.shallow_clone() } else { by_pair.constant_pad_nd([0, change]) }
                };
                let (qkv, bias) = (qkv.to_kind(Kind::Float), bias.map(|bias| resized(bias, empty_slots)));
                let (mixed, weights) =
                    cpu_attention(&qkv, lengths, bias.as_ref(), heads, dropout, keep_weights, is_causal);
                return (mixed, weights.map(|weights| resized(&weights, -empty_slots)));
            }
            Self::InRows { mask, pairs } => (mask, pairs),
        };
        let width = qkv.size()[1] / 3;
        let qkv = qkv.to_kind(mask.kind()).view([-1, mask.size()[1], 3, heads, width / heads]);
        // [head or 1, row, query, key]
        let mask = match bias {
            Some(bias) => mask
                .view([1, -1])
                .expand([heads, -1], false)
                .index_add(1, pairs, &bias.to_kind(mask.kind()))
                .view(&[&[heads], &mask.size()[..]].concat()[..]),
            None => mask.unsqueeze(0),
        };
        if !keep_weights {
            // Unbound first, so that the three gradients are stacked straight into the layout of `qkv`.
            let parts: Vec<Tensor> = qkv.unbind(2).iter().map(|part| part.transpose(1, 2)).collect();
            let mask = Some(mask.transpose(0, 1));
            let mixed = Tensor::scaled_dot_product_attention(
                &parts[0], &parts[1], &parts[2], mask, dropout, false, None, false,
            );
            return (mixed.transpose(1, 2).reshape([-1, width]), None);
        }
        let [mixed, weights] = written_attention(&qkv, &mask, pairs, dropout);
        (mixed.view([-1, width]), Some(weights))
    }
}

#[cfg(test)]
mod tests {
    use tch::Device;

    use super::*;
    use crate::{
        models::transformer::{Layout, Packed},
        torch::Kernels,
    };

    const LENGTHS: [usize; 6] = [5, 19, 1, 12, 14, 2];

    /// Fixed, irregular numbers: the generator is shared with the tests that run beside these.
    fn numbers(shape: &[i64]) -> Tensor {
        let count = Tensor::arange(shape.iter().product::<i64>(), (Kind::Double, Device::Cpu));
        (count.square() * 0.37).sin().to_kind(Kind::Float).view(shape)
    }

    fn results(layout: Layout, keep_weights: bool) -> Vec<Tensor> {
        let sentences: Vec<_> = (0..).zip(LENGTHS).map(|(id, length)| vec![id; length + 1]).collect();
        let packed = Packed::new(&sentences.iter().map(Vec::as_slice).collect::<Vec<_>>(), layout, Device::Cpu);
        let slots = Tensor::cat(&Vec::from_iter((0..6).map(|id| packed.targets.eq(id).nonzero().view(-1))), 0);
        let pairs = LENGTHS.iter().map(|length| (length * (length + 1) / 2) as i64).sum();
        let qkv = numbers(&[53, 3 * 36]).set_requires_grad(true);
        let by_slot = numbers(&[packed.inputs.size()[0], 3 * 36]).index_copy(0, &slots, &qkv);
        let (mixed, weights) = packed.attention(Kernels::Default).attend(&by_slot, None, 3, 0.0, keep_weights);
        let mut results = vec![mixed.index_select(0, &slots)];
        results.extend(weights.map(|weights| weights.narrow(1, 0, pairs)));
        results.iter().map(|result| (result * numbers(&result.size())).sum(None)).sum::<Tensor>().backward();
        results.push(qkv.grad());
        results
    }

    #[test]
    fn the_cpu_kernel_and_the_gpu_layout_agree_in_values_and_gradients() {
        for (layout, keep_weights) in
            [Layout::Rounded, Layout::InRows, Layout::Bucketed].map(|layout| [(layout, false), (layout, true)]).concat()
        {
            for (ours, libtorchs) in results(Layout::Ragged, keep_weights).iter().zip(results(layout, keep_weights)) {
                assert!(ours.allclose(&libtorchs, 1e-4, 1e-5, false));
            }
        }
    }

    #[test]
    fn dropout_drops_its_share_after_the_weights_and_the_same_pairs_on_the_way_back() {
        let ids = [0; 49];
        for layout in [Layout::Ragged, Layout::InRows] {
            check_dropout(&Packed::new(&[&ids], layout, Device::Cpu).attention(Kernels::Default));
        }
    }

    fn check_dropout(attention: &Attention) {
        // With the identity as values, the output shows which weights were dropped.
        let (length, options) = (48, (Kind::Float, Device::Cpu));
        let qkv =
            Tensor::cat(&[numbers(&[length, 2 * length]), Tensor::eye(length, options)], 1).set_requires_grad(true);
        let (mixed, weights) = attention.attend(&qkv, None, 1, 0.25, true);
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
