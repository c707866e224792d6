//! Finds libtorch and checks its version, for set-up, the trainer's build and its launcher. This crate is internal.
//!
//! [`Libtorch::named`] gives the user's own, [`Libtorch::of_environment`] that of the wheel's Python, and
//! [`Libtorch::cached`] one that set-up has fetched. [`Driver`] says which CUDA build suits this machine.

mod cuda;
pub mod python;

use std::{
    env::{self, consts},
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};

pub use cuda::{Card, CudaBuild, Driver, Version, nvidia_gpu_present};

pub const VERSION: &str = "2.11.0";

/// Where the version is defined, from 2.9 on and before that.
const VERSION_HEADERS: [&str; 2] =
    ["include/torch/headeronly/version.h", "include/torch/csrc/api/include/torch/version.h"];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Flavour {
    Cpu,
    Cuda(CudaBuild),
}

impl Flavour {
    /// The folder that pip installs into. libtorch is its `torch`.
    pub fn cache_folder(self) -> Result<PathBuf> {
        let user_cache = || variable("XDG_CACHE_HOME").or(env::home_dir().map(|home| home.join(".cache")));
        let cache = variable("ESPALIER_CACHE").or_else(|| Some(user_cache()?.join("espalier")));
        let cache = cache.context("there is no home folder to keep libtorch in. Set ESPALIER_CACHE.")?;
        let name = match self {
            Self::Cpu => "cpu".to_owned(),
            Self::Cuda(CudaBuild::ON_PYPI) => "cuda".to_owned(),
            Self::Cuda(build) => build.to_string(),
        };
        Ok(cache.join(format!("libtorch-{VERSION}-{name}")))
    }
}

fn variable(name: &str) -> Option<PathBuf> {
    env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from)
}

/// A libtorch of the right version: a folder with `lib` and `include`.
#[derive(Debug, PartialEq)]
pub struct Libtorch {
    pub root: PathBuf,
}

impl Libtorch {
    pub fn at(root: &Path) -> Result<Self> {
        let found = Self { root: std::path::absolute(root)? };
        let advice = format!("Name libtorch {VERSION} with LIBTORCH, or unset that and run `make setup`.");
        ensure!(found.library("torch_cpu").is_file(), "there is no libtorch in {}. {advice}", root.display());
        let version = found.version().unwrap_or("of unknown version".to_owned());
        ensure!(
            version == VERSION,
            "{} holds libtorch {version}, and Espalier needs {VERSION}. {advice}",
            root.display()
        );
        Ok(found)
    }

    /// The user's own, if `LIBTORCH_USE_PYTORCH` or `LIBTORCH` names one. They mean the same to tch's build.
    pub fn named() -> Result<Option<Self>> {
        if variable("LIBTORCH_USE_PYTORCH").is_none() {
            return variable("LIBTORCH").map(|root| Self::at(&root)).transpose();
        }
        let root = python::torch_folder("python3".as_ref());
        let root =
            root.context("LIBTORCH_USE_PYTORCH is set, but python3 has no PyTorch. Activate its environment.")?;
        Self::at(&root).map(Some)
    }

    /// Where the programs came in a wheel, and its environment has PyTorch in the right version.
    pub fn of_environment() -> Option<Self> {
        Self::at(&python::torch_folder(&python::of_the_wheel()?)?).ok()
    }

    pub fn cached(flavour: Flavour) -> Option<Self> {
        Self::at(&flavour.cache_folder().ok()?.join("torch")).ok()
    }

    pub fn lib_folder(&self) -> PathBuf {
        self.root.join("lib")
    }

    pub fn library(&self, name: &str) -> PathBuf {
        self.lib_folder().join(format!("{}{name}{}", consts::DLL_PREFIX, consts::DLL_SUFFIX))
    }

    pub fn has_cuda(&self) -> bool {
        self.library("torch_cuda").is_file()
    }

    /// Which of PyTorch's own builds it is, as a wheel or an archive of libtorch tells.
    pub fn cuda_build(&self) -> Option<CudaBuild> {
        let told =
            ["version.py", "build-version"].iter().find_map(|file| fs::read_to_string(self.root.join(file)).ok())?;
        CudaBuild::ALL.into_iter().find(|build| self.has_cuda() && told.contains(&format!("{VERSION}+{build}")))
    }

    /// Its own, and those of the NVIDIA wheels that were installed beside it.
    pub fn library_folders(&self) -> Vec<PathBuf> {
        let wheels = fs::read_dir(self.root.join("../nvidia")).into_iter().flatten().flatten();
        let mut folders = Vec::from_iter(wheels.filter_map(|wheel| wheel.path().join("lib").canonicalize().ok()));
        folders.sort();
        folders.insert(0, self.lib_folder());
        folders
    }

    fn version(&self) -> Option<String> {
        let header = VERSION_HEADERS.iter().find_map(|header| fs::read_to_string(self.root.join(header)).ok())?;
        let number =
            |part| header.lines().find_map(|line| line.strip_prefix(&format!("#define TORCH_VERSION_{part} ")));
        Some([number("MAJOR")?, number("MINOR")?, number("PATCH")?].map(str::trim).join("."))
    }
}
