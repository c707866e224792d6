//! The one training loop.

use std::{
    path::Path,
    thread,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use espalier_corpus::{
    dataset::{Dataset, Split},
    run::{Finished, Length, Replay, Run},
};
use rand::RngCore;

use super::{
    checkpoints::Checkpoints,
    losses::LossSums,
    metrics::{Event, Plan, Recording},
    optimizer::lr_share,
    passes::Passes,
    state::{Place, State},
};
use crate::{
    data::{self, Batcher, Order, Purpose},
    models::{Mode, Trainable},
    signals::{self, Stopped},
    team,
    torch::{Hardware, Trace},
};

const TRACED_STEPS: usize = 3;
/// How often in a run the treebank is measured, so that forgetting shows as a curve.
const TREEBANK_MEASURES: usize = 20;

/// Where and how a run is carried out.
pub struct Site<'a> {
    pub folder: &'a Path,
    /// For a run on plain text.
    pub treebank: Option<&'a Dataset>,
    pub hardware: &'a Hardware,
    pub save_every: Option<usize>,
    pub save_after: Duration,
    /// Where a trace of the last steps goes.
    pub profile: Option<&'a Path>,
    /// Whether the batches are only made and timed, and nothing is trained or written.
    pub only_loads: bool,
}

/// The treebank's sentences come on top of the text's, so every scaffold reads the same text in the same batches.
fn replayed(treebank: &Dataset, run: &Run, Replay { share, .. }: &Replay) -> Result<Order> {
    let sentences = (run.settings.batch_size as f64 * share / (1.0 - share)).round().max(1.0);
    let seed = data::random_stream(run.settings.seed, Purpose::Replay, [0; 2]).next_u64();
    Ok(Order::new(treebank.split(Split::Train)?, seed, sentences as usize))
}

/// Starts or resumes the run's folder, and ends with the model saved in it. Only the leader's totals are whole.
pub fn train<M: Trainable>(model: &M, dataset: &Dataset, run: &Run, site: &Site) -> Result<Finished> {
    let (settings, &Site { folder, hardware, .. }) = (&run.settings, site);
    let mode = Mode::Train { kernels: hardware.kernels, bucketed: run.execution.cuda_graphs };
    let (mut passes, batcher) = (Passes::new(model, mode), model.batcher(mode));
    let of_this_process = |order: Order| order.of_process(team::rank(), team::size());
    let order = of_this_process(Order::new(dataset.split(Split::Train)?, settings.seed, settings.batch_size));
    let replay = site.treebank.zip(settings.scaffolding.as_ref().and_then(|scaffolding| scaffolding.replay.as_ref()));
    let replayed = replay.map(|(treebank, replay)| replayed(treebank, run, replay)).transpose()?.map(of_this_process);
    let dev_of =
        |dataset: Option<&Dataset>| dataset.filter(|it| it.has(Split::Dev)).map(|it| it.split(Split::Dev)).transpose();
    let (dev, treebank_dev) = (dev_of(Some(dataset))?, dev_of(site.treebank)?);
    let measure = |split: Option<&_>| {
        split.map(|split| hardware.without_tf32(|| LossSums::of_split(model, split, &hardware.micro_batch))).transpose()
    };
    // The next-word loss is the dataset's, and the attention loss that of whichever has trees.
    let dev_losses = |own: Option<&_>, treebank: Option<&_>| -> Result<_> {
        let mut losses = measure(own)?.unwrap_or_default();
        losses.attention = measure(treebank)?.map_or(losses.attention, |of_treebank| of_treebank.attention);
        Ok(losses)
    };
    let epoch_steps = order.steps_in_an_epoch();
    let steps = match settings.length {
        Length::Epochs(epochs) => epochs.saturating_mul(epoch_steps),
        Length::Steps(steps) => steps,
    };
    if site.only_loads {
        return thread::scope(|scope| {
            let (start, mut tokens) = (Instant::now(), 0);
            for step in data::prefetch(scope, order, replayed, model.batcher(mode), 1..=steps, hardware) {
                tokens += batcher.predicted_tokens(&step?.totals);
            }
            Ok(Finished { steps, tokens, seconds: start.elapsed().as_secs_f64(), ..Finished::default() })
        });
    }
    let mut state = State::new(model.parameters(), settings);
    let mut checkpoints = Checkpoints::resume(folder, &run.hash, &mut state)?;
    let first = state.place.step + 1;
    if first > 1 {
        team::say(format!("Going on from the checkpoint after step {} of {steps}.", state.place.step));
    }
    let profile = site.profile.filter(|_| team::is_leader());
    profile.into_iter().try_for_each(Trace::check_place)?;
    signals::watch(|| team::say("Stopping, once this step is finished and saved."))?;
    team::leaders(|| run.write(folder))?;

    thread::scope(|scope| -> Result<()> {
        let plan = Plan { steps, epoch_steps, log_every: run.execution.log_every };
        let (mut recording, mut last_save) = (Recording::start(scope, folder, plan, &state.place)?, Instant::now());
        if first == 1 && treebank_dev.is_some() {
            recording.send(Event::Dev { number: 0, losses: dev_losses(None, treebank_dev.as_ref())? })?;
        }
        let mut trace = None;
        for step in data::prefetch(scope, order, replayed, model.batcher(mode), first..=steps, hardware) {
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
                    data::random_stream(settings.seed, Purpose::Dropout, [number, team::rank()].map(|n| n as u64))
                        .next_u32();
                let mut losses = LossSums::default();
                passes
                    .run(&mut step, seed.into(), &hardware.micro_batch)?
                    .into_iter()
                    .for_each(|share| losses.add(share));
                let losses = losses.over_processes(hardware.device)?;
                let lr = settings.lr * lr_share(settings.schedule, settings.warmup, number, steps);
                let gradient_norm = state.optimizer.step(lr);
                state.place.tokens += batcher.predicted_tokens(&step.totals);
                state.place.replayed_tokens += step.replayed_tokens;
                recording.send(Event::Step { number, losses, gradient_norm, lr, tokens: state.place.tokens })?;
            }
            drop(trace.take_if(|_| number == steps));
            let is_measured = number % epoch_steps == 0 || M::KEEPS_BEST_EPOCH && number == steps;
            let is_watched = is_measured || number % steps.div_ceil(TREEBANK_MEASURES) == 0 || number == steps;
            let (dev, treebank_dev) =
                (dev.as_ref().filter(|_| is_measured), treebank_dev.as_ref().filter(|_| is_watched));
            if dev.or(treebank_dev).is_some() {
                let losses = dev_losses(dev, treebank_dev)?;
                if let Some(loss) = losses.objective.as_ref().filter(|_| M::KEEPS_BEST_EPOCH) {
                    state.keep_if_best(loss.double_value(&[]));
                }
                recording.send(Event::Dev { number, losses })?;
            }

            let signal = signals::received_by_any()?;
            let is_due =
                site.save_every.is_some_and(|every| number % every == 0) || last_save.elapsed() >= site.save_after;
            if team::is_leader() && (signal.is_some() || is_due && number < steps) {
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
        team::say(format!("warning: skipped {skipped_sentences} training sentence(s) longer than the model's context"));
    }
    if let Some(best) = best.filter(|best| best.step < steps) {
        team::say(format!("Keeping the model of epoch {}, which has the lowest dev loss.", best.step / epoch_steps));
        model.parameters().restore(&state.best_parameters);
    }
    if team::is_leader() {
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
