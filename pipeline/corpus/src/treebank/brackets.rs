//! Bracketed trees, on one line or many.

use std::{collections::VecDeque, sync::Arc};

use anyhow::{Result, bail};

use super::{
    Block, Fault, Sentence, Source,
    lines::{Lines, MAX_BYTES},
};
use crate::tree::{Item, PhraseTree, Tree, clean};

/// How a line between trees may start if it is a comment or a copyright header.
const COMMENT_STARTS: [&str; 5] = ["*x*", "#", ";", "%", "//"];

/// Markup around a tree on the same line is no comment, or the tree would be lost unseen.
fn is_comment(text: &str) -> bool {
    COMMENT_STARTS.iter().any(|start| text.starts_with(start)) || text.starts_with('<') && !text.contains('(')
}

/// What is left of a line between trees after the `/* */` comments at its start. `open` is the line of one that runs on.
fn after_comments<'a>(mut line: &'a str, number: usize, open: &mut Option<usize>) -> &'a str {
    while open.is_some() || line.trim_start().starts_with("/*") {
        let Some((_, rest)) = line.split_once("*/") else {
            open.get_or_insert(number);
            return "";
        };
        (line, *open) = (rest.trim_start(), None);
    }
    line
}

fn indent(line: &str) -> usize {
    line.chars().take_while(|c| c.is_whitespace()).count()
}

fn depth_change(line: &str) -> isize {
    line.bytes().map(|byte| isize::from(byte == b'(') - isize::from(byte == b')')).sum()
}

pub(super) struct Cutter {
    source: Arc<Source>,
    lines: Lines,
    /// Lines that were read past the end of a block.
    returned: VecDeque<(usize, String)>,
    open_comment: Option<usize>,
}

impl Cutter {
    pub fn new(source: Arc<Source>, lines: Lines) -> Self {
        Self { source, lines, returned: VecDeque::new(), open_comment: None }
    }

    /// A block ends where it is balanced. But deeper lines stay with it, unless both are whole trees on one line,
    /// so that a tree with one `)` too many is one fault and not a tree and its fragments.
    pub fn next_block(&mut self) -> Result<Option<Block>> {
        let (mut block, mut depth, mut first_indent) = (Block::new(&self.source), 0, 0);
        while block.bytes() < MAX_BYTES {
            let returned = self.returned.pop_front();
            let next = match &returned {
                Some((number, line)) => Some((*number, line.as_str())),
                None => self.lines.next_line()?,
            };
            let Some((number, mut line)) = next else { break };
            if block.text.is_empty() {
                line = after_comments(line, number, &mut self.open_comment);
                if line.trim().is_empty() || is_comment(line.trim()) {
                    continue;
                }
                first_indent = indent(line);
            } else if depth <= 0 && !line.trim_start().starts_with(')') {
                let follows_one_line = number == block.first_line + 1 && depth_change(line) >= 0;
                if line.trim().is_empty() || indent(line) <= first_indent || follows_one_line {
                    self.returned.push_front((number, line.to_owned()));
                    break;
                }
            }
            depth += depth_change(line);
            block.push(number, line);
        }
        if let Some(line) = self.open_comment {
            bail!("{}:{line}: the comment that starts here never ends. Add its `*/`.", self.source.path.display());
        }
        if depth > 0 {
            self.return_later_trees(&mut block, first_indent);
        }
        Ok(Some(block).filter(|block| !block.text.is_empty()))
    }

    /// A tree that never closes has swallowed those after it. They are read again.
    fn return_later_trees(&mut self, block: &mut Block, first_indent: usize) {
        let starts_tree = |line: &str| indent(line) <= first_indent && line.trim_start().starts_with('(');
        let later: Vec<_> = block.lines().skip(1).skip_while(|(_, line)| !starts_tree(line)).collect();
        let length = block.bytes() - later.iter().map(|(_, line)| line.len() + 1).sum::<usize>();
        later.into_iter().rev().for_each(|(number, line)| self.returned.push_front((number, line.to_owned())));
        block.text.truncate(length);
    }
}

fn tokens(line: &str) -> impl Iterator<Item = &str> {
    let mut rest = line;
    std::iter::from_fn(move || {
        rest = rest.trim_start();
        let end = rest.find(|c: char| c == '(' || c == ')' || c.is_whitespace()).map_or(rest.len(), |end| end.max(1));
        let token;
        (token, rest) = rest.split_at(end);
        (!token.is_empty()).then_some(token)
    })
}

pub(super) fn parse(block: &Block) -> Result<Vec<Sentence>, Fault> {
    let (mut sentences, mut items) = (Vec::new(), Vec::new());
    let (mut depth, mut start, mut previous) = (0, block.first_line, "");
    let mut unlabelled = None;
    for (line, token) in block.lines().flat_map(|(line, text)| tokens(text).map(move |token| (line, token))) {
        match (token, items.last_mut()) {
            ("(", _) => {
                if depth == 0 {
                    start = line;
                } else if previous == "(" && items.len() > depth {
                    unlabelled = unlabelled.or(Some(line));
                }
                depth += 1;
                items.push(Item::Open(String::new()));
            }
            (")", None) => return Err(block.fault(line, "a `)` closes nothing. Remove it, or add the missing `(`.")),
            (")", Some(Item::Open(label))) if !label.is_empty() => {
                let cause = format!("the node ({label}) has no child. Write brackets in a word as -LRB- and -RRB-.");
                return Err(block.fault(line, cause));
            }
            (")", _) => {
                depth -= 1;
                items.push(Item::Close);
            }
            (_, None) => return Err(block.fault(line, "text outside a tree. Remove it, or start its line with #.")),
            (_, Some(Item::Open(label))) if previous == "(" => label.push_str(token),
            _ => items.push(Item::Word(token.to_owned())),
        }
        previous = token;
        if depth == 0 {
            if let Some(line) = unlabelled {
                let cause = "a phrase inside the tree has no label. Add it, or the `)` that the tree before it lacks.";
                return Err(block.fault(line, cause));
            }
            let tree = clean(PhraseTree(std::mem::take(&mut items)));
            sentences.push(block.sentence(None, start, tree.map_or(Tree::Words(Vec::new()), Tree::Phrase)));
        }
    }
    if depth > 0 {
        return Err(block.fault(start, "the tree that starts here is never closed. Add the missing `)`."));
    }
    Ok(sentences)
}

#[cfg(test)]
pub(crate) mod tests {
    use super::{
        super::{Format, read_text},
        *,
    };

    pub fn tree(text: &str) -> PhraseTree {
        match read_text(Format::Brackets, text).remove(0).unwrap().tree {
            Tree::Phrase(tree) => tree,
            other => panic!("{other:?}"),
        }
    }

    #[test]
    fn spacing_and_headers_change_nothing() {
        for text in [
            "(S (N a) (V b))\n(S (N c))",
            "(S(N a)(V b)) (S (N c))\n",
            "<doc>\n/* one */ (S (N a) (V b))\n /* two\n */ /**/ (S (N c))\n</doc>",
            "*x* Copyright (C) 1995 *x*\n/* a (note\n*/\n( (S\n\u{a0} (N a)\n\n  (V b)\n)\n)\n;; two\n(S\n(N c))",
        ] {
            let read: Vec<_> = read_text(Format::Brackets, text).into_iter().map(|s| s.unwrap().tree).collect();
            assert_eq!(read, ["(S (N a) (V b))", "(S (N c))"].map(|text| Tree::Phrase(tree(text))), "{text}");
        }
    }

    #[test]
    fn a_failed_parse_has_no_words() {
        assert!(read_text(Format::Brackets, "(())\n").remove(0).unwrap().tree.words().is_empty());
    }

    #[test]
    fn a_fault_names_its_line_and_spares_the_other_trees() {
        for (broken, line, cause) in [
            ("(S\n  (N a)\n  (V b)", 2, "never closed"),
            ("(S\n  (N a))\n  (V b))", 4, "closes nothing"),
            ("(S\n  (VBD like(d)))", 3, "(d) has no child"),
            ("(S (N a)\n  ( (V b)))", 3, "no label"),
            ("Some words", 2, "outside a tree"),
            ("<s> (S (N a)) </s>", 2, "outside a tree"),
            (" (S (N a)", 2, "never closed"),
        ] {
            let read = read_text(Format::Brackets, format!("(S (N x))\n{broken}\n(S (N y))\n(S (N z))"));
            assert_eq!(read.iter().map(Result::is_ok).collect::<Vec<_>>(), [true, false, true, true], "{broken}");
            let fault = read[1].as_ref().unwrap_err();
            assert!(fault.line == line && fault.cause.contains(cause), "{broken}: {fault}");
        }
    }
}
