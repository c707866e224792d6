//! A GPT-2 on disk: a run folder, a Transformers folder or a hub model.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use espalier_corpus::{hash, hub::Location, run::Run, tokenize::Tokenizer};
use tch::Device;

use super::{Config, Gpt2};

const WEIGHTS_FILE: &str = "model.safetensors";

pub struct ModelFiles {
    pub config: Config,
    pub tokenizer: Tokenizer,
    /// If the model is a run's.
    pub run: Option<Run>,
    weights: PathBuf,
}

impl ModelFiles {
    pub fn open(name: &str) -> Result<Self> {
        let run = Run::is_in(name.as_ref()).then(|| Run::read(name.as_ref())).transpose()?;
        let unfinished = run.as_ref().is_some_and(|run| run.finished.is_none());
        ensure!(!unfinished, "the run {name} has not finished. Give its training command again.");
        Self::read(&Location::find(name)?, run)
    }

    pub fn read(location: &Location, run: Option<Run>) -> Result<Self> {
        let (config, tokenizer) = (Config::read(location)?, Tokenizer::load(location)?);
        let (tokens, rows) = (tokenizer.vocabulary_size(), config.vocab_size);
        ensure!(
            tokens as i64 <= rows,
            "the model has {rows} tokens, and its tokenizer {tokens}. Give the tokenizer that it was trained with."
        );
        Ok(Self { config, tokenizer, run, weights: location.file(WEIGHTS_FILE)? })
    }

    /// Of the content, wherever it lies.
    pub fn hash(&self) -> Result<String> {
        let config = &self.config;
        let beyond_weights =
            (config.n_head, config.gelu_approximation(), config.layer_norm_epsilon, self.tokenizer.hash()?);
        hash::of_value(&(hash::of_file(&self.weights)?, beyond_weights))
    }

    pub fn load(&self, device: Device) -> Result<Gpt2> {
        let mut model = Gpt2::new(self.config.clone(), device);
        // Older files leave out the prefix, and hold the causal mask and a copy of the tied embedding.
        model.parameters.load(&self.weights, |name| {
            let unused = [".attn.bias", ".attn.masked_bias", "lm_head.weight"].iter().any(|end| name.ends_with(end));
            (!unused).then(|| format!("transformer.{}", name.trim_start_matches("transformer.")))
        })?;
        Ok(model)
    }
}

impl Gpt2 {
    pub fn save(&self, folder: &Path) -> Result<()> {
        self.config.write(folder)?;
        self.parameters.save(&folder.join(WEIGHTS_FILE))
    }
}
