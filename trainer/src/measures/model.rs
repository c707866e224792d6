//! The model that is measured, loaded only if some result is not stored yet.

use std::{cell::OnceCell, rc::Rc};

use anyhow::{Result, bail, ensure};
use espalier_formats::{
    run::{Cost, Planting, Scoring, Search},
    tokenize::Tokenizer,
};
use espalier_syntax::treebank::text;
use tch::Device;

use super::{
    reader::Reader,
    scoring::{Meter, SharedScorer},
};
use crate::{
    grammar::{Grammar, Vocabulary},
    models::{
        Mode,
        action_lm::{ActionLm, ActionStepper},
        files::{Architecture, ModelFiles},
        parser::{Parser, ParserProposer},
        pushdown::{Pushdown, PushdownStepper},
        rnng::{Rnng, RnngStepper},
        tpt::{StateParser, Teacher, Tpt},
        transformer::{Transformer, WordScorer},
    },
    scorer::{ScoredWord, Scorer},
    search::{SearchScorer, Stepper, ThreadedScorer},
    torch::{Hardware, HardwareRequest, ReadOnly, Work},
};

enum Loaded {
    Words(Box<Transformer>),
    Rnng(Box<Rnng>),
    Actions(Box<ActionLm>),
    Pushdown(Box<Pushdown>),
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
    /// Whether a parse is to have all the trees that were found.
    pub ranks_trees: bool,
    /// For a scoring with proposals.
    parser_files: Option<&'a ModelFiles>,
    parser: OnceCell<Parser>,
    loaded: Rc<OnceCell<(Loaded, Hardware)>>,
    meter: Meter,
}

impl<'a> Model<'a> {
    pub fn new(files: &'a ModelFiles, request: HardwareRequest) -> Self {
        let (parser_files, parser, loaded, meter) = Default::default();
        Self { files, request, work: Work::Scoring, ranks_trees: false, parser_files, parser, loaded, meter }
    }

    /// It shares the weights with this one.
    pub fn with_parser(&self, parser_files: Option<&'a ModelFiles>) -> Self {
        Self { parser_files, loaded: self.loaded.clone(), work: self.work, ..Self::new(self.files, self.request) }
    }

    /// Now, and not when it is first needed.
    pub fn load(&self) -> Result<()> {
        self.get().map(drop)
    }

    /// For each sentence, the surprisal of each word that spaces set apart. A model of trees uses its usual search.
    pub fn surprisals(&self, sentences: &[&str]) -> Result<Vec<Vec<ScoredWord>>> {
        let (kind, sentences) =
            (self.files.architecture.kind(), Vec::from_iter(sentences.iter().copied().map(text::words)));
        let scoring = Scoring {
            search: kind.generates_trees().then(|| Search::usual(kind, self.files.usual_stop())),
            ..Scoring::default()
        };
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
            Architecture::Pushdown(config) => {
                let mut model = self.files.pushdown(config, hardware.device)?;
                model.pack_weights(hardware.kernels);
                Loaded::Pushdown(Box::new(model))
            }
        };
        Ok(self.loaded.get_or_init(|| (model, hardware)))
    }

    /// With the recipe whose attention is measured, on sequences of this context.
    pub fn planted(&self, planting: &Planting, context_tokens: Option<usize>) -> Result<(Tpt<'_>, &Hardware)> {
        let (Loaded::Words(transformer), hardware) = self.get()? else {
            bail!("the model has no attention over words")
        };
        let teacher = Some(Teacher::of_trees(planting));
        Ok((Tpt { transformer, teacher, treereg: None, frozen: None, context_tokens }, hardware))
    }

    /// Given for a run with TreeReg.
    pub fn state_parser(&self) -> Result<Option<StateParser<'_>>> {
        let Some(layer) = self.files.treereg().map(|treereg| treereg.layer) else { return Ok(None) };
        let (Loaded::Words(transformer), hardware) = self.get()? else { return Ok(None) };
        ensure!(
            layer < transformer.spec.layers,
            "the model has no layer {layer} for TreeReg to read. Restore its run.json."
        );
        Ok(Some(StateParser { transformer, tokenizer: &self.files.tokenizer, layer, hardware }))
    }

    pub fn scorer<'s>(&'s self, scoring: &'s Scoring, input: Input) -> Result<impl Scorer + 's> {
        scoring.check_limits(self.files.architecture.grammar().map(|grammar| grammar.order))?;
        let (model, hardware) = self.get()?;
        let proposer = scoring.proposals.as_ref().map(|own| self.proposer(own.trees, hardware.device)).transpose()?;
        let own_scorer =
            move |limit| self.own_scorer(model, Mode::Score(hardware.kernels), scoring, proposer, input, limit);
        Ok(SharedScorer::new(hardware, &self.meter, own_scorer))
    }

    fn proposer(&self, count: usize, device: Device) -> Result<ParserProposer<'_>> {
        let Some(files @ ModelFiles { architecture: Architecture::Parser(config), .. }) = self.parser_files else {
            bail!("proposals need a parser")
        };
        let parser = match self.parser.get() {
            Some(parser) => parser,
            None => Parser::for_proposals(config, &files.weights, device).map(|own| self.parser.get_or_init(|| own))?,
        };
        Ok(ParserProposer::new(parser, &files.tokenizer, count))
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
        proposer: Option<ParserProposer<'s>>,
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
        let of_trees = TreeScoring {
            tokenizer,
            search: scoring.search,
            proposer,
            halves: input == Input::Dataset,
            ranks: self.ranks_trees,
            limit,
        };
        match model {
            Loaded::Words(model) => of_words(model),
            Loaded::Actions(model) if scoring.no_search => of_words(&model.transformer),
            Loaded::Actions(model) => {
                let shared = ReadOnly(&**model);
                let stepper = move || ActionStepper::new(shared.get(), tokenizer.start_id, mode);
                of_trees.scorer(
                    stepper,
                    &model.config.grammar,
                    Vocabulary::whole(tokenizer),
                    model.transformer.device(),
                )
            }
            Loaded::Pushdown(model) => {
                let shared = ReadOnly(&**model);
                let stepper = move || PushdownStepper::new(shared.get(), [tokenizer.start_id, tokenizer.end_id], mode);
                of_trees.scorer(
                    stepper,
                    &model.config.grammar,
                    Vocabulary::whole(tokenizer),
                    model.transformer.device(),
                )
            }
            Loaded::Rnng(model) => {
                let shared = ReadOnly(&**model);
                let stepper = move || RnngStepper::new(shared.get(), mode);
                of_trees.scorer(stepper, &model.config.grammar, Vocabulary::new(tokenizer), model.parameters.device())
            }
        }
    }
}

/// What the scorers of all models of words and trees share.
struct TreeScoring<'a> {
    tokenizer: &'a Tokenizer,
    search: Option<Search>,
    proposer: Option<ParserProposer<'a>>,
    halves: bool,
    ranks: bool,
    limit: usize,
}

impl<'a> TreeScoring<'a> {
    fn scorer<M: Stepper + 'a>(
        self,
        stepper: impl Fn() -> M + Sync + 'a,
        grammar: &'a Grammar,
        vocabulary: Vocabulary,
        device: Device,
    ) -> Box<dyn Scorer + 'a> {
        let Self { tokenizer, search, proposer, halves, ranks, limit } = self;
        let holding = move |hypotheses_at_a_time| SearchScorer {
            model: stepper(),
            grammar,
            tokenizer,
            vocabulary: vocabulary.clone(),
            search,
            proposer: proposer.map(|own| Box::new(own) as _),
            halves,
            ranks,
            hypotheses_at_a_time,
        };
        if device != Device::Cpu {
            return Box::new(holding(limit));
        }
        // Most of its passes serve a few hypotheses of each word, and each pass reads all the weights.
        Box::new(ThreadedScorer::new(move |threads| holding(limit.saturating_mul(4).div_ceil(threads))))
    }
}
