//! The results of `evaluate` as a tidy table, for the Python package.

use std::fmt::Display;

use anyhow::Result;
use espalier_formats::run::Table;

/// What one split, or the suites and pairs, have given. It displays as the command prints it.
pub trait Outcome: Display {
    fn json(&self) -> Result<String>;
    fn scores(&self) -> Vec<Score>;
}

pub struct Score {
    /// Such as `dev perplexity` or `Pairs, blimp`.
    pub measure: String,
    /// Such as `suite` and its name, or `all` and none.
    pub level: String,
    pub name: String,
    pub value: f64,
    pub interval: Option<[f64; 2]>,
    pub chance: Option<f64>,
    /// What must be said beside it.
    pub notes: String,
}

impl Score {
    pub fn of_all(measure: String, value: f64, notes: &str) -> Self {
        let (level, name, notes) = ("all".to_owned(), String::new(), notes.to_owned());
        Self { measure, level, name, value, interval: None, chance: None, notes }
    }
}

pub fn table(scores: &[Score]) -> Table {
    let ends = |end: usize| scores.iter().map(move |score| score.interval.map(|ends| ends[end]));
    Table::new("")
        .texts("measure", scores.iter().map(|score| &score.measure))
        .texts("level", scores.iter().map(|score| &score.level))
        .texts("name", scores.iter().map(|score| &score.name))
        .numbers("value", scores.iter().map(|score| score.value))
        .numbers("low", ends(0))
        .numbers("high", ends(1))
        .numbers("chance", scores.iter().map(|score| score.chance))
        .texts("notes", scores.iter().map(|score| &score.notes))
}
