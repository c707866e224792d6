//! Which version of a user's suites or pairs is the current one: that which was last asked for, of any model.

use std::{collections::BTreeMap, path::Path, time::SystemTime};

use anyhow::Result;
use espalier_io::files;
use serde::{Deserialize, Serialize};

use super::{EVAL_FOLDER, MODELS_FOLDER, RUNS_FOLDER};

const FILE: &str = "version.json";
const FORMAT_VERSION: u32 = 1;

/// It lies in a result's folder, and no checksum covers it, since an edit can be undone.
#[derive(Serialize, Deserialize)]
struct Version {
    format_version: u32,
    title: String,
    data_hash: String,
    /// In UTC. Later ones sort later.
    asked: String,
}

fn read(result_folder: &Path) -> Option<Version> {
    files::read_versioned(&result_folder.join(FILE), FORMAT_VERSION).ok()
}

pub(super) fn title_in(result_folder: &Path) -> Option<String> {
    read(result_folder).map(|version| version.title)
}

/// By their titles.
#[derive(Default)]
pub struct Versions(BTreeMap<String, Version>);

impl Versions {
    fn with(mut self, model_folder: &Path) -> Self {
        for version in
            files::list(&model_folder.join(EVAL_FOLDER)).unwrap_or_default().iter().filter_map(|one| read(one))
        {
            if self.0.get(&version.title).is_none_or(|other| other.asked < version.asked) {
                self.0.insert(version.title.clone(), version);
            }
        }
        self
    }

    pub fn in_outputs(outputs: &Path) -> Self {
        let folders = [RUNS_FOLDER, MODELS_FOLDER].map(|kind| files::list(&outputs.join(kind)).unwrap_or_default());
        folders.iter().flatten().fold(Self::default(), |all, folder| all.with(folder))
    }

    /// A model's own, and those of the outputs that it lies in.
    pub fn around(model_folder: &Path) -> Self {
        Self::in_outputs(&model_folder.join("../..")).with(model_folder)
    }

    pub fn is_outdated(&self, title: &str, data_hash: &str) -> bool {
        self.0.get(title).is_some_and(|current| current.data_hash != data_hash)
    }

    /// Makes the items of a stored result the current ones of this title, unless they are. Says whether they replace others.
    pub fn note(result_folder: &Path, title: &str, data_hash: &str) -> Result<bool> {
        let is_noted = title_in(result_folder).is_some_and(|own| own == title);
        let replaces = Self::around(&result_folder.join("../..")).is_outdated(title, data_hash);
        if is_noted && !replaces {
            return Ok(false);
        }
        let (title, data_hash) = (title.to_owned(), data_hash.to_owned());
        let asked = humantime::format_rfc3339_nanos(SystemTime::now()).to_string();
        files::write_json(
            &result_folder.join(FILE),
            &Version { format_version: FORMAT_VERSION, title, data_hash, asked },
        )?;
        Ok(replaces)
    }
}
