//! Finding a folder again after the project that holds it has been moved.

use std::path::{self, Path, PathBuf};

/// Where `recorded` may be now, if it has moved together with `beside`: each ending of its path, the longest first,
/// below each of the nearest `levels` folders around `beside`.
pub fn places(recorded: &Path, beside: &Path, levels: usize) -> Vec<PathBuf> {
    let parts = Vec::from_iter(recorded.components());
    let beside = beside.canonicalize().or_else(|_| path::absolute(beside)).unwrap_or_default();
    let endings = (1..parts.len()).map(|first| PathBuf::from_iter(&parts[first..]));
    endings.flat_map(|ending| beside.ancestors().take(levels).map(move |folder| folder.join(&ending))).collect()
}
