//! AMALGUM has one file a document, no splits, and a parser's trees.

use std::{
    fs::{self, File},
    io::{self, Write},
    path::Path,
};

use anyhow::Result;
use espalier_io::files;
use espalier_syntax::treebank::Provenance;

const PARSED_BY: &str = "that of AMALGUM's authors, who give LAS 92.2 on GUM's test split, without punctuation";

/// A document is named after its topic, and one about a test would be taken for the test split.
pub fn join_documents(folder: &Path) -> Result<()> {
    let mut documents = files::list(folder)?;
    documents.retain(|path| path.extension().is_some_and(|kind| kind == "conllu"));
    files::write_with(&folder.join("amalgum-train.conllu"), |joined, _| {
        for path in &documents {
            io::copy(&mut File::open(path)?, joined)?;
            joined.write_all(b"\n\n")?;
            fs::remove_file(path)?;
        }
        Ok(())
    })?;
    Provenance::new(PARSED_BY, None, Vec::new()).write(folder)
}
