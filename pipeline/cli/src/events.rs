//! What the Python package hears in place of the console: a marked line of JSON on standard error for each event.
//!
//! The package and the programs come in one wheel, so this is no part of the interface.

use std::{
    env,
    io::{self, Write},
    process,
    sync::{
        LazyLock, Mutex, PoisonError,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    thread,
    time::{Duration, Instant},
};

use espalier_io::progress::Bar;
use serde::Serialize;

/// Tells an event from what libraries and other programs write.
const MARK: char = '\x1e';
/// Work that is shorter shows no bar.
const BETWEEN_NEWS: Duration = Duration::from_millis(200);

pub static ARE_WANTED: LazyLock<bool> = LazyLock::new(|| env::var_os("ESPALIER_EVENTS").is_some());

#[derive(Serialize)]
#[serde(tag = "event", rename_all = "lowercase")]
pub enum Event<'a> {
    Message {
        level: &'a str,
        text: &'a str,
    },
    Progress {
        bar: &'a str,
        unit: &'a str,
        done: usize,
        total: Option<usize>,
        details: &'a str,
        is_over: bool,
    },
    /// So many bytes of an Arrow stream follow on standard output. `seconds` is the model's own time.
    Reply {
        bytes: usize,
        pictures: &'a [String],
        seconds: Option<f64>,
    },
}

impl Event<'_> {
    /// It writes once, so that the lines of several processes do not mix.
    pub fn send(&self) {
        if let Ok(json) = serde_json::to_string(self) {
            _ = io::stderr().write_all(format!("{MARK}{json}\n").as_bytes());
        }
    }
}

struct Told {
    name: String,
    unit: String,
    total: Option<usize>,
    state: Mutex<State>,
}

struct State {
    done: usize,
    last_news: Instant,
    is_shown: bool,
}

pub fn bar(unit: &str, done: usize, total: Option<usize>) -> Box<dyn Bar> {
    static BARS: AtomicUsize = AtomicUsize::new(0);
    let name = format!("{}-{}", process::id(), BARS.fetch_add(1, Relaxed));
    let state = State { done, last_news: Instant::now(), is_shown: false }.into();
    Box::new(Told { name, unit: unit.to_owned(), total, state })
}

impl Told {
    fn tell(&self, done: usize, details: &str, is_over: bool) {
        let done = done.min(self.total.unwrap_or(done));
        Event::Progress { bar: &self.name, unit: &self.unit, done, total: self.total, details, is_over }.send();
    }
}

impl Bar for Told {
    fn advance(&self, by: usize, details: &str) {
        let mut state = self.state.lock().unwrap_or_else(PoisonError::into_inner);
        state.done += by;
        let has_more = self.total.is_none_or(|total| state.done < total);
        if has_more && state.last_news.elapsed() >= BETWEEN_NEWS {
            (state.last_news, state.is_shown) = (Instant::now(), true);
            self.tell(state.done, details, false);
        }
    }
}

impl Drop for Told {
    fn drop(&mut self) {
        let state = self.state.lock().unwrap_or_else(PoisonError::into_inner);
        if state.is_shown {
            self.tell(state.done, "", true);
        }
    }
}

/// The package starts a program as the leader of a session, and holds the other end of its standard input. However
/// Python ends, that end closes, and then so does all that the program has started.
pub fn end_with_python() {
    // SAFETY: these calls take no pointer but the one to `input`, which outlives its call.
    unsafe {
        if libc::getsid(0) != libc::getpid() {
            return;
        }
        thread::spawn(|| {
            let mut input = libc::pollfd { fd: libc::STDIN_FILENO, events: libc::POLLHUP, revents: 0 };
            while libc::poll(&mut input, 1, -1) < 1 {}
            libc::kill(0, libc::SIGKILL);
        });
    }
}
