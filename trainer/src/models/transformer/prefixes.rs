//! Sequences laid out as trees of their beginnings, so that what they share is computed once.
//!
//! Sorted sequences visit their tree depth first. So the slots that continue a slot follow it without a gap, and the
//! mask needs only where they end.

/// Wider rows cost more attention, and each new one computes its first sequence's beginning again.
const USUAL_WIDTH: usize = 512;

#[derive(Clone, Copy, Default)]
pub struct Slot {
    pub token: u32,
    pub position: usize,
    /// The place on its row after the last slot that continues it.
    pub reach: usize,
}

pub struct Query {
    pub slot: usize,
    pub target: u32,
}

/// One pass of the model.
#[derive(Default)]
pub struct Prefixes {
    pub width: usize,
    /// [row * width]
    pub slots: Vec<Slot>,
    /// For each sequence in turn, its tokens after the `known` ones.
    pub queries: Vec<Query>,
    /// For each sequence, the predictions that it shares with the one before. They are copied, so that they tie exactly.
    pub known: Vec<usize>,
}

/// Passes of about `limit` slots at most. Each token of a sequence but its last is read, and predicts the next.
pub fn passes(sorted: &[&[u32]], limit: usize) -> Vec<Prefixes> {
    let longest = sorted.iter().map(|ids| ids.len() - 1).max().unwrap_or(0);
    let width = longest.max(USUAL_WIDTH.min(limit)).next_multiple_of(16);
    let (mut passes, mut pass) = (Vec::new(), Prefixes { width, ..Prefixes::default() });
    let (mut before, mut path, mut row): (&[u32], Vec<usize>, usize) = (&[], Vec::new(), 0);
    for &ids in sorted {
        let (common, read) = (before.iter().zip(ids).take_while(|(a, b)| a == b).count(), ids.len() - 1);
        path.truncate(common.min(read));
        if pass.slots.len() + read - path.len() > row + width {
            path.clear();
            row += width;
            pass.slots.resize(row, Slot::default());
            if row + width > limit {
                passes.push(std::mem::replace(&mut pass, Prefixes { width, ..Prefixes::default() }));
                row = 0;
            }
        }
        for (position, &token) in ids[..read].iter().enumerate().skip(path.len()) {
            path.push(pass.slots.len());
            pass.slots.push(Slot { token, position, reach: 0 });
        }
        let reach = pass.slots.len() - row;
        path.iter().for_each(|&slot| pass.slots[slot].reach = reach);
        let known = common.saturating_sub(1);
        pass.queries.extend((known..read).map(|position| Query { slot: path[position], target: ids[position + 1] }));
        pass.known.push(known);
        before = ids;
    }
    pass.width = width.min(pass.slots.len().max(1).next_multiple_of(16));
    pass.slots.resize(row + pass.width, Slot::default());
    passes.push(pass);
    passes
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_shared_beginning_takes_its_slots_once_and_a_last_token_none() {
        let [pass] = &passes(&[&[0, 1, 2, 3], &[0, 1, 2, 4], &[0, 1, 2, 4], &[0, 1, 5, 6]], 2048)[..] else { panic!() };
        assert_eq!(
            Vec::from_iter(pass.slots[..5].iter().map(|slot| (slot.token, slot.position, slot.reach))),
            [(0, 0, 4), (1, 1, 4), (2, 2, 3), (5, 2, 4), (0, 0, 0)]
        );
        assert_eq!(
            Vec::from_iter(pass.queries.iter().map(|query| (query.slot, query.target))),
            [(0, 1), (1, 2), (2, 3), (2, 4), (1, 5), (3, 6)]
        );
        assert_eq!(pass.known, [0, 2, 3, 1]);
    }
}
