//! SVG, for the page and as files. `figure.css` gives the classes their look.

mod axis;
mod charts;
mod heat_map;
mod scale;
mod svg;
mod trees;

pub use charts::{Panel, against_cost, bars, curves, regions};
pub use heat_map::{heads, heat_map};
pub use scale::{Scaled, against_words};
pub use svg::Picture;
pub use trees::tree;

/// Each label with its colour.
pub type Legend = Vec<(String, &'static str)>;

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
