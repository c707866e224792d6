//! A batch's losses, summed over its pieces and over the processes.

use anyhow::Result;
use espalier_corpus::dataset::SplitReader;
use tch::{Device, Kind, Tensor};

use crate::{
    data::{self, Batcher},
    models::{Losses, Mode, Trainable},
    team,
    torch::MicroBatch,
};

/// Empty for a process that had no sentence, which the leader is only if none had.
#[derive(Default)]
pub struct LossSums {
    pub objective: Option<Tensor>,
    pub next_word: Option<Tensor>,
    pub attention: Option<Tensor>,
    pub action: Option<Tensor>,
}

impl LossSums {
    fn parts(&mut self) -> [&mut Option<Tensor>; 4] {
        [&mut self.objective, &mut self.next_word, &mut self.attention, &mut self.action]
    }

    pub fn add(&mut self, Losses { objective, next_word, attention, action }: Losses) {
        for (sum, share) in self.parts().into_iter().zip([Some(objective), Some(next_word), attention, action]) {
            *sum = sum.take().into_iter().chain(share).reduce(|sum, share| sum + share);
        }
    }

    /// Every share was divided by the whole batch's counts, so the sums are its means.
    pub fn over_processes(mut self, device: Device) -> Result<Self> {
        if team::size() > 1 {
            // Copies, since the objective may be the very tensor of another loss.
            let own = self.parts().map(|sum| match sum {
                Some(sum) => sum.copy(),
                None => Tensor::zeros([], (Kind::Float, device)),
            });
            team::sum(&own)?;
            self.parts().into_iter().zip(own).for_each(|(sum, whole)| *sum = sum.take().map(|_| whole));
        }
        Ok(self)
    }

    pub fn of_split<M: Trainable>(model: &M, split: &SplitReader, micro_batch: &MicroBatch) -> Result<Self> {
        let (batcher, _no_gradients) = (model.batcher(Mode::Measure), tch::no_grad_guard());
        let own = micro_batch.halving(usize::MAX, |limit| {
            let mut sums = Self::default();
            let add = |passages: &[&[_]], totals: &_| {
                sums.add(model.losses(&batcher.batch(passages, totals), Mode::Measure));
                Ok(())
            };
            data::for_each_piece(|| split.groups(batcher.columns()), &batcher, limit, add)?;
            Ok(sums)
        });
        own?.over_processes(model.parameters().device())
    }
}
