//! Eisner's algorithm.

use super::{Scores, best};

/// Each word's head in the best tree with one root, no crossing arcs, and no arc over the root.
pub fn best_projective_heads(scores: Scores) -> Vec<usize> {
    let words = scores.words;
    // Both are by a head and the far end of its stretch, and hold the best split with its score. `complete` has all the
    // head's descendants on that side, and `open` ends with a dependent whose own far side is still to come.
    let mut complete = vec![vec![(0, 0.0); words + 1]; words + 1];
    let mut open = complete.clone();
    for width in 1..words {
        for (left, right) in (1..).zip(1 + width..=words) {
            let (split, inside) = best(left..right, |split| complete[left][split].1 + complete[right][split + 1].1);
            open[left][right] = (split, inside + scores.at(right, left));
            open[right][left] = (split, inside + scores.at(left, right));
            complete[left][right] = best(left + 1..right + 1, |last| open[left][last].1 + complete[last][right].1);
            complete[right][left] = best(left..right, |last| open[right][last].1 + complete[last][left].1);
        }
    }
    let (root, _) = best(1..=words, |root| scores.at(root, 0) + complete[root][1].1 + complete[root][words].1);
    let (mut heads, mut waiting) = (vec![0; words], vec![(root, 1), (root, words)]);
    while let Some((head, end)) = waiting.pop() {
        if head != end {
            let dependent = complete[head][end].0;
            let split = open[head][dependent].0;
            heads[dependent - 1] = head;
            waiting.extend([(dependent, end), (head.min(dependent), split), (head.max(dependent), split + 1)]);
        }
    }
    heads
}
