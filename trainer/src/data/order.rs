//! Which sentences each step trains on: a function of the dataset, the seed, the batch size and the step alone.
//!
//! Each epoch shuffles the row groups and deals them into windows. One window at a time is in memory, with its
//! passages shuffled. A batch has its number of sentences exactly, so its edge may cut a passage.

use anyhow::Result;
use espalier_corpus::dataset::{Columns, Row, SplitReader};
use rand::seq::SliceRandom;

use super::{Batcher, Passage, Purpose, passages, random_stream};

const GROUPS_IN_A_WINDOW: usize = 64;

struct Window {
    epoch: usize,
    /// The place of its first row in the epoch.
    start: usize,
    /// Each with whether it goes on from the one before.
    rows: Vec<(bool, Row)>,
}

pub struct Order {
    reader: SplitReader,
    seed: u64,
    batch_size: usize,
    columns: Columns,
    context_tokens: Option<usize>,
    window: Option<Window>,
}

impl Order {
    pub fn new(reader: SplitReader, seed: u64, batch_size: usize) -> Self {
        Self { reader, seed, batch_size, columns: Columns::Numbers, context_tokens: None, window: None }
    }

    pub fn reading(self, columns: Columns) -> Self {
        Self { columns, ..self }
    }

    pub fn serving(self, batcher: &impl Batcher) -> Self {
        Self { context_tokens: batcher.context_tokens(), ..self.reading(batcher.columns()) }
    }

    /// An epoch's last batch may be short.
    pub fn steps_in_an_epoch(&self) -> usize {
        self.reader.sentences().div_ceil(self.batch_size)
    }

    /// `step` counts from 1. Any step may be asked for, and consecutive ones read each row group once.
    pub fn passages(&mut self, step: usize) -> Result<Vec<Passage>> {
        let (epoch, batch) = ((step - 1) / self.steps_in_an_epoch(), (step - 1) % self.steps_in_an_epoch());
        let places = (batch * self.batch_size..self.reader.sentences()).take(self.batch_size);
        let mut passages = Vec::<Passage>::new();
        for place in places {
            match (self.row(epoch, place)?, passages.last_mut()) {
                ((true, row), Some(last)) => last.push(row),
                ((_, row), _) => passages.push(vec![row]),
            }
        }
        Ok(passages)
    }

    fn row(&mut self, epoch: usize, place: usize) -> Result<(bool, Row)> {
        let holds = |window: &Window| {
            window.epoch == epoch && (window.start..window.start + window.rows.len()).contains(&place)
        };
        let kept = self.window.take().filter(holds);
        let window = kept.map_or_else(|| self.read_window(epoch, place), Ok)?;
        let window = self.window.insert(window);
        Ok(window.rows[place - window.start].clone())
    }

    fn read_window(&self, epoch: usize, place: usize) -> Result<Window> {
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
        let mut all = Vec::new();
        for group in dealt(window) {
            all.extend(passages(self.reader.read_group(group, self.columns)?, self.context_tokens));
        }
        all.shuffle(&mut random_stream(self.seed, Purpose::RowOrder, [epoch as u64, window as u64]));
        let rows = all.into_iter().flat_map(|passage| (0..).map(|at| at > 0).zip(passage)).collect();
        Ok(Window { epoch, start, rows })
    }
}

#[cfg(test)]
mod tests {
    use espalier_corpus::{
        dataset::{EncodedGroup, RowBounds, SplitWriter},
        tokenize::Tokens,
        tree::Structure,
    };

    use super::*;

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
        let bounds = RowBounds { vocabulary_size: 900, structure: Structure::None, labels: 0 };
        let order = |seed| Order::new(SplitReader::open(folder.path(), bounds).unwrap(), seed, 64);
        let ids = |order: &mut Order, step| {
            order.passages(step).unwrap().iter().flatten().map(|row| row.tokens.ids[1]).collect::<Vec<_>>()
        };
        let mut unbroken = order(7);
        let steps: Vec<_> = (1..=30).map(|step| ids(&mut unbroken, step)).collect();
        for epoch in steps.chunks(15) {
            let mut all = epoch.concat();
            all.sort();
            assert_eq!(all, (0..900).collect::<Vec<_>>());
        }
        assert_ne!(steps[0], steps[15]);
        assert!(steps[0].iter().any(|&id| id < 200) && steps[0].iter().any(|&id| id > 700));
        for step in [29, 4, 15, 16] {
            assert_eq!(ids(&mut order(7), step), steps[step - 1]);
        }
        assert_ne!(ids(&mut order(8), 1), steps[0]);
    }
}
