//! The model that is measured, loaded only if some result is not stored yet.

use std::cell::OnceCell;

use anyhow::{Result, bail};
use espalier_corpus::run::{Cost, Planting, Scoring};
use tch::Device;

use super::scoring::{Meter, SharedScorer};
use crate::{
    models::{
        Mode, Scorer,
        action_lm::{ActionLm, ActionStepper},
        files::{Architecture, ModelFiles},
        gpt2::{Gpt2, Gpt2Scorer},
        grammar::Vocabulary,
        rnng::{Rnng, RnngStepper},
        tpt::{Teacher, Tpt},
    },
    search::{SearchScorer, ThreadedScorer},
    torch::{Hardware, HardwareArguments, MicroBatch, Work},
};

enum Loaded {
    Tpt(Box<Tpt>),
    Rnng(Box<Rnng>),
    Actions(Box<ActionLm>),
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
    pub files: &'a ModelFiles,
    hardware: &'a HardwareArguments,
    pub work: Work,
    /// The recipe whose attention loss is measured.
    pub planting: Option<Planting>,
    /// Of the passages that it is measured on.
    pub context_tokens: Option<usize>,
    loaded: OnceCell<(Loaded, Hardware)>,
    meter: Meter,
}

impl<'a> LazyModel<'a> {
    pub fn new(files: &'a ModelFiles, hardware: &'a HardwareArguments, planting: Option<Planting>) -> Self {
        Self {
            files,
            hardware,
            work: Work::Scoring,
            planting,
            context_tokens: None,
            loaded: OnceCell::new(),
            meter: Meter::default(),
        }
    }

    fn get(&self) -> Result<&(Loaded, Hardware)> {
        if let Some(loaded) = self.loaded.get() {
            return Ok(loaded);
        }
        let hardware = self.hardware.choose(self.work)?;
        let model = match &self.files.architecture {
            Architecture::Gpt2(config) => Loaded::Tpt(Box::new(Tpt {
                gpt2: self.files.gpt2(config, hardware.device)?,
                teacher: self.planting.as_ref().map(Teacher::of_trees),
                frozen: None,
                context_tokens: self.context_tokens,
            })),
            Architecture::Rnng(config) => Loaded::Rnng(Box::new(self.files.rnng(config, hardware.device)?)),
            Architecture::Actions(config) => {
                let mut model = self.files.action_lm(config, hardware.device)?;
                model.gpt2.lay_out(hardware.kernels);
                Loaded::Actions(Box::new(model))
            }
        };
        Ok(self.loaded.get_or_init(|| (model, hardware)))
    }

    pub fn tpt(&self) -> Result<(&Tpt, &MicroBatch)> {
        let (Loaded::Tpt(model), hardware) = self.get()? else { bail!("the model has no attention over words") };
        Ok((model, &hardware.micro_batch))
    }

    pub fn scorer<'s>(&'s self, scoring: &'s Scoring, input: Input) -> Result<impl Scorer + 's> {
        let (model, Hardware { micro_batch, kernels, .. }) = self.get()?;
        let own_scorer = move |limit| self.own_scorer(model, Mode::Score(*kernels), scoring, input, limit);
        Ok(SharedScorer::new(micro_batch, &self.meter, own_scorer))
    }

    /// Of the words that were scored since the last call.
    pub fn take_cost(&self) -> Option<Cost> {
        let ((seconds, words), (_, hardware)) = (self.meter.take(), self.loaded.get()?);
        (words > 0).then(|| Cost { seconds, words, hardware: hardware.described() })
    }

    fn own_scorer<'s>(
        &'s self,
        model: &'s Loaded,
        mode: Mode,
        scoring: &Scoring,
        input: Input,
        limit: usize,
    ) -> Box<dyn Scorer + 's> {
        let tokenizer = &self.files.tokenizer;
        let of_words = |model: &'s Gpt2| {
            Box::new(Gpt2Scorer {
                model,
                tokenizer,
                start_token: scoring.start_token,
                corrected: input == Input::Text { corrected: true },
                slides: input != Input::Dataset,
                micro_batch_tokens: limit,
                mode,
            })
        };
        match model {
            Loaded::Tpt(model) => of_words(&model.gpt2),
            Loaded::Actions(model) if scoring.no_search => of_words(&model.gpt2),
            Loaded::Actions(model) => {
                let search = scoring.search.unwrap_or_default();
                let holding = move |hypotheses_at_a_time| SearchScorer {
                    model: ActionStepper::new(model, tokenizer.start_id, mode),
                    grammar: &model.config.grammar,
                    tokenizer,
                    vocabulary: Vocabulary::whole(tokenizer),
                    search,
                    hypotheses_at_a_time,
                };
                if model.gpt2.parameters.device() != Device::Cpu {
                    return Box::new(holding(limit));
                }
                // Most of its passes serve a few hypotheses of each word, and each pass reads all the weights.
                Box::new(ThreadedScorer::new(move |threads| holding(limit.saturating_mul(4).div_ceil(threads))))
            }
            Loaded::Rnng(model) => Box::new(SearchScorer {
                model: RnngStepper::new(model, mode),
                vocabulary: Vocabulary::new(tokenizer),
                grammar: &model.config.grammar,
                tokenizer,
                search: scoring.search.unwrap_or_default(),
                hypotheses_at_a_time: limit,
            }),
        }
    }
}
