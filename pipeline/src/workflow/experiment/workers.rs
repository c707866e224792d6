//! Carrying out runs side by side, one on each device, until all have ended or a signal comes.

use std::{
    fs::{self, File},
    path::Path,
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
    thread,
    time::Instant,
};

use anyhow::{Context, Result, ensure};
use espalier_io::hash;
use indicatif::FormattedDuration;
use log::info;

use super::Job;
use crate::workflow::{given::Given, run::Plan, trainer};

fn log_name(job: &Job) -> String {
    let values =
        job.own.flags.iter().map(|(_, value)| value.trim_end_matches('/').rsplit('/').next().unwrap_or_default());
    let hash = hash::of_bytes(format!("{job}{}", job.shared).as_bytes());
    hash::folder_name(&Vec::from_iter([job.model.into()].into_iter().chain(values)), &hash) + ".log"
}

/// Gives the number that failed.
pub fn run(jobs: &[(&Job, Plan)], hardware: &[Given], logs: &Path) -> Result<usize> {
    fs::create_dir_all(logs).with_context(|| format!("cannot create the folder {}", logs.display()))?;
    let (next, failed) = (AtomicUsize::new(0), AtomicUsize::new(0));
    let work = &|hardware: &Given| {
        while let at = next.fetch_add(1, Relaxed)
            && let Some((job, plan)) = jobs.get(at).filter(|_| !trainer::is_stopping())
        {
            let (path, started, number) =
                (logs.join(log_name(job)), Instant::now(), format!("[{}/{}]", at + 1, jobs.len()));
            let device = hardware.get("device").map(|device| format!(" on {device}")).unwrap_or_default();
            info!("{number} {job}{device}, logged in {}", path.display());
            let mut plan = plan.clone();
            plan.typed.command = job.shell_line(hardware);
            plan.given.flags.extend(hardware.flags.clone());
            let log = File::options().read(true).write(true).create(true).truncate(true).open(&path);
            match log
                .with_context(|| format!("cannot write {}", path.display()))
                .and_then(|log| plan.carry_out(Some(&log)))
            {
                _ if trainer::is_stopping() => {}
                Ok(()) => info!("{number} done in {}", FormattedDuration(started.elapsed())),
                Err(cause) => {
                    failed.fetch_add(1, Relaxed);
                    info!("{number} FAILED: {job}\nerror: {cause:#}");
                }
            }
        }
    };
    thread::scope(|scope| hardware.iter().for_each(|own| drop(scope.spawn(move || work(own)))));
    ensure!(
        !trainer::is_stopping(),
        "stopped, and each training has saved its checkpoint. Give the same command again to go on."
    );
    Ok(failed.into_inner())
}
