//! Working on a split's sentences in parallel, with results in their order.

use std::{
    collections::BTreeMap,
    sync::{Mutex, PoisonError},
};

use anyhow::Result;
use espalier_io::progress::Progress;
use espalier_syntax::treebank::Block;
use rayon::prelude::*;

use super::part::Part;

/// Becomes one row group. Its size does not depend on the number of threads, so neither does the output.
pub type Chunk = Vec<Block>;

const BLOCKS_IN_A_CHUNK: usize = 1024;
/// Very long sentences make shorter chunks. Both limits bound memory, since distances grow with the square of the words.
const SQUARED_BYTES_IN_A_CHUNK: usize = 20_000_000_000;
const SQUARED_WORDS_IN_A_CHUNK: usize = 8_000_000;

/// Each thread cuts its own chunk and maps it, so no text crosses between cores and no thread waits for a slower one.
/// A result that is early is kept until those before it have been consumed.
pub fn map_in_order<T: Send>(
    part: &Part,
    task: &str,
    map: impl Fn(Chunk) -> Result<T> + Sync,
    consume: impl FnMut(T) -> Result<()> + Send,
) -> Result<()> {
    let progress = Progress::new(task, None);
    let queue = Mutex::new((0, BTreeMap::new(), consume));
    chunks(part).enumerate().par_bridge().try_for_each(|(number, chunk)| {
        let result = chunk.inspect(|chunk| progress.advance(chunk.len())).and_then(&map);
        let (next, early, consume) = &mut *queue.lock().unwrap_or_else(PoisonError::into_inner);
        early.insert(number, result);
        while let Some(result) = early.remove(next) {
            consume(result?)?;
            *next += 1;
        }
        Ok(())
    })
}

/// It ends after an error.
fn chunks(part: &Part) -> impl Iterator<Item = Result<Chunk>> + Send {
    let mut blocks = Some(part.blocks());
    std::iter::from_fn(move || {
        let chunk = next_chunk(blocks.as_mut()?).transpose();
        blocks.take_if(|_| !matches!(chunk, Some(Ok(_))));
        chunk
    })
}

fn next_chunk(blocks: impl Iterator<Item = Result<Block>>) -> Result<Option<Chunk>> {
    let (mut chunk, mut squared_bytes, mut squared_words) = (Chunk::new(), 0, 0);
    for block in blocks.take(BLOCKS_IN_A_CHUNK) {
        let block = block?;
        squared_bytes += block.bytes().pow(2);
        squared_words += block.rough_word_count().pow(2);
        chunk.push(block);
        if squared_bytes > SQUARED_BYTES_IN_A_CHUNK || squared_words > SQUARED_WORDS_IN_A_CHUNK {
            break;
        }
    }
    Ok(Some(chunk).filter(|chunk| !chunk.is_empty()))
}
