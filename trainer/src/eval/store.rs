//! Results kept under `eval/`, each in a folder named after what it was computed from.

use std::{fs, path::PathBuf};

use anyhow::Result;
use espalier_corpus::{
    files::StagedFolder,
    hash,
    run::{Basis, EVAL_FOLDER, Measure, Stored},
};

use super::{model::LazyModel, table::Table};
use crate::team;

pub struct Store<'a> {
    model: &'a LazyModel<'a>,
    folder: Option<PathBuf>,
}

impl<'a> Store<'a> {
    /// Without a folder nothing is kept.
    pub fn new(model: &'a LazyModel, folder: Option<PathBuf>) -> Self {
        Self { model, folder: folder.map(|folder| folder.join(EVAL_FOLDER)) }
    }

    pub fn get_or_compute<M: Measure>(
        &self,
        basis: &Basis,
        compute: impl FnOnce() -> Result<(M, Vec<Table>)>,
    ) -> Result<M> {
        let name = hash::folder_name(&[M::NAME, basis.split.map_or("", |split| split.name())], &hash::of_value(basis)?);
        team::agree_on("what they measure", name.clone())?;
        let Some(folder) = self.folder.as_ref().map(|folder| folder.join(name)) else { return Ok(compute()?.0) };
        let found = || {
            Stored::<M>::read(&folder).ok().filter(|stored| {
                let has_tables = stored.result.tables().iter().all(|table| folder.join(table).is_file());
                stored.is_current() && stored.basis == *basis && has_tables
            })
        };
        // Staged first, so that a folder that cannot be written is found before the work is done.
        let staged = if team::is_leader() { StagedFolder::unless(&folder, || found().is_some())? } else { None };
        if let Some(stored) = team::leaders(|| Ok(found()))? {
            return Ok(stored.result);
        }
        let (result, tables) = compute()?;
        let stored = Stored::new(basis.clone(), result, self.model.take_cost());
        if let Some(staged) = staged {
            stored.write(staged.path())?;
            tables.into_iter().try_for_each(|table| table.write(staged.path()))?;
            if folder.exists() {
                fs::remove_dir_all(&folder)?;
            }
            staged.commit()?;
        }
        Ok(stored.result)
    }
}
