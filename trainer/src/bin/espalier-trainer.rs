//! Finds and checks libtorch, and then becomes the trainer. It is not linked to libtorch, so that a missing or
//! wrong one gets advice and not the loader's error.

use std::{
    env,
    os::unix::process::CommandExt,
    path::Path,
    process::{Command, ExitCode},
};

use anyhow::{Context, Result};
use espalier_libtorch::{Flavour, Libtorch};

const LIBRARY_PATH: &str = if cfg!(target_os = "macos") { "DYLD_LIBRARY_PATH" } else { "LD_LIBRARY_PATH" };

fn libtorch() -> Result<Libtorch> {
    let built_with = || Libtorch::at(Path::new(env!("ESPALIER_BUILT_WITH"))).ok();
    let cached = || [Flavour::Cuda, Flavour::Cpu].into_iter().find_map(Libtorch::cached);
    let found = Libtorch::named()?.or_else(built_with).or_else(cached);
    found.context(
        "libtorch is missing. Get it with `make setup` or `espalier-pipeline setup`, or name yours with LIBTORCH.",
    )
}

fn launch() -> Result<()> {
    let libtorch = libtorch()?;
    let others = env::var_os(LIBRARY_PATH).unwrap_or_default();
    let others = env::split_paths(&others).filter(|folder| !folder.as_os_str().is_empty());
    let engine = env::current_exe()?.with_file_name("espalier-trainer-engine");
    let failure = Command::new(&engine)
        .arg0("espalier-trainer")
        .args(env::args_os().skip(1))
        .env(LIBRARY_PATH, env::join_paths([libtorch.lib_folder()].into_iter().chain(others))?)
        .env("LIBTORCH", &libtorch.root)
        .exec();
    Err(failure).with_context(|| format!("cannot start {}, which must lie beside espalier-trainer", engine.display()))
}

fn main() -> ExitCode {
    espalier_corpus::files::exit_code(launch())
}
