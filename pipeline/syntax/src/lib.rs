//! Linguistics that knows nothing of tensors or the network.
//!
//! [`treebank::Treebank::find`] turns files into sentences, [`tree::Structure::apply`] gives each the kind of tree that
//! was asked for, and [`transitions`] spells a tree as a model's actions. [`splitting`] cuts a user's text into words as
//! a treebank does. A parser has a learnt [`splitter`] for that, and [`decoding`] turns its scores into trees.

pub mod decoding;
pub mod language;
pub mod parsed;
pub mod splitter;
pub mod splitting;
pub mod transitions;
pub mod tree;
pub mod treebank;

/// Declares a choice that is spelled alike in flags, in JSON and in messages.
#[macro_export]
macro_rules! choice {
    ($(#[$more:meta])* $name:ident { $($variants:tt)* }) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, serde::Deserialize)]
        #[derive(strum::Display, strum::EnumString, strum::IntoStaticStr, strum::VariantNames)]
        #[serde(rename_all = "kebab-case")]
        #[strum(serialize_all = "kebab-case")]
        $(#[$more])*
        pub enum $name { $($variants)* }
    };
}
