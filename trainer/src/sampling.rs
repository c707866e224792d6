//! What is asked of a model that generates text, and how each step is drawn.

use rand::{
    Rng,
    distr::{Distribution, weighted::WeightedIndex},
};

use crate::data::{Purpose, random_stream};

pub struct Sampling {
    /// The model's words.
    pub prompt: Vec<String>,
    pub samples: usize,
    pub seed: u64,
    pub temperature: f64,
    /// After the prompt.
    pub most_tokens: usize,
}

pub struct Sample {
    /// With the prompt's.
    pub words: Vec<String>,
    /// As a dataset's actions with the model's labels, or as its heads.
    pub tree: Option<Vec<i32>>,
    /// Whether a limit ended it, and not the model.
    pub is_cut: bool,
}

impl Sampling {
    /// One for each sample, so that asking for more leaves the first ones as they were.
    pub fn streams(&self) -> impl Iterator<Item = impl Rng> {
        (0..self.samples as u64).map(|sample| random_stream(self.seed, Purpose::Generation, [sample, 0]))
    }

    /// One of the choices, each of which has its log probability.
    pub fn draw<T: Copy>(&self, choices: &[(T, f64)], random: &mut impl Rng) -> anyhow::Result<T> {
        let broken = || {
            anyhow::anyhow!(
                "the model's probabilities are not finite, so its weights are broken. Train it again with a lower --lr."
            )
        };
        let &(best, largest) =
            choices.iter().min_by(|a, b| b.1.total_cmp(&a.1)).filter(|best| best.1.is_finite()).ok_or_else(broken)?;
        if self.temperature == 0.0 {
            return Ok(best);
        }
        let weights = WeightedIndex::new(choices.iter().map(|(_, log_p)| ((log_p - largest) / self.temperature).exp()));
        Ok(choices[weights.map_err(|_| broken())?.sample(random)].0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_temperature_divides_the_log_probabilities() {
        for (temperature, expected) in [(1.0, 0.8), (0.5, 16.0 / 17.0), (2.0, 2.0 / 3.0), (0.0, 1.0)] {
            let sampling = Sampling { prompt: Vec::new(), samples: 4000, seed: 1, temperature, most_tokens: 1 };
            let draw = |mut random| sampling.draw(&[(0.0, 0.1f64.ln()), (1.0, 0.4f64.ln())], &mut random).unwrap();
            assert!((sampling.streams().map(draw).sum::<f64>() / 4000.0 - expected).abs() < 0.02, "{temperature}");
        }
    }
}
