//! Cutting files into chunks, on a thread of its own, a bounded way ahead of those that work on them.

use std::{
    collections::BTreeSet,
    sync::{
        Arc,
        mpsc::{self, SyncSender},
    },
    thread,
};

use anyhow::Result;
use espalier_corpus::treebank::{Block, Source};
use indicatif::{ProgressBar, ProgressStyle};

/// Becomes one row group. Its size does not depend on the number of threads, so neither does the output.
pub type Chunk = Vec<Block>;

const BLOCKS_IN_A_CHUNK: usize = 1024;
/// Very long sentences make shorter chunks. Both limits bound memory, since distances grow with the square of the words.
const SQUARED_BYTES_IN_A_CHUNK: usize = 20_000_000_000;
const SQUARED_WORDS_IN_A_CHUNK: usize = 8_000_000;
const CHUNKS_FOR_A_THREAD: usize = 4;

/// The sentences of one split.
pub struct Part {
    pub sources: Vec<Arc<Source>>,
    /// Numbered from 0 through all the sources.
    pub held_out: BTreeSet<usize>,
    /// Whether it is those sentences, or all the others.
    pub is_held_out: bool,
}

impl Part {
    pub fn whole(sources: &[Arc<Source>]) -> Self {
        Self { sources: sources.to_owned(), held_out: BTreeSet::new(), is_held_out: false }
    }

    pub fn for_each_block(&self, mut work: impl FnMut(Block) -> Result<()>) -> Result<()> {
        let mut numbers = 0..;
        for source in &self.sources {
            for (block, number) in source.blocks()?.zip(&mut numbers) {
                let block = block?;
                if self.held_out.contains(&number) == self.is_held_out {
                    work(block)?;
                }
            }
        }
        Ok(())
    }
}

/// Calls `work` with the chunks in order, enough at a time to keep all threads busy.
pub fn for_each_wave(part: &Part, task: &str, mut work: impl FnMut(Vec<Chunk>) -> Result<()>) -> Result<()> {
    let wave_size = CHUNKS_FOR_A_THREAD * rayon::current_num_threads();
    let bar = ProgressBar::no_length().with_prefix(task.to_owned());
    bar.set_style(ProgressStyle::with_template("{prefix}: {human_pos} sentences")?);
    thread::scope(|scope| {
        let (sender, receiver) = mpsc::sync_channel(wave_size);
        scope.spawn(move || cut(part, &sender).or_else(|error| sender.send(Err(error))));
        loop {
            let wave = receiver.iter().take(wave_size).collect::<Result<Vec<Chunk>>>()?;
            if wave.is_empty() {
                bar.finish_and_clear();
                return Ok(());
            }
            bar.inc(wave.iter().map(|chunk| chunk.len() as u64).sum());
            work(wave)?;
        }
    })
}

fn cut(part: &Part, sender: &SyncSender<Result<Chunk>>) -> Result<()> {
    let (mut chunk, mut squared_bytes, mut squared_words) = (Chunk::new(), 0, 0);
    part.for_each_block(|block| {
        squared_bytes += block.bytes().pow(2);
        squared_words += block.rough_word_count().pow(2);
        chunk.push(block);
        if chunk.len() == BLOCKS_IN_A_CHUNK
            || squared_bytes > SQUARED_BYTES_IN_A_CHUNK
            || squared_words > SQUARED_WORDS_IN_A_CHUNK
        {
            (squared_bytes, squared_words) = (0, 0);
            sender.send(Ok(std::mem::take(&mut chunk)))?;
        }
        Ok(())
    })?;
    if !chunk.is_empty() {
        sender.send(Ok(chunk))?;
    }
    Ok(())
}
