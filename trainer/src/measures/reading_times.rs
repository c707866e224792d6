//! How much surprisals add to a linear model of reading times, on held-out texts.

use std::f64::consts::TAU;

use anyhow::{Result, ensure};
use tch::{Kind, Tensor};

/// A word's own predictors count, and those of this many before it.
pub const SPILLOVER: usize = 2;

/// One word of a text, in reading order.
pub struct Word {
    /// From 0, in its text.
    pub position: usize,
    pub letters: usize,
    pub log_frequency: f64,
}

/// A word whose time is predicted.
pub struct Observation {
    /// Among all the words. Those that spill over onto it are of its text.
    pub word: usize,
    /// Observations of one text are neighbours.
    pub text: usize,
    pub response: f64,
}

pub struct Regression<'a> {
    observations: &'a [Observation],
    /// Each predictor's value for each observation.
    baseline: Vec<Vec<f64>>,
}

fn with_spillover(observations: &[Observation], value: impl Fn(usize) -> f64) -> Vec<Vec<f64>> {
    (0..=SPILLOVER).map(|back| observations.iter().map(|one| value(one.word - back)).collect()).collect()
}

impl<'a> Regression<'a> {
    pub fn new(words: &[Word], observations: &'a [Observation]) -> Result<Self> {
        let baseline = [
            vec![observations.iter().map(|one| words[one.word].position as f64).collect()],
            with_spillover(observations, |word| words[word].letters as f64),
            with_spillover(observations, |word| words[word].log_frequency),
        ];
        let regression = Self { observations, baseline: baseline.concat() };
        let coefficients = 1 + regression.baseline.len() + SPILLOVER + 1;
        let fewest = regression.texts().map(|text| observations.len() - text.len()).min().unwrap_or(0);
        ensure!(
            fewest > 2 * coefficients,
            "only {fewest} words are left to fit {coefficients} coefficients once a text is held out. A word counts if it has a time, \
             is not its sentence's first or last, and follows two that every model knows. Give more texts, or tell them apart with --document-column."
        );
        Ok(regression)
    }

    fn texts(&self) -> impl Iterator<Item = &[Observation]> {
        self.observations.chunk_by(|a, b| a.text == b.text)
    }

    /// Each observation's, under a fit to all other texts.
    fn log_likelihoods(&self, predictors: &[Vec<f64>]) -> Tensor {
        let response = Tensor::from_slice(&Vec::from_iter(self.observations.iter().map(|one| one.response)));
        // Centring and scaling change no prediction, and keep the normal equations well conditioned.
        let x = Tensor::from_slice2(predictors).tr(); // [observation, predictor]
        let x = (&x - x.mean_dim(0, true, Kind::Double)) / x.std_dim(0, false, true).clamp_min(1e-9);
        let (x, y) = (Tensor::cat(&[response.ones_like().unsqueeze(1), x], 1), &response - response.mean(Kind::Double));
        let (gram, moments, squares) = (x.tr().mm(&x), x.tr().mv(&y), y.dot(&y));
        let sizes = Vec::from_iter(self.texts().map(|text| text.len() as i64));
        let held_out = |(x, y): (Tensor, Tensor)| {
            let moments = &moments - x.tr().mv(&y);
            let coefficients = (&gram - x.tr().mm(&x)).pinverse(1e-10).mv(&moments);
            let variance =
                (&squares - y.dot(&y) - coefficients.dot(&moments)) / (self.observations.len() - y.numel()) as f64;
            ((y - x.mv(&coefficients)).square() / &variance + (variance * TAU).log()) * -0.5
        };
        let texts = x.split_with_sizes(&sizes, 0).into_iter().zip(y.split_with_sizes(&sizes, 0));
        Tensor::cat(&Vec::from_iter(texts.map(held_out)), 0)
    }

    /// For each observation, what these surprisals of all the words add to its log-likelihood, in nats.
    pub fn gains(&self, bits: &[f64]) -> Result<Vec<f64>> {
        let with_surprisals = [self.baseline.clone(), with_spillover(self.observations, |word| bits[word])].concat();
        let gains =
            Vec::<f64>::try_from(self.log_likelihoods(&with_surprisals) - self.log_likelihoods(&self.baseline))?;
        ensure!(
            gains.iter().all(|gain| gain.is_finite()),
            "the times do not vary beyond what the predictors give. Check --time-column."
        );
        Ok(gains)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn gains_equal_those_of_statsmodels() {
        let square = |word: usize| (word * word) as f64;
        let word =
            |at| Word { position: at % 40, letters: 1 + at * at % 7, log_frequency: 3.0 * (square(at) * 0.37).sin() };
        let (words, bits): (Vec<_>, Vec<_>) =
            (0..120).map(|at| (word(at), 5.0 + 4.0 * (square(at) * 0.11).cos())).unzip();
        let observation = |word: usize| {
            let explained = 300.0 + 2.0 * words[word].letters as f64 + 3.0 * bits[word] + bits[word - 1];
            Observation { word, text: word / 40, response: explained + 10.0 * (square(word) * 0.73).sin() }
        };
        let observations = Vec::from_iter((0..120).filter(|word| word % 40 >= 2).map(observation));
        let gains = Regression::new(&words, &observations).unwrap().gains(&bits).unwrap();
        // The mean, the first and the last, from statsmodels' OLS and SciPy's normal density.
        let found = [gains.iter().sum::<f64>() / 114.0, gains[0], gains[113]];
        assert!(
            found
                .iter()
                .zip([0.393240778, 1.892682363, 0.480877319])
                .all(|(found, expected)| (found - expected).abs() < 1e-8),
            "{found:?}"
        );
        assert!(Regression::new(&words, &observations[..40]).is_err());
    }
}
