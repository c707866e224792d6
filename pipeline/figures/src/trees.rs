//! Dependency arcs and phrase structures.

use espalier_syntax::tree::{DependencyTree, Item, PhraseTree, Tree};

use super::svg::{Picture, Svg, text_width};

const INK: &str = "#555";
const BOLD: f64 = 1.15;
const GAP: f64 = 10.0;

pub fn tree(tree: &Tree) -> Picture {
    match tree {
        Tree::Dependency(tree) => arcs(tree),
        Tree::Phrase(tree) => phrases(tree),
        Tree::Words(_) => Picture::default(),
    }
}

/// The middle of each word's column, and the width of them all. A column also has room for the word's label.
fn columns<'a>(labelled: impl Iterator<Item = (&'a str, &'a str)>) -> (Vec<f64>, f64) {
    let mut right = GAP;
    let middle = |(word, label)| {
        let width = (BOLD * text_width(word)).max(text_width(label)).max(2.0 * GAP) + GAP;
        right += width;
        right - width / 2.0
    };
    (labelled.map(middle).collect(), right + GAP)
}

fn arcs(tree: &DependencyTree) -> Picture {
    const LEVEL: f64 = 19.0;
    let (xs, width) = columns(tree.words.iter().zip(&tree.relations).map(|(word, relation)| (&**word, &**relation)));
    let mut spans: Vec<(usize, usize)> =
        (0..).zip(&tree.heads).filter_map(|(word, head)| Some((word, head.checked_sub(1)?))).collect();
    spans.sort_by_key(|(word, head)| word.abs_diff(*head));
    // Shorter arcs go first, and each lies one level above all that share a gap between words with it.
    let mut gaps = vec![0.0; xs.len()];
    let mut level = |&(word, head): &(usize, usize)| {
        let covered = &mut gaps[word.min(head)..word.max(head)];
        let level = 1.0 + covered.iter().copied().fold(0.0, f64::max);
        covered.fill(level);
        level
    };
    let levels: Vec<f64> = spans.iter().map(&mut level).collect();
    let (mut svg, base) = (Svg::default(), LEVEL * (levels.iter().copied().fold(0.0, f64::max) + 1.0) + GAP);
    for ((word, head), level) in spans.into_iter().zip(levels) {
        let (from, to, y) = (xs[head] + 5f64.copysign(xs[word] - xs[head]), xs[word], base - LEVEL * level);
        svg.line(&[(from, base), (from, y), (to, y), (to, base)], "thin", INK);
        svg.text(((from + to) / 2.0, y - 6.0), "middle label", &tree.relations[word]);
    }
    for (word, &x) in xs.iter().enumerate() {
        if tree.heads[word] == 0 {
            svg.line(&[(x, 14.0), (x, base)], "thin", INK);
            svg.text((x, 7.0), "middle label", &tree.relations[word]);
        }
        svg.line(&[(x - 3.0, base - 5.0), (x, base), (x + 3.0, base - 5.0)], "thin", INK);
        svg.text((x, base + 10.0), "middle word", &tree.words[word]);
    }
    svg.finish((width, base + 20.0), "Dependency tree")
}

fn phrases(tree: &PhraseTree) -> Picture {
    const LEVEL: f64 = 27.0;
    struct Node<'a> {
        text: &'a str,
        x: f64,
        height: f64,
        children: Vec<usize>,
    }
    let (xs, width) = columns(tree.tagged_words());
    let (mut xs, mut nodes, mut open) = (xs.into_iter(), Vec::<Node>::new(), Vec::<Node>::new());
    for item in &tree.0 {
        let node = |text, x| Node { text, x, height: 0.0, children: Vec::new() };
        let finished = match item {
            Item::Open(label) => {
                open.push(node(label, 0.0));
                continue;
            }
            Item::Word(word) => Some(node(word, xs.next().unwrap_or(0.0))),
            Item::Close => open.pop(),
        };
        if let (Some(child), Some(parent)) = (&finished, open.last_mut()) {
            parent.x = (parent.children.first().map_or(child.x, |&first| nodes[first].x) + child.x) / 2.0;
            parent.height = parent.height.max(child.height + 1.0);
            parent.children.push(nodes.len());
        }
        nodes.extend(finished);
    }
    let (mut svg, base) = (Svg::default(), 8.0 + LEVEL * nodes.last().map_or(0.0, |root| root.height));
    let y = |node: &Node| base - LEVEL * node.height;
    for node in &nodes {
        // Square branches cannot cross, however far below its parent a child lies.
        for child in node.children.iter().map(|&child| &nodes[child]) {
            let fork = y(node) + LEVEL / 2.0;
            svg.line(
                &[(node.x, y(node) + 7.0), (node.x, fork), (child.x, fork), (child.x, y(child) - 7.0)],
                "thin",
                INK,
            );
        }
        svg.text((node.x, y(node)), if node.children.is_empty() { "middle word" } else { "middle label" }, node.text);
    }
    svg.finish((width, base + 10.0), "Phrase structure")
}
