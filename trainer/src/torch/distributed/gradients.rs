//! Summing a step's gradients over the processes. On GPUs, the later layers' are summed while the backward pass is
//! still at the earlier ones.

use std::{
    panic::{self, AssertUnwindSafe},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use anyhow::Result;
use tch::Tensor;

use super::{FLOATS_IN_A_GPU_BUCKET, ProcessGroup, cut_like, shares};
use crate::torch::{self, GradientWatch};

/// So that a small model's first sum starts early too.
const FEWEST_BUCKETS: usize = 8;

#[derive(Default)]
struct Buckets {
    group: ProcessGroup,
    parameters: Vec<Tensor>,
    /// Parameters in the order in which a backward pass finishes them, which the first step finds out. Every process
    /// has the same, and starts their sums in this order.
    buckets: Vec<Vec<usize>>,
    /// Given during a step's last pass: the parameters that it has finished.
    finished: Option<Vec<usize>>,
    /// They outlast a step that is repeated for lack of memory, since the other processes have taken part in them.
    started: Vec<Tensor>,
}

impl Buckets {
    fn start_next(&mut self) -> Result<()> {
        let bucket = self.buckets[self.started.len()].iter().map(|&index| self.parameters[index].grad());
        self.started.push(self.group.start_sum(&bucket.collect::<Vec<_>>())?);
        self.point_gradients_at(self.started.len() - 1);
        Ok(())
    }

    /// So they are not held twice, and need no copy back.
    fn point_gradients_at(&self, sum: usize) {
        let parameters = Vec::from_iter(self.buckets[sum].iter().map(|&index| self.parameters[index].shallow_clone()));
        for (parameter, values) in parameters.iter().zip(cut_like(&self.started[sum], &parameters)) {
            torch::set_gradient(parameter, &values);
        }
    }

    fn next_is_ready(&self) -> bool {
        let next = self.buckets.get(self.started.len()).zip(self.finished.as_ref());
        next.is_some_and(|(bucket, finished)| bucket.iter().all(|index| finished.contains(index)))
    }

    /// A sum that fails to start is left to `GradientSum::finish`, which can report it.
    fn hear_of(&mut self, parameter: usize) {
        self.finished.iter_mut().for_each(|finished| finished.push(parameter));
        while self.next_is_ready() {
            if !matches!(panic::catch_unwind(AssertUnwindSafe(|| self.start_next())), Ok(Ok(()))) {
                self.finished = None;
            }
        }
    }

    fn agree_on_buckets(&mut self, mut order: Vec<usize>) -> Result<()> {
        order.extend(Vec::from_iter((0..self.parameters.len()).filter(|index| !order.contains(index))));
        let order = self.group.broadcast(|| Ok(order))?;
        let sizes = Vec::from_iter(order.iter().map(|&index| self.parameters[index].numel()));
        let full = FLOATS_IN_A_GPU_BUCKET.min(sizes.iter().sum::<usize>() / FEWEST_BUCKETS);
        let in_order = |bucket: Vec<usize>| bucket.into_iter().map(|place| order[place]).collect();
        self.buckets = shares::buckets(&sizes, full).into_iter().map(in_order).collect();
        Ok(())
    }
}

fn locked(state: &Mutex<Buckets>) -> MutexGuard<'_, Buckets> {
    state.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Hears of each parameter whose gradient is finished.
type Listener = Box<dyn Fn(usize) + Sync>;

pub struct GradientSum {
    state: Arc<Mutex<Buckets>>,
    /// Given for several GPUs. A CPU has no idle engine to sum with, and does so afterwards.
    watch: Option<GradientWatch<Listener>>,
}

impl GradientSum {
    /// CUDA graphs are summed afterwards too, since each process captures them at steps of its own.
    pub fn new(parameters: &[Tensor], group: ProcessGroup, has_graphs: bool) -> Self {
        let shared = || Vec::from_iter(parameters.iter().map(Tensor::shallow_clone));
        let state = Arc::new(Mutex::new(Buckets { group, parameters: shared(), ..Buckets::default() }));
        let told = state.clone();
        let listener: Listener = Box::new(move |parameter| locked(&told).hear_of(parameter));
        let overlaps = group.size() > 1 && parameters[0].device().is_cuda() && !has_graphs;
        Self { state, watch: overlaps.then(|| GradientWatch::new(shared(), listener)) }
    }

    /// Only a step's last pass leaves gradients that are whole.
    pub fn before_pass(&self, is_last: bool) {
        locked(&self.state).finished = is_last.then(Vec::new);
    }

    /// Leaves the sums in the parameters' gradients.
    pub fn finish(&self) -> Result<()> {
        let state = &mut *locked(&self.state);
        if state.group.size() == 1 {
            return Ok(());
        }
        let (gradients, finished) = (torch::gradients(&state.parameters), state.finished.take());
        if self.watch.is_none() {
            return state.group.sum(&gradients);
        }
        drop(gradients);
        if state.buckets.is_empty() {
            state.agree_on_buckets(finished.unwrap_or_default())?;
        }
        while state.started.len() < state.buckets.len() {
            state.start_next()?;
        }
        // A repeated pass has made new gradients.
        (0..state.started.len()).for_each(|sum| state.point_gradients_at(sum));
        state.group.wait_for_sums();
        state.started.clear();
        Ok(())
    }
}
