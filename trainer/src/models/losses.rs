//! A loss as a list of named terms. The metrics, the progress bar and the report show whatever terms there are.

use anyhow::Result;
use tch::{Kind, Tensor};

use crate::torch::Hardware;

pub const OBJECTIVE: &str = "objective";
pub const NEXT_WORD: &str = "next_word";
pub const ATTENTION: &str = "attention";
pub const TREEREG: &str = "treereg";
/// Of all actions or attachments, divided by the tokens as the next-word loss is.
pub const ACTION: &str = "action";

/// Scalars on the device: what training minimizes, and then the terms. Empty for no sentences.
#[derive(Default)]
pub struct Losses(pub Vec<(&'static str, Tensor)>);

impl Losses {
    pub fn new(objective: Tensor, terms: impl IntoIterator<Item = (&'static str, Tensor)>) -> Self {
        Self([(OBJECTIVE, objective)].into_iter().chain(terms).collect())
    }

    pub fn get(&self, name: &str) -> Option<&Tensor> {
        self.0.iter().find_map(|(own, value)| (*own == name).then_some(value))
    }

    pub fn map(&self, change: impl Fn(&Tensor) -> Tensor) -> Self {
        Self(self.0.iter().map(|(name, value)| (*name, change(value))).collect())
    }

    /// Every share was divided by the whole batch's counts, so the sums are its means.
    pub fn with_share(mut self, share: Self) -> Self {
        for (name, value) in share.0 {
            match self.0.iter_mut().find(|(own, _)| *own == name) {
                Some((_, sum)) => *sum = &*sum + value,
                None => self.0.push((name, value)),
            }
        }
        self
    }

    /// `terms` are all that any process may have. Rank 0 has a sentence whenever any has, and so has every term.
    pub fn over_processes(self, terms: &[&'static str], &Hardware { group, device, .. }: &Hardware) -> Result<Self> {
        if group.size() == 1 {
            return Ok(self);
        }
        let names = [&[OBJECTIVE], terms].concat();
        // They are copied, since the objective may be the very tensor of a term.
        let own = |name: &&str| self.get(name).map_or_else(|| Tensor::zeros([], (Kind::Float, device)), Tensor::copy);
        let sums = Vec::from_iter(names.iter().map(own));
        group.sum(&sums)?;
        Ok(Self(names.into_iter().zip(sums).filter(|(name, _)| self.get(name).is_some()).collect()))
    }
}
