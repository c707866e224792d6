//! The sentences that a dataset leaves out.

use std::{
    fs::File,
    io::{BufWriter, Write},
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Context, Result};
use espalier_formats::dataset::Settings;
use espalier_syntax::{
    tree::{NotProjective, Structure, Tree},
    treebank::{Fault, Source},
};

use crate::faults::Faults;

/// The heading that broken sentences are counted under.
pub const INVALID: &str = "invalid";

/// A sentence's distances grow with the square of its words, and take 400 MB to write at this many.
pub const MOST_WORDS_IN_A_TREE: usize = 5000;
/// This reason is an error, since the user has asked for such sentences.
pub const TOO_LONG: &str = "too long for a tree";

pub enum Skip {
    Invalid(Fault),
    Unsuited { source: Arc<Source>, line: usize, reason: &'static str },
}

/// The tree in the dataset's structure, or why its sentence is left out.
pub fn kept(tree: Tree, settings: &Settings) -> Result<Tree, &'static str> {
    match tree.words().len() {
        0 => Err("no words"),
        words if words < settings.min_words => Err("under --min-words"),
        words if words > settings.max_words => Err("over --max-words"),
        words if words > MOST_WORDS_IN_A_TREE && settings.structure != Structure::None => Err(TOO_LONG),
        _ => settings.structure.apply(tree, settings.conversion).map_err(NotProjective::reason),
    }
}

/// `skipped.tsv`, and the faults among them.
pub struct SkipLog {
    path: PathBuf,
    table: BufWriter<File>,
    faults: Faults,
}

fn unwritten(path: &Path) -> String {
    format!("cannot write {}. Check that its disk has room", path.display())
}

impl SkipLog {
    pub fn create(folder: &Path) -> Result<Self> {
        let path = folder.join("skipped.tsv");
        let mut table = BufWriter::new(File::create(&path).with_context(|| unwritten(&path))?);
        writeln!(table, "file\tline\treason")?;
        Ok(Self { path, table, faults: Faults::default() })
    }

    /// Returns the heading that the skip is counted under.
    pub fn record(&mut self, skip: &Skip) -> Result<&'static str> {
        let (source, line, reason, heading) = match skip {
            Skip::Unsuited { source, line, reason } => (source, line, (*reason).to_owned(), *reason),
            Skip::Invalid(fault) => {
                self.faults.add(fault);
                let (first, last) = fault.lost_lines.clone().into_inner();
                (&fault.source, &fault.line, format!("{} Lines {first} to {last} are left out.", fault.cause), INVALID)
            }
        };
        let cell = |text: &str| text.replace(char::is_control, " ");
        writeln!(self.table, "{}\t{line}\t{}", cell(&source.name), cell(&reason))
            .with_context(|| unwritten(&self.path))?;
        Ok(heading)
    }

    pub fn finish(mut self) -> Result<Faults> {
        self.table.flush().with_context(|| unwritten(&self.path))?;
        Ok(self.faults)
    }
}
