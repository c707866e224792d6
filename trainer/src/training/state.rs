//! What a checkpoint holds. A run's place in the data, its schedule and its random streams follow from
//! the step's number.

use std::path::Path;

use anyhow::Result;
use espalier_formats::run::Settings;
use serde::{Deserialize, Serialize};
use tch::Tensor;

use super::optimizer::{self, Optimizer};
use crate::{
    models::{Parameters, tensor_file},
    torch::Kernels,
};

/// Part of the checkpoint's format.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Place {
    pub step: usize,
    pub tokens: usize,
    pub seconds: f64,
    pub skipped_sentences: usize,
    #[serde(default)]
    pub longest_context: usize,
    #[serde(default)]
    pub replayed_tokens: usize,
    /// Given where the dev loss chooses the model to keep.
    pub best: Option<Best>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Best {
    pub step: usize,
    pub dev_loss: f64,
}

pub struct State<'a> {
    pub place: Place,
    pub parameters: &'a Parameters,
    pub optimizer: Box<dyn Optimizer + 'a>,
    /// Empty unless there is a best step.
    pub best_parameters: Vec<Tensor>,
}

impl<'a> State<'a> {
    pub fn new(parameters: &'a Parameters, settings: &Settings, kernels: Kernels) -> Self {
        Self {
            place: Place::default(),
            parameters,
            optimizer: optimizer::of_settings(parameters, settings, kernels),
            best_parameters: Vec::new(),
        }
    }

    pub fn keep_if_best(&mut self, dev_loss: f64) {
        if self.place.best.is_none_or(|best| dev_loss < best.dev_loss) {
            self.place.best = Some(Best { step: self.place.step, dev_loss });
            self.best_parameters = self.parameters.snapshot();
        }
    }

    pub fn save_tensors(&self, path: &Path) -> Result<()> {
        tensor_file::save(path, &self.tensors())
    }

    pub fn restore(&mut self, place: Place, tensors: &Path) -> Result<()> {
        self.best_parameters = place.best.map(|_| self.parameters.snapshot()).unwrap_or_default();
        self.place = place;
        tensor_file::load(&[tensors.to_owned()], &self.tensors(), |name| Some(name.to_owned()))
    }

    fn tensors(&self) -> Vec<(String, Tensor)> {
        let (weights, best) = (self.parameters.tensors(), self.parameters.alike("best", &self.best_parameters));
        self.parameters.alike("weights", &weights).chain(best).chain(self.optimizer.state()).collect()
    }
}
