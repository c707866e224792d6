//! Muon (Jordan et al. 2024) for the blocks' matrices, and AdamW for all other parameters.

use std::collections::BTreeMap;

use espalier_formats::run;
use tch::{Kind, Tensor};

use super::{Adamw, Group, Optimizer};
use crate::{
    models::{ParameterRole, Parameters},
    torch::{self, Kernels},
};

const MOMENTUM: f64 = 0.9;
/// AdamW's, for the other parameters.
const BETA2: f64 = 0.95;
const ITERATIONS: usize = 5;
/// Of the odd polynomial that moves every singular value toward 1.
const COEFFICIENTS: [f64; 3] = [3.4445, -4.775, 2.0315];

/// One matrix of a parameter, which may hold several side by side.
struct Matrix<'a> {
    parameter: &'a Tensor,
    columns: [i64; 2],
    /// Whether it is turned, so that it has no more rows than columns.
    is_turned: bool,
    /// The square root of its outputs over its inputs, or 1 if that is more.
    scale: f64,
}

impl Matrix<'_> {
    /// Its place in the parameter's values or gradient.
    fn within(&self, whole: &Tensor) -> Tensor {
        let part = whole.narrow(1, self.columns[0], self.columns[1]);
        if self.is_turned { part.tr() } else { part }
    }
}

pub struct Muon<'a> {
    /// The matrices of one shape share their products. Each stack has its momenta, as [matrix, row, column].
    stacks: Vec<(Vec<Matrix<'a>>, Tensor)>,
    others: Adamw<'a>,
    lr: f64,
    weight_decay: f64,
    kernels: Kernels,
}

impl<'a> Muon<'a> {
    pub fn new(parameters: &'a Parameters, rates: run::Muon, lr: f64, weight_decay: f64, kernels: Kernels) -> Self {
        let mut by_shape = BTreeMap::<_, Vec<_>>::new();
        for ((_, parameter), role) in parameters.named().iter().zip(parameters.roles()) {
            let (parts, [outputs, inputs]) = match (*role, &parameter.size()[..]) {
                (ParameterRole::Matrix, &[outputs, inputs]) => (1, [outputs, inputs]),
                (ParameterRole::Conv1d { parts }, &[inputs, outputs]) => (parts, [outputs / parts, inputs]),
                _ => continue,
            };
            let (rows, columns) = (parameter.size()[0], parameter.size()[1] / parts);
            let scale = (outputs as f64 / inputs as f64).max(1.0).sqrt();
            let matrix =
                |part| Matrix { parameter, columns: [part * columns, columns], is_turned: rows > columns, scale };
            by_shape.entry([rows.min(columns), rows.max(columns)]).or_default().extend((0..parts).map(matrix));
        }
        let stack = |([rows, columns], matrices): ([i64; 2], Vec<Matrix<'a>>)| {
            let momenta = Tensor::zeros([matrices.len() as i64, rows, columns], (Kind::Float, parameters.device()));
            (matrices, momenta)
        };
        // Whatever its rate, each embedding and head shrinks in a step by as much as a matrix does.
        let shrinking = |lr: f64| Some(Group { lr, weight_decay: weight_decay * rates.lr / lr });
        let others = Adamw::new(parameters, BETA2, |role| match role {
            ParameterRole::Embedding => shrinking(rates.embedding_lr),
            ParameterRole::Head => shrinking(lr),
            ParameterRole::Scalar => Some(Group { lr, weight_decay: 0.0 }),
            ParameterRole::Matrix | ParameterRole::Conv1d { .. } => None,
        });
        Self { stacks: by_shape.into_iter().map(stack).collect(), others, lr: rates.lr, weight_decay, kernels }
    }

    /// Keeps each matrix's singular vectors, and brings its singular values to between about 0.5 and 1.5.
    fn orthogonalised(&self, stack: &Tensor) -> Tensor {
        let [a, b, c] = COEFFICIENTS;
        let mut x = (stack / (stack.norm_scalaropt_dim(2, [1, 2], true) + 1e-7)).to_kind(self.kernels.kind());
        for _ in 0..ITERATIONS {
            let gram = self.kernels.stacked_product(&x.narrow(2, 0, x.size()[1]), [&x, &x.transpose(1, 2)], 0.0, 1.0);
            let polynomial = self.kernels.stacked_product(&gram, [&gram, &gram], b, c);
            x = self.kernels.stacked_product(&x, [&polynomial, &x], a, 1.0);
        }
        x
    }
}

impl Optimizer for Muon<'_> {
    fn update(&mut self, share: f64, divisor: Option<&Tensor>) {
        let (_no_gradients, lr) = (tch::no_grad_guard(), self.lr * share);
        for (matrices, momenta) in &self.stacks {
            let mut gradients =
                Tensor::stack(&Vec::from_iter(matrices.iter().map(|one| one.within(&one.parameter.grad()))), 0);
            divisor.into_iter().for_each(|divisor| gradients /= divisor);
            let momenta = momenta.shallow_clone().lerp_(&gradients, 1.0 - MOMENTUM);
            let updates = self.orthogonalised(&gradients.lerp_(&momenta, MOMENTUM)).unbind(0);
            let values = Vec::from_iter(matrices.iter().map(|one| one.within(one.parameter)));
            let rates = Vec::from_iter(matrices.iter().map(|one| -lr * one.scale));
            torch::shrink_and_add(&values, 1.0 - lr * self.weight_decay, &updates, &rates);
        }
        self.others.update(share, divisor);
    }

    fn state(&self) -> Vec<(String, Tensor)> {
        let named = |(_, momenta): &(_, Tensor)| {
            (format!("momenta/{}x{}", momenta.size()[1], momenta.size()[2]), momenta.shallow_clone())
        };
        self.stacks.iter().map(named).chain(self.others.state()).collect()
    }
}

#[cfg(test)]
mod tests {
    use tch::Device;

    use super::*;
    use crate::models::Start;

    #[test]
    fn the_methods_example_holds_in_every_layout_and_is_scaled_by_outputs_over_inputs() {
        let diagonal = Tensor::from_slice2(&[[3f32, 0.0], [0.0, 4.0]]);
        let (expected, zeros) = (Tensor::from_slice2(&[[0.014458f32, 0.0], [0.0, 0.022384]]), diagonal.zeros_like());
        let beside = |a: &Tensor, b: &Tensor| Tensor::cat(&[a, b], 1);
        for kernels in [Kernels::Default, Kernels::OneDnn] {
            for (role, gradient, fall) in [
                (ParameterRole::Matrix, diagonal.copy(), expected.copy()),
                (ParameterRole::Matrix, beside(&diagonal, &zeros), beside(&expected, &zeros)),
                (ParameterRole::Matrix, beside(&diagonal, &zeros).tr(), beside(&expected, &zeros).tr() * 2f64.sqrt()),
                (
                    ParameterRole::Conv1d { parts: 1 },
                    beside(&diagonal, &zeros),
                    beside(&expected, &zeros) * 2f64.sqrt(),
                ),
                (
                    ParameterRole::Conv1d { parts: 2 },
                    beside(&diagonal, &(&diagonal * -9)),
                    beside(&expected, &-&expected),
                ),
            ] {
                let mut parameters = Parameters::new(Device::Cpu);
                let weight = parameters.add(String::new(), role, &gradient.size(), Start::Constant(1.0));
                (&weight * gradient).sum(None).backward();
                _ = Muon::new(&parameters, run::Muon { lr: 0.02, embedding_lr: 1.0 }, 1.0, 0.5, kernels).step(
                    &parameters,
                    1.0,
                    Some(1.0),
                );
                assert!((0.99f64 - weight).allclose(&fall, 0.0, 2e-6, false), "{fall}");
            }
        }
    }
}
