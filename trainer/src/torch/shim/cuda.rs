//! Safe calls into `cuda.cpp` and `cuda_lstm.cpp`.

use std::{ffi::c_void, ptr};

use anyhow::Result;
use tch::Tensor;

use super::{Borrowed, Failure, Owned, borrowed, call, check, outcome};

pub enum CapturedGraph {}

/// The nodes of one depth in a forest.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Level {
    pub nodes: i64,
    /// Whether its node i continues node i of the level above, so that nothing need be gathered.
    pub is_aligned: bool,
}

unsafe extern "C" {
    safe fn espalier_use_cuda(gpu: i32, tf32: bool) -> Failure;
    safe fn espalier_free_cuda_bytes(gpu: i32, out: &mut usize) -> Failure;
    safe fn espalier_peak_cuda_bytes(gpu: i32, out: &mut usize) -> Failure;
    fn espalier_pinned(tensor: Borrowed, gpu: i32, out: *mut Owned) -> Failure;
    fn espalier_upload(tensor: Borrowed, gpu: i32, out: *mut Owned) -> Failure;
    safe fn espalier_enter_upload_stream(gpu: i32) -> Failure;
    safe fn espalier_leave_upload_stream(gpu: i32) -> Failure;
    safe fn espalier_fork_sum_stream(gpu: i32, handle: &mut usize) -> Failure;
    safe fn espalier_join_sum_stream(gpu: i32) -> Failure;
    fn espalier_watch_gradients(
        parameters: *const Borrowed,
        count: usize,
        listener: Option<extern "C" fn(*const c_void, usize)>,
        context: *const c_void,
    ) -> Failure;
    pub(crate) fn espalier_begin_capture(
        members: &'static [usize; 6],
        gpu: i32,
        beside: *const CapturedGraph,
        out: &mut *mut CapturedGraph,
    ) -> Failure;
    pub(crate) fn espalier_end_capture(graph: *mut CapturedGraph) -> Failure;
    pub(crate) fn espalier_replay(graph: *mut CapturedGraph) -> Failure;
    pub(crate) fn espalier_free_graph(graph: *mut CapturedGraph);
    fn espalier_cuda_forest_lstm(
        tensors: *const [Borrowed; 3],
        levels: *const Level,
        count: usize,
        out: *mut Owned,
    ) -> Failure;
    fn espalier_cuda_lstm_cells(tensors: *const [Borrowed; 3], out: *mut [Owned; 2]) -> Failure;
}

// SAFETY, for all calls below: as in the parent module.

/// Makes this GPU the thread's own. `tf32` lets products in f32 round their operands to ten bits.
pub fn use_gpu(gpu: usize, tf32: bool) {
    check(espalier_use_cuda(gpu as i32, tf32));
}

pub fn free_bytes(gpu: usize) -> Option<usize> {
    let mut bytes = 0;
    espalier_free_cuda_bytes(gpu as i32, &mut bytes).is_null().then_some(bytes)
}

pub fn peak_bytes(gpu: usize) -> Option<usize> {
    let mut bytes = 0;
    espalier_peak_cuda_bytes(gpu as i32, &mut bytes).is_null().then_some(bytes)
}

pub fn pinned(tensor: &Tensor, gpu: usize) -> Result<Tensor> {
    let mut out = ptr::null_mut();
    unsafe { outcome(espalier_pinned(tensor.as_ptr(), gpu as i32, &mut out)).map(|()| Tensor::from_ptr(out)) }
}

pub fn upload(tensor: &Tensor, gpu: usize) -> Tensor {
    let mut out = ptr::null_mut();
    unsafe {
        check(espalier_upload(tensor.as_ptr(), gpu as i32, &mut out));
        Tensor::from_ptr(out)
    }
}

pub fn enter_upload_stream(gpu: usize) -> Result<()> {
    outcome(espalier_enter_upload_stream(gpu as i32))
}

/// It waits for the uploads.
pub fn leave_upload_stream(gpu: usize) {
    check(espalier_leave_upload_stream(gpu as i32));
}

/// Gives CUDA's handle of the stream for sums, which goes on once all that has been launched so far is done.
pub fn fork_sum_stream(gpu: usize) -> Result<usize> {
    let mut handle = 0;
    outcome(espalier_fork_sum_stream(gpu as i32, &mut handle)).map(|()| handle)
}

/// Later kernels wait for the sums. The host does not.
pub fn join_sum_stream(gpu: usize) {
    check(espalier_join_sum_stream(gpu as i32));
}

/// While it lives, each backward pass tells the listener the index of every parameter whose gradient it has finished.
pub struct GradientWatch<F> {
    parameters: Vec<Tensor>,
    _listener: Box<F>,
}

impl<F: Fn(usize) + Sync> GradientWatch<F> {
    /// The listener runs on autograd's thread, and must not panic.
    pub fn new(parameters: Vec<Tensor>, listener: F) -> Self {
        extern "C" fn tell<F: Fn(usize)>(listener: *const c_void, parameter: usize) {
            // SAFETY: the watch owns the listener, and takes the hooks away before it drops it.
            unsafe { (*listener.cast::<F>())(parameter) }
        }
        let (listener, tensors) = (Box::new(listener), borrowed(&parameters));
        let context = ptr::from_ref::<F>(&listener).cast();
        check(unsafe { espalier_watch_gradients(tensors.as_ptr(), tensors.len(), Some(tell::<F>), context) });
        Self { parameters, _listener: listener }
    }
}

impl<F> Drop for GradientWatch<F> {
    fn drop(&mut self) {
        let tensors = borrowed(&self.parameters);
        unsafe { espalier_watch_gradients(tensors.as_ptr(), tensors.len(), None, ptr::null()) };
    }
}

/// The states [node, LSTM, width] of several LSTMs over one forest. `inputs` is [node, LSTM, 4 * width], the recurrent
/// `weights` are [LSTM, 4 * width, width], and `parents` count from the first node of their level.
pub fn forest_lstm(inputs: &Tensor, weights: &Tensor, parents: &Tensor, levels: &[Level]) -> Tensor {
    let (tensors, mut out) = ([inputs, weights, parents].map(Tensor::as_ptr), ptr::null_mut());
    unsafe {
        check(espalier_cuda_forest_lstm(&tensors, levels.as_ptr(), levels.len(), &mut out));
        Tensor::from_ptr(out)
    }
}

/// States and memories, from the input's and the earlier state's shares of the gates, and the earlier memories.
pub fn lstm_cells(inputs: &Tensor, recurrent: &Tensor, memories: &Tensor) -> [Tensor; 2] {
    call(espalier_cuda_lstm_cells, [inputs, recurrent, memories])
}
