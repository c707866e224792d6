//! The contracts between the programs.
//!
//! The pipeline writes a [`dataset::Dataset`] with a [`tokenize::Tokenizer`]. The trainer reads that and a user's
//! [`items`], and writes a [`run::Run`] with its [`run::Stored`] results, which the report reads. Both give a score the
//! same [`bootstrap`] interval.

pub mod bootstrap;
pub mod dataset;
pub mod items;
pub mod run;
pub mod tokenize;
