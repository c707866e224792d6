//! From a treebank's annotation to the tree that models see.

use super::{Item, PhraseTree};

const DROPPED: [&str; 3] = ["-NONE-", "ID", "CODE"];
pub const WRAPPERS: [&str; 4] = ["", "ROOT", "TOP", "S1"];
const PRETERMINAL_ITEMS: usize = 3;
const ESCAPES: [(&str, &str); 8] = [
    ("-LRB-", "("),
    ("-RRB-", ")"),
    ("-LSB-", "["),
    ("-RSB-", "]"),
    ("-LCB-", "{"),
    ("-RCB-", "}"),
    ("\\/", "/"),
    ("\\*", "*"),
];

/// The tree without empty elements, function tags, escapes and wrappers. `None` if no word is left.
pub fn clean(raw: PhraseTree) -> Option<PhraseTree> {
    let mut items = pruned(raw.0);
    let label = |item: &Item| if let Item::Open(label) = item { Some(label.clone()) } else { None };
    let is_wrapper = |item: &&Item| matches!(item, Item::Open(label) if WRAPPERS.contains(&label.as_str()));
    let wrappers = items.iter().take_while(is_wrapper).count().min(spanning_phrases(&items).saturating_sub(1));
    items.truncate(items.len() - wrappers);
    items.drain(..wrappers);
    let top = Item::Open(label(items.first()?).filter(|label| !label.is_empty()).unwrap_or("ROOT".to_owned()));
    if items.len() > PRETERMINAL_ITEMS {
        items[0] = top;
    } else {
        items.insert(0, top);
        items.push(Item::Close);
    }
    Some(PhraseTree(items))
}

fn depths(items: &[Item]) -> impl Iterator<Item = isize> {
    items.iter().scan(0, |depth, item| {
        *depth += match item {
            Item::Open(_) => 1,
            Item::Word(_) => 0,
            Item::Close => -1,
        };
        Some(*depth)
    })
}

/// How many phrases hold all the words: the top one, its only child, and so on.
fn spanning_phrases(items: &[Item]) -> usize {
    let closing = items.iter().rev().take_while(|item| **item == Item::Close).count();
    let inside =
        depths(&items[..items.len() - closing]).zip(items).skip_while(|(_, item)| matches!(item, Item::Open(_)));
    let nodes = inside.map(|(depth, _)| depth).min().unwrap_or(0) as usize;
    let ends_in_a_preterminal = items.len() == 2 * nodes + 1;
    nodes - usize::from(ends_in_a_preterminal)
}

fn pruned(raw: Vec<Item>) -> Vec<Item> {
    let is_corpus_search = raw
        .iter()
        .zip(depths(&raw))
        .any(|(item, depth)| depth == 2 && matches!(item, Item::Open(label) if label == "ID"));
    let (mut items, mut open) = (Vec::with_capacity(raw.len()), Vec::new());
    for item in raw {
        let parent = match open.last().map(|&at| &items[at]) {
            Some(Item::Open(label)) => label.as_str(),
            _ => "",
        };
        match item {
            Item::Open(mut label) => {
                label.truncate(category_length(&label));
                open.push(items.len());
                items.push(Item::Open(label));
            }
            Item::Word(word) => {
                let is_empty = word.starts_with('*') || word == "0" && !parent.starts_with("NUM");
                if !(is_corpus_search && is_empty) {
                    items.push(Item::Word(unescaped(word)));
                }
            }
            Item::Close => match open.pop() {
                Some(at) if at + 1 == items.len() || DROPPED.contains(&parent) => items.truncate(at),
                _ => items.push(Item::Close),
            },
        }
    }
    items
}

/// The length of a label without its function tags and indices.
fn category_length(label: &str) -> usize {
    let cut = label.bytes().skip(1).position(|byte| b"-=;#".contains(&byte));
    cut.filter(|_| !label.starts_with('-')).map_or(label.len(), |at| at + 1)
}

pub fn unescaped(word: String) -> String {
    if !word.contains(['-', '\\']) {
        return word;
    }
    let (mut plain, mut rest) = (String::new(), word.as_str());
    while let Some(next) = rest.chars().next() {
        let unchanged = &rest[..next.len_utf8()];
        let (from, to) = ESCAPES.into_iter().find(|(from, _)| rest.starts_with(from)).unwrap_or((unchanged, unchanged));
        plain.push_str(to);
        rest = &rest[from.len()..];
    }
    plain
}

#[cfg(test)]
mod tests {
    use crate::treebank::brackets::tests::tree;

    #[test]
    fn cleaning_follows_the_method() {
        for (raw, cleaned) in [
            ("( (S (NP-SBJ-1 (-NONE- *T*)) (VP=2 (VB Go)) (. .)))", "(S (VP (VB Go)) (. .))"),
            ("(S1 (NP#1003 (# #) (-LRB- -LRB-) (N;x a)))", "(NP (# #) (-LRB- -LRB-) (N a))"),
            (r"(TOP (ROOT (X (CD 1\/2) (SYM \) (N a-LSB-b-RSB-\*))))", r"(X (CD 1/2) (SYM \) (N a[b]*))"),
            ("( (S (N a)) (. .))", "(ROOT (S (N a)) (. .))"),
            ("(ROOT (NN Hi))", "(ROOT (NN Hi))"),
            ("(TOP (S1 a b))", "(S1 a b)"),
            ("((((TOP (NN Hi)))))", "(TOP (NN Hi))"),
            ("(ROOT (TOP (N a)) (N b))", "(ROOT (TOP (N a)) (N b))"),
            ("(NN Hi)", "(NN (NN Hi))"),
            ("( (IP (NP *pro*) (C 0) (NUM 0) (CODE x)) (ID s1))", "(IP (NUM 0))"),
            ("(S (SYM *) (CD 0))", "(S (SYM *) (CD 0))"),
        ] {
            assert_eq!(tree(raw).to_string(), cleaned);
        }
    }
}
