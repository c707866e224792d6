//! Results kept under `eval/`, each in a folder named after what it was computed from.

use std::{fs, path::PathBuf};

use anyhow::Result;
use espalier_corpus::{
    files::StagedFolder,
    hash,
    run::{Basis, EVAL_FOLDER, Measure, SCORER_VERSION, Stored},
};

use super::table::Table;

pub struct Store {
    folder: Option<PathBuf>,
}

impl Store {
    /// Without a folder nothing is kept.
    pub fn new(folder: Option<PathBuf>) -> Self {
        Self { folder: folder.map(|folder| folder.join(EVAL_FOLDER)) }
    }

    pub fn get_or_compute<M: Measure>(
        &self,
        basis: &Basis,
        compute: impl FnOnce() -> Result<(M, Vec<Table>)>,
    ) -> Result<M> {
        let Some(folder) = &self.folder else { return Ok(compute()?.0) };
        let folder = folder
            .join(hash::folder_name(&[M::NAME, basis.split.map_or("", |split| split.name())], &hash::of_value(basis)?));
        if let Ok(stored) = Stored::<M>::read(&folder)
            && stored.scorer_version == SCORER_VERSION
            && stored.basis == *basis
            && stored.result.tables().iter().all(|table| folder.join(table).is_file())
        {
            return Ok(stored.result);
        }
        // Staged first, so that a folder that cannot be written is found before the work is done.
        let staged = StagedFolder::new(&folder)?;
        let (result, tables) = compute()?;
        let stored = Stored::new(basis.clone(), result);
        stored.write(staged.path())?;
        tables.into_iter().try_for_each(|table| table.write(staged.path()))?;
        if folder.exists() {
            fs::remove_dir_all(&folder)?;
        }
        staged.commit()?;
        Ok(stored.result)
    }
}
