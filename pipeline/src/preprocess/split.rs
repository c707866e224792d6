//! Writing a treebank's splits: chunks become row groups in parallel, and are counted and appended in order.

use std::{
    collections::BTreeMap,
    path::Path,
    sync::{Mutex, MutexGuard, PoisonError},
};

use anyhow::Result;
use espalier_formats::{
    dataset::{EncodedGroup, Settings, Split, SplitSummary, SplitWriter},
    tokenize::{Encoder, Tokenizer},
};
use espalier_io::hash::WordsHash;
use espalier_syntax::tree::actions::Labels;

use super::{
    chunks::{self, Chunk},
    counts::Counts,
    part::Part,
    rows::{Additions, Rows},
    skips::{Skip, SkipLog},
};
use crate::faults::Faults;

/// What is known of the rows once they are written.
pub struct Built {
    pub splits: BTreeMap<Split, (SplitSummary, Counts)>,
    pub labels: Labels,
    pub train_labels: usize,
    pub faults: Faults,
}

enum Group {
    Encoded(Option<EncodedGroup>),
    /// Labels are numbered as they first appear, so a chunk with a new one is encoded in its turn.
    WithNewLabels(Rows),
}

struct Mapped {
    group: Group,
    skips: Vec<Skip>,
    counts: Counts,
    spelled: String,
}

struct Builder<'a> {
    settings: &'a Settings,
    additions: &'a Additions,
    /// One for each thread, so that its cache outlives a chunk.
    encoders: Vec<Mutex<Encoder<'a>>>,
    labels: Mutex<Labels>,
    trained_on: Vec<u64>,
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

pub fn build(
    folder: &Path,
    parts: &BTreeMap<Split, Part>,
    settings: &Settings,
    additions: &Additions,
    tokenizer: &Tokenizer,
) -> Result<Built> {
    let encoders = (0..rayon::current_num_threads()).map(|_| Mutex::new(Encoder::new(tokenizer))).collect();
    let mut builder = Builder { settings, additions, encoders, labels: Mutex::default(), trained_on: Vec::new() };
    let (mut splits, mut skips, mut train_labels) = (BTreeMap::new(), SkipLog::create(folder)?, 0);
    for (&split, part) in parts {
        let (summary, mut counts) = builder.write(folder, split, part, &mut skips)?;
        if split == Split::Train {
            builder.trained_on = std::mem::take(&mut counts.fingerprints);
            builder.trained_on.sort_unstable();
            train_labels = locked(&builder.labels).names.len();
        }
        splits.insert(split, (summary, counts));
    }
    let labels = std::mem::take(&mut *locked(&builder.labels));
    Ok(Built { splits, labels, train_labels, faults: skips.finish()? })
}

impl Builder<'_> {
    fn map(&self, chunk: Chunk) -> Result<Mapped> {
        let encoder = &self.encoders[rayon::current_thread_index().unwrap_or(0)];
        let (rows, skips) = Rows::of(chunk, self.settings, self.additions, &mut locked(encoder))?;
        let (counts, mut spelled) = (Counts::of(&rows.rows, &self.trained_on), String::new());
        rows.rows.iter().for_each(|row| WordsHash::spell(&row.words, &mut spelled));
        let known: Option<Vec<i32>> = rows.labels.names.iter().map(|name| locked(&self.labels).get(name)).collect();
        let group = match known {
            Some(indices) => Group::Encoded(rows.encoded(&indices)?),
            None => Group::WithNewLabels(rows),
        };
        Ok(Mapped { group, skips, counts, spelled })
    }

    fn write(&self, folder: &Path, split: Split, part: &Part, log: &mut SkipLog) -> Result<(SplitSummary, Counts)> {
        let mut writer = SplitWriter::new(&folder.join(split.name()));
        let (mut all, mut skipped, mut words_hash) = (Counts::default(), BTreeMap::new(), WordsHash::default());
        let consume = |Mapped { group, skips, counts, spelled }| {
            for skip in &skips {
                *skipped.entry(log.record(skip)?.to_owned()).or_default() += 1;
            }
            all.add(counts);
            words_hash.add_spelled(&spelled);
            let group = match group {
                Group::Encoded(group) => group,
                Group::WithNewLabels(rows) => {
                    let indices: Vec<i32> =
                        rows.labels.names.iter().map(|name| locked(&self.labels).index(name)).collect();
                    rows.encoded(&indices)?
                }
            };
            group.map_or(Ok(()), |group| writer.append(group))
        };
        chunks::map_in_order(part, split.name(), |chunk| self.map(chunk), consume)?;
        writer.close_part()?;
        let summary = SplitSummary {
            sentences: all.fingerprints.len(),
            words: all.words,
            tokens: all.tokens,
            skipped,
            words_hash: words_hash.finish(),
            also_in_train: (split != Split::Train).then_some(all.also_in_train),
        };
        Ok((summary, all))
    }
}
