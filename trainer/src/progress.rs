//! Progress on standard error: a bar on a terminal, and otherwise a plain line now and then.

use std::time::{Duration, Instant};

use indicatif::{FormattedDuration, ProgressBar, ProgressDrawTarget, ProgressStyle};

use crate::team;

const BETWEEN_LINES: Duration = Duration::from_secs(15);

pub struct Progress {
    bar: ProgressBar,
    last_line: Instant,
    /// What was done before this process began.
    start: u64,
}

impl Progress {
    /// `unit` is what is counted, such as `step`.
    pub fn new(unit: &str, total: usize) -> Self {
        let style = ProgressStyle::with_template("{prefix} {pos}/{len} {wide_bar} {msg}");
        let bar = ProgressBar::new(total as u64).with_prefix(unit.to_owned());
        if !team::is_leader() {
            bar.set_draw_target(ProgressDrawTarget::hidden());
        }
        Self {
            bar: bar.with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar())),
            last_line: Instant::now(),
            start: 0,
        }
    }

    pub fn starting_at(mut self, done: usize) -> Self {
        self.start = done as u64;
        self
    }

    pub fn update(&mut self, done: usize, details: &str) {
        let total = self.bar.length().unwrap_or(0);
        let done = total.min(done as u64);
        let left = self.bar.elapsed().mul_f64((total - done) as f64 / done.saturating_sub(self.start).max(1) as f64);
        let message = format!("{details}{} left", FormattedDuration(left));
        if self.bar.is_hidden() && done > self.bar.position() && self.last_line.elapsed() >= BETWEEN_LINES {
            team::say(format!("{} {done}/{total}  {message}", self.bar.prefix()));
            self.last_line = Instant::now();
        }
        self.bar.set_message(message);
        self.bar.set_position(done);
    }

    pub fn advance(&mut self, by: usize) {
        self.update(self.bar.position() as usize + by, "");
    }

    pub fn note(&self, text: &str) {
        self.aside(|| team::say(text));
    }

    /// Takes the bar off the terminal meanwhile.
    pub fn aside<T>(&self, print: impl FnOnce() -> T) -> T {
        self.bar.suspend(print)
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
    }
}
