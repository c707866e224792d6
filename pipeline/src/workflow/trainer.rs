//! Starting the trainer, and passing on the signals that ask it to save and stop.

use std::{
    env,
    ffi::OsStr,
    fmt,
    fs::File,
    io::{self, Read, Seek},
    os::unix::process::{CommandExt, ExitStatusExt},
    path::PathBuf,
    process::{Command, ExitCode, Stdio},
    sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError},
    thread,
};

use anyhow::{Context, Result, bail, ensure};
use espalier_cli::{
    console,
    trainer::{DirectCommand, WORK_LEFT},
    wording::{self, Typed},
};
use shared_child::{SharedChild, unix::SharedChildExt};
use signal_hook::{consts::*, iterator::Signals};

use crate::setup;

struct Running {
    is_watching: bool,
    trainers: Vec<Arc<SharedChild>>,
    signal: Option<i32>,
    /// Whether the trainers speak to logs, where the user would not see that they are stopping.
    are_unheard: bool,
}

static RUNNING: Mutex<Running> =
    Mutex::new(Running { is_watching: false, trainers: Vec::new(), signal: None, are_unheard: false });

fn running() -> MutexGuard<'static, Running> {
    RUNNING.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The trainer has ended with this status, and has said why.
#[derive(Debug)]
struct Ended(u8);

impl fmt::Display for Ended {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the trainer ended with status {}", self.0)
    }
}

pub fn exit_code(outcome: Result<()>) -> ExitCode {
    match outcome.as_ref().err().and_then(|error| error.downcast_ref()) {
        Some(&Ended(code)) => code.into(),
        None => console::exit_code(outcome),
    }
}

pub fn is_stopping() -> bool {
    running().signal.is_some()
}

/// With no trainer running there is nothing to save, so a signal ends this process as usual.
fn pass_on(signal: i32) {
    let mut running = running();
    let is_first = running.signal.replace(signal).is_none();
    if is_first && running.trainers.is_empty() {
        signal_hook::low_level::emulate_default_handler(signal).ok();
    } else if is_first && running.are_unheard {
        log::info!("Stopping, once each training has saved its checkpoint.");
    }
    running
        .trainers
        .iter()
        .for_each(|trainer| _ = trainer.send_signal(if signal == SIGQUIT { SIGKILL } else { signal }));
}

fn program() -> Result<PathBuf> {
    let path = env::current_exe()?.canonicalize()?.with_file_name("espalier-trainer");
    ensure!(path.is_file(), "there is no {} yet. `espalier setup` says how to install the trainer.", path.display());
    Ok(path)
}

/// The folder of the libtorch that the trainer would use, if it has one.
pub fn its_libtorch() -> Result<Option<PathBuf>> {
    let output = Command::new(program()?).arg("locate").output()?;
    Ok(output.status.success().then(|| String::from_utf8_lossy(&output.stdout).trim_end().into()))
}

fn command(needs_libtorch: bool, typed: &Typed) -> Result<Command> {
    static HAS_LIBTORCH: OnceLock<()> = OnceLock::new();
    if needs_libtorch && HAS_LIBTORCH.set(()).is_ok() && its_libtorch()?.is_none() {
        setup::libtorch(&Default::default(), None)?;
    }
    let mut command = Command::new(program()?);
    command.env(wording::TYPED_VARIABLE, serde_json::to_string(typed)?);
    Ok(command)
}

/// This process becomes the trainer, with the same arguments.
pub fn hand_over(direct: &DirectCommand) -> Result<()> {
    let needs_libtorch = !matches!(direct, DirectCommand::Suites(_) | DirectCommand::Doctor(_));
    become_it(needs_libtorch, env::args_os().skip(1))
}

pub fn become_it(needs_libtorch: bool, words: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Result<()> {
    Err(command(needs_libtorch, wording::typed())?.args(words).exec()).context("cannot start espalier-trainer")
}

/// Gives what it printed, if that was piped, and `None` if a check has found work left.
fn call(words: &[String], typed: &Typed, stdout: Stdio, log: Option<&File>) -> Result<Option<String>> {
    let (mut command, mut state) = (command(true, typed)?, running());
    if !std::mem::replace(&mut state.is_watching, true) {
        let mut signals = Signals::new([SIGINT, SIGTERM, SIGUSR1, SIGQUIT])?;
        thread::spawn(move || signals.forever().for_each(pass_on));
    }
    ensure!(state.signal.is_none(), "stopped. Give the same command again to go on.");
    let stderr = log.map(File::try_clone).transpose()?.map_or_else(Stdio::inherit, Stdio::from);
    let trainer = SharedChild::spawn(command.args(words).stdin(Stdio::null()).stdout(stdout).stderr(stderr));
    let trainer = Arc::new(trainer.context("cannot start espalier-trainer")?);
    state.trainers.push(trainer.clone());
    state.are_unheard = log.is_some();
    drop(state);
    let (printed, status) = (trainer.take_stdout().map(io::read_to_string).transpose(), trainer.wait());
    running().trainers.retain(|other| other.id() != trainer.id());
    let status = status?;
    match (status.code().map(|code| code as u8), log) {
        (Some(0), _) => Ok(Some(printed?.unwrap_or_default().trim_end_matches('\n').to_owned())),
        (Some(WORK_LEFT), _) => Ok(None),
        (Some(_), Some(log)) => bail!(cause(&written_to(log)?)),
        (Some(code), None) => bail!(Ended(code)),
        (None, _) if is_stopping() => bail!(Ended(128 + status.signal().unwrap_or_default() as u8)),
        (None, _) => bail!("the trainer was ended by a {status}. If memory ran out, lower --micro-batch-tokens."),
    }
}

/// Its messages go to `log` or else to the console, as they do for the next two.
pub fn ask(words: &[String], typed: &Typed, log: Option<&File>) -> Result<String> {
    call(words, typed, Stdio::piped(), log)?.context(Ended(WORK_LEFT))
}

pub fn check(mut words: Vec<String>, log: Option<&File>) -> Result<Option<String>> {
    words.insert(1, "--check".to_owned());
    call(&words, wording::typed(), Stdio::piped(), log)
}

pub fn show(words: &[String], log: Option<&File>) -> Result<()> {
    call(words, wording::typed(), log.map(File::try_clone).transpose()?.map_or_else(Stdio::inherit, Stdio::from), log)?
        .context(Ended(WORK_LEFT))
        .map(drop)
}

pub fn written_to(mut log: &File) -> Result<String> {
    let mut bytes = Vec::new();
    log.rewind().and_then(|()| log.read_to_end(&mut bytes))?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

/// The error in what a trainer said, or else its last lines.
fn cause(said: &str) -> String {
    let lines = Vec::from_iter(said.lines());
    let start = lines.iter().position(|line| line.starts_with("error: ")).unwrap_or(lines.len().saturating_sub(3));
    lines[start..].join("\n").trim_start_matches("error: ").to_owned()
}
