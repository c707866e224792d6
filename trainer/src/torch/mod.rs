//! Devices, and what libtorch has but tch lacks. All unsafe code is here.

mod device;
pub mod doctor;
mod kernels;
mod shim;

use std::panic::{self, AssertUnwindSafe};

use anyhow::{Result, anyhow};
use tch::{Device, Tensor};

pub use device::{Hardware, HardwareArguments};
pub use kernels::{Kernels, TokenLosses};
pub use shim::{AdamwStep, Panels, adamw_step, clear_gradients, cpu_attention, cpu_lstm_cells, gradient_norm, upload};

pub fn indices(values: impl IntoIterator<Item = usize>, device: Device) -> Tensor {
    upload(Tensor::from_slice(&values.into_iter().map(|value| value as i64).collect::<Vec<_>>()), device)
}

/// tch panics when libtorch fails, as it does when memory runs out. That becomes an ordinary error.
pub fn catching_errors(work: impl FnOnce() -> Result<()>) -> Result<()> {
    let libtorch_message = |text: &str| Some(text.split_once("Torch(\"")?.1.split("\\n").next()?.to_owned());
    let default_hook = panic::take_hook();
    panic::set_hook(Box::new(move |panic| match panic.payload_as_str().and_then(libtorch_message) {
        Some(message) => eprintln!("libtorch: {message}"),
        None => default_hook(panic),
    }));
    let stopped = |_| Err(anyhow!("stopped by the failure above. If memory ran out, lower --micro-batch-tokens."));
    panic::catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(stopped)
}
