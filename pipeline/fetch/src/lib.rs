//! All that needs a network.
//!
//! [`hub::Location::find`] gives the files of a model or a tokenizer, [`download::provide`] a treebank or suites, and
//! [`libtorch::cached`] PyTorch's library.

pub mod download;
mod http;
pub mod hub;
pub mod libtorch;
