//! How far some work has come. As with `log`, nothing shows unless the program has installed a display.

use std::sync::OnceLock;

pub trait Bar: Send + Sync {
    /// `details` is shown beside the count.
    fn advance(&self, by: usize, details: &str);
}

/// Takes the arguments of `Progress::resumed`.
pub type Display = fn(&str, usize, Option<usize>) -> Box<dyn Bar>;

pub static DISPLAY: OnceLock<Display> = OnceLock::new();

pub struct Progress(Option<Box<dyn Bar>>);

impl Progress {
    /// `unit` is what is counted, such as `step`.
    pub fn new(unit: &str, total: impl Into<Option<usize>>) -> Self {
        Self::resumed(unit, 0, total.into())
    }

    pub fn resumed(unit: &str, done: usize, total: Option<usize>) -> Self {
        Self(DISPLAY.get().map(|display| display(unit, done, total)))
    }

    pub fn advance(&self, by: usize) {
        self.advance_with(by, "");
    }

    pub fn advance_with(&self, by: usize, details: &str) {
        self.0.iter().for_each(|bar| bar.advance(by, details));
    }
}
