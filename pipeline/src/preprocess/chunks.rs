//! Cutting files into chunks, on a thread of its own, a bounded way ahead of those that work on them.

use std::{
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
/// Distances grow with the square of a sentence's length, so very long sentences make shorter chunks.
const SQUARED_BYTES_IN_A_CHUNK: usize = 20_000_000_000;
const CHUNKS_FOR_A_THREAD: usize = 4;

/// Calls `work` with the chunks in order, enough at a time to keep all threads busy.
pub fn for_each_wave(
    sources: &[Arc<Source>],
    task: &str,
    mut work: impl FnMut(Vec<Chunk>) -> Result<()>,
) -> Result<()> {
    let wave_size = CHUNKS_FOR_A_THREAD * rayon::current_num_threads();
    let bar = ProgressBar::no_length().with_prefix(task.to_owned());
    bar.set_style(ProgressStyle::with_template("{prefix}: {human_pos} sentences")?);
    thread::scope(|scope| {
        let (sender, receiver) = mpsc::sync_channel(wave_size);
        scope.spawn(move || cut(sources, &sender).or_else(|error| sender.send(Err(error))));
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

fn cut(sources: &[Arc<Source>], sender: &SyncSender<Result<Chunk>>) -> Result<()> {
    let (mut chunk, mut weight) = (Chunk::new(), 0);
    for source in sources {
        for block in source.blocks()? {
            let block = block?;
            weight += block.bytes().pow(2);
            chunk.push(block);
            if chunk.len() == BLOCKS_IN_A_CHUNK || weight > SQUARED_BYTES_IN_A_CHUNK {
                weight = 0;
                sender.send(Ok(std::mem::take(&mut chunk)))?;
            }
        }
    }
    if !chunk.is_empty() {
        sender.send(Ok(chunk))?;
    }
    Ok(())
}
