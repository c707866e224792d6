//! What is measured of a model. A [`Model`] is loaded once, and a [`store::Store`] computes no result twice.

mod alignment;
pub mod attention;
mod brackets;
pub mod chance;
mod drawn;
mod forecast;
mod model;
pub mod pairs;
pub mod parser;
pub mod parsing;
pub mod perplexity;
pub mod probe;
pub mod reader;
pub mod reading_times;
pub mod scoring;
pub mod store;
pub mod syntaxgym;

pub use forecast::Forecast;
pub use model::{Input, Model};
