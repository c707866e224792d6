//! From a dataset's rows to the batches of each step.

mod micro_batches;
mod sampler;
mod sequences;

use std::{
    path::Path,
    sync::mpsc::{self, Receiver},
    thread::Scope,
};

use anyhow::Result;
use espalier_formats::dataset::{Columns, Dataset, Row, Split};
use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;
use tch::Tensor;

use crate::torch::{Hardware, if_memory_lasts, uploading_aside};
pub use micro_batches::{Counts, Totals, for_each_micro_batch, phrases};
use micro_batches::{length, micro_batches};
pub use sampler::Sampler;
use sampler::Share;
pub use sequences::{Sequence, sequences};

const STEPS_AHEAD: usize = 2;

/// Turns rows into one model's input. It runs on the loader's thread.
pub trait Batcher: Send {
    type Batch: Send;

    fn columns(&self) -> Columns;

    /// Given where a document's sentences share a context: the most tokens in one.
    fn context_tokens(&self) -> Option<usize> {
        None
    }

    /// Whether the model can take the sentence at all. This and the next may be given its outline.
    fn fits(&self, row: &Row) -> bool;

    /// What the sentence counts for in a pass's limit on tokens.
    fn length(&self, row: &Row) -> usize {
        row.tokens.predicted()
    }

    fn predicted_tokens(&self, totals: &Totals) -> usize;

    /// `sequences` are a micro-batch of a batch with these `totals`. The micro-batches' losses must add up to the batch's.
    fn batch(&self, sequences: &[&[Row]], totals: &Totals) -> Self::Batch;

    /// Given where a pass depends on the batch through these tensors alone, so that it can be replayed on others.
    fn inputs(_: &Self::Batch) -> Option<Vec<&Tensor>> {
        None
    }
}

/// What each random stream is for. The numbers are part of what a seed means, and never change.
#[derive(Clone, Copy)]
pub enum Purpose {
    GroupOrder = 0,
    RowOrder = 1,
    Dropout = 2,
    RandomDistances = 3,
    Sample = 4,
    Replay = 5,
    Chance = 6,
    Generation = 7,
}

/// A stream that depends on its arguments alone, so that it can be had again at any point of a run.
pub fn random_stream(seed: u64, purpose: Purpose, place: [u64; 2]) -> ChaCha8Rng {
    let mut key = [0; 32];
    key.copy_from_slice([seed, purpose as u64, place[0], place[1]].map(u64::to_le_bytes).as_flattened());
    ChaCha8Rng::from_seed(key)
}

/// For whoever wants the rows themselves, and no tensors.
struct Sentences(Columns);

impl Batcher for Sentences {
    type Batch = ();

    fn columns(&self) -> Columns {
        self.0
    }

    fn fits(&self, _: &Row) -> bool {
        true
    }

    fn predicted_tokens(&self, totals: &Totals) -> usize {
        totals.predicted_tokens
    }

    fn batch(&self, _: &[&[Row]], _: &Totals) {}
}

/// The ids of the sentences in each of the first steps, for seed 0.
pub fn sentence_ids(dataset: &Path, batch_size: usize, steps: usize) -> Result<Vec<Vec<String>>> {
    let mut sampler = Sampler::new(Dataset::open(dataset)?.split(Split::Train)?, 0, batch_size);
    let ids = |share: Share| share.sequences.into_iter().flatten().map(|row| row.sentence_id).collect();
    (1..=steps).map(|step| sampler.share(step, &Sentences(Columns::All)).map(ids)).collect()
}

pub struct Step<B: Batcher> {
    /// From 1.
    pub number: usize,
    /// Of the whole batch, over all processes.
    pub totals: Totals,
    /// Sentences that the model cannot take.
    pub skipped: usize,
    pub replayed_tokens: usize,
    /// This process's share.
    sequences: Vec<Sequence>,
    /// With the limit that they were cut to.
    prepared: Option<(usize, Vec<B::Batch>)>,
}

impl<B: Batcher> Step<B> {
    pub fn own_tokens(&self, batcher: &B) -> usize {
        self.sequences.iter().map(|sequence| length(sequence, batcher)).sum()
    }

    /// Those that the loader made, unless the limit has changed since or they are used up.
    pub fn take_micro_batches(&mut self, batcher: &B, limit: usize) -> Vec<B::Batch> {
        match self.prepared.take() {
            Some((cut_to, micro_batches)) if cut_to == limit => micro_batches,
            _ => micro_batches(&self.sequences, batcher, limit)
                .iter()
                .map(|micro_batch| batcher.batch(micro_batch, &self.totals))
                .collect(),
        }
    }
}

/// Makes the batches of `steps` on another thread, a few steps ahead. Each also gets its sentences of `replayed`.
pub fn prefetch<'scope, B: Batcher + 'scope>(
    scope: &'scope Scope<'scope, '_>,
    mut sampler: Sampler,
    mut replayed: Option<Sampler>,
    batcher: B,
    steps: impl Iterator<Item = usize> + Send + 'scope,
    hardware: &'scope Hardware,
) -> Receiver<Result<Step<B>>> {
    let (sender, receiver) = mpsc::sync_channel(STEPS_AHEAD);
    let make = move |number| {
        let mut share = sampler.share(number, &batcher)?;
        let of_treebank =
            replayed.as_mut().map(|sampler| sampler.share(number, &batcher)).transpose()?.unwrap_or_default();
        let (skipped, replayed_tokens) = (share.skipped, of_treebank.totals.predicted_tokens);
        share.add(of_treebank);
        let Share { sequences, totals, .. } = share;
        let totals = Totals { step: Some(number), ..totals };
        let mut step = Step { number, totals, skipped, replayed_tokens, sequences, prepared: None };
        let limit = hardware.micro_batch_limit.tokens();
        step.prepared =
            uploading_aside(hardware.device, || if_memory_lasts(|| (limit, step.take_micro_batches(&batcher, limit))));
        Ok(step)
    };
    // Sending fails once training has stopped, which ends this thread too.
    scope.spawn(move || steps.map(make).all(|step| sender.send(step).is_ok()));
    receiver
}
