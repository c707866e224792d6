//! Rotary positions (Su et al. 2021), as Transformers lays them out: a head's first half turns against its second.

use std::f64::consts::TAU;

use serde::{Deserialize, Serialize};
use tch::{Device, Kind, Tensor};

use crate::torch::{HeadLayout, cpu_rotary, rms_norm};

/// What `rope_parameters`, or in older files `rope_scaling`, may say.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct RopeParameters {
    rope_type: Option<String>,
    #[serde(rename = "type", skip_serializing_if = "Option::is_none")]
    older_type: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rope_theta: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub partial_rotary_factor: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    factor: Option<f64>,
    #[serde(flatten)]
    llama3: Option<Llama3Scaling>,
}

/// Llama 3.1 stretches the long wavelengths, and leaves the short ones.
#[derive(Clone, Debug, Serialize, Deserialize)]
struct Llama3Scaling {
    low_freq_factor: f64,
    high_freq_factor: f64,
    original_max_position_embeddings: u32,
}

impl RopeParameters {
    fn kind(&self) -> &str {
        self.rope_type.as_deref().or(self.older_type.as_deref()).unwrap_or(if self.factor.is_some() {
            "of no type"
        } else {
            "default"
        })
    }

    /// The kind of scaling, unless it is implemented.
    pub fn unsupported(&self) -> Option<&str> {
        Some(self.kind())
            .filter(|&kind| kind != "default" && (kind != "llama3" || self.llama3.is_none() || self.factor.is_none()))
    }

    /// In radians a position, for each pair of the `turned` values of a head.
    pub fn frequencies(&self, theta: f64, turned: i64) -> Vec<f32> {
        let scaled = |frequency: f64| match self.llama3.as_ref().filter(|_| self.kind() == "llama3") {
            Some(Llama3Scaling {
                low_freq_factor: low,
                high_freq_factor: high,
                original_max_position_embeddings: context,
            }) => {
                let kept = ((f64::from(*context) * frequency / TAU - low) / (high - low)).clamp(0.0, 1.0);
                frequency * (kept + (1.0 - kept) / self.factor.unwrap_or(1.0))
            }
            None => frequency,
        };
        let theta = self.rope_theta.unwrap_or(theta);
        (0..turned).step_by(2).map(|at| scaled(theta.powf(-at as f64 / turned as f64)) as f32).collect()
    }
}

/// The turns of one pass's slots.
pub struct Rotation {
    /// Both are [slot, pair].
    cosines: Tensor,
    sines: Tensor,
}

impl Rotation {
    pub fn new(frequencies: &Tensor, positions: &Tensor) -> Self {
        let angles = positions.unsqueeze(1) * frequencies;
        Self { cosines: angles.cos(), sines: angles.sin() }
    }

    /// From the queries, grouped keys and grouped values side by side to what `Attend` takes, which has every head's own.
    /// `gains` are those of the queries' and the keys' RMSNorm.
    pub fn apply(&self, qkv: &Tensor, layout: HeadLayout, gains: Option<&[Tensor; 2]>) -> Tensor {
        match qkv.device() {
            Device::Cpu => cpu_rotary(qkv, [&self.cosines, &self.sines], gains, &layout),
            _ => self.apply_plainly(qkv, layout, gains),
        }
    }

    fn apply_plainly(
        &self,
        qkv: &Tensor,
        HeadLayout { heads, key_heads, epsilon }: HeadLayout,
        gains: Option<&[Tensor; 2]>,
    ) -> Tensor {
        let parts = qkv.unflatten(1, [heads + 2 * key_heads, -1]).split_with_sizes([heads + key_heads, key_heads], 1);
        let (mut both, width, pairs) = (parts[0].to_kind(Kind::Float), parts[0].size()[2], self.sines.size()[1]);
        if let Some([of_queries, of_keys]) = gains {
            let gains =
                Tensor::cat(&[of_queries.expand([heads, -1], false), of_keys.expand([key_heads, -1], false)], 0);
            both = rms_norm(&both, None, epsilon, Kind::Float) * gains;
        }
        let (halves, [cosines, sines]) = (
            both.split_with_sizes([pairs, pairs, width - 2 * pairs], 2),
            [&self.cosines, &self.sines].map(|part| part.unsqueeze(1)),
        );
        let turned = [&halves[0] * &cosines - &halves[1] * &sines, &halves[1] * &cosines + &halves[0] * &sines];
        let both = Tensor::cat(&[&turned[0], &turned[1], &halves[2]], 2)
            .to_kind(qkv.kind())
            .split_with_sizes([heads, key_heads], 1);
        let repeated =
            |grouped: &Tensor| grouped.unsqueeze(2).expand([-1, -1, heads / key_heads, -1], false).flatten(1, 3);
        Tensor::cat(&[both[0].flatten(1, 2), repeated(&both[1]), repeated(&parts[1])], 1)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        models::{ParameterRole::Scalar, Parameters, Start},
        torch::swiglu,
    };

    #[test]
    fn the_cpus_kernels_equal_plain_libtorch_in_values_and_gradients() {
        let mut parameters = Parameters::new(Device::Cpu);
        let [x, gain, of_queries, of_keys] = [&[150, 160][..], &[160], &[20], &[20]]
            .map(|shape| parameters.add(String::new(), Scalar, shape, Start::Constant(0.0)));
        parameters.scramble();
        let (gains, layout) = ([of_queries, of_keys], HeadLayout { heads: 4, key_heads: 2, epsilon: 1e-3 });
        let frequencies = Tensor::from_slice(&RopeParameters::default().frequencies(100.0, 12));
        let rotation = Rotation::new(&frequencies, &Tensor::arange(150, (Kind::Int64, Device::Cpu)));
        for (kind, tolerance) in [(Kind::Float, 1e-4), (Kind::BFloat16, 3e-2)] {
            let (given, halves) = (x.to_kind(kind), x.chunk(2, 1));
            for (name, found, expected) in [
                ("turns", rotation.apply(&given, layout, None), rotation.apply_plainly(&x, layout, None)),
                (
                    "normalised turns",
                    rotation.apply(&given, layout, Some(&gains)),
                    rotation.apply_plainly(&x, layout, Some(&gains)),
                ),
                ("norm", rms_norm(&x, Some(&gain), 1e-3, kind), x.rms_norm([160], Some(&gain), 1e-3)),
                ("gate", swiglu(&given), halves[0].silu() * &halves[1]),
            ] {
                let [found, expected] = [found, expected].map(|out| {
                    let reached = parameters.tensors().iter().map(|all| all.sum(None) * 0.0).sum::<Tensor>();
                    let loss = out.to_kind(Kind::Float).sin().sum(None) + reached;
                    Tensor::run_backward(&[loss], &parameters.tensors(), true, false).into_iter().chain([out])
                });
                for (found, expected) in found.zip(expected) {
                    let [gap, size] = [found - &expected, expected].map(|values| values.abs().max().double_value(&[]));
                    assert!(gap <= tolerance * size, "{name} in {kind:?}: {gap} of {size}");
                }
            }
        }
    }
}
