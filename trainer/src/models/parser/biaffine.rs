//! Scores of pairs of positions: a dependent with its head, or a span's two boundaries.

use tch::{Kind, Tensor};

use crate::{
    models::{ParameterRole::Head, Parameters, Start},
    torch::Kernels,
};

/// How the new layers are run.
#[derive(Clone, Copy)]
pub struct Pass {
    pub kernels: Kernels,
    pub dropout: f64,
}

pub struct Linear([Tensor; 2]);

impl Linear {
    /// One that gives scores starts as zeros.
    pub fn new(parameters: &mut Parameters, name: &str, [outputs, inputs]: [i64; 2], gives_scores: bool) -> Self {
        let bound = if gives_scores { 0.0 } else { (inputs as f64).sqrt().recip() };
        Self([
            parameters.add(format!("{name}.weight"), Head, &[outputs, inputs], Start::Uniform { bound }),
            parameters.add(format!("{name}.bias"), Head, &[outputs], Start::Constant(0.0)),
        ])
    }

    /// In f32.
    pub fn forward(&self, x: &Tensor, pass: Pass) -> Tensor {
        pass.kernels.linear(x, &self.0[0], Some(&self.0[1])).to_kind(Kind::Float)
    }
}

/// x U y + b y + c x + d for each label, where two small layers give x and y.
pub struct Biaffine {
    sides: [Linear; 2],
    product: Linear,
    width: i64,
}

impl Biaffine {
    pub fn new(parameters: &mut Parameters, name: &str, inputs: i64, width: i64, labels: usize) -> Self {
        Self {
            sides: ["first", "second"]
                .map(|side| Linear::new(parameters, &format!("{name}.{side}"), [width, inputs], false)),
            product: Linear::new(parameters, &format!("{name}.product"), [labels as i64 * (width + 1), width], true),
            width,
        }
    }

    /// [row, label * (width + 1)] and [row, width + 1], whose products are the scores.
    fn factors(&self, states: [&Tensor; 2], pass: Pass) -> [Tensor; 2] {
        let [x, y] =
            [0, 1].map(|side| self.sides[side].forward(states[side], pass).gelu("none").dropout(pass.dropout, true));
        let ones = y.detach().narrow(1, 0, 1).ones_like();
        [self.product.forward(&x, pass), Tensor::cat(&[y, ones], 1)]
    }

    /// [sentence, first, second] for its one label. `states` is [position, width], and `grid` has each sentence's.
    pub fn of_all_pairs(&self, states: &Tensor, grid: &Tensor, pass: Pass) -> Tensor {
        let in_grid =
            |factor: Tensor| factor.index_select(0, &grid.view(-1)).view([-1, grid.size()[1], self.width + 1]);
        let [x, y] = self.factors([states; 2], pass).map(in_grid);
        x.bmm(&y.transpose(1, 2))
    }

    /// [first, second, label], for one sentence's [position, width].
    pub fn of_every_pair(&self, states: &Tensor, pass: Pass) -> Tensor {
        let [x, y] = self.factors([states; 2], pass);
        y.matmul(&x.view([y.size()[0], -1, self.width + 1]).transpose(1, 2))
    }

    /// [pair, label], for pairs of positions.
    pub fn of_pairs(&self, states: &Tensor, pairs: &[Tensor; 2], pass: Pass) -> Tensor {
        let [x, y] = self.factors(pairs.each_ref().map(|positions| states.index_select(0, positions)).each_ref(), pass);
        x.view([y.size()[0], -1, self.width + 1]).bmm(&y.unsqueeze(2)).squeeze_dim(2)
    }
}
