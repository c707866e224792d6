//! The model and the settings that the flags of `train` come to.

use anyhow::{Context, Result, bail, ensure};
use espalier_cli::trainer::{PlantingFlags, TrainFlags};
use espalier_formats::{
    dataset::Dataset,
    run::{Init, Length, ModelClass, Planting, Scaffold, Schedule, Settings, Size},
    tokenize::Tokenizer,
};
use espalier_syntax::{transitions::Order, tree::Structure};
use espalier_trainer::{
    grammar::{Grammar, Vocabulary},
    models::{action_lm, files::Architecture, rnng, transformer},
};

use super::scaffold::SecondStage;
use crate::context;

/// Also gives the size whose defaults apply.
pub fn architecture(
    flags: &TrainFlags,
    dataset: &Dataset,
    tokenizer: &Tokenizer,
    start: Option<&Architecture>,
) -> Result<(Architecture, Size)> {
    let (size, init) = (flags.size.unwrap_or(Size::Small), flags.init.as_deref().unwrap_or_default());
    let grammar = |usual| Grammar::of_dataset(&dataset.manifest, flags.order.unwrap_or(usual));
    let after =
        |earlier: &Grammar| grammar(earlier.order)?.after(earlier).with_context(|| format!("cannot start from {init}"));
    let (architecture, nearest_size) = match (flags.model.class(), start) {
        (ModelClass::Words, None) => (Architecture::Words(transformer::Config::new(size, tokenizer)), size),
        (ModelClass::Words, Some(Architecture::Words(config))) => {
            (Architecture::Words(config.clone()), config.spec().nearest_size())
        }
        (ModelClass::Rnng, None) => {
            let config = rnng::Config::new(
                rnng::Config::width_of(size),
                Vocabulary::new(tokenizer).size,
                grammar(Order::TopDown)?,
            );
            (Architecture::Rnng(config), size)
        }
        (ModelClass::Rnng, Some(Architecture::Rnng(earlier))) => {
            let grammar = after(&earlier.grammar)?;
            (Architecture::Rnng(rnng::Config::new(earlier.width, earlier.vocab_size, grammar)), earlier.nearest_size())
        }
        (ModelClass::Actions(model), None) => {
            let title = flags.model.title();
            ensure!(flags.order != Some(Order::InOrder), "{title}'s actions are top-down. Leave out --order.");
            let config =
                action_lm::Config::new(model, grammar(Order::TopDown)?, transformer::Config::new(size, tokenizer));
            (Architecture::Actions(config), size)
        }
        (ModelClass::Actions(model), Some(Architecture::Actions(earlier))) if earlier.model_type == model => {
            let mut config = earlier.clone();
            config.grammar = after(&earlier.grammar)?;
            (Architecture::Actions(config), earlier.transformer.spec().nearest_size())
        }
        (ModelClass::Words | ModelClass::Rnng | ModelClass::Actions(_), Some(_)) => {
            bail!("{init} is not the kind of model that `train {}` trains. Give another --init.", flags.model)
        }
    };
    Ok((architecture, flags.size.unwrap_or(nearest_size)))
}

/// `base` is the paper's setting. `docs/results.md` has the experiments behind `small`'s.
pub fn defaults(size: Size, structure: Structure, architecture: &Architecture) -> Settings {
    let paper = Settings {
        model: architecture.kind(),
        size,
        init: None,
        length: Length::Epochs(10),
        batch_size: 256,
        lr: 5e-5,
        schedule: Schedule::Linear,
        warmup: 0,
        clip: None,
        weight_decay: 0.0,
        dropout: 0.1,
        seed: 0,
        planting: if let Architecture::Words(config) = architecture { config.spec().recipe(structure) } else { None },
        order: architecture.grammar().map(|grammar| grammar.order),
        scaffolding: None,
        context_tokens: None,
    };
    match (architecture, size) {
        (Architecture::Rnng(_), _) => Settings {
            length: Length::Epochs(18),
            batch_size: 64,
            lr: 1e-3,
            schedule: Schedule::Constant,
            clip: Some(5.0),
            dropout: 0.3,
            ..paper
        },
        (Architecture::Words(_) | Architecture::Actions(_), Size::Base) => paper,
        (Architecture::Words(_) | Architecture::Actions(_), Size::Small) => Settings {
            length: Length::Epochs(8),
            batch_size: 32,
            lr: 1e-3,
            warmup: 100,
            clip: Some(1.0),
            weight_decay: 0.1,
            dropout: 0.25,
            ..paper
        },
    }
}

pub fn chosen(
    flags: &TrainFlags,
    defaults: &Settings,
    init: Option<Init>,
    architecture: &Architecture,
    stage: Option<&SecondStage>,
) -> Result<Settings> {
    let planting = match architecture {
        Architecture::Words(config) => {
            ensure!(
                flags.order.is_none(),
                "--order is for an RNNG, and a Transformer of words has no actions. Leave it out."
            );
            let planting = planting(
                &flags.planting,
                stage.map_or(&defaults.planting, |stage| &stage.recipe).as_ref(),
                config.spec(),
            )?;
            match stage.map(|stage| stage.scaffolding.scaffold) {
                Some(Scaffold::None) => ensure!(
                    flags.planting.lambda.is_none_or(|lambda| lambda == 0.0),
                    "with no scaffold there is no attention loss to weigh. Leave out --lambda, or give --scaffold replay or self."
                ),
                Some(scaffold) => ensure!(
                    planting.as_ref().is_some_and(|planting| planting.lambda > 0.0) || flags.planting.lambda.is_some(),
                    "the first stage has lambda 0, so --scaffold {scaffold} would plant nothing. Give --lambda, or --scaffold none."
                ),
                None => {}
            }
            planting
        }
        Architecture::Rnng(_) | Architecture::Actions(_) => {
            ensure!(
                flags.planting == PlantingFlags::default(),
                "{} generates its trees, and has no attention to plant. Leave out --lambda and the other flags of tree planting.",
                flags.model.title()
            );
            None
        }
    };
    let dropout =
        architecture.transformer().filter(|_| init.is_some()).map_or(defaults.dropout, |config| config.spec().dropout);
    let length =
        flags.steps.map(|steps| Length::Steps(steps.get())).or(flags.epochs.map(|epochs| Length::Epochs(epochs.get())));
    Ok(Settings {
        model: flags.model,
        size: defaults.size,
        length: length.unwrap_or(defaults.length),
        batch_size: flags.batch_size.map_or(defaults.batch_size, usize::from),
        lr: flags.lr.unwrap_or(defaults.lr),
        schedule: flags.schedule.unwrap_or(defaults.schedule),
        warmup: flags.warmup.unwrap_or(defaults.warmup),
        clip: flags.clip.map_or(defaults.clip, |clip| clip.0),
        weight_decay: flags.weight_decay.unwrap_or(defaults.weight_decay),
        dropout: flags.dropout.unwrap_or(dropout),
        seed: flags.seed.into(),
        planting,
        order: defaults.order,
        scaffolding: stage.map(|stage| stage.scaffolding.clone()),
        context_tokens: context::tokens(&flags.context, architecture, None)?,
        init,
    })
}

fn planting(flags: &PlantingFlags, recipe: Option<&Planting>, spec: transformer::Spec) -> Result<Option<Planting>> {
    let Some(recipe) = recipe else {
        let unplanted = *flags == PlantingFlags { lambda: flags.lambda.and(Some(0.0)), ..PlantingFlags::default() };
        ensure!(
            unplanted,
            "the dataset has no trees to plant. Build it with a structure, give --scaffold, or give only --lambda 0."
        );
        return Ok(None);
    };
    Ok(Some(Planting {
        lambda: flags.lambda.unwrap_or(recipe.lambda),
        layers: indices("layers", &flags.layers, &recipe.layers, spec.layers)?,
        heads: indices("heads", &flags.heads, &recipe.heads, spec.heads as usize)?,
        reduce: flags.reduce.unwrap_or(recipe.reduce),
        distances: flags.distances.unwrap_or(recipe.distances),
        temperature: flags.temperature.unwrap_or(recipe.temperature),
        rows: flags.rows.unwrap_or(recipe.rows),
    }))
}

fn indices(what: &str, given: &[usize], default: &[usize], count: usize) -> Result<Vec<usize>> {
    if let Some(absent) = given.iter().find(|&&index| index >= count) {
        bail!("--{what} names {absent}, and the model's {what} are 0 to {}", count - 1);
    }
    let set: std::collections::BTreeSet<usize> =
        if given.is_empty() { default } else { given }.iter().copied().collect();
    Ok(set.into_iter().collect())
}
