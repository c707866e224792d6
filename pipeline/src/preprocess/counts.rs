//! What is counted of rows, chunk by chunk.

use espalier_formats::dataset::Row;
use espalier_syntax::tree::actions::SearchLimits;

use super::part::fingerprint;
use crate::faults::is_blanked;

#[derive(Default)]
pub struct Counts {
    /// One for each sentence, of its words.
    pub fingerprints: Vec<u64>,
    pub words: usize,
    pub tokens: usize,
    pub distance_histogram: Vec<u64>,
    pub search_limits: Option<SearchLimits>,
    /// Sentences whose every word is `_`, and those of them that have several.
    pub blanked: usize,
    pub long_blanked: usize,
    /// The id of the first sentence with a bare word that may have been meant to start a comment.
    pub first_commented: Option<String>,
    pub also_in_train: usize,
    /// The length and the id of the longest of those.
    pub longest_in_train: (usize, String),
}

impl Counts {
    /// `trained_on` are sorted fingerprints.
    pub fn of(rows: &[Row], trained_on: &[u64]) -> Self {
        let mut counts = Self::default();
        for row in rows {
            let (words, print) = (row.words.len(), fingerprint(&row.words));
            counts.fingerprints.push(print);
            counts.words += words;
            counts.tokens += row.tokens.predicted();
            counts.count_up_to(row.distances.iter().copied().max().map_or(0, |longest| usize::from(longest) + 1));
            row.distances.iter().for_each(|&distance| counts.distance_histogram[usize::from(distance)] += 1);
            if !row.actions.is_empty() {
                counts.search_limits.get_or_insert_default().reach(&row.actions);
            }
            if is_blanked(&row.words) {
                counts.blanked += 1;
                counts.long_blanked += usize::from(words > 1);
            }
            let is_mark = |(tag, word): (&String, &String)| tag.is_empty() && word.starts_with([';', '#', '%']);
            if counts.first_commented.is_none() && row.tags.iter().zip(&row.words).any(is_mark) {
                counts.first_commented = Some(row.sentence_id.clone());
            }
            if trained_on.binary_search(&print).is_ok() {
                counts.also_in_train += 1;
                counts.longest_in_train = counts.longest_in_train.max((words, row.sentence_id.clone()));
            }
        }
        counts
    }

    fn count_up_to(&mut self, length: usize) {
        self.distance_histogram.resize(self.distance_histogram.len().max(length), 0);
    }

    pub fn add(&mut self, other: Self) {
        self.fingerprints.extend(other.fingerprints);
        self.words += other.words;
        self.tokens += other.tokens;
        self.count_up_to(other.distance_histogram.len());
        self.distance_histogram.iter_mut().zip(other.distance_histogram).for_each(|(sum, count)| *sum += count);
        other.search_limits.into_iter().for_each(|limits| self.search_limits.get_or_insert_default().widen(limits));
        self.blanked += other.blanked;
        self.long_blanked += other.long_blanked;
        self.first_commented = self.first_commented.take().or(other.first_commented);
        self.also_in_train += other.also_in_train;
        self.longest_in_train = std::mem::take(&mut self.longest_in_train).max(other.longest_in_train);
    }
}
