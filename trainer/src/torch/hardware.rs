//! The flags that say what to compute on, and what they come to.

use std::{num::NonZeroUsize, thread};

use anyhow::Result;
use clap::Args;
use tch::Device;

use super::{
    Kernels, MicroBatch, Precision, Work,
    device::{self, Choice},
    shim,
};

#[derive(Args)]
#[command(next_help_heading = "Hardware")]
pub struct HardwareArguments {
    /// auto, cpu, cuda, cuda:N or mps
    #[arg(long, default_value = "auto")]
    device: Choice,
    /// Of matrix products in training. Weights, softmaxes, losses and all scores are in f32
    #[arg(long, default_value = "auto")]
    precision: Precision,
    /// Threads on the CPU [default: one for each core that this process may use]
    #[arg(long, value_name = "N")]
    threads: Option<NonZeroUsize>,
    /// The most tokens in one pass. Larger batches are split, with the same result [default: 2048, or what fits the GPU]
    #[arg(long, value_name = "N")]
    micro_batch_tokens: Option<NonZeroUsize>,
}

pub struct Hardware {
    pub device: Device,
    pub precision: Precision,
    pub kernels: Kernels,
    pub threads: usize,
    pub micro_batch: MicroBatch,
}

impl HardwareArguments {
    /// Must come before any other use of libtorch, which decides once whether it has CUDA.
    pub fn choose(&self, work: Work) -> Result<Hardware> {
        let (device, why) = self.device.device()?;
        // libtorch counts the machine's cores, even where a scheduler or a container grants fewer.
        let granted = thread::available_parallelism().map_or(1, usize::from);
        let threads = self.threads.map_or((tch::get_num_threads() as usize).min(granted), usize::from);
        tch::set_num_threads(threads.try_into()?);
        shim::keep_freed_memory();
        shim::flush_denormals();
        let precision = self.precision(work, device);
        if let Device::Cuda(index) = device {
            shim::use_cuda(index, precision != Precision::F32);
        }
        let (kernels, micro_batch) =
            (Kernels::fastest(device, precision), MicroBatch::new(self.micro_batch_tokens, device));
        let hardware = Hardware { device, precision, kernels, threads, micro_batch };
        eprintln!("Using {} in {precision} with {threads} thread(s){why}.", hardware.device_name());
        if kernels == Kernels::RoundedToBf16 {
            eprintln!("warning: bf16 is slower than f32 here, where the hardware lacks it");
        } else if ![Precision::Auto, precision].contains(&self.precision) {
            let reason = if work == Work::Scoring {
                "scores are always in f32"
            } else {
                "it needs an NVIDIA GPU from Ampere on"
            };
            eprintln!("--precision {} does not apply: {reason}.", self.precision);
        }
        Ok(hardware)
    }

    pub(super) fn precision(&self, work: Work, device: Device) -> Precision {
        self.precision.chosen(work, super::precision::Support::of(device))
    }
}

impl Hardware {
    pub fn device_name(&self) -> String {
        device::name(self.device)
    }

    /// The most that libtorch has held on a GPU so far.
    pub fn peak_bytes(&self) -> Option<usize> {
        if let Device::Cuda(index) = self.device { shim::peak_cuda_bytes(index) } else { None }
    }
}
