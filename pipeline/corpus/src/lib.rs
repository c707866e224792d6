//! What Espalier's two programs share. This crate is internal: the stable interfaces are the commands and the files.
#![doc(hidden)]

pub mod checksums;
pub mod completions;
pub mod dataset;
pub mod encoding;
pub mod files;
pub mod hash;
pub mod http;
pub mod hub;
pub mod language;
pub mod lock;
pub mod moved;
pub mod run;
pub mod splitting;
pub mod spreadsheet;
pub mod switch;
pub mod tokenize;
pub mod tree;
pub mod treebank;
pub mod wording;
