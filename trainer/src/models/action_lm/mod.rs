//! Transformers over a tree's top-down actions: PLM, PLM-mask and Transformer Grammars. A `Family` is all that differs.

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
use espalier_formats::run::ActionModel;
use espalier_io::files;
use espalier_syntax::transitions::Order;
use serde::{Deserialize, Serialize};
use tch::Tensor;

use super::{
    Parameters,
    transformer::{self, Transformer},
};
use crate::grammar::Grammar;
use context::{Place, Role, Symbols, View};
pub use stepper::ActionStepper;
pub use training::ActionTraining;

/// Relations between a query and a key that every family has. Its own come after them.
const PLAIN: usize = 0;
const HIDDEN: usize = 1;

/// From a layer's [slot, 3 * width] to the same, and to [head, slot, relation]: what is added to a score.
type LayerBias = Box<dyn Fn(Tensor) -> (Tensor, Tensor)>;
/// Gives a layer's, for the parameters as they are now.
type AttentionBias = Box<dyn Fn(usize) -> LayerBias + Send + std::panic::RefUnwindSafe>;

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
    fn attention_bias(&self, _: &mut Transformer) -> Option<AttentionBias> {
        None
    }
}

/// `config.json`
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Config {
    pub model_type: ActionModel,
    format_version: u32,
    #[serde(flatten)]
    pub grammar: Grammar,
    /// Its vocabulary is the tokens, the opens and the closes.
    pub transformer: transformer::Config,
}

impl Config {
    const FORMAT_VERSION: u32 = 1;

    /// `of_words` has the tokens alone.
    pub fn new(model_type: ActionModel, grammar: Grammar, of_words: transformer::Config) -> Self {
        let mut config = Self { model_type, format_version: Self::FORMAT_VERSION, grammar, transformer: of_words };
        let actions = config.symbols().actions();
        config.transformer.add_tokens(actions);
        config
    }

    pub fn read(path: &Path) -> Result<Self> {
        let config: Self = files::read_versioned(path, Self::FORMAT_VERSION)?;
        config.grammar.check(path)?;
        config.transformer.check(path)?;
        ensure!(
            config.grammar.order == Order::TopDown && config.transformer.spec().context > 0,
            "{} needs the order top-down, and a context of 1 or more. Restore the file.",
            path.display()
        );
        Ok(config)
    }

    fn family(&self) -> &'static dyn Family {
        match self.model_type {
            ActionModel::Tg => &tg::Tg,
            ActionModel::PlmMask => &plm_mask::PlmMask,
            ActionModel::Plm => &plm::Plm,
        }
    }

    pub fn symbols(&self) -> Symbols {
        Symbols::new(self.family(), self.transformer.spec().vocabulary, self.grammar.labels.len())
    }
}

pub struct ActionLm {
    pub config: Config,
    pub transformer: Transformer,
    attention_bias: Option<AttentionBias>,
}

impl ActionLm {
    pub fn new(config: Config, parameters: Parameters) -> Self {
        let family = config.family();
        let mut transformer = Transformer::new(config.transformer.clone(), parameters, family.embeds_positions());
        Self { attention_bias: family.attention_bias(&mut transformer), transformer, config }
    }

    /// For the parameters as they are now.
    fn biases(&self) -> Biases {
        let spec = &self.transformer.spec;
        Biases {
            layers: self.attention_bias.iter().flat_map(|of_layer| (0..spec.layers).map(of_layer)).collect(),
            heads: spec.heads,
        }
    }
}

struct Biases {
    /// Empty where attention is plain.
    layers: Vec<LayerBias>,
    heads: i64,
}

impl Biases {
    /// A layer's queries, keys and values, and its bias as [head, pair]. `cells` has each pair's place in
    /// [slot * relation].
    fn applied(&self, layer: usize, qkv: Tensor, cells: &Tensor) -> (Tensor, Option<Tensor>) {
        let Some(bias) = self.layers.get(layer) else { return (qkv, None) };
        let ((qkv, table), heads) = (bias(qkv), self.heads);
        (qkv, Some(table.reshape([heads, -1]).gather(1, &cells.expand([heads, -1], false), false)))
    }
}
