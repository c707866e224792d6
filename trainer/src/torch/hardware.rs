//! The flags that say what to compute on, and what they come to.

use std::{env, num::NonZeroUsize, thread};

use anyhow::{Result, ensure};
use clap::Args;
use espalier_corpus::run::ReducedPrecision;
use tch::Device;

use super::{
    Kernels, MicroBatch, Precision, Work,
    device::{self, Choice},
    shim,
};
use crate::team;

#[derive(Args)]
#[command(next_help_heading = "Hardware")]
pub struct HardwareArguments {
    /// auto, cpu, cuda, cuda:N or mps
    #[arg(long, default_value = "auto")]
    device: Choice,
    /// Of matrix products. Scores are in f32 unless this is bf16. Weights, softmaxes and losses always are
    #[arg(long, default_value = "auto")]
    precision: Precision,
    /// Processes to start on this machine, by MPI [default: those that mpirun or srun started, else 1]
    #[arg(long, value_name = "N")]
    pub nproc: Option<NonZeroUsize>,
    /// Each process's threads on the CPU [default: one for each core that it may use, shared out among processes]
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
        let neighbours = team::neighbours()?;
        let (device, why) = self.device.device(neighbours.local_rank)?;
        // libtorch counts the machine's cores, even where a scheduler or a container grants fewer.
        let granted = thread::available_parallelism().map_or(1, usize::from);
        // Under MPI it counts one, unless it is told otherwise.
        let is_counted = team::size() == 1 || env::var_os("OMP_NUM_THREADS").is_some();
        let usual = if is_counted {
            (tch::get_num_threads() as usize).min(granted)
        } else {
            (granted / neighbours.on_these_cores).max(1)
        };
        let threads = self.threads.map_or(usual, usize::from);
        tch::set_num_threads(threads.try_into()?);
        shim::keep_freed_memory();
        shim::flush_denormals();
        let precision = self.precision(work, device);
        if let (Device::Cuda(_), Some(processes)) = (device, self.nproc.map(usize::from)) {
            let gpus = if let Choice::Named(_) = self.device { 1 } else { tch::Cuda::device_count() as usize };
            ensure!(
                !work.trains() || processes <= gpus || team::size() > neighbours.on_this_machine,
                "each of the {processes} processes needs a GPU of its own, and they have {gpus}. Lower --nproc, or give --device cuda or cpu."
            );
        }
        let (kernels, micro_batch) =
            (Kernels::fastest(device, precision), MicroBatch::new(self.micro_batch_tokens, device));
        let hardware = Hardware { device, precision, kernels, threads, micro_batch };
        hardware.allow_tf32(work.trains() && precision != Precision::F32);
        team::agree_on(
            "their hardware",
            format!("{} in {precision}", if device.is_cuda() { "a GPU" } else { "no GPU" }),
        )?;
        let others =
            if team::size() > 1 { format!(", in the first of {} processes", team::size()) } else { String::new() };
        team::say(format!("Using {} in {precision} with {threads} thread(s){others}{why}.", hardware.device_name()));
        if kernels == Kernels::RoundedToBf16 {
            team::say("warning: bf16 is slower than f32 here, where the hardware lacks it");
        } else if ![Precision::Auto, precision].contains(&self.precision) {
            let reason = match work {
                Work::Scoring => "scores are in f32 or bf16",
                Work::Probing => "attention is always measured in f32",
                Work::TrainingTransformer | Work::TrainingRnng => "it needs an NVIDIA GPU from Ampere on",
            };
            team::say(format!("--precision {} does not apply: {reason}.", self.precision));
        }
        Ok(hardware)
    }

    /// Known without the device, so that stored scores can be found without it.
    pub fn precision_of_scores(&self) -> Option<ReducedPrecision> {
        (self.precision == Precision::Bf16).then_some(ReducedPrecision::Bf16)
    }

    pub(super) fn precision(&self, work: Work, device: Device) -> Precision {
        self.precision.chosen(work, super::precision::Support::of(device))
    }
}

impl Hardware {
    pub fn device_name(&self) -> String {
        device::name(self.device)
    }

    /// All that decides how long the work takes.
    pub fn described(&self) -> String {
        let processes =
            if team::size() > 1 { format!(" in each of {} processes", team::size()) } else { String::new() };
        format!("{}, {} thread(s){processes}", self.device_name(), self.threads)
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
