//! Finds libtorch and checks its version, for set-up, the trainer's build and its launcher. This crate is internal.
#![doc(hidden)]

use std::{
    env::{self, consts},
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result, ensure};

pub const VERSION: &str = "2.11.0";

/// Where the version is defined, from 2.9 on and before that.
const VERSION_HEADERS: [&str; 2] =
    ["include/torch/headeronly/version.h", "include/torch/csrc/api/include/torch/version.h"];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Flavour {
    Cpu,
    Cuda,
}

impl Flavour {
    /// The folder that pip installs into. libtorch is its `torch`.
    pub fn cache_folder(self) -> Result<PathBuf> {
        let user_cache = || variable("XDG_CACHE_HOME").or(env::home_dir().map(|home| home.join(".cache")));
        let cache = variable("ESPALIER_CACHE").or_else(|| Some(user_cache()?.join("espalier")));
        let cache = cache.context("there is no home folder to keep libtorch in. Set ESPALIER_CACHE.")?;
        Ok(cache.join(format!("libtorch-{VERSION}-{}", if self == Self::Cuda { "cuda" } else { "cpu" })))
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
        let locate = "import importlib.util as u; print(u.find_spec('torch').submodule_search_locations[0])";
        let output =
            Command::new("python3").args(["-c", locate]).output().ok().filter(|output| output.status.success());
        let output =
            output.context("LIBTORCH_USE_PYTORCH is set, but python3 has no PyTorch. Activate its environment.")?;
        Self::at(Path::new(String::from_utf8(output.stdout)?.trim_end())).map(Some)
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

    fn version(&self) -> Option<String> {
        let header = VERSION_HEADERS.iter().find_map(|header| fs::read_to_string(self.root.join(header)).ok())?;
        let number =
            |part| header.lines().find_map(|line| line.strip_prefix(&format!("#define TORCH_VERSION_{part} ")));
        Some([number("MAJOR")?, number("MINOR")?, number("PATCH")?].map(str::trim).join("."))
    }
}

/// Whether NVIDIA's driver offers a device here, natively or under WSL.
pub fn nvidia_gpu_present() -> bool {
    ["/dev/nvidiactl", "/usr/lib/wsl/lib/libcuda.so.1"].iter().any(|path| Path::new(path).exists())
}
