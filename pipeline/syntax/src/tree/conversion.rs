//! Dependency trees as phrase structures, in three shapes and with three kinds of label (Kando et al. 2022).

use std::iter::repeat_n;

use super::{DependencyTree, Item, PhraseTree};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Shape {
    Flat,
    Left,
    Right,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Labelling {
    X,
    Pos,
    Dep,
}

impl Shape {
    pub const ALL: [Self; 3] = [Self::Flat, Self::Left, Self::Right];

    pub fn name(self) -> &'static str {
        ["flat", "left", "right"][self as usize]
    }
}

impl Labelling {
    pub const ALL: [Self; 3] = [Self::X, Self::Pos, Self::Dep];

    pub fn name(self) -> &'static str {
        ["x", "pos", "dep"][self as usize]
    }

    /// The label for a word with this tag or relation.
    pub(crate) fn named(self, name: &str) -> String {
        match self {
            Self::X => "X".to_owned(),
            Self::Pos => format!("{name}P"),
            Self::Dep => name.to_owned(),
        }
    }

    fn of(self, tree: &DependencyTree, word: usize) -> String {
        self.named(if self == Self::Pos { &tree.tags[word] } else { &tree.relations[word] })
    }
}

/// What is left to write, each with its word's index.
#[derive(Clone, Copy)]
enum Part {
    Subtree(usize),
    Open(usize),
    Word(usize),
    Close,
}

/// `tree` must be projective, or its words would change places.
pub(super) fn convert(tree: &DependencyTree, shape: Shape, labelling: Labelling, leaf_phrases: bool) -> PhraseTree {
    let dependents = tree.dependents();
    let mut waiting: Vec<Part> = dependents[0].iter().map(|&root| Part::Subtree(root)).collect();
    let mut items = Vec::new();
    while let Some(part) = waiting.pop() {
        match part {
            Part::Open(word) => items.push(Item::Open(labelling.of(tree, word))),
            Part::Word(word) => items.push(Item::Word(tree.words[word].clone())),
            Part::Close => items.push(Item::Close),
            Part::Subtree(head) => {
                let own = &dependents[head + 1];
                let is_wrapped_leaf = own.is_empty() && (leaf_phrases || tree.words.len() == 1);
                let shape = if is_wrapped_leaf || !own.is_empty() && shape == Shape::Flat { None } else { Some(shape) };
                waiting.extend(parts(head, own, shape).into_iter().rev());
            }
        }
    }
    PhraseTree(items)
}

/// A head with its dependents: in one phrase without `nesting`, and else in one for each dependent.
fn parts(head: usize, dependents: &[usize], nesting: Option<Shape>) -> Vec<Part> {
    let (left, right) = dependents.split_at(dependents.partition_point(|&word| word < head));
    let (open, close, subtree) = (Part::Open(head), Part::Close, |&word: &usize| Part::Subtree(word));
    let preterminal = [open, Part::Word(head), close];
    let Some(shape) = nesting else {
        let children = left.iter().map(subtree).chain(preterminal).chain(right.iter().map(subtree));
        return [open].into_iter().chain(children).chain([close]).collect();
    };
    let around_left = |inner: Vec<Part>| -> Vec<Part> {
        left.iter().flat_map(|word| [open, subtree(word)]).chain(inner).chain(repeat_n(close, left.len())).collect()
    };
    let around_right = |inner: Vec<Part>| -> Vec<Part> {
        repeat_n(open, right.len()).chain(inner).chain(right.iter().flat_map(|word| [subtree(word), close])).collect()
    };
    match shape {
        Shape::Right => around_right(around_left(preterminal.into())),
        _ => around_left(around_right(preterminal.into())),
    }
}

#[cfg(test)]
mod tests {
    use super::{Labelling::*, Shape::*, *};

    fn tree(words: &[(&str, &str, usize, &str)]) -> DependencyTree {
        DependencyTree {
            words: words.iter().map(|word| word.0.into()).collect(),
            tags: words.iter().map(|word| word.1.into()).collect(),
            heads: words.iter().map(|word| word.2).collect(),
            relations: words.iter().map(|word| word.3.into()).collect(),
        }
    }

    #[test]
    fn worked_examples() {
        let chased = tree(&[
            ("The", "D", 2, "det"),
            ("dog", "N", 3, "nsubj"),
            ("chased", "V", 0, "root"),
            ("cats", "N", 3, "obj"),
        ]);
        let star = tree(&[("a", "", 3, ""), ("b", "", 3, ""), ("h", "", 0, ""), ("c", "", 3, ""), ("d", "", 3, "")]);
        let alone = tree(&[("Hi", "INTJ", 0, "root")]);
        for (tree, shape, labelling, leaf_phrases, expected) in [
            (&chased, Flat, Dep, false, "(root (nsubj (det The) (nsubj dog)) (root chased) (obj cats))"),
            (&chased, Left, Dep, false, "(root (nsubj (det The) (nsubj dog)) (root (root chased) (obj cats)))"),
            (&chased, Right, Dep, false, "(root (root (nsubj (det The) (nsubj dog)) (root chased)) (obj cats))"),
            (&chased, Flat, Pos, true, "(VP (NP (DP (DP The)) (NP dog)) (VP chased) (NP (NP cats)))"),
            (&star, Left, X, false, "(X (X a) (X (X b) (X (X (X h) (X c)) (X d))))"),
            (&star, Right, X, false, "(X (X (X (X a) (X (X b) (X h))) (X c)) (X d))"),
            (&alone, Right, Pos, false, "(INTJP (INTJP Hi))"),
            (&alone, Flat, Pos, true, "(INTJP (INTJP Hi))"),
        ] {
            assert_eq!(convert(tree, shape, labelling, leaf_phrases).to_string(), expected);
        }
    }
}
