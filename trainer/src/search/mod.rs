//! The probability of words under any model of words and trees: by word-synchronous beam search (Stern et al. 2017), by
//! a particle filter, or summed over a parser's proposals.

mod beam;
mod follow;
mod generation;
mod hypothesis;
mod particles;
mod rules;
mod scorer;
mod sentences;
#[cfg(test)]
mod short_sentence_tests;
mod slots;
#[cfg(test)]
mod tests;
mod threads;
mod union;
mod word;

use espalier_syntax::transitions::Action;

use crate::torch::{Download, Downloads};
pub use scorer::SearchScorer;
pub use slots::{Slot, Slots, distinct, once_each};
pub use threads::ThreadedScorer;

/// Bounds the memory of a step's softmax over the vocabulary.
pub const LOGITS_AT_A_TIME: usize = 1 << 22;

/// All that the search knows of a model. Probabilities are natural logarithms.
///
/// Only reading them waits for the device, and one wait brings all that has been asked for until then.
pub trait Stepper {
    /// What the model holds after some actions. A clone shares it.
    type State: Clone;

    fn begin(&self) -> Self::State;

    /// The state after each action, which is legal and does not end the sentence.
    fn advance(&self, moves: &[(&Self::State, Action)]) -> Vec<Self::State>;

    /// No tree over more of them fits the model's context.
    fn most_tokens(&self) -> usize {
        usize::MAX
    }

    /// False once the actions have outgrown the model's context. Its probabilities then mean nothing.
    fn fits(&self, _: &Self::State) -> bool {
        true
    }

    /// Each action's probability, by `TransitionSystem::index`. That of generating is the sum over all tokens.
    fn actions<'a>(&self, state: &'a Self::State) -> &'a [f32];

    /// Each token's probability, given that one is generated.
    fn tokens(&self, queries: &[(&Self::State, usize)]) -> Download;

    /// Likewise for each of the first `count` tokens, after one state.
    fn all_tokens(&self, state: &Self::State, count: usize) -> Download {
        self.tokens(&Vec::from_iter((0..count).map(|token| (state, token))))
    }

    /// At least what `tokens` gives, at less cost. The closer it is, the fewer tokens are asked for.
    /// A model whose states have their softmax over the tokens already needs no other.
    fn token_bounds(&self, queries: &[(&Self::State, usize)]) -> Download {
        self.tokens(queries)
    }

    fn downloads(&self) -> &Downloads;

    /// Whether a wait costs more than scoring tokens that turn out not to matter.
    fn waits_are_costly(&self) -> bool;
}
