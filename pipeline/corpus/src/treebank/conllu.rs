//! CoNLL-U. The `conllu` crate parses word lines. This front cuts sentences apart, sets ranges and empty nodes
//! aside, and checks what the crate does not: ids, columns and the tree.

use std::{fmt::Write, sync::Arc};

use anyhow::{Context, Result, ensure};
use conllu::io::{ReadSentence, Reader};

use super::{
    Block, Fault, Sentence, Source,
    lines::{Lines, MAX_BYTES},
};
use crate::tree::{DependencyTree, Tree};

const USED_COLUMNS: [&str; 5] = ["ID", "FORM", "UPOS", "HEAD", "DEPREL"];

/// CoNLL-U Plus may declare other columns than the usual ten.
#[derive(Clone, Copy)]
pub(super) struct Columns {
    count: usize,
    used: [usize; USED_COLUMNS.len()],
}

impl Default for Columns {
    fn default() -> Self {
        Self { count: 10, used: [0, 1, 3, 6, 7] }
    }
}

impl Columns {
    fn declared(names: &str) -> Result<Self> {
        let names: Vec<&str> = names.split_whitespace().collect();
        let mut columns = Self { count: names.len(), ..Self::default() };
        for (place, wanted) in columns.used.iter_mut().zip(USED_COLUMNS) {
            let found = names.iter().position(|name| *name == wanted);
            *place = found.with_context(|| format!("global.columns has no {wanted}. Add that column."))?;
        }
        Ok(columns)
    }
}

/// The value of a comment such as `# key = value`, which is empty for a bare `# key`.
fn comment<'a>(line: &'a str, key: &str) -> Option<&'a str> {
    let text = line.strip_prefix('#')?;
    let (name, value) = text.split_once('=').unwrap_or((text, ""));
    (name.trim() == key).then(|| value.trim())
}

pub(super) struct Cutter {
    source: Arc<Source>,
    lines: Lines,
    columns: Columns,
    document_id: Option<Arc<str>>,
}

impl Cutter {
    pub fn new(source: Arc<Source>, lines: Lines) -> Self {
        Self { source, lines, columns: Columns::default(), document_id: None }
    }

    pub fn next_block(&mut self) -> Result<Option<Block>> {
        let (mut block, path) = (Block::new(&self.source), self.source.path.display());
        while let Some((number, line)) = self.lines.next_line()? {
            if line.trim().is_empty() {
                if block.text.is_empty() {
                    continue;
                }
                break;
            }
            if let Some(names) = comment(line, "global.columns") {
                self.columns = Columns::declared(names).with_context(|| format!("{path}:{number}"))?;
            } else if let Some(id) = comment(line, "newdoc id").or_else(|| comment(line, "newdoc")) {
                self.document_id =
                    Some(if id.is_empty() { format!("{}:{number}", self.source.name).into() } else { id.into() });
            }
            block.push(number, line);
            ensure!(
                block.bytes() < MAX_BYTES,
                "{path}:{}: the sentence is over {} MB long. Put a blank line after each sentence.",
                block.first_line,
                MAX_BYTES >> 20
            );
        }
        (block.columns, block.document_id) = (self.columns, self.document_id.clone());
        Ok(Some(block).filter(|block| !block.text.is_empty()))
    }
}

/// `None` for a block of comments alone.
pub(super) fn parse(block: &Block) -> Result<Option<Sentence>, Fault> {
    let (mut id, mut word_lines, mut plain, mut cells) = (None, Vec::new(), String::new(), Vec::new());
    for (number, line) in block.lines() {
        if line.starts_with('#') {
            id = id.or(comment(line, "sent_id").filter(|id| !id.is_empty()));
            continue;
        }
        cells.clear();
        cells.extend(line.split('\t'));
        let word =
            word_cells(&cells, block.columns, word_lines.len() + 1).map_err(|cause| block.fault(number, cause))?;
        if let Some([id, form, tag, head, relation]) = word {
            // Blank columns cost the crate nothing, and cannot make it fail.
            let _ = writeln!(plain, "{id}\t{form}\t_\t{tag}\t_\t_\t{head}\t{relation}");
            word_lines.push(number);
        }
    }
    let Some(&line) = word_lines.first() else { return Ok(None) };
    let tree = read_tree(&plain).map_err(|(word, cause)| block.fault(word_lines[word], cause))?;
    Ok(Some(block.sentence(id, line, Tree::Dependency(tree))))
}

/// The used cells of a line that should hold word `expected`. `None` for a range or an empty node.
fn word_cells<'a>(cells: &[&'a str], columns: Columns, expected: usize) -> Result<Option<[&'a str; 5]>, String> {
    if cells.len() < columns.count || cells[columns.count..].iter().any(|extra| !extra.trim().is_empty()) {
        let (found, count) = (cells.len(), columns.count);
        return Err(format!(
            "CoNLL-U has {count} columns, and this line has {found}. Put one tab between two columns."
        ));
    }
    let [id, _, tag, head, relation] = columns.used.map(|column| cells[column].trim());
    let form = cells[columns.used[1]];
    let is_number = |text: &str| text.parse::<u32>().is_ok();
    if id.split_once(['-', '.']).is_some_and(|(first, second)| is_number(first) && is_number(second)) {
        return Ok(None);
    }
    match id.parse::<usize>() {
        Ok(id) if id == expected => {}
        Ok(1) => return Err("a new sentence starts with no blank line before it. Add one.".to_owned()),
        _ => return Err(format!("the ID is \"{id}\" where {expected} is due. Number the words 1, 2, 3 and so on.")),
    }
    if form.is_empty() {
        return Err("the FORM is empty. Fill in the word.".to_owned());
    }
    if !is_number(head) {
        return Err(format!("HEAD is \"{head}\". Give the ID of the word's head, or 0 for the root."));
    }
    Ok(Some([id, form, tag, head, relation]))
}

/// An error has the index of the word at fault.
fn read_tree(plain: &str) -> Result<DependencyTree, (usize, String)> {
    // The crate names no line for a head out of range, so the heads are checked before it sees them.
    let heads = plain.lines().filter_map(|line| line.rsplit('\t').nth(1)?.parse().ok()).collect();
    let mut tree = DependencyTree { heads, ..Default::default() };
    tree.check().map_err(|error| (error.word, error.cause))?;
    let sentence = Reader::new(plain.as_bytes()).read_sentence().map_err(|error| (0, error.to_string()))?;
    let sentence = sentence.unwrap_or_default();
    for (index, token) in sentence.iter().filter_map(|node| node.token()).enumerate() {
        let arc = sentence.dep_graph().head(index + 1);
        tree.words.push(token.form().to_owned());
        tree.tags.push(token.upos().unwrap_or("_").to_owned());
        tree.relations.push(arc.as_ref().and_then(|arc| arc.relation()).unwrap_or("_").to_owned());
    }
    Ok(tree)
}

#[cfg(test)]
mod tests {
    use super::super::{Format, read_text};

    /// `ID FORM HEAD` rows, separated by semicolons, as CoNLL-U.
    fn conllu(rows: &str) -> String {
        let line = |row: &str| match row.splitn(3, ',').collect::<Vec<_>>()[..] {
            [id, form, head] => format!("{id}\t{form}\t_\tX\t_\t_\t{head}\tdep\t_\t_\n"),
            _ => format!("{row}\n"),
        };
        rows.split(';').map(line).collect()
    }

    #[test]
    fn words_are_the_lines_with_an_integer_id() {
        let text = conllu("# newdoc id = d;# sent_id = s;1-2,du,_;1,_,0;2,#,1;2.1,gone,_;3,10 000,1;;1,(,0");
        let utf16: Vec<u8> = format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect();
        let windows = format!("\u{feff}{}", text.trim_end().replace('\n', "\r\n"));
        for bytes in [text.as_bytes(), &utf16, windows.as_bytes(), text.replace("\n\n", "\n \t\n").as_bytes()] {
            let read: Vec<_> = read_text(Format::Conllu, bytes).into_iter().map(Result::unwrap).collect();
            let read: Vec<_> = read.iter().map(|s| (&*s.id, &*s.document_id, s.tree.words())).collect();
            assert_eq!(read, [("s", "d", vec!["_", "#", "10 000"]), ("file:9", "d", vec!["("])]);
        }
    }

    #[test]
    fn declared_columns_are_followed() {
        let read = read_text(Format::Conllu, "# global.columns = FORM ID HEAD DEPREL UPOS\nHi\t1\t0\troot\tINTJ\n");
        assert_eq!(read[0].as_ref().unwrap().tree.words(), ["Hi"]);
    }

    #[test]
    fn a_fault_names_its_line_and_spares_the_next_sentence() {
        for (rows, line, cause) in [
            ("1,a,0;2,b,3;3,c,2", 3, "cycle"),
            ("# c;1,a,0;2,b,9", 3, "HEAD 9"),
            ("1,a,0;2,b,_", 2, "HEAD is \"_\""),
            ("1,a,0;3,b,1", 2, "2 is due"),
            ("1,a,0;1,b,0", 2, "no blank line"),
            ("1,a,0;2 b _ X", 2, "this line has 1"),
            ("1,,0", 1, "FORM is empty"),
        ] {
            let read = read_text(Format::Conllu, conllu(&format!("{rows};;1,fine,0")));
            let fault = read[0].as_ref().unwrap_err();
            assert!(fault.line == line && fault.cause.contains(cause), "{rows}: {fault}");
            assert!(read[1].is_ok());
        }
    }
}
