//! Choosing the device, and saying why.

use std::{env, mem::ManuallyDrop};

use anyhow::{Context, Result, anyhow, bail, ensure};
use espalier_formats::run::DeviceChoice;
use espalier_libtorch::{Driver, Libtorch, nvidia_gpu_present};
use libloading::Library;
use tch::{Cuda, Device, Kind, TchError, Tensor};

/// Also gives what to say about the choice.
pub fn chosen(choice: DeviceChoice, local_rank: usize) -> Result<(Device, String)> {
    Ok(match choice {
        DeviceChoice::Cpu => (Device::Cpu, String::new()),
        DeviceChoice::Mps if tch::utils::has_mps() => (Device::Mps, String::new()),
        DeviceChoice::Mps => bail!("cannot use --device mps: it needs Apple silicon"),
        DeviceChoice::Cuda(index) => {
            let count = load_cuda().context("cannot use --device cuda")?;
            let index = index.unwrap_or(local_rank % count);
            ensure!(index < count, "there is no cuda:{index}. The last GPU here is cuda:{}.", count - 1);
            (tried_gpu(index)?, String::new())
        }
        DeviceChoice::Auto if !nvidia_gpu_present() && !slurm_gave_gpus() => {
            (Device::Cpu, ": there is no NVIDIA GPU".to_owned())
        }
        DeviceChoice::Auto => match load_cuda().and_then(|count| {
            let tried = |later| tried_gpu((local_rank + later) % count);
            (1..count).fold(tried(0), |found, later| found.or_else(|_| tried(later)))
        }) {
            Ok(device) => (device, String::new()),
            Err(reason) if slurm_gave_gpus() => bail!(
                "Slurm has given this job GPUs, and they cannot be used: {reason:#}. \
                 To hold them and compute on the CPU, give --device cpu (for make, DEVICE=cpu)."
            ),
            Err(reason) => (Device::Cpu, format!(", although there is an NVIDIA GPU: {reason:#}")),
        },
    })
}

/// Of a step that srun started, or else of a batch job.
fn slurm_gave_gpus() -> bool {
    let is_listed = |name| env::var_os(name).is_some_and(|ids| !ids.is_empty());
    let is_counted =
        env::var("SLURM_GPUS_ON_NODE").is_ok_and(|count| count.parse().is_ok_and(|count: usize| count > 0));
    is_listed("SLURM_STEP_GPUS") || is_listed("SLURM_JOB_GPUS") || is_counted
}

/// Why this libtorch cannot use the card, where the driver's version or the card's generation tells.
fn mismatch(index: usize) -> Option<String> {
    Driver::find()?.mismatch(libtorch_in_use().ok()?.cuda_build()?, index)
}

pub fn name(device: Device) -> String {
    match device {
        Device::Cuda(index) => format!("cuda:{index}"),
        other => format!("{other:?}").to_lowercase(),
    }
}

/// CUDA also counts a GPU that is too old for its kernels, or that another process holds.
pub fn tried_gpu(index: usize) -> Result<Device> {
    let trial =
        Tensor::f_ones([2], (Kind::Float, Device::Cuda(index))).and_then(|ones| ones.f_sum(None)?.f_double_value(&[]));
    let cause = |error: TchError| error.to_string().lines().next().unwrap_or_default().to_owned();
    let failure = |error| anyhow!("cuda:{index} cannot compute: {}", mismatch(index).unwrap_or_else(|| cause(error)));
    trial.map(|_| Device::Cuda(index)).map_err(failure)
}

/// The launcher names it, and tests start without the launcher.
pub fn libtorch_in_use() -> Result<Libtorch> {
    Libtorch::at(env::var_os("LIBTORCH").unwrap_or(env!("ESPALIER_BUILT_WITH").into()).as_ref())
}

/// The linker drops `libtorch_cuda`, which lets one binary serve machines without it.
pub fn cuda_library() -> Result<ManuallyDrop<Library>> {
    let libtorch = libtorch_in_use()?;
    ensure!(
        libtorch.has_cuda(),
        "the libtorch in {} has no CUDA; run `make setup TORCH=cuda`",
        libtorch.root.display()
    );
    // SAFETY: this is libtorch's own library, whose initialisers only register kernels. It is never unloaded.
    let library = unsafe { Library::new(libtorch.library("torch_cuda")) };
    library.map(ManuallyDrop::new).map_err(|error| anyhow!("libtorch's CUDA library does not load: {error}"))
}

/// Returns the number of GPUs.
pub fn load_cuda() -> Result<usize> {
    cuda_library()?;
    let count = Cuda::device_count() as usize;
    let unexplained = "CUDA sees no GPU; check CUDA_VISIBLE_DEVICES, and that `nvidia-smi` shows one";
    ensure!(count > 0, mismatch(0).unwrap_or(unexplained.to_owned()));
    Ok(count)
}
