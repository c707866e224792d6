//! Every setting that changes a run's mathematics.

use anyhow::Result;
use espalier_io::hash;
use espalier_syntax::{choice, transitions::Order};
use serde::{Deserialize, Serialize};

use super::{Planting, TreeReg};

choice!(ModelKind { Tpt, Rnng, Plm, PlmMask, Tg, Treereg, Pushdown, Dtg, Parser });
choice!(ActionModel { Plm, PlmMask, Tg, Dtg });
choice!(Size { Small, SmallPlus, Medium, Base, Large });
choice!(
    #[derive(Default)]
    Preset {
        #[default]
        Paper,
        Modern
    }
);
choice!(
    #[derive(Default)]
    Composition {
        #[default]
        Lstm,
        Attention
    }
);
choice!(BackboneKind { Gpt2, Llama });
choice!(OptimizerKind { Adamw, Muon });
choice!(Schedule { Constant, Linear, Cosine, Plateau });
choice!(Reduce { Pooled, LayerSum, HeadMean });
choice!(Distances { Tree, Sequential, Random });
choice!(Rows { All, Words });
choice!(Extent { Sentence, Document });
choice!(Scaffold {
    None,
    Replay,
    #[serde(rename = "self")]
    #[strum(serialize = "self")]
    Frozen,
});

/// The models that share their code.
#[derive(Clone, Copy, PartialEq)]
pub enum ModelClass {
    /// A Transformer over words alone.
    Words,
    Rnng,
    /// A Transformer over a tree's actions.
    Actions(ActionModel),
    /// A Transformer over words that keeps a stack of their spans.
    Pushdown,
    /// No language model: it reads a whole sentence, and gives its trees.
    Parser,
}

impl From<ActionModel> for ModelKind {
    fn from(model: ActionModel) -> Self {
        match model {
            ActionModel::Plm => Self::Plm,
            ActionModel::PlmMask => Self::PlmMask,
            ActionModel::Tg => Self::Tg,
            ActionModel::Dtg => Self::Dtg,
        }
    }
}

impl ModelKind {
    /// `Treereg` only names other defaults of `Tpt`, so no run has it as its model.
    pub fn class(self) -> ModelClass {
        match self {
            Self::Tpt | Self::Treereg => ModelClass::Words,
            Self::Rnng => ModelClass::Rnng,
            Self::Plm => ModelClass::Actions(ActionModel::Plm),
            Self::PlmMask => ModelClass::Actions(ActionModel::PlmMask),
            Self::Tg => ModelClass::Actions(ActionModel::Tg),
            Self::Dtg => ModelClass::Actions(ActionModel::Dtg),
            Self::Pushdown => ModelClass::Pushdown,
            Self::Parser => ModelClass::Parser,
        }
    }

    /// Whether it generates trees, and can be scored as a plain Transformer too.
    pub fn reads_words_alone(self) -> bool {
        matches!(self, Self::Plm | Self::PlmMask)
    }

    /// Whether it generates a tree with the words.
    pub fn generates_trees(self) -> bool {
        !self.orders().is_empty()
    }

    /// Those in which it can generate a tree. The first is its usual one.
    pub fn orders(self) -> &'static [Order] {
        match self {
            Self::Tpt | Self::Treereg | Self::Parser => &[],
            Self::Rnng => &[Order::TopDown, Order::InOrder, Order::ArcStandard],
            Self::Plm | Self::PlmMask | Self::Tg => &[Order::TopDown],
            Self::Pushdown => &[Order::Attachments],
            Self::Dtg => &[Order::ArcStandard],
        }
    }

    /// As the papers write it.
    pub fn title(self) -> &'static str {
        match self {
            Self::Tpt => "TPT",
            Self::Rnng => "RNNG",
            Self::Plm => "PLM",
            Self::PlmMask => "PLM-mask",
            Self::Tg => "TG",
            Self::Treereg => "TreeReg",
            Self::Pushdown => "Pushdown",
            Self::Dtg => "DTG",
            Self::Parser => "the parser",
        }
    }
}

impl Size {
    /// A Transformer's layers, heads and width.
    pub fn shape(self) -> [usize; 3] {
        match self {
            Self::Small => [4, 4, 256],
            Self::SmallPlus => [6, 6, 384],
            Self::Medium => [8, 8, 512],
            Self::Base => [12, 12, 768],
            Self::Large => [24, 16, 1024],
        }
    }
}

impl Rows {
    /// The teacher's rows for a sentence of `words`. Row i covers the positions from the first row's number to i.
    pub fn counted(self, words: usize) -> std::ops::RangeInclusive<usize> {
        match self {
            Self::All => 0..=words,
            Self::Words => 1..=words.saturating_sub(1),
        }
    }
}

/// A field added later must be skipped when it has the earlier behaviour's value, so that old runs keep their names.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Settings {
    pub model: ModelKind,
    pub size: Size,
    pub init: Option<Init>,
    pub length: Length,
    pub batch_size: usize,
    pub lr: f64,
    pub schedule: Schedule,
    pub warmup: usize,
    pub clip: Option<f64>,
    pub weight_decay: f64,
    pub dropout: f64,
    pub seed: u64,
    /// Null where the dataset has no trees, and there is no scaffolding.
    pub planting: Option<Planting>,
    /// Given for a model of words and trees.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub order: Option<Order>,
    /// Given for a run on plain text whose syntax is held up, or only watched.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub scaffolding: Option<Scaffolding>,
    /// Given where a document's sentences share a context: the most tokens in one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub context_tokens: Option<usize>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub preset: Preset,
    /// Given for a new Transformer, unless it is its size's GPT-2.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub design: Option<Design>,
    /// Given for a new RNNG, unless it is its size's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rnng_width: Option<usize>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub composition: Composition,
    /// Given where Muon updates the matrices, and AdamW only the rest.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub muon: Option<Muon>,
    /// Whether a Transformer keeps the epoch with the lowest dev loss, as an RNNG always does.
    #[serde(default, skip_serializing_if = "is_default")]
    pub keep_best: bool,
    /// Given where the steps were fitted to a time.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub budget: Option<Budget>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub treereg: Option<TreeReg>,
}

pub(super) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Design {
    pub backbone: BackboneKind,
    pub depth: usize,
    pub width: usize,
    pub attention_heads: usize,
    pub qk_norm: bool,
    pub tied_head: bool,
    /// Whether the blocks' output projections, and an untied head, start as zeros.
    pub zero_init: bool,
}

impl Design {
    pub fn gpt2(size: Size) -> Self {
        let [depth, attention_heads, width] = size.shape();
        Self {
            backbone: BackboneKind::Gpt2,
            depth,
            width,
            attention_heads,
            qk_norm: false,
            tied_head: true,
            zero_init: false,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Muon {
    pub lr: f64,
    /// AdamW's, for the embeddings. `Settings::lr` is that of the head and the scalars.
    pub embedding_lr: f64,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Budget {
    pub minutes: f64,
    /// Whether the dropout follows from the steps.
    pub fits_dropout: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Scaffolding {
    pub scaffold: Scaffold,
    pub replay: Option<Replay>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Replay {
    pub treebank_hash: String,
    /// Of a batch's sentences.
    pub share: f64,
}

/// The model whose weights a run starts from.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Init {
    pub name: String,
    pub hash: String,
    /// Given if it is a run's. Like the name, it is not hashed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stage: Option<Stage>,
    /// Given if it came from the hub. It is not hashed either.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub commit: Option<String>,
}

/// What an earlier run shares with its other seeds.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Stage {
    pub experiment_hash: String,
    pub title: String,
    /// Of its train split and those of the stages before it. Null where an earlier release began the later stage.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub words: Option<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Length {
    Epochs(usize),
    Steps(usize),
}

impl Settings {
    /// Without what was fitted to a time. That differs from run to run, though the command is the same.
    pub fn as_asked(&self) -> Self {
        let Some(Budget { fits_dropout, .. }) = self.budget else { return self.clone() };
        Self { length: Length::Steps(0), dropout: if fits_dropout { 0.0 } else { self.dropout }, ..self.clone() }
    }

    pub fn hash(&self, dataset_hash: &str) -> Result<String> {
        let mut content = self.as_asked();
        if let Some(init) = &mut content.init {
            (init.name, init.stage, init.commit) = Default::default();
        }
        hash::of_value(&(dataset_hash, content))
    }

    /// The same for runs that differ in their seeds alone, those of earlier stages included.
    pub fn experiment_hash(&self, dataset_hash: &str) -> Result<String> {
        let mut content = Self { seed: 0, ..self.clone() };
        if let Some(Init { hash, stage: Some(stage), .. }) = &mut content.init {
            hash.clone_from(&stage.experiment_hash);
        }
        content.hash(dataset_hash)
    }

    pub fn scaffold(&self) -> Option<Scaffold> {
        self.scaffolding.as_ref().map(|scaffolding| scaffolding.scaffold)
    }

    /// What sets the model apart from the others on its dataset.
    pub fn model_title(&self) -> String {
        match (self.model, self.scaffold(), self.planting.as_ref().map_or(0.0, |planting| planting.lambda)) {
            (ModelKind::Tpt, Some(Scaffold::None), _) => "no scaffold".to_owned(),
            (ModelKind::Tpt, Some(scaffold), lambda) => self.with_treereg(format!("scaffold {scaffold}, λ = {lambda}")),
            (ModelKind::Tpt, None, 0.0) => self.treereg.map_or("baseline".to_owned(), |treereg| treereg.title()),
            (ModelKind::Tpt, None, lambda) => self.with_treereg(format!("λ = {lambda}")),
            (model, ..) => model.title().to_owned(),
        }
    }

    /// A planting's title, with TreeReg's if the run has that too.
    pub fn with_treereg(&self, title: String) -> String {
        self.treereg.iter().fold(title, |title, treereg| format!("{title} with {}", treereg.title()))
    }

    /// Each setting by its flag's name, with its value as it would be typed.
    pub fn flags(&self) -> Vec<(&'static str, String)> {
        let is_parser = self.model == ModelKind::Parser;
        let mut flags = Vec::from_iter((!is_parser).then(|| ("size", self.size.to_string())));
        flags.extend((self.preset != Preset::Paper).then(|| ("preset", self.preset.to_string())));
        if let Some(Design { backbone, depth, width, attention_heads, qk_norm, tied_head, zero_init }) = self.design {
            flags.push(("backbone", backbone.to_string()));
            let shape = [("depth", depth), ("width", width), ("attention-heads", attention_heads)];
            flags.extend(shape.map(|(name, value)| (name, value.to_string())));
            let switches = [("qk-norm", qk_norm), ("tied-head", tied_head), ("zero-init", zero_init)];
            flags.extend(
                switches
                    .into_iter()
                    .filter(|_| backbone == BackboneKind::Llama)
                    .map(|(name, is_on)| (name, is_on.to_string())),
            );
        }
        flags.extend(self.rnng_width.map(|width| ("width", width.to_string())));
        flags.extend((!is_default(&self.composition)).then(|| ("composition", self.composition.to_string())));
        flags.extend(self.order.map(|order| ("order", order.to_string())));
        flags.extend(self.init.iter().map(|init| (if is_parser { "encoder" } else { "init" }, init.name.clone())));
        flags.extend([
            match (self.budget, self.length) {
                (Some(budget), _) => ("minutes", budget.minutes.to_string()),
                (None, Length::Epochs(epochs)) => ("epochs", epochs.to_string()),
                (None, Length::Steps(steps)) => ("steps", steps.to_string()),
            },
            ("batch-size", self.batch_size.to_string()),
            ("lr", self.lr.to_string()),
            ("schedule", self.schedule.to_string()),
            ("warmup", self.warmup.to_string()),
            ("clip", self.clip.map_or("none".to_owned(), |clip| clip.to_string())),
            ("weight-decay", self.weight_decay.to_string()),
            ("dropout", self.dropout.to_string()),
            ("seed", self.seed.to_string()),
        ]);
        flags.retain(|(name, _)| *name != "dropout" || !self.budget.is_some_and(|budget| budget.fits_dropout));
        if let Some(Muon { lr, embedding_lr }) = self.muon {
            flags.extend([
                ("optimizer", "muon".to_owned()),
                ("muon-lr", lr.to_string()),
                ("embedding-lr", embedding_lr.to_string()),
            ]);
        }
        flags.extend(self.keep_best.then(|| ("keep-best", true.to_string())));
        if let Some(tokens) = self.context_tokens {
            flags.extend([("context", Extent::Document.to_string()), ("context-tokens", tokens.to_string())]);
        }
        if let Some(Scaffolding { scaffold, replay }) = &self.scaffolding {
            flags.push(("scaffold", scaffold.to_string()));
            flags.extend(replay.iter().map(|replay| ("replay-share", replay.share.to_string())));
        }
        // With no scaffold, the recipe is only measured, and its weight counts for nothing.
        let counts = |(name, _): &(&str, _)| *name != "lambda" || self.scaffold() != Some(Scaffold::None);
        flags.extend(self.planting.iter().flat_map(Planting::flags).filter(counts));
        flags.extend(self.treereg.iter().flat_map(TreeReg::flags));
        flags
    }

    /// The flags whose value `other` does not share.
    pub fn flags_unlike(&self, other: &Self) -> Vec<String> {
        let others = other.flags();
        self.flags()
            .into_iter()
            .filter(|flag| !others.contains(flag))
            .map(|(name, value)| typed_flag(name, &value))
            .collect()
    }
}

/// A switch takes its value only after `=`.
pub fn typed_flag(name: &str, value: &str) -> String {
    format!("--{name}{}{value}", if value.parse::<bool>().is_ok() { '=' } else { ' ' })
}
