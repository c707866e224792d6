//! Getting libtorch out of PyTorch's wheel, and what else an offline machine needs.

mod cargo_install;

use std::{
    env, fs, io,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result, bail, ensure};
use clap::{Args, ValueEnum};
use espalier_corpus::{
    files::{self, StagedFolder},
    tokenize::Tokenizer,
};
use espalier_libtorch::{CudaBuild, Driver, Flavour, Libtorch, VERSION, nvidia_gpu_present};

/// The wheel's CPU library links to these two, though it never calls them.
const CUDA_RUNTIME: [&str; 2] = ["nvidia-cuda-runtime==13.0.*", "nvidia-cuda-cupti==13.0.*"];
const UNUSED_ON_A_CPU: [&str; 5] = ["torch_cuda", "torch_cuda_linalg", "c10_cuda", "torch_nvshmem", "torch_python"];
const PYTORCH_INDEX: &str = "https://download.pytorch.org/whl";
const CARGO_ENTRY: &str = "env.LIBTORCH = ";

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Torch {
    Auto,
    Cpu,
    Cuda,
    Cu126,
    Cu128,
    Cu130,
}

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
            files::note(
                "warning: no GPU answers here, so this gets the build for CUDA 13. If the GPUs' driver is older than 580, \
                 or they are V100s or older, give --torch cu126 (for make, TORCH=cu126).",
            );
            return Ok(Flavour::Cuda(CudaBuild::ON_PYPI));
        };
        match (driver.best_build(), driver.mismatch(CudaBuild::Cu126, 0).unwrap_or_default()) {
            (Some(build), _) => Ok(Flavour::Cuda(build)),
            (None, mismatch) if self == Self::Cuda => bail!("{mismatch}."),
            (None, mismatch) => {
                files::note(format!("warning: the GPU will not be used, since {mismatch}."));
                Ok(Flavour::Cpu)
            }
        }
    }
}

#[derive(Args)]
pub struct Arguments {
    /// Which libtorch to get. `cuda` is the build that suits the driver and the cards, and `auto` is that where there is a GPU or one is cached
    #[arg(long, default_value = "auto")]
    torch: Torch,
    /// Write libtorch's place into this cargo configuration file
    #[arg(long, value_name = "FILE")]
    cargo_config: Option<PathBuf>,
    /// Keep the libtorch that the cargo configuration names, if it is still there
    #[arg(long, requires = "cargo_config")]
    keep: bool,
    /// Also fetch this tokenizer into the hub's cache
    #[arg(long, value_name = "NAME")]
    tokenizer: Vec<String>,
}

pub fn run(arguments: &Arguments) -> Result<()> {
    let configured = arguments.cargo_config.as_deref().and_then(configured);
    let kept = configured.as_deref().filter(|_| arguments.keep).and_then(|root| Libtorch::at(root).ok());
    let libtorch = match Libtorch::named()?.or(kept) {
        Some(libtorch) => libtorch,
        None => cached(arguments.torch.flavour()?)?,
    };
    ensure!(
        arguments.torch != Torch::Cuda || libtorch.has_cuda(),
        "the libtorch in {} has no CUDA. Name another with LIBTORCH, or unset that.",
        libtorch.root.display()
    );
    if let Some(asked) = arguments.torch.named_build().filter(|&asked| libtorch.cuda_build() != Some(asked)) {
        bail!(
            "the libtorch in {} is not the {asked} build. Name another with LIBTORCH, or unset that.",
            libtorch.root.display()
        );
    }
    let changed = configured.as_ref() != Some(&libtorch.root);
    if let Some(config) = arguments.cargo_config.as_deref().filter(|_| changed) {
        // A JSON string is a TOML string too.
        files::write(config, format!("{CARGO_ENTRY}{}\n", serde_json::to_string(&libtorch.root)?))?;
    }
    for name in &arguments.tokenizer {
        Tokenizer::open(name)?;
    }
    if changed || !arguments.keep {
        let cuda = libtorch.cuda_build().map(|build| format!(" {}", build.cuda())).unwrap_or_default();
        eprintln!("Using libtorch {VERSION}, {} CUDA{cuda}:", if libtorch.has_cuda() { "with" } else { "without" });
        files::print(libtorch.root.display())?;
    }
    if let Some(command) = cargo_install::trainer_command(&libtorch.root) {
        eprintln!("Now install the trainer, which needs a C++17 compiler:\n\n    {command}\n");
    }
    Ok(())
}

fn configured(config: &Path) -> Option<PathBuf> {
    serde_json::from_str(fs::read_to_string(config).ok()?.strip_prefix(CARGO_ENTRY)?).ok()
}

fn cached(flavour: Flavour) -> Result<Libtorch> {
    Libtorch::cached(flavour).map_or_else(|| install(flavour), Ok)
}

fn install(flavour: Flavour) -> Result<Libtorch> {
    let folder = flavour.cache_folder()?;
    let Some(staged) = StagedFolder::if_vacant(&folder)? else {
        let damaged = || format!("{} holds a damaged libtorch. Remove it and try again.", folder.display());
        return Libtorch::cached(flavour).with_context(damaged);
    };
    eprintln!("Getting libtorch {VERSION} into {}. This is done once.", folder.display());
    let mut pip = pip()?;
    pip.args(["install", "--no-compile", "--no-cache-dir", "--no-warn-conflicts", "--target"]).arg(staged.path());
    pip.env("PIP_ROOT_USER_ACTION", "ignore").env("PIP_USER", "no");
    // pip unpacks in the temporary folder first, and a cluster's is often too small.
    pip.env("TMPDIR", staged.path());
    let mut mirror = String::new();
    match flavour {
        Flavour::Cpu => {
            pip.args(["--no-deps", &format!("torch=={VERSION}")]);
            pip.args(CUDA_RUNTIME.iter().filter(|_| cfg!(target_os = "linux")))
        }
        Flavour::Cuda(CudaBuild::ON_PYPI) => pip.arg(format!("torch=={VERSION}")),
        Flavour::Cuda(build) => {
            let index = env::var("ESPALIER_TORCH_INDEX").unwrap_or(PYTORCH_INDEX.to_owned());
            mirror = format!(" The {build} build comes from {index}, and ESPALIER_TORCH_INDEX names a mirror of that.");
            let index = format!("{}/{build}", index.trim_end_matches('/'));
            pip.args(["--index-url", &index, &format!("torch=={VERSION}+{build}")])
        }
    };
    ensure!(
        pip.stdout(io::stderr()).status()?.success(),
        "pip could not get PyTorch {VERSION}, which needs a network and Python 3.10 or newer. \
         Run `make setup` where there is a network, or name your own libtorch with LIBTORCH.{mirror}"
    );
    let libtorch = Libtorch::at(&staged.path().join("torch"))?;
    if flavour == Flavour::Cpu {
        UNUSED_ON_A_CPU
            .map(|name| libtorch.library(name))
            .iter()
            .filter(|path| path.exists())
            .try_for_each(fs::remove_file)?;
    }
    staged.commit()?;
    Libtorch::at(&folder.join("torch"))
}

fn pip() -> Result<Command> {
    let command = |words: &[&str]| {
        let mut command = Command::new(words[0]);
        command.args(&words[1..]);
        command
    };
    let candidates: [&[&str]; 3] = [&["python3", "-m", "pip"], &["pip3"], &["pip"]];
    let works = |words: &&[&str]| command(words).arg("--version").output().is_ok_and(|output| output.status.success());
    candidates
        .into_iter()
        .find(works)
        .map(command)
        .context("pip is needed to get libtorch. Install it, or name your own libtorch with LIBTORCH.")
}
