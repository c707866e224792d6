//! The command `probe`.

use std::fmt::Write;

use anyhow::{Result, bail};
use espalier_cli::{console, trainer::ProbeFlags};
use espalier_formats::{
    dataset::Dataset,
    run::{Basis, Probe, ProbedHead, Scoring},
};
use espalier_trainer::{
    measures::{Model, probe},
    models::files::{Architecture, ModelFiles},
    torch::{HardwareRequest, Work},
};

use crate::stored;

fn table(probe: &Probe) -> Result<String> {
    let mut text = "layer\thead\tkl\tnearest\tprevious_word_nearest\tplanted".to_owned();
    for ProbedHead { layer, head, kl, nearest, planted } in &probe.heads {
        write!(text, "\n{layer}\t{head}\t{kl:.4}\t{nearest:.1}\t{:.1}\t{planted}", probe.previous_word_nearest)?;
    }
    Ok(text)
}

pub fn run(flags: &ProbeFlags, request: HardwareRequest) -> Result<()> {
    let name = &flags.revision.of(&flags.model);
    let files = ModelFiles::open(name)?;
    let Architecture::Words(config) = &files.architecture else {
        bail!(
            "{name} generates its trees, and has no attention between words alone. Give a run of `make train-tpt`, or a pretrained model."
        )
    };
    let dataset = match (&flags.data, &files.run) {
        (Some(folder), _) => Dataset::open(folder)?,
        (None, Some(run)) => stored::own_dataset(run.trees())?,
        (None, None) => bail!("there are no trees to compare with. Give --data DATASET (for make, CORPUS=)."),
    };
    let Some(recipe) = config.spec().recipe(dataset.manifest.settings.structure) else {
        bail!("{} has no trees. Give --data a dataset that was built with a structure.", dataset.folder.display())
    };
    let mut model = Model::new(&files, request);
    model.work = Work::Probing;
    let (model_hash, data_hash) = (files.hash()?, dataset.manifest.hash.clone());
    let basis = Basis { model_hash, data_hash, split: Some(flags.split), scoring: Scoring::default() };
    let measure = || Ok((probe::measure(&model, config.spec().layers, recipe, &dataset, flags.split)?, Vec::new()));
    let probe = stored::store(&flags.store, name, &model)?.get_or_compute(&basis, measure)?;
    console::print(if flags.json { serde_json::to_string_pretty(&probe)? } else { table(&probe)? })
}
