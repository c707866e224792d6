//! The command `doctor`: what a run would use here, and what to do about anything missing.

use anyhow::Result;
use espalier_cli::console;
use espalier_formats::run::Precision;
use espalier_libtorch::{Card, Driver, VERSION, nvidia_gpu_present};
use espalier_trainer::torch::{
    self, HardwareRequest, Kernels, Mpi, Nccl, Work, cuda,
    device::{libtorch_in_use, load_cuda, tried_gpu},
};
use tch::Device;

fn gpus() -> Vec<String> {
    if !nvidia_gpu_present() {
        return vec![
            "none. If there is an NVIDIA GPU, install its driver, or give the container access to it".to_owned(),
        ];
    }
    let describe = |index| match tried_gpu(index).map(|_| cuda::free_bytes(index)) {
        Ok(Some(free)) => format!("cuda:{index}, with {:.1} GB free", free as f64 / 1e9),
        Ok(None) => format!("cuda:{index}"),
        Err(reason) => format!("{reason:#}"),
    };
    load_cuda().map_or_else(|reason| vec![format!("unusable: {reason:#}")], |count| (0..count).map(describe).collect())
}

pub fn run(request: HardwareRequest) -> Result<()> {
    let (line, libtorch) = (
        |name: &str, value: &str| console::print(format!("{name:<12} {}", espalier_cli::wording::for_the_user(value))),
        libtorch_in_use()?,
    );
    line("libtorch", &format!("{VERSION} in {}", libtorch.root.display()))?;
    let cuda = match libtorch.has_cuda().then(torch::graph_members) {
        None => "not installed. For a GPU, run `make setup TORCH=cuda`".to_owned(),
        Some(Ok(_)) => {
            let build = libtorch.cuda_build().map(|build| format!(" as {build}")).unwrap_or_default();
            format!("installed{build}, with graphs")
        }
        Some(Err(reason)) => format!("incomplete: {reason:#}. Run `make setup TORCH=cuda`"),
    };
    line("CUDA", &cuda)?;
    if let Some(Driver { cuda, cards }) = Driver::find() {
        let card = |Card { name, capability }: &Card| format!("{name} of compute capability {capability}");
        line("driver", &format!("for CUDA {cuda}, with {}", Vec::from_iter(cards.iter().map(card)).join(", ")))?;
    }
    gpus().iter().try_for_each(|gpu| line("GPU", gpu))?;
    let hardware = request.choose(Work::TrainingTransformer)?;
    let rnng_precision = request.precision(Work::TrainingRnng, hardware.device);
    let is_fused = hardware.device == Device::Cpu && rnng_precision == Precision::F32;
    let for_rnng = if is_fused { Kernels::OneDnn } else { Kernels::fastest(hardware.device, rnng_precision) };
    line("device", &hardware.device_name())?;
    line("threads", &format!("{}, for one process", hardware.threads))?;
    line(
        "precision",
        &format!("{} for Transformers, {rnng_precision} for the RNNG, f32 for scores", hardware.precision),
    )?;
    line("products", &format!("{} for Transformers, {} for the RNNG", hardware.kernels.name(), for_rnng.name()))?;
    line("micro-batch", &format!("{} tokens", hardware.micro_batch_limit.tokens()))?;
    let verdict =
        |outcome: Result<()>, good: &str| outcome.map_or_else(|reason| format!("{reason:#}"), |()| good.to_owned());
    line("MPI", &format!("for several processes: {}", verdict(Mpi::load().map(std::mem::forget), "installed")))?;
    if let Device::Cuda(gpu) = hardware.device {
        line("NCCL", &format!("for several GPUs: {}", verdict(Nccl::try_out(gpu), "works on this one")))?;
    }
    Ok(())
}
