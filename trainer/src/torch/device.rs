//! Choosing the device, and saying why.

use std::{fmt, num::NonZeroUsize, str::FromStr, thread};

use anyhow::{Context, Result, anyhow, ensure};
use clap::{Args, ValueEnum};
use espalier_libtorch::{Libtorch, nvidia_gpu_present};
use tch::{Cuda, Device, Kind, TchError, Tensor};

use super::shim;

#[derive(Clone, Copy)]
enum Choice {
    Auto,
    Named(Device),
}

impl FromStr for Choice {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        Ok(Self::Named(match text {
            "auto" => return Ok(Self::Auto),
            "cpu" => Device::Cpu,
            "cuda" => Device::Cuda(0),
            "mps" => Device::Mps,
            _ => Device::Cuda(
                text.strip_prefix("cuda:")
                    .and_then(|n| n.parse().ok())
                    .ok_or("choose auto, cpu, cuda, cuda:N or mps")?,
            ),
        }))
    }
}

#[derive(Clone, Copy, ValueEnum)]
enum Precision {
    Auto,
    F32,
}

#[derive(Args)]
#[command(next_help_heading = "Hardware")]
pub struct HardwareArguments {
    /// auto, cpu, cuda, cuda:N or mps
    #[arg(long, default_value = "auto")]
    device: Choice,
    /// The arithmetic's precision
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
    pub precision: &'static str,
    pub threads: usize,
    pub micro_batch_tokens: usize,
}

impl HardwareArguments {
    /// Must come before any other use of libtorch, which decides once whether it has CUDA.
    pub fn choose(&self) -> Result<Hardware> {
        let (device, why) = match self.device {
            Choice::Named(Device::Cuda(index)) => {
                let count = load_cuda().context("cannot use --device cuda")?;
                ensure!(index < count, "there is no cuda:{index}. The last GPU here is cuda:{}.", count - 1);
                (tried_gpu(index)?, String::new())
            }
            Choice::Named(device) => {
                ensure!(
                    device != Device::Mps || tch::utils::has_mps(),
                    "cannot use --device mps: it needs Apple silicon"
                );
                (device, String::new())
            }
            Choice::Auto if !nvidia_gpu_present() => (Device::Cpu, ": there is no NVIDIA GPU".to_owned()),
            Choice::Auto => match load_cuda()
                .and_then(|count| (1..count).fold(tried_gpu(0), |found, index| found.or_else(|_| tried_gpu(index))))
            {
                Ok(device) => (device, String::new()),
                Err(reason) => (Device::Cpu, format!(", although there is an NVIDIA GPU: {reason:#}")),
            },
        };
        // libtorch counts the machine's cores, even where a scheduler or a container grants fewer.
        let granted = thread::available_parallelism().map_or(1, usize::from);
        let threads = self.threads.map_or((tch::get_num_threads() as usize).min(granted), usize::from);
        tch::set_num_threads(threads.try_into()?);
        shim::keep_freed_memory();
        shim::flush_denormals();
        let precision = match self.precision {
            Precision::Auto | Precision::F32 => "f32",
        };
        let micro_batch_tokens = self.micro_batch_tokens.map_or_else(|| tokens_that_fit(device), usize::from);
        let hardware = Hardware { device, precision, threads, micro_batch_tokens };
        eprintln!("Using {hardware} in {precision} with {threads} thread(s){why}.");
        Ok(hardware)
    }
}

impl fmt::Display for Hardware {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.device {
            Device::Cuda(index) => write!(f, "cuda:{index}"),
            other => f.write_str(&format!("{other:?}").to_lowercase()),
        }
    }
}

/// CUDA also counts a GPU that is too old for its kernels, or that another process holds.
pub(super) fn tried_gpu(index: usize) -> Result<Device> {
    let trial =
        Tensor::f_ones([2], (Kind::Float, Device::Cuda(index))).and_then(|ones| ones.f_sum(None)?.f_double_value(&[]));
    let cause = |error: TchError| error.to_string().lines().next().unwrap_or_default().to_owned();
    trial.map(|_| Device::Cuda(index)).map_err(|error| anyhow!("cuda:{index} cannot compute ({})", cause(error)))
}

/// Reckoned for `base`: its weights, gradients and moments, and then activations and logits for each token.
fn tokens_that_fit(device: Device) -> usize {
    const FIXED_BYTES: usize = 3 << 30;
    const BYTES_FOR_A_TOKEN: usize = 2 << 20;
    let free = if let Device::Cuda(index) = device { shim::free_cuda_bytes(index) } else { None };
    free.map_or(2048, |free| (free.saturating_sub(FIXED_BYTES) / BYTES_FOR_A_TOKEN).clamp(512, 16384))
}

/// The launcher names it, and tests start without the launcher.
pub(super) fn libtorch_in_use() -> Result<Libtorch> {
    Libtorch::at(std::env::var_os("LIBTORCH").unwrap_or(env!("ESPALIER_BUILT_WITH").into()).as_ref())
}

/// Returns the number of GPUs. The linker drops `libtorch_cuda`, which lets one binary serve machines without it.
pub(super) fn load_cuda() -> Result<usize> {
    let libtorch = libtorch_in_use()?;
    ensure!(
        libtorch.has_cuda(),
        "the libtorch in {} has no CUDA; run `make setup TORCH=cuda`",
        libtorch.root.display()
    );
    // SAFETY: this is libtorch's own library, whose initialisers only register kernels. It is never unloaded.
    let library = unsafe { libloading::Library::new(libtorch.library("torch_cuda")) };
    std::mem::forget(library.map_err(|error| anyhow!("libtorch's CUDA library does not load: {error}"))?);
    let count = Cuda::device_count() as usize;
    ensure!(
        count > 0,
        "CUDA sees no GPU; check CUDA_VISIBLE_DEVICES, and that `nvidia-smi` shows a driver for this libtorch's CUDA"
    );
    Ok(count)
}
