//! The attention that planting asks for.

use anyhow::{Context, Result};
use espalier_corpus::{
    dataset::Row,
    run::{Distances, Planting, Rows},
    tree::triangle_index,
};
use rand::distr::{Distribution, weighted::WeightedIndex};

use crate::data::{Counts, Purpose, Totals, random_stream};

#[derive(Clone)]
pub struct Teacher {
    pub planting: Planting,
    source: Source,
}

#[derive(Clone)]
enum Source {
    Tree,
    Sequential,
    /// A frozen model, whose attention comes only with the pass.
    Frozen,
    Random {
        histogram: WeightedIndex<u64>,
        seed: u64,
    },
}

impl Teacher {
    /// `histogram` counts the training set's distances.
    pub fn new(planting: &Planting, histogram: &[u64], seed: u64) -> Result<Self> {
        let source = match planting.distances {
            Distances::Tree => Source::Tree,
            Distances::Sequential => Source::Sequential,
            Distances::Random => Source::Random {
                histogram: WeightedIndex::new(histogram).context("the manifest has no distances to draw from")?,
                seed,
            },
        };
        Ok(Self { planting: planting.clone(), source })
    }

    /// The controls replace the trees only in training.
    pub fn of_trees(planting: &Planting) -> Self {
        Self { planting: Planting { distances: Distances::Tree, ..planting.clone() }, source: Source::Tree }
    }

    pub fn frozen(planting: &Planting) -> Self {
        Self { planting: planting.clone(), source: Source::Frozen }
    }

    pub fn is_frozen(&self) -> bool {
        matches!(self.source, Source::Frozen)
    }

    /// Plain text has no distances to teach.
    pub fn teaches(&self, row: &Row) -> bool {
        self.is_frozen() || !row.distances.is_empty()
    }

    /// Of the sentences that it teaches.
    pub fn counts(&self, totals: &Totals) -> Counts {
        if self.is_frozen() { totals.all } else { totals.with_trees }
    }

    /// Each row's share in the batch's mean.
    pub fn row_weight(&self, words: usize, totals: &Totals) -> f64 {
        let totals = self.counts(totals);
        1.0 / match self.planting.rows {
            Rows::All => totals.words + totals.sentences,
            Rows::Words => (words - 1) * totals.sentences_of_several_words,
        } as f64
    }

    fn distances(&self, row: &Row) -> Vec<u16> {
        match &self.source {
            Source::Tree | Source::Frozen => row.distances.clone(),
            Source::Sequential => (1..=row.tokens.word_count() as u16 + 1).flat_map(|i| (1..=i).rev()).collect(),
            // Like its tree, a sentence's random distances are the same in every epoch.
            Source::Random { histogram, seed } => {
                let sentence = row
                    .tokens
                    .ids
                    .iter()
                    .fold(0u64, |sum, &id| sum.wrapping_mul(0x100_0000_01b3).wrapping_add(id.into()));
                let random = random_stream(*seed, Purpose::RandomDistances, [sentence, 0]);
                histogram.sample_iter(random).take(row.distances.len()).map(|distance| distance as u16).collect()
            }
        }
    }

    /// The logarithms of each counted row's probabilities, row after row. A frozen model has zeros in their place.
    pub fn log_probabilities(&self, row: &Row) -> Vec<f64> {
        let (distances, rows) = (self.distances(row), self.planting.rows.counted(row.tokens.word_count()));
        if self.is_frozen() {
            return vec![0.0; triangle_index(rows.count() + 1, 0)];
        }
        let mut cells = Vec::with_capacity(distances.len());
        for i in rows.clone() {
            let to_next = &distances[triangle_index(i + 1, *rows.start())..=triangle_index(i + 1, i)];
            // Measured from the nearest position, since exp(-d) underflows on long sentences.
            let nearest = to_next.iter().copied().min().unwrap_or(0);
            let logits = to_next.iter().map(|distance| -f64::from(distance - nearest) / self.planting.temperature);
            let normalizer = logits.clone().map(f64::exp).sum::<f64>().ln();
            cells.extend(logits.map(|logit| logit - normalizer));
        }
        cells
    }
}
