//! `metrics.jsonl`, TensorBoard's events and the progress bar. Reading a loss waits for the device, so it is done on a thread of its own.

use std::{
    fs::{self, File},
    io::Write,
    path::{Path, PathBuf},
    sync::mpsc::{self, Receiver, Sender, SyncSender},
    thread::{Scope, ScopedJoinHandle},
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use espalier_corpus::{files, run::METRICS_FILE};
use indicatif::FormattedDuration;
use serde::{Deserialize, Serialize};
use tch::Tensor;

use super::{
    events::{EVENTS_FILE, Events},
    losses::LossSums,
    state::Place,
};
use crate::{progress::Progress, team};

/// How far the steps may run ahead of the thread that reads their losses.
const UNREAD_STEPS: usize = 8;

pub enum Event {
    /// `tokens` is the running total.
    Step {
        number: usize,
        losses: LossSums,
        gradient_norm: Tensor,
        lr: f64,
        tokens: usize,
    },
    Dev {
        number: usize,
        losses: LossSums,
    },
    Flush {
        seconds: Sender<f64>,
    },
    Saved,
}

pub struct Plan {
    pub steps: usize,
    pub epoch_steps: usize,
    pub log_every: usize,
}

#[derive(Serialize)]
struct StepLine {
    step: usize,
    next_word_loss: Option<f64>,
    attention_loss: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    action_loss: Option<f64>,
    gradient_norm: f64,
    lr: f64,
    tokens: usize,
    seconds: f64,
}

#[derive(Serialize)]
struct DevLine {
    after_step: usize,
    epoch: f64,
    dev_next_word_loss: Option<f64>,
    dev_attention_loss: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    dev_action_loss: Option<f64>,
}

fn read(losses: LossSums) -> [Option<f64>; 3] {
    [losses.next_word, losses.attention, losses.action].map(|loss| loss.map(|loss| loss.double_value(&[])))
}

fn describe(losses: [Option<f64>; 3]) -> String {
    let named = ["next-word", "attention", "action"].into_iter().zip(losses);
    let named: Vec<_> = named.filter_map(|(name, loss)| Some(format!("{name} {:.3}", loss?))).collect();
    if named.is_empty() { "no sentence that the model can take".to_owned() } else { named.join("  ") }
}

fn ensure_finite(step: usize, losses: [Option<f64>; 3], gradient_norm: f64) -> Result<()> {
    ensure!(
        losses.into_iter().flatten().chain([gradient_norm]).all(f64::is_finite),
        "training diverged at step {step}: a loss or gradient is not finite ({}). \
         No model was saved. Lower --lr or --lambda, or give --warmup or --clip.",
        describe(losses)
    );
    Ok(())
}

/// The lines up to a step. What follows was written after the checkpoint, and will be again.
fn lines_up_to(step: usize, path: &Path) -> Result<Vec<Vec<u8>>> {
    #[derive(Deserialize)]
    struct Line {
        #[serde(alias = "after_step")]
        step: usize,
    }
    let text = if path.exists() {
        fs::read(path).with_context(|| format!("cannot read {}", path.display()))?
    } else {
        Vec::new()
    };
    let step_of = |line: &[u8]| serde_json::from_slice(line).ok().map(|line: Line| line.step);
    let whole = || text.split_inclusive(|&byte| byte == b'\n').filter(|line| line.ends_with(b"\n"));
    if step > 0 && (text.is_empty() || whole().any(|line| step_of(line).is_none())) {
        team::say(format!(
            "warning: {} has lost or damaged lines, whose steps will be missing from it",
            path.display()
        ));
    }
    Ok(whole().filter(|line| step_of(line).is_some_and(|own| step > 0 && own <= step)).map(<[u8]>::to_vec).collect())
}

/// A file that grows as the steps go.
struct Log {
    path: PathBuf,
    file: File,
}

impl Log {
    fn starting_with(bytes: &[u8], path: PathBuf) -> Result<Self> {
        files::write(&path, bytes)?;
        let file =
            File::options().append(true).open(&path).with_context(|| format!("cannot write {}", path.display()))?;
        Ok(Self { path, file })
    }

    fn append(&mut self, bytes: &[u8]) -> Result<()> {
        self.file.write_all(bytes).with_context(|| self.failure())
    }

    fn sync(&self) -> Result<()> {
        self.file.sync_data().with_context(|| self.failure())
    }

    fn failure(&self) -> String {
        format!("cannot write {}. Once there is room, give the same command to go on", self.path.display())
    }
}

/// The way to the recorder's thread, which only the leader has.
pub struct Recording<'scope>(Option<(SyncSender<Event>, ScopedJoinHandle<'scope, Result<f64>>)>);

impl<'scope> Recording<'scope> {
    pub fn start(scope: &'scope Scope<'scope, '_>, folder: &Path, plan: Plan, place: &Place) -> Result<Self> {
        if !team::is_leader() {
            return Ok(Self(None));
        }
        let (lines, mut events) = (lines_up_to(place.step, &folder.join(METRICS_FILE))?, Events::new(place.seconds));
        let records = lines.iter().map(|line| events.of_line(line)).collect::<Result<Vec<_>>>()?;
        let metrics = Log::starting_with(&lines.concat(), folder.join(METRICS_FILE))?;
        let board = Log::starting_with(&[events.header(), records.concat()].concat(), folder.join(EVENTS_FILE))?;
        let progress = Progress::new("step", plan.steps).starting_at(place.step);
        let recorder = Recorder { metrics, board, events, progress, plan, seconds: place.seconds };
        let (events, inbox) = mpsc::sync_channel(UNREAD_STEPS);
        Ok(Self(Some((events, scope.spawn(move || recorder.record(inbox))))))
    }

    /// Fails with the error that has stopped the recorder, if one has.
    pub fn send(&mut self, event: Event) -> Result<()> {
        if self.0.as_ref().is_some_and(|(events, _)| events.send(event).is_err()) {
            self.finish()?;
        }
        Ok(())
    }

    /// Waits until every step is known to be finite and is on the disk. Gives the seconds spent training.
    pub fn flush(&mut self) -> Result<f64> {
        let (seconds, answer) = mpsc::channel();
        self.send(Event::Flush { seconds })?;
        answer.recv().or_else(|_| self.finish())
    }

    pub fn finish(&mut self) -> Result<f64> {
        let Some((events, thread)) = self.0.take() else { return Ok(0.0) };
        drop(events);
        thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }
}

struct Recorder {
    metrics: Log,
    board: Log,
    events: Events,
    progress: Progress,
    plan: Plan,
    seconds: f64,
}

impl Recorder {
    fn record(mut self, events: Receiver<Event>) -> Result<f64> {
        let mut last_event = Instant::now();
        for event in events {
            match event {
                Event::Step { number, losses, gradient_norm, lr, tokens } => {
                    let (losses, gradient_norm) = (read(losses), gradient_norm.double_value(&[]));
                    self.seconds += std::mem::replace(&mut last_event, Instant::now()).elapsed().as_secs_f64();
                    ensure_finite(number, losses, gradient_norm)?;
                    let (Plan { steps, log_every, .. }, seconds) = (&self.plan, self.seconds);
                    let (is_last, rate) = (number == *steps, format!("{:.0} tokens/s", tokens as f64 / seconds));
                    if number % log_every == 0 || number == 1 || is_last {
                        let [next_word_loss, attention_loss, action_loss] = losses;
                        self.write(&StepLine {
                            step: number,
                            next_word_loss,
                            attention_loss,
                            action_loss,
                            gradient_norm,
                            lr,
                            tokens,
                            seconds,
                        })?;
                    }
                    self.progress.update(number, &format!("{}  {rate}  ", describe(losses)));
                    if is_last {
                        let time = FormattedDuration(Duration::from_secs_f64(seconds));
                        self.progress.note(&format!("Trained {number} steps in {time}, at {rate}."));
                    }
                    continue;
                }
                Event::Dev { number, losses } => {
                    let (losses, epoch) = (read(losses), number as f64 / self.plan.epoch_steps as f64);
                    ensure_finite(number, losses, 0.0)?;
                    let [dev_next_word_loss, dev_attention_loss, dev_action_loss] = losses;
                    self.write(&DevLine {
                        after_step: number,
                        epoch,
                        dev_next_word_loss,
                        dev_attention_loss,
                        dev_action_loss,
                    })?;
                    self.progress.note(&format!(
                        "epoch {}, dev: {}",
                        (epoch * 100.0).round() / 100.0,
                        describe(losses)
                    ));
                }
                Event::Flush { seconds } => {
                    self.metrics.sync()?;
                    seconds.send(self.seconds)?;
                }
                Event::Saved => {}
            }
            // The time spent on the dev split and on checkpoints is not time spent training.
            last_event = Instant::now();
        }
        self.metrics.sync().and_then(|()| self.board.sync()).map(|()| self.seconds)
    }

    fn write(&mut self, line: &impl Serialize) -> Result<()> {
        let line = serde_json::to_string(line)? + "\n";
        self.metrics.append(line.as_bytes())?;
        self.board.append(&self.events.of_line(line.as_bytes())?)
    }
}
