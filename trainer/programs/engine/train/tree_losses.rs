//! The planting and the TreeReg that the flags of `train` come to.

use anyhow::{Result, bail, ensure};
use espalier_cli::trainer::{PlantingFlags, TrainFlags};
use espalier_formats::run::{ModelKind, Planting, Scaffold, Settings, TreeReg};
use espalier_trainer::models::{files::Architecture, transformer};

use super::scaffold::SecondStage;

pub fn chosen(
    flags: &TrainFlags,
    defaults: &Settings,
    architecture: &Architecture,
    stage: Option<&SecondStage>,
) -> Result<(Option<Planting>, Option<TreeReg>)> {
    let Architecture::Words(config) = architecture else {
        ensure!(
            flags.planting == PlantingFlags::default() || flags.model == ModelKind::Parser,
            "{} generates its trees, and has no attention to plant. Leave out --lambda, --treereg and the other flags of their kind.",
            flags.model.title()
        );
        return Ok((None, None));
    };
    ensure!(flags.order.is_none(), "--order is for an RNNG, and a Transformer of words has no actions. Leave it out.");
    let scaffold = stage.map(|stage| stage.scaffolding.scaffold);
    let treereg = treereg(flags, stage.and_then(|stage| stage.treereg), config.spec().layers)?;
    ensure!(
        treereg.is_none() || scaffold.map_or(defaults.planting.is_some(), |scaffold| scaffold == Scaffold::Replay),
        "TreeReg needs trees, and the dataset has none. Build it with a structure, or give --scaffold replay with a --treebank."
    );
    let mut recipe = stage.map_or(&defaults.planting, |stage| &stage.recipe).clone();
    recipe.iter_mut().filter(|_| flags.model == ModelKind::Treereg).for_each(|recipe| recipe.lambda = 0.0);
    let planting = planting(&flags.planting, recipe.as_ref(), config.spec())?;
    let is_planted = planting.as_ref().is_some_and(|planting| planting.lambda > 0.0);
    match scaffold {
        Some(Scaffold::None) => ensure!(
            flags.planting.lambda.is_none_or(|lambda| lambda == 0.0),
            "with no scaffold there is no attention loss to weigh. Leave out --lambda, or give --scaffold replay or self."
        ),
        Some(scaffold) => ensure!(
            is_planted || flags.planting.lambda.is_some() || treereg.is_some(),
            "the first stage has lambda 0, so --scaffold {scaffold} would plant nothing. Give --lambda, or --scaffold none."
        ),
        None => {}
    }
    Ok((planting, treereg))
}

/// `None` if its weight is 0.
fn treereg(flags: &TrainFlags, inherited: Option<TreeReg>, layers: usize) -> Result<Option<TreeReg>> {
    let (PlantingFlags { treereg, treereg_every, treereg_layer, .. }, usual) =
        (&flags.planting, inherited.unwrap_or(TreeReg::recipe(layers)));
    let Some(weight) = treereg.or((flags.model == ModelKind::Treereg || inherited.is_some()).then_some(usual.weight))
    else {
        ensure!(
            treereg_every.is_none() && treereg_layer.is_none(),
            "--treereg-every and --treereg-layer are for TreeReg. Give --treereg 1 too."
        );
        return Ok(None);
    };
    let (every, layer) = (treereg_every.map_or(usual.every, usize::from), treereg_layer.unwrap_or(usual.layer));
    ensure!(layer < layers, "--treereg-layer names {layer}, and the model's layers are 0 to {}", layers - 1);
    Ok((weight > 0.0).then_some(TreeReg { weight, every, layer }))
}

fn planting(flags: &PlantingFlags, recipe: Option<&Planting>, spec: transformer::Spec) -> Result<Option<Planting>> {
    let Some(recipe) = recipe else {
        let (lambda, treereg) = (flags.lambda.and(Some(0.0)), flags.treereg.and(Some(0.0)));
        let unplanted = *flags == PlantingFlags { lambda, treereg, ..PlantingFlags::default() };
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
