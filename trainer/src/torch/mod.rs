//! Devices, and what libtorch has but tch lacks.

pub mod device;
pub mod distributed;
mod failures;
mod graph;
mod hardware;
mod kernels;
mod memory;
mod optional;
mod precision;
mod read_only;
mod shim;
#[cfg(all(test, target_os = "linux"))]
pub mod standin;
mod trace;
mod transfers;

pub use distributed::{GradientSum, Mpi, Nccl, ProcessGroup};
pub use failures::{catching_errors, failure_to_show};
pub use graph::{Graph, graph_members};
pub use hardware::{Hardware, HardwareRequest};
pub use kernels::{Kernels, gelu, paired_dots, rms_norm, swiglu};
pub use memory::{MicroBatchLimit, if_memory_lasts};
pub use optional::{GRAPHS, SIDE_STREAMS};
pub use precision::Work;
pub(crate) use read_only::ReadOnly;
pub use shim::{
    AdamwStep, HeadLayout, PackedWeights, adamw_step, copy_each, cpu_attention, cpu_lstm_cells, cpu_rotary,
    cpu_stored_attention,
    cuda::{self, GradientWatch},
    free_gradients, gradient_norm, gradients, put_rows, set_gradient, shrink_and_add, tune_process, written_attention,
    zero_each,
};
pub use trace::Trace;
pub use transfers::{Download, Downloads, indices, numbers, upload, uploading_aside};
