//! `checksums.json`: a CRC-32 for each file of a dataset, a run or a result, which shows damage and edits.

use std::{
    collections::BTreeMap,
    fs::File,
    io::{self, BufReader},
    path::Path,
};

use anyhow::{Context, Result, ensure};
use flate2::{Crc, CrcWriter};
use serde::{Deserialize, Serialize};
use walkdir::WalkDir;

use crate::files;

pub const FILE: &str = "checksums.json";
const FORMAT_VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
pub struct Checksums {
    format_version: u32,
    /// By each file's path in the folder.
    crc32: BTreeMap<String, String>,
}

fn spelled(crc: &Crc) -> String {
    format!("{:08x}", crc.sum())
}

fn of_file(path: &Path) -> Result<String> {
    let mut sink = CrcWriter::new(io::sink());
    File::open(path)
        .and_then(|file| io::copy(&mut BufReader::with_capacity(1 << 20, file), &mut sink))
        .with_context(|| format!("cannot read {}", path.display()))?;
    Ok(spelled(sink.crc()))
}

impl Checksums {
    /// Of the folder's files, but for hidden ones and the entries that are `left_out`.
    pub fn of(folder: &Path, left_out: &[&str]) -> Result<Self> {
        let is_covered = |name: &str| !name.starts_with('.') && name != FILE && !left_out.contains(&name);
        let entries = WalkDir::new(folder).min_depth(1).into_iter();
        let mut crc32 = BTreeMap::new();
        for entry in entries.filter_entry(|entry| entry.file_name().to_str().is_some_and(is_covered)) {
            let path = entry?.into_path();
            if path.is_file() {
                crc32.insert(path.strip_prefix(folder)?.to_string_lossy().into_owned(), of_file(&path)?);
            }
        }
        Ok(Self { format_version: FORMAT_VERSION, crc32 })
    }

    /// For a file that is yet to be written.
    pub fn with(mut self, name: &str, bytes: &[u8]) -> Self {
        let mut crc = Crc::new();
        crc.update(bytes);
        self.crc32.insert(name.to_owned(), spelled(&crc));
        self
    }

    pub fn write(&self, folder: &Path) -> Result<()> {
        files::write_json(&folder.join(FILE), self)
    }

    /// Not in a folder that the first release wrote.
    pub fn are_in(folder: &Path) -> bool {
        folder.join(FILE).exists()
    }

    pub fn read(folder: &Path) -> Result<Option<Self>> {
        Self::are_in(folder).then(|| files::read_versioned(&folder.join(FILE), FORMAT_VERSION)).transpose()
    }

    /// Checks the listed files that are `wanted`.
    pub fn verify(folder: &Path, wanted: impl Fn(&Path) -> bool) -> Result<()> {
        let Some(Self { crc32, .. }) = Self::read(folder)? else { return Ok(()) };
        for (path, expected) in
            crc32.iter().map(|(name, crc)| (folder.join(name), crc)).filter(|(path, _)| wanted(path))
        {
            ensure!(
                of_file(&path)? == *expected,
                "{} is damaged, or has been edited: its checksum fails",
                path.display()
            );
        }
        Ok(())
    }

    pub fn verify_file(path: &Path) -> Result<()> {
        Self::verify(path.parent().unwrap_or(path), |listed| listed == path)
    }
}
