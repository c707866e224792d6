//! Arcs that no phrase structure can hold without reordering words.

use std::cmp::Reverse;

use super::DependencyTree;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum NotProjective {
    CrossingArcs,
    /// And no two arcs cross.
    ArcOverRoot,
}

impl NotProjective {
    pub const ALL: [Self; 2] = [Self::CrossingArcs, Self::ArcOverRoot];

    pub fn reason(self) -> &'static str {
        ["crossing arcs", "arcs over the root"][self as usize]
    }
}

impl DependencyTree {
    /// Each arc's dependent, with the indices of its left and right ends.
    fn arcs(&self) -> impl Iterator<Item = (usize, usize, usize)> {
        let ends =
            |(word, &head): (usize, &usize)| head.checked_sub(1).map(|head| (word, word.min(head), word.max(head)));
        self.heads.iter().enumerate().filter_map(ends)
    }

    pub fn check_projective(&self) -> Result<(), NotProjective> {
        let mut spans: Vec<(usize, usize)> = self.arcs().map(|(_, left, right)| (left, right)).collect();
        spans.sort_by_key(|&(left, right)| (left, Reverse(right)));
        let mut enclosing_ends = Vec::new();
        for &(left, right) in &spans {
            while enclosing_ends.pop_if(|end| *end <= left).is_some() {}
            if enclosing_ends.last().is_some_and(|&end| end < right) {
                return Err(NotProjective::CrossingArcs);
            }
            enclosing_ends.push(right);
        }
        let root = self.heads.iter().position(|&head| head == 0).unwrap_or(0);
        if spans.iter().any(|&(left, right)| left < root && root < right) {
            Err(NotProjective::ArcOverRoot)
        } else {
            Ok(())
        }
    }

    /// Re-attaches the shortest non-projective arc to its head's head, until none is left (Nivre and Nilsson 2005).
    /// Of equally short ones the leftmost goes first.
    pub fn projectivize(&mut self) {
        while let Some(word) = self.shortest_non_projective_arc() {
            self.heads[word] = self.heads[self.heads[word] - 1];
        }
    }

    fn shortest_non_projective_arc(&self) -> Option<usize> {
        // A word's descendants follow it in pre-order.
        let (mut places, mut sizes) = (vec![0; self.heads.len()], vec![1; self.heads.len()]);
        for (place, (word, _)) in self.top_down().into_iter().enumerate().rev() {
            places[word] = place;
            if let Some(head) = self.heads[word].checked_sub(1) {
                sizes[head] += sizes[word];
            }
        }
        let mut arcs: Vec<_> = self.arcs().collect();
        arcs.sort_unstable_by_key(|&(_, left, right)| (right - left, left));
        let passes_a_stranger = |&(word, left, right): &(usize, usize, usize)| {
            let head = self.heads[word] - 1;
            places[left..right].iter().any(|place| !(places[head]..places[head] + sizes[head]).contains(place))
        };
        arcs.into_iter().find(passes_a_stranger).map(|(word, ..)| word)
    }
}

#[cfg(test)]
mod tests {
    use rand::{Rng, SeedableRng, seq::SliceRandom};

    use super::{NotProjective::*, *};

    fn tree(heads: &[usize]) -> DependencyTree {
        DependencyTree { heads: heads.to_vec(), ..Default::default() }
    }

    #[test]
    fn worked_examples() {
        for (heads, fault, lifted) in [
            (&[2, 0, 2][..], Ok(()), &[2, 0, 2][..]),
            (&[3, 0, 2], Err(ArcOverRoot), &[2, 0, 2]),
            // A hearing is scheduled on the issue today
            (&[2, 3, 0, 3, 2, 7, 5, 4], Err(CrossingArcs), &[2, 3, 0, 3, 3, 7, 5, 3]),
        ] {
            let mut tree = tree(heads);
            assert_eq!(tree.check_projective(), fault);
            tree.projectivize();
            assert_eq!(tree.heads, lifted);
        }
    }

    #[test]
    fn random_trees_are_judged_by_the_definition_and_lifted_only_to_ancestors() {
        let mut random = rand_chacha::ChaCha8Rng::seed_from_u64(0);
        let is_projective = |heads: &[usize]| {
            let arcs = || (1..).zip(heads).map(|(word, &head)| (head.min(word), head.max(word)));
            !arcs().any(|(a, b)| arcs().any(|(c, d)| a < c && c < b && b < d))
        };
        for _ in 0..500 {
            let mut order: Vec<usize> = (0..random.random_range(1..10)).collect();
            order.shuffle(&mut random);
            let mut heads = vec![0; order.len()];
            (1..order.len()).for_each(|at| heads[order[at]] = order[random.random_range(0..at)] + 1);
            let mut lifted = tree(&heads);
            assert_eq!(lifted.check_projective().is_ok(), is_projective(&heads), "{heads:?}");
            lifted.projectivize();
            assert!(lifted.check().is_ok() && is_projective(&lifted.heads), "{heads:?}");
            assert_eq!(lifted.heads == heads, is_projective(&heads));
            for (&old, &new) in heads.iter().zip(&lifted.heads) {
                assert!(std::iter::successors(Some(old), |head| Some(heads[head.checked_sub(1)?])).any(|up| up == new));
            }
        }
    }
}
