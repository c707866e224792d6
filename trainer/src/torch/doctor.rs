//! The command `doctor`: what a run would use here, and what to do about anything missing.

use anyhow::Result;
use espalier_corpus::files;
use espalier_libtorch::{VERSION, nvidia_gpu_present};

use super::{
    HardwareArguments, Kernels,
    device::{libtorch_in_use, load_cuda, tried_gpu},
    shim,
};

fn gpus() -> Vec<String> {
    if !nvidia_gpu_present() {
        return vec![
            "none. If there is an NVIDIA GPU, install its driver, or give the container access to it".to_owned(),
        ];
    }
    let describe = |index| match tried_gpu(index).map(|_| shim::free_cuda_bytes(index)) {
        Ok(Some(free)) => format!("cuda:{index}, with {:.1} GB free", free as f64 / 1e9),
        Ok(None) => format!("cuda:{index}"),
        Err(reason) => format!("{reason:#}"),
    };
    load_cuda().map_or_else(|reason| vec![format!("unusable: {reason:#}")], |count| (0..count).map(describe).collect())
}

pub fn run(arguments: &HardwareArguments) -> Result<()> {
    let (line, libtorch) = (|name: &str, value: &str| files::print(format!("{name:<12} {value}")), libtorch_in_use()?);
    line("libtorch", &format!("{VERSION} in {}", libtorch.root.display()))?;
    line(
        "CUDA",
        if libtorch.has_cuda() { "installed" } else { "not installed. For a GPU, run `make setup TORCH=cuda`" },
    )?;
    gpus().iter().try_for_each(|gpu| line("GPU", gpu))?;
    let hardware = arguments.choose()?;
    let for_rnng = if hardware.device == tch::Device::Cpu { Kernels::OneDnn } else { Kernels::Default };
    line("device", &hardware.to_string())?;
    line("threads", &hardware.threads.to_string())?;
    line("precision", hardware.precision)?;
    line(
        "products",
        &format!("{} for Transformers, {} for the RNNG", Kernels::fastest_on(hardware.device).name(), for_rnng.name()),
    )?;
    line("micro-batch", &format!("{} tokens", hardware.micro_batch_tokens))
}
