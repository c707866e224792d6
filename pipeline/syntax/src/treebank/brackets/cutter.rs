//! Where one tree ends and the next starts. Brackets decide that, and where one is missing or spare, the layout does.

use std::{collections::VecDeque, sync::Arc};

use anyhow::{Result, anyhow, bail, ensure};

use super::tokens;
use crate::{
    tree::WRAPPERS,
    treebank::{
        Block, Fault, Source,
        lines::{BYTE_ORDER_MARK, Lines, MAX_BYTES},
    },
};

/// After so many trees with no line of their own at the margin, such a line is taken to start a tree.
const TREES_THAT_SHOW_THE_LAYOUT: usize = 8;
/// How far a spare `)` is looked for in the deeper lines after a whole tree.
const BYTES_AFTER_A_TREE: usize = 1 << 16;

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
    line.bytes().map(depth_step).sum()
}

fn depth_step(byte: u8) -> isize {
    isize::from(byte == b'(') - isize::from(byte == b')')
}

fn opens_at_margin(line: &str, margin: usize) -> bool {
    indent(line) <= margin && line.trim_start().starts_with('(')
}

fn opens_a_wrapper(text: &str) -> bool {
    let mut tokens = tokens(text);
    tokens.next() == Some("(") && tokens.next().is_some_and(|label| label == "(" || WRAPPERS.contains(&label))
}

pub struct Cutter {
    source: Arc<Source>,
    lines: Lines,
    /// Lines that were read past the end of a block.
    returned: VecDeque<(usize, String)>,
    /// Trees that shared their lines with the last one.
    ready: VecDeque<Block>,
    open_comment: Option<usize>,
    /// `None` once a whole tree has gone on at its margin.
    indented_trees: Option<usize>,
}

impl Cutter {
    pub(in crate::treebank) fn new(source: Arc<Source>, lines: Lines) -> Self {
        Self {
            source,
            lines,
            returned: VecDeque::new(),
            ready: VecDeque::new(),
            open_comment: None,
            indented_trees: Some(0),
        }
    }

    pub fn next_block(&mut self) -> Result<Option<Block>> {
        if self.ready.is_empty() {
            let block = self.next_lines()?;
            if let Some(line) = self.open_comment {
                bail!("{}:{line}: the comment that starts here never ends. Add its `*/`.", self.source.path.display());
            }
            separate(block, &mut self.ready);
        }
        Ok(self.ready.pop_front())
    }

    /// They end where they are balanced. But deeper lines stay with them, as do lines with no wrapper after a tree that
    /// has one, so that a tree with one `)` too many is one fault and not a tree and its fragments.
    fn next_lines(&mut self) -> Result<Block> {
        let (mut block, mut depth, mut margin) = (Block::new(&self.source), 0, 0);
        // `unindented` is set by the first line that goes on at the margin: whether it follows a bare label, and so starts no tree.
        let (mut unindented, mut has_a_phrase) = (None, false);
        while block.bytes() < MAX_BYTES {
            let returned = self.returned.pop_front();
            let next = match &returned {
                Some((number, line)) => Some((*number, line.as_str())),
                None => self.lines.next_line()?,
            };
            let Some((number, mut line)) = next else { break };
            if block.text.is_empty() {
                line = after_comments(line, number, &mut self.open_comment);
                let (before, joined) = line.rsplit_once(BYTE_ORDER_MARK).unwrap_or((line, ""));
                if before.trim().is_empty() || is_comment(before.trim()) {
                    if before.trim().is_empty() && !joined.is_empty() || joined.trim_start().starts_with(['(', '/']) {
                        self.returned.push_front((number, joined.to_owned()));
                    }
                    continue;
                }
                margin = indent(line);
            } else if depth <= 0 && !line.trim_start().starts_with(')') {
                let text = line.trim();
                let lacks_its_wrapper = || text.starts_with('(') && text != "(" && opens_a_wrapper(&block.text);
                let is_apart = text.is_empty()
                    || text.starts_with(BYTE_ORDER_MARK)
                    || (is_comment(text) || text.starts_with("/*")) && depth_change(text) >= 0;
                if is_apart
                    || opens_a_wrapper(text)
                    || indent(line) <= margin && !lacks_its_wrapper()
                    || block.bytes() > BYTES_AFTER_A_TREE
                {
                    self.returned.push_front((number, line.to_owned()));
                    break;
                }
            } else if opens_at_margin(line, margin) {
                let is_habit = self.indented_trees >= Some(TREES_THAT_SHOW_THE_LAYOUT)
                    && unindented.is_none()
                    && depth_change(line) >= 0
                    && !opens_a_wrapper(&block.text);
                if has_a_phrase && (opens_a_wrapper(line) || is_habit) {
                    self.returned.push_front((number, line.to_owned()));
                    return Ok(block);
                }
                unindented.get_or_insert_with(|| {
                    block.text.rsplit('(').next().is_some_and(|node| !node.contains(')') && tokens(node).count() < 2)
                });
            }
            // A file with no last newline was joined to one with a byte-order mark.
            if let Some((end, start)) =
                line.split_once(BYTE_ORDER_MARK).filter(|(end, _)| end.contains(')') && depth + depth_change(end) == 0)
            {
                block.push(number, end);
                self.returned.push_front((number, start.to_owned()));
                return Ok(block);
            }
            depth += depth_change(line);
            has_a_phrase = has_a_phrase || line.contains(')');
            block.push(number, line);
        }
        if depth < 0 && self.indented_trees.is_none() && !opens_a_wrapper(&block.text) {
            block.parse().map_err(unskippable)?;
        } else if depth > 0 || block.bytes() >= MAX_BYTES {
            let is_unindented = unindented.is_some_and(|surely| surely || self.indented_trees.is_none());
            self.return_later_trees(&mut block, margin, is_unindented)?;
            unindented = None;
        }
        self.indented_trees = self.indented_trees.filter(|_| unindented.is_none()).map(|trees| trees + 1);
        Ok(block)
    }

    /// A tree that never closes has swallowed those after it. They are read again.
    fn return_later_trees(&mut self, block: &mut Block, margin: usize, is_unindented: bool) -> Result<()> {
        let (path, line) = (self.source.path.display(), block.first_line);
        let later = (line..).zip(block.text.lines()).skip(1).skip_while(|(_, line)| !opens_at_margin(line, margin));
        let later: Vec<_> = later.filter(|_| !is_unindented).collect();
        let length = later.first().map_or(block.bytes(), |(_, line)| block.offset_of(line));
        ensure!(
            length < MAX_BYTES,
            "{path}:{line}: the tree that starts here is over {} MB long. Check that it is closed.",
            MAX_BYTES >> 20
        );
        ensure!(!is_unindented, unskippable(block.fault(block.text.trim_start(), super::NEVER_CLOSED)));
        later.into_iter().rev().for_each(|(number, line)| self.returned.push_front((number, line.to_owned())));
        block.text.truncate(length);
        Ok(())
    }
}

fn unskippable(fault: Fault) -> anyhow::Error {
    anyhow!("{fault}\nIt cannot be skipped, since without indentation nothing shows where its tree starts and ends.")
}

/// Gives each tree a block of its own, unless a spare `)` makes their ends doubtful.
fn separate(mut block: Block, blocks: &mut VecDeque<Block>) {
    let (mut depth, mut starts) = (0, Vec::new());
    for (at, byte) in block.text.bytes().enumerate() {
        depth += depth_step(byte);
        if depth < 0 {
            return blocks.push_back(block);
        } else if depth == 0 && byte == b')' {
            let rest = block.text[at + 1..].trim_start();
            starts.extend(rest.starts_with('(').then(|| block.offset_of(rest)));
        }
    }
    if starts.is_empty() {
        return blocks.extend(Some(block).filter(|block| !block.text.is_empty()));
    }
    let mut start = 0;
    for end in starts.into_iter().chain([block.bytes()]) {
        let text = &block.text[start..end];
        blocks.push_back(Block { first_line: block.first_line, text: text.to_owned(), ..Block::new(&block.source) });
        (start, block.first_line) = (end, block.first_line + text.matches('\n').count());
    }
}
