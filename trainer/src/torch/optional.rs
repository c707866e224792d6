//! Speed-ups that change no result. One that fails is reported once, and the work goes on without it.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use anyhow::Result;
use log::warn;

pub struct SpeedUp {
    name: &'static str,
    is_given_up: AtomicBool,
}

pub static GRAPHS: SpeedUp = SpeedUp::new("CUDA graphs");
pub static PINNED_MEMORY: SpeedUp = SpeedUp::new("pinned memory");
pub static SIDE_STREAMS: SpeedUp = SpeedUp::new("side streams");

impl SpeedUp {
    const fn new(name: &'static str) -> Self {
        Self { name, is_given_up: AtomicBool::new(false) }
    }

    pub fn is_given_up(&self) -> bool {
        self.is_given_up.load(Relaxed)
    }

    /// Says whether it was in use until now.
    pub fn give_up(&self) -> bool {
        !self.is_given_up.swap(true, Relaxed)
    }

    /// `None` if it fails, or has failed before.
    pub fn attempt<T>(&self, work: impl FnOnce() -> Result<T>) -> Option<T> {
        let outcome = (!self.is_given_up()).then(work)?;
        if let Err(cause) = &outcome
            && self.give_up()
        {
            let cause = format!("{cause:#}");
            let cause = cause.lines().next().unwrap_or_default();
            warn!(target: "device", "going on without {}, which is slower ({cause})", self.name);
        }
        outcome.ok()
    }
}
