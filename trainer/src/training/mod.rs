//! From a run's settings to its folder: [`train`] is the one loop, and a [`Claim`] keeps other processes out.

mod checkpoints;
mod events;
mod folder;
mod metrics;
mod model;
mod optimizer;
mod passes;
mod state;
mod steps;
mod token_counts;

pub use folder::{Claim, holds_finished};
pub use model::train;
pub use steps::{Site, Stopped, Trial};
