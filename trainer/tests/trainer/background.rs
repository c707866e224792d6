//! A program that a test interrupts.

use std::{
    io::{Read, Seek},
    process::{Child, Command, Stdio},
    thread,
    time::{Duration, Instant},
};

use crate::support::Outcome;

/// Only against a hang.
const PATIENCE: Duration = Duration::from_secs(180);

pub struct Background {
    pub child: Child,
    err: std::fs::File,
}

pub fn wait_until(mut holds: impl FnMut() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < PATIENCE, "waited in vain");
        thread::sleep(Duration::from_millis(1));
    }
}

pub fn signal(id: u32, signal: i32) {
    assert_eq!(unsafe { libc::kill(id as i32, signal) }, 0);
}

impl Background {
    pub fn start(mut command: Command) -> Self {
        let err = tempfile::tempfile().unwrap();
        Self { child: command.stdout(Stdio::null()).stderr(err.try_clone().unwrap()).spawn().unwrap(), err }
    }

    pub fn has_ended(&mut self) -> bool {
        self.child.try_wait().unwrap().is_some()
    }

    pub fn until(mut self, holds: impl Fn() -> bool) -> Self {
        wait_until(|| holds() || self.has_ended());
        assert!(holds(), "{:?}", self.outcome());
        self
    }

    pub fn stopped_by(self, number: i32) -> Outcome {
        signal(self.child.id(), number);
        self.outcome()
    }

    pub fn outcome(mut self) -> Outcome {
        wait_until(|| self.has_ended());
        let mut err = String::new();
        self.err.rewind().and_then(|()| self.err.read_to_string(&mut err)).unwrap();
        Outcome { code: self.child.wait().unwrap().code(), out: String::new(), err }
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        self.child.kill().and_then(|()| self.child.wait()).ok();
    }
}
