//! From a parser's scores to the best tree, or to many good ones.

mod arborescence;
mod choices;
mod eisner;
mod proposals;
mod spans;
#[cfg(test)]
mod tests;

pub use arborescence::best_heads;
pub use eisner::best_projective_heads;
pub use proposals::Proposing;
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

/// Whatever a model gives, there is then a best tree.
fn finite(score: f32) -> f64 {
    const BOUND: f32 = 1e4;
    if score.is_nan() { 0.0 } else { score.clamp(-BOUND, BOUND).into() }
}

impl Scores<'_> {
    fn at(&self, row: usize, column: usize) -> f64 {
        finite(self.values[row * self.stride + column])
    }
}

fn highest<T>(options: impl Iterator<Item = (T, f64)>) -> f64 {
    options.map(|(_, score)| score).fold(f64::NEG_INFINITY, f64::max)
}

/// The first of the best choices, with its score.
fn best(choices: impl Iterator<Item = usize>, score: impl Fn(usize) -> f64) -> (usize, f64) {
    choices.fold((0, f64::NEG_INFINITY), |best, choice| match score(choice) {
        own if own > best.1 => (choice, own),
        _ => best,
    })
}
