//! From a parser's scores to the best tree.

mod arborescence;
mod eisner;
mod spans;
#[cfg(test)]
mod tests;

pub use arborescence::best_heads;
pub use eisner::best_projective_heads;
pub use spans::{Chain, best_spans, chains_of, tree_of};

/// A square table for a sentence, with a row and a column more than it has words. For arcs a row is a dependent and a
/// column its head, and 0 is the root. For spans they are the first and the last boundary.
#[derive(Clone, Copy)]
pub struct Scores<'a> {
    pub values: &'a [f32],
    /// The length of a row in `values`, which may have padding.
    pub stride: usize,
    pub words: usize,
}

impl Scores<'_> {
    /// Finite whatever a model gives, so that there is always a best tree.
    fn at(&self, row: usize, column: usize) -> f64 {
        const BOUND: f32 = 1e4;
        let value = self.values[row * self.stride + column];
        if value.is_nan() { 0.0 } else { value.clamp(-BOUND, BOUND).into() }
    }
}

/// The first of the best choices, with its score.
fn best(choices: impl Iterator<Item = usize>, score: impl Fn(usize) -> f64) -> (usize, f64) {
    choices.fold((0, f64::NEG_INFINITY), |best, choice| match score(choice) {
        own if own > best.1 => (choice, own),
        _ => best,
    })
}
