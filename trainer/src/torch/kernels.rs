//! Matrix products, by the kernels that are fastest for the device and the precision.

use espalier_formats::run::Precision;
use tch::{Device, Kind, Tensor};

use super::{
    precision::Support,
    shim::{self, PackedWeights, VocabularyPlan},
};

/// Bounds the logits that are held at once. A GPU needs large chunks to stay busy.
const LOGITS_ON_A_CPU: usize = 1 << 25;
const LOGITS_ON_A_GPU: usize = 1 << 28;
/// Tensor cores need aligned rows, and GPT-2 has 50,257 tokens.
const ALIGNED_VOCABULARY: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq)]
#[repr(i32)]
pub enum Kernels {
    /// In f32, by whatever libtorch picks: MKL on x86-64, and cuBLAS on CUDA.
    Default,
    OneDnn,
    /// By oneDNN or cuBLAS.
    Bf16,
    /// bf16's numbers by a kernel for f32, which is several times as fast as libtorch's own where hardware lacks bf16.
    RoundedToBf16,
}

impl Kernels {
    /// On AMD, MKL has half of oneDNN's speed with AVX-512, and is the faster with AVX2 alone. No timing
    /// decides, so that a run gives the same numbers twice.
    pub fn fastest(device: Device, precision: Precision) -> Self {
        match precision {
            Precision::Bf16 if Support::of(device).bf16 => Self::Bf16,
            Precision::Bf16 => Self::RoundedToBf16,
            _ if device == Device::Cpu && shim::is_amd_with_avx512() => Self::OneDnn,
            _ => Self::Default,
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Default | Self::Bf16 => "libtorch's default",
            Self::OneDnn => "oneDNN",
            Self::RoundedToBf16 => "libtorch's default for f32, on rounded numbers",
        }
    }

    /// Of a product's operands and of its result.
    pub fn kind(self) -> Kind {
        if matches!(self, Self::Default | Self::OneDnn) { Kind::Float } else { Kind::BFloat16 }
    }

    pub fn can_pack(self, device: Device) -> bool {
        device == Device::Cpu && self != Self::RoundedToBf16
    }

    /// For a weight [out, in] in f32 that serves many products. Their results are in f32.
    pub fn packed(self, weight: &Tensor) -> Option<PackedWeights> {
        self.can_pack(weight.device()).then(|| PackedWeights::new(weight, self.kind()))
    }

    /// Converts parameters together, which spares each product a launch.
    pub fn operands(self, parameters: &[&Tensor]) -> Vec<Tensor> {
        match self.kind() {
            Kind::Float => parameters.iter().map(|parameter| parameter.shallow_clone()).collect(),
            _ => shim::to_bf16(parameters),
        }
    }

    /// `weight` is [in, out].
    pub fn conv1d(self, x: &Tensor, weight: &Tensor, bias: &Tensor) -> Tensor {
        let [x, weight, bias] = [x, weight, bias].map(|operand| operand.to_kind(self.kind()));
        match self {
            Self::Default | Self::Bf16 => bias.addmm(&x, &weight),
            Self::OneDnn => shim::cpu_conv1d(&x, &weight, &bias),
            Self::RoundedToBf16 => Self::Default.conv1d(&x, &weight, &bias).to_kind(self.kind()),
        }
    }

    /// `weight` is [out, in].
    pub fn linear(self, x: &Tensor, weight: &Tensor, bias: Option<&Tensor>) -> Tensor {
        match (self, bias) {
            (_, Some(bias)) => self.conv1d(x, &weight.to_kind(self.kind()).tr(), bias),
            (Self::Default | Self::Bf16, None) => x.to_kind(self.kind()).mm(&weight.to_kind(self.kind()).tr()),
            (Self::OneDnn | Self::RoundedToBf16, None) => {
                self.conv1d(x, &weight.tr(), &weight.detach().select(1, 0).zeros_like())
            }
        }
    }

    /// `beta * sum + alpha * a b` for stacks of matrices, with no gradient.
    pub fn stacked_product(self, sum: &Tensor, [a, b]: [&Tensor; 2], beta: f64, alpha: f64) -> Tensor {
        if matches!(self, Self::Default | Self::Bf16) {
            return sum.baddbmm(a, b, beta, alpha);
        }
        let products = a.unbind(0).into_iter().zip(b.unbind(0)).map(|(a, b)| self.linear(&a, &b.tr(), None));
        Tensor::stack(&Vec::from_iter(products), 0) * alpha + sum * beta
    }

    /// The targets' cross-entropy in nats, where the logits are `hidden` times the rows of `embedding`. Both are in f32.
    /// A target of -1 counts for nothing. Gives the sum, and each target's with no gradient.
    pub fn losses(self, hidden: &Tensor, embedding: &Tensor, targets: &Tensor) -> [Tensor; 2] {
        let (on_cpu, tokens, vocabulary) =
            (hidden.device() == Device::Cpu, targets.numel(), embedding.size()[0] as usize);
        let logits = if on_cpu { LOGITS_ON_A_CPU } else { LOGITS_ON_A_GPU };
        // Chunks of even size, since each reads the whole embedding.
        let chunk = tokens.div_ceil((tokens * vocabulary).div_ceil(logits).max(1)).max(1).next_multiple_of(8) as i64;
        // Padding copies the embedding, as bf16 must anyway.
        let alignment = if on_cpu && self.kind() == Kind::Float { 1 } else { ALIGNED_VOCABULARY };
        let plan =
            VocabularyPlan { chunk, padded_vocabulary: vocabulary.next_multiple_of(alignment) as i64, kernels: self };
        shim::vocabulary_loss([hidden, embedding, targets], &plan)
    }
}

/// `approximation` is as libtorch names it.
pub fn gelu(x: &Tensor, approximation: &str) -> Tensor {
    if (x.device(), x.kind(), approximation) == (Device::Cpu, Kind::Float, "tanh") {
        shim::cpu_gelu(x)
    } else {
        x.gelu(approximation)
    }
}

/// Over the last dimension of `x`, which is in f32. The result is of the `kind` that the next product takes.
pub fn rms_norm(x: &Tensor, gain: Option<&Tensor>, epsilon: f64, kind: Kind) -> Tensor {
    match gain.filter(|_| x.device() == Device::Cpu) {
        Some(gain) => shim::cpu_rms_norm(x, gain, epsilon, kind == Kind::BFloat16),
        None => x.rms_norm(&x.size()[x.dim() - 1..], gain, epsilon).to_kind(kind),
    }
}

/// [pair]: the dot product of each pair's row of `left` with its row of `right`. Both are in f32.
pub fn paired_dots([left, right]: [&Tensor; 2], [left_rows, right_rows]: [&Tensor; 2]) -> Tensor {
    if left.device() == Device::Cpu {
        return shim::cpu_paired_dots([left, right, left_rows, right_rows]);
    }
    (left.index_select(0, left_rows) * right.index_select(0, right_rows)).sum_dim_intlist(1, false, None)
}

/// From [slot, 2 * width], the gates and then the values, to [slot, width].
pub fn swiglu(x: &Tensor) -> Tensor {
    if x.device() == Device::Cpu {
        return shim::cpu_swiglu(x);
    }
    let halves = x.chunk(2, 1);
    halves[0].silu() * &halves[1]
}

#[cfg(test)]
mod tests {
    use rand::Rng;
    use tch::Reduction;

    use super::*;
    use crate::data::{Purpose, random_stream};

    #[test]
    fn gelu_equals_libtorchs_in_values_and_gradients() {
        let x = Tensor::linspace(-6.0, 6.0, 50_001, (Kind::Float, Device::Cpu))
            .pow_tensor_scalar(3)
            .set_requires_grad(true);
        let [found, expected] = [gelu(&x, "tanh"), x.to_kind(Kind::Double).gelu("tanh").to_kind(Kind::Float)];
        let gradient =
            |y: &Tensor| Tensor::run_backward(&[(y * x.detach().cos()).sum(None)], &[&x], false, false).remove(0);
        assert!(
            found.allclose(&expected, 1e-6, 1e-7, false)
                && gradient(&found).allclose(&gradient(&expected), 1e-5, 1e-6, false)
        );
    }

    #[test]
    fn packed_weights_equal_plain_products_of_operands_that_are_rounded_alike() {
        for [rows, inner, columns] in [[0, 4, 3], [1, 1, 1], [7, 33, 64], [101, 300, 1030]] {
            let [x, weight, bias] = [&[rows, inner][..], &[columns, inner], &[columns]]
                .map(|shape| Tensor::randn(shape, (Kind::Float, Device::Cpu)) * 2.0);
            for kernels in [Precision::F32, Precision::Bf16].map(|precision| Kernels::fastest(Device::Cpu, precision)) {
                let Some(packed) = kernels.packed(&weight) else { continue };
                let [left, right] = [&x, &weight].map(|operand| operand.to_kind(kernels.kind()).to_kind(Kind::Float));
                let expected = bias.addmm(&left, &right.tr());
                assert!(packed.linear(&x, &bias).allclose(&expected, 1e-4, 1e-3, false), "{kernels:?}");
                assert!(packed.log_normalizers(&x, &bias).allclose(&expected.logsumexp(1, true), 1e-4, 1e-3, false));
            }
        }
    }

    #[test]
    fn all_kernels_equal_plain_libtorch_in_values_and_gradients() {
        // The last vocabulary is so large that its tokens take two chunks.
        for [tokens, inner, width, vocabulary] in [[1, 1, 1, 2], [101, 300, 70, 130], [521, 3, 5, 70_000]] {
            // libtorch's generator is shared with the tests that run beside this one.
            let mut stream = random_stream(0, Purpose::Sample, [0; 2]);
            let targets = Tensor::from_slice(&Vec::from_iter((0..tokens).map(|_| stream.random_range(0..vocabulary))));
            let random = |shape: &[i64]| {
                let values =
                    Vec::from_iter((0..shape.iter().product()).map(|_: i64| stream.random_range(-0.5..0.5f32)));
                Tensor::from_slice(&values).view(shape).set_requires_grad(true)
            };
            let inputs = [&[tokens, inner][..], &[inner, width], &[width], &[vocabulary, width]].map(random);
            let [x, weight, bias, embedding] = &inputs;
            drop(targets.slice(0, 3, None, 7).fill_(-1));
            let with_gradients = |sum: Tensor| {
                let mean = sum / tokens as f64;
                Tensor::run_backward(&[&mean], &inputs, false, false).into_iter().chain([mean]).collect::<Vec<_>>()
            };
            let logits = bias.addmm(x, weight).mm(&embedding.tr());
            let each = logits.cross_entropy_loss::<Tensor>(&targets, None, Reduction::None, -1, 0.0);
            let expected = with_gradients(each.sum(None));
            for kernels in [Kernels::Default, Kernels::OneDnn, Kernels::Bf16, Kernels::RoundedToBf16] {
                let losses = || {
                    let operands = kernels.operands(&[weight, bias]);
                    let hidden = kernels.conv1d(x, &operands[0], &operands[1]).to_kind(Kind::Float);
                    let [sum, found] = kernels.losses(&hidden, embedding, &targets);
                    assert!(found.allclose(&each, if kernels.kind() == Kind::Float { 1e-4 } else { 0.1 }, 1e-5, false));
                    sum
                };
                let found = with_gradients(losses());
                let is_close = |(found, expected): (&Tensor, &Tensor)| match kernels.kind() {
                    Kind::Float => found.allclose(expected, 1e-4, 1e-5, false),
                    _ => {
                        ((found - expected).norm() / expected.norm()).double_value(&[]) < 0.03
                            && found.kind() == Kind::Float
                    }
                };
                assert!(found.iter().zip(&expected).all(is_close), "{kernels:?} on {tokens}");
                // Without gradients the softmax is libtorch's, which adds in another order.
                assert!((tch::no_grad(losses) / tokens as f64).allclose(&found[4], 1e-6, 0.0, false));
            }
        }
    }
}
