//! Whether a dataset's files are still those that `preprocess` wrote.

use std::{
    fs::File,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use espalier_io::{
    checksums::{self, Checksums},
    hash,
};
use parquet::file::metadata::ParquetMetaDataReader;

use super::{Manifest, reader::parts_in};

/// A file that cannot be read is damaged, and not rewritten.
fn is_rewritten(part: &Path) -> bool {
    let footer = File::open(part).ok().and_then(|file| ParquetMetaDataReader::new().parse_and_finish(&file).ok());
    footer.is_some_and(|footer| {
        !footer.file_metadata().created_by().is_some_and(|writer| writer.starts_with("parquet-rs"))
    })
}

/// Refuses damage. Parts that another program has written, as pyarrow and polars do, are an edit that was meant. They
/// make it another dataset, whose hash is given.
pub fn hash_of_edits(folder: &Path, manifest: &Manifest) -> Result<Option<String>> {
    let parts = manifest.splits.keys().flat_map(|split| parts_in(&folder.join(split.name())).unwrap_or_default());
    let rewritten: Vec<PathBuf> = parts.filter(|part| is_rewritten(part)).collect();
    let was_replaced = |path: &Path| !path.exists() && rewritten.iter().any(|part| part.parent() == path.parent());
    Checksums::verify(folder, |path| !rewritten.iter().any(|part| part == path) && !was_replaced(path)).with_context(|| {
        format!(
            "{} is damaged, so remove the dataset and build it again. Removing only its {} keeps an edit, under the old name",
            folder.display(),
            checksums::FILE
        )
    })?;
    let edits = rewritten.iter().map(|part| Ok((part.strip_prefix(folder)?, hash::of_file(part)?)));
    let edits = edits.collect::<Result<Vec<_>>>()?;
    (!edits.is_empty()).then(|| hash::of_value(&(&manifest.hash, edits))).transpose()
}
