//! `--check`, which does no work and tells whether any is left.

use std::fmt;

/// The exit status that `WorkLeft` gives.
pub const WORK_LEFT: u8 = 3;

#[derive(Debug)]
pub struct WorkLeft;

impl fmt::Display for WorkLeft {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("That is not done yet.")
    }
}

impl std::error::Error for WorkLeft {}
