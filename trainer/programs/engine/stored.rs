//! Where a model's results are kept, and the dataset that its run has recorded.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use espalier_cli::trainer::StoreFlags;
use espalier_formats::{
    dataset::Dataset,
    run::{DatasetUsed, Pretrained, write_card},
};
use espalier_trainer::measures::{Model, store::Store};
use log::{info, warn};

pub fn store<'a>(flags: &StoreFlags, name: &str, model: &'a Model) -> Result<Store<'a>> {
    let (files, path) = (model.files, Path::new(name));
    let own = flags.out.clone().or(files.run.as_ref().map(|_| path.to_owned()));
    let reported = flags.out_in.as_ref().map(|models| models.with_file_name("runs"));
    let is_outside = |runs: &PathBuf| {
        runs.join(path.file_name().unwrap_or_default()).canonicalize().ok() != path.canonicalize().ok()
    };
    if let Some(runs) = reported.filter(|runs| files.run.is_some() && is_outside(runs)) {
        info!("The report shows this run only once its folder is in {}.", runs.display());
    }
    let register =
        |parent: &PathBuf| model.request.group.broadcast(|| Pretrained::register(parent, name, &files.hash()?));
    Ok(Store::new(model, own.map(Ok).or_else(|| flags.out_in.as_ref().map(register)).transpose()?))
}

/// The run is whole without it, so a failure is only a warning.
pub fn update_card(run_folder: &Path) {
    if let Err(error) = write_card(run_folder) {
        warn!("the run's model card is not up to date: {error:#}");
    }
}

pub fn own_dataset(used: &DatasetUsed) -> Result<Dataset> {
    let dataset = Dataset::open(&used.path).context("the run's dataset has moved. Name it with --data")?;
    let path = dataset.folder.display();
    ensure!(dataset.manifest.hash == used.hash, "{path} is no longer the run's dataset. Name one with --data.");
    Ok(dataset)
}
