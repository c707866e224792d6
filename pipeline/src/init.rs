//! A folder to work in, for programs that were installed without a checkout.

use std::{env, fs, os::unix::fs::symlink, path::Path};

use anyhow::{Context, Result, ensure};
use espalier_io::files;
use log::info;

const MAKEFILE: &str = include_str!("../../Makefile");

pub fn run(folder: &Path) -> Result<()> {
    let makefile = folder.join("Makefile");
    ensure!(
        !makefile.exists() || fs::read(&makefile).is_ok_and(|found| found == MAKEFILE.as_bytes()),
        "{} exists, and is not this version's. Move it away first, or choose another folder.",
        makefile.display()
    );
    for inner in ["bin", "data/raw", "outputs"].map(|name| folder.join(name)) {
        fs::create_dir_all(&inner).with_context(|| format!("cannot create the folder {}", inner.display()))?;
    }
    let own = env::current_exe()?.canonicalize()?;
    for name in ["espalier", "espalier-pipeline", "espalier-trainer"] {
        let link = folder.join("bin").join(name);
        if link.is_symlink() && link != own.with_file_name(name) {
            fs::remove_file(&link)?;
        }
        if !link.exists() && !link.is_symlink() {
            symlink(own.with_file_name(name), &link).with_context(|| format!("cannot write {}", link.display()))?;
        }
    }
    files::write(&makefile, MAKEFILE)?;
    info!("In this folder, type \"make demo\" or \"make help\":");
    Ok(())
}
