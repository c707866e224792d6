//! Safe calls into the C++ of the folder above. Like tch's own, they panic when libtorch throws.

pub mod cuda;

use std::{
    ffi::{CStr, CString, c_char},
    os::unix::ffi::OsStrExt,
    path::Path,
    ptr,
};

use tch::{Device, Kind, Tensor};
use torch_sys::C_tensor;

use super::Kernels;

type Borrowed = *const C_tensor;
type Owned = *mut C_tensor;
/// Null, or an exception's message.
type Failure = *const c_char;

#[repr(C)]
pub struct AdamwStep {
    pub lr: f64,
    pub beta1: f64,
    pub beta2: f64,
    pub epsilon: f64,
    pub weight_decay: f64,
}

#[repr(C)]
pub struct VocabularyPlan {
    /// Tokens whose logits are held at once.
    pub chunk: i64,
    pub padded_vocabulary: i64,
    pub kernels: Kernels,
}

/// How a slot's queries, keys and values lie side by side.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct HeadLayout {
    pub heads: i64,
    /// Each serves as many neighbouring heads, and so does each head of values.
    pub key_heads: i64,
    /// Of the queries' and keys' RMSNorm.
    pub epsilon: f64,
}

unsafe extern "C" {
    fn espalier_cpu_rms_norm(tensors: *const [Borrowed; 2], epsilon: f64, to_bf16: bool, out: *mut Owned) -> Failure;
    fn espalier_cpu_swiglu(tensors: *const [Borrowed; 1], out: *mut [Owned; 1]) -> Failure;
    fn espalier_cpu_rotary(tensors: *const [Borrowed; 5], layout: &HeadLayout, out: *mut Owned) -> Failure;
    safe fn espalier_keep_freed_memory();
    safe fn espalier_flush_denormals();
    safe fn espalier_start_trace(cuda: bool) -> Failure;
    fn espalier_save_trace(path: *const c_char) -> Failure;
    fn espalier_free_gradients(parameters: *const Borrowed, count: usize) -> Failure;
    fn espalier_set_gradient(parameter: Borrowed, gradient: Borrowed) -> Failure;
    fn espalier_zero_each(tensors: *const Borrowed, count: usize) -> Failure;
    fn espalier_copy_each(to: *const Borrowed, from: *const Borrowed, count: usize) -> Failure;
    fn espalier_shrink_and_add(
        to: *const Borrowed,
        kept: f64,
        from: *const Borrowed,
        rates: *const f64,
        count: usize,
    ) -> Failure;
    fn espalier_to_bf16(tensors: *const Borrowed, count: usize, out: *mut Owned) -> Failure;
    fn espalier_gradient_norm(gradients: *const Borrowed, count: usize, out: *mut Owned) -> Failure;
    fn espalier_adamw_step(
        triples: *const Borrowed,
        count: usize,
        step: Borrowed,
        divisor: Borrowed,
        settings: &AdamwStep,
    ) -> Failure;
    fn espalier_cpu_attention(
        qkv: Borrowed,
        lengths: Borrowed,
        bias: Borrowed,
        heads: i64,
        dropout: f64,
        keep_weights: bool,
        is_causal: bool,
        out: *mut [Owned; 2],
    ) -> Failure;
    fn espalier_cpu_stored_attention(tensors: *const [Borrowed; 5], heads: i64, out: *mut Owned) -> Failure;
    fn espalier_written_attention(tensors: *const [Borrowed; 3], dropout: f64, out: *mut [Owned; 2]) -> Failure;
    fn espalier_cpu_packed_weights(tensors: *const [Borrowed; 1], out: *mut [Owned; 2]) -> Failure;
    fn espalier_cpu_linear(tensors: *const [Borrowed; 5], out: *mut [Owned; 1]) -> Failure;
    fn espalier_cpu_log_normalizers(tensors: *const [Borrowed; 3], out: *mut [Owned; 1]) -> Failure;
    fn espalier_cpu_put_rows(tensors: *const [Borrowed; 3], out: *mut [Owned; 0]) -> Failure;
    fn espalier_cpu_conv1d(tensors: *const [Borrowed; 3], out: *mut [Owned; 1]) -> Failure;
    fn espalier_cpu_paired_dots(tensors: *const [Borrowed; 4], out: *mut [Owned; 1]) -> Failure;
    fn espalier_cpu_gelu(tensors: *const [Borrowed; 1], out: *mut [Owned; 1]) -> Failure;
    safe fn espalier_is_amd_with_avx512() -> bool;
    safe fn espalier_has_fast_bf16() -> bool;
    fn espalier_vocabulary_loss(tensors: *const [Borrowed; 3], plan: &VocabularyPlan, out: *mut [Owned; 2]) -> Failure;
    fn espalier_cpu_forest_lstm(tensors: *const [Borrowed; 5], out: *mut [Owned; 1]) -> Failure;
    fn espalier_cpu_lstm_cells(tensors: *const [Borrowed; 5], out: *mut [Owned; 2]) -> Failure;
}

pub fn outcome(failure: Failure) -> anyhow::Result<()> {
    // SAFETY: the shim keeps the message alive until this thread's next call.
    anyhow::ensure!(failure.is_null(), "{}", unsafe { CStr::from_ptr(failure) }.to_string_lossy());
    Ok(())
}

fn check(failure: Failure) {
    if let Err(message) = outcome(failure) {
        panic!("{:?}", tch::TchError::Torch(message.to_string()));
    }
}

fn borrowed<'a>(tensors: impl IntoIterator<Item = &'a Tensor>) -> Vec<Borrowed> {
    tensors.into_iter().map(Tensor::as_ptr).collect()
}

// SAFETY, for all calls below: borrowed tensors outlive the call, counts are those of their arrays, and a call that
// does not fail leaves a new tensor in each of its outputs.

/// For a program to call before it has threads, which inherit this. The allocator keeps large blocks, where it would
/// fault them in again a step later. Denormals become zeros, since an LSTM's gradients fade into them and they are slow.
pub fn tune_process() {
    espalier_keep_freed_memory();
    espalier_flush_denormals();
}

pub fn start_trace(device: Device) {
    check(espalier_start_trace(device.is_cuda()));
}

/// In Chrome's format.
pub fn save_trace(path: &Path) -> anyhow::Result<()> {
    let failure = unsafe { espalier_save_trace(CString::new(path.as_os_str().as_bytes())?.as_ptr()) };
    anyhow::ensure!(failure.is_null(), "libtorch's profiler failed");
    Ok(())
}

/// The next backward pass then need not add to zeros.
pub fn free_gradients(parameters: &[Tensor]) {
    check(unsafe { espalier_free_gradients(borrowed(parameters).as_ptr(), parameters.len()) });
}

pub fn set_gradient(parameter: &Tensor, gradient: &Tensor) {
    check(unsafe { espalier_set_gradient(parameter.as_ptr(), gradient.as_ptr()) });
}

/// A parameter that no loss has reached is given zeros.
pub fn gradients(parameters: &[Tensor]) -> Vec<Tensor> {
    for parameter in parameters.iter().filter(|parameter| !parameter.grad().defined()) {
        set_gradient(parameter, &parameter.zeros_like());
    }
    parameters.iter().map(Tensor::grad).collect()
}

/// In one launch, as are the next two for each kind of number.
pub fn zero_each(tensors: &[Tensor]) {
    check(unsafe { espalier_zero_each(borrowed(tensors).as_ptr(), tensors.len()) });
}

pub fn copy_each<'a>(to: impl IntoIterator<Item = &'a Tensor>, from: impl IntoIterator<Item = &'a Tensor>) {
    let (to, from) = (Vec::from_iter(to), Vec::from_iter(from));
    assert_eq!(to.len(), from.len());
    let mut pairs = Vec::from_iter(to.into_iter().zip(from));
    pairs.sort_by_key(|(to, _)| to.kind() as u8);
    for alike in pairs.chunk_by(|a, b| a.0.kind() == b.0.kind()) {
        let (to, from): (Vec<_>, Vec<_>) = alike.iter().map(|(to, from)| (to.as_ptr(), from.as_ptr())).unzip();
        check(unsafe { espalier_copy_each(to.as_ptr(), from.as_ptr(), to.len()) });
    }
}

/// Each tensor becomes `kept` times itself, plus its rate times its update.
pub fn shrink_and_add(tensors: &[Tensor], kept: f64, updates: &[Tensor], rates: &[f64]) {
    assert!(updates.len() == tensors.len() && rates.len() == tensors.len());
    check(unsafe {
        espalier_shrink_and_add(
            borrowed(tensors).as_ptr(),
            kept,
            borrowed(updates).as_ptr(),
            rates.as_ptr(),
            tensors.len(),
        )
    });
}

/// From f32, and the gradients come back in f32.
pub fn to_bf16(tensors: &[&Tensor]) -> Vec<Tensor> {
    let mut out = vec![ptr::null_mut(); tensors.len()];
    unsafe {
        check(espalier_to_bf16(borrowed(tensors.iter().copied()).as_ptr(), tensors.len(), out.as_mut_ptr()));
        out.into_iter().map(|tensor| Tensor::from_ptr(tensor)).collect()
    }
}

/// The norm of all gradients together, left on the device.
pub fn gradient_norm(parameters: &[Tensor]) -> Tensor {
    let mut out = ptr::null_mut();
    unsafe {
        check(espalier_gradient_norm(borrowed(&gradients(parameters)).as_ptr(), parameters.len(), &mut out));
        Tensor::from_ptr(out)
    }
}

/// One fused update of each parameter and its two moments. Gradients are first divided by `divisor`.
pub fn adamw_step(triples: &[[&Tensor; 3]], step: &Tensor, divisor: Option<&Tensor>, settings: &AdamwStep) {
    let (tensors, divisor) = (borrowed(triples.concat()), divisor.map_or(ptr::null(), Tensor::as_ptr));
    check(unsafe { espalier_adamw_step(tensors.as_ptr(), triples.len(), step.as_ptr(), divisor, settings) });
}

/// The kernels take an empty tensor for no bias.
fn or_empty(bias: Option<&Tensor>) -> Tensor {
    bias.map_or_else(|| Tensor::from_slice::<f32>(&[]), Tensor::shallow_clone)
}

/// Attention inside each of the sentences whose `lengths` tile `qkv`, which is [token, 3 * width].
/// Gives [token, width] and, if they are kept, the weights before dropout as [head, pair].
pub fn cpu_attention(
    qkv: &Tensor,
    lengths: &Tensor,
    bias: Option<&Tensor>,
    heads: i64,
    dropout: f64,
    keep_weights: bool,
    is_causal: bool,
) -> (Tensor, Option<Tensor>) {
    let (mut out, bias) = ([ptr::null_mut(); 2], or_empty(bias));
    let [mixed, weights] = unsafe {
        check(espalier_cpu_attention(
            qkv.as_ptr(),
            lengths.as_ptr(),
            bias.as_ptr(),
            heads,
            dropout,
            keep_weights,
            is_causal,
            &mut out,
        ));
        out.map(|tensor| Tensor::from_ptr(tensor))
    };
    (mixed, keep_weights.then_some(weights))
}

/// With no gradient. Query i of [query, width] attends to the rows `slots[bounds[i]..bounds[i + 1]]` of `stored`, which
/// holds keys and values as [slot, 2 * width].
pub fn cpu_stored_attention(
    [queries, stored, slots, bounds]: [&Tensor; 4],
    bias: Option<&Tensor>,
    heads: i64,
) -> Tensor {
    let (mut out, bias) = (ptr::null_mut(), or_empty(bias));
    unsafe {
        check(espalier_cpu_stored_attention(
            &[queries, stored, slots, bounds, &bias].map(Tensor::as_ptr),
            heads,
            &mut out,
        ));
        Tensor::from_ptr(out)
    }
}

/// From [row, slot, 3, head, head width] to [row, slot, head, head width], and the weights before dropout as
/// [head, pair]. `mask` is [head or 1, row, query, key], and `pairs` are places in one head's mask.
pub fn written_attention(qkv: &Tensor, mask: &Tensor, pairs: &Tensor, dropout: f64) -> [Tensor; 2] {
    let mut out = [ptr::null_mut(); 2];
    unsafe {
        check(espalier_written_attention(&[qkv, mask, pairs].map(Tensor::as_ptr), dropout, &mut out));
        out.map(|tensor| Tensor::from_ptr(tensor))
    }
}

fn call<const IN: usize, const OUT: usize>(
    function: unsafe extern "C" fn(*const [Borrowed; IN], *mut [Owned; OUT]) -> Failure,
    tensors: [&Tensor; IN],
) -> [Tensor; OUT] {
    let mut out = [ptr::null_mut(); OUT];
    unsafe {
        check(function(&tensors.map(Tensor::as_ptr), &mut out));
        out.map(|tensor| Tensor::from_ptr(tensor))
    }
}

pub fn is_amd_with_avx512() -> bool {
    espalier_is_amd_with_avx512()
}

pub fn has_fast_bf16() -> bool {
    espalier_has_fast_bf16()
}

pub fn cpu_paired_dots(tensors: [&Tensor; 4]) -> Tensor {
    let [out] = call(espalier_cpu_paired_dots, tensors);
    out
}

pub fn cpu_gelu(x: &Tensor) -> Tensor {
    let [out] = call(espalier_cpu_gelu, [x]);
    out
}

pub fn cpu_rms_norm(x: &Tensor, gain: &Tensor, epsilon: f64, to_bf16: bool) -> Tensor {
    let mut out = ptr::null_mut();
    unsafe {
        check(espalier_cpu_rms_norm(&[x, gain].map(Tensor::as_ptr), epsilon, to_bf16, &mut out));
        Tensor::from_ptr(out)
    }
}

pub fn cpu_swiglu(x: &Tensor) -> Tensor {
    let [out] = call(espalier_cpu_swiglu, [x]);
    out
}

/// Normalises and turns the queries and keys, and gives each head its own keys and values, in f32.
pub fn cpu_rotary(
    qkv: &Tensor,
    [cosines, sines]: [&Tensor; 2],
    gains: Option<&[Tensor; 2]>,
    layout: &HeadLayout,
) -> Tensor {
    let (mut out, gains) = (ptr::null_mut(), [0, 1].map(|at| or_empty(gains.map(|gains| &gains[at]))));
    unsafe {
        check(espalier_cpu_rotary(&[qkv, cosines, sines, &gains[0], &gains[1]].map(Tensor::as_ptr), layout, &mut out));
        Tensor::from_ptr(out)
    }
}

pub fn cpu_conv1d(x: &Tensor, weight: &Tensor, bias: &Tensor) -> Tensor {
    let [out] = call(espalier_cpu_conv1d, [x, weight, bias]);
    out
}

/// From the hidden states, the weight and the targets to the losses' sum, and each loss with no gradient.
pub fn vocabulary_loss(tensors: [&Tensor; 3], plan: &VocabularyPlan) -> [Tensor; 2] {
    let mut out = [ptr::null_mut(); 2];
    unsafe {
        check(espalier_vocabulary_loss(&tensors.map(Tensor::as_ptr), plan, &mut out));
        out.map(|tensor| Tensor::from_ptr(tensor))
    }
}

/// Sets those rows of `table` to the `values`, with no gradient.
pub fn put_rows(table: &mut Tensor, rows: &Tensor, values: &Tensor) {
    if table.device() == Device::Cpu {
        let [] = call(espalier_cpu_put_rows, [table, rows, values]);
    } else {
        drop(table.index_copy_(0, rows, values));
    }
}

/// A weight [out, in], laid out for products onward and back. It must be made again when the weight changes.
pub struct PackedWeights {
    weight: Tensor,
    onward: Tensor,
    back: Tensor,
}

impl PackedWeights {
    /// The products onward round their operands to the `kind`.
    pub fn new(weight: &Tensor, kind: Kind) -> Self {
        let [mut onward, back] = call(espalier_cpu_packed_weights, [weight]);
        if kind == Kind::BFloat16 {
            // The instructions for bf16 take two neighbouring rows of a panel at once.
            onward = onward.to_kind(kind).unflatten(1, [-1, 2]).transpose(2, 3).contiguous().view_as(&onward);
        }
        Self { weight: weight.shallow_clone(), onward, back }
    }

    pub fn linear(&self, x: &Tensor, bias: &Tensor) -> Tensor {
        let [out] = call(espalier_cpu_linear, [&x.to_kind(Kind::Float), &self.weight, bias, &self.onward, &self.back]);
        out
    }

    /// [row, 1], with no gradient: the logarithm of the sum of each row's exponentiated outputs, which are never held.
    pub fn log_normalizers(&self, x: &Tensor, bias: &Tensor) -> Tensor {
        let [out] = call(espalier_cpu_log_normalizers, [x, bias, &self.onward]);
        out
    }

    /// Each node's state, from its input's share of the gates. Nodes come breadth first, and a root's parent is -1.
    pub fn forest_lstm(&self, inputs: &Tensor, parents: &Tensor) -> Tensor {
        let [states] = call(espalier_cpu_forest_lstm, [inputs, parents, &self.weight, &self.onward, &self.back]);
        states
    }
}

/// States and memories, with no gradient. Node i takes row `input_rows[i]` of `inputs`, and row `parents[i]` of
/// `recurrent` and `memories`.
pub fn cpu_lstm_cells(
    inputs: &Tensor,
    input_rows: &Tensor,
    recurrent: &Tensor,
    memories: &Tensor,
    parents: &Tensor,
) -> [Tensor; 2] {
    call(espalier_cpu_lstm_cells, [inputs, input_rows, recurrent, memories, parents])
}
