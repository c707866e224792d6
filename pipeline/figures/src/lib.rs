//! SVG shapes, and the pictures that both the report and `draw` show: trees, and attention between words.

mod heat_map;
pub mod svg;
mod trees;

pub use heat_map::{heads, heat_map};
pub use svg::Picture;
pub use trees::tree;

/// It gives the classes their look, in a page or in a file.
pub const STYLE: &str = include_str!("figure.css");

/// Each label with its colour.
pub type Legend = Vec<(String, &'static str)>;
