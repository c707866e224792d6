//! The layers that several backbones share.

use tch::{Device, Kind, Tensor};

use crate::{
    models::{ParameterRole::*, Parameters, Start},
    torch::{Kernels, PackedWeights},
};

/// The loss gives a tied embedding a dense gradient, and a CPU adds a sparse one to that with no second table.
/// On a GPU `embedding` sorts on the way back, in a dozen launches.
pub fn embed(table: &Tensor, ids: &Tensor, is_tied: bool) -> Tensor {
    match table.device() {
        Device::Cpu => Tensor::embedding(table, ids, -1, false, is_tied),
        _ => table.index_select(0, ids),
    }
}

pub struct LayerNorm {
    weight: Tensor,
    bias: Tensor,
    epsilon: f64,
}

impl LayerNorm {
    pub fn new(parameters: &mut Parameters, name: &str, width: i64, epsilon: f64) -> Self {
        let mut add = |part, value| parameters.add(format!("{name}.{part}"), Scalar, &[width], Start::Constant(value));
        Self { weight: add("weight", 1.0), bias: add("bias", 0.0), epsilon }
    }

    pub fn forward(&self, x: &Tensor) -> Tensor {
        x.layer_norm(self.weight.size(), Some(&self.weight), Some(&self.bias), self.epsilon, false)
    }
}

/// Linear layers that read the same input, computed as one product. Their outputs lie side by side.
pub struct Projection {
    /// Each is [out, in].
    weights: Vec<Tensor>,
    /// One for each weight, or none.
    biases: Vec<Tensor>,
    /// Given for a search: the weight and the bias, joined and converted, and on a CPU packed too.
    fixed: Option<([Tensor; 2], Option<PackedWeights>)>,
}

fn joined(parts: &[Tensor]) -> Option<Tensor> {
    if parts.len() > 1 { Some(Tensor::cat(parts, 0)) } else { parts.first().map(Tensor::shallow_clone) }
}

impl Projection {
    /// Each part is a name and a number of outputs. A deviation of 0 starts it as zeros.
    pub fn new(
        parameters: &mut Parameters,
        parts: &[(String, i64)],
        inputs: i64,
        has_bias: bool,
        deviation: f64,
    ) -> Self {
        let (mut weights, mut biases) = (Vec::new(), Vec::new());
        for (name, outputs) in parts {
            weights.push(parameters.add(
                format!("{name}.weight"),
                Matrix,
                &[*outputs, inputs],
                Start::Normal { deviation },
            ));
            biases.extend(
                has_bias.then(|| parameters.add(format!("{name}.bias"), Scalar, &[*outputs], Start::Constant(0.0))),
            );
        }
        Self { weights, biases, fixed: None }
    }

    fn weight(&self) -> Tensor {
        joined(&self.weights).expect("a projection has a part")
    }

    pub fn pack_weights(&mut self, kernels: Kernels) {
        let weight = self.weight().detach();
        let bias = joined(&self.biases).map_or_else(|| weight.select(1, 0).zeros_like(), |bias| bias.detach());
        self.fixed = Some(([weight.to_kind(kernels.kind()), bias], kernels.packed(&weight)));
    }

    pub fn forward(&self, x: &Tensor, kernels: Kernels) -> Tensor {
        match &self.fixed {
            Some(([_, bias], Some(packed))) => packed.linear(x, bias),
            Some(([weight, bias], None)) => kernels.linear(x, weight, Some(bias).filter(|_| !self.biases.is_empty())),
            None => kernels.linear(x, &self.weight(), joined(&self.biases).as_ref()),
        }
    }
}

/// [offset, width]: sines, and then cosines, of wavelengths from 2π to 10,000 times that.
pub fn sinusoids(offsets: impl Iterator<Item = i64>, width: i64) -> Tensor {
    let frequencies = (0..width).step_by(2).map(|at| 10_000f64.powf(-at as f64 / width as f64));
    let angles = Tensor::from_slice(&offsets.map(|offset| offset as f64).collect::<Vec<_>>())
        .outer(&Tensor::from_slice(&frequencies.collect::<Vec<_>>()));
    Tensor::cat(&[angles.sin(), angles.cos()], 1).narrow(1, 0, width).to_kind(Kind::Float)
}
