//! A model on disk: a run folder, a Transformers folder or a hub model.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
    sync::OnceLock,
};

use anyhow::{Result, ensure};
use espalier_fetch::hub::Location;
use espalier_formats::{
    dataset::Row,
    run::{ModelClass, ModelKind, Run, Stop, TreeReg},
    tokenize::Tokenizer,
};
use espalier_io::{files, hash};
use espalier_syntax::splitting::{Spelled, Splitting};
use log::warn;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tch::{Device, Tensor};

use super::{
    Parameters,
    action_lm::{self, ActionLm},
    parser::{self, EncoderConfig},
    pushdown::{self, Pushdown},
    rnng::{self, Rnng},
    tensor_file,
    transformer::{self, Transformer},
};
use crate::grammar::{Grammar, Vocabulary};

const CONFIG_FILE: &str = "config.json";
pub const WEIGHTS_FILE: &str = "model.safetensors";

pub enum Architecture {
    Words(transformer::Config),
    Rnng(rnng::Config),
    Actions(action_lm::Config),
    Pushdown(pushdown::Config),
    Parser(parser::Config),
}

impl Architecture {
    pub fn kind(&self) -> ModelKind {
        match self {
            Self::Words(_) => ModelKind::Tpt,
            Self::Rnng(_) => ModelKind::Rnng,
            Self::Actions(config) => config.model_type.into(),
            Self::Pushdown(_) => ModelKind::Pushdown,
            Self::Parser(_) => ModelKind::Parser,
        }
    }

    /// `None` for a model of words alone.
    pub fn grammar(&self) -> Option<&Grammar> {
        match self {
            Self::Words(_) | Self::Parser(_) => None,
            Self::Rnng(config) => Some(&config.grammar),
            Self::Actions(config) => Some(&config.grammar),
            Self::Pushdown(config) => Some(&config.grammar),
        }
    }

    pub fn transformer(&self) -> Option<&transformer::Config> {
        match self {
            Self::Words(config) => Some(config),
            Self::Rnng(_) | Self::Parser(_) => None,
            Self::Actions(config) => Some(&config.transformer),
            Self::Pushdown(config) => Some(&config.transformer),
        }
    }
}

pub struct ModelFiles {
    pub architecture: Architecture,
    pub tokenizer: Tokenizer,
    /// If the model is a run's.
    pub run: Option<Run>,
    /// Given for a model from the hub.
    pub commit: Option<String>,
    /// One file, or a sharded model's several.
    pub(crate) weights: Vec<PathBuf>,
    weights_hash: OnceLock<String>,
    splitting: OnceLock<Option<Splitting>>,
}

impl ModelFiles {
    /// A language model.
    pub fn open(name: &str) -> Result<Self> {
        let files = Self::open_any(name)?;
        ensure!(
            files.architecture.kind() != ModelKind::Parser,
            "{name} is a parser, and no language model. For its trees, give it to `espalier annotate`."
        );
        Ok(files)
    }

    pub fn open_any(name: &str) -> Result<Self> {
        let run = Run::is_in(name.as_ref()).then(|| Run::read(name.as_ref())).transpose()?;
        let unfinished = run.as_ref().is_some_and(|run| run.finished.is_none());
        ensure!(!unfinished, "the run {name} has not finished. Give its training command again.");
        let files = Self::read(&Location::find(name)?, run)?;
        files.warn_of_changes(name)?;
        if files.tokenizer.spelling(files.tokenizer.start_id) == "<|im_start|>" {
            warn!(
                "{name} starts a text with the chat token <|im_start|>, after which plain sentences are surprising. Prefer its base model."
            );
        }
        Ok(files)
    }

    /// No error, since researchers edit weights on purpose, as for an ablation.
    fn warn_of_changes(&self, name: &str) -> Result<()> {
        let Some(saved) = self.run.as_ref().and_then(|run| run.finished.as_ref()) else { return Ok(()) };
        if saved.model_hash != self.hash()? {
            warn!(
                "the model in {name} has changed since its run, by damage or an edit. The report will not use its scores."
            );
        } else if let Err(error) = Run::verify_settings(name.as_ref()) {
            warn!("{error:#}. Unless you meant that, copy the run again.");
        }
        Ok(())
    }

    pub fn read(location: &Location, run: Option<Run>) -> Result<Self> {
        let path = location.file(CONFIG_FILE)?;
        // Any other type is one of Transformers'.
        let kind = ModelKind::deserialize(&files::read_json::<Value>(&path)?["model_type"]).unwrap_or(ModelKind::Tpt);
        let architecture = match kind.class() {
            ModelClass::Words => Architecture::Words(transformer::Config::read(&path)?),
            ModelClass::Rnng => Architecture::Rnng(rnng::Config::read(&path)?),
            ModelClass::Actions(_) => Architecture::Actions(action_lm::Config::read(&path)?),
            ModelClass::Pushdown => Architecture::Pushdown(pushdown::Config::read(&path)?),
            ModelClass::Parser => Architecture::Parser(parser::Config::read(&path)?),
        };
        Self::with(architecture, location, run)
    }

    /// A pretrained encoder, as the start of a parser for these training rows. `labels` are their dataset's.
    pub fn of_an_encoder(location: &Location, rows: &[Row], labels: &[String]) -> Result<Self> {
        let encoder = EncoderConfig::read(&location.file(CONFIG_FILE)?)?;
        Self::with(Architecture::Parser(parser::Config::new(encoder, rows, labels)), location, None)
    }

    fn with(architecture: Architecture, location: &Location, run: Option<Run>) -> Result<Self> {
        let tokenizer = location.tokenizer()?;
        let (tokens, rows) = match &architecture {
            Architecture::Words(config) => (tokenizer.vocabulary_size(), config.spec().vocabulary),
            Architecture::Rnng(config) => (Vocabulary::new(&tokenizer).size, config.vocab_size),
            Architecture::Actions(config) => (tokenizer.vocabulary_size(), config.symbols().tokens),
            Architecture::Pushdown(config) => (tokenizer.vocabulary_size(), config.transformer.spec().vocabulary),
            Architecture::Parser(config) => (tokenizer.vocabulary_size(), config.encoder.vocab_size as usize),
        };
        ensure!(
            tokens <= rows,
            "the model has {rows} tokens, and its tokenizer {tokens}. Give the tokenizer that it was trained with."
        );
        let weights = weights_files(location)?;
        let (weights_hash, splitting) = Default::default();
        Ok(Self { architecture, tokenizer, run, commit: location.commit(), weights, weights_hash, splitting })
    }

    pub fn usual_stop(&self) -> Stop {
        let preset = self.run.as_ref().map(|run| run.settings.preset).unwrap_or_default();
        Stop::usual(preset, self.architecture.grammar().map(|grammar| grammar.order))
    }

    pub fn treereg(&self) -> Option<TreeReg> {
        self.run.as_ref()?.settings.treereg
    }

    pub fn longest_context(&self) -> Option<usize> {
        self.run.as_ref()?.finished.as_ref()?.longest_context
    }

    /// How its training text was split. `None` for a pretrained model, which has read text as it is.
    pub fn splitting(&self) -> Result<Option<&Splitting>> {
        let kept = match self.splitting.get() {
            Some(kept) => kept,
            None => self.read_splitting().map(|own| self.splitting.get_or_init(|| own))?,
        };
        Ok(kept.as_ref())
    }

    fn read_splitting(&self) -> Result<Option<Splitting>> {
        if let Some(own) = self.weights[0].parent().map(Run::splitting_in).transpose()?.flatten() {
            return Ok(Some(own));
        }
        if self.run.is_some() {
            warn!(
                "this run has no splitting.json and its dataset has moved, so text is split by Penn's conventions. Copy that file from the dataset, which `make preprocess` gives one."
            );
        }
        let is_word_level = self.tokenizer.is_word_level();
        let words = if is_word_level { self.tokenizer.first_words(usize::MAX) } else { Vec::new() };
        let has_read_a_treebank = is_word_level || self.run.is_some() || self.architecture.grammar().is_some();
        Ok(has_read_a_treebank
            .then(|| Splitting::learn(&[words.iter().map(|word| Spelled::alone(word)).collect()], None)))
    }

    fn hash_of_weights(&self) -> Result<String> {
        let mut shards = self.weights.iter().map(|path| hash::of_file(path)).collect::<Result<Vec<_>>>()?;
        if shards.len() == 1 { Ok(shards.remove(0)) } else { hash::of_value(&shards) }
    }

    /// Of the content, wherever it lies.
    pub fn hash(&self) -> Result<String> {
        let weights = self.weights_hash.get().cloned().map_or_else(|| self.hash_of_weights(), Ok)?;
        let (weights, tokenizer) = (self.weights_hash.get_or_init(|| weights), self.tokenizer.hash()?);
        match &self.architecture {
            Architecture::Words(config) => hash::of_value(&(
                weights,
                [vec![config.spec().heads.into()], config.formulas(), vec![tokenizer.into()]].concat(),
            )),
            Architecture::Parser(config) => hash::of_value(&(weights, config, tokenizer)),
            Architecture::Rnng(config) => hash::of_value(&(weights, &config.grammar, tokenizer)),
            Architecture::Pushdown(pushdown::Config { grammar, transformer, .. }) => {
                hash::of_value(&(weights, transformer.spec().heads, transformer.formulas(), grammar, tokenizer))
            }
            Architecture::Actions(action_lm::Config { model_type, grammar, transformer, .. }) => {
                let hash = hash::of_value(&(weights, model_type, transformer.spec().heads, grammar, tokenizer))?;
                // The first release left the formulas out, and there only --init could give a run others than the usual ones.
                let is_recorded_without =
                    self.run.as_ref().is_some_and(|run| run.date.is_none() && run.settings.init.is_some());
                let is_usual = transformer.formulas() == transformer::Config::of_the_paper().formulas();
                if is_usual || is_recorded_without { Ok(hash) } else { hash::of_value(&(hash, transformer.formulas())) }
            }
        }
    }

    pub fn transformer(&self, config: &transformer::Config, device: Device) -> Result<Transformer> {
        let model = Transformer::new(config.clone(), Parameters::to_be_loaded(device), true);
        tensor_file::load(&self.weights, model.parameters.named(), |name| config.own_name(name)).map(|()| model)
    }

    pub fn action_lm(&self, config: &action_lm::Config, device: Device) -> Result<ActionLm> {
        let model = ActionLm::new(config.clone(), Parameters::to_be_loaded(device));
        self.load(&model.transformer.parameters).map(|()| model)
    }

    pub fn pushdown(&self, config: &pushdown::Config, device: Device) -> Result<Pushdown> {
        let model = Pushdown::new(config.clone(), Parameters::to_be_loaded(device));
        self.load(&model.transformer.parameters).map(|()| model)
    }

    pub fn rnng(&self, config: &rnng::Config, device: Device) -> Result<Rnng> {
        let model = Rnng::new(config.clone(), device);
        self.load(&model.parameters).map(|()| model)
    }

    /// Under their own names.
    fn load(&self, parameters: &Parameters) -> Result<()> {
        tensor_file::load(&self.weights, parameters.named(), |name| Some(name.to_owned()))
    }
}

fn weights_files(location: &Location) -> Result<Vec<PathBuf>> {
    #[derive(Deserialize)]
    struct Index {
        weight_map: BTreeMap<String, String>,
    }
    if let Some(whole) = location.optional_file(WEIGHTS_FILE)? {
        return Ok(vec![whole]);
    }
    let Some(index) = location.optional_file(&format!("{WEIGHTS_FILE}.index.json"))? else {
        return Ok(vec![location.file(WEIGHTS_FILE)?]);
    };
    let shards = BTreeSet::from_iter(files::read_json::<Index>(&index)?.weight_map.into_values());
    let are_beside_it = shards.iter().all(|shard| !shard.contains('/') && shard.ends_with(".safetensors"));
    ensure!(
        are_beside_it && !shards.is_empty(),
        "{} must list .safetensors files that lie beside it. Restore it.",
        index.display()
    );
    shards.iter().map(|shard| location.file(shard)).collect()
}

pub fn save(folder: &Path, config: &impl Serialize, named: &[(String, Tensor)]) -> Result<()> {
    files::write_json(&folder.join(CONFIG_FILE), config)?;
    tensor_file::save(&folder.join(WEIGHTS_FILE), named)
}
