//! Running the trainer on the stand-in GPU, which `make test` builds.

use std::{path::PathBuf, process::Command};

use crate::support::{Outcome, Scratch, programs};

pub fn libtorch() -> PathBuf {
    programs().with_file_name("standin").join("torch")
}

pub fn using_it(mut command: Command) -> Command {
    command.env("LIBTORCH", libtorch()).env_remove("LIBTORCH_USE_PYTORCH").env_remove("CUDA_VISIBLE_DEVICES");
    command
}

/// `line` may start with settings of the environment, as in a shell.
pub fn command(scratch: &Scratch, line: &str) -> Command {
    let (settings, line) = line.split_at(line.find("trainer ").unwrap());
    let mut command = using_it(scratch.command(line));
    command.envs(settings.split_whitespace().map(|setting| setting.split_once('=').unwrap()));
    command
}

pub fn run(scratch: &Scratch, line: &str) -> Outcome {
    Outcome::of(&mut command(scratch, line))
}

/// What the stand-in says as a program ends.
#[derive(Debug)]
pub struct Counts {
    pub peak_bytes: [usize; 2],
    pub sums_in_backward: usize,
    pub launches: usize,
    pub main_waits: usize,
    pub replays: usize,
}

impl Counts {
    pub fn gpus_used(&self) -> [bool; 2] {
        self.peak_bytes.map(|bytes| bytes > 0)
    }

    #[track_caller]
    pub fn of(outcome: &Outcome) -> Self {
        let (_, report) = outcome.err.rsplit_once("stand-in memory:").unwrap_or_else(|| panic!("{outcome:?}"));
        let numbers = Vec::from_iter(report.split_whitespace().filter_map(|word| word.parse().ok()));
        let [_, _, first, second, _, sums_in_backward, launches, main_waits, _, replays] = numbers[..] else {
            panic!("{report}")
        };
        Self { peak_bytes: [first, second], sums_in_backward, launches, main_waits, replays }
    }
}
