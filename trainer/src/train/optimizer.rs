//! Fused AdamW with clipping and a schedule. None of it waits for the device.

use std::f64::consts::PI;

use espalier_corpus::run::{Schedule, Settings};
use tch::{Kind, Tensor};

use crate::{
    models::Parameters,
    torch::{self, AdamwStep},
};

pub struct Optimizer {
    parameters: Vec<Tensor>,
    /// Of each parameter's gradients.
    pub means: Vec<Tensor>,
    pub squares: Vec<Tensor>,
    weight_decay: f64,
    pub updates: Tensor,
    clip: Option<f64>,
}

impl Optimizer {
    pub fn new(parameters: &Parameters, settings: &Settings) -> Self {
        let zeros = || parameters.tensors().iter().map(Tensor::zeros_like).collect();
        Self {
            parameters: parameters.tensors(),
            means: zeros(),
            squares: zeros(),
            weight_decay: settings.weight_decay,
            updates: Tensor::zeros([], (Kind::Float, parameters.device())),
            clip: settings.clip,
        }
    }

    /// Returns the gradients' norm before clipping.
    pub fn step(&mut self, lr: f64) -> Tensor {
        let norm = torch::gradient_norm(&self.parameters);
        let divisor = self.clip.map(|clip| (&norm / clip).clamp_min(1.0));
        self.updates += 1.0;
        let triples = (0..self.parameters.len()).map(|at| [&self.parameters[at], &self.means[at], &self.squares[at]]);
        // Biases and layer norms do not decay.
        let (matrices, vectors): (Vec<_>, _) = triples.partition(|[parameter, ..]| parameter.dim() > 1);
        for (weight_decay, triples) in [(self.weight_decay, matrices), (0.0, vectors)] {
            let settings = AdamwStep { lr, beta1: 0.9, beta2: 0.999, epsilon: 1e-8, weight_decay };
            torch::adamw_step(&triples, &self.updates, divisor.as_ref(), &settings);
        }
        norm
    }
}

/// The share of the highest learning rate that `step`, from 1, uses. No step is wasted on a rate of 0.
pub fn lr_share(schedule: Schedule, warmup: usize, step: usize, steps: usize) -> f64 {
    if step <= warmup {
        return step as f64 / warmup as f64;
    }
    let done = (step - 1 - warmup) as f64 / (steps - warmup) as f64;
    match schedule {
        Schedule::Constant => 1.0,
        Schedule::Linear => 1.0 - done,
        Schedule::Cosine => (1.0 + (PI * done).cos()) / 2.0,
    }
}

#[cfg(test)]
mod tests {
    use espalier_corpus::{run::Size, tree::Structure};
    use tch::Device;

    use super::*;
    use crate::{
        models::{Start, files::Architecture, gpt2::Config},
        train::arguments::defaults,
    };

    #[test]
    fn schedules_rise_and_fall() {
        let shares =
            |schedule| (1..=6).map(|step| (lr_share(schedule, 2, step, 6) * 100.0).round()).collect::<Vec<_>>();
        assert_eq!(shares(Schedule::Constant), [50., 100., 100., 100., 100., 100.]);
        assert_eq!(shares(Schedule::Linear), [50., 100., 100., 75., 50., 25.]);
        assert_eq!(shares(Schedule::Cosine), [50., 100., 100., 85., 50., 15.]);
    }

    #[test]
    fn updates_follow_adamw_with_clipping_and_decay_of_matrices_alone() {
        let mut parameters = Parameters::new(Device::Cpu);
        let tensors = [&[1, 1][..], &[1]].map(|shape| parameters.add(String::new(), shape, Start::Constant(1.0)));
        let settings = Settings {
            clip: Some(2.0),
            weight_decay: 0.5,
            ..defaults(Size::Base, Structure::None, &Architecture::Gpt2(Config::default()))
        };
        let mut optimizer = Optimizer::new(&parameters, &settings);
        let (mut values, mut means, mut squares) = ([1.0; 2], [0.0; 2], [0.0; 2]);
        for (step, (gradients, norm)) in (1..).zip([([30.0, 40.0], 50.0), ([-0.8, 0.6], 1.0), ([3.0, -4.0], 5.0f64)]) {
            torch::free_gradients(&tensors);
            (tensors[0].sum(None) * gradients[0] + tensors[1].sum(None) * gradients[1]).backward();
            assert!((optimizer.step(0.1).double_value(&[]) - norm).abs() < 1e-4);
            for (i, decay) in [0.5, 0.0].into_iter().enumerate() {
                let gradient = gradients[i] * (2.0 / norm).min(1.0);
                means[i] = 0.9 * means[i] + 0.1 * gradient;
                squares[i] = 0.999 * squares[i] + 0.001 * gradient * gradient;
                let update = means[i] / (1.0 - 0.9f64.powi(step)) / (squares[i] / (1.0 - 0.999f64.powi(step))).sqrt();
                values[i] = values[i] * (1.0 - 0.1 * decay) - 0.1 * update;
                assert!((tensors[i].sum(None).double_value(&[]) - values[i]).abs() < 1e-5);
            }
        }
    }
}
