//! A trace by libtorch's profiler, in Chrome's format.

use std::path::Path;

use anyhow::{Result, ensure};
use espalier_io::files;
use log::warn;
use tch::Device;

use super::shim;

/// It is saved when it ends, however that comes, since a process that exits while tracing crashes.
pub struct Trace<'a>(&'a Path);

impl<'a> Trace<'a> {
    pub fn check_place(path: &Path) -> Result<()> {
        ensure!(!path.is_dir(), "{} is a folder. Give --profile a file's name.", path.display());
        files::write(path, "")
    }

    pub fn start(path: &'a Path, device: Device) -> Self {
        shim::start_trace(device);
        Self(path)
    }
}

impl Drop for Trace<'_> {
    fn drop(&mut self) {
        if let Err(error) = shim::save_trace(self.0) {
            warn!("cannot write {}: {error:#}", self.0.display());
        }
    }
}
