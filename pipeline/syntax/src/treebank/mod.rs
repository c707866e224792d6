//! Files to sentences. A file is cut into blocks in order, which is cheap, and blocks are parsed on any thread.

pub(crate) mod brackets;
mod conllu;
mod fault;
mod folder;
mod lines;
mod plain;
mod provenance;
pub mod sample;
mod splits;
pub mod text;
mod texts;

use std::{
    fmt,
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::Result;
use espalier_io::encoding::Encoding;

use crate::{splitting::Spelled, tree::Tree};
pub use fault::Fault;
pub use folder::formats_in;
use lines::Lines;
pub use plain::{Layout, Plain};
pub use provenance::Provenance;
pub use splits::{Split, Treebank};
pub use texts::{tell_of_layouts, texts};

/// The time to train a tokenizer grows with the square of a word's length.
const MOST_LETTERS_IN_A_WORD: usize = 10_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Conllu,
    Brackets,
    /// Only where there is no treebank, since a treebank's folder often holds other text.
    Text,
}

impl Format {
    const OF_TREES: [Self; 2] = [Self::Conllu, Self::Brackets];

    fn extensions(self) -> &'static [&'static str] {
        match self {
            Self::Conllu => &["conllu", "conll", "conllx", "conllup", "cupt"],
            Self::Brackets => &["ptb", "mrg", "psd", "tree", "trees", "parse", "penn"],
            Self::Text => &plain::EXTENSIONS,
        }
    }

    /// As a manifest names it.
    pub fn word_splitting(self) -> &'static str {
        ["ud", "penn", "text"][self as usize]
    }

    fn is_that_of(self, path: &Path) -> bool {
        if self == Self::Text { plain::is_text(path) } else { Self::of_path(path) == Some(self) }
    }

    /// A treebank's.
    fn of_path(path: &Path) -> Option<Self> {
        let path = lines::without_compression(path);
        if is_bllip(path.file_name()?.as_encoded_bytes()) {
            return Some(Self::Brackets);
        }
        let extension = path.extension()?.to_ascii_lowercase();
        Self::OF_TREES.into_iter().find(|format| format.extensions().iter().any(|known| extension == *known))
    }
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = ["CoNLL-U", "brackets", "plain text"][*self as usize];
        write!(f, "{name} (.{})", self.extensions().join(", ."))
    }
}

/// BLLIP's files are named like `w7_001.000`.
fn is_bllip(name: &[u8]) -> bool {
    matches!(name, [b'w' | b'W', b'7'..=b'9', b'_', a, b, c, b'.', d, e, f] if [a, b, c, d, e, f].into_iter().all(u8::is_ascii_digit))
}

/// One file of a treebank.
#[derive(Debug)]
pub struct Source {
    pub path: PathBuf,
    /// The path inside the treebank, so that ids do not depend on where the treebank lies or how it is compressed.
    pub name: String,
    pub format: Format,
    pub encoding: Encoding,
    pub plain: Arc<Plain>,
    /// Otherwise CoNLL-U whose heads make no tree still gives its words.
    pub needs_trees: bool,
}

type Blocks = Box<dyn Iterator<Item = Result<Block>> + Send>;

impl Source {
    pub fn blocks(self: &Arc<Self>) -> Result<Blocks> {
        self.cut(|| Lines::open(&self.path, self.encoding))
    }

    /// Of plain text.
    pub fn layout(self: &Arc<Self>) -> Result<Layout> {
        Ok(plain::Cutter::open(self.clone())?.layout)
    }

    /// Whether it is plain text that the first release split otherwise.
    pub fn was_misread(self: &Arc<Self>) -> Result<bool> {
        Ok(self.format == Format::Text && plain::Cutter::open(self.clone())?.was_misread)
    }

    fn cut(self: &Arc<Self>, lines: impl FnOnce() -> Result<Lines>) -> Result<Blocks> {
        Ok(match self.format {
            Format::Text => {
                let mut cutter = plain::Cutter::open(self.clone())?;
                Box::new(std::iter::from_fn(move || cutter.next_block().transpose()))
            }
            Format::Conllu => {
                let mut cutter = conllu::Cutter::new(self.clone(), lines()?);
                Box::new(std::iter::from_fn(move || cutter.next_block().transpose()))
            }
            Format::Brackets => {
                let mut cutter = brackets::Cutter::new(self.clone(), lines()?);
                Box::new(std::iter::from_fn(move || cutter.next_block().transpose()))
            }
        })
    }

    /// Whether the built-in grammar wrote it.
    pub fn is_synthetic(&self) -> Result<bool> {
        Ok(self.format != Format::Text
            && Lines::open(&self.path, self.encoding)?.next_line()?.is_some_and(|(_, line)| line == sample::HEADER))
    }
}

/// One sentence's text, which parses on its own.
pub struct Block {
    pub source: Arc<Source>,
    first_line: usize,
    /// From 1, among the sentences that start in that line.
    number_in_line: usize,
    text: String,
    /// False where it is a whole paragraph.
    is_a_sentence: bool,
    document_id: Option<Arc<str>>,
    columns: conllu::Columns,
}

impl Block {
    fn new(source: &Arc<Source>) -> Self {
        Self {
            source: source.clone(),
            first_line: 0,
            number_in_line: 1,
            text: String::new(),
            is_a_sentence: true,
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

    fn offset_of(&self, slice: &str) -> usize {
        slice.as_ptr().addr() - self.text.as_ptr().addr()
    }

    fn line_of(&self, slice: &str) -> usize {
        self.first_line + self.text[..self.offset_of(slice)].matches('\n').count()
    }

    pub fn bytes(&self) -> usize {
        self.text.len()
    }

    /// Found without parsing, and seldom under the true number.
    pub fn rough_word_count(&self) -> usize {
        let bytes = self.text.as_bytes();
        match self.source.format {
            Format::Conllu => bytes.iter().filter(|&&byte| byte == b'\n').count(),
            Format::Brackets | Format::Text => bytes
                .iter()
                .zip(&bytes[1..])
                .filter(|&(&before, &byte)| (before <= b' ') & (byte > b' ') & (byte != b'('))
                .count(),
        }
    }

    /// Of plain text.
    pub fn text(&self) -> &str {
        self.text.trim()
    }

    pub fn is_a_sentence(&self) -> bool {
        self.is_a_sentence
    }

    /// Where it starts.
    pub fn id(&self) -> String {
        self.sentence(None, self.first_line, None).id
    }

    /// Whether a sentence of CoNLL-U says so.
    pub fn starts_a_paragraph(&self) -> bool {
        self.source.format == Format::Conllu && conllu::starts_a_paragraph(self)
    }

    pub fn document_id(&self) -> &str {
        self.document_id.as_deref().unwrap_or(&self.source.name)
    }

    pub fn in_document(self, id: &str) -> Self {
        Self { document_id: Some(id.into()), ..self }
    }

    pub fn parse(&self) -> Result<Sentence, Fault> {
        let sentence = match self.source.format {
            Format::Conllu => conllu::parse(self)?,
            Format::Brackets => brackets::parse(self)?,
            Format::Text => self.sentence(None, self.first_line, Some(Tree::Words(plain::words(self)))),
        };
        let words = if self.bytes() > MOST_LETTERS_IN_A_WORD { sentence.tree.words() } else { Vec::new() };
        if let Some(word) = words.into_iter().find(|word| word.chars().count() > MOST_LETTERS_IN_A_WORD) {
            let cause = format!(
                "a word has {} characters, and the limit is {MOST_LETTERS_IN_A_WORD}. Shorten it.",
                word.chars().count()
            );
            return Err(self.fault(&self.text[self.text.find(word).unwrap_or(0)..], cause));
        }
        Ok(sentence)
    }

    /// Its words, with what the file tells of their raw text. `None` if it is broken.
    pub fn spelled(&self) -> Option<Vec<Spelled>> {
        let tree = self.parse().ok()?.tree;
        Some(match self.source.format {
            Format::Conllu => conllu::spelled(self, &tree.words()),
            Format::Brackets | Format::Text => tree.words().into_iter().map(Spelled::alone).collect(),
        })
    }

    fn sentence(&self, id: Option<&str>, line: usize, tree: Option<Tree>) -> Sentence {
        let mut id = id.map_or_else(|| format!("{}:{line}", self.source.name), str::to_owned);
        id.extend((self.number_in_line > 1).then(|| format!(".{}", self.number_in_line)));
        Sentence { id, document_id: self.document_id().to_owned(), line, tree: tree.unwrap_or(Tree::Words(Vec::new())) }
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

/// Reads a treebank that is in memory, for tests and fuzzing.
pub fn read_bytes(format: Format, bytes: &[u8]) -> Result<Vec<Result<Sentence, Fault>>> {
    let source = Arc::new(Source {
        path: "file".into(),
        name: "file".into(),
        format,
        encoding: Encoding::default(),
        plain: Arc::default(),
        needs_trees: true,
    });
    let lines = Lines::new(&source.path, Box::new(std::io::Cursor::new(bytes.to_owned())), source.encoding);
    source.cut(|| Ok(lines))?.map(|block| Ok(block?.parse())).collect()
}

#[cfg(test)]
pub(crate) fn read_text(format: Format, text: impl AsRef<[u8]>) -> Vec<Result<Sentence, Fault>> {
    read_bytes(format, text.as_ref()).unwrap()
}
