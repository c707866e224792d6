//! A batch's layout for libtorch's attention, which needs rows of one length. Several sentences share a row,
//! and a mask keeps them apart. Every layer works on the slots as they lie, so none gathers or scatters.

/// CUDA's fused attention copies a mask whose rows are not aligned.
const ALIGNED_SLOTS: usize = 16;
/// A bucket of tokens is at most an eighth larger than the one before.
const BUCKETS_IN_A_DOUBLING: usize = 8;
const FEWEST_BUCKETED_SLOTS: usize = 128;

pub struct PackedRows {
    pub count: usize,
    /// In each row.
    pub slots: usize,
    /// Each sentence's first place in [row * slot].
    pub starts: Vec<usize>,
}

impl PackedRows {
    /// First fit, which leaves few slots empty since the longest sentences come first.
    pub fn new(lengths: &[usize], bucketed: bool) -> Self {
        let longest = lengths.iter().copied().max().unwrap_or(1);
        let slots = if bucketed {
            longest.next_power_of_two().max(FEWEST_BUCKETED_SLOTS)
        } else {
            longest.next_multiple_of(ALIGNED_SLOTS)
        };
        let mut filled = Vec::<usize>::new();
        let place = |&length: &usize| {
            let row = filled.iter().position(|used| used + length <= slots).unwrap_or(filled.len());
            filled.resize(filled.len().max(row + 1), 0);
            filled[row] += length;
            row * slots + filled[row] - length
        };
        let starts = lengths.iter().map(place).collect();
        let step = if bucketed { filled.len().next_power_of_two().div_ceil(2 * BUCKETS_IN_A_DOUBLING) } else { 1 };
        Self { count: filled.len().next_multiple_of(step), slots, starts }
    }

    /// Each query with each of its keys, as places in [row * query slot * key slot].
    pub fn pairs(&self, lengths: &[usize]) -> Vec<usize> {
        let mut pairs = Vec::new();
        for (&start, &length) in self.starts.iter().zip(lengths) {
            for query in start..start + length {
                pairs.extend((start..=query).map(|key| query * self.slots + key % self.slots));
            }
        }
        pairs
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use rand::Rng;

    use super::*;
    use crate::data::{Purpose, random_stream};

    #[test]
    fn batches_of_256_sentences_fall_into_few_shapes_with_little_padding() {
        let (mut random, mut shapes) = (random_stream(0, Purpose::RowOrder, [0; 2]), BTreeSet::new());
        for _ in 0..200 {
            let mut lengths: Vec<usize> =
                (0..256).map(|_| random.random_range(1..30) + random.random_range(1..6usize).pow(2)).collect();
            lengths[0] = random.random_range(50..200);
            lengths.sort_by_key(|&length| std::cmp::Reverse(length));
            let PackedRows { count, slots, .. } = PackedRows::new(&lengths, true);
            assert!((1.0..1.15).contains(&((count * slots) as f64 / lengths.iter().sum::<usize>() as f64)));
            shapes.insert((count, slots));
        }
        assert!(shapes.len() <= 8, "{shapes:?}");
    }
}
