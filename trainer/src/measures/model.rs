//! The model that is measured, loaded only if some result is not stored yet.

use std::cell::OnceCell;

use anyhow::{Result, bail};
use espalier_formats::run::{Cost, Planting, Scoring, Search};
use espalier_syntax::treebank::text;
use tch::Device;

use super::{
    reader::Reader,
    scoring::{Meter, SharedScorer},
};
use crate::{
    grammar::Vocabulary,
    models::{
        Mode,
        action_lm::{ActionLm, ActionStepper},
        files::{Architecture, ModelFiles},
        rnng::{Rnng, RnngStepper},
        tpt::{Teacher, Tpt},
        transformer::{Transformer, WordScorer},
    },
    scorer::{ScoredWord, Scorer},
    search::{SearchScorer, ThreadedScorer},
    torch::{Hardware, HardwareRequest, ReadOnly, Work},
};

enum Loaded {
    Words(Box<Transformer>),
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

pub struct Model<'a> {
    pub files: &'a ModelFiles,
    pub request: HardwareRequest,
    pub work: Work,
    loaded: OnceCell<(Loaded, Hardware)>,
    meter: Meter,
}

impl<'a> Model<'a> {
    pub fn new(files: &'a ModelFiles, request: HardwareRequest) -> Self {
        Self { files, request, work: Work::Scoring, loaded: OnceCell::new(), meter: Meter::default() }
    }

    /// For each sentence, the surprisal of each word that spaces set apart. A model of trees uses its usual search.
    pub fn surprisals(&self, sentences: &[&str]) -> Result<Vec<Vec<ScoredWord>>> {
        let (kind, sentences) =
            (self.files.architecture.kind(), Vec::from_iter(sentences.iter().copied().map(text::words)));
        let scoring = Scoring { search: kind.generates_trees().then(|| Search::usual(kind)), ..Scoring::default() };
        Reader::new(self.files, false)?.score(self, &scoring, false, &Vec::from_iter(sentences.chunks(1)))
    }

    fn get(&self) -> Result<&(Loaded, Hardware)> {
        if let Some(loaded) = self.loaded.get() {
            return Ok(loaded);
        }
        let hardware = self.request.choose(self.work)?;
        let model = match &self.files.architecture {
            Architecture::Words(config) => Loaded::Words(Box::new(self.files.transformer(config, hardware.device)?)),
            Architecture::Parser(_) => bail!("a parser gives words no probabilities"),
            Architecture::Rnng(config) => Loaded::Rnng(Box::new(self.files.rnng(config, hardware.device)?)),
            Architecture::Actions(config) => {
                let mut model = self.files.action_lm(config, hardware.device)?;
                model.transformer.backbone.pack_weights(hardware.kernels);
                Loaded::Actions(Box::new(model))
            }
        };
        Ok(self.loaded.get_or_init(|| (model, hardware)))
    }

    /// With the recipe whose attention is measured, on sequences of this context.
    pub fn planted(&self, planting: &Planting, context_tokens: Option<usize>) -> Result<(Tpt<'_>, &Hardware)> {
        let (Loaded::Words(transformer), hardware) = self.get()? else {
            bail!("the model has no attention over words")
        };
        Ok((Tpt { transformer, teacher: Some(Teacher::of_trees(planting)), frozen: None, context_tokens }, hardware))
    }

    pub fn scorer<'s>(&'s self, scoring: &'s Scoring, input: Input) -> Result<impl Scorer + 's> {
        let (model, hardware) = self.get()?;
        let own_scorer = move |limit| self.own_scorer(model, Mode::Score(hardware.kernels), scoring, input, limit);
        Ok(SharedScorer::new(hardware, &self.meter, own_scorer))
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
        let of_words = |model: &'s Transformer| {
            Box::new(WordScorer {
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
            Loaded::Words(model) => of_words(model),
            Loaded::Actions(model) if scoring.no_search => of_words(&model.transformer),
            Loaded::Actions(model) => {
                let (search, shared) = (scoring.search.unwrap_or_default(), ReadOnly(&**model));
                let holding = move |hypotheses_at_a_time| SearchScorer {
                    model: ActionStepper::new(shared.get(), tokenizer.start_id, mode),
                    grammar: &shared.get().config.grammar,
                    tokenizer,
                    vocabulary: Vocabulary::whole(tokenizer),
                    search,
                    hypotheses_at_a_time,
                };
                if model.transformer.device() != Device::Cpu {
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
