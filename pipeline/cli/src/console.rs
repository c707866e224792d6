//! Results on standard output, and messages and progress on standard error.

use std::{
    fmt::Display,
    io::{self, Write},
    process::ExitCode,
    sync::{
        LazyLock, Mutex, PoisonError,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use anyhow::Result;
use espalier_io::progress::{self, Bar};
use indicatif::{FormattedDuration, MultiProgress, ProgressBar, ProgressStyle};
use log::{Level, error, info};

use crate::{
    events::{self, Event},
    wording,
};

const BETWEEN_LINES: Duration = Duration::from_secs(15);

static BARS: LazyLock<MultiProgress> = LazyLock::new(MultiProgress::new);
static IS_MUTED: AtomicBool = AtomicBool::new(false);
static CAPTURED: Mutex<Option<String>> = Mutex::new(None);

struct Logger;

impl log::Log for Logger {
    /// Every process tells of its own errors and its own device. Other crates' messages are for their developers.
    fn enabled(&self, about: &log::Metadata) -> bool {
        let is_heard = about.level() == Level::Error || !IS_MUTED.load(Relaxed);
        about.target() == "device" || about.target().starts_with("espalier") && is_heard
    }

    /// It writes once, so that the lines of several processes do not mix, and survives a closed pipe or a full disk.
    fn log(&self, record: &log::Record) {
        let kind = match record.level() {
            _ if !self.enabled(record.metadata()) => return,
            Level::Error => "error: ",
            Level::Warn => "warning: ",
            Level::Info | Level::Debug | Level::Trace => "",
        };
        let line = wording::for_the_user(&format!("{kind}{}\n", record.args()));
        match CAPTURED.lock().unwrap_or_else(PoisonError::into_inner).as_mut() {
            Some(captured) => *captured += &line,
            None if *events::ARE_WANTED => {
                Event::Message { level: record.level().as_str(), text: line[kind.len()..].trim_end() }.send()
            }
            None => _ = BARS.suspend(|| io::stderr().write_all(line.as_bytes())),
        }
    }

    fn flush(&self) {}
}

/// A bar on a terminal, and otherwise a plain line now and then.
struct Shown {
    bar: ProgressBar,
    /// What was done before this process began.
    start: u64,
    last_line: Mutex<Instant>,
}

fn shown(unit: &str, done: usize, total: Option<usize>) -> Box<dyn Bar> {
    let template = match (unit, total) {
        ("byte", _) => "{wide_bar} {bytes} at {bytes_per_sec}",
        (_, Some(_)) => "{prefix} {pos}/{len} {wide_bar} {msg}",
        (_, None) => "{prefix}: {human_pos} sentences",
    };
    let style = ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_bar());
    let bar = BARS.add(total.map_or_else(ProgressBar::no_length, |total| ProgressBar::new(total as u64)));
    let bar = bar.with_style(style).with_prefix(unit.to_owned()).with_position(done as u64);
    Box::new(Shown { bar, start: done as u64, last_line: Instant::now().into() })
}

impl Bar for Shown {
    fn advance(&self, by: usize, details: &str) {
        let Some(total) = self.bar.length() else { return self.bar.inc(by as u64) };
        let done = total.min(self.bar.position() + by as u64);
        let left = self.bar.elapsed().mul_f64((total - done) as f64 / (done - self.start).max(1) as f64);
        let message = format!("{details}{} left", FormattedDuration(left));
        let mut last_line = self.last_line.lock().unwrap_or_else(PoisonError::into_inner);
        if BARS.is_hidden() && done > self.bar.position() && last_line.elapsed() >= BETWEEN_LINES {
            info!("{} {done}/{total}  {message}", self.bar.prefix());
            *last_line = Instant::now();
        }
        self.bar.set_message(message);
        self.bar.set_position(done);
    }
}

impl Drop for Shown {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
        BARS.remove(&self.bar);
    }
}

fn muted_or_told(unit: &str, done: usize, total: Option<usize>) -> Box<dyn Bar> {
    if IS_MUTED.load(Relaxed) { shown(unit, done, total) } else { events::bar(unit, done, total) }
}

/// From now on the libraries' messages and progress are shown.
pub fn open() {
    log::set_logger(&Logger).ok();
    log::set_max_level(log::LevelFilter::Info);
    if *events::ARE_WANTED {
        events::end_with_python();
    }
    progress::DISPLAY.get_or_init(|| if *events::ARE_WANTED { muted_or_told } else { shown });
}

/// For every rank but 0, which speaks for them all.
pub fn mute() {
    IS_MUTED.store(true, Relaxed);
    BARS.set_draw_target(indicatif::ProgressDrawTarget::hidden());
}

/// Gives the messages of `work`, and shows none.
pub fn captured<T>(work: impl FnOnce() -> T) -> (T, String) {
    let replace = |with| std::mem::replace(&mut *CAPTURED.lock().unwrap_or_else(PoisonError::into_inner), with);
    replace(Some(String::new()));
    (work(), replace(None).unwrap_or_default())
}

/// `println!` that returns an error where that would panic.
pub fn print(text: impl Display) -> Result<()> {
    if IS_MUTED.load(Relaxed) { Ok(()) } else { Ok(BARS.suspend(|| writeln!(io::stdout(), "{text}"))?) }
}

/// Shows a program's error and gives its exit status. A closed pipe is no error.
pub fn exit_code(outcome: Result<()>) -> ExitCode {
    match outcome {
        Err(cause) if cause.downcast_ref::<io::Error>().is_none_or(|io| io.kind() != io::ErrorKind::BrokenPipe) => {
            error!("{cause:#}");
            ExitCode::FAILURE
        }
        _ => ExitCode::SUCCESS,
    }
}
