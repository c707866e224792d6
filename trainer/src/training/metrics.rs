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
use espalier_formats::run::METRICS_FILE;
use espalier_io::{files, progress::Progress};
use indicatif::FormattedDuration;
use log::{info, warn};
use serde::{Deserialize, Serializer};
use serde_json::Value;
use tch::Tensor;

use super::{
    events::{EVENTS_FILE, Events},
    state::Place,
};
use crate::models::{ATTENTION, Losses, NEXT_WORD, OBJECTIVE};

/// How far the steps may run ahead of the thread that reads their losses.
const UNREAD_STEPS: usize = 8;

pub enum Event {
    /// `tokens` is the running total.
    Step {
        number: usize,
        losses: Losses,
        gradient_norm: Tensor,
        lr: f64,
        tokens: usize,
    },
    Dev {
        number: usize,
        losses: Losses,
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

/// The terms, read from the device.
struct Terms(Vec<(&'static str, f64)>);

impl Terms {
    fn finite(losses: Losses, step: usize, gradient_norm: f64) -> Result<Self> {
        let terms = losses.0.into_iter().filter(|(name, _)| *name != OBJECTIVE);
        let terms = Self(terms.map(|(name, value)| (name, value.double_value(&[]))).collect());
        ensure!(
            terms.0.iter().all(|(_, value)| value.is_finite()) && gradient_norm.is_finite(),
            "training diverged at step {step}: a loss or gradient is not finite ({}). \
             No model was saved. Lower --lr or --lambda, or give --warmup or --clip.",
            terms.described()
        );
        Ok(terms)
    }

    fn described(&self) -> String {
        let named = Vec::from_iter(self.0.iter().map(|(name, value)| format!("{} {value:.3}", name.replace('_', "-"))));
        if named.is_empty() { "no sentence that the model can take".to_owned() } else { named.join("  ") }
    }

    /// Every line has the next-word and the attention loss, if only as null.
    fn fields(&self, prefix: &str) -> Fields {
        let (always, names) = ([NEXT_WORD, ATTENTION], self.0.iter().map(|(name, _)| *name));
        let value = |name| self.0.iter().find_map(|&(own, value)| (own == name).then_some(value));
        let names = always.into_iter().chain(names.filter(|name| !always.contains(name)));
        names.map(|name| (format!("{prefix}{name}_loss"), value(name).into())).collect()
    }
}

/// Those of a line, in their order.
type Fields = Vec<(String, Value)>;

fn fields<const N: usize>(named: [(&str, Value); N]) -> Fields {
    named.map(|(name, value)| (name.to_owned(), value)).into()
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
        warn!("{} has lost or damaged lines, whose steps will be missing from it", path.display());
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

/// The channel to the thread that writes the metrics. Only rank 0 has one.
pub struct Recording<'scope>(Option<(SyncSender<Event>, ScopedJoinHandle<'scope, Result<f64>>)>);

impl<'scope> Recording<'scope> {
    pub fn start(
        scope: &'scope Scope<'scope, '_>,
        folder: &Path,
        plan: Plan,
        place: &Place,
        rank: usize,
    ) -> Result<Self> {
        if rank > 0 {
            return Ok(Self(None));
        }
        let (lines, mut events) = (lines_up_to(place.step, &folder.join(METRICS_FILE))?, Events::new(place.seconds));
        let records = lines.iter().map(|line| events.of_line(line)).collect::<Result<Vec<_>>>()?;
        let metrics = Log::starting_with(&lines.concat(), folder.join(METRICS_FILE))?;
        let tensorboard = Log::starting_with(&[events.header(), records.concat()].concat(), folder.join(EVENTS_FILE))?;
        let progress = Progress::resumed("step", place.step, Some(plan.steps));
        let recorder = Recorder { metrics, tensorboard, events, progress, plan, seconds: place.seconds };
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
    tensorboard: Log,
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
                    let gradient_norm = gradient_norm.double_value(&[]);
                    let terms = Terms::finite(losses, number, gradient_norm)?;
                    self.seconds += std::mem::replace(&mut last_event, Instant::now()).elapsed().as_secs_f64();
                    let (Plan { steps, log_every, .. }, seconds) = (&self.plan, self.seconds);
                    let (is_last, rate) = (number == *steps, format!("{:.0} tokens/s", tokens as f64 / seconds));
                    if number % log_every == 0 || number == 1 || is_last {
                        let norm = ("gradient_norm", gradient_norm.into());
                        let rest =
                            fields([norm, ("lr", lr.into()), ("tokens", tokens.into()), ("seconds", seconds.into())]);
                        self.write(&[fields([("step", number.into())]), terms.fields(""), rest])?;
                    }
                    self.progress.advance_with(1, &format!("{}  {rate}  ", terms.described()));
                    if is_last {
                        let time = FormattedDuration(Duration::from_secs_f64(seconds));
                        info!("Trained {number} steps in {time}, at {rate}.");
                    }
                    continue;
                }
                Event::Dev { number, losses } => {
                    let (terms, epoch) =
                        (Terms::finite(losses, number, 0.0)?, number as f64 / self.plan.epoch_steps as f64);
                    self.write(&[
                        fields([("after_step", number.into()), ("epoch", epoch.into())]),
                        terms.fields("dev_"),
                    ])?;
                    info!("epoch {}, dev: {}", (epoch * 100.0).round() / 100.0, terms.described());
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
        self.metrics.sync().and_then(|()| self.tensorboard.sync()).map(|()| self.seconds)
    }

    fn write(&mut self, parts: &[Fields]) -> Result<()> {
        let mut line = Vec::new();
        serde_json::Serializer::new(&mut line).collect_map(parts.concat())?;
        line.push(b'\n');
        self.metrics.append(&line)?;
        self.tensorboard.append(&self.events.of_line(&line)?)
    }
}
