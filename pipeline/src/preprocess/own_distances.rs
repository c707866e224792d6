//! The distances that a user gives in place of the tree's.

use std::path::{self, Path, PathBuf};

use anyhow::{Result, ensure};
use clap::Args;
use espalier_formats::{
    dataset::{DistanceSource, Matrices, OwnDistances},
    items::pairs::stem,
};
use espalier_io::hash;
use espalier_syntax::tree::Structure;
use log::warn;
use serde::{Deserialize, Serialize};

use super::edge_weights::EdgeWeights;

/// As a file's name, it overrides one that was remembered.
const NONE: &str = "none";

#[derive(Args, Clone, Default, Serialize, Deserialize)]
pub struct DistanceFlags {
    /// Plant these in place of the tree's distances: Parquet or JSON Lines, with each sentence's words and a matrix of distances
    #[arg(long, value_name = "FILE")]
    distances_from: Option<PathBuf>,
    /// A table with a weight for each relation or phrase label, which is then the length of its edge
    #[arg(long, value_name = "FILE")]
    edge_weights: Option<PathBuf>,
}

impl DistanceFlags {
    pub fn is_given(&self) -> bool {
        self.distances_from.is_some() || self.edge_weights.is_some()
    }

    pub fn file(&self) -> Option<(DistanceSource, &Path)> {
        let all =
            [(DistanceSource::DistancesFrom, &self.distances_from), (DistanceSource::EdgeWeights, &self.edge_weights)];
        all.into_iter().find_map(|(source, path)| Some((source, path.as_deref().filter(|path| *path != NONE)?)))
    }

    /// To be remembered.
    pub fn absolute(self) -> Self {
        let absolute = |path: PathBuf| if path == Path::new(NONE) { None } else { path::absolute(&path).ok() };
        Self {
            distances_from: self.distances_from.and_then(absolute),
            edge_weights: self.edge_weights.and_then(absolute),
        }
    }

    pub fn described(&self, structure: Structure) -> Result<Option<OwnDistances>> {
        let Some((source, path)) = self.file() else { return Ok(None) };
        ensure!(
            source == DistanceSource::EdgeWeights
                || self.edge_weights.as_ref().is_none_or(|path| path == Path::new(NONE)),
            "--distances-from cannot be used with --edge-weights. Leave one out."
        );
        ensure!(
            structure != Structure::None,
            "--{source} takes the place of a tree's distances, and there are no trees. Give a treebank, such as one from `make annotate`."
        );
        ensure!(
            path.is_file(),
            "there is no file {}. Give --{source} one, or --{source} none to do without.",
            path.display()
        );
        Ok(Some(OwnDistances { source, name: stem(path), sha256: hash::of_file(path)? }))
    }

    pub fn read(&self) -> Result<Distances> {
        Ok(match self.file() {
            Some((DistanceSource::DistancesFrom, path)) => {
                let matrices = Matrices::read(path)?;
                if !matrices.have_words() {
                    warn!("{} has no column words, so only the sizes of its matrices are checked.", path.display());
                }
                Distances::Matrices(matrices)
            }
            Some((DistanceSource::EdgeWeights, path)) => Distances::Weighted(EdgeWeights::read(path)?),
            None => Distances::OfTheTree,
        })
    }
}

pub enum Distances {
    OfTheTree,
    Matrices(Matrices),
    Weighted(EdgeWeights),
}
