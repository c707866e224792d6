//! Path lengths between a sentence's positions.

/// Where d(i, j), with j < i, stands in a matrix stored below its diagonal, row by row.
pub fn triangle_index(i: usize, j: usize) -> usize {
    i * (i - 1) / 2 + j
}

/// The distances between `positions`, which are nodes of a tree. Node 0 is its root, and every other node comes
/// after its parent. `None` if the tree is so deep that a distance outgrows 16 bits.
pub(super) fn between(parents: &[usize], positions: &[usize]) -> Option<Vec<u16>> {
    const UNKNOWN: usize = usize::MAX;
    let mut distances = Vec::with_capacity(triangle_index(positions.len(), 0));
    let mut to_node = vec![UNKNOWN; parents.len()];
    for (i, &position) in positions.iter().enumerate() {
        to_node.fill(UNKNOWN);
        let ancestors = std::iter::successors(Some(position), |&node| (node > 0).then(|| parents[node]));
        for (steps, ancestor) in ancestors.enumerate() {
            to_node[ancestor] = steps;
        }
        // The path to any node but an ancestor arrives through that node's parent.
        for node in 1..parents.len() {
            to_node[node] = to_node[node].min(to_node[parents[node]] + 1);
        }
        for &earlier in &positions[..i] {
            distances.push(u16::try_from(to_node[earlier]).ok()?);
        }
    }
    Some(distances)
}
