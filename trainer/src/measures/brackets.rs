//! Labelled brackets, counted as EVALB does with its COLLINS.prm.

use std::collections::HashMap;

use espalier_syntax::tree::{
    Structure,
    actions::{CLOSE, WORD},
};

const DELETED_TAGS: [&str; 5] = [",", ":", "``", "''", "."];
const WRAPPERS: [&str; 3] = ["TOP", "ROOT", "S1"];

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Counts {
    pub matched: usize,
    pub gold: usize,
    pub found: usize,
}

/// A dataset's actions, with the labels that they index.
pub type Labelled<'a> = (&'a [i32], &'a [String]);

/// How often each label spans each stretch.
pub type Brackets<'a> = HashMap<(&'a str, usize, usize), usize>;

/// `places` has a number for each boundary of the words, and the same on both sides of punctuation. Preterminals give no
/// action, and so no bracket.
pub fn brackets<'a>((tree, labels): Labelled<'a>, places: &[usize], structure: Structure) -> Brackets<'a> {
    // In a conversion ROOT is no wrapper, but some parsers' name for the root's relation.
    let wrappers = if structure.is_converted() { &[][..] } else { &WRAPPERS };
    let (mut brackets, mut open, mut words) = (HashMap::new(), Vec::new(), 0);
    for &step in tree {
        match step {
            WORD => words += 1,
            CLOSE => {
                let counts = |&(label, start): &(&str, usize)| start < places[words] && !wrappers.contains(&label);
                if let Some((label, start)) = open.pop().filter(counts) {
                    *brackets
                        .entry((if label == "PRT" { "ADVP" } else { label }, start, places[words]))
                        .or_default() += 1;
                }
            }
            label => open.push((labels[label as usize].as_str(), places[words])),
        }
    }
    brackets
}

pub fn is_deleted(tag: &str) -> bool {
    DELETED_TAGS.contains(&tag)
}

impl Counts {
    pub fn of(gold: &Brackets, found: &Brackets) -> Self {
        let matched = gold.iter().map(|(bracket, count)| found.get(bracket).map_or(0, |found| *found.min(count))).sum();
        Self { matched, gold: gold.values().sum(), found: found.values().sum() }
    }

    /// In percent.
    pub fn f1(self) -> f64 {
        200.0 * self.matched as f64 / (self.gold + self.found).max(1) as f64
    }
}

/// `tags` are the treebank's.
fn places((gold, _): Labelled, tags: &[String]) -> Vec<usize> {
    let mut places = vec![0];
    for word in 0..gold.iter().filter(|&&step| step == WORD).count() {
        places.push(places[word] + usize::from(!tags.get(word).is_some_and(|tag| is_deleted(tag))));
    }
    places
}

/// `tags` are the treebank's, for both trees.
pub fn compare(gold: Labelled, found: Labelled, tags: &[String], structure: Structure) -> Counts {
    let places = places(gold, tags);
    let [gold, found] = [gold, found].map(|tree| brackets(tree, &places, structure));
    Counts::of(&gold, &found)
}

/// For trees of one label. Each span counts once, and not at all if any tree has it: one word, or the whole sentence.
pub fn compare_spans(gold: Labelled, found: Labelled, tags: &[String]) -> Counts {
    let places = places(gold, tags);
    let [gold, found] = [gold, found].map(|tree| {
        let spans = brackets(tree, &places, Structure::Binary).into_keys();
        let telling = spans.filter(|(_, start, end)| (2..places[places.len() - 1]).contains(&(end - start)));
        telling.map(|span| (span, 1)).collect()
    });
    Counts::of(&gold, &found)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn worked_examples() {
        let labels = ["S", "NP", "VP", "PRT", "ADVP", "TOP"].map(str::to_owned);
        let tags = ["N", "V", "RP", "."].map(str::to_owned);
        let tree = |text: &str| -> Vec<i32> {
            let step = |token| {
                labels
                    .iter()
                    .position(|label| label == token)
                    .map_or(if token == ")" { CLOSE } else { WORD }, |at| at as i32)
            };
            text.split(' ').map(step).collect()
        };
        let gold = tree("S NP we ) VP give PRT up ) ) . )");
        for (found, matched, count) in [
            ("TOP S NP we ) VP give ADVP up ) . ) ) )", 4, 4),
            ("S NP NP we ) ) VP give up ) NP . ) )", 3, 4),
            ("S VP we ) VP give ) up . )", 1, 3),
        ] {
            let counts = compare((&gold, &labels), (&tree(found), &labels), &tags, Structure::Constituency);
            assert_eq!(counts, Counts { matched, gold: 4, found: count }, "{found}");
        }
        let [left, right] = ["S S S we give ) up ) . )", "S we S S give up ) . ) )"].map(tree);
        let spans = |found: &[i32]| compare_spans((&right, &labels), (found, &labels), &tags);
        assert_eq!([spans(&left), spans(&right)], [0, 1].map(|matched| Counts { matched, gold: 1, found: 1 }));
        let rooted = (&tree("TOP we give up . )")[..], &labels[..]);
        assert_eq!(compare(rooted, rooted, &tags, "flat-dep".parse().unwrap()).matched, 1);
    }
}
