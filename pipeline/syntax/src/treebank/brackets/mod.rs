//! Bracketed trees, on one line or many.

mod cutter;

use super::{Block, Fault, Sentence};
use crate::tree::{Item, PhraseTree, Tree, clean};
pub(super) use cutter::Cutter;

const NEVER_CLOSED: &str =
    "the tree that starts here is never closed. Add the missing `)`, or indent the lines that go on with it.";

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

fn outside_a_tree(block: &Block) -> &'static str {
    if block.text.starts_with(|c: char| c.is_ascii_digit()) && block.text.matches('\t').count() >= 6 {
        "this is CoNLL-U, not brackets. Give the file the extension .conllu."
    } else {
        "text outside a tree. Check that this kind of file holds brackets, or start a comment's line with #."
    }
}

/// Whether the word starts its line as a comment would, with more after it than closing brackets. A lone `;`, `#` or
/// `%` is too common a word for that.
fn may_be_a_comment(block: &Block, word: &str) -> bool {
    [";;", "/*", "//"].iter().any(|start| word.starts_with(start)) && {
        let (before, rest) = block.text.split_at(block.offset_of(word));
        let in_the_line = |c: char| c.is_whitespace() && c != '\n';
        before.trim_end_matches(in_the_line).ends_with('\n')
            && !rest[word.len()..].trim_start_matches(in_the_line).starts_with([')', '\n'])
    }
}

pub(super) fn parse(block: &Block) -> Result<Sentence, Fault> {
    let (mut items, mut depth, mut previous, mut unlabelled) =
        (Vec::with_capacity(block.bytes() / 4), 0, ["", ""], None);
    for token in tokens(&block.text) {
        match (token, items.last_mut()) {
            ("(", _) => {
                if previous[1] == "(" && items.len() > depth {
                    unlabelled = unlabelled.or(Some(previous[1]));
                }
                depth += 1;
                items.push(Item::Open(String::new()));
            }
            (")", _) if depth == 0 => {
                return Err(block.fault(token, "a `)` closes nothing. Remove it, or add the missing `(`."));
            }
            (")", Some(Item::Open(label))) if !label.is_empty() => {
                let cause = format!(
                    "the node ({label}) has no child. If it is a word, take its brackets away, as in (NN {label}). \
                     If they are part of a word, write them as -LRB- and -RRB-."
                );
                return Err(block.fault(previous[0], cause));
            }
            (")", _) => {
                unlabelled = unlabelled.or((previous[1] == "(").then_some(previous[1]));
                depth -= 1;
                items.push(Item::Close);
            }
            _ if depth == 0 => return Err(block.fault(token, outside_a_tree(block))),
            (_, Some(Item::Open(label))) if previous[1] == "(" => label.push_str(token),
            _ if may_be_a_comment(block, token) => {
                let cause = "a comment inside a tree. Move it out or, if this is a word, to the line before.";
                return Err(block.fault(token, cause));
            }
            _ => items.push(Item::Word(token.to_owned())),
        }
        previous = [previous[1], token];
    }
    let start = block.text.trim_start();
    if depth > 0 {
        return Err(block.fault(start, NEVER_CLOSED));
    }
    // A failed parse has unlabelled nodes and no word. Wrappers may be unlabelled, but then they go.
    let tree = clean(PhraseTree(items));
    let is_unlabelled = |item: &Item| matches!(item, Item::Open(label) if label.is_empty());
    if let Some(place) = tree.as_ref().and_then(|tree| unlabelled.or(tree.0.iter().any(is_unlabelled).then_some(start)))
    {
        return Err(block
            .fault(place, "a phrase inside the tree has no label. Add it, or the `)` that the tree before it lacks."));
    }
    Ok(block.sentence(None, block.first_line, tree.map(Tree::Phrase)))
}

#[cfg(test)]
pub(crate) mod tests {
    use super::{
        super::{Format, read_bytes, read_text},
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
            "(\nS\n(N a)\n(\nV b)) (S\n(N c))",
            "\u{feff}(S (N a) (V b))\u{feff}*x* joined (here) *x*\r\n(S (N c))",
            "(S (N a) (V b))\n# end\u{feff}(S (N c))",
            "(S (N a) (V b))\n/* end */\u{feff}/* start */\n \u{feff}(S (N c))\n\x1a",
            "( (S\n  (N a) (V b)))\n  # note\n(S (N c))",
            "(S (N a) (V b))\n  (S (N c))",
            "(S (N a) (V b))\n  \u{feff}(S (N c))",
            "<doc>\n/* one */ (S (N a) (V b))\n /* two\n */ /**/ (S (N c))\n</doc>",
            "*x* Copyright (C) 1995 *x*\n/* a (note\n*/\n( (S\n\u{a0} (N a)\n\n  (V b)\n)\n)\n;; two\n(S\n(N c))",
        ] {
            let read: Vec<_> = read_text(Format::Brackets, text).into_iter().map(|s| s.unwrap().tree).collect();
            assert_eq!(read, ["(S (N a) (V b))", "(S (N c))"].map(|text| Tree::Phrase(tree(text))), "{text}");
        }
    }

    #[test]
    fn a_missing_bracket_and_a_later_spare_one_do_not_make_one_tree() {
        for (whole, before) in [("(ROOT (S (N a)))\n", 0), ("( (S\n  (N a)))\n", 1), ("(S (N a))\n", 20)] {
            let [missing, spare] = [whole.replace(")\n", "\n"), whole.replace(")\n", "))\n")];
            let read = read_text(Format::Brackets, [&whole.repeat(before), &missing, whole, &spare, whole].concat());
            assert_eq!(
                read[before..].iter().map(Result::is_ok).collect::<Vec<_>>(),
                [false, true, false, true],
                "{whole}"
            );
        }
    }

    #[test]
    fn what_cannot_be_skipped_without_reading_its_parts_as_trees_is_refused() {
        for (text, line, cause) in [
            ("(S\n(NP (N a))\n(V b)\n(S\n(N c))".to_owned(), 1, "without indentation"),
            ("(S\n(NP (N a)))\n(VP (V b))\n(. .))".to_owned(), 4, "without indentation"),
            (format!("(S\n{})", " (NP (N a))\n".repeat(400_000)), 1, "over 4 MB"),
            (format!("(S\n{})", "(NP (N a))\n".repeat(400_000)), 1, "over 4 MB"),
        ] {
            let error = read_bytes(Format::Brackets, text.as_bytes()).unwrap_err().to_string();
            assert!(error.starts_with(&format!("file:{line}: ")) && error.contains(cause), "{error}");
        }
    }

    #[test]
    fn a_wrapped_tree_may_go_on_at_the_margin_after_many_that_do_not() {
        let whole = "(ROOT (S (NP (N a)) (: ;) (V b)))\n";
        let read = read_text(Format::Brackets, whole.repeat(20) + "(ROOT (S (NP (N a))\n(:\n;)\n(V b)))\n" + whole);
        assert_eq!(read.into_iter().map(|s| s.unwrap().tree).collect::<Vec<_>>(), vec![Tree::Phrase(tree(whole)); 22]);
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
            ("(S (NP (N a)))\n   (VP (V b))\n   (. .))", 4, "closes nothing"),
            ("(ROOT (S (NP (N a))))\n(VP (V b))\n(. .)))\n", 4, "closes nothing"),
            ("S\n  (NP (N a))\n  (VP (V b)))", 2, "outside a tree"),
            ("(S\n  ;; checked\n  (N a))", 3, "a comment inside"),
            ("(S (N a)\n  /* (ADVP (R not)) */\n  (V b))", 3, "a comment inside"),
            ("(S\n  (VBD like(d)))", 3, "(d) has no child"),
            ("(NP (NN (Kucing)))", 2, "take its brackets away, as in (NN Kucing)"),
            ("(S (N a)\n  ( (V b)))", 3, "no label"),
            ("(((N a) (V b)) (V c))", 2, "no label"),
            ("(S (N a) (-LRB- ()))", 2, "no label"),
            ("Some words", 2, "outside a tree"),
            ("<s> (S (N a)) </s>", 2, "outside a tree"),
            (" (S (N a)", 2, "never closed"),
            ("(S (N a) (V cut", 2, "never closed"),
            ("1\ta\t_\t_\t_\t_\t0\t_\t_\t_", 2, "this is CoNLL-U"),
        ] {
            let read = read_text(Format::Brackets, format!("(S (N x))\n{broken}\n(S (N y))\n(S (N z))"));
            assert_eq!(read.iter().map(Result::is_ok).collect::<Vec<_>>(), [true, false, true, true], "{broken}");
            let fault = read[1].as_ref().unwrap_err();
            assert!(fault.line == line && fault.cause.contains(cause), "{broken}: {fault}");
        }
    }
}
