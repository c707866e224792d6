//! Transformers over a tree's actions: PLM, PLM-mask, and Transformer Grammars of phrases and of dependencies. A `Family` is
//! all that differs.

mod context;
mod dtg;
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
    fn order(&self) -> Order {
        Order::TopDown
    }

    /// Whether each label has a close of its own.
    fn has_typed_closes(&self) -> bool {
        false
    }

    /// What a close or an arc is read as: one symbol for each.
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
    /// Its vocabulary is the tokens, and then the other actions.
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
            config.grammar.order == config.family().order() && config.transformer.spec().context > 0,
            "{} needs the order {}, and a context of 1 or more. Restore the file.",
            path.display(),
            config.family().order()
        );
        Ok(config)
    }

    fn family(&self) -> &'static dyn Family {
        match self.model_type {
            ActionModel::Tg => &tg::Tg,
            ActionModel::Dtg => &dtg::Dtg,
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
        let layers = 0..self.transformer.spec.layers;
        Biases(self.attention_bias.iter().flat_map(|of_layer| layers.clone().map(of_layer)).collect())
    }

    /// [slot, width]. `heads` has the row that an arc adds to its own, and -1 for any other symbol.
    fn embed(&self, rows: &Tensor, heads: Option<&Tensor>) -> Tensor {
        let embed = |rows: &Tensor| self.transformer.backbone.embed(rows);
        heads.into_iter().fold(embed(rows), |own, heads| own + embed(&heads.clamp_min(0)) * heads.ge(0).unsqueeze(1))
    }
}

/// Each layer's. There are none where attention is plain.
struct Biases(Vec<LayerBias>);

impl Biases {
    /// As `Relating` has it.
    fn applied(&self, layer: usize, qkv: Tensor) -> (Tensor, Option<Tensor>) {
        let Some(bias) = self.0.get(layer) else { return (qkv, None) };
        let (qkv, table) = bias(qkv);
        (qkv, Some(table))
    }
}
