//! Becoming one of several processes. Under `--nproc` this one has mpirun start the same command, and waits for it.

use std::{
    env,
    os::unix::process::CommandExt,
    process::{Command, ExitCode, Stdio},
    sync::atomic::Ordering::Relaxed,
};

use anyhow::{Context, Result, ensure};
use espalier_trainer::torch::{Mpi, ProcessGroup};
use log::info;
use signal_hook::consts::SIGUSR1;

use crate::signals;

/// How many processes mpirun or srun has started, if this is one of them.
pub fn started() -> Option<usize> {
    // Slurm's own count is set in an interactive shell too, where no other process will come.
    let slurms = env::var_os("PMIX_RANK").map(|_| "SLURM_STEP_NUM_TASKS");
    ["OMPI_COMM_WORLD_SIZE", "PMI_SIZE"].into_iter().chain(slurms).find_map(|name| env::var(name).ok()?.parse().ok())
}

/// Processes whose commands differ in more than the device are a sweep, and each works alone.
pub fn join() -> Result<ProcessGroup> {
    let (group, words) =
        (ProcessGroup::join()?, env::args_os().skip(1).map(|word| word.to_string_lossy().into_owned()));
    let commands = group.gather(Vec::from_iter(words.map(|word| word.split("cuda:").next().map(str::to_owned))))?;
    if group.size() > 1 && commands.iter().all(|command| *command == commands[0]) {
        return Ok(group);
    }
    group.leave(true);
    ensure!(
        group.size() > 1,
        "the MPI library is not the one of this mpirun or srun. Name the right one with ESPALIER_MPI."
    );
    info!("The processes have different commands, so this one works alone.");
    Ok(ProcessGroup::default())
}

/// So that killing the command that the user typed leaves nothing running.
pub fn end_with_parent() {
    // SAFETY: it only sets an attribute of this process.
    #[cfg(target_os = "linux")]
    unsafe {
        libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL);
    }
}

pub fn run(processes: usize) -> Result<ExitCode> {
    Mpi::load()?;
    let mut mpirun = Command::new("mpirun");
    mpirun.args(["-np", &processes.to_string(), "--host", &format!("localhost:{processes}"), "--bind-to", "none"]);
    mpirun.arg(env::current_exe()?).args(env::args_os().skip(1));
    // Containers have no user but root, and the processes say themselves why they stop.
    let switches =
        ["ALLOW_RUN_AS_ROOT", "ALLOW_RUN_AS_ROOT_CONFIRM", "MCA_orte_execute_quiet", "MCA_mpi_yield_when_idle"];
    mpirun.envs(switches.map(|name| (format!("OMPI_{name}"), "1")));
    // mpirun answers Ctrl-C and SIGTERM by killing its processes a second later, too soon for a checkpoint. So it
    // gets a group of its own, and hears of them as SIGUSR1, which it passes on.
    mpirun.process_group(0).stdin(Stdio::null());
    // SAFETY: the closure makes one system call.
    unsafe {
        mpirun.pre_exec(|| {
            end_with_parent();
            Ok(())
        })
    };
    let mut mpirun = mpirun.spawn().context("cannot start mpirun. Install Open MPI, or load your cluster's module")?;
    let id = mpirun.id() as i32;
    // SAFETY: the process is this one's child.
    let signal = signals::watch(move || _ = unsafe { libc::kill(id, SIGUSR1) })?;
    let code = mpirun.wait()?.code().unwrap_or(1);
    Ok(ExitCode::from(
        Some(signal.load(Relaxed))
            .filter(|&signal| signal != 0 && code == 128 + SIGUSR1)
            .map_or(code, |signal| 128 + signal) as u8,
    ))
}
