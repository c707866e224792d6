//! What the programs share, and no library needs.
//!
//! A program calls [`console::open`] first. The [`trainer`]'s flags are here, so that `espalier` and the launcher can
//! check and explain them without libtorch.

pub mod completions;
pub mod console;
pub mod events;
pub mod trainer;
pub mod values;
pub mod wording;
