//! Choosing the device, and saying why.

use std::{mem::ManuallyDrop, str::FromStr};

use anyhow::{Context, Result, anyhow, ensure};
use espalier_libtorch::{Libtorch, nvidia_gpu_present};
use libloading::Library;
use tch::{Cuda, Device, Kind, TchError, Tensor};

#[derive(Clone, Copy)]
pub enum Choice {
    Auto,
    AnyGpu,
    Named(Device),
}

impl FromStr for Choice {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        Ok(Self::Named(match text {
            "auto" => return Ok(Self::Auto),
            "cpu" => Device::Cpu,
            "cuda" => return Ok(Self::AnyGpu),
            "mps" => Device::Mps,
            _ => Device::Cuda(
                text.strip_prefix("cuda:")
                    .and_then(|n| n.parse().ok())
                    .ok_or("choose auto, cpu, cuda, cuda:N or mps")?,
            ),
        }))
    }
}

impl Choice {
    /// Also gives what to say about the choice. The processes of a machine take its GPUs in turn.
    pub fn device(self, local_rank: usize) -> Result<(Device, String)> {
        Ok(match self {
            Self::AnyGpu => (tried_gpu(local_rank % load_cuda().context("cannot use --device cuda")?)?, String::new()),
            Self::Named(Device::Cuda(index)) => {
                let count = load_cuda().context("cannot use --device cuda")?;
                ensure!(index < count, "there is no cuda:{index}. The last GPU here is cuda:{}.", count - 1);
                (tried_gpu(index)?, String::new())
            }
            Self::Named(device) => {
                ensure!(
                    device != Device::Mps || tch::utils::has_mps(),
                    "cannot use --device mps: it needs Apple silicon"
                );
                (device, String::new())
            }
            Self::Auto if !nvidia_gpu_present() => (Device::Cpu, ": there is no NVIDIA GPU".to_owned()),
            Self::Auto => match load_cuda().and_then(|count| {
                let tried = |later| tried_gpu((local_rank + later) % count);
                (1..count).fold(tried(0), |found, later| found.or_else(|_| tried(later)))
            }) {
                Ok(device) => (device, String::new()),
                Err(reason) => (Device::Cpu, format!(", although there is an NVIDIA GPU: {reason:#}")),
            },
        })
    }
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
    trial.map(|_| Device::Cuda(index)).map_err(|error| anyhow!("cuda:{index} cannot compute ({})", cause(error)))
}

/// The launcher names it, and tests start without the launcher.
pub fn libtorch_in_use() -> Result<Libtorch> {
    Libtorch::at(std::env::var_os("LIBTORCH").unwrap_or(env!("ESPALIER_BUILT_WITH").into()).as_ref())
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
    ensure!(
        count > 0,
        "CUDA sees no GPU; check CUDA_VISIBLE_DEVICES, and that `nvidia-smi` shows a driver for this libtorch's CUDA"
    );
    Ok(count)
}

/// The major number of a GPU's compute capability, which libtorch tells only through CUDA's headers.
pub fn generation(index: usize) -> Option<i32> {
    const MAJOR: i32 = 75;
    let (mut device, mut major) = (0, 0);
    // SAFETY: these are the driver's documented signatures, and libtorch has loaded and initialised it.
    unsafe {
        let driver = Library::new("libcuda.so.1").ok()?;
        let get = driver.get::<extern "C" fn(&mut i32, i32) -> i32>(b"cuDeviceGet").ok()?;
        let attribute = driver.get::<extern "C" fn(&mut i32, i32, i32) -> i32>(b"cuDeviceGetAttribute").ok()?;
        (get(&mut device, index as i32) == 0 && attribute(&mut major, MAJOR, device) == 0).then_some(major)
    }
}
