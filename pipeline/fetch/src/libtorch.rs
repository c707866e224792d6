//! Getting libtorch out of PyTorch's wheel.

use std::{env, fs, io, path::PathBuf, process::Command};

use anyhow::{Context, Result, ensure};
use espalier_io::files::StagedFolder;
use espalier_libtorch::{CudaBuild, Flavour, Libtorch, VERSION, python};
use log::info;

/// The wheel's CPU library links to these two, though it never calls them.
const CUDA_RUNTIME: [&str; 2] = ["nvidia-cuda-runtime==13.0.*", "nvidia-cuda-cupti==13.0.*"];
const UNUSED_ON_A_CPU: [&str; 5] = ["torch_cuda", "torch_cuda_linalg", "c10_cuda", "torch_nvshmem", "torch_python"];
const PYTORCH_INDEX: &str = "https://download.pytorch.org/whl";

pub fn cached(flavour: Flavour) -> Result<Libtorch> {
    Libtorch::cached(flavour).map_or_else(|| install(flavour), Ok)
}

fn install(flavour: Flavour) -> Result<Libtorch> {
    let folder = flavour.cache_folder()?;
    let Some(staged) = StagedFolder::if_vacant(&folder)? else {
        let damaged = || format!("{} holds a damaged libtorch. Remove it and try again.", folder.display());
        return Libtorch::cached(flavour).with_context(damaged);
    };
    info!("Getting libtorch {VERSION} into {}. This is done once.", folder.display());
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
    let command = |(program, words): (PathBuf, &[&str])| {
        let mut command = Command::new(program);
        command.args(words);
        command
    };
    let pythons = python::of_the_wheel().into_iter().chain(["python3".into()]);
    let works = |candidate: &(PathBuf, &[&str])| {
        command(candidate.clone()).arg("--version").output().is_ok_and(|output| output.status.success())
    };
    pythons
        .map(|python| (python, &["-m", "pip"][..]))
        .chain(["pip3", "pip"].map(|pip| (pip.into(), &[][..])))
        .find(works)
        .map(command)
        .context("pip is needed to get libtorch. Install it, or name your own libtorch with LIBTORCH.")
}
