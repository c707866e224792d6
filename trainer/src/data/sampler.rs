//! Which sentences each step trains on: a function of the dataset, the seed, the batch size and the step alone.
//!
//! Each epoch shuffles the row groups and deals them into windows. One window at a time is in memory, with its
//! sequences shuffled. A batch has its number of sentences exactly, so its edge may cut a sequence.

use std::{collections::VecDeque, mem, ops::Range};

use anyhow::Result;
use espalier_formats::dataset::{Row, SplitReader};
use rand::seq::SliceRandom;

use super::{
    Batcher, Purpose, Sequence, Totals,
    micro_batches::{fits, length},
    random_stream,
    sequences::sequence_ranges,
};
use crate::torch::distributed::shares::owners;

const GROUPS_IN_A_WINDOW: usize = 64;

/// What one process has of a batch.
#[derive(Default)]
pub struct Share {
    pub sequences: Vec<Sequence>,
    /// These and `skipped` count the whole batch, over all processes.
    pub totals: Totals,
    /// Sentences that the model cannot take.
    pub skipped: usize,
}

impl Share {
    pub fn add(&mut self, other: Self) {
        self.sequences.extend(other.sequences);
        self.totals = self.totals + other.totals;
        self.skipped += other.skipped;
    }
}

/// Rows of one of a window's groups.
type Span = (usize, Range<usize>);

pub struct Sampler {
    reader: SplitReader,
    seed: u64,
    batch_size: usize,
    rank: usize,
    processes: usize,
    /// What is left of the window: its part of each batch, with the epoch and the places in it that this covers.
    ahead: VecDeque<(usize, Range<usize>, Share)>,
}

impl Sampler {
    pub fn new(reader: SplitReader, seed: u64, batch_size: usize) -> Self {
        Self { reader, seed, batch_size, rank: 0, processes: 1, ahead: VecDeque::new() }
    }

    pub fn of_process(self, rank: usize, processes: usize) -> Self {
        Self { rank, processes, ..self }
    }

    /// An epoch's last batch may be short.
    pub fn steps_in_an_epoch(&self) -> usize {
        self.reader.sentences().div_ceil(self.batch_size)
    }

    /// `step` counts from 1. Any step may be asked for, and consecutive ones read each window once.
    pub fn share(&mut self, step: usize, batcher: &impl Batcher) -> Result<Share> {
        let (epoch, batch) = ((step - 1) / self.steps_in_an_epoch(), (step - 1) % self.steps_in_an_epoch());
        let (mut place, mut share) = (batch * self.batch_size, Share::default());
        let end = self.reader.sentences().min(place.saturating_add(self.batch_size));
        while place < end {
            match self.ahead.pop_front() {
                Some((its_epoch, places, part)) if (its_epoch, places.start) == (epoch, place) => {
                    share.add(part);
                    place = places.end;
                }
                _ => self.read_window(epoch, place, batcher)?,
            }
        }
        Ok(share)
    }

    /// The number of the window that has this place of the epoch, its first place, and its row groups.
    fn window_at(&self, epoch: usize, place: usize) -> (usize, usize, Vec<usize>) {
        let sizes = self.reader.group_sizes();
        let mut groups: Vec<usize> = (0..sizes.len()).collect();
        groups.shuffle(&mut random_stream(self.seed, Purpose::GroupOrder, [epoch as u64, 0]));
        // Windows of even size, so that the last is no less mixed than the others.
        let count = groups.len().div_ceil(GROUPS_IN_A_WINDOW);
        let dealt = |window: usize| groups.iter().copied().skip(window).step_by(count);
        let length = |window| dealt(window).map(|group| sizes[group]).sum::<usize>();
        let (mut window, mut start) = (0, 0);
        while start + length(window) <= place {
            start += length(window);
            window += 1;
        }
        (window, start, dealt(window).collect())
    }

    /// Cuts sequences that follow each other from the place `start` at the batches' edges.
    fn by_batch(&self, sequences: Vec<Span>, start: usize) -> Vec<(Range<usize>, Vec<Span>)> {
        let (mut batches, mut place) = (Vec::<(Range<usize>, Vec<Span>)>::new(), start);
        for (group, mut rest) in sequences {
            while !rest.is_empty() {
                let taken = rest.len().min(self.batch_size - place % self.batch_size);
                let span = (group, rest.start..rest.start + taken);
                match batches.last_mut().filter(|_| !place.is_multiple_of(self.batch_size)) {
                    Some((places, spans)) => {
                        places.end += taken;
                        spans.push(span);
                    }
                    None => batches.push((place..place + taken, vec![span])),
                }
                (rest.start, place) = (rest.start + taken, place + taken);
            }
        }
        batches
    }

    /// Fills `ahead`, from `place` on. Several processes share out the rows by their outlines, and each decodes its own.
    fn read_window(&mut self, epoch: usize, place: usize, batcher: &impl Batcher) -> Result<()> {
        self.ahead.clear();
        let ((window, start, groups), columns) = (self.window_at(epoch, place), batcher.columns());
        let read = if self.processes == 1 { SplitReader::read_group } else { SplitReader::read_outlines };
        let mut rows = groups.iter().map(|&group| read(&self.reader, group, columns)).collect::<Result<Vec<_>>>()?;
        let mut sequences = Vec::<Span>::new();
        for (group, rows) in rows.iter().enumerate() {
            sequences.extend(sequence_ranges(rows, batcher.context_tokens()).into_iter().map(|range| (group, range)));
        }
        sequences.shuffle(&mut random_stream(self.seed, Purpose::RowOrder, [epoch as u64, window as u64]));

        let mut parts = Vec::new();
        for (places, spans) in self.by_batch(sequences, start).into_iter().filter(|(places, _)| places.start >= place) {
            let sequence = |(group, range): &Span| &rows[*group][range.clone()];
            let (spans, skipped): (Vec<_>, Vec<_>) = spans.into_iter().partition(|span| fits(sequence(span), batcher));
            let mut totals = Totals::of(&Vec::from_iter(spans.iter().map(sequence)));
            if self.reader.has_distances(columns) {
                totals.with_trees = totals.all;
            }
            let owners =
                owners(&Vec::from_iter(spans.iter().map(|span| length(sequence(span), batcher))), self.processes);
            let own = spans.into_iter().zip(owners).filter_map(|(span, owner)| (owner == self.rank).then_some(span));
            parts.push((places, Vec::from_iter(own), Share { sequences: Vec::new(), totals, skipped: skipped.len() }));
        }
        if self.processes > 1 {
            let mut own = Vec::from_iter(parts.iter().flat_map(|(_, own, _)| own));
            own.sort_by_key(|(group, range)| (group, range.start));
            for spans in own.chunk_by(|a, b| a.0 == b.0) {
                let (group, ranges) = (spans[0].0, Vec::from_iter(spans.iter().map(|(_, range)| range.clone())));
                let whole = self.reader.read_rows(groups[group], columns, &ranges)?;
                ranges.into_iter().flatten().zip(whole).for_each(|(at, row)| rows[group][at] = row);
            }
        }
        let mut take = |(group, range): Span| Vec::<Row>::from_iter(rows[group][range].iter_mut().map(mem::take));
        for (places, own, share) in parts {
            self.ahead.push_back((
                epoch,
                places,
                Share { sequences: own.into_iter().map(&mut take).collect(), ..share },
            ));
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use espalier_formats::{
        dataset::{Columns, EncodedGroup, RowBounds, SplitWriter},
        tokenize::Tokens,
    };
    use espalier_syntax::tree::Structure;

    use super::*;
    use crate::data::Sentences;

    /// 900 sentences in 300 row groups, which takes two parts and five windows. A sentence's token is its number.
    fn write_split(folder: &std::path::Path) {
        let mut writer = SplitWriter::new(folder);
        let row = |id| Row {
            words: vec!["w".into()],
            tokens: Tokens { ids: vec![0, id, 0], starts: vec![0, 1, 2, 3] },
            ..Row::default()
        };
        for group in 0..300 {
            writer.append(EncodedGroup::new(&[0, 1, 2].map(|index| row(3 * group + index))).unwrap()).unwrap();
        }
        writer.close_part().unwrap();
    }

    #[test]
    fn epochs_are_mixed_permutations_that_can_be_entered_at_any_step() {
        let folder = tempfile::tempdir().unwrap();
        write_split(folder.path());
        let bounds =
            RowBounds { vocabulary_size: 900, structure: Structure::None, labels: 0, has_own_distances: false };
        let sampler = |seed| Sampler::new(SplitReader::open(folder.path(), bounds).unwrap(), seed, 64);
        let ids = |sampler: &mut Sampler, step| {
            sampler
                .share(step, &Sentences(Columns::Numbers))
                .unwrap()
                .sequences
                .iter()
                .flatten()
                .map(|row| row.tokens.ids[1])
                .collect::<Vec<_>>()
        };
        let mut unbroken = sampler(7);
        let steps: Vec<_> = (1..=30).map(|step| ids(&mut unbroken, step)).collect();
        for epoch in steps.chunks(15) {
            let mut all = epoch.concat();
            all.sort();
            assert_eq!(all, (0..900).collect::<Vec<_>>());
        }
        assert_ne!(steps[0], steps[15]);
        assert!(steps[0].iter().any(|&id| id < 200) && steps[0].iter().any(|&id| id > 700));
        for step in [29, 4, 15, 16] {
            assert_eq!(ids(&mut sampler(7), step), steps[step - 1]);
        }
        assert_ne!(ids(&mut sampler(8), 1), steps[0]);
    }

    #[test]
    fn processes_share_each_batch_and_decode_only_their_own_rows() {
        let folder = tempfile::tempdir().unwrap();
        write_split(folder.path());
        let epoch = |vocabulary_size, rank, processes| {
            let bounds = RowBounds { vocabulary_size, structure: Structure::None, labels: 0, has_own_distances: false };
            let mut sampler =
                Sampler::new(SplitReader::open(folder.path(), bounds).unwrap(), 7, 64).of_process(rank, processes);
            (1..=15).map(|step| sampler.share(step, &Sentences(Columns::Numbers))).collect::<Result<Vec<_>>>()
        };
        let ids = |share: &Share| Vec::from_iter(share.sequences.iter().flatten().map(|row| row.tokens.ids[1]));
        let shares = [0, 1, 2].map(|rank| epoch(900, rank, 3).unwrap());
        for (step, whole) in epoch(900, 0, 1).unwrap().iter().enumerate() {
            let own = shares.each_ref().map(|steps| ids(&steps[step]));
            let (mut together, mut expected) = (own.concat(), ids(whole));
            together.sort();
            expected.sort();
            assert_eq!(together, expected);
            assert!(own.iter().all(|own| own.len().abs_diff(expected.len() / 3) <= 2));
            assert!(shares.iter().all(|steps| steps[step].totals.predicted_tokens == 2 * expected.len()));
        }
        // In a smaller vocabulary the last sentence is faulty, which only the process that decodes it can know.
        let faults = Vec::from_iter((0..3).filter_map(|rank| epoch(899, rank, 3).err()));
        assert!(matches!(&faults[..], [fault] if format!("{fault:#}").contains("sentence 900 of the split")));
    }
}
