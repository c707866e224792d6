//! Devices, and what libtorch has but tch lacks.

mod device;
pub mod doctor;
mod graph;
mod hardware;
mod kernels;
mod memory;
mod precision;
mod shim;
mod trace;

use std::panic::{self, AssertUnwindSafe};

use anyhow::{Result, bail};
use tch::{Device, Tensor};

pub use graph::Graph;
pub use hardware::{Hardware, HardwareArguments};
pub use kernels::{Kernels, gelu};
pub use memory::{MicroBatch, if_memory_lasts};
pub use precision::{Precision, Work};
pub use shim::{
    AdamwStep, Panels, adamw_step, copy_each, cpu_attention, cpu_lstm_cells, cpu_stored_attention, free_gradients,
    gradient_norm, gradients, upload, zero_each,
};

pub use trace::Trace;

pub fn indices(values: impl IntoIterator<Item = usize>, device: Device) -> Tensor {
    upload(Tensor::from_slice(&values.into_iter().map(|value| value as i64).collect::<Vec<_>>()), device)
}

pub fn numbers(tensor: &Tensor) -> Vec<f32> {
    let mut numbers = vec![0.0; tensor.numel()];
    tensor.copy_data(&mut numbers, tensor.numel());
    numbers
}

/// tch panics when libtorch fails. That becomes an ordinary error.
pub fn catching_errors(work: impl FnOnce() -> Result<()>) -> Result<()> {
    let libtorch_message = |text: &str| Some(text.split_once("Torch(\"")?.1.split("\\n").next()?.to_owned());
    let default_hook = panic::take_hook();
    panic::set_hook(Box::new(move |panic| match panic.payload_as_str().and_then(libtorch_message) {
        Some(_) if panic.payload_as_str().is_some_and(memory::ran_out) => {}
        Some(message) => eprintln!("libtorch: {message}"),
        None => default_hook(panic),
    }));
    match panic::catch_unwind(AssertUnwindSafe(|| if_memory_lasts(work))) {
        Ok(Some(outcome)) => outcome,
        Ok(None) => bail!(memory::ADVICE),
        Err(_) => bail!("stopped by the failure above"),
    }
}
