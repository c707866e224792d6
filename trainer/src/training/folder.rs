//! Claiming a run's folder: for this run alone, and for one process at a time.

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail, ensure};
use espalier_fetch::hub::Location;
use espalier_formats::run::{CHECKPOINTS_FOLDER, DatasetUsed, Finished, LOCK_FILE, Run};
use espalier_io::{files, hash, lock::Lock};

use super::checkpoints::Checkpoints;
use crate::models::files::{ModelFiles, WEIGHTS_FILE};

pub struct Claim {
    folder: PathBuf,
    /// Always there, until the claim ends.
    lock: Option<Lock>,
    is_new: bool,
}

impl Claim {
    /// `None` if the run is finished. Otherwise `run` learns how its earlier steps were carried out.
    pub fn new(folder: &Path, run: &mut Run) -> Result<Option<Self>> {
        // A finished or foreign folder may be read-only, so it needs no lock.
        if holds_finished(folder, run)? {
            // Its process may have been killed while it tidied up.
            let lock = folder.join(LOCK_FILE);
            if lock.exists()
                && let Ok(_lock) = Lock::take(&lock, || bail!("it is still at it"))
            {
                Checkpoints::remove_all(folder)?;
            }
            return Ok(None);
        }
        let is_new = !folder.exists();
        fs::create_dir_all(folder).with_context(|| format!("cannot create the folder {}", folder.display()))?;
        let lock = Lock::take(&folder.join(LOCK_FILE), || {
            bail!(
                "another process is training {}. Wait for it, or choose another --out. \
                 For processes that share a run, see docs/clusters.md.",
                folder.display()
            )
        });
        let (claim, earlier) = (Self { folder: folder.to_owned(), lock: Some(lock?), is_new }, earlier(folder, run)?);
        if is_finished(folder, earlier.as_ref())? {
            return Ok(None);
        }
        hidden_too(folder).filter(|entry| files::is_partial(entry) && entry.is_file()).try_for_each(fs::remove_file)?;
        run.name = run.name.take().or(earlier.as_ref().and_then(|earlier| earlier.name.clone()));
        if let Some(earlier) = earlier.filter(|_| Checkpoints::are_in(folder)) {
            (run.date, run.command) = (earlier.date.or(run.date.take()), earlier.command.or(run.command.take()));
            // They differ only in what was fitted to a time, which must stay as it was.
            (run.settings.length, run.settings.dropout) = (earlier.settings.length, earlier.settings.dropout);
            run.earlier_executions = earlier.earlier_executions;
            run.earlier_executions.extend(Some(earlier.execution).filter(|execution| *execution != run.execution));
        }
        Ok(Some(claim))
    }

    /// The model and its tokenizer must be saved.
    pub fn finish(self, mut run: Run, finished: Finished) -> Result<()> {
        run.finished = Some(Finished { model_hash: saved_model_hash(&self.folder, &run)?, ..finished });
        run.write_finished(&self.folder, &[WEIGHTS_FILE, CHECKPOINTS_FOLDER])?;
        Checkpoints::remove_all(&self.folder)
    }
}

/// A run that was refused before it wrote anything leaves no empty folder.
impl Drop for Claim {
    fn drop(&mut self) {
        drop(self.lock.take());
        if self.is_new {
            fs::remove_dir(&self.folder).ok();
        }
    }
}

fn hidden_too(folder: &Path) -> impl Iterator<Item = PathBuf> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}

fn saved_model_hash(folder: &Path, run: &Run) -> Result<String> {
    ModelFiles::read(&Location::Folder(folder.to_owned()), Some(run.clone()))?.hash()
}

/// What the folder has of this run. One that holds anything else is refused.
fn earlier(folder: &Path, run: &Run) -> Result<Option<Run>> {
    if !folder.is_file() && hidden_too(folder).all(|entry| entry.ends_with(LOCK_FILE) || files::is_partial(&entry)) {
        return Ok(None);
    }
    ensure!(Run::is_in(folder), "{} exists, and is not a run folder. Choose another --out.", folder.display());
    let earlier = Run::read(folder)?;
    ensure!(
        earlier.hash == run.hash,
        "{} holds a run with {}, where this one has {}. Choose another --out, or remove that folder.",
        folder.display(),
        peculiar(&earlier, run),
        peculiar(run, &earlier)
    );
    Ok(Some(earlier))
}

/// What `run` has and `other` has not.
fn peculiar(run: &Run, other: &Run) -> String {
    let (own, others, DatasetUsed { path, hash, .. }) = (&run.settings, &other.settings, &run.dataset);
    let mut parts = Vec::from_iter((own.model != others.model).then(|| format!("the model {}", own.model)));
    parts.extend(own.flags_unlike(others));
    if let Some((init, _)) = own.init.as_ref().zip(others.init.as_ref()).filter(|(a, b)| a.hash != b.hash) {
        parts.push(format!("the first weights {}", hash::short(&init.hash)));
    }
    if parts.is_empty() && run.treebank.is_some() && own.scaffolding != others.scaffolding {
        parts.push(format!("the treebank {}", run.trees().path.display()));
    }
    if *hash != other.dataset.hash {
        parts.push(format!("another dataset ({}, {})", path.display(), hash::short(hash)));
    }
    if parts.is_empty() { "none of that".to_owned() } else { parts.join(", ") }
}

pub fn holds_finished(folder: &Path, run: &Run) -> Result<bool> {
    is_finished(folder, earlier(folder, run)?.as_ref())
}

fn is_finished(folder: &Path, earlier: Option<&Run>) -> Result<bool> {
    let Some(earlier @ Run { finished: Some(finished), .. }) = earlier else { return Ok(false) };
    ensure!(
        saved_model_hash(folder, earlier).is_ok_and(|hash| hash == finished.model_hash),
        "the model in {} is missing or has changed since its run. Remove that folder to train it again.",
        folder.display()
    );
    Ok(true)
}
