//! The one training loop.

use std::{
    fmt, mem,
    path::Path,
    sync::atomic::{AtomicI32, Ordering::Relaxed},
    thread,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use espalier_formats::{
    dataset::{Dataset, Split, SplitReader},
    run::{Finished, Length, ModelKind, Replay, Run},
};
use log::{info, warn};
use rand::RngCore;

use super::{
    checkpoints::Checkpoints,
    metrics::{Event, Plan, Recording},
    optimizer::lr_share,
    passes::Passes,
    state::{Place, State},
};
use crate::{
    data::{self, Batcher, Purpose, Sampler},
    models::{ATTENTION, Losses, Mode, NEXT_WORD, OBJECTIVE, TREEREG, Trainable},
    torch::{Hardware, ProcessGroup, Trace},
};

const TRACED_STEPS: usize = 3;
/// In a trial, libraries set themselves up during these.
const UNTIMED_STEPS: usize = 3;
/// How often in a run the treebank is measured, so that forgetting shows as a curve.
const TREEBANK_MEASURES: usize = 20;

#[derive(Clone, Copy)]
pub enum Trial {
    /// All batches are made, and none is trained on.
    Loading,
    /// It trains for about so long.
    Training(Duration),
}

/// Where and how a run is carried out.
#[derive(Clone, Copy)]
pub struct Site<'a> {
    pub folder: &'a Path,
    /// For a run on plain text.
    pub treebank: Option<&'a Dataset>,
    pub hardware: &'a Hardware,
    pub save_every: Option<usize>,
    pub save_after: Duration,
    /// Where a trace of the last steps goes.
    pub profile: Option<&'a Path>,
    /// Given where steps are only timed, and nothing is written.
    pub trial: Option<Trial>,
    /// Called before the first step. The number that it gives is 0, until a signal asks training to save and stop.
    pub watch_signals: &'a dyn Fn() -> Result<&'static AtomicI32>,
}

/// The error with which all processes stop together.
#[derive(Debug)]
pub struct Stopped {
    pub signal: i32,
    pub step: usize,
    pub steps: usize,
}

impl fmt::Display for Stopped {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Stopped and saved after step {} of {}. Give the same command again to go on.", self.step, self.steps)
    }
}

impl std::error::Error for Stopped {}

impl Stopped {
    /// The signal that any of the processes has had.
    pub fn asked(signal: &AtomicI32, group: ProcessGroup) -> Result<Option<i32>> {
        Ok(group.gather(signal.load(Relaxed))?.into_iter().find(|&signal| signal != 0))
    }
}

fn losses_on<M: Trainable>(model: &M, split: &SplitReader, hardware: &Hardware) -> Result<Losses> {
    let (batcher, _no_gradients) = (model.batcher(Mode::Measure), tch::no_grad_guard());
    let own = hardware.micro_batch_limit.halving(usize::MAX, |limit| {
        let mut sums = Losses::default();
        let add = |sequences: &[&[_]], totals: &_| {
            sums = mem::take(&mut sums).with_share(model.losses(&batcher.batch(sequences, totals), Mode::Measure));
            Ok(())
        };
        data::for_each_micro_batch(|| split.groups(batcher.columns()), &batcher, hardware.group, limit, add)
            .map(|()| sums)
    });
    own?.over_processes(&model.terms(), hardware)
}

/// The treebank's sentences come on top of the text's, so every scaffold reads the same text in the same batches.
fn replayed(treebank: &Dataset, run: &Run, Replay { share, .. }: &Replay) -> Result<Sampler> {
    let sentences = (run.settings.batch_size as f64 * share / (1.0 - share)).round().max(1.0);
    let seed = data::random_stream(run.settings.seed, Purpose::Replay, [0; 2]).next_u64();
    Ok(Sampler::new(treebank.split(Split::Train)?, seed, sentences as usize))
}

/// Starts or resumes the run's folder, and ends with the model saved in it. Only rank 0's totals are whole.
pub fn train<M: Trainable>(model: &M, dataset: &Dataset, run: &Run, site: &Site) -> Result<Finished> {
    let (settings, &Site { folder, hardware, .. }, group) = (&run.settings, site, site.hardware.group);
    let mode = Mode::Train { kernels: hardware.kernels, bucketed: run.execution.cuda_graphs };
    let (mut passes, batcher) = (Passes::new(model, mode, group), model.batcher(mode));
    let of_this_process = |sampler: Sampler| sampler.of_process(group.rank(), group.size());
    let sampler = of_this_process(Sampler::new(dataset.split(Split::Train)?, settings.seed, settings.batch_size));
    let replay = site.treebank.zip(settings.scaffolding.as_ref().and_then(|scaffolding| scaffolding.replay.as_ref()));
    let replayed = replay.map(|(treebank, replay)| replayed(treebank, run, replay)).transpose()?.map(of_this_process);
    let dev_of =
        |dataset: Option<&Dataset>| dataset.filter(|it| it.has(Split::Dev)).map(|it| it.split(Split::Dev)).transpose();
    let (dev, treebank_dev) = (dev_of(Some(dataset))?, dev_of(site.treebank)?);
    let measure =
        |split: Option<&_>| split.map(|split| hardware.without_tf32(|| losses_on(model, split, hardware))).transpose();
    // The next-word loss is the dataset's, and those of trees are of whichever has them.
    let dev_losses = |own: Option<&_>, treebank: Option<&_>| -> Result<_> {
        let mut losses = measure(own)?.unwrap_or_default();
        losses.0.extend(
            measure(treebank)?
                .into_iter()
                .flat_map(|all| all.0)
                .filter(|(name, _)| [ATTENTION, TREEREG].contains(name)),
        );
        Ok(losses)
    };
    let keeps_best = settings.keep_best || settings.model == ModelKind::Rnng;
    let deciding = if settings.model == ModelKind::Tpt { NEXT_WORD } else { OBJECTIVE };
    let epoch_steps = sampler.steps_in_an_epoch();
    let steps = match settings.length {
        Length::Epochs(epochs) => epochs.saturating_mul(epoch_steps),
        Length::Steps(steps) => steps,
    };
    if let Some(Trial::Loading) = site.trial {
        return thread::scope(|scope| {
            let (start, mut tokens) = (Instant::now(), 0);
            for step in data::prefetch(scope, sampler, replayed, model.batcher(mode), 1..=steps, hardware) {
                tokens += batcher.predicted_tokens(&step?.totals);
            }
            Ok(Finished { steps, tokens, seconds: start.elapsed().as_secs_f64(), ..Finished::default() })
        });
    }
    let mut state = State::new(model.parameters(), settings, hardware.kernels);
    if let Some(Trial::Training(time)) = site.trial {
        return thread::scope(|scope| {
            let (mut start, mut timed) = (Instant::now(), Finished::default());
            for step in data::prefetch(scope, sampler, replayed, model.batcher(mode), 1.., hardware) {
                let mut step = step?;
                passes.run(&mut step, 0, &hardware.micro_batch_limit)?;
                // Reading the norm waits for the device.
                state.optimizer.step(model.parameters(), 0.0, settings.clip).double_value(&[]);
                if step.number <= UNTIMED_STEPS {
                    start = Instant::now();
                    continue;
                }
                (timed.steps, timed.seconds) =
                    group.broadcast(|| Ok((step.number - UNTIMED_STEPS, start.elapsed().as_secs_f64())))?;
                if timed.seconds >= time.as_secs_f64() {
                    break;
                }
            }
            Ok(timed)
        });
    }
    let mut checkpoints = Checkpoints::resume(folder, &run.hash, &mut state, group)?;
    let first = state.place.step + 1;
    if first > 1 {
        info!("Going on from the checkpoint after step {} of {steps}.", state.place.step);
    }
    let profile = site.profile.filter(|_| group.rank() == 0);
    profile.into_iter().try_for_each(Trace::check_place)?;
    let signal = (site.watch_signals)()?;
    group.broadcast(|| run.write(folder))?;

    thread::scope(|scope| -> Result<()> {
        let plan = Plan { steps, epoch_steps, log_every: run.execution.log_every };
        let (mut recording, mut last_save) =
            (Recording::start(scope, folder, plan, &state.place, group.rank())?, Instant::now());
        if first == 1 && treebank_dev.is_some() {
            recording.send(Event::Dev { number: 0, losses: dev_losses(None, treebank_dev.as_ref())? })?;
        }
        let mut trace = None;
        for step in data::prefetch(scope, sampler, replayed, model.batcher(mode), first..=steps, hardware) {
            let mut step = step?;
            let number = step.number;
            state.place.step = number;
            state.place.longest_context = state.place.longest_context.max(step.totals.longest);
            state.place.skipped_sentences += if number <= epoch_steps { step.skipped } else { 0 };
            if number + TRACED_STEPS > steps && trace.is_none() {
                trace = profile.map(|path| Trace::start(path, hardware.device));
            }
            if step.totals.all.sentences > 0 {
                let seed =
                    data::random_stream(settings.seed, Purpose::Dropout, [number, group.rank()].map(|n| n as u64))
                        .next_u32();
                let losses = passes
                    .run(&mut step, seed.into(), &hardware.micro_batch_limit)?
                    .over_processes(&model.terms(), hardware)?;
                let share = lr_share(settings.schedule, settings.warmup, number, steps);
                let (gradient_norm, lr) =
                    (state.optimizer.step(model.parameters(), share, settings.clip), settings.lr * share);
                state.place.tokens += batcher.predicted_tokens(&step.totals);
                state.place.replayed_tokens += step.replayed_tokens;
                recording.send(Event::Step { number, losses, gradient_norm, lr, tokens: state.place.tokens })?;
            }
            drop(trace.take_if(|_| number == steps));
            let is_measured = number % epoch_steps == 0 || keeps_best && number == steps;
            let is_watched = is_measured || number % steps.div_ceil(TREEBANK_MEASURES) == 0 || number == steps;
            let (dev, treebank_dev) =
                (dev.as_ref().filter(|_| is_measured), treebank_dev.as_ref().filter(|_| is_watched));
            if dev.or(treebank_dev).is_some() {
                let losses = dev_losses(dev, treebank_dev)?;
                if let Some(loss) = losses.get(deciding).filter(|_| keeps_best) {
                    state.keep_if_best(loss.double_value(&[]));
                }
                recording.send(Event::Dev { number, losses })?;
            }

            let signal = Stopped::asked(signal, group)?;
            let is_time =
                site.save_every.is_some_and(|every| number % every == 0) || last_save.elapsed() >= site.save_after;
            if group.rank() == 0 && (signal.is_some() || is_time && number < steps) {
                state.place.seconds = recording.flush()?;
                checkpoints.save(&state)?;
                recording.send(Event::Saved)?;
                last_save = Instant::now();
            }
            if let Some(signal) = signal {
                return Err(Stopped { signal, step: number, steps }.into());
            }
        }
        state.place.seconds = recording.finish()?;
        Ok(())
    })?;

    let Place { tokens, replayed_tokens, seconds, skipped_sentences, longest_context, best, .. } = state.place;
    ensure!(tokens > 0, "every training sentence is longer than the model's context. Give a model with a longer one.");
    if skipped_sentences > 0 {
        warn!("skipped {skipped_sentences} training sentence(s) longer than the model's context");
    }
    if let Some(best) = best.filter(|best| best.step < steps) {
        info!("Keeping the model of epoch {}, which has the lowest dev loss.", best.step / epoch_steps);
        model.parameters().restore(&state.best_parameters);
    }
    if group.rank() == 0 {
        model.save(folder).map_err(|cause| checkpoints.unsaved("the model", cause))?;
    }
    Ok(Finished {
        steps,
        tokens,
        replayed_tokens: replay.map(|_| replayed_tokens),
        seconds,
        skipped_sentences,
        longest_context: Some(longest_context),
        kept_step: best.map(|best| best.step),
        ..Finished::default()
    })
}
