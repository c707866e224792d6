//! Pure functions on trees. None of them recurses, so no depth of nesting overflows the stack.

pub mod actions;
pub mod binary;
mod clean;
mod conversion;
mod dependency;
mod distances;
mod phrase;
mod projectivity;
mod structure;

use serde::{Deserialize, Serialize};

pub(crate) use clean::WRAPPERS;
pub use clean::{clean, unescaped};
pub use conversion::{Labelling, Shape};
pub use dependency::{DependencyTree, HeadError};
pub use distances::triangle_index;
pub use phrase::{Item, PhraseTree};
pub use projectivity::NotProjective;
pub use structure::{ConversionOptions, Structure};

/// A sentence's words, with the tree that a structure gives them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Tree {
    Dependency(DependencyTree),
    Phrase(PhraseTree),
    Words(Vec<String>),
}

impl Tree {
    pub fn words(&self) -> Vec<&str> {
        match self {
            Self::Dependency(DependencyTree { words, .. }) | Self::Words(words) => {
                words.iter().map(String::as_str).collect()
            }
            Self::Phrase(tree) => tree.tagged_words().map(|(word, _)| word).collect(),
        }
    }
}
