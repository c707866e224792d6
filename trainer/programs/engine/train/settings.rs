//! The model and the settings that the flags of `train` come to.

use std::num::NonZeroUsize;

use anyhow::{Context, Result, bail, ensure};
use espalier_cli::trainer::{DesignFlags, TrainFlags};
use espalier_formats::{
    dataset::{Dataset, SplitSummary},
    run::{
        BackboneKind, Budget, Design, Init, Length, ModelClass, ModelKind, OptimizerKind, Preset, Run, Settings, Size,
    },
    tokenize::Tokenizer,
};
use espalier_syntax::tree::Structure;
use espalier_trainer::{
    grammar::{Grammar, Vocabulary},
    models::{action_lm, files::Architecture, pushdown, rnng, transformer},
};

use super::{presets, scaffold::SecondStage, tree_losses};
use crate::context;

/// That of a new Transformer.
pub fn design(flags: &TrainFlags) -> Result<Design> {
    let (given, count) = (&flags.design, |given: Option<NonZeroUsize>, usual| given.map_or(usual, usize::from));
    let usual = presets::design(flags.preset.unwrap_or_default(), flags.size.unwrap_or(Size::Small), given.backbone);
    let width = count(given.width, usual.width);
    let design = Design {
        backbone: usual.backbone,
        depth: count(given.depth, usual.depth),
        width,
        attention_heads: count(given.attention_heads, (width / 64).max(1)),
        qk_norm: given.qk_norm.unwrap_or(usual.qk_norm),
        tied_head: given.tied_head.unwrap_or(usual.tied_head),
        zero_init: given.zero_init.unwrap_or(usual.zero_init),
    };
    let (heads, is_llama) = (design.attention_heads, design.backbone == BackboneKind::Llama);
    ensure!(
        is_llama || !design.qk_norm && design.tied_head && !design.zero_init,
        "GPT-2 has no normalised queries and keys, untied head or zeros to start from. Give --backbone llama."
    );
    ensure!(
        width.is_multiple_of(heads * if is_llama { 2 } else { 1 }),
        "a width of {width} does not divide into {heads} heads{}. Change --width or --attention-heads.",
        if is_llama { " of an even width" } else { "" }
    );
    ensure!(
        heads > 1 || flags.model != ModelKind::PlmMask,
        "PLM-mask needs two heads or more. Raise --attention-heads."
    );
    Ok(design)
}

/// Also gives the size whose defaults apply.
pub fn architecture(
    flags: &TrainFlags,
    dataset: &Dataset,
    tokenizer: &Tokenizer,
    start: Option<&Architecture>,
) -> Result<(Architecture, Size)> {
    let (size, init) = (flags.size.unwrap_or(Size::Small), flags.init.as_deref().unwrap_or_default());
    let is_undesigned = flags.design == DesignFlags::default();
    ensure!(
        start.is_none() || is_undesigned,
        "the model has the shape and the backbone of {init}. Leave out --init, or --backbone, --width and their like."
    );
    ensure!(
        flags.composition.is_none() || flags.model == ModelKind::Rnng,
        "--composition is for an RNNG. Leave it out."
    );
    let orders = flags.model.orders();
    ensure!(
        flags.order.is_none_or(|order| orders.is_empty() || orders.contains(&order)),
        "{}'s actions are {}. Leave out --order{}.",
        flags.model.title(),
        Vec::from_iter(orders.iter().map(ToString::to_string)).join(" or "),
        if orders.len() > 1 { ", or give one of those" } else { "" }
    );
    ensure!(
        (flags.model, dataset.manifest.settings.structure) != (ModelKind::Rnng, Structure::Dependency)
            || flags.order.is_some()
            || start.is_some(),
        "the dataset has dependency trees. Give --order arc-standard, or build it with a conversion such as flat-pos."
    );
    let grammar = |usual| Grammar::of_dataset(&dataset.manifest, flags.order.unwrap_or(usual));
    let after =
        |earlier: &Grammar| grammar(earlier.order)?.after(earlier).with_context(|| format!("cannot start from {init}"));
    let (architecture, nearest_size) = match (flags.model.class(), start) {
        (ModelClass::Words, None) => (Architecture::Words(transformer::Config::new(&design(flags)?, tokenizer)), size),
        (ModelClass::Words, Some(Architecture::Words(config))) => {
            // Today's pretrained models are narrow for what they know, and `small`'s rate would ruin them, in a later stage too.
            let run = Run::is_in(init.as_ref()).then(|| Run::read(init.as_ref())).transpose()?;
            let is_pretrained = !matches!(config, transformer::Config::Gpt2(_))
                && run.is_none_or(|run| run.settings.init.is_some() && run.settings.size >= Size::Base);
            (Architecture::Words(config.clone()), if is_pretrained { Size::Base } else { config.spec().nearest_size() })
        }
        (ModelClass::Rnng, None) => {
            let width = flags.design.width;
            ensure!(
                flags.design == DesignFlags { width, ..Default::default() },
                "an RNNG's shape is only its --width. Leave out the flags of Transformers."
            );
            let config = rnng::Config::new(
                width.map_or(rnng::Config::width_of(size), |width| width.get() as i64),
                Vocabulary::new(tokenizer).size,
                flags.composition.unwrap_or_default(),
                grammar(orders[0])?,
            );
            (Architecture::Rnng(config), size)
        }
        (ModelClass::Rnng, Some(Architecture::Rnng(earlier))) => {
            let (grammar, composition) = (after(&earlier.grammar)?, earlier.composition);
            ensure!(
                flags.composition.is_none_or(|given| given == composition),
                "the composition of {init} is {composition}. Leave out --composition."
            );
            let config = rnng::Config::new(earlier.width, earlier.vocab_size, composition, grammar);
            (Architecture::Rnng(config), earlier.nearest_size())
        }
        (ModelClass::Actions(model), None) => {
            let config = action_lm::Config::new(
                model,
                grammar(orders[0])?,
                transformer::Config::new(&design(flags)?, tokenizer),
            );
            (Architecture::Actions(config), size)
        }
        (ModelClass::Actions(model), Some(Architecture::Actions(earlier))) if earlier.model_type == model => {
            let mut config = earlier.clone();
            config.grammar = after(&earlier.grammar)?;
            (Architecture::Actions(config), earlier.transformer.spec().nearest_size())
        }
        (ModelClass::Pushdown, None) => {
            let transformer = transformer::Config::new(&design(flags)?, tokenizer);
            (Architecture::Pushdown(pushdown::Config::new(grammar(orders[0])?, transformer)), size)
        }
        (ModelClass::Pushdown, Some(Architecture::Pushdown(earlier))) => {
            let mut config = earlier.clone();
            config.grammar = after(&earlier.grammar)?;
            (Architecture::Pushdown(config), earlier.transformer.spec().nearest_size())
        }
        (ModelClass::Parser, Some(Architecture::Parser(config))) => {
            let is_wide = config.encoder.hidden_size as usize >= Size::Base.shape()[2];
            (Architecture::Parser(config.clone()), if is_wide { Size::Base } else { Size::Small })
        }
        (ModelClass::Parser, _) | (_, Some(_)) => {
            bail!("{init} is not the kind of model that `train {}` trains. Give another --init.", flags.model)
        }
    };
    Ok((architecture, flags.size.unwrap_or(nearest_size)))
}

pub fn chosen(
    flags: &TrainFlags,
    defaults: &Settings,
    init: Option<Init>,
    train: &SplitSummary,
    architecture: &Architecture,
    stage: Option<&SecondStage>,
) -> Result<Settings> {
    let (planting, treereg) = tree_losses::chosen(flags, defaults, architecture, stage)?;
    let length =
        flags.steps.map(|steps| Length::Steps(steps.get())).or(flags.epochs.map(|epochs| Length::Epochs(epochs.get())));
    let by_tokens = flags.batch_tokens.map(|tokens| presets::sentences_with(tokens.get(), train));
    let (length, batch_size) = (
        length.unwrap_or(defaults.length),
        flags.batch_size.map(usize::from).or(by_tokens).unwrap_or(defaults.batch_size),
    );
    let inherited = architecture.transformer().filter(|_| init.is_some()).map(|config| config.spec().dropout);
    let fixed_dropout = flags.dropout.or(inherited).or((defaults.preset == Preset::Paper).then_some(defaults.dropout));
    let is_new = |class| init.is_none() && flags.model.class() == class;
    let design = (init.is_none() && !is_new(ModelClass::Rnng)).then(|| design(flags)).transpose()?;
    let lr = flags.lr.unwrap_or(defaults.lr);
    let muon = match flags.optimizer {
        Some(OptimizerKind::Muon) => Some(defaults.muon.unwrap_or(presets::muon(design, lr))),
        Some(OptimizerKind::Adamw) => None,
        None => defaults.muon,
    };
    ensure!(
        muon.is_some() || flags.muon_lr.or(flags.embedding_lr).is_none(),
        "--muon-lr and --embedding-lr are for --optimizer muon. Give that too."
    );
    ensure!(
        flags.keep_best != Some(false) || flags.model != ModelKind::Rnng,
        "an RNNG always keeps its best epoch. Leave out that flag."
    );
    Ok(Settings {
        preset: defaults.preset,
        design: design.filter(|design| *design != Design::gpt2(defaults.size)),
        rnng_width: flags
            .design
            .width
            .map(usize::from)
            .filter(|&width| is_new(ModelClass::Rnng) && width as i64 != rnng::Config::width_of(defaults.size)),
        muon: muon.map(|usual| espalier_formats::run::Muon {
            lr: flags.muon_lr.unwrap_or(usual.lr),
            embedding_lr: flags.embedding_lr.unwrap_or(usual.embedding_lr),
        }),
        keep_best: flags.keep_best.unwrap_or(defaults.keep_best) && flags.model != ModelKind::Rnng,
        budget: flags.minutes.map(|minutes| Budget { minutes, fits_dropout: fixed_dropout.is_none() }),
        model: architecture.kind(),
        size: defaults.size,
        length,
        batch_size,
        lr,
        schedule: flags.schedule.unwrap_or(defaults.schedule),
        warmup: flags.warmup.unwrap_or(defaults.warmup),
        clip: flags.clip.map_or(defaults.clip, |clip| clip.0),
        weight_decay: flags.weight_decay.unwrap_or(defaults.weight_decay),
        dropout: fixed_dropout.unwrap_or(presets::dropout(length, batch_size, train)),
        seed: flags.seed.into(),
        planting,
        treereg,
        order: defaults.order,
        composition: defaults.composition,
        scaffolding: stage.map(|stage| stage.scaffolding.clone()),
        context_tokens: context::tokens(&flags.context, architecture, None)?,
        init,
    })
}
