//! Results kept under `eval/`, each in a folder named after what it was computed from.

use std::{fmt, fs, path::PathBuf};

use anyhow::{Context, Result, ensure};
use espalier_formats::run::{Basis, EVAL_FOLDER, Measure, Stored, Table};
use espalier_io::{checksums::Checksums, files::StagedFolder, hash};
use espalier_syntax::splitting;
use log::warn;
use serde::Serialize;

use super::Model;

/// The error of a store that only checks.
#[derive(Debug)]
pub struct WorkLeft;

impl fmt::Display for WorkLeft {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("That is not done yet.")
    }
}

impl std::error::Error for WorkLeft {}

pub struct Store<'a> {
    model: &'a Model<'a>,
    folder: Option<PathBuf>,
    only_checks: bool,
    /// Whether a result of the first release must be computed again.
    was_misread: bool,
}

fn name<M: Measure>(basis: &Basis) -> Result<String> {
    Ok(hash::folder_name(&[M::NAME, basis.split.map_or("", |split| split.name())], &hash::of_value(basis)?))
}

impl<'a> Store<'a> {
    /// Without a folder nothing is kept.
    pub fn new(model: &'a Model, folder: Option<PathBuf>) -> Self {
        Self { model, folder: folder.map(|folder| folder.join(EVAL_FOLDER)), only_checks: false, was_misread: false }
    }

    pub fn only_checking(self, only_checks: bool) -> Self {
        Self { only_checks, ..self }
    }

    /// For the results on these suites or pairs.
    pub fn of_text(&self, text: &impl Serialize) -> Result<Self> {
        let was_misread = splitting::was_misread(&serde_json::to_string(text)?);
        Ok(Self { folder: self.folder.clone(), was_misread, ..*self })
    }

    /// For a result that takes no time and no model, so that its lack is no work left.
    pub fn get_or_add<M: Measure>(&self, basis: &Basis, compute: impl Fn() -> Result<M>) -> Result<M> {
        match self.get_or_compute(basis, || Ok((compute()?, Vec::new()))) {
            Err(error) if error.is::<WorkLeft>() => compute(),
            result => result,
        }
    }

    /// Where this process keeps a result.
    pub fn place<M: Measure>(&self, basis: &Basis) -> Result<Option<PathBuf>> {
        let (name, keeps) = (name::<M>(basis)?, !self.only_checks && self.model.request.group.rank() == 0);
        Ok(self.folder.as_ref().filter(|_| keeps).map(|folder| folder.join(name)))
    }

    pub fn get_or_compute<M: Measure>(
        &self,
        basis: &Basis,
        compute: impl FnOnce() -> Result<(M, Vec<Table>)>,
    ) -> Result<M> {
        let (name, group) = (name::<M>(basis)?, self.model.request.group);
        group.agree_on("what they measure", name.clone())?;
        ensure!(self.folder.is_some() || !self.only_checks, WorkLeft);
        let Some(folder) = self.folder.as_ref().map(|folder| folder.join(name)) else { return Ok(compute()?.0) };
        let whole = || Stored::<M>::read(&folder).and_then(|stored| stored.check_tables().map(|()| stored));
        let is_misread = || self.was_misread && !Checksums::are_in(&folder);
        let found = || whole().ok().filter(|stored| stored.is_current() && stored.basis == *basis && !is_misread());
        if self.only_checks {
            return Ok(found().context(WorkLeft)?.result);
        }
        // Staged first, so that a folder that cannot be written is found before the work is done.
        let staged = if group.rank() == 0 { StagedFolder::unless(&folder, || found().is_some())? } else { None };
        if let Some(stored) = group.broadcast(|| Ok(found()))? {
            return Ok(stored.result);
        }
        if let Some(error) = folder.exists().then(whole).and_then(Result::err) {
            warn!("{error:#}. It is computed again.");
        }
        let (result, tables) = compute()?;
        let stored = Stored::new(basis.clone(), result, self.model.take_cost(), self.model.files.commit.clone());
        if let Some(staged) = staged {
            tables.into_iter().try_for_each(|table| table.write(staged.path()))?;
            stored.write(staged.path())?;
            if folder.exists() {
                fs::remove_dir_all(&folder)?;
            }
            staged.commit()?;
        }
        Ok(stored.result)
    }
}
