//! What every command that converts trees shares: its flags, and its warning when many trees are lost.

use anyhow::Result;
use clap::Args;
use espalier_cli::values::Switch;
use espalier_syntax::tree::{ConversionOptions, NotProjective, Structure};
use log::warn;
use serde::{Deserialize, Serialize};

/// Treebanks of English lose about 5%.
const WORRYING_SHARE: f64 = 0.1;

/// Each may be given `=false`, to override what was remembered.
#[derive(Args, Clone, Copy, Default, Serialize, Deserialize)]
pub struct ConversionFlags {
    /// In a conversion, wrap each dependent that has none of its own in a phrase
    #[arg(long, switch())]
    leaf_phrases: Option<bool>,
    /// In a conversion, lift crossing arcs and arcs over the root, instead of skipping their sentences
    #[arg(long, switch())]
    projectivize: Option<bool>,
}

impl From<ConversionOptions> for ConversionFlags {
    fn from(ConversionOptions { leaf_phrases, projectivize }: ConversionOptions) -> Self {
        Self { leaf_phrases: Some(leaf_phrases), projectivize: Some(projectivize) }
    }
}

impl ConversionFlags {
    pub fn or(self, other: Self) -> Self {
        Self {
            leaf_phrases: self.leaf_phrases.or(other.leaf_phrases),
            projectivize: self.projectivize.or(other.projectivize),
        }
    }

    pub fn options(self, structure: Structure) -> Result<ConversionOptions> {
        let [leaf_phrases, projectivize] = [self.leaf_phrases, self.projectivize].map(|flag| flag == Some(true));
        ConversionOptions { leaf_phrases, projectivize }.suiting(structure)
    }
}

/// `skipped` counts the sentences that were left out for a reason.
pub fn warn_of_heavy_loss(skipped: impl Fn(&str) -> usize, kept: usize) {
    let lost: usize = NotProjective::ALL.iter().map(|fault| skipped(fault.reason())).sum();
    let share = lost as f64 / (lost + kept) as f64;
    if share >= WORRYING_SHARE {
        warn!(
            "the conversion loses {lost} of {} sentences ({:.0}%) to crossing arcs and arcs over the root. \
             --projectivize (for make, PROJECTIVIZE=1) lifts those arcs and keeps the sentences.",
            lost + kept,
            100.0 * share
        );
    }
}
