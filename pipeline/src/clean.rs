//! The task `clean`: what unused datasets and checkpoints take, and removing them when told.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use anyhow::{Result, bail, ensure};
use clap::Args;
use espalier_cli::{console, values::choice};
use espalier_formats::{
    dataset::{Dataset, Manifest},
    run::{Attention, LOCK_FILE, Measure, ParserScores, Perplexity, Probe, Stored},
};
use espalier_io::{files, lock::Lock};
use espalier_report::{Inventory, Listed, State};
use indicatif::DecimalBytes;
use log::{info, warn};

use crate::text_table::table;

espalier_syntax::choice!(Kind { Datasets, Checkpoints, All });

#[derive(Args)]
pub struct CleanFlags {
    /// Remove those that are listed. Without it nothing is removed
    #[arg(long, value_parser = choice::<Kind>())]
    remove: Option<Kind>,
}

/// A dataset, or one run's checkpoints.
struct Spare<'a> {
    folders: Vec<PathBuf>,
    bytes: u64,
    /// Given for checkpoints.
    run: Option<&'a Listed>,
}

impl<'a> Spare<'a> {
    fn new(folders: Vec<PathBuf>, run: Option<&'a Listed>) -> Self {
        Self { bytes: folders.iter().map(|folder| files::size_of(folder)).sum(), folders, run }
    }

    fn kind(&self) -> Kind {
        if self.run.is_some() { Kind::Checkpoints } else { Kind::Datasets }
    }

    fn row(&self) -> Vec<String> {
        let what = match self.run.map(|run| run.state) {
            None => "a dataset that no run uses".to_owned(),
            Some(State::Stopped(Some(step))) => {
                format!("checkpoints of a stopped run, which would lose its {step} steps")
            }
            Some(_) => "checkpoints of a finished run".to_owned(),
        };
        vec![
            DecimalBytes(self.bytes).to_string(),
            what,
            self.run.map_or(&self.folders[0], |run| &run.folder).display().to_string(),
        ]
    }

    fn remove(&self) -> Result<()> {
        let lock = |run: &Listed| {
            Lock::take(&run.folder.join(LOCK_FILE), || {
                bail!("{} is training again, and needs its checkpoints.", run.folder.display())
            })
        };
        let _lock = self.run.map(lock).transpose()?;
        self.folders.iter().try_for_each(|folder| files::remove_folder(folder))
    }
}

/// The hashes of those that a model was trained or measured on.
fn used_datasets(Listed { folder, model_hash, run, .. }: &Listed) -> Vec<String> {
    fn measured<M: Measure>(folder: &Path, model_hash: &str) -> Vec<String> {
        Stored::<M>::all_in(folder, model_hash)
            .into_iter()
            .flatten()
            .flatten()
            .map(|stored| stored.basis.data_hash)
            .collect()
    }
    let measures = [measured::<Perplexity>, measured::<Attention>, measured::<Probe>, measured::<ParserScores>];
    let trained = run.iter().flat_map(|run| [run.dataset.hash.clone(), run.trees().hash.clone()]);
    trained.chain(measures.iter().flat_map(|measured| measured(folder, model_hash))).collect()
}

fn unused_datasets<'a>(processed: &Path, inventory: &Inventory) -> Vec<Spare<'a>> {
    let used = BTreeSet::from_iter(inventory.models.iter().flat_map(used_datasets));
    let is_unused =
        |folder: &PathBuf| !folder.is_symlink() && Manifest::read(folder).is_ok_and(|own| !used.contains(&own.hash));
    // `preprocess` could not build it again.
    let is_as_built = |folder: &PathBuf| {
        let is_as_built = Dataset::open(folder).is_ok_and(|dataset| !dataset.is_edited);
        if !is_as_built {
            info!("{} has changed since it was built, so it stays.", folder.display());
        }
        is_as_built
    };
    let folders = files::list(processed).unwrap_or_default().into_iter().filter(is_unused).filter(is_as_built);
    folders.map(|folder| Spare::new(vec![folder], None)).collect()
}

pub fn run(CleanFlags { remove }: &CleanFlags, data_folder: &Path, outputs: &Path) -> Result<()> {
    let inventory = Inventory::read(outputs)?;
    inventory.faults.iter().for_each(|fault| warn!("{fault}"));
    let keeps_datasets = remove.is_none_or(|kind| kind == Kind::Checkpoints);
    ensure!(
        keeps_datasets || !inventory.models.is_empty(),
        "{} has no run, so every dataset would count as unused, and none is removed. Give --outputs the folder above runs/.",
        outputs.display()
    );
    ensure!(
        keeps_datasets || inventory.faults.is_empty(),
        "a run that cannot be read may need one of the datasets, so none is removed. Mend it, or move it away."
    );
    let mut all = unused_datasets(&data_folder.join("processed"), &inventory);
    let idle = inventory.models.iter().filter(|listed| listed.state != State::Training);
    all.extend(idle.map(|run| Spare::new(run.checkpoints(), Some(run))).filter(|spare| !spare.folders.is_empty()));
    all.retain(|spare| remove.is_none_or(|kind| kind == Kind::All || kind == spare.kind()));
    if all.is_empty() {
        info!("There is nothing to remove.");
        return Ok(());
    }
    console::print(table(&Vec::from_iter(all.iter().map(Spare::row)), |column| column == 0).trim_end())?;
    let total = DecimalBytes(all.iter().map(|spare| spare.bytes).sum());
    if remove.is_some() {
        all.iter().try_for_each(Spare::remove)?;
        info!("Removed {total}.");
    } else {
        info!(
            "That is {total}, going by the runs in {} alone. Nothing was removed: --remove datasets, --remove checkpoints or --remove all does that.",
            outputs.display()
        );
    }
    Ok(())
}
