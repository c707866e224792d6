//! Gated attention composition (Kuncoro et al. 2017): a phrase is a weighted mean of its children, gated with its label.

use tch::{Device, Tensor};

use super::{
    EMBEDDING_START,
    layers::{Affine, Linear},
};
use crate::{
    models::{ParameterRole::*, Parameters},
    torch::{Kernels, indices, upload},
};

/// A phrase that is closed. Its rows are those of a table of stack items.
pub struct Closing {
    pub label: usize,
    pub children: Vec<usize>,
    /// The item on top of the stack, whose state sums up all that came before the close.
    pub top: usize,
}

pub struct Closings {
    labels: Tensor,
    tops: Tensor,
    /// Both are [phrase, child]. The second is added to the scores.
    children: Tensor,
    padding: Tensor,
}

impl Closings {
    /// There is at least one.
    pub fn new(phrases: &[Closing], device: Device) -> Self {
        let most = phrases.iter().map(|phrase| phrase.children.len()).max().unwrap_or(1);
        let cells = || phrases.iter().flat_map(|phrase| (0..most).map(|child| phrase.children.get(child)));
        let padding = Vec::from_iter(cells().map(|child| if child.is_some() { 0.0 } else { f32::NEG_INFINITY }));
        let children = cells().map(|child| child.copied().unwrap_or(phrases[0].top));
        Self {
            labels: indices(phrases.iter().map(|phrase| phrase.label), device),
            tops: indices(phrases.iter().map(|phrase| phrase.top), device),
            children: indices(children, device),
            padding: upload(Tensor::from_slice(&padding), device).view([-1, most as i64]),
        }
    }
}

pub struct AttentionParameters {
    /// Each label has one vector to attend with, and another that the phrase can take on.
    labels: [Tensor; 2],
    query: Affine,
    gate: Affine,
}

impl AttentionParameters {
    pub fn new(parameters: &mut Parameters, labels: i64, width: i64) -> Self {
        let mut embedding =
            |part| parameters.add(format!("{part}_labels.weight"), Embedding, &[labels, width], EMBEDDING_START);
        let labels = ["query", "gate"].map(&mut embedding);
        let [query, gate] = ["query.*", "gate.*"].map(|name| Affine::new(parameters, name, Matrix, [width, 2 * width]));
        Self { labels, query, gate }
    }

    pub fn ready(&self, kernels: Kernels) -> Attention {
        let labels = self.labels.each_ref().map(Tensor::shallow_clone);
        Attention { labels, query: self.query.ready(kernels), gate: self.gate.ready(kernels) }
    }
}

pub struct Attention {
    labels: [Tensor; 2],
    query: Linear,
    gate: Linear,
}

impl Attention {
    /// [phrase, width], from the items' vectors and the stack LSTM's upper states.
    pub fn compose(&self, phrases: &Closings, vectors: &Tensor, states: &Tensor) -> Tensor {
        let [asking, label] = self.labels.each_ref().map(|table| table.index_select(0, &phrases.labels));
        let children = vectors.index_select(0, &phrases.children).unflatten(0, phrases.padding.size());
        let query = self.query.forward(&Tensor::cat(&[states.index_select(0, &phrases.tops), asking], 1));
        let scores = (&children * query.unsqueeze(1)).sum_dim_intlist(2, false, None) + &phrases.padding;
        let mean = (children * scores.softmax(1, None).unsqueeze(2)).sum_dim_intlist(1, false, None);
        let gate = self.gate.forward(&Tensor::cat(&[&label, &mean], 1)).sigmoid();
        gate * (label - &mean) + mean
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_worked_example() {
        let (_no_gradients, mut parameters) = (tch::no_grad_guard(), Parameters::new(Device::Cpu));
        let own = AttentionParameters::new(&mut parameters, 1, 1);
        let values: [&[f32]; 6] = [&[1.0], &[8.0], &[1.0, 2f32.ln()], &[0.0], &[0.0, 0.0], &[3f32.ln()]];
        for (mut parameter, values) in parameters.tensors().into_iter().zip(values) {
            parameter.copy_(&Tensor::from_slice(values).view_as(&parameter));
        }
        // The first query is ln 2 + ln 2, so the children 1 and 2 weigh 4 and 16. The gate is 3/4.
        let [vectors, states] = [[1.0, 2.0], [0.0, 2f32.ln()]].map(|column| Tensor::from_slice(&column).unsqueeze(1));
        let phrases =
            [Closing { label: 0, children: vec![0, 1], top: 1 }, Closing { label: 0, children: vec![0], top: 0 }];
        let composed = own.ready(Kernels::Default).compose(&Closings::new(&phrases, Device::Cpu), &vectors, &states);
        assert!(composed.view(-1).allclose(&Tensor::from_slice(&[6.0 + 1.8 / 4.0, 6.25f32]), 1e-5, 1e-5, false));
    }
}
