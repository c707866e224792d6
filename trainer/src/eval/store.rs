//! Results kept under `eval/`, each in a folder named after what it was computed from.

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use clap::Args;
use espalier_corpus::{
    checksums::Checksums,
    files::StagedFolder,
    hash,
    run::{Basis, EVAL_FOLDER, Measure, Pretrained, Stored},
    splitting,
};
use serde::Serialize;

use super::{model::LazyModel, table::Table};
use crate::{check::WorkLeft, models::files::ModelFiles, team};

#[derive(Args)]
pub struct StoreArguments {
    /// Keep the results under FOLDER/eval [default: the run's folder]
    #[arg(long, value_name = "FOLDER")]
    out: Option<PathBuf>,
    /// Keep those of a model that is no run's in a folder inside this one. The report reads OUTPUTS/models
    #[arg(long, value_name = "FOLDER")]
    out_in: Option<PathBuf>,
}

impl StoreArguments {
    pub fn folder(&self, model: &str, files: &ModelFiles, model_hash: &str) -> Result<Option<PathBuf>> {
        let own = self.out.clone().or(files.run.as_ref().map(|_| PathBuf::from(model)));
        let reported = self.out_in.as_ref().map(|models| models.with_file_name("runs"));
        let is_outside = |runs: &PathBuf| {
            runs.join(Path::new(model).file_name().unwrap_or_default()).canonicalize().ok()
                != Path::new(model).canonicalize().ok()
        };
        if let Some(runs) = reported.filter(|runs| files.run.is_some() && is_outside(runs)) {
            team::say(format!("The report shows this run only once its folder is in {}.", runs.display()));
        }
        let register = |parent: &PathBuf| team::leaders(|| Pretrained::register(parent, model, model_hash));
        own.map(Ok).or_else(|| self.out_in.as_ref().map(register)).transpose()
    }
}

pub struct Store<'a> {
    model: &'a LazyModel<'a>,
    folder: Option<PathBuf>,
    only_checks: bool,
    /// Whether a result of the first release must be computed again.
    was_misread: bool,
}

impl<'a> Store<'a> {
    /// Without a folder nothing is kept.
    pub fn new(model: &'a LazyModel, folder: Option<PathBuf>) -> Self {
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

    pub fn get_or_compute<M: Measure>(
        &self,
        basis: &Basis,
        compute: impl FnOnce() -> Result<(M, Vec<Table>)>,
    ) -> Result<M> {
        let name = hash::folder_name(&[M::NAME, basis.split.map_or("", |split| split.name())], &hash::of_value(basis)?);
        team::agree_on("what they measure", name.clone())?;
        ensure!(self.folder.is_some() || !self.only_checks, WorkLeft);
        let Some(folder) = self.folder.as_ref().map(|folder| folder.join(name)) else { return Ok(compute()?.0) };
        let whole = || Stored::<M>::read(&folder).and_then(|stored| stored.check_tables().map(|()| stored));
        let is_misread = || self.was_misread && !Checksums::are_in(&folder);
        let found = || whole().ok().filter(|stored| stored.is_current() && stored.basis == *basis && !is_misread());
        if self.only_checks {
            return Ok(found().context(WorkLeft)?.result);
        }
        // Staged first, so that a folder that cannot be written is found before the work is done.
        let staged = if team::is_leader() { StagedFolder::unless(&folder, || found().is_some())? } else { None };
        if let Some(stored) = team::leaders(|| Ok(found()))? {
            return Ok(stored.result);
        }
        if let Some(error) = folder.exists().then(whole).and_then(Result::err) {
            team::say(format!("warning: {error:#}. It is computed again."));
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
