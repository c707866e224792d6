//! Choosing a study's planting on dev perplexity and on half of the minimal pairs, which leaves the other half to report.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use espalier_formats::{dataset::Split, run::Versions};
use espalier_io::files;
use serde::{Deserialize, Serialize};

use crate::{
    items::{self, ItemResults},
    runs::{Remarks, RunFolder},
    verdict::MARGIN_IN_PERCENT,
};

/// `OUTPUTS/tuning.json`. Runs are named by their hashes.
#[derive(Default, Serialize, Deserialize)]
pub struct Tuning {
    format_version: u32,
    pub chosen: String,
    pub candidates: Vec<String>,
    /// Those that are no row of the study's tables, unless they are chosen.
    pub only_tried: Vec<String>,
    /// The hashes of the sets whose pairs were halved.
    pub pairs: Vec<String>,
}

impl Tuning {
    const FORMAT_VERSION: u32 = 1;
    const FILE: &str = "tuning.json";

    pub fn read(outputs: &Path) -> Result<Self> {
        let path = outputs.join(Self::FILE);
        if path.exists() { files::read_versioned(&path, Self::FORMAT_VERSION) } else { Ok(Self::default()) }
    }
}

/// A pair's key is a hash of its sentences, so its half depends on nothing else.
pub fn is_for_tuning(key: &str) -> bool {
    key < "8"
}

pub struct Candidate {
    pub run: PathBuf,
    pub is_only_tried: bool,
}

/// Each is a dev perplexity and an accuracy. Of those whose perplexity is no worse than the lowest, the most accurate.
fn best(scores: &[(f64, f64)]) -> Option<usize> {
    let limit = scores.iter().map(|(perplexity, _)| *perplexity).reduce(f64::min)? * (1.0 + MARGIN_IN_PERCENT / 100.0);
    let fit = (0..scores.len()).filter(|&at| scores[at].0 <= limit);
    fit.min_by(|&a, &b| scores[b].1.total_cmp(&scores[a].1).then(scores[a].0.total_cmp(&scores[b].0)))
}

fn whole_sets(folder: &RunFolder) -> impl Iterator<Item = &ItemResults> {
    folder
        .verdicts
        .iter()
        .filter(|one| one.ties.is_some() && one.basis.scoring.start_token && one.basis.scoring.sample.is_none())
}

/// Gives the best candidate's index, and notes the choice for the report. `pairs` are the hashes of the sets that count.
pub fn choose(outputs: &Path, candidates: &[Candidate], pairs: Vec<String>) -> Result<usize> {
    let read = |candidate: &Candidate| RunFolder::read(&candidate.run, &Versions::default(), &mut Remarks::default());
    let folders = candidates.iter().map(read).collect::<Result<Vec<_>>>()?;
    let scores = |folder: &RunFolder| {
        let sets = pairs.iter().filter_map(|set| whole_sets(folder).find(|one| one.basis.data_hash == *set));
        let halves = sets.filter_map(|one| items::tally(&[(0, one)], |_, key| is_for_tuning(key)));
        Some((folder.perplexity(Split::Dev)?.perplexity, halves.map(|half| half.merit()).sum()))
    };
    let chosen = folders.iter().map(scores).collect::<Option<Vec<_>>>().as_deref().and_then(best);
    let chosen =
        chosen.context("choosing a planting needs the perplexity of a dev split. Give --dev-sentences 2000")?;
    let hashes = Vec::from_iter(folders.into_iter().map(|folder| folder.run.hash));
    let only_tried =
        candidates.iter().zip(&hashes).filter(|(one, _)| one.is_only_tried).map(|(_, hash)| hash.clone()).collect();
    let tuning = Tuning {
        format_version: Tuning::FORMAT_VERSION,
        chosen: hashes[chosen].clone(),
        candidates: hashes,
        only_tried,
        pairs,
    };
    files::write_json(&outputs.join(Tuning::FILE), &tuning)?;
    Ok(chosen)
}

#[cfg(test)]
mod tests {
    #[test]
    fn accuracy_decides_among_those_whose_perplexity_is_near_the_lowest() {
        assert_eq!(super::best(&[(100.0, 55.0), (102.9, 57.0), (103.1, 70.0), (101.0, 57.0)]), Some(3));
    }
}
