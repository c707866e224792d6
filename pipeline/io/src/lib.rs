//! Files that appear whole or not at all, with their hashes, checksums and locks.
//!
//! Write through [`files::write`] or a [`files::StagedFolder`], and name what is written by a [`hash`] of what made it.
//! Libraries report through `log` and [`progress`], and a program decides how that is shown.

pub mod checksums;
pub mod encoding;
pub mod files;
pub mod hash;
pub mod lock;
pub mod moved;
pub mod progress;
pub mod spreadsheet;
