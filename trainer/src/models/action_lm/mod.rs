//! GPT-2 over a tree's top-down actions: PLM, PLM-mask and Transformer Grammars. A `Family` is all that differs.

mod cache;
mod context;
mod plm;
mod plm_mask;
mod stepper;
#[cfg(test)]
pub mod tests;
mod tg;
mod training;

use std::path::Path;

use anyhow::{Result, ensure};
use espalier_corpus::{
    files,
    run::{ModelKind, Order},
};
use serde::{Deserialize, Serialize};
use tch::Tensor;

use super::{
    Parameters,
    gpt2::{self, Gpt2},
    grammar::Grammar,
};
use context::{Place, Role, Symbols, View};
pub use stepper::ActionStepper;
pub use training::ActionTraining;

/// Relations between a query and a key that every family has. Its own come after them.
const PLAIN: usize = 0;
const HIDDEN: usize = 1;

/// From a layer and its [slot, 3 * width] to the same, and to [head, slot, relation]: what is added to a score.
type Steering = Box<dyn Fn(usize, Tensor) -> (Tensor, Tensor)>;

trait Family: Sync {
    /// Whether each label has a close of its own.
    fn has_typed_closes(&self) -> bool {
        false
    }

    /// What a close is read as: one symbol for each.
    fn closing(&self) -> &'static [Role] {
        &[Role::Pushed]
    }

    fn embeds_positions(&self) -> bool {
        true
    }

    /// How many there are. With none, attention is plain.
    fn relations(&self) -> usize {
        0
    }

    fn relation(&self, _query: &View, _key: Place) -> usize {
        PLAIN
    }

    /// Given if there are relations. It may add parameters.
    fn steering(&self, _: &mut Gpt2) -> Option<Steering> {
        None
    }
}

/// `config.json`
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Config {
    pub model_type: ModelKind,
    format_version: u32,
    #[serde(flatten)]
    pub grammar: Grammar,
    /// Its vocabulary is the tokens, the opens and the closes.
    pub transformer: gpt2::Config,
}

impl Config {
    const FORMAT_VERSION: u32 = 1;

    /// `of_words` has the tokens alone.
    pub fn new(model_type: ModelKind, grammar: Grammar, of_words: gpt2::Config) -> Self {
        let mut config = Self { model_type, format_version: Self::FORMAT_VERSION, grammar, transformer: of_words };
        config.transformer.vocab_size += config.symbols().actions() as i64;
        config
    }

    pub fn read(path: &Path) -> Result<Self> {
        let config: Self = files::read_versioned(path, Self::FORMAT_VERSION)?;
        config.grammar.check(path)?;
        config.transformer.check(path)?;
        ensure!(
            config.grammar.order == Order::TopDown && config.transformer.n_positions > 0,
            "{} needs the order top-down, and a context of 1 or more. Restore the file.",
            path.display()
        );
        Ok(config)
    }

    fn family(&self) -> &'static dyn Family {
        match self.model_type {
            ModelKind::Tg => &tg::Tg,
            ModelKind::PlmMask => &plm_mask::PlmMask,
            _ => &plm::Plm,
        }
    }

    pub fn symbols(&self) -> Symbols {
        Symbols::new(self.family(), self.transformer.vocab_size.max(0) as usize, self.grammar.labels.len())
    }
}

pub struct ActionLm {
    pub config: Config,
    pub gpt2: Gpt2,
    steering: Option<Steering>,
}

// SAFETY: it holds nothing but its configuration and tensors, those in `Steering` included. libtorch lets threads read a
// tensor together, and only training, which has one such thread, changes them.
#[allow(unsafe_code)]
unsafe impl Sync for ActionLm {}

impl ActionLm {
    pub fn new(config: Config, parameters: Parameters) -> Self {
        let family = config.family();
        let mut gpt2 = Gpt2::with_positions(config.transformer.clone(), parameters, family.embeds_positions());
        Self { steering: family.steering(&mut gpt2), gpt2, config }
    }

    /// A layer's queries, keys and values, and its bias as [head, pair]. `cells` has each pair's place in
    /// [slot * relation].
    fn steered(&self, layer: usize, qkv: Tensor, cells: &Tensor) -> (Tensor, Option<Tensor>) {
        let Some(steering) = &self.steering else { return (qkv, None) };
        let ((qkv, table), heads) = (steering(layer, qkv), self.gpt2.config.n_head);
        (qkv, Some(table.reshape([heads, -1]).gather(1, &cells.expand([heads, -1], false), false)))
    }
}
