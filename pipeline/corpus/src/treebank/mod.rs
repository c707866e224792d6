//! Files to sentences. A file is cut into blocks in order, which is cheap, and blocks are parsed on any thread.

pub(crate) mod brackets;
mod conllu;
mod lines;
pub mod sample;
mod splits;
pub mod text;

use std::{
    fmt,
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::Result;

use crate::tree::Tree;
use lines::Lines;
pub use splits::{Treebank, formats_in};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Conllu,
    Brackets,
}

impl Format {
    const ALL: [Self; 2] = [Self::Conllu, Self::Brackets];

    fn extensions(self) -> &'static [&'static str] {
        match self {
            Self::Conllu => &["conllu", "conll", "conllx", "cupt"],
            Self::Brackets => &["ptb", "mrg", "psd", "tree", "trees", "parse", "penn"],
        }
    }

    fn of_path(path: &Path) -> Option<Self> {
        let extension = lines::without_compression(path).extension()?.to_ascii_lowercase();
        Self::ALL.into_iter().find(|format| format.extensions().iter().any(|known| extension == *known))
    }
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = if *self == Self::Conllu { "CoNLL-U" } else { "brackets" };
        write!(f, "{name} (.{})", self.extensions().join(", ."))
    }
}

/// One file of a treebank.
#[derive(Debug)]
pub struct Source {
    pub path: PathBuf,
    /// The path inside the treebank, so that ids do not depend on where the treebank lies or how it is compressed.
    pub name: String,
    pub format: Format,
}

impl Source {
    pub fn blocks(self: &Arc<Self>) -> Result<Box<dyn Iterator<Item = Result<Block>> + Send>> {
        let lines = Lines::open(&self.path)?;
        Ok(match self.format {
            Format::Conllu => {
                let mut cutter = conllu::Cutter::new(self.clone(), lines);
                Box::new(std::iter::from_fn(move || cutter.next_block().transpose()))
            }
            Format::Brackets => {
                let mut cutter = brackets::Cutter::new(self.clone(), lines);
                Box::new(std::iter::from_fn(move || cutter.next_block().transpose()))
            }
        })
    }

    /// Whether the built-in grammar wrote it.
    pub fn is_synthetic(&self) -> Result<bool> {
        Ok(Lines::open(&self.path)?.next_line()?.is_some_and(|(_, line)| line == sample::HEADER))
    }
}

/// Consecutive lines that parse on their own: one sentence, or several trees that share a line.
pub struct Block {
    pub source: Arc<Source>,
    first_line: usize,
    text: String,
    document_id: Option<Arc<str>>,
    columns: conllu::Columns,
}

impl Block {
    fn new(source: &Arc<Source>) -> Self {
        Self {
            source: source.clone(),
            first_line: 0,
            text: String::new(),
            document_id: None,
            columns: Default::default(),
        }
    }

    fn push(&mut self, number: usize, line: &str) {
        if self.text.is_empty() {
            self.first_line = number;
        }
        self.text.push_str(line);
        self.text.push('\n');
    }

    fn lines(&self) -> impl Iterator<Item = (usize, &str)> {
        (self.first_line..).zip(self.text.lines())
    }

    pub fn bytes(&self) -> usize {
        self.text.len()
    }

    pub fn parse(&self) -> Result<Vec<Sentence>, Fault> {
        match self.source.format {
            Format::Conllu => conllu::parse(self).map(Vec::from_iter),
            Format::Brackets => brackets::parse(self),
        }
    }

    fn sentence(&self, id: Option<&str>, line: usize, tree: Tree) -> Sentence {
        let id = id.map_or_else(|| format!("{}:{line}", self.source.name), str::to_owned);
        let document_id = self.document_id.as_deref().unwrap_or(&self.source.name).to_owned();
        Sentence { id, document_id, line, tree }
    }

    fn fault(&self, line: usize, cause: impl Into<String>) -> Fault {
        const SHOWN_CHARACTERS: usize = 100;
        let text = self.text.lines().nth(line - self.first_line).unwrap_or_default();
        let text = text.chars().take(SHOWN_CHARACTERS).map(|c| if c.is_control() { ' ' } else { c }).collect();
        let lost_lines = self.first_line..=self.first_line + self.text.trim_end().matches('\n').count();
        Fault { source: self.source.clone(), line, lost_lines, text, cause: cause.into() }
    }
}

#[derive(Debug)]
pub struct Sentence {
    pub id: String,
    pub document_id: String,
    pub line: usize,
    /// Without words where a parser failed, or where all were empty elements.
    pub tree: Tree,
}

/// A broken sentence. The rest of its file can still be read.
#[derive(Debug)]
pub struct Fault {
    pub source: Arc<Source>,
    pub line: usize,
    /// What skipping it leaves out.
    pub lost_lines: std::ops::RangeInclusive<usize>,
    text: String,
    pub cause: String,
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}: {}\n    | {}", self.source.path.display(), self.line, self.cause, self.text)
    }
}

impl std::error::Error for Fault {}

#[cfg(test)]
pub(crate) fn read_text(format: Format, text: impl AsRef<[u8]>) -> Vec<Result<Sentence, Fault>> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, text).unwrap();
    let source = Arc::new(Source { path: file.path().into(), name: "file".into(), format });
    let parsed = source.blocks().unwrap().map(|block| block.unwrap().parse());
    parsed
        .flat_map(|block| block.map_or_else(|fault| vec![Err(fault)], |all| all.into_iter().map(Ok).collect()))
        .collect()
}
