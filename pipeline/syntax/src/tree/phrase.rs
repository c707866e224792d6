use std::fmt;

use serde::{Deserialize, Serialize};

use super::distances;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Item {
    Open(String),
    Word(String),
    Close,
}

/// A bracketed tree, as the balanced sequence in which it is written.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PhraseTree(pub Vec<Item>);

impl PhraseTree {
    /// The word of the preterminal that opens at `at`, if one does.
    pub fn preterminal_at(&self, at: usize) -> Option<(&str, &str)> {
        match self.0.get(at..at + 3)? {
            [Item::Open(tag), Item::Word(word), Item::Close] => Some((word, tag)),
            _ => None,
        }
    }

    /// Each word with its preterminal's label, which is empty for a bare word.
    pub fn tagged_words(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().enumerate().filter_map(|(at, item)| match item {
            Item::Word(word) => Some(self.preterminal_at(at - 1).unwrap_or((word, ""))),
            _ => None,
        })
    }

    /// For each item that opens a node, the number of its children.
    fn child_counts(&self) -> Vec<usize> {
        let (mut counts, mut open) = (vec![0; self.0.len()], Vec::new());
        for (at, item) in self.0.iter().enumerate() {
            if *item == Item::Close {
                open.pop();
                continue;
            }
            if let Some(&parent) = open.last() {
                counts[parent] += 1;
            }
            if let Item::Open(_) = item {
                open.push(at);
            }
        }
        counts
    }

    /// Right-factored: `(A b c d)` becomes `(A b (A' c d))`.
    pub fn binarized(&self) -> Self {
        struct Phrase<'a> {
            label: &'a str,
            children: usize,
            seen: usize,
        }
        let (mut items, mut open) = (Vec::with_capacity(2 * self.0.len()), Vec::<Phrase>::new());
        for (item, children) in self.0.iter().zip(self.child_counts()) {
            if *item == Item::Close {
                let added = open.pop().map_or(0, |phrase| phrase.children.saturating_sub(2));
                items.extend(std::iter::repeat_n(Item::Close, added));
            } else if let Some(parent) = open.last_mut() {
                parent.seen += 1;
                if 1 < parent.seen && parent.seen < parent.children {
                    items.push(Item::Open(format!("{}'", parent.label)));
                }
            }
            if let Item::Open(label) = item {
                open.push(Phrase { label, children, seen: 0 });
            }
            items.push(item.clone());
        }
        Self(items)
    }

    /// A new top node holds the start, the tree and the end.
    fn nodes(&self) -> distances::Nodes {
        let (mut parents, mut positions, mut current) = (vec![0, 0, 0], vec![1], 0);
        for item in &self.0 {
            match item {
                Item::Open(_) => {
                    parents.push(current);
                    current = parents.len() - 1;
                }
                Item::Word(_) => {
                    positions.push(parents.len());
                    parents.push(current);
                }
                Item::Close => current = parents[current],
            }
        }
        positions.push(2);
        (parents, positions)
    }

    /// Over the start, the words and the end.
    pub fn distances(&self) -> Option<Vec<u16>> {
        distances::in_edges(&self.nodes())
    }

    /// Likewise, where the edge above a node is as long as its label's weight. A word, the start and the end have no label.
    pub fn weighted_distances(&self, weight: impl Fn(&str) -> f64) -> Vec<f32> {
        let labels = self.0.iter().filter_map(|item| match item {
            Item::Open(label) => Some(label.as_str()),
            Item::Word(_) => Some(""),
            Item::Close => None,
        });
        distances::weighted(&self.nodes(), &Vec::from_iter([""; 3].into_iter().chain(labels).map(weight)))
    }
}

/// One line of brackets that reads back as the same tree, but for spaces in words, which become `_`.
impl fmt::Display for PhraseTree {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let escaped = |text: &str| text.replace('(', "-LRB-").replace(')', "-RRB-").replace(char::is_whitespace, "_");
        self.0.iter().enumerate().try_for_each(|(at, item)| match item {
            Item::Open(label) => write!(f, "{}({}", if at > 0 { " " } else { "" }, escaped(label)),
            Item::Word(word) => write!(f, " {}", escaped(word)),
            Item::Close => f.write_str(")"),
        })
    }
}

#[cfg(test)]
mod tests {
    use crate::treebank::brackets::tests::tree;

    #[test]
    fn binarizing_factors_to_the_right_and_keeps_unary_chains() {
        for (flat, binary) in [
            ("(A (B b) (C c))", "(A (B b) (C c))"),
            ("(A b c d)", "(A b (A' c d))"),
            ("(S (A (B b) (C c) (D (E e)) f))", "(S (A (B b) (A' (C c) (A' (D (E e)) f))))"),
        ] {
            assert_eq!(tree(flat).binarized().to_string(), binary);
        }
    }

    #[test]
    fn distances_of_a_worked_example() {
        let rows: [&[u16]; 4] = [&[5], &[5, 4], &[3, 4, 4], &[2, 5, 5, 3]];
        let tree = tree("(S (NP (D the) (N dog)) barks)");
        assert_eq!(tree.distances().unwrap(), rows.concat());
        let rows: [&[f32]; 4] = [&[4.25], &[4.25, 4.0], &[3.0, 3.25, 3.25], &[2.0, 4.25, 4.25, 3.0]];
        assert_eq!(tree.weighted_distances(|label| if label == "NP" { 0.25 } else { 1.0 }), rows.concat());
    }

    #[test]
    fn a_very_deep_tree_overflows_neither_the_stack_nor_a_distance() {
        let deep = tree(&format!("{}w{}", "(A ".repeat(70_000), ")".repeat(70_000)));
        assert_eq!(deep.binarized().distances(), None);
    }
}
