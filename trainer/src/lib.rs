//! Language models along syntax trees: all that needs tensors.
//!
//! [`training::train`] takes a model from its settings to a run folder, and [`measures`] scores one. Each module uses only
//! those declared before it. Messages go to `log`. Of the process, only libtorch's seed and threads are set here.
//!
//! ```
//! use espalier_trainer::{measures::Model, models::files::ModelFiles};
//! # let run_folder = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/run-1/tpt");
//! let files = ModelFiles::open(run_folder)?;
//! let model = Model::new(&files, Default::default());
//! let scored = model.surprisals(&["The dog barks .", "The dog .", "The dog sleeps ."])?;
//! assert!(scored[0][1].bits == scored[1][1].bits && scored[0][2].bits != scored[1][2].bits);
//! # anyhow::Ok(())
//! ```
#![deny(unsafe_code)]

#[allow(unsafe_code)]
pub mod torch;

mod chain;
pub mod data;
pub mod grammar;
pub mod sampling;
pub mod scorer;
mod search;

pub mod models;

pub mod measures;
pub mod training;
