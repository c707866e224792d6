//! Requests to stop, which training answers after its step.

use std::{
    sync::atomic::{AtomicI32, Ordering::Relaxed},
    thread,
};

use anyhow::Result;
use signal_hook::{
    consts::{SIGINT, SIGTERM, SIGUSR1},
    iterator::Signals,
};

const STOPPING: [i32; 3] = [SIGINT, SIGTERM, SIGUSR1];

/// The first that has come, or 0.
pub static FIRST: AtomicI32 = AtomicI32::new(0);

/// From now on these signals no longer end the process. A second one does not either, since make and Slurm repeat them.
pub fn watch(at_the_first: impl Fn() + Send + 'static) -> Result<&'static AtomicI32> {
    let mut signals = Signals::new(STOPPING)?;
    thread::spawn(move || {
        for signal in signals.forever() {
            if FIRST.compare_exchange(0, signal, Relaxed, Relaxed).is_ok() {
                at_the_first();
            }
        }
    });
    Ok(&FIRST)
}
