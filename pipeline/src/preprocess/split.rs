//! Writing a treebank's splits: chunks become rows in parallel, and are counted and appended in order.

use std::{
    collections::BTreeMap,
    path::Path,
    sync::{Arc, Mutex, PoisonError},
};

use anyhow::{Context, Result, ensure};
use espalier_corpus::{
    dataset::{EncodedGroup, Row, Settings, Split, SplitSummary, SplitWriter},
    hash::WordsHash,
    tokenize::{Encoder, Tokenizer},
    tree::actions::{Labels, SearchLimits},
    treebank::{Source, Treebank},
};
use rayon::prelude::*;

use super::{
    chunks::{self, Chunk},
    skips::{self, Skip, SkipLog},
};
use crate::conversion_flags::warn_of_heavy_loss;

/// What the manifest says about the rows.
#[derive(Default)]
pub struct Built {
    pub splits: BTreeMap<Split, SplitSummary>,
    pub labels: Labels,
    pub train_labels: usize,
    pub distance_histogram: Vec<u64>,
    pub search_limits: Option<SearchLimits>,
    /// Whether any word is other than `_`.
    has_words: bool,
}

/// A chunk's rows, whose actions count in the chunk's own labels.
#[derive(Default)]
struct Converted {
    rows: Vec<Row>,
    labels: Labels,
    skips: Vec<Skip>,
}

pub struct Builder<'a> {
    folder: &'a Path,
    settings: &'a Settings,
    /// One for each thread, so that its cache outlives a chunk.
    encoders: Vec<Mutex<Encoder<'a>>>,
    skips: SkipLog,
    built: Built,
}

impl<'a> Builder<'a> {
    pub fn new(folder: &'a Path, settings: &'a Settings, tokenizer: &'a Tokenizer) -> Result<Self> {
        let encoders = (0..rayon::current_num_threads()).map(|_| Mutex::new(Encoder::new(tokenizer))).collect();
        Ok(Self { folder, settings, encoders, skips: SkipLog::create(folder)?, built: Built::default() })
    }

    pub fn build(mut self, treebank: &Treebank) -> Result<Built> {
        for (&split, sources) in &treebank.splits {
            self.write_split(split, sources)?;
        }
        self.skips.finish(self.settings.skip_invalid)?;
        let summaries = || self.built.splits.values();
        warn_of_heavy_loss(
            |reason| summaries().filter_map(|summary| summary.skipped.get(reason)).sum(),
            summaries().map(|summary| summary.sentences).sum(),
        );
        for (split, summary) in &self.built.splits {
            let skipped: String =
                summary.skipped.iter().map(|(reason, count)| format!(" ({count} skipped: {reason})")).collect();
            let file = treebank.splits[split][0].path.display();
            ensure!(summary.sentences > 0, "the {split} split has no sentence{skipped}. Check {file}.");
        }
        ensure!(
            self.built.has_words,
            "every word of {} is `_`: it is distributed without its text. Restore the words as its README says.",
            treebank.name
        );
        let (structure, labels) = (self.settings.structure, &self.built.labels.names);
        ensure!(
            !structure.is_converted() || !labels.iter().all(|label| ["_", "_P"].contains(&label.as_str())),
            "the column that {structure} takes its labels from is `_` throughout {}. Choose other labels, such as -x.",
            treebank.name
        );
        Ok(self.built)
    }

    fn write_split(&mut self, split: Split, sources: &[Arc<Source>]) -> Result<()> {
        let mut writer = SplitWriter::new(&self.folder.join(split.name()));
        let (mut summary, mut words_hash) = (SplitSummary::default(), WordsHash::default());
        chunks::for_each_wave(sources, split.name(), |wave| {
            let converted: Vec<_> = wave.into_par_iter().map(|chunk| self.convert(chunk)).collect();
            let mut groups = Vec::new();
            for chunk in converted {
                let Converted { mut rows, labels, skips } = chunk?;
                for skip in &skips {
                    *summary.skipped.entry(self.skips.record(skip)?.to_owned()).or_default() += 1;
                }
                let indices: Vec<i32> = labels.names.iter().map(|name| self.built.labels.index(name)).collect();
                for row in &mut rows {
                    row.actions
                        .iter_mut()
                        .filter(|action| **action >= 0)
                        .for_each(|open| *open = indices[*open as usize]);
                    summary.sentences += 1;
                    summary.words += row.words.len();
                    summary.tokens += row.tokens.predicted();
                    words_hash.add(&row.words);
                    if split == Split::Train {
                        self.built.learn_from(row);
                    }
                }
                groups.extend(Some(rows).filter(|rows| !rows.is_empty()));
            }
            let encoded: Vec<_> = groups.into_par_iter().map(|rows| EncodedGroup::new(&rows)).collect();
            encoded.into_iter().try_for_each(|group| writer.append(group?))
        })?;
        writer.close_part()?;
        summary.words_hash = words_hash.finish();
        self.built.splits.insert(split, summary);
        Ok(())
    }

    fn convert(&self, chunk: Chunk) -> Result<Converted> {
        let encoder = &self.encoders[rayon::current_thread_index().unwrap_or(0)];
        let mut encoder = encoder.lock().unwrap_or_else(PoisonError::into_inner);
        let mut converted = Converted::default();
        for block in chunk {
            let sentences = block.parse().unwrap_or_else(|fault| {
                converted.skips.push(Skip::Invalid(fault));
                Vec::new()
            });
            for sentence in sentences {
                let unsuited = |reason| Skip::Unsuited { source: block.source.clone(), line: sentence.line, reason };
                let tree = match skips::kept(sentence.tree, self.settings) {
                    Ok(tree) => tree,
                    Err(reason) => {
                        converted.skips.push(unsuited(reason));
                        continue;
                    }
                };
                let tokens = encoder
                    .encode(&tree.words())
                    .with_context(|| format!("{}:{}", block.source.path.display(), sentence.line))?;
                match Row::new(tree, tokens, &mut converted.labels) {
                    Some(row) => {
                        converted.rows.push(Row { sentence_id: sentence.id, document_id: sentence.document_id, ..row })
                    }
                    None => converted.skips.push(unsuited("over 65,535 tokens or levels")),
                }
            }
        }
        Ok(converted)
    }
}

impl Built {
    fn learn_from(&mut self, row: &Row) {
        for distance in row.distances.iter().map(|&distance| usize::from(distance)) {
            if distance >= self.distance_histogram.len() {
                self.distance_histogram.resize(distance + 1, 0);
            }
            self.distance_histogram[distance] += 1;
        }
        if !row.actions.is_empty() {
            self.search_limits.get_or_insert_default().reach(&row.actions);
        }
        self.train_labels = self.labels.names.len();
        self.has_words |= row.words.iter().any(|word| word != "_");
    }
}
