//! The report's charts, for the page and as files.

mod axis;
mod charts;
mod lines;
mod scale;

pub use charts::{Panel, against_cost, bars, curves};
use espalier_figures::svg;
pub use espalier_figures::{Legend, Picture, heads, heat_map, tree};
pub use lines::{Swept, regions, sweep};
pub use scale::{Scaled, against_words};

pub struct Figure {
    pub caption: String,
    pub detail: String,
    pub picture: Picture,
    /// The page shows it once for several figures, and a file shows its own.
    pub legend: Legend,
}

impl Figure {
    pub fn new(caption: impl ToString, detail: impl ToString, picture: Picture) -> Self {
        Self { caption: caption.to_string(), detail: detail.to_string(), picture, legend: Legend::new() }
    }
}

/// Paul Tol's muted scheme and black, which colour-blind readers tell apart.
pub const COLOURS: [&str; 10] =
    ["#332288", "#cc6677", "#117733", "#88ccee", "#882255", "#ddcc77", "#44aa99", "#aa4499", "#999933", "#000000"];

pub fn colour(index: usize) -> &'static str {
    COLOURS[index % COLOURS.len()]
}

pub fn legend(labels: impl IntoIterator<Item = String>) -> Legend {
    labels.into_iter().zip((0..).map(colour)).collect()
}
