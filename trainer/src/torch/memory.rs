//! How many tokens go into one pass, and halving that when memory runs out.

use std::{
    num::NonZeroUsize,
    panic::{self, AssertUnwindSafe},
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
};

use anyhow::{Result, ensure};
use log::warn;
use tch::Device;

use super::shim;

/// Below this a pass is mostly one sentence, which cannot be split.
const FEWEST_TOKENS: usize = 16;

pub struct MicroBatchLimit(AtomicUsize);

impl MicroBatchLimit {
    /// The default is reckoned for `base`: its weights, gradients and moments, and then activations for each token.
    pub fn new(tokens: Option<NonZeroUsize>, device: Device) -> Self {
        const FIXED_BYTES: usize = 3 << 30;
        const BYTES_FOR_A_TOKEN: usize = 2 << 20;
        let free = if let Device::Cuda(index) = device { shim::cuda::free_bytes(index) } else { None };
        let fitting =
            free.map_or(2048, |free| (free.saturating_sub(FIXED_BYTES) / BYTES_FOR_A_TOKEN).clamp(512, 16384));
        Self(tokens.map_or(fitting, usize::from).into())
    }

    pub fn tokens(&self) -> usize {
        self.0.load(Relaxed)
    }

    /// Gives `work` the limit, and half as much each time that memory runs out. `work` has at most `tokens` to split.
    pub fn halving<T>(&self, tokens: usize, mut work: impl FnMut(usize) -> Result<T>) -> Result<T> {
        loop {
            if let Some(outcome) = if_memory_lasts(|| work(self.tokens())) {
                return outcome;
            }
            let half = self.tokens().min(tokens) / 2;
            ensure!(half >= FEWEST_TOKENS, "{ADVICE}");
            warn!(target: "device", "memory ran out. Going on with --micro-batch-tokens {half}.");
            self.0.store(half, Relaxed);
        }
    }
}

pub const ADVICE: &str =
    "memory ran out, and smaller passes cannot help. Free some, or take a smaller --size or another --device.";

pub fn ran_out(message: &str) -> bool {
    ["out of memory", "can't allocate memory", "bad_alloc", "ALLOC_FAILED"].iter().any(|sign| message.contains(sign))
}

pub fn if_memory_lasts<T>(work: impl FnOnce() -> T) -> Option<T> {
    match panic::catch_unwind(AssertUnwindSafe(work)) {
        Err(panic) if panic.downcast_ref::<String>().is_some_and(|message| ran_out(message)) => None,
        outcome => Some(outcome.unwrap_or_else(|panic| panic::resume_unwind(panic))),
    }
}

#[cfg(test)]
mod tests {
    use tch::{Kind, Tensor};

    use super::*;

    #[test]
    fn a_failed_allocation_halves_the_pass_until_that_cannot_help() {
        let micro_batch_limit = MicroBatchLimit::new(NonZeroUsize::new(4096), Device::Cpu);
        let fitting = |most| {
            micro_batch_limit.halving(1000, |limit| {
                drop(Tensor::empty([if limit > most { 1 << 58 } else { 1 }], (Kind::Float, Device::Cpu)));
                Ok(limit)
            })
        };
        assert_eq!([5000, 200, 5000].map(|most| fitting(most).unwrap()), [4096, 125, 125]);
        assert_eq!(fitting(3).unwrap_err().to_string(), ADVICE);
    }
}
