//! Each experiment's scores, as mean and standard deviation over its seeds.

use std::collections::HashMap;

use anyhow::{Context, Result};
use polars::prelude::*;

use super::{groups::Experiment, runs::RunFolder};

#[derive(Clone, Copy)]
pub struct Spread {
    pub mean: f64,
    /// The sample standard deviation, which one seed does not have.
    pub deviation: Option<f64>,
    seeds: usize,
}

/// By an experiment's index and a score's name.
pub struct Scores {
    spreads: HashMap<(usize, String), Spread>,
    seeds: Vec<usize>,
}

impl Scores {
    pub fn new(experiments: &[Experiment], of_run: impl Fn(&RunFolder) -> Vec<(String, f64)>) -> Result<Self> {
        let (mut indices, mut names, mut values) = (Vec::new(), Vec::new(), Vec::new());
        for (index, experiment) in experiments.iter().enumerate() {
            for (name, value) in experiment.runs.iter().flat_map(|run| of_run(run)) {
                indices.push(index as u32);
                names.push(name);
                values.push(value);
            }
        }
        let (table, mut spreads) = (df!("experiment" => indices, "name" => names, "value" => values)?, HashMap::new());
        for seeds in table.partition_by(["experiment", "name"], true)? {
            let values = seeds.column("value")?.f64()?;
            let Some(mean) = values.mean() else { continue };
            let (index, name) = (seeds.column("experiment")?.u32()?.get(0), seeds.column("name")?.str()?.get(0));
            let (index, name) = index.zip(name).context("a score has no name")?;
            let spread = Spread { mean, deviation: values.std(1).filter(|_| values.len() > 1), seeds: values.len() };
            spreads.insert((index as usize, name.to_owned()), spread);
        }
        Ok(Self { spreads, seeds: experiments.iter().map(|experiment| experiment.runs.len()).collect() })
    }

    pub fn get(&self, experiment: usize, name: &str) -> Option<Spread> {
        self.spreads.get(&(experiment, name.to_owned())).copied()
    }

    pub fn text(&self, experiment: usize, name: &str, decimals: usize) -> String {
        let Some(Spread { mean, deviation, seeds }) = self.get(experiment, name) else { return "–".to_owned() };
        let deviation = deviation.map(|deviation| format!(" ± {deviation:.decimals$}")).unwrap_or_default();
        let fewer = if seeds < self.seeds[experiment] { format!(" ({seeds} of the seeds)") } else { String::new() };
        format!("{mean:.decimals$}{deviation}{fewer}")
    }
}
