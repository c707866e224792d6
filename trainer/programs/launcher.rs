//! Finds and checks libtorch, and then becomes the trainer. It is not linked to libtorch, so that a missing or
//! wrong one gets advice and not the loader's error.

use std::{
    cmp::Reverse,
    env,
    os::unix::process::CommandExt,
    path::Path,
    process::{Command, ExitCode},
};

use anyhow::{Context, Result, bail};
use clap::{CommandFactory, Parser};
use espalier_cli::{
    completions, console,
    trainer::{DirectCommand, TrainerCommand},
};
use espalier_formats::run::{ModelKind, Run};
use espalier_libtorch::{CudaBuild, Driver, Flavour, Libtorch, nvidia_gpu_present};

const LIBRARY_PATH: &str = if cfg!(target_os = "macos") { "DYLD_LIBRARY_PATH" } else { "LD_LIBRARY_PATH" };

/// oneDNN keeps a kernel for each of its last 1,024 shapes. A parser's passes seldom repeat one, and those kernels
/// scatter the heap over gigabytes.
const KERNEL_CACHES: [(&str, &str); 2] = [("LRU_CACHE_CAPACITY", "32"), ("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "32")];

const ENGINE: &str = "espalier-trainer-engine";
const ADVICE: &str = "Get it with `make setup`, or name yours with LIBTORCH.";

fn libtorch(own_path: &Path) -> Result<Libtorch> {
    if let Some(named) = Libtorch::named()? {
        return Ok(named);
    }
    // An archive or a wheel must not load code from a path that meant something only where it was packed.
    let built_with = option_env!("ESPALIER_BUILT_WITH").filter(|_| !own_path.with_file_name("PORTABLE").exists());
    let built_with = built_with.and_then(|root| Libtorch::at(root.as_ref()).ok());
    // The user has not asked for this one, so it is passed over if it lacks a library.
    let of_environment = Libtorch::of_environment().filter(|found| check_libraries(own_path, found).is_ok());
    let cached = CudaBuild::ALL.map(Flavour::Cuda).into_iter().chain([Flavour::Cpu]).filter_map(Libtorch::cached);
    let mut found = Vec::from_iter(of_environment.into_iter().chain(built_with).chain(cached));
    found.dedup();
    // The driver is slow to start, so it is asked only where there are builds to choose among.
    let has_a_choice = found.iter().filter(|found| found.has_cuda()).count() > 1;
    let fit = |found: &Libtorch| has_a_choice.then(Driver::find)??.fit(found.cuda_build()?);
    found
        .into_iter()
        .min_by_key(|found| Reverse((found.has_cuda() && nvidia_gpu_present(), fit(found))))
        .with_context(|| format!("libtorch is missing. {ADVICE}"))
}

fn engine(own_path: &Path, libtorch: &Libtorch) -> Result<Command> {
    let others = env::var_os(LIBRARY_PATH).unwrap_or_default();
    let others = env::split_paths(&others).filter(|folder| !folder.as_os_str().is_empty());
    // NVIDIA's libraries look here before they look beside themselves, so a cluster's CUDA module would win.
    let libraries = env::join_paths(libtorch.library_folders().into_iter().chain(others))?;
    let mut engine = Command::new(own_path.with_file_name(ENGINE));
    engine.arg0("espalier-trainer").env(LIBRARY_PATH, libraries).env("LIBTORCH", &libtorch.root);
    Ok(engine)
}

/// Has glibc's loader list the libraries, as `ldd` does, which runs none of their code.
fn check_libraries(own_path: &Path, libtorch: &Libtorch) -> Result<()> {
    if !cfg!(target_env = "gnu") || !own_path.with_file_name(ENGINE).is_file() {
        return Ok(());
    }
    let listing = engine(own_path, libtorch)?.env("LD_TRACE_LOADED_OBJECTS", "1").output()?;
    let said = [listing.stdout, listing.stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned()).concat();
    let fault = said.lines().find(|line| line.contains("not found") || line.contains("error while loading"));
    if let Some(fault) = fault.or((!listing.status.success()).then_some("a library is damaged")) {
        bail!(
            "the libtorch in {} does not load ({}). Remove it if it is damaged. {ADVICE}",
            libtorch.root.display(),
            fault.trim()
        );
    }
    Ok(())
}

fn launch() -> Result<()> {
    // Help and lists need no libtorch, but a wrong one that the user has named is never passed over.
    Libtorch::named()?;
    let command = TrainerCommand::try_parse();
    let annotates = match &command {
        Ok(TrainerCommand::Direct(DirectCommand::Serve(flags))) => {
            Run::read(flags.model.as_ref()).is_ok_and(|run| run.settings.model == ModelKind::Parser)
        }
        command => matches!(command, Ok(TrainerCommand::Annotate(_))),
    };
    let own_path = env::current_exe()?.canonicalize()?;
    match command {
        Err(help) if !help.use_stderr() => help.exit(),
        Ok(TrainerCommand::Completions { shell }) => return completions::print(shell, TrainerCommand::command()),
        Ok(TrainerCommand::Direct(DirectCommand::Suites(flags))) => return flags.list(),
        Ok(TrainerCommand::Locate) => return console::print(libtorch(&own_path)?.root.display()),
        _ => {}
    }
    let libtorch = libtorch(&own_path)?;
    check_libraries(&own_path, &libtorch)?;
    let mut engine = engine(&own_path, &libtorch)?;
    engine.envs(KERNEL_CACHES.into_iter().filter(|(name, _)| annotates && env::var_os(name).is_none()));
    Err(engine.args(env::args_os().skip(1)).exec()).with_context(|| {
        format!("cannot start {}, which must lie beside espalier-trainer", own_path.with_file_name(ENGINE).display())
    })
}

fn main() -> ExitCode {
    console::open();
    console::exit_code(launch())
}
