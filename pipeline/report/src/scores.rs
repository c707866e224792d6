//! Each experiment's scores, as mean and standard deviation over its seeds.

use polars::prelude::*;

use crate::{groups::Experiment, runs::RunFolder, tables::Cell};

#[derive(Clone, Copy)]
pub struct Spread {
    pub mean: f64,
    /// The sample standard deviation, which one seed does not have.
    pub deviation: Option<f64>,
}

impl Spread {
    pub fn of(seeds: &[f64]) -> Option<Self> {
        let values = Float64Chunked::from_slice(PlSmallStr::EMPTY, seeds);
        Some(Self { mean: values.mean()?, deviation: values.std(1).filter(|_| seeds.len() > 1) })
    }
}

pub fn cell(experiment: &Experiment, decimals: usize, score: impl Fn(&RunFolder) -> Option<f64>) -> Cell {
    let seeds: Vec<f64> = experiment.runs.iter().filter_map(|folder| score(folder)).collect();
    let cell = Cell::spread(Spread::of(&seeds), decimals);
    if (1..experiment.runs.len()).contains(&seeds.len()) {
        cell.noting(format!("{} of the seeds", seeds.len()))
    } else {
        cell
    }
}
