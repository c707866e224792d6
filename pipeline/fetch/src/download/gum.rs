//! GUM has one file a document, and a list of each split's documents.

use std::{collections::HashMap, fs, path::Path};

use anyhow::{Context, Result};
use espalier_formats::dataset::Split;
use espalier_io::files;

pub const SPLITS_FILE: &str = "splits.md";

/// Moves each document into its split's folder. Reddit's, which come without their words, and those of no split go.
pub fn sort_into_splits(folder: &Path) -> Result<()> {
    let listing =
        fs::read_to_string(folder.join(SPLITS_FILE)).context("this release has no splits.md. Choose a later one")?;
    let (mut splits, mut heading) = (HashMap::new(), None);
    for line in listing.lines().map(str::trim) {
        if let Some(name) = line.strip_prefix("## ") {
            heading = name.parse::<Split>().ok();
        } else if let Some(document) = line.strip_prefix("* ").filter(|document| !document.contains("_reddit_")) {
            splits.extend(heading.map(|split| (document, split)));
        }
    }
    for path in files::list(folder)? {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let Some((document, "ptb" | "conllu")) = name.rsplit_once('.') else { continue };
        match splits.get(document).map(|split| folder.join(split.name())) {
            Some(split) => fs::create_dir_all(&split).and_then(|()| fs::rename(&path, split.join(&*name)))?,
            None => fs::remove_file(&path)?,
        }
    }
    Ok(())
}
