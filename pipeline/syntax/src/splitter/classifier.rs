//! A linear classifier over hashed features.

use serde::{Deserialize, Serialize};

const WEIGHTS: usize = 1 << 22;
const LEARNING_RATE: f32 = 0.1;
/// An example that is right by this much teaches nothing, so most weights stay 0 and the file stays small.
const MARGIN: f32 = 4.0;

/// Part of the format, so it must not be the standard library's hash, which may change.
pub fn mixed(hash: u64, value: u64) -> u64 {
    let product = (hash ^ value).wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    product ^ (product >> 29)
}

pub fn hash_of(values: impl IntoIterator<Item = impl Into<u64>>) -> u64 {
    values.into_iter().fold(1, |hash, value| mixed(hash, value.into()))
}

/// One question about one place in a text.
pub struct Features {
    question: u64,
    places: Vec<u32>,
}

impl Features {
    pub fn new(question: u64) -> Self {
        let mut features = Self { question, places: Vec::with_capacity(96) };
        features.add(0, []);
        features
    }

    pub fn add<const N: usize>(&mut self, template: u64, values: [u64; N]) {
        let hash = values.into_iter().fold(mixed(self.question << 32, template), mixed);
        self.places.push((hash % WEIGHTS as u64) as u32);
    }
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(from = "Vec<(u32, f32)>", into = "Vec<(u32, f32)>")]
pub struct Classifier(Vec<f32>);

impl From<Vec<(u32, f32)>> for Classifier {
    fn from(sparse: Vec<(u32, f32)>) -> Self {
        let mut weights = vec![0.0; WEIGHTS];
        sparse.into_iter().for_each(|(place, weight)| weights[place as usize % WEIGHTS] = weight);
        Self(weights)
    }
}

impl From<Classifier> for Vec<(u32, f32)> {
    fn from(Classifier(weights): Classifier) -> Self {
        (0..).zip(weights).filter(|(_, weight)| *weight != 0.0).collect()
    }
}

impl Classifier {
    /// The log odds of a yes.
    pub fn score(&self, features: &Features) -> f32 {
        features.places.iter().map(|&place| self.0[place as usize]).sum()
    }
}

/// Logistic regression by AdaGrad.
pub struct Learner {
    pub classifier: Classifier,
    squared_gradients: Vec<f32>,
}

impl Learner {
    pub fn new() -> Self {
        Self { classifier: Vec::new().into(), squared_gradients: vec![0.01; WEIGHTS] }
    }

    pub fn learn(&mut self, features: &Features, is_yes: bool) {
        let sign = if is_yes { 1.0 } else { -1.0 };
        let margin = sign * self.classifier.score(features);
        let gradient = sign / (1.0 + margin.exp());
        for &place in features.places.iter().filter(|_| margin < MARGIN) {
            let squared = &mut self.squared_gradients[place as usize];
            *squared += gradient * gradient;
            self.classifier.0[place as usize] += LEARNING_RATE * gradient / squared.sqrt();
        }
    }
}
