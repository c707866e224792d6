//! Attention to the keys and values that a search has stored, each of them once however many hypotheses share it.

use std::ops::Range;

use tch::{Device, Kind, Tensor};

use crate::{
    search::distinct,
    torch::{cpu_stored_attention, indices},
};

/// Neighbouring queries share most of their keys, and a mask over more would be mostly hidden.
const QUERIES_IN_A_MASK: usize = 512;

/// Some queries, and the distinct slots that any of them sees.
pub struct Masked {
    queries: Range<i64>,
    pairs: Range<i64>,
    slots: Tensor,
    /// Each pair's place in [query * slot].
    places: Tensor,
}

/// Which slots each query sees.
pub enum Keys {
    /// For the CPU's kernel, which reads them where they lie.
    Listed {
        slots: Tensor,
        bounds: Tensor,
    },
    Masked(Vec<Masked>),
}

impl Keys {
    /// Query i sees `slots[bounds[i]..bounds[i + 1]]`.
    pub fn new(slots: &[usize], bounds: &[usize], device: Device) -> Self {
        if device != Device::Cpu {
            return Self::masked(slots, bounds, device);
        }
        let [slots, bounds] = [slots, bounds].map(|list| indices(list.iter().copied(), device));
        Self::Listed { slots, bounds }
    }

    fn masked(slots: &[usize], bounds: &[usize], device: Device) -> Self {
        let masked = |first: usize| {
            let end = (first + QUERIES_IN_A_MASK).min(bounds.len() - 1);
            let (seen, columns) = distinct(slots[bounds[first]..bounds[end]].iter().copied());
            let rows = (first..end).flat_map(|query| (bounds[query]..bounds[query + 1]).map(move |_| query - first));
            Masked {
                queries: first as i64..end as i64,
                pairs: bounds[first] as i64..bounds[end] as i64,
                places: indices(rows.zip(columns).map(|(row, column)| row * seen.len() + column), device),
                slots: indices(seen, device),
            }
        };
        Self::Masked((0..bounds.len() - 1).step_by(QUERIES_IN_A_MASK).map(masked).collect())
    }

    /// `queries` and the result are [query, width], `stored` is [slot, 2 * width], and `bias` is [head, pair].
    pub fn attend(&self, queries: &Tensor, stored: &Tensor, bias: Option<&Tensor>, heads: i64) -> Tensor {
        let portions = match self {
            Self::Listed { slots, bounds } => {
                return cpu_stored_attention([queries, stored, slots, bounds], bias, heads);
            }
            Self::Masked(portions) => portions,
        };
        let by_head = |rows: &Tensor| rows.unflatten(1, [heads, -1]).transpose(0, 1).unsqueeze(0);
        let attend = |Masked { queries: rows, pairs, slots, places }: &Masked| {
            let (count, seen) = (rows.end - rows.start, slots.size()[0]);
            let hidden = Tensor::full([heads, count * seen], f64::NEG_INFINITY, (Kind::Float, stored.device()));
            let mask = match bias {
                Some(bias) => hidden.index_copy(1, places, &bias.slice(1, pairs.start, pairs.end, 1)),
                None => hidden.index_fill(1, places, 0.0),
            };
            let parts = stored.index_select(0, slots).chunk(2, 1);
            let [queries, keys, values] = [&queries.narrow(0, rows.start, count), &parts[0], &parts[1]].map(by_head);
            let mask = Some(mask.view([1, heads, count, seen]));
            let mixed = Tensor::scaled_dot_product_attention(&queries, &keys, &values, mask, 0.0, false, None, false);
            mixed.squeeze_dim(0).transpose(0, 1).flatten(1, 2)
        };
        Tensor::cat(&portions.iter().map(attend).collect::<Vec<_>>(), 0)
    }
}

#[cfg(test)]
mod tests {
    use rand::{Rng, seq::index::sample};

    use super::*;
    use crate::data::{Purpose, random_stream};

    #[test]
    fn the_cpu_kernel_and_the_gpu_masks_agree() {
        let (mut random, mut slots, mut bounds) = (random_stream(0, Purpose::Sample, [0; 2]), Vec::new(), vec![0]);
        for query in 0..700 {
            slots.extend(sample(&mut random, 90, 1 + query % 20));
            bounds.push(slots.len());
        }
        let [qkv, stored, bias] = [[700, 192], [90, 384], [3, slots.len() as i64]].map(|shape| {
            let values = Vec::from_iter((0..shape[0] * shape[1]).map(|_| random.random_range(-1.0..1.0f32)));
            Tensor::from_slice(&values).view(shape)
        });
        let seconds = bounds.windows(2).filter(|pairs| pairs[1] - pairs[0] > 1).map(|pairs| pairs[0] + 1);
        let bias = bias.index_fill(1, &indices(seconds, Device::Cpu), f64::NEG_INFINITY);
        for (bias, width) in [(None, 192), (Some(&bias), 192), (Some(&bias), 12)] {
            let stored = stored.narrow(1, 0, 2 * width).contiguous();
            let [listed, masked] = [Keys::new, Keys::masked]
                .map(|keys| keys(&slots, &bounds, Device::Cpu).attend(&qkv.narrow(1, 0, width), &stored, bias, 3));
            assert!(listed.allclose(&masked, 1e-4, 1e-5, false));
        }
    }
}
