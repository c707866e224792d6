//! The attention that planting asks for.

use std::{
    borrow::Cow,
    ops::{RangeInclusive, Sub},
};

use anyhow::{Context, Result};
use espalier_formats::{
    dataset::Row,
    run::{Distances, Planting, Rows},
};
use espalier_syntax::tree::triangle_index;
use rand::{
    Rng,
    distr::{Distribution, weighted::WeightedIndex},
    seq::SliceRandom,
};

use crate::data::{Counts, Purpose, Totals, random_stream};

const USUAL_DISTANCES: u16 = 256;

#[derive(Clone)]
pub struct Teacher {
    pub planting: Planting,
    source: Source,
    /// `exp(-d / temperature)` for the usual distances d. Computing them would take a third of the loader's time.
    decays: Vec<f64>,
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

/// Like its tree, a sentence's random distances are the same in every epoch.
fn stream_of(row: &Row, seed: u64) -> impl Rng + use<> {
    let sentence =
        row.tokens.ids.iter().fold(0u64, |sum, &id| sum.wrapping_mul(0x100_0000_01b3).wrapping_add(id.into()));
    random_stream(seed, Purpose::RandomDistances, [sentence, 0])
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
        Ok(Self::of(planting.clone(), source))
    }

    fn of(planting: Planting, source: Source) -> Self {
        let decays = (0..USUAL_DISTANCES).map(|distance| (-f64::from(distance) / planting.temperature).exp()).collect();
        Self { planting, source, decays }
    }

    /// The controls replace the trees only in training.
    pub fn of_trees(planting: &Planting) -> Self {
        Self::of(Planting { distances: Distances::Tree, ..planting.clone() }, Source::Tree)
    }

    pub fn frozen(planting: &Planting) -> Self {
        Self::of(planting.clone(), Source::Frozen)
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

    fn distances<'a>(&self, row: &'a Row) -> Cow<'a, [u16]> {
        match &self.source {
            Source::Tree | Source::Frozen => Cow::Borrowed(&row.distances),
            Source::Sequential => (1..=row.tokens.word_count() as u16 + 1).flat_map(|i| (1..=i).rev()).collect(),
            Source::Random { histogram, seed } => {
                let draws = histogram.sample_iter(stream_of(row, *seed));
                draws.take(row.distances.len()).map(|distance| distance as u16).collect()
            }
        }
    }

    /// Those of the user's, if it takes them. Their control is the same ones in a random order.
    fn own_distances<'a>(&self, row: &'a Row) -> Option<Cow<'a, [f32]>> {
        let mut own = Cow::Borrowed(&row.own_distances[..]);
        match &self.source {
            Source::Random { seed, .. } if !own.is_empty() => own.to_mut().shuffle(&mut stream_of(row, *seed)),
            Source::Tree if !own.is_empty() => {}
            _ => return None,
        }
        Some(own)
    }

    /// Visits each counted row's probabilities, row after row, with their logarithms. A frozen model has ones.
    pub fn for_each_cell(&self, row: &Row, mut visit: impl FnMut(f64, f64)) {
        let rows = self.planting.rows.counted(row.tokens.word_count());
        let computed = |distance: f64| (-distance / self.planting.temperature).exp();
        let usual = |distance: u16| {
            self.decays.get(usize::from(distance)).copied().unwrap_or_else(|| computed(distance.into()))
        };
        match self.own_distances(row) {
            _ if self.is_frozen() => (0..triangle_index(rows.count() + 1, 0)).for_each(|_| visit(1.0, 0.0)),
            Some(own) => self.softmax(&own, rows, |distance| computed(distance.into()), visit),
            None => self.softmax(&self.distances(row), rows, usual, visit),
        }
    }

    fn softmax<D: Copy + PartialOrd + Sub<Output = D> + Into<f64>>(
        &self,
        distances: &[D],
        rows: RangeInclusive<usize>,
        decay: impl Fn(D) -> f64,
        mut visit: impl FnMut(f64, f64),
    ) {
        for i in rows.clone() {
            let to_next = &distances[triangle_index(i + 1, *rows.start())..=triangle_index(i + 1, i)];
            // Measured from the nearest position, since exp(-d) underflows on long sentences.
            let nearest = to_next.iter().fold(to_next[0], |nearest, &own| if own < nearest { own } else { nearest });
            let beyond_nearest = to_next.iter().map(|&distance| distance - nearest);
            let sum: f64 = beyond_nearest.clone().map(&decay).sum();
            let (normalizer, logit) = (sum.ln(), |distance: D| -distance.into() / self.planting.temperature);
            beyond_nearest.for_each(|distance| visit(decay(distance) / sum, logit(distance) - normalizer));
        }
    }

    pub fn log_probabilities(&self, row: &Row) -> Vec<f64> {
        let mut cells = Vec::new();
        self.for_each_cell(row, |_, log_probability| cells.push(log_probability));
        cells
    }
}
