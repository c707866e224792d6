//! Optimizers, clipping and schedules. None of it waits for the device.

mod adamw;
mod muon;

use std::f64::consts::PI;

use espalier_formats::run::{ModelKind, Schedule, Settings};
use tch::Tensor;

use crate::{
    models::{ParameterRole, Parameters},
    torch::{self, Kernels},
};
use adamw::{Adamw, Group};
use muon::Muon;

/// The share of the steps after the warm-up in which `plateau` falls.
const DECAYING_SHARE: f64 = 0.6;
/// How many times its encoder's learning rate a parser's new layers have.
const NEW_LAYERS_FACTOR: f64 = 10.0;

pub trait Optimizer {
    /// Updates the parameters from their gradients, which it first divides by `divisor`. `share` is that of its highest
    /// learning rates.
    fn update(&mut self, share: f64, divisor: Option<&Tensor>);

    /// All that it remembers, under the names that a checkpoint has. Loading one writes into these tensors.
    fn state(&self) -> Vec<(String, Tensor)>;

    /// Returns the gradients' norm before clipping.
    fn step(&mut self, parameters: &Parameters, share: f64, clip: Option<f64>) -> Tensor {
        let norm = torch::gradient_norm(&parameters.tensors());
        self.update(share, clip.map(|clip| (&norm / clip).clamp_min(1.0)).as_ref());
        norm
    }
}

pub fn of_settings<'a>(parameters: &'a Parameters, settings: &Settings, kernels: Kernels) -> Box<dyn Optimizer + 'a> {
    let Settings { lr, weight_decay, .. } = *settings;
    match settings.muon {
        Some(rates) => Box::new(Muon::new(parameters, rates, lr, weight_decay, kernels)),
        None => Box::new(Adamw::new(parameters, 0.999, |role| {
            let is_new = (settings.model, role) == (ModelKind::Parser, ParameterRole::Head);
            let lr = if is_new { NEW_LAYERS_FACTOR * lr } else { lr };
            Some(Group { lr, weight_decay: if role == ParameterRole::Scalar { 0.0 } else { weight_decay } })
        })),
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
        Schedule::Plateau => ((1.0 - done) / DECAYING_SHARE).min(1.0),
        Schedule::Cosine => (1.0 + (PI * done).cos()) / 2.0,
    }
}

#[cfg(test)]
mod tests {
    use tch::Device;

    use super::*;
    use crate::models::Start;

    #[test]
    fn schedules_rise_and_fall() {
        let shares =
            |schedule| (1..=6).map(|step| (lr_share(schedule, 2, step, 6) * 100.0).round()).collect::<Vec<_>>();
        assert_eq!(shares(Schedule::Constant), [50., 100., 100., 100., 100., 100.]);
        assert_eq!(shares(Schedule::Linear), [50., 100., 100., 75., 50., 25.]);
        assert_eq!(shares(Schedule::Cosine), [50., 100., 100., 85., 50., 15.]);
        assert_eq!(shares(Schedule::Plateau), [50., 100., 100., 100., 83., 42.]);
    }

    #[test]
    fn updates_follow_adamw_with_clipping_and_decay_of_matrices_alone() {
        let mut parameters = Parameters::new(Device::Cpu);
        let tensors = [ParameterRole::Matrix, ParameterRole::Scalar]
            .map(|role| parameters.add(String::new(), role, &[1], Start::Constant(1.0)));
        let mut optimizer = Adamw::new(&parameters, 0.999, |role| {
            Some(Group { lr: 0.1, weight_decay: if role == ParameterRole::Scalar { 0.0 } else { 0.5 } })
        });
        let (mut values, mut means, mut squares) = ([1.0; 2], [0.0; 2], [0.0; 2]);
        for (step, (gradients, norm)) in (1..).zip([([30.0, 40.0], 50.0), ([-0.8, 0.6], 1.0), ([3.0, -4.0], 5.0f64)]) {
            torch::free_gradients(&tensors);
            (tensors[0].sum(None) * gradients[0] + tensors[1].sum(None) * gradients[1]).backward();
            assert!((optimizer.step(&parameters, 1.0, Some(2.0)).double_value(&[]) - norm).abs() < 1e-4);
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
