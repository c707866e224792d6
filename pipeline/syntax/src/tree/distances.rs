//! Path lengths between a sentence's positions.

use std::ops::Add;

/// Each node's parent, and the node of each position.
pub(super) type Nodes = (Vec<usize>, Vec<usize>);

/// Where d(i, j), with j < i, stands in a matrix stored below its diagonal, row by row.
pub fn triangle_index(i: usize, j: usize) -> usize {
    i * (i - 1) / 2 + j
}

/// The sums of `edge`, which gives the length of the one above a node, on the paths between `positions`. Those are nodes
/// of a tree. Node 0 is its root, and every other node comes after its parent. `far` is beyond any sum.
fn lengths<T: Copy + Default + Add<Output = T> + PartialOrd, Stored>(
    (parents, positions): &Nodes,
    (edge, far): (impl Fn(usize) -> T, T),
    stored: impl Fn(T) -> Option<Stored>,
) -> Option<Vec<Stored>> {
    let mut distances = Vec::with_capacity(triangle_index(positions.len(), 0));
    let mut to_node = vec![far; parents.len()];
    for (i, &position) in positions.iter().enumerate() {
        to_node.fill(far);
        let (mut ancestor, mut length) = (position, T::default());
        to_node[position] = length;
        while ancestor > 0 {
            (ancestor, length) = (parents[ancestor], length + edge(ancestor));
            to_node[ancestor] = length;
        }
        // The path to any node but an ancestor arrives through that node's parent.
        for node in 1..parents.len() {
            let through_parent = to_node[parents[node]] + edge(node);
            to_node[node] = if through_parent < to_node[node] { through_parent } else { to_node[node] };
        }
        for &earlier in &positions[..i] {
            distances.push(stored(to_node[earlier])?);
        }
    }
    Some(distances)
}

/// `None` if the tree is so deep that a distance outgrows 16 bits.
pub(super) fn in_edges(nodes: &Nodes) -> Option<Vec<u16>> {
    lengths(nodes, (|_| 1, usize::MAX), |edges| u16::try_from(edges).ok())
}

/// `weights` has that of the edge above each node, and none is negative.
pub(super) fn weighted(nodes: &Nodes, weights: &[f64]) -> Vec<f32> {
    lengths(nodes, (|node| weights[node], f64::INFINITY), |sum| Some(sum as f32)).unwrap_or_default()
}
