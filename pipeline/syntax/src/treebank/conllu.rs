//! CoNLL-U. The `conllu` crate parses word lines. This front cuts sentences apart, sets ranges and empty nodes
//! aside, and checks what the crate does not: ids, columns and the tree.

use std::{fmt::Write, sync::Arc};

use anyhow::{Context, Result, ensure};
use conllu::io::{ReadSentence, Reader};

use super::{
    Block, Fault, Sentence, Source,
    lines::{BYTE_ORDER_MARK, Lines, MAX_BYTES},
};
use crate::{
    splitting::Spelled,
    tree::{DependencyTree, Tree},
};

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
    /// CoreNLP's `conll` has seven: ID, FORM, LEMMA, tag, named entity, HEAD and DEPREL.
    fn undeclared(first_line: &str) -> Self {
        match first_line.trim_end().split('\t').collect::<Vec<_>>()[..] {
            [_, _, _, _, _, head, _] if head.parse::<u32>().is_ok() => Self { count: 7, used: [0, 1, 3, 5, 6] },
            _ => Self::default(),
        }
    }

    /// Where FORM comes first, a word's line may start with `#` too.
    fn is_comment(&self, line: &str) -> bool {
        line.starts_with('#') && (self.used[1] > 0 || line.split('\t').count() < self.count)
    }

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
pub(super) fn comment<'a>(line: &'a str, key: &str) -> Option<&'a str> {
    let text = line.strip_prefix('#')?;
    let (name, value) = text.split_once('=').unwrap_or((text, ""));
    (name.trim() == key).then(|| value.trim())
}

/// A file that ends in a comment or in spaces, with no last newline, was joined to one with a byte-order mark.
fn after_a_join(line: &str) -> Option<&str> {
    let (before, joined) = line.starts_with(['#', ' ']).then(|| line.rsplit_once(BYTE_ORDER_MARK))??;
    let starts_a_file = ["# ", "1\t", "1-2\t"].iter().any(|start| joined.starts_with(start));
    (starts_a_file && !before.contains('\t')).then_some(joined)
}

pub(super) struct Cutter {
    source: Arc<Source>,
    lines: Lines,
    columns: Option<Columns>,
    document_id: Option<Arc<str>>,
}

impl Cutter {
    pub fn new(source: Arc<Source>, lines: Lines) -> Self {
        Self { source, lines, columns: None, document_id: None }
    }

    /// Comments stay with the next sentence, also across a blank line.
    pub fn next_block(&mut self) -> Result<Option<Block>> {
        let (mut block, path, mut has_cells) = (Block::new(&self.source), self.source.path.display(), false);
        while let Some((number, line)) = self.lines.next_line()? {
            let line = after_a_join(line).unwrap_or(line);
            if line.trim().is_empty() {
                if has_cells {
                    break;
                } else if block.text.is_empty() {
                    continue;
                }
            } else if !self.columns.unwrap_or_default().is_comment(line) {
                block.columns = *self.columns.get_or_insert_with(|| Columns::undeclared(line));
                has_cells = true;
            } else if let Some(names) = comment(line, "global.columns") {
                self.columns = Some(Columns::declared(names).with_context(|| format!("{path}:{number}"))?);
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
        block.document_id = self.document_id.clone();
        Ok(has_cells.then_some(block))
    }
}

pub(super) fn parse(block: &Block) -> Result<Sentence, Fault> {
    let (mut id, mut head_cells, mut plain, mut cells) = (None, Vec::new(), String::new(), Vec::new());
    let mut last_range = None;
    for line in block.text.lines().filter(|line| !line.trim().is_empty()) {
        if block.columns.is_comment(line) {
            id = comment(line, "sent_id").filter(|id| !id.is_empty() && head_cells.is_empty()).or(id);
            continue;
        }
        cells.clear();
        cells.extend(line.split('\t'));
        if let Some([id, form, tag, head, relation]) = word_cells(block, &cells, head_cells.len() + 1)? {
            // Blank columns cost the crate nothing, and cannot make it fail.
            let _ = writeln!(plain, "{id}\t{form}\t_\t{tag}\t_\t_\t{head}\t{relation}");
            head_cells.push(head);
        } else if let Some((_, end)) = cells[block.columns.used[0]].trim().split_once('-') {
            last_range = Some(end);
        }
    }
    if let Some(end) = last_range.filter(|end| end.parse().is_ok_and(|end: usize| end > head_cells.len())) {
        return Err(block.fault(end, "the range goes past the last word. Check that the file is whole."));
    }
    let Some(first) = head_cells.first() else { return Ok(block.sentence(id, block.first_line, None)) };
    if !block.source.needs_trees {
        let forms = plain.lines().filter_map(|line| line.split('\t').nth(1)).map(str::to_owned);
        return Ok(block.sentence(id, block.line_of(first), Some(Tree::Words(forms.collect()))));
    }
    let heads = head_cells.iter().flat_map(|head| head.parse()).collect();
    let tree = read_tree(&plain, heads).map_err(|(word, cause)| block.fault(head_cells[word], cause))?;
    Ok(block.sentence(id, block.line_of(first), Some(Tree::Dependency(tree))))
}

pub(super) fn starts_a_paragraph(block: &Block) -> bool {
    block
        .text
        .lines()
        .any(|line| ["newpar", "newpar id", "newdoc", "newdoc id"].iter().any(|key| comment(line, key).is_some()))
}

/// The tokens of the raw text, for a block that has these words.
pub(super) fn spelled(block: &Block, words: &[&str]) -> Vec<Spelled> {
    let (mut tokens, mut done) = (Vec::new(), 0);
    for line in block.text.lines().filter(|line| !line.trim().is_empty() && !block.columns.is_comment(line)) {
        let cells: Vec<&str> = line.split('\t').collect();
        let [id, form, ..] = block.columns.used.map(|column| cells[column].trim());
        let last = id.rsplit('-').next().and_then(|last| last.parse().ok());
        // Empty nodes and the words of a range end no later than what is done.
        if let Some(last) = last.filter(|last| (done + 1..=words.len()).contains(last)) {
            let space_after = !cells.iter().any(|cell| cell.trim().split('|').any(|note| note == "SpaceAfter=No"));
            tokens.push(Spelled {
                form: form.to_owned(),
                words: words[done..last].iter().map(|&word| word.to_owned()).collect(),
                space_after,
            });
            done = last;
        }
    }
    tokens
}

/// The used cells of a line that should hold word `expected`. `None` for a range or an empty node.
fn word_cells<'a>(block: &Block, cells: &[&'a str], expected: usize) -> Result<Option<[&'a str; 5]>, Fault> {
    let Columns { count, used } = block.columns;
    let fail = |place, cause: &str| Err(block.fault(place, cause));
    match cells {
        [line] if line.trim_start().starts_with(['(', ')']) => {
            return fail(line, "this is brackets, not CoNLL-U. Give the file the extension .ptb.");
        }
        [line] if !line.trim_start().starts_with(|c: char| c.is_ascii_digit()) => {
            return fail(line, "this is not CoNLL-U. Check the kind of file, or start a comment's line with #.");
        }
        _ if cells.len() < count || cells[count..].iter().any(|extra| !extra.trim().is_empty()) => {
            let found = cells.len();
            let cause = format!("{count} columns are due, and this line has {found}. Put one tab between two columns.");
            return fail(cells[count.min(found - 1)], &cause);
        }
        _ => {}
    }
    let [id, _, tag, head, relation] = used.map(|column| cells[column].trim());
    let form = Some(cells[used[1]].trim_matches(' ')).filter(|form| !form.is_empty()).unwrap_or(cells[used[1]]);
    let is_number = |text: &str| text.parse::<u32>().is_ok();
    if id.split_once(['-', '.']).is_some_and(|(first, second)| is_number(first) && is_number(second)) {
        return Ok(None);
    }
    match id.parse::<usize>() {
        Ok(id) if id == expected => {}
        Ok(1) => return fail(id, "a new sentence starts with no blank line before it. Add one."),
        _ => {
            return fail(id, &format!("the ID is {id:?} where {expected} is due. Number the words 1, 2, 3 and so on."));
        }
    }
    if form.is_empty() {
        return fail(form, "the FORM is empty. Fill in the word.");
    }
    if !is_number(head) && block.source.needs_trees {
        return fail(head, &format!("HEAD is {head:?}. Give the ID of the word's head, or 0 for the root."));
    }
    let [tag, relation] = [tag, relation].map(|label| if label.is_empty() { "_" } else { label });
    Ok(Some([id, form, tag, head, relation]))
}

/// An error has the index of the word at fault.
fn read_tree(plain: &str, heads: Vec<usize>) -> Result<DependencyTree, (usize, String)> {
    // The crate names no line for a head out of range, so the heads are checked before it sees them.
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
    fn other_layouts_give_the_same_tree() {
        let tree = |text| read_text(Format::Conllu, text).remove(0).unwrap().tree;
        for text in [
            "# global.columns = FORM ID HEAD DEPREL UPOS\n\nHi\t1\t0\troot\tINTJ\n",
            "# end\u{feff}1\tHi \thi\tINTJ\tO\t0\troot\n\x1a",
            "1\tHi\thi\tINTJ\tO\t0\troot\n",
            "1\tHi\thi\tINTJ\tUH\t_\t0\troot\t0\troot\n",
        ] {
            assert_eq!(tree(text), tree("1\tHi\t_\tINTJ\t_\t_\t0\troot\t_\t_"));
        }
    }

    #[test]
    fn any_form_is_a_word() {
        for form in ["_", "#", "\"", "NaN", "10 000", "<|endoftext|>", " ", "# sent_id = 3", "-LRB-"] {
            assert_eq!(
                read_text(Format::Conllu, conllu(&format!("1,{form},0")))[0].as_ref().unwrap().tree.words(),
                [form]
            );
            let form_first = format!("# global.columns = FORM ID HEAD DEPREL UPOS\n{form}\t1\t0\troot\tX\n");
            assert_eq!(read_text(Format::Conllu, form_first)[0].as_ref().unwrap().tree.words(), [form]);
        }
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
            ("1,a,0;2-3,du,_;2,de,1", 2, "past the last word"),
            ("1,,0", 1, "FORM is empty"),
            ("# c;;1,a,1", 3, "no root"),
            ("(S (N a))", 1, "this is brackets"),
            ("<html>", 1, "not CoNLL-U"),
        ] {
            let read = read_text(Format::Conllu, conllu(&format!("{rows};;1,fine,0")));
            let fault = read[0].as_ref().unwrap_err();
            assert!(fault.line == line && fault.cause.contains(cause), "{rows}: {fault}");
            assert!(read[1].is_ok());
        }
    }
}
