//! Inline SVG. The page's style sheet gives the classes their look.

mod charts;
mod heat_map;
mod svg;
mod trees;

pub use charts::{against_cost, bars, curves, regions};
pub use heat_map::{heads, heat_map};
pub use trees::tree;

pub struct Figure {
    pub caption: String,
    pub detail: String,
    pub svg: String,
}

/// Okabe and Ito's colours and then some of Tol's, which colour-blind readers tell apart.
const COLOURS: [&str; 11] = [
    "#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000", "#882255", "#999933", "#332288",
    "#888888",
];

pub fn colour(experiment: usize) -> &'static str {
    COLOURS[experiment % COLOURS.len()]
}
