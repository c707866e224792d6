//! Running jobs side by side, one on each device, until all have ended or a signal comes.

use std::{
    collections::BTreeSet,
    fs::{self, File},
    os::unix::process::CommandExt,
    path::Path,
    process::{Command, Stdio},
    sync::{Mutex, MutexGuard, PoisonError},
    thread,
    time::Instant,
};

use anyhow::{Context, Result, ensure};
use espalier_corpus::files;
use indicatif::FormattedDuration;
use signal_hook::{
    consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1},
    iterator::Signals,
};

use super::job::{self, Job, Make, Variable};

#[derive(Default)]
struct State {
    started: usize,
    failed: usize,
    is_stopping: bool,
    /// Each call leads a process group, so that a signal reaches all that it has started.
    groups: BTreeSet<u32>,
}

struct Pool<'a> {
    jobs: &'a [&'a Job],
    make: &'a Make,
    logs: &'a Path,
    state: Mutex<State>,
}

/// Gives the number that failed.
pub fn run(jobs: &[&Job], make: &Make, hardware: &[Vec<Variable>], logs: &Path) -> Result<usize> {
    fs::create_dir_all(logs).with_context(|| format!("cannot create the folder {}", logs.display()))?;
    let pool = &Pool { jobs, make, logs, state: Mutex::default() };
    let mut signals = Signals::new([SIGINT, SIGTERM, SIGUSR1, SIGHUP, SIGQUIT])?;
    let watch = signals.handle();
    thread::scope(|outer| {
        outer.spawn(|| signals.forever().for_each(|signal| pool.stop(signal)));
        thread::scope(|inner| hardware.iter().for_each(|own| drop(inner.spawn(move || pool.work(own)))));
        watch.close();
    });
    let state = pool.state();
    ensure!(!state.is_stopping, "stopped. Give the same command again to go on.");
    Ok(state.failed)
}

impl Pool<'_> {
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn stop(&self, signal: i32) {
        let mut state = self.state();
        if std::mem::replace(&mut state.is_stopping, true) && signal != SIGQUIT {
            return;
        }
        files::note("Stopping, once each training has saved its checkpoint.");
        let name = if signal == SIGQUIT { "KILL" } else { "TERM" };
        for group in &state.groups {
            Command::new("sh").args(["-c", &format!("kill -s {name} -- -{group}")]).stderr(Stdio::null()).status().ok();
        }
    }

    fn next(&self) -> Option<(usize, &Job)> {
        let mut state = self.state();
        let job = self.jobs.get(state.started).filter(|_| !state.is_stopping)?;
        state.started += 1;
        Some((state.started, job))
    }

    fn work(&self, hardware: &[Variable]) {
        while let Some((number, job)) = self.next() {
            let (log, started, count) = (self.logs.join(job.log_name()), Instant::now(), self.jobs.len());
            let device = hardware.first().map(|device| format!(" on {}", device.value)).unwrap_or_default();
            files::note(format!("[{number}/{count}] {job}{device}, logged in {}", log.display()));
            let outcome = self.carry_out(job, hardware, &log);
            let mut state = self.state();
            match outcome {
                _ if state.is_stopping => {}
                Ok(()) => files::note(format!("[{number}/{count}] done in {}", FormattedDuration(started.elapsed()))),
                Err(cause) => {
                    state.failed += 1;
                    files::note(format!("[{number}/{count}] FAILED: {job}\n{cause:#}"));
                }
            }
        }
    }

    fn carry_out(&self, job: &Job, hardware: &[Variable], log: &Path) -> Result<()> {
        let file = File::create(log).with_context(|| format!("cannot write {}", log.display()))?;
        for mut command in job.commands(self.make, hardware) {
            let mut state = self.state();
            ensure!(!state.is_stopping, "stopped");
            let mut call = command.stdout(file.try_clone()?).stderr(file.try_clone()?).process_group(0).spawn()?;
            state.groups.insert(call.id());
            drop(state);
            let status = call.wait();
            self.state().groups.remove(&call.id());
            ensure!(status?.success(), job::cause(&String::from_utf8_lossy(&fs::read(log)?)));
        }
        Ok(())
    }
}
