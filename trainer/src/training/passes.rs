//! A step's forward and backward passes: launched one operator at a time, or replayed as CUDA graphs.

use std::collections::HashMap;

use anyhow::Result;
use tch::{Device, Tensor};

use crate::{
    data::{Batcher, Step},
    models::{Losses, Mode, OBJECTIVE, Trainable},
    torch::{self, GRAPHS, GradientSum, Graph, MicroBatchLimit, ProcessGroup},
};

type Batch<M> = <<M as Trainable>::Batcher as Batcher>::Batch;

/// The first batch of a shape. Later ones are copied into it.
struct Bucket<M: Trainable> {
    batch: Batch<M>,
    /// With the losses that it writes.
    graph: Option<(Graph, Losses)>,
}

pub struct Passes<'a, M: Trainable> {
    model: &'a M,
    mode: Mode,
    batcher: M::Batcher,
    parameters: Vec<Tensor>,
    gradient_sum: GradientSum,
    /// By the shapes of a batch's inputs.
    buckets: HashMap<Vec<Vec<i64>>, Bucket<M>>,
}

impl<'a, M: Trainable> Passes<'a, M> {
    pub fn new(model: &'a M, mode: Mode, group: ProcessGroup) -> Self {
        Self {
            model,
            mode,
            batcher: model.batcher(mode),
            parameters: model.parameters().tensors(),
            gradient_sum: GradientSum::new(&model.parameters().tensors(), group, mode.is_bucketed()),
            buckets: HashMap::new(),
        }
    }

    /// Leaves the step's gradients, summed over the processes, in the parameters. Gives this process's share of its losses.
    pub fn run(
        &mut self,
        step: &mut Step<M::Batcher>,
        seed: i64,
        micro_batch_limit: &MicroBatchLimit,
    ) -> Result<Losses> {
        let mut is_repeat = false;
        let losses = micro_batch_limit.halving(step.own_tokens(&self.batcher), |limit| {
            if std::mem::replace(&mut is_repeat, true) {
                self.buckets.clear();
            }
            if self.buckets.is_empty() {
                torch::free_gradients(&self.parameters);
            } else {
                // A graph adds to the gradients where they lay when it was captured.
                torch::zero_each(&torch::gradients(&self.parameters));
            }
            tch::manual_seed(seed);
            let micro_batches = step.take_micro_batches(&self.batcher, limit);
            let pass = |(later, micro_batch)| {
                self.gradient_sum.before_pass(later == 0);
                self.pass(micro_batch)
            };
            Ok((0..micro_batches.len()).rev().zip(micro_batches).map(pass).fold(Losses::default(), Losses::with_share))
        })?;
        self.gradient_sum.finish()?;
        Ok(losses)
    }

    fn launch(&self, batch: &Batch<M>) -> Losses {
        let losses = self.model.losses(batch, self.mode);
        losses.get(OBJECTIVE).into_iter().for_each(Tensor::backward);
        losses.map(Tensor::detach)
    }

    fn pass(&mut self, batch: Batch<M>) -> Losses {
        let Some(inputs) = M::Batcher::inputs(&batch).filter(|_| self.mode.is_bucketed()) else {
            return self.launch(&batch);
        };
        let shapes = inputs.iter().map(|input| input.size()).collect();
        // A shape's first pass is launched, so that libraries set themselves up outside a graph.
        let Some(mut bucket) = self.buckets.remove(&shapes) else {
            let losses = self.launch(&batch);
            self.buckets.insert(shapes, Bucket { batch, graph: None });
            return losses;
        };
        torch::copy_each(M::Batcher::inputs(&bucket.batch).unwrap_or_default(), inputs);
        if let (None, Device::Cuda(gpu)) = (&bucket.graph, self.model.parameters().device()) {
            let beside = self.buckets.values().find_map(|other| Some(&other.graph.as_ref()?.0));
            bucket.graph = GRAPHS.attempt(|| Graph::capture(gpu, beside, || self.launch(&bucket.batch)));
        }
        let replayed = bucket
            .graph
            .as_ref()
            .and_then(|(graph, losses)| GRAPHS.attempt(|| graph.replay()).map(|()| losses.map(Tensor::copy)));
        // Other devices rehearse everything but the graph.
        let losses = replayed.unwrap_or_else(|| self.launch(&bucket.batch));
        self.buckets.insert(shapes, bucket);
        losses
    }
}
