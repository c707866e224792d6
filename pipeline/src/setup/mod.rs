//! Getting libtorch out of PyTorch's wheel, and what else an offline machine needs.

mod cargo_install;

use std::{
    fs, io,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result, ensure};
use clap::{Args, ValueEnum};
use espalier_corpus::{
    files::{self, StagedFolder},
    tokenize::Tokenizer,
};
use espalier_libtorch::{Flavour, Libtorch, VERSION, nvidia_gpu_present};

/// The wheel's CPU library links to these two, though it never calls them.
const CUDA_RUNTIME: [&str; 2] = ["nvidia-cuda-runtime==13.0.*", "nvidia-cuda-cupti==13.0.*"];
const UNUSED_ON_A_CPU: [&str; 5] = ["torch_cuda", "torch_cuda_linalg", "c10_cuda", "torch_nvshmem", "torch_python"];
const CARGO_ENTRY: &str = "env.LIBTORCH = ";

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Torch {
    Auto,
    Cpu,
    Cuda,
}

#[derive(Args)]
pub struct Arguments {
    /// Which libtorch to get: `auto` is `cuda` where there is an NVIDIA GPU or that one is cached already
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
        None => cached(arguments.torch)?,
    };
    ensure!(
        arguments.torch != Torch::Cuda || libtorch.has_cuda(),
        "the libtorch in {} has no CUDA. Name another with LIBTORCH, or unset that.",
        libtorch.root.display()
    );
    let changed = configured.as_ref() != Some(&libtorch.root);
    if let Some(config) = arguments.cargo_config.as_deref().filter(|_| changed) {
        // A JSON string is a TOML string too.
        files::write(config, format!("{CARGO_ENTRY}{}\n", serde_json::to_string(&libtorch.root)?))?;
    }
    for name in &arguments.tokenizer {
        Tokenizer::open(name)?;
    }
    if changed || !arguments.keep {
        eprintln!("Using libtorch {VERSION}, {} CUDA:", if libtorch.has_cuda() { "with" } else { "without" });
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

fn cached(torch: Torch) -> Result<Libtorch> {
    let cuda = torch == Torch::Cuda
        || torch == Torch::Auto && (nvidia_gpu_present() || Libtorch::cached(Flavour::Cuda).is_some());
    let flavour = if cuda { Flavour::Cuda } else { Flavour::Cpu };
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
    pip.arg(format!("torch=={VERSION}")).env("PIP_ROOT_USER_ACTION", "ignore").env("PIP_USER", "no");
    // pip unpacks in the temporary folder first, and a cluster's is often too small.
    pip.env("TMPDIR", staged.path());
    if flavour == Flavour::Cpu {
        pip.arg("--no-deps").args(CUDA_RUNTIME.iter().filter(|_| cfg!(target_os = "linux")));
    }
    ensure!(
        pip.stdout(io::stderr()).status()?.success(),
        "pip could not get PyTorch {VERSION}, which needs a network and Python 3.10 or newer. \
         Run `make setup` where there is a network, or name your own libtorch with LIBTORCH."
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
