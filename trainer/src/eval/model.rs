//! The model that is measured, loaded only if some result is not stored yet.

use std::cell::OnceCell;

use anyhow::Result;
use espalier_corpus::run::{Planting, Scoring};

use super::scoring::SharedScorer;
use crate::{
    models::{
        Scorer,
        files::{Architecture, ModelFiles},
        gpt2::Gpt2Scorer,
        rnng::{Rnng, RnngStepper},
        tpt::{Teacher, Tpt},
    },
    search::SearchScorer,
    torch::{Hardware, HardwareArguments, Work},
};

pub enum Loaded {
    Tpt(Tpt),
    Rnng(Rnng),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Input {
    /// Sentences that outgrow the context are left out, as in training.
    Dataset,
    Text {
        corrected: bool,
    },
}

pub struct LazyModel<'a> {
    files: &'a ModelFiles,
    hardware: &'a HardwareArguments,
    /// The recipe whose attention loss is measured.
    pub planting: Option<Planting>,
    loaded: OnceCell<(Loaded, Hardware)>,
}

impl<'a> LazyModel<'a> {
    pub fn new(files: &'a ModelFiles, hardware: &'a HardwareArguments, planting: Option<Planting>) -> Self {
        Self { files, hardware, planting, loaded: OnceCell::new() }
    }

    pub fn get(&self) -> Result<&(Loaded, Hardware)> {
        if let Some(loaded) = self.loaded.get() {
            return Ok(loaded);
        }
        let hardware = self.hardware.choose(Work::Scoring)?;
        let model = match &self.files.architecture {
            Architecture::Gpt2(config) => Loaded::Tpt(Tpt {
                gpt2: self.files.gpt2(config, hardware.device)?,
                teacher: self.planting.as_ref().map(Teacher::of_trees),
            }),
            Architecture::Rnng(config) => Loaded::Rnng(self.files.rnng(config, hardware.device)?),
        };
        Ok(self.loaded.get_or_init(|| (model, hardware)))
    }

    pub fn scorer<'s>(&'s self, scoring: &'s Scoring, input: Input) -> Result<impl Scorer + 's> {
        let (model, Hardware { micro_batch, .. }) = self.get()?;
        Ok(SharedScorer::new(micro_batch, move |limit| self.own_scorer(model, scoring, input, limit)))
    }

    fn own_scorer<'s>(
        &'s self,
        model: &'s Loaded,
        scoring: &Scoring,
        input: Input,
        limit: usize,
    ) -> Box<dyn Scorer + 's> {
        let tokenizer = &self.files.tokenizer;
        match model {
            Loaded::Tpt(model) => Box::new(Gpt2Scorer {
                model: &model.gpt2,
                tokenizer,
                start_token: scoring.start_token,
                corrected: input == Input::Text { corrected: true },
                slides: input != Input::Dataset,
                micro_batch_tokens: limit,
            }),
            Loaded::Rnng(model) => Box::new(SearchScorer {
                model: RnngStepper::new(model),
                grammar: &model.config.grammar,
                tokenizer,
                search: scoring.search.unwrap_or_default(),
                hypotheses_at_a_time: limit,
            }),
        }
    }
}
