//! A Transformer's matrix products, by the kernels that are fastest on the device.

use tch::{Device, Tensor};

use super::shim;

/// Bounds the logits that are held at once. A GPU needs large chunks to stay busy.
const LOGITS_ON_A_CPU: usize = 1 << 25;
const LOGITS_ON_A_GPU: usize = 1 << 28;

#[derive(Clone, Copy, PartialEq)]
pub enum Kernels {
    /// Whatever libtorch picks: MKL on x86-64, and cuBLAS on CUDA.
    Default,
    OneDnn,
}

/// In nats.
pub struct TokenLosses {
    pub sum: Tensor,
    /// [token], with no gradient.
    pub each: Tensor,
}

impl Kernels {
    /// On AMD, MKL has half of oneDNN's speed with AVX-512, and is the faster with AVX2 alone. No timing
    /// decides, so that a run gives the same numbers twice.
    pub fn fastest_on(device: Device) -> Self {
        if device == Device::Cpu && shim::is_amd_with_avx512() { Self::OneDnn } else { Self::Default }
    }

    pub fn name(self) -> &'static str {
        if self == Self::OneDnn { "oneDNN" } else { "libtorch's default" }
    }

    /// `weight` is [in, out].
    pub fn conv1d(self, x: &Tensor, weight: &Tensor, bias: &Tensor) -> Tensor {
        match self {
            Self::Default => bias.addmm(x, weight),
            Self::OneDnn => shim::cpu_conv1d(x, weight, bias),
        }
    }

    /// The targets' cross-entropy, where the logits are `hidden` times the rows of `embedding`.
    pub fn token_losses(self, hidden: &Tensor, embedding: &Tensor, targets: &Tensor) -> TokenLosses {
        let logits = if hidden.device() == Device::Cpu { LOGITS_ON_A_CPU } else { LOGITS_ON_A_GPU };
        let (tokens, vocabulary) = (targets.numel(), embedding.size()[0] as usize);
        // Chunks of even size, since each reads the whole embedding.
        let chunk = tokens.div_ceil((tokens * vocabulary).div_ceil(logits).max(1)).max(1) as i64;
        let [sum, each] = shim::vocabulary_loss([hidden, embedding, targets], chunk, self == Self::OneDnn);
        TokenLosses { sum, each }
    }
}

#[cfg(test)]
mod tests {
    use tch::{Kind, Reduction};

    use super::*;

    #[test]
    fn both_kernels_equal_plain_libtorch_in_values_and_gradients() {
        // The last vocabulary is so large that its tokens take two chunks.
        for [tokens, inner, width, vocabulary] in [[1, 1, 1, 2], [101, 300, 70, 130], [521, 3, 5, 70_000]] {
            let random =
                |shape: &[i64]| (Tensor::randn(shape, (Kind::Float, Device::Cpu)) * 0.3).set_requires_grad(true);
            let inputs = [&[tokens, inner][..], &[inner, width], &[width], &[vocabulary, width]].map(random);
            let ([x, weight, bias, embedding], targets) =
                (&inputs, Tensor::randint(vocabulary, [tokens], (Kind::Int64, Device::Cpu)));
            let with_gradients = |TokenLosses { sum, each }| {
                let mean = sum / tokens as f64;
                Tensor::run_backward(&[&mean], &inputs, false, false)
                    .into_iter()
                    .chain([mean, each])
                    .collect::<Vec<_>>()
            };
            let logits = bias.addmm(x, weight).mm(&embedding.tr());
            let each = logits.cross_entropy_loss::<Tensor>(&targets, None, Reduction::None, -100, 0.0);
            let due = with_gradients(TokenLosses { sum: each.sum(None), each });
            for kernels in [Kernels::Default, Kernels::OneDnn] {
                let losses = || kernels.token_losses(&kernels.conv1d(x, weight, bias), embedding, &targets);
                let found = with_gradients(losses());
                assert!(found.iter().zip(&due).all(|(found, due)| found.allclose(due, 1e-4, 1e-5, false)), "{tokens}");
                assert!(tch::no_grad(losses).each.equal(&found[5]));
            }
        }
    }
}
