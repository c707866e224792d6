//! The columns that users add to their items, such as `verbtype`. They reach the results, and group them.

use std::collections::{BTreeMap, BTreeSet};

use super::delimited::Delimited;
use crate::run::{ByColumn, Level};

/// Each filled cell by its heading, which is in lower case.
pub type OwnColumns = BTreeMap<String, String>;

/// In a result's tables it keeps them apart from Espalier's columns.
pub const PREFIX: &str = "own_";
/// With more, a column is a measurement or a name, and no factor.
const MOST_LEVELS: usize = 20;

/// A name that has come before, in any case, gets `_2`, `_3` and so on. An empty one stays so.
pub fn distinct(names: impl IntoIterator<Item = String>) -> Vec<String> {
    let mut seen = BTreeSet::new();
    let unseen = |name: String| {
        let mut tried = [name.clone()].into_iter().chain((2..).map(|number| format!("{name}_{number}")));
        tried.find(|name| name.is_empty() || seen.insert(name.trim().to_lowercase())).unwrap_or_default()
    };
    names.into_iter().map(unseen).collect()
}

/// Gives a row's, which are all but the `taken` columns. R and pandas number the rows in a column with no heading.
pub fn reader(table: &Delimited, taken: &[usize]) -> impl Fn(&[String]) -> OwnColumns + use<> {
    let own = (0..table.header.len()).filter(|at| !taken.contains(at) && !table.header[*at].trim().is_empty());
    let own = Vec::from_iter(own);
    let names = distinct(own.iter().map(|&at| table.header[at].trim().to_lowercase()));
    move |cells| {
        let all = names.iter().zip(&own).map(|(name, &at)| (name.clone(), cells[at].trim().to_owned()));
        all.filter(|(_, cell)| !cell.is_empty()).collect()
    }
}

/// The accuracy at each level of each column that could be a factor: one with several levels, of which some repeat.
pub fn accuracies<'a>(items: impl Iterator<Item = (&'a OwnColumns, bool)>) -> ByColumn {
    let mut verdicts = BTreeMap::<&String, BTreeMap<&String, Vec<bool>>>::new();
    for (own, is_right) in items {
        own.iter().for_each(|(name, level)| verdicts.entry(name).or_default().entry(level).or_default().push(is_right));
    }
    verdicts.retain(|_, levels| (2..=MOST_LEVELS).contains(&levels.len()) && levels.values().any(|own| own.len() > 1));
    let level = |(level, own): (&String, Vec<bool>)| {
        let accuracy = 100.0 * own.iter().filter(|&&is_right| is_right).count() as f64 / own.len() as f64;
        (level.clone(), Level { accuracy, items: own.len() })
    };
    verdicts.into_iter().map(|(name, levels)| (name.clone(), levels.into_iter().map(level).collect())).collect()
}
