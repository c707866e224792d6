//! `--nproc`: this process has mpirun start the same command several times, and waits for it.

use std::{
    env,
    os::unix::process::CommandExt,
    process::{Command, ExitCode, Stdio},
};

use anyhow::{Context, Result};
use signal_hook::consts::SIGUSR1;

use super::Mpi;
use crate::signals;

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
    signals::watch(move || _ = unsafe { libc::kill(id, SIGUSR1) })?;
    let code = mpirun.wait()?.code().unwrap_or(1);
    Ok(ExitCode::from(signals::received().filter(|_| code == 128 + SIGUSR1).map_or(code, |signal| 128 + signal) as u8))
}
