//! That a corpus's trees are a parser's: `provenance.json` in its folder, and a comment at the start of its CoNLL-U.

use std::path::Path;

use anyhow::{Result, anyhow, ensure};
use espalier_io::files;
use serde::{Deserialize, Serialize};

use super::{Format, Treebank, conllu::comment, lines::Lines};

const KEY: &str = "parsed_by";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Provenance {
    format_version: u32,
    /// Which parser, and how good it is.
    pub parsed_by: String,
    /// Given by `annotate`: of the parser, the text and how it was read.
    pub hash: Option<String>,
    /// The paths inside the folder that a whole corpus has.
    pub files: Vec<String>,
}

impl Provenance {
    const FORMAT_VERSION: u32 = 1;
    const FILE: &str = "provenance.json";

    pub fn new(parsed_by: &str, hash: Option<String>, files: Vec<String>) -> Self {
        Self { format_version: Self::FORMAT_VERSION, parsed_by: parsed_by.replace(char::is_control, " "), hash, files }
    }

    pub fn read(folder: &Path) -> Result<Option<Self>> {
        let path = folder.join(Self::FILE);
        path.is_file().then(|| files::read_versioned(&path, Self::FORMAT_VERSION)).transpose()
    }

    pub fn write(&self, folder: &Path) -> Result<()> {
        files::write_json(&folder.join(Self::FILE), self)
    }

    /// The error for a folder that `annotate` cannot go on in.
    pub fn in_the_way(folder: &Path) -> anyhow::Error {
        let advice = match Self::read(folder) {
            Ok(Some(Self { hash: Some(_), .. })) => "Choose another name, or remove that corpus",
            _ => "Choose another name",
        };
        anyhow!("{} exists, and is not the corpus of this text, parser and flags. {advice}.", folder.display())
    }

    pub fn comment(&self) -> String {
        format!("# {KEY} = {}\n", self.parsed_by)
    }

    /// A file may have been compressed since.
    pub fn missing<'a>(&'a self, folder: &'a Path) -> impl Iterator<Item = &'a String> {
        self.files
            .iter()
            .filter(|file| !["", ".gz", ".xz"].iter().any(|end| folder.join(format!("{file}{end}")).is_file()))
    }

    /// Refuses a corpus that `annotate` has not finished.
    pub fn of_a_whole_corpus(folder: &Path) -> Result<Option<Self>> {
        let Some(own) = Self::read(folder)? else { return Ok(None) };
        let missing = Vec::from_iter(own.missing(folder));
        ensure!(
            missing.is_empty(),
            "{} lacks {} of its {} files, such as {}. Give its `make annotate` command again, \
             or remove its {} to use what is there.",
            folder.display(),
            missing.len(),
            own.files.len(),
            missing[0],
            Self::FILE
        );
        Ok(Some(own))
    }
}

impl Treebank {
    /// As its first file's first line tells.
    pub fn parsed_by(&self) -> Result<Option<String>> {
        let Some(first) = self.splits.values().flatten().next().filter(|_| self.format == Format::Conllu) else {
            return Ok(None);
        };
        let mut lines = Lines::open(&first.path, first.encoding)?;
        Ok(lines.next_line()?.and_then(|(_, line)| comment(line, KEY)).map(str::to_owned))
    }
}
