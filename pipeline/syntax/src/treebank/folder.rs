//! Which files of a folder are a treebank's.

use std::{
    collections::BTreeSet,
    io,
    path::{Path, PathBuf},
};

use anyhow::{Result, ensure};
use log::{info, warn};
use walkdir::{DirEntry, WalkDir};

use super::Format;

/// UD's repositories keep sources and drafts there.
const UNRELEASED: &str = "not-to-release";

fn all_files(folder: &Path) -> Result<Vec<PathBuf>> {
    ensure!(folder.exists(), "there is no folder {}", folder.display());
    ensure!(folder.is_dir(), "{} is a file. Give its folder, or name it with --train.", folder.display());
    let is_passed_over =
        |entry: &DirEntry| entry.file_name().as_encoded_bytes().starts_with(b".") || entry.file_name() == UNRELEASED;
    let (walk, mut files) = (WalkDir::new(folder).follow_links(true).sort_by_file_name().into_iter(), Vec::new());
    for entry in walk.filter_entry(|entry| entry.depth() == 0 || !is_passed_over(entry)) {
        match entry {
            Err(ref error)
                if error.io_error().is_some_and(|error| error.kind() == io::ErrorKind::NotFound)
                    && let Some(link) = error.path().filter(|link| Format::of_path(link).is_none()) =>
            {
                files.push(link.to_owned());
            }
            Ok(entry) if !entry.file_type().is_file() => {}
            entry => files.push(entry?.into_path()),
        }
    }
    Ok(files)
}

/// The formats that a folder holds, with CoNLL-U first. Plain text counts only where there is no treebank.
pub fn formats_in(folder: &Path) -> Result<Vec<Format>> {
    super::Provenance::of_a_whole_corpus(folder)?;
    let files = all_files(folder)?;
    let is_held = |format: &Format| files.iter().any(|path| format.is_that_of(path));
    let mut held: Vec<Format> = Format::OF_TREES.into_iter().filter(is_held).collect();
    held.extend(Some(Format::Text).filter(|text| held.is_empty() && is_held(text)));
    ensure!(
        !held.is_empty(),
        "{} holds no {}, no {} and no {}, as they are or as .gz or .xz. Name other files with --train, --dev and --test.",
        folder.display(),
        Format::Conllu,
        Format::Brackets,
        Format::Text
    );
    Ok(held)
}

/// It warns of files that may be left out, or taken in, by mistake.
pub(super) fn files_of(folder: &Path, format: Format, is_wanted: impl Fn(&Path) -> bool) -> Result<Vec<PathBuf>> {
    let (mut files, mut unread, mut notes) = (Vec::new(), Vec::new(), Vec::new());
    for path in all_files(folder)? {
        match Format::of_path(&path) {
            _ if path.exists() && format.is_that_of(&path) && is_wanted(&path) => files.push(path),
            None if !path.exists() => warn!("the link {} leads nowhere", path.display()),
            None if format.is_that_of(&path.with_extension("")) && is_wanted(&path) => unread.push(path),
            None if format == Format::Text && !super::plain::is_note(&path) && is_wanted(&path) => unread.push(path),
            None if format == Format::Text && is_wanted(&path) => notes.push(path),
            _ => {}
        }
    }
    if let Some(first) = notes.first() {
        info!("Passing over {} file(s) named like a README or a licence, such as {}.", notes.len(), first.display());
    }
    if let Some(first) = unread.first() {
        let (count, first) = (unread.len(), first.display());
        warn!("left out {count} file(s) for their last extension, such as {first}. Unpack or rename them.");
    }
    let treebanks: BTreeSet<&str> =
        files.iter().filter_map(|path| Some(path.file_name()?.to_str()?.split_once("-ud-")?.0)).collect();
    if let [first, second, ..] = Vec::from_iter(&treebanks)[..] {
        warn!(
            "{} holds {} UD treebanks, such as {first} and {second}, and they are joined. For one, give its folder.",
            folder.display(),
            treebanks.len()
        );
    }
    Ok(files)
}
