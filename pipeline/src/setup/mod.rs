//! The command `setup`: which libtorch suits this machine, and what else an offline one needs.

mod cargo_install;

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Result, bail, ensure};
use clap::Args;
use espalier_cli::{console, values::choice};
use espalier_fetch::hub;
use espalier_io::files;
use espalier_libtorch::{CudaBuild, Driver, Flavour, Libtorch, VERSION, nvidia_gpu_present};
use log::{info, warn};

use crate::workflow::trainer;

const CARGO_ENTRY: &str = "env.LIBTORCH = ";

espalier_syntax::choice!(
    #[derive(Default)]
    Torch {
        #[default]
        Auto,
        Cpu,
        Cuda,
        Cu126,
        Cu128,
        Cu130
    }
);

impl Torch {
    fn named_build(self) -> Option<CudaBuild> {
        match self {
            Self::Auto | Self::Cpu | Self::Cuda => None,
            Self::Cu126 => Some(CudaBuild::Cu126),
            Self::Cu128 => Some(CudaBuild::Cu128),
            Self::Cu130 => Some(CudaBuild::Cu130),
        }
    }

    fn flavour(self) -> Result<Flavour> {
        if let Some(build) = self.named_build() {
            return Ok(Flavour::Cuda(build));
        } else if self == Self::Cpu {
            return Ok(Flavour::Cpu);
        }
        let Some(driver) = Driver::find() else {
            let cached = CudaBuild::ALL.map(Flavour::Cuda).into_iter().find(|&it| Libtorch::cached(it).is_some());
            if cached.is_some() || self == Self::Auto && !nvidia_gpu_present() {
                return Ok(cached.unwrap_or(Flavour::Cpu));
            }
            warn!(
                "no GPU answers here, so this gets the build for CUDA 13. If the GPUs' driver is older than 580, \
                 or they are V100s or older, give --torch cu126 (for make, TORCH=cu126)."
            );
            return Ok(Flavour::Cuda(CudaBuild::ON_PYPI));
        };
        match (driver.best_build(), driver.mismatch(CudaBuild::Cu126, 0).unwrap_or_default()) {
            (Some(build), _) => Ok(Flavour::Cuda(build)),
            (None, mismatch) if self == Self::Cuda => bail!("{mismatch}."),
            (None, mismatch) => {
                warn!("the GPU will not be used, since {mismatch}.");
                Ok(Flavour::Cpu)
            }
        }
    }
}

#[derive(Args, Default)]
pub struct TorchFlag {
    /// Which libtorch to get. `cuda` is the build that suits the driver and the cards, and `auto` is that where there is a GPU or one is cached
    #[arg(long, default_value = "auto", value_parser = choice::<Torch>())]
    torch: Torch,
}

#[derive(Args, Default)]
pub struct Arguments {
    #[command(flatten)]
    pub wanted: TorchFlag,
    /// Write libtorch's place into this cargo configuration file
    #[arg(long, value_name = "FILE")]
    pub cargo_config: Option<PathBuf>,
    /// Keep the libtorch that the cargo configuration names, if it is still there
    #[arg(long, requires = "cargo_config")]
    pub keep: bool,
    /// Also fetch this tokenizer into the hub's cache
    #[arg(long, value_name = "NAME")]
    pub tokenizer: Vec<String>,
}

/// The user's own libtorch, or else `kept`, or else the cached one, which it gets if need be.
pub fn libtorch(&TorchFlag { torch }: &TorchFlag, kept: Option<Libtorch>) -> Result<Libtorch> {
    let libtorch = match Libtorch::named()?.or(kept) {
        Some(libtorch) => libtorch,
        None => espalier_fetch::libtorch::cached(torch.flavour()?)?,
    };
    ensure!(
        torch != Torch::Cuda || libtorch.has_cuda(),
        "the libtorch in {} has no CUDA. Name another with LIBTORCH, or unset that.",
        libtorch.root.display()
    );
    if let Some(asked) = torch.named_build().filter(|&asked| libtorch.cuda_build() != Some(asked)) {
        bail!(
            "the libtorch in {} is not the {asked} build. Name another with LIBTORCH, or unset that.",
            libtorch.root.display()
        );
    }
    Ok(libtorch)
}

/// The PyTorch beside the wheel, unless another is asked for, a GPU would stay idle, or the trainer passes it over.
fn of_environment(wanted: &TorchFlag) -> Option<Libtorch> {
    let found = Libtorch::of_environment().filter(|_| wanted.torch == Torch::Auto)?;
    let is_passed_over = trainer::its_libtorch().is_ok_and(|used| used.as_ref() != Some(&found.root));
    (!is_passed_over && (found.has_cuda() || !nvidia_gpu_present())).then_some(found)
}

pub fn run(arguments: &Arguments) -> Result<()> {
    let configured = arguments.cargo_config.as_deref().and_then(configured);
    let kept = configured.as_deref().filter(|_| arguments.keep).and_then(|root| Libtorch::at(root).ok());
    let libtorch = libtorch(&arguments.wanted, kept.or_else(|| of_environment(&arguments.wanted)))?;
    let changed = configured.as_ref() != Some(&libtorch.root);
    if let Some(config) = arguments.cargo_config.as_deref().filter(|_| changed) {
        // A JSON string is a TOML string too.
        files::write(config, format!("{CARGO_ENTRY}{}\n", serde_json::to_string(&libtorch.root)?))?;
    }
    for name in &arguments.tokenizer {
        hub::tokenizer(name)?;
    }
    if changed || !arguments.keep {
        let cuda = libtorch.cuda_build().map(|build| format!(" {}", build.cuda())).unwrap_or_default();
        info!("Using libtorch {VERSION}, {} CUDA{cuda}:", if libtorch.has_cuda() { "with" } else { "without" });
        console::print(libtorch.root.display())?;
    }
    if let Some(command) = cargo_install::trainer_command(&libtorch.root) {
        info!("Now install the trainer, which needs a C++17 compiler:\n\n    {command}\n");
    }
    Ok(())
}

fn configured(config: &Path) -> Option<PathBuf> {
    serde_json::from_str(fs::read_to_string(config).ok()?.strip_prefix(CARGO_ENTRY)?).ok()
}
