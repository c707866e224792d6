//! From a dataset's rows to the batches of each step.

mod context;
mod order;
mod passages;
mod pieces;

use std::{
    path::Path,
    sync::mpsc::{self, Receiver},
    thread::Scope,
};

use anyhow::Result;
use espalier_corpus::{
    dataset::{Columns, Dataset, Row, Split},
    files,
};
use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;
use tch::Tensor;

use crate::torch::{Hardware, if_memory_lasts, uploading_aside};
pub use context::ContextArguments;
pub use order::Order;
use order::Share;
pub use passages::{Passage, passages};
pub use pieces::{Counts, Totals, for_each_piece, phrases};
use pieces::{length, pieces};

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

    /// `passages` are a piece of a batch with these `totals`. The pieces' losses must add up to the batch's.
    fn batch(&self, passages: &[&[Row]], totals: &Totals) -> Self::Batch;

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

/// Prints the ids of the sentences in each of the first steps, with tabs between them, for seed 0.
pub fn print_batches(dataset: &Path, batch_size: usize, steps: usize) -> Result<()> {
    let mut order = Order::new(Dataset::open(dataset)?.split(Split::Train)?, 0, batch_size);
    (1..=steps).try_for_each(|step| {
        let rows = order.share(step, &Sentences(Columns::All))?.passages.into_iter().flatten();
        files::print(rows.map(|row| row.sentence_id).collect::<Vec<_>>().join("\t"))
    })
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
    passages: Vec<Passage>,
    /// With the limit that they were cut to.
    prepared: Option<(usize, Vec<B::Batch>)>,
}

impl<B: Batcher> Step<B> {
    pub fn own_tokens(&self, batcher: &B) -> usize {
        self.passages.iter().map(|passage| length(passage, batcher)).sum()
    }

    /// Those that the loader made, unless the limit has changed since or they are used up.
    pub fn take_pieces(&mut self, batcher: &B, limit: usize) -> Vec<B::Batch> {
        match self.prepared.take() {
            Some((cut_to, pieces)) if cut_to == limit => pieces,
            _ => {
                pieces(&self.passages, batcher, limit).iter().map(|piece| batcher.batch(piece, &self.totals)).collect()
            }
        }
    }
}

/// Makes the batches of `steps` on another thread, a few steps ahead. Each also gets its sentences of `replayed`.
pub fn prefetch<'scope, B: Batcher + 'scope>(
    scope: &'scope Scope<'scope, '_>,
    mut order: Order,
    mut replayed: Option<Order>,
    batcher: B,
    steps: impl Iterator<Item = usize> + Send + 'scope,
    hardware: &'scope Hardware,
) -> Receiver<Result<Step<B>>> {
    let (sender, receiver) = mpsc::sync_channel(STEPS_AHEAD);
    let make = move |number| {
        let mut share = order.share(number, &batcher)?;
        let of_treebank = replayed.as_mut().map(|order| order.share(number, &batcher)).transpose()?.unwrap_or_default();
        let (skipped, replayed_tokens) = (share.skipped, of_treebank.totals.predicted_tokens);
        share.add(of_treebank);
        let Share { passages, totals, .. } = share;
        let mut step = Step { number, totals, skipped, replayed_tokens, passages, prepared: None };
        let limit = hardware.micro_batch.tokens();
        step.prepared =
            uploading_aside(hardware.device, || if_memory_lasts(|| (limit, step.take_pieces(&batcher, limit))));
        Ok(step)
    };
    // Sending fails once training has stopped, which ends this thread too.
    scope.spawn(move || steps.map(make).all(|step| sender.send(step).is_ok()));
    receiver
}
