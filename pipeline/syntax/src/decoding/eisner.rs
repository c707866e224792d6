//! Eisner's algorithm.

use super::{Scores, choices::Chooser, highest};

/// Of the trees with one root, no crossing arcs, and no arc over the root.
pub struct ArcChart<'a> {
    scores: Scores<'a>,
    /// Both are by a head and the far end of its stretch, and hold the best score. `complete` has all the head's
    /// descendants on that side, and `open` ends with a dependent whose own far side is still to come.
    complete: Vec<Vec<f64>>,
    open: Vec<Vec<f64>>,
}

impl<'a> ArcChart<'a> {
    pub fn new(scores: Scores<'a>) -> Self {
        let (words, table) = (scores.words, vec![vec![0.0; scores.words + 1]; scores.words + 1]);
        let mut chart = Self { scores, complete: table.clone(), open: table };
        for width in 1..words {
            for (left, right) in (1..).zip(1 + width..=words) {
                let inside = highest(chart.splits(left, right));
                chart.open[left][right] = inside + scores.at(right, left);
                chart.open[right][left] = inside + scores.at(left, right);
                chart.complete[left][right] = highest(chart.last_dependents(left, right));
                chart.complete[right][left] = highest(chart.last_dependents(right, left));
            }
        }
        chart
    }

    /// Where the left word's descendants can end, under an arc between the two.
    fn splits(&self, left: usize, right: usize) -> impl Iterator<Item = (usize, f64)> {
        (left..right).map(move |split| (split, self.complete[left][split] + self.complete[right][split + 1]))
    }

    fn last_dependents(&self, head: usize, end: usize) -> impl Iterator<Item = (usize, f64)> {
        let words = if head < end { head + 1..end + 1 } else { end..head };
        words.map(move |last| (last, self.open[head][last] + self.complete[last][end]))
    }

    /// Each word's head. Every series of choices gives another tree.
    pub fn heads(&self, chooser: &mut Chooser) -> Option<Vec<usize>> {
        let (words, complete) = (self.scores.words, &self.complete);
        let as_root = |root| (root, self.scores.at(root, 0) + complete[root][1] + complete[root][words]);
        let root = chooser.pick((1..=words).map(as_root))?;
        let (mut heads, mut waiting) = (vec![0; words], vec![(root, 1), (root, words)]);
        while let Some((head, end)) = waiting.pop() {
            if head != end {
                let dependent = chooser.pick(self.last_dependents(head, end))?;
                let (left, right) = (head.min(dependent), head.max(dependent));
                let split = chooser.pick(self.splits(left, right))?;
                heads[dependent - 1] = head;
                waiting.extend([(dependent, end), (left, split), (right, split + 1)]);
            }
        }
        Some(heads)
    }
}

pub fn best_projective_heads(scores: Scores) -> Vec<usize> {
    ArcChart::new(scores).heads(&mut Chooser::default()).unwrap_or_default()
}
