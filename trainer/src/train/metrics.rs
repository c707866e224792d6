//! `metrics.jsonl` and the progress bar. Reading a loss waits for the device, so it is done on a thread of its own.

use std::{
    fs::File,
    io::Write,
    path::{Path, PathBuf},
    sync::mpsc::Receiver,
    time::Instant,
};

use anyhow::{Context, Result, ensure};
use espalier_corpus::run::{Finished, METRICS_FILE};
use indicatif::FormattedDuration;
use serde::Serialize;
use tch::Tensor;

use super::steps::LossSums;
use crate::progress::Progress;

pub enum Event {
    Step { number: usize, losses: LossSums, gradient_norm: Tensor, lr: f64, tokens: usize },
    Dev { number: usize, losses: LossSums },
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

pub struct Recorder {
    path: PathBuf,
    file: File,
    progress: Progress,
    steps: usize,
    epoch_steps: usize,
    log_every: usize,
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

impl Recorder {
    pub fn create(folder: &Path, steps: usize, epoch_steps: usize, log_every: usize) -> Result<Self> {
        let path = folder.join(METRICS_FILE);
        let file = File::create(&path).with_context(|| format!("cannot write {}", path.display()))?;
        Ok(Self { path, file, progress: Progress::new("step", steps), steps, epoch_steps, log_every })
    }

    pub fn record(mut self, events: Receiver<Event>) -> Result<Finished> {
        let (mut totals, mut last_event) = (Finished::default(), Instant::now());
        for event in events {
            match event {
                Event::Step { number, losses, gradient_norm, lr, tokens } => {
                    let (losses, gradient_norm) = (read(losses), gradient_norm.double_value(&[]));
                    totals.steps = number;
                    totals.tokens += tokens;
                    totals.seconds += std::mem::replace(&mut last_event, Instant::now()).elapsed().as_secs_f64();
                    ensure_finite(number, losses, gradient_norm)?;
                    if number % self.log_every == 0 || number == 1 || number == self.steps {
                        let ([next_word_loss, attention_loss, action_loss], tokens, seconds) =
                            (losses, totals.tokens, totals.seconds);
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
                    self.progress
                        .update(number, &format!("{}  {:.0} tokens/s  ", describe(losses), totals.tokens_a_second()));
                }
                Event::Dev { number, losses } => {
                    let (losses, epoch) = (read(losses), number as f64 / self.epoch_steps as f64);
                    // The time spent on the dev split is not time spent training.
                    last_event = Instant::now();
                    ensure_finite(number, losses, 0.0)?;
                    self.write(&DevLine {
                        after_step: number,
                        epoch,
                        dev_next_word_loss: losses[0],
                        dev_attention_loss: losses[1],
                        dev_action_loss: losses[2],
                    })?;
                    self.progress.note(&format!(
                        "epoch {}, dev: {}",
                        (epoch * 100.0).round() / 100.0,
                        describe(losses)
                    ));
                }
            }
        }
        if totals.steps == self.steps {
            let time = FormattedDuration(std::time::Duration::from_secs_f64(totals.seconds));
            self.progress.note(&format!(
                "Trained {} steps in {time}, at {:.0} tokens/s.",
                totals.steps,
                totals.tokens_a_second()
            ));
        }
        Ok(totals)
    }

    fn write(&mut self, line: &impl Serialize) -> Result<()> {
        let line = serde_json::to_string(line)? + "\n";
        self.file.write_all(line.as_bytes()).with_context(|| format!("cannot write {}", self.path.display()))
    }
}
