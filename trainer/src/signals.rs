//! Requests to stop, which training answers after its step.

use std::{
    fmt,
    process::ExitCode,
    sync::atomic::{AtomicI32, Ordering::Relaxed},
    thread,
};

use anyhow::Result;
use signal_hook::{
    consts::{SIGINT, SIGTERM, SIGUSR1},
    iterator::Signals,
};

const STOPPING: [i32; 3] = [SIGINT, SIGTERM, SIGUSR1];

static FIRST: AtomicI32 = AtomicI32::new(0);

/// From now on these signals no longer end the process. A second one does not either, since make and Slurm repeat them.
pub fn watch(at_the_first: impl Fn() + Send + 'static) -> Result<()> {
    let mut signals = Signals::new(STOPPING)?;
    thread::spawn(move || {
        for signal in signals.forever() {
            if FIRST.compare_exchange(0, signal, Relaxed, Relaxed).is_ok() {
                at_the_first();
            }
        }
    });
    Ok(())
}

pub fn received() -> Option<i32> {
    Some(FIRST.load(Relaxed)).filter(|&signal| signal != 0)
}

pub fn received_by_any() -> Result<Option<i32>> {
    Ok(crate::team::gather(received())?.into_iter().flatten().next())
}

/// The error with which all processes stop together.
#[derive(Debug)]
pub struct Stopped {
    pub signal: i32,
    pub step: usize,
    pub steps: usize,
}

impl Stopped {
    /// As a shell reports a death by that signal.
    pub fn exit_code(&self) -> ExitCode {
        ExitCode::from(128 + self.signal as u8)
    }
}

impl fmt::Display for Stopped {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Stopped and saved after step {} of {}. Give the same command again to go on.", self.step, self.steps)
    }
}

impl std::error::Error for Stopped {}
