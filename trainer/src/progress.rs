//! Progress on standard error: a bar on a terminal, and otherwise a plain line now and then.

use std::time::{Duration, Instant};

use indicatif::{FormattedDuration, ProgressBar, ProgressStyle};

const BETWEEN_LINES: Duration = Duration::from_secs(15);

pub struct Progress {
    bar: ProgressBar,
    last_line: Instant,
}

impl Progress {
    /// `unit` is what is counted, such as `step`.
    pub fn new(unit: &str, total: usize) -> Self {
        let style = ProgressStyle::with_template("{prefix} {pos}/{len} {wide_bar} {msg}");
        let bar = ProgressBar::new(total as u64).with_prefix(unit.to_owned());
        Self { bar: bar.with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar())), last_line: Instant::now() }
    }

    pub fn update(&mut self, done: usize, details: &str) {
        let (done, total) = (done as u64, self.bar.length().unwrap_or(0));
        let left = self.bar.elapsed().mul_f64(total.saturating_sub(done) as f64 / done.max(1) as f64);
        let message = format!("{details}{} left", FormattedDuration(left));
        if self.bar.is_hidden() && self.last_line.elapsed() >= BETWEEN_LINES {
            eprintln!("{} {done}/{total}  {message}", self.bar.prefix());
            self.last_line = Instant::now();
        }
        self.bar.set_message(message);
        self.bar.set_position(done);
    }

    pub fn advance(&mut self, by: usize) {
        self.update(self.bar.position() as usize + by, "");
    }

    pub fn note(&self, text: &str) {
        self.aside(|| eprintln!("{text}"));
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
