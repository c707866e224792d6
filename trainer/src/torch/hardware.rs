//! What a user asks to compute on, and what that comes to.

use std::{env, num::NonZeroUsize, thread};

use anyhow::{Result, ensure};
use espalier_formats::run::{DeviceChoice, Precision, ReducedPrecision};
use log::{info, warn};
use tch::Device;

use super::{Kernels, MicroBatchLimit, ProcessGroup, Work, device, shim};

/// `None` leaves the choice to `choose`.
#[derive(Clone, Copy, Default)]
pub struct HardwareRequest {
    pub device: DeviceChoice,
    pub precision: Precision,
    pub threads: Option<NonZeroUsize>,
    pub micro_batch_tokens: Option<NonZeroUsize>,
    pub group: ProcessGroup,
    /// Given where the user has asked for so many processes on this machine.
    pub local_processes: Option<NonZeroUsize>,
}

pub struct Hardware {
    pub group: ProcessGroup,
    pub device: Device,
    pub precision: Precision,
    pub kernels: Kernels,
    pub threads: usize,
    pub micro_batch_limit: MicroBatchLimit,
}

impl HardwareRequest {
    /// Must come before any other use of libtorch, which decides once whether it has CUDA.
    pub fn choose(&self, work: Work) -> Result<Hardware> {
        let (group, neighbours) = (self.group, self.group.neighbours()?);
        let (device, why) = device::chosen(self.device, neighbours.local_rank)?;
        // libtorch counts the machine's cores, even where a scheduler or a container grants fewer.
        let granted = thread::available_parallelism().map_or(1, usize::from);
        // Under MPI it counts one, unless it is told otherwise.
        let is_counted = group.size() == 1 || env::var_os("OMP_NUM_THREADS").is_some();
        let usual = if is_counted {
            (tch::get_num_threads() as usize).min(granted)
        } else {
            (granted / neighbours.on_these_cores).max(1)
        };
        let threads = self.threads.map_or(usual, usize::from);
        tch::set_num_threads(threads.try_into()?);
        let precision = self.precision(work, device);
        if let (Device::Cuda(_), Some(processes)) = (device, self.local_processes.map(usize::from)) {
            let gpus =
                if let DeviceChoice::Cuda(Some(_)) = self.device { 1 } else { tch::Cuda::device_count() as usize };
            ensure!(
                !work.trains() || processes <= gpus || group.size() > neighbours.on_this_machine,
                "each of the {processes} processes needs a GPU of its own, and they have {gpus}. Lower --nproc, or give --device cuda or cpu."
            );
        }
        let (kernels, micro_batch_limit) =
            (Kernels::fastest(device, precision), MicroBatchLimit::new(self.micro_batch_tokens, device));
        let hardware = Hardware { group, device, precision, kernels, threads, micro_batch_limit };
        hardware.allow_tf32(work.trains() && precision != Precision::F32);
        group.agree_on(
            "their hardware",
            format!("{} in {precision}", if device.is_cuda() { "a GPU" } else { "no GPU" }),
        )?;
        let others =
            if group.size() > 1 { format!(", in the first of {} processes", group.size()) } else { String::new() };
        info!("Using {} in {precision} with {threads} thread(s){others}{why}.", hardware.device_name());
        if kernels == Kernels::RoundedToBf16 {
            warn!("bf16 is slower than f32 here, where the hardware lacks it");
        } else if ![Precision::Auto, precision].contains(&self.precision) {
            let reason = match work {
                Work::Scoring | Work::Annotating => "scores are in f32 or bf16",
                Work::Probing => "attention is always measured in f32",
                Work::TrainingTransformer | Work::TrainingRnng => "it needs an NVIDIA GPU from Ampere on",
            };
            info!("--precision {} does not apply: {reason}.", self.precision);
        }
        Ok(hardware)
    }

    /// Known without the device, so that stored scores can be found without it.
    pub fn precision_of_scores(&self) -> Option<ReducedPrecision> {
        (self.precision == Precision::Bf16).then_some(ReducedPrecision::Bf16)
    }

    pub fn precision(&self, work: Work, device: Device) -> Precision {
        work.precision(self.precision, super::precision::Support::of(device))
    }
}

impl Hardware {
    pub fn device_name(&self) -> String {
        device::name(self.device)
    }

    /// All that decides how long the work takes.
    pub fn described(&self) -> String {
        espalier_formats::run::described_hardware(&self.device_name(), self.threads, self.group.size())
    }

    fn allow_tf32(&self, allowed: bool) {
        if let Device::Cuda(index) = self.device {
            shim::cuda::use_gpu(index, allowed);
        }
    }

    /// For the dev losses of training.
    pub fn without_tf32<T>(&self, work: impl FnOnce() -> T) -> T {
        self.allow_tf32(false);
        let result = work();
        self.allow_tf32(self.precision != Precision::F32);
        result
    }

    /// The most that libtorch has held on a GPU so far.
    pub fn peak_bytes(&self) -> Option<usize> {
        if let Device::Cuda(index) = self.device { shim::cuda::peak_bytes(index) } else { None }
    }
}
