//! Devices, and what libtorch has but tch lacks.

mod device;
pub mod doctor;
mod failures;
mod graph;
mod hardware;
mod kernels;
mod memory;
mod optional;
mod precision;
mod shim;
#[cfg(all(test, target_os = "linux"))]
pub mod standin;
mod trace;
mod transfers;

pub use failures::catching_errors;
pub use graph::Graph;
pub use hardware::{Hardware, HardwareArguments};
pub use kernels::{Kernels, gelu};
pub use memory::{MicroBatch, if_memory_lasts};
pub use optional::{GRAPHS, SIDE_STREAMS};
pub use precision::{Precision, Work};
pub use shim::{
    AdamwStep, Panels, adamw_step, copy_each, cpu_attention, cpu_lstm_cells, cpu_stored_attention, cuda,
    cuda::GradientWatch, free_gradients, gradient_norm, gradients, set_gradient, written_attention, zero_each,
};
pub use trace::Trace;
pub use transfers::{Download, Downloads, indices, numbers, upload, uploading_aside};
