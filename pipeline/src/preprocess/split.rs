//! Writing a treebank's splits: chunks become rows in parallel, and are counted and appended in order.

use std::{
    collections::{BTreeMap, HashMap},
    path::Path,
    sync::{Mutex, PoisonError},
};

use anyhow::Result;
use espalier_corpus::{
    dataset::{EncodedGroup, Row, Settings, Split, SplitSummary, SplitWriter},
    hash::WordsHash,
    tokenize::{Encoder, Tokenizer},
    tree::actions::Labels,
};
use rayon::prelude::*;

use super::{
    chunks::{self, Part},
    rows::{self, Converted, Shapes, fingerprint},
    skips::SkipLog,
};
use crate::faults::{Faults, is_blanked};

/// What is known of the rows once they are written.
#[derive(Default)]
pub struct Built {
    pub splits: BTreeMap<Split, Tally>,
    pub labels: Labels,
    pub train_labels: usize,
    pub shapes: Shapes,
    pub faults: Faults,
    /// The fingerprints of the training sentences, sorted once they are all there.
    trained_on: Vec<u64>,
}

#[derive(Default)]
pub struct Tally {
    pub summary: SplitSummary,
    /// Sentences whose every word is `_`, and those of them that have several.
    pub blanked: usize,
    pub long_blanked: usize,
    /// The length and the id of the longest sentence that training has too.
    pub longest_in_train: (usize, String),
    words_hash: WordsHash,
    documents: Documents,
}

/// Keeps each document's rows adjacent: an id that comes back after another gets `#2`, `#3` and so on.
#[derive(Default)]
struct Documents {
    occurrences: HashMap<u64, u32>,
    current: (String, u32),
}

impl Documents {
    fn make_unique(&mut self, id: &mut String) {
        if *id != self.current.0 {
            let occurrences = self.occurrences.entry(fingerprint(id)).or_default();
            *occurrences += 1;
            self.current = (id.clone(), *occurrences);
        }
        if self.current.1 > 1 {
            *id = format!("{id}#{}", self.current.1);
        }
    }
}

pub fn build(
    folder: &Path,
    parts: &BTreeMap<Split, Part>,
    settings: &Settings,
    tokenizer: &Tokenizer,
) -> Result<Built> {
    // One for each thread, so that its cache outlives a chunk.
    let encoders: Vec<_> = (0..rayon::current_num_threads()).map(|_| Mutex::new(Encoder::new(tokenizer))).collect();
    let convert = |chunk| {
        let encoder = &encoders[rayon::current_thread_index().unwrap_or(0)];
        rows::convert(chunk, settings, &mut encoder.lock().unwrap_or_else(PoisonError::into_inner))
    };
    let (mut built, mut skips) = (Built::default(), SkipLog::create(folder)?);
    for (&split, part) in parts {
        let (mut writer, mut tally) = (SplitWriter::new(&folder.join(split.name())), Tally::default());
        chunks::for_each_wave(part, split.name(), |wave| {
            let mut groups = Vec::new();
            for chunk in wave.into_par_iter().with_max_len(1).map(convert).collect::<Vec<_>>() {
                let chunk = chunk?;
                for skip in &chunk.skips {
                    *tally.summary.skipped.entry(skips.record(skip)?.to_owned()).or_default() += 1;
                }
                groups.extend(Some(built.count(split, chunk, &mut tally)).filter(|rows| !rows.is_empty()));
            }
            let encoded: Vec<_> = groups.into_par_iter().with_max_len(1).map(|rows| EncodedGroup::new(&rows)).collect();
            encoded.into_iter().try_for_each(|group| writer.append(group?))
        })?;
        writer.close_part()?;
        tally.summary.words_hash = std::mem::take(&mut tally.words_hash).finish();
        built.trained_on.sort_unstable();
        built.splits.insert(split, tally);
    }
    Ok(Built { faults: skips.finish()?, ..built })
}

impl Built {
    /// Gives the chunk's rows as they are written.
    fn count(&mut self, split: Split, chunk: Converted, tally: &mut Tally) -> Vec<Row> {
        let Converted { mut rows, fingerprints, labels, shapes, .. } = chunk;
        let indices: Vec<i32> = labels.names.iter().map(|name| self.labels.index(name)).collect();
        for row in &mut rows {
            row.actions.iter_mut().filter(|action| **action >= 0).for_each(|open| *open = indices[*open as usize]);
            tally.documents.make_unique(&mut row.document_id);
            tally.summary.sentences += 1;
            tally.summary.words += row.words.len();
            tally.summary.tokens += row.tokens.predicted();
            tally.words_hash.add(&row.words);
            if is_blanked(&row.words) {
                tally.blanked += 1;
                tally.long_blanked += usize::from(row.words.len() > 1);
            }
        }
        if split == Split::Train {
            self.train_labels = self.labels.names.len();
            self.shapes.merge(shapes);
            self.trained_on.extend(fingerprints);
            return rows;
        }
        let also_in_train = tally.summary.also_in_train.get_or_insert(0);
        for (row, _) in rows.iter().zip(fingerprints).filter(|(_, words)| self.trained_on.binary_search(words).is_ok())
        {
            *also_in_train += 1;
            if row.words.len() > tally.longest_in_train.0 {
                tally.longest_in_train = (row.words.len(), row.sentence_id.clone());
            }
        }
        rows
    }
}
