//! Chu, Liu and Edmonds's algorithm, with each cycle contracted in place.

use super::{Scores, best};

/// More than all of a sentence's arcs can gain, so that the best tree pays it only once.
const COST_OF_A_ROOT: f64 = 1e8;

#[derive(Clone, Copy)]
struct Arc {
    score: f64,
    dependent: usize,
    head: usize,
}

/// A cycle among the nodes that are left, each of which leads to its best head.
fn cycle(left: &[usize], heads: &[usize]) -> Option<Vec<usize>> {
    let mut reached_from = vec![0; heads.len()];
    for &start in left {
        let mut node = start;
        while node != 0 && reached_from[node] == 0 {
            (reached_from[node], node) = (start, heads[node]);
        }
        if node != 0 && reached_from[node] == start {
            return Some(
                std::iter::successors(Some(node), |&at| Some(heads[at]).filter(|&next| next != node)).collect(),
            );
        }
    }
    None
}

/// Each word's head in the best tree that has exactly one root.
pub fn best_heads(scores: Scores) -> Vec<usize> {
    let arc = |dependent, head| Arc {
        score: scores.at(dependent, head) - if head == 0 { COST_OF_A_ROOT } else { 0.0 },
        dependent,
        head,
    };
    let nodes = || 0..=scores.words;
    // The best arc into each node from each other one. A cycle becomes its first node.
    let mut arcs = Vec::from_iter(nodes().map(|node| Vec::from_iter(nodes().map(|head| arc(node, head)))));
    let (mut members, mut left) = (Vec::from_iter(nodes().map(|node| vec![node])), Vec::from_iter(1..=scores.words));
    let best_head = |arcs: &[Vec<Arc>], left: &[usize], node: usize| {
        best(left.iter().copied().filter(|&head| head != node).chain([0]), |head| arcs[node][head].score).0
    };
    let mut chosen = Vec::from_iter(nodes().map(|node| best_head(&arcs, &left, node)));
    // Groups of words, each with the arc that enters it unless a later one does.
    let mut entered = Vec::<(Vec<usize>, Arc)>::new();
    while let Some(cycle) = cycle(&left, &chosen) {
        for &node in &cycle {
            let own = arcs[node][chosen[node]];
            arcs[node].iter_mut().for_each(|arc| arc.score -= own.score);
            entered.push((members[node].clone(), own));
        }
        let joined = cycle[0];
        left.retain(|node| !cycle.contains(node));
        for other in left.iter().copied().chain([0]) {
            arcs[joined][other] = arcs[best(cycle.iter().copied(), |node| arcs[node][other].score).0][other];
            arcs[other][joined] = arcs[other][best(cycle.iter().copied(), |node| arcs[other][node].score).0];
            if cycle.contains(&chosen[other]) {
                chosen[other] = joined;
            }
        }
        members[joined] = cycle.iter().flat_map(|&node| members[node].clone()).collect();
        left.push(joined);
        chosen[joined] = best_head(&arcs, &left, joined);
    }
    entered.extend(left.iter().map(|&node| (members[node].clone(), arcs[node][chosen[node]])));
    let mut heads = vec![None; scores.words + 1];
    for (group, arc) in entered.iter().rev() {
        if group.iter().all(|&word| heads[word].is_none()) {
            heads[arc.dependent] = Some(arc.head);
        }
    }
    heads.into_iter().flatten().collect()
}
