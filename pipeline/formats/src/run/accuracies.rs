//! Stored scores on suites and minimal pairs.

use std::collections::BTreeMap;

use espalier_io::hash;
use serde::{Deserialize, Serialize};

use super::{ITEMS_FILE, Measure, PAIRS_FILE, REGIONS_FILE, Stored, versions};

/// In percent.
pub const CHANCE_OF_A_PAIR: f64 = 50.0;

/// Accuracies are in percent.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SyntaxGym {
    /// Null if only suites that the score leaves out were given.
    pub score: Option<f64>,
    pub scored_suites: usize,
    pub circuits: BTreeMap<String, f64>,
    pub suites: BTreeMap<String, f64>,
    /// For suites with several predictions, the accuracy of each after the first.
    pub further_predictions: BTreeMap<String, Vec<f64>>,
    pub synthetic: bool,
    /// From 0 to 1: the words that have an unknown token.
    #[serde(default)]
    pub unknown_share: f64,
    /// Given for a sample, which has as many items from each suite and so seldom the size that was asked for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sampled_items: Option<usize>,
    #[serde(default, skip_serializing_if = "ByColumn::is_empty")]
    pub by_column: ByColumn,
}

/// By the name of a column that users have added to their items, and then by its level.
pub type ByColumn = BTreeMap<String, BTreeMap<String, Level>>;

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Level {
    /// In percent, over all its items alike.
    pub accuracy: f64,
    pub items: usize,
}

/// Each circuit, with how its suites' names start.
const CIRCUITS: [(&str, &[&str]); 6] = [
    ("Agreement", &["number"]),
    ("Licensing", &["npi", "reflexive"]),
    ("Garden-Path Effects", &["npz", "mvrr"]),
    ("Gross Syntactic State", &["subordination"]),
    ("Center Embedding", &["center"]),
    ("Long-Distance Dependencies", &["fgd", "cleft"]),
];

impl SyntaxGym {
    pub fn circuit_names() -> [&'static str; 6] {
        CIRCUITS.map(|(name, _)| name)
    }

    pub fn circuit_of(suite: &str) -> Option<&'static str> {
        CIRCUITS
            .into_iter()
            .find(|(_, starts)| starts.iter().any(|start| suite.starts_with(start)))
            .map(|(circuit, _)| circuit)
    }

    /// That of one of its suites.
    pub fn circuit(&self, suite: &str) -> Option<&'static str> {
        Self::circuit_of(suite).filter(|circuit| self.circuits.contains_key(*circuit))
    }

    pub fn title_of_one(suite: &str, synthetic: bool) -> String {
        format!("Suite, {suite}{}", if synthetic { " (synthetic)" } else { "" })
    }

    /// Hu et al.'s score, like the tree-planting paper's, is the mean without three suites.
    pub fn counts(suite: &str) -> bool {
        !["fgd-embed3", "fgd-embed4", "nn-nv-rpl"].contains(&suite)
    }
}

impl Stored<SyntaxGym> {
    /// `None` for SyntaxGym's suites and the sample's.
    pub fn own_title(&self) -> Option<String> {
        let SyntaxGym { suites, synthetic, .. } = &self.result;
        let only = suites.keys().next().filter(|_| suites.len() == 1);
        versions::title_in(&self.folder).or(only.map(|name| SyntaxGym::title_of_one(name, *synthetic)))
    }

    pub fn title(&self) -> String {
        let SyntaxGym { scored_suites: count, synthetic, .. } = self.result;
        let (kind, plural) = (if synthetic { "synthetic " } else { "" }, if count == 1 { "" } else { "s" });
        self.own_title().unwrap_or(format!("SyntaxGym, {count} {kind}suite{plural}"))
    }
}

/// A set of minimal pairs.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Pairs {
    pub name: String,
    #[serde(flatten)]
    pub all: Accuracy,
    pub phenomena: BTreeMap<String, Accuracy>,
    pub paradigms: BTreeMap<String, Accuracy>,
    /// From 0 to 1: the words that have an unknown token.
    pub unknown_share: f64,
    #[serde(default, skip_serializing_if = "ByColumn::is_empty")]
    pub by_column: ByColumn,
}

impl Pairs {
    pub fn title(&self) -> String {
        format!("Pairs, {}", self.name)
    }
}

impl Stored<Pairs> {
    pub fn title(&self) -> String {
        versions::title_in(&self.folder).unwrap_or(self.result.title())
    }
}

/// A pair has no number, so a hash of its sentences stands for it.
pub fn key_of_a_pair(good: &str, bad: &str) -> String {
    hash::short(&hash::of_bytes(format!("{good}\t{bad}").as_bytes())).to_owned()
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Accuracy {
    /// In percent: the mean over paradigms.
    pub accuracy: f64,
    pub pairs: usize,
    /// They count as wrong.
    pub ties: usize,
}

impl Measure for Pairs {
    const NAME: &str = "pairs";

    fn tables(&self) -> &'static [&'static str] {
        &[PAIRS_FILE]
    }
}

impl Measure for SyntaxGym {
    const NAME: &str = "syntaxgym";

    fn tables(&self) -> &'static [&'static str] {
        &[ITEMS_FILE, REGIONS_FILE]
    }
}

/// What random surprisals score on a set of suites. It lies beside each model's results on them.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Chance {
    /// In percent, for each suite's first prediction.
    pub suites: BTreeMap<String, f64>,
}

impl Measure for Chance {
    const NAME: &str = "chance";

    fn tables(&self) -> &'static [&'static str] {
        &[]
    }
}
