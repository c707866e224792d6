//! From a chunk to its rows, on any thread.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use anyhow::{Context, Result};
use espalier_corpus::{
    dataset::{Row, Settings},
    tokenize::Encoder,
    tree::actions::{Labels, SearchLimits},
};

use super::{
    chunks::Chunk,
    skips::{self, Skip},
};

/// The rows' actions count in the chunk's own labels.
#[derive(Default)]
pub struct Converted {
    pub rows: Vec<Row>,
    /// Of each row's words.
    pub fingerprints: Vec<u64>,
    pub labels: Labels,
    pub skips: Vec<Skip>,
    pub shapes: Shapes,
}

/// Stands for a value where keeping millions of them would take too much memory.
pub fn fingerprint(value: &impl std::hash::Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(value)
}

pub fn convert(chunk: Chunk, settings: &Settings, encoder: &mut Encoder) -> Result<Converted> {
    let mut converted = Converted::default();
    for block in chunk {
        let sentence = match block.parse() {
            Ok(sentence) => sentence,
            Err(fault) => {
                converted.skips.push(Skip::Invalid(fault));
                continue;
            }
        };
        let row = match skips::kept(sentence.tree, settings) {
            Ok(tree) => {
                let tokens = encoder.encode(&tree.words());
                let tokens = tokens.with_context(|| format!("{}:{}", block.source.path.display(), sentence.line))?;
                Row::new(tree, tokens, &mut converted.labels).ok_or("over 65,535 tokens or levels")
            }
            Err(reason) => Err(reason),
        };
        match row {
            Ok(row) => {
                converted.shapes.add(&row);
                converted.fingerprints.push(fingerprint(&row.words));
                converted.rows.push(Row { sentence_id: sentence.id, document_id: sentence.document_id, ..row });
            }
            Err(reason) => converted.skips.push(Skip::Unsuited { source: block.source, line: sentence.line, reason }),
        }
    }
    Ok(converted)
}

/// What the manifest says about the training trees.
#[derive(Default)]
pub struct Shapes {
    pub distance_histogram: Vec<u64>,
    pub search_limits: Option<SearchLimits>,
}

impl Shapes {
    fn count_up_to(&mut self, length: usize) {
        self.distance_histogram.resize(self.distance_histogram.len().max(length), 0);
    }

    fn add(&mut self, row: &Row) {
        self.count_up_to(row.distances.iter().copied().max().map_or(0, |longest| usize::from(longest) + 1));
        row.distances.iter().for_each(|&distance| self.distance_histogram[usize::from(distance)] += 1);
        if !row.actions.is_empty() {
            self.search_limits.get_or_insert_default().reach(&row.actions);
        }
    }

    pub fn merge(&mut self, other: Self) {
        self.count_up_to(other.distance_histogram.len());
        self.distance_histogram.iter_mut().zip(other.distance_histogram).for_each(|(sum, count)| *sum += count);
        other.search_limits.into_iter().for_each(|limits| self.search_limits.get_or_insert_default().widen(limits));
    }
}
