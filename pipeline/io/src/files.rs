//! Files that appear whole or not at all, and JSON that carries a format version.

use std::{
    fs::{self, File, Permissions},
    io::{self, BufReader, Write},
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use log::info;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use tempfile::Builder;
use walkdir::WalkDir;

use crate::{encoding::Encoding, hash, lock::Lock};

/// Hidden, so that listings of datasets and runs pass over what a killed process left.
const PARTIAL: &str = ".partial-";

pub fn is_partial(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(PARTIAL.as_bytes()))
}

fn created_parent(path: &Path) -> Result<&Path> {
    let parent = path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."));
    fs::create_dir_all(parent).with_context(|| format!("cannot create the folder {}", parent.display()))?;
    Ok(parent)
}

/// Renames, and makes that last through a power cut where the file system can flush a folder.
fn put_in_place(partial: &Path, path: &Path) -> Result<()> {
    fs::rename(partial, path)?;
    File::open(created_parent(path)?).and_then(|folder| folder.sync_all()).ok();
    Ok(())
}

/// Lets `fill` write a temporary file, which is flushed to disk and then replaces `path`.
pub fn write_with(path: &Path, fill: impl FnOnce(&mut File, &Path) -> Result<()>) -> Result<()> {
    let write = || -> Result<()> {
        let shared = Permissions::from_mode(0o666);
        let (mut file, partial) =
            Builder::new().prefix(PARTIAL).permissions(shared).tempfile_in(created_parent(path)?)?.into_parts();
        fill(&mut file, &partial)?;
        file.sync_all()?;
        put_in_place(&partial, path)
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}

pub fn write(path: &Path, bytes: impl AsRef<[u8]>) -> Result<()> {
    write_with(path, |file, _| Ok(file.write_all(bytes.as_ref())?))
}

pub fn json(value: &impl Serialize) -> Result<String> {
    Ok(serde_json::to_string_pretty(value)? + "\n")
}

pub fn write_json(path: &Path, value: &impl Serialize) -> Result<()> {
    write(path, json(value)?)
}

pub fn read_json<T: DeserializeOwned>(path: &Path) -> Result<T> {
    let read =
        || -> Result<T> { Ok(serde_json::from_reader(BufReader::new(Encoding::default().decode(File::open(path)?)))?) };
    read().with_context(|| format!("cannot read {}", path.display()))
}

/// Reads JSON whose `format_version` is at most `newest`.
pub fn read_versioned<T: DeserializeOwned>(path: &Path, newest: u32) -> Result<T> {
    #[derive(Deserialize)]
    struct Versioned {
        format_version: u32,
    }
    let Versioned { format_version } = read_json(path)?;
    ensure!(
        format_version <= newest,
        "{} has format version {format_version}, and this Espalier reads up to {newest}. Upgrade Espalier.",
        path.display()
    );
    read_json(path)
}

/// A folder's entries in the order of their names, without hidden ones.
pub fn list(folder: &Path) -> Result<Vec<PathBuf>> {
    let entries = fs::read_dir(folder).and_then(Iterator::collect::<io::Result<Vec<_>>>);
    let entries = entries.with_context(|| format!("cannot read the folder {}", folder.display()))?;
    let visible = entries.iter().filter(|entry| !entry.file_name().as_encoded_bytes().starts_with(b"."));
    let mut paths: Vec<PathBuf> = visible.map(fs::DirEntry::path).collect();
    paths.sort();
    Ok(paths)
}

/// The entry of `folder` that has the hash which `name` ends with, under whatever slug, or else `name` itself.
pub fn hashed_entry(folder: &Path, name: &str) -> PathBuf {
    let ending = &name[name.rfind('-').unwrap_or(0)..];
    let mut entries = list(folder).unwrap_or_default().into_iter();
    entries.find(|entry| entry.to_string_lossy().ends_with(ending)).unwrap_or_else(|| folder.join(name))
}

/// The last part of a path, as text.
pub fn name_of(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

/// In bytes, without what links lead to.
pub fn size_of(folder: &Path) -> u64 {
    let entries = WalkDir::new(folder).into_iter().flatten().filter(|entry| entry.file_type().is_file());
    entries.filter_map(|entry| Some(entry.metadata().ok()?.len())).sum()
}

/// It is hidden first, so that no half of it is ever taken for the whole.
pub fn remove_folder(folder: &Path) -> Result<()> {
    let hidden = StagedFolder::new(folder)?;
    let removed = fs::rename(folder, hidden.path()).and_then(|()| fs::remove_dir_all(hidden.path()));
    removed.with_context(|| format!("cannot remove {}", folder.display()))
}

/// Whether a new folder can take this path with nothing lost.
pub fn is_vacant(path: &Path) -> bool {
    !path.exists() || fs::read_dir(path).is_ok_and(|mut entries| entries.next().is_none())
}

/// A folder that one process fills under another name. It is removed unless it is committed.
pub struct StagedFolder {
    staging: PathBuf,
    target: PathBuf,
    _lock: Lock,
}

impl StagedFolder {
    /// `None` if `is_there`, at once or after waiting for the process that is making it.
    pub fn unless(target: &Path, is_there: impl Fn() -> bool) -> Result<Option<Self>> {
        if is_there() {
            return Ok(None);
        }
        Ok(Some(Self::new(target)?).filter(|_| !is_there()))
    }

    pub fn if_vacant(target: &Path) -> Result<Option<Self>> {
        Self::unless(target, || !is_vacant(target))
    }

    pub fn new(target: &Path) -> Result<Self> {
        let name = hash::of_bytes(target.file_name().unwrap_or_default().as_encoded_bytes());
        let staging = created_parent(target)?.join(format!("{PARTIAL}{}", hash::short(&name)));
        let lock = Lock::take(&staging.with_extension("lock"), || {
            info!("Waiting for another process that is writing {}.", target.display());
            Ok(())
        });
        let stage = |lock| -> Result<Self> {
            // A killed process may have left one.
            fs::remove_dir_all(&staging).ok();
            fs::create_dir(&staging)?;
            Ok(Self { staging, target: target.to_owned(), _lock: lock })
        };
        lock.and_then(stage).with_context(|| format!("cannot write {}", target.display()))
    }

    pub fn path(&self) -> &Path {
        &self.staging
    }

    pub fn commit(self) -> Result<()> {
        put_in_place(&self.staging, &self.target).with_context(|| format!("cannot write {}", self.target.display()))
    }
}

impl Drop for StagedFolder {
    fn drop(&mut self) {
        fs::remove_dir_all(&self.staging).ok();
    }
}
