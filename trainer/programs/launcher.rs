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
use espalier_libtorch::{CudaBuild, Driver, Flavour, Libtorch, nvidia_gpu_present};

const LIBRARY_PATH: &str = if cfg!(target_os = "macos") { "DYLD_LIBRARY_PATH" } else { "LD_LIBRARY_PATH" };

/// oneDNN keeps a kernel for each of its last 1,024 shapes. A parser's passes seldom repeat one, and those kernels
/// scatter the heap over gigabytes.
const KERNEL_CACHES: [(&str, &str); 2] = [("LRU_CACHE_CAPACITY", "32"), ("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "32")];

const ADVICE: &str = "Get it with `make setup`, or name yours with LIBTORCH.";

fn libtorch(own_path: &Path) -> Result<Libtorch> {
    if let Some(named) = Libtorch::named()? {
        return Ok(named);
    }
    // An archive must not load code from a path that meant something only where it was packed.
    let is_portable = own_path.with_file_name("PORTABLE").exists();
    let built_with = Libtorch::at(Path::new(env!("ESPALIER_BUILT_WITH"))).ok().filter(|_| !is_portable);
    let cached = CudaBuild::ALL.map(Flavour::Cuda).into_iter().chain([Flavour::Cpu]).filter_map(Libtorch::cached);
    let mut found = Vec::from_iter(built_with.into_iter().chain(cached));
    found.dedup();
    // The driver is slow to start, so it is asked only where there are builds to choose among.
    let has_a_choice = found.iter().filter(|found| found.has_cuda()).count() > 1;
    let fit = |found: &Libtorch| has_a_choice.then(Driver::find)??.fit(found.cuda_build()?);
    found
        .into_iter()
        .min_by_key(|found| Reverse((found.has_cuda() && nvidia_gpu_present(), fit(found))))
        .with_context(|| format!("libtorch is missing. {ADVICE}"))
}

/// Has glibc's loader list the libraries, as `ldd` does, which runs none of their code.
fn check_libraries(mut engine: Command, libtorch: &Libtorch) -> Result<()> {
    let listing = engine.env("LD_TRACE_LOADED_OBJECTS", "1").output()?;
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
    let annotates = matches!(command, Ok(TrainerCommand::Annotate(_)));
    match command {
        Err(help) if !help.use_stderr() => help.exit(),
        Ok(TrainerCommand::Completions { shell }) => return completions::print(shell, TrainerCommand::command()),
        Ok(TrainerCommand::Direct(DirectCommand::Suites(flags))) => return flags.list(),
        Ok(TrainerCommand::Locate) => return libtorch(&env::current_exe()?.canonicalize()?).map(drop),
        _ => {}
    }
    let own_path = env::current_exe()?.canonicalize()?;
    let (libtorch, path) = (libtorch(&own_path)?, own_path.with_file_name("espalier-trainer-engine"));
    let others = env::var_os(LIBRARY_PATH).unwrap_or_default();
    let others = env::split_paths(&others).filter(|folder| !folder.as_os_str().is_empty());
    // NVIDIA's libraries look here before they look beside themselves, so a cluster's CUDA module would win.
    let libraries = env::join_paths(libtorch.library_folders().into_iter().chain(others))?;
    let engine = || {
        let mut engine = Command::new(&path);
        engine.arg0("espalier-trainer").env(LIBRARY_PATH, &libraries).env("LIBTORCH", &libtorch.root);
        engine.envs(KERNEL_CACHES.into_iter().filter(|(name, _)| annotates && env::var_os(name).is_none()));
        engine
    };
    if cfg!(target_env = "gnu") && path.is_file() {
        check_libraries(engine(), &libtorch)?;
    }
    let failure = engine().args(env::args_os().skip(1)).exec();
    Err(failure).with_context(|| format!("cannot start {}, which must lie beside espalier-trainer", path.display()))
}

fn main() -> ExitCode {
    console::open();
    console::exit_code(launch())
}
