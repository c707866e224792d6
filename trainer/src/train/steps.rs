//! The one training loop.

use std::{path::Path, sync::mpsc, thread};

use anyhow::{Result, ensure};
use espalier_corpus::{
    dataset::{Dataset, Split, SplitReader},
    files,
    run::{Finished, Length, Run},
};
use rand::RngCore;
use tch::Tensor;

use super::{
    metrics::{Event, Recorder},
    optimizer::{Optimizer, lr_share},
    passes::Passes,
};
use crate::{
    data::{self, Batcher, Order, Purpose},
    models::{Losses, Mode, Trainable},
    torch::{self, Hardware},
};

/// How far the steps may run ahead of the thread that reads their losses.
const UNREAD_STEPS: usize = 8;

const TRACED_STEPS: usize = 3;

/// Where and how a run is carried out.
pub struct Site<'a> {
    pub folder: &'a Path,
    pub hardware: &'a Hardware,
    /// Where a trace of the last steps goes.
    pub profile: Option<&'a Path>,
}

/// The sum of a batch's pieces.
#[derive(Default)]
pub struct LossSums {
    objective: Option<Tensor>,
    pub next_word: Option<Tensor>,
    pub attention: Option<Tensor>,
    pub action: Option<Tensor>,
}

impl LossSums {
    fn add(&mut self, losses: Losses) {
        for (sum, share) in [
            (&mut self.objective, Some(losses.objective)),
            (&mut self.next_word, Some(losses.next_word)),
            (&mut self.attention, losses.attention),
            (&mut self.action, losses.action),
        ] {
            *sum = sum.take().into_iter().chain(share.map(|share| share.detach())).reduce(|sum, share| sum + share);
        }
    }
}

struct Best {
    step: usize,
    dev_loss: f64,
    parameters: Vec<Tensor>,
}

/// Starts the run's folder, and ends with the model saved in it.
pub fn train<M: Trainable>(model: &M, dataset: &Dataset, run: &Run, site: &Site) -> Result<Finished> {
    let (settings, &Site { folder, hardware, profile }) = (&run.settings, site);
    let mode = Mode::Train { kernels: hardware.kernels, bucketed: run.execution.cuda_graphs };
    let (mut passes, batcher) = (Passes::new(model, mode), model.batcher(mode));
    let order =
        Order::new(dataset.split(Split::Train)?, settings.seed, settings.batch_size).reading(M::Batcher::COLUMNS);
    let dev = dataset.has(Split::Dev).then(|| dataset.split(Split::Dev)).transpose()?;
    let epoch_steps = order.steps_in_an_epoch();
    let steps = match settings.length {
        Length::Epochs(epochs) => epochs.saturating_mul(epoch_steps),
        Length::Steps(steps) => steps,
    };
    let mut optimizer = Optimizer::new(model.parameters(), settings);
    run.write(folder)?;
    let recorder = Recorder::create(folder, steps, epoch_steps, run.execution.log_every)?;

    let mut best = None::<Best>;
    let finished = thread::scope(|scope| -> Result<_> {
        let (events, inbox) = mpsc::sync_channel(UNREAD_STEPS);
        let recording = scope.spawn(move || recorder.record(inbox));
        let mut skipped = 0;
        for step in data::prefetch(scope, order, model.batcher(mode), 1..=steps, &hardware.micro_batch) {
            let mut step = step?;
            let number = step.number;
            if profile.is_some() && number == steps.saturating_sub(TRACED_STEPS) + 1 {
                torch::start_trace(hardware.device);
            }
            skipped += if number <= epoch_steps { step.skipped } else { 0 };
            if step.totals.sentences > 0 {
                let seed = data::random_stream(settings.seed, Purpose::Dropout, [number as u64, 0]).next_u32();
                let mut losses = LossSums::default();
                passes
                    .run(&mut step, seed.into(), &hardware.micro_batch)?
                    .into_iter()
                    .for_each(|share| losses.add(share));
                let lr = settings.lr * lr_share(settings.schedule, settings.warmup, number, steps);
                let gradient_norm = optimizer.step(lr);
                let tokens = batcher.predicted_tokens(&step.totals);
                // A failed send means that the recorder has stopped, with an error of its own.
                if events.send(Event::Step { number, losses, gradient_norm, lr, tokens }).is_err() {
                    break;
                }
            }
            if let Some(path) = profile.filter(|_| number == steps) {
                files::write_with(path, |_, partial| torch::save_trace(partial))?;
            }
            let is_measured = number % epoch_steps == 0 || M::KEEPS_BEST_EPOCH && number == steps;
            let Some(dev) = dev.as_ref().filter(|_| is_measured) else { continue };
            let losses = hardware.micro_batch.halving(usize::MAX, |limit| measure(model, dev, limit))?;
            if M::KEEPS_BEST_EPOCH
                && let Some(dev_loss) = losses.objective.as_ref().map(|loss| loss.double_value(&[]))
                && best.as_ref().is_none_or(|best| dev_loss < best.dev_loss)
            {
                best = Some(Best { step: number, dev_loss, parameters: model.parameters().snapshot() });
            }
            if events.send(Event::Dev { number, losses }).is_err() {
                break;
            }
        }
        drop(events);
        let recorded = recording.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?;
        Ok(Finished { skipped_sentences: skipped, ..recorded })
    })?;

    ensure!(
        finished.tokens > 0,
        "every training sentence is longer than the model's context. Give a model with a longer one."
    );
    if finished.skipped_sentences > 0 {
        eprintln!(
            "warning: skipped {} training sentence(s) longer than the model's context",
            finished.skipped_sentences
        );
    }
    if let Some(Best { step, parameters, .. }) = best.as_ref().filter(|best| best.step < steps) {
        eprintln!("Keeping the model of epoch {}, which has the lowest dev loss.", step / epoch_steps);
        model.parameters().restore(parameters);
    }
    model.save(folder)?;
    Ok(Finished { kept_step: best.map(|best| best.step), ..finished })
}

fn measure<M: Trainable>(model: &M, split: &SplitReader, limit: usize) -> Result<LossSums> {
    let (batcher, mut sums) = (model.batcher(Mode::Measure), LossSums::default());
    let _no_gradients = tch::no_grad_guard();
    let add = |rows: &[&_], totals: &_| sums.add(model.losses(&batcher.batch(rows, totals), Mode::Measure));
    data::for_each_piece(|| split.groups(M::Batcher::COLUMNS), |row| batcher.fits(row), limit, add)?;
    Ok(sums)
}
