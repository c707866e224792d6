//! tch panics when libtorch fails. Here that becomes an ordinary error.

use std::{
    cell::Cell,
    panic::{self, AssertUnwindSafe},
};

use anyhow::{Result, anyhow, bail};

use super::{if_memory_lasts, memory};

thread_local! {
    /// Set while the thread will deal with a failure itself.
    static IS_TRYING: Cell<bool> = const { Cell::new(false) };
}

fn libtorch_message(panic: &str) -> Option<&str> {
    panic.split_once("Torch(\"")?.1.split("\\n").next()
}

/// What a program's panic hook should show. Nothing where the failure will be dealt with, and `None` if it is not libtorch's.
pub fn failure_to_show(panic: &str) -> Option<&str> {
    libtorch_message(panic).map(|message| if IS_TRYING.get() || memory::ran_out(panic) { "" } else { message })
}

/// For a whole command.
pub fn catching_errors<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    match panic::catch_unwind(AssertUnwindSafe(|| if_memory_lasts(work))) {
        Ok(Some(outcome)) => outcome,
        Ok(None) => bail!(memory::ADVICE),
        Err(_) => bail!("stopped by the failure above"),
    }
}

/// Gives libtorch's failure, and prints nothing. Running out of memory stays a panic, which halves the micro-batch.
pub fn trying<T>(work: impl FnOnce() -> T) -> Result<T> {
    let was_trying = IS_TRYING.replace(true);
    let outcome = panic::catch_unwind(AssertUnwindSafe(work));
    IS_TRYING.set(was_trying);
    outcome.map_err(|panic| {
        let text = panic.downcast_ref::<String>().filter(|text| !memory::ran_out(text));
        match text.and_then(|text| libtorch_message(text)) {
            Some(message) => anyhow!("{message}"),
            None => panic::resume_unwind(panic),
        }
    })
}
