use serde::{Deserialize, Serialize};

use super::distances;

/// `heads` count words from 1, and the root word's head is 0.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct DependencyTree {
    pub words: Vec<String>,
    pub tags: Vec<String>,
    pub relations: Vec<String>,
    pub heads: Vec<usize>,
}

/// Why heads form no tree, and the index of the word at fault.
#[derive(Debug, PartialEq)]
pub struct HeadError {
    pub word: usize,
    pub cause: String,
}

impl DependencyTree {
    pub fn check(&self) -> Result<(), HeadError> {
        let (heads, fail) = (&self.heads, |word, cause| Err(HeadError { word, cause }));
        if let Some(word) = heads.iter().position(|&head| head > heads.len()) {
            let cause = format!("HEAD {} is not among the sentence's {} words. Correct it.", heads[word], heads.len());
            return fail(word, cause);
        }
        let mut roots = (0..heads.len()).filter(|&word| heads[word] == 0);
        match (roots.next(), roots.next()) {
            (None, _) => return fail(0, "the sentence has no root. Give one word HEAD 0.".to_owned()),
            (Some(first), Some(second)) => {
                return fail(second, format!("a second root, after word {}. Give only one word HEAD 0.", first + 1));
            }
            _ => {}
        }
        let mut reached = vec![false; heads.len()];
        self.top_down().into_iter().for_each(|(word, _)| reached[word] = true);
        let Some(cut_off) = reached.iter().position(|reached| !reached) else { return Ok(()) };
        // As many steps as there are words are sure to end inside the cycle.
        let word = (0..heads.len()).fold(cut_off, |word, _| heads[word] - 1);
        fail(
            word,
            format!("the heads form a cycle through word {}. Correct a HEAD so that all lead to the root.", word + 1),
        )
    }

    /// For each value of HEAD, the indices of the words that have it.
    pub(super) fn dependents(&self) -> Vec<Vec<usize>> {
        let mut dependents = vec![Vec::new(); self.heads.len() + 1];
        for (word, &head) in self.heads.iter().enumerate() {
            dependents[head].push(word);
        }
        dependents
    }

    /// Each word's index and depth, in pre-order from the root.
    pub fn top_down(&self) -> Vec<(usize, usize)> {
        let dependents = self.dependents();
        let mut waiting: Vec<_> = dependents[0].iter().rev().map(|&root| (root, 0)).collect();
        let mut order = Vec::with_capacity(self.heads.len());
        while let Some((word, depth)) = waiting.pop() {
            order.push((word, depth));
            waiting.extend(dependents[word + 1].iter().rev().map(|&dependent| (dependent, depth + 1)));
        }
        order
    }

    /// The start and the end hang off the root word.
    fn nodes(&self) -> distances::Nodes {
        let length = self.heads.len();
        let (mut parents, mut nodes) = (vec![0; length + 2], vec![0; length + 2]);
        for (node, (word, _)) in self.top_down().into_iter().enumerate() {
            nodes[word + 1] = node;
            parents[node] = nodes[self.heads[word]];
        }
        (nodes[0], nodes[length + 1]) = (length, length + 1);
        (parents, nodes)
    }

    /// Over the start, the words and the end.
    pub fn distances(&self) -> Option<Vec<u16>> {
        distances::in_edges(&self.nodes())
    }

    /// Likewise, where an arc is as long as its relation's weight. The root's is that of the start and the end.
    pub fn weighted_distances(&self, weight: impl Fn(&str) -> f64) -> Vec<f32> {
        let mut weights = Vec::from_iter(self.top_down().into_iter().map(|(word, _)| weight(&self.relations[word])));
        weights.extend([weights[0]; 2]);
        distances::weighted(&self.nodes(), &weights)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn tree(heads: &[usize]) -> DependencyTree {
        DependencyTree { heads: heads.to_vec(), ..Default::default() }
    }

    #[test]
    fn distances_of_a_worked_example() {
        // The dog chased cats
        let rows: [&[u16]; 5] = [&[3], &[2, 1], &[1, 2, 1], &[2, 3, 2, 1], &[2, 3, 2, 1, 2]];
        assert_eq!(tree(&[2, 3, 0, 3]).distances().unwrap(), rows.concat());
    }

    #[test]
    fn weighted_distances_of_a_worked_example() {
        let relations = ["det", "nsubj", "root", "obj"].map(str::to_owned).into();
        let weight =
            |relation: &str| [("det", 0.5), ("root", 3.0)].iter().find(|it| it.0 == relation).map_or(1.0, |it| it.1);
        let rows: [&[f32]; 5] =
            [&[4.5], &[4.0, 0.5], &[3.0, 1.5, 1.0], &[4.0, 2.5, 2.0, 1.0], &[6.0, 4.5, 4.0, 3.0, 4.0]];
        assert_eq!(DependencyTree { relations, ..tree(&[2, 3, 0, 3]) }.weighted_distances(weight), rows.concat());
    }

    #[test]
    fn broken_heads_name_the_word_and_the_cause() {
        for (heads, word, cause) in [
            (&[0, 3][..], 1, "HEAD 3 is not among"),
            (&[2, 1], 0, "no root"),
            (&[0, 1, 0], 2, "second root"),
            (&[0, 3, 3], 2, "cycle through word 3"),
        ] {
            let error = tree(heads).check().unwrap_err();
            assert!(error.word == word && error.cause.contains(cause), "{heads:?}: {error:?}");
        }
    }
}
