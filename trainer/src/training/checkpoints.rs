//! `checkpoints/step-N` in a run folder: the newest state, and the one before it.

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Error, Result, anyhow, ensure};
use espalier_formats::run::{CHECKPOINTS_FOLDER, step_of_checkpoint};
use espalier_io::{
    files::{self, StagedFolder},
    hash,
};
use log::warn;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::state::{Place, State};
use crate::torch::ProcessGroup;

const STATE_FILE: &str = "state.json";
const TENSORS_FILE: &str = "tensors.safetensors";
const FORMAT_VERSION: u32 = 1;

/// `state.json`
#[derive(Serialize, Deserialize)]
struct Stored {
    format_version: u32,
    run_hash: String,
    /// Kept as it was written, so that a field added later changes no checksum.
    place: Value,
    /// Of the two above and the tensors' file.
    checksum: String,
}

fn checksum(run_hash: &str, place: &Value, folder: &Path) -> Result<String> {
    hash::of_value(&(run_hash, place, hash::of_file(&folder.join(TENSORS_FILE))?))
}

pub struct Checkpoints<'a> {
    folder: PathBuf,
    run_hash: &'a str,
    last_good: Option<PathBuf>,
}

impl<'a> Checkpoints<'a> {
    /// Brings `state` to the newest good checkpoint, if there is any.
    pub fn resume(run_folder: &Path, run_hash: &'a str, state: &mut State, group: ProcessGroup) -> Result<Self> {
        let mut checkpoints = Self { folder: run_folder.join(CHECKPOINTS_FOLDER), run_hash, last_good: None };
        if let Some((name, place)) = group.broadcast(|| checkpoints.newest_good())? {
            let folder = checkpoints.last_good.insert(checkpoints.folder.join(name));
            state.restore(place, &folder.join(TENSORS_FILE))?;
        }
        Ok(checkpoints)
    }

    fn newest_good(&self) -> Result<Option<(String, Place)>> {
        let entries = if self.folder.exists() { files::list(&self.folder)? } else { Vec::new() };
        let mut steps: Vec<usize> = entries.iter().filter_map(|entry| step_of_checkpoint(entry)).collect();
        steps.sort();
        for name in steps.iter().rev().map(|&step| name(step)) {
            let folder = self.folder.join(&name);
            let state_file = folder.join(STATE_FILE);
            // A newer format is no damage, and must not be passed over.
            if files::read_json::<Value>(&state_file).is_ok_and(|state| state["format_version"].is_u64()) {
                files::read_versioned::<Value>(&state_file, FORMAT_VERSION)?;
            }
            match self.checked(&folder) {
                Ok(place) => return Ok(Some((name, place))),
                Err(cause) => {
                    warn!("passing over the damaged checkpoint {}: {cause:#}", folder.display())
                }
            }
        }
        ensure!(
            steps.is_empty(),
            "no checkpoint in {} is whole. Restore one, or remove that folder to start again from the first step.",
            self.folder.display()
        );
        Ok(None)
    }

    fn checked(&self, folder: &Path) -> Result<Place> {
        let stored: Stored = files::read_json(&folder.join(STATE_FILE))?;
        ensure!(stored.checksum == checksum(&stored.run_hash, &stored.place, folder)?, "its checksum fails");
        ensure!(stored.run_hash == self.run_hash, "it is another run's");
        Ok(serde_json::from_value(stored.place)?)
    }

    /// No good checkpoint is removed before the new one is on the disk.
    pub fn save(&mut self, state: &State) -> Result<()> {
        let folder = self.folder.join(name(state.place.step));
        let write = || {
            self.remove_other_than(|entry| step_of_checkpoint(entry).is_some_and(|step| step < state.place.step))?;
            let staged = StagedFolder::new(&folder)?;
            state.save_tensors(&staged.path().join(TENSORS_FILE))?;
            let (run_hash, place) = (self.run_hash.to_owned(), serde_json::to_value(&state.place)?);
            let checksum = checksum(&run_hash, &place, staged.path())?;
            files::write_json(
                &staged.path().join(STATE_FILE),
                &Stored { format_version: FORMAT_VERSION, run_hash, place, checksum },
            )?;
            staged.commit()
        };
        write().map_err(|cause| self.unsaved(&format!("step {}", state.place.step), cause))?;
        let before = self.last_good.replace(folder.clone());
        self.remove_other_than(|entry| entry == folder || Some(entry) == before.as_deref())
    }

    pub fn unsaved(&self, what: &str, cause: Error) -> Error {
        let from = self
            .last_good
            .as_deref()
            .and_then(step_of_checkpoint)
            .map_or("start again".to_owned(), |step| format!("go on after step {step}"));
        anyhow!("{what} was not saved: {cause:#}. Once that is mended, give the same command to {from}.")
    }

    /// Also removes what a killed process half wrote. Anything that the user put here stays.
    fn remove_other_than(&self, is_kept: impl Fn(&Path) -> bool) -> Result<()> {
        for entry in fs::read_dir(&self.folder).into_iter().flatten() {
            let entry = entry?;
            let is_ours = step_of_checkpoint(&entry.path()).is_some() || files::is_partial(&entry.path());
            if is_ours && !is_kept(&entry.path()) {
                let removed = if entry.file_type()?.is_dir() {
                    fs::remove_dir_all(entry.path())
                } else {
                    fs::remove_file(entry.path())
                };
                removed.with_context(|| format!("cannot remove {}", entry.path().display()))?;
            }
        }
        Ok(())
    }

    pub fn are_in(run_folder: &Path) -> bool {
        files::list(&run_folder.join(CHECKPOINTS_FOLDER)).is_ok_and(|entries| !entries.is_empty())
    }

    /// For a run that is finished.
    pub fn remove_all(run_folder: &Path) -> Result<()> {
        let checkpoints = Checkpoints { folder: run_folder.join(CHECKPOINTS_FOLDER), run_hash: "", last_good: None };
        checkpoints.remove_other_than(|_| false)?;
        fs::remove_dir(checkpoints.folder).ok();
        Ok(())
    }
}

fn name(step: usize) -> String {
    format!("step-{step}")
}
