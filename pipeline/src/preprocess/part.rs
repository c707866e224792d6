//! Which sentences a split has.

use std::{
    collections::{BTreeSet, HashMap},
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash},
    ops::Range,
    sync::Arc,
};

use anyhow::{Result, ensure};
use espalier_formats::dataset::WordRange;
use espalier_syntax::treebank::{Block, Source};
use log::warn;

#[derive(Clone)]
pub struct Part {
    pub sources: Vec<Arc<Source>>,
    /// Sentences, numbered from 0 through all the sources.
    pub held_out: BTreeSet<usize>,
    /// Whether the split is those sentences, or all the others.
    pub is_held_out: bool,
    /// Of the sentences that this leaves.
    kept: Range<usize>,
}

impl Part {
    pub fn whole(sources: &[Arc<Source>]) -> Self {
        Self { sources: sources.to_owned(), held_out: BTreeSet::new(), is_held_out: false, kept: 0..usize::MAX }
    }

    /// The sentences that this part leaves out.
    pub fn complement(&self) -> Self {
        Self { is_held_out: !self.is_held_out, ..self.clone() }
    }

    /// It counts the words of every sentence that can be read, so all structures get the same sentences.
    pub fn within(self, range: WordRange) -> Result<Self> {
        let (mut words, mut kept, to) = (0, 0..0, range.to.unwrap_or(usize::MAX));
        for block in self.blocks() {
            if words >= to {
                break;
            }
            kept = kept.start + usize::from(words < range.from)..kept.end + 1;
            words += block?.parse().map_or(0, |sentence| sentence.tree.words().len());
        }
        ensure!(
            !kept.is_empty(),
            "the train split has {words} words, and no sentence starts in {range}. Change --train-words."
        );
        if range.to > Some(words) {
            warn!("the train split ends after {words} words, though --train-words asks for {range}");
        }
        Ok(Self { kept, ..self })
    }

    /// What follows an error has no meaning.
    pub fn blocks(&self) -> impl Iterator<Item = Result<Block>> + Send {
        let all = self
            .sources
            .iter()
            .flat_map(|source| source.blocks().unwrap_or_else(|error| Box::new([Err(error)].into_iter())));
        let mut documents = Documents::default();
        let own = all.map(move |block| block.map(|block| documents.made_unique(block))).enumerate().filter_map(
            |(number, block)| (block.is_err() || self.held_out.contains(&number) == self.is_held_out).then_some(block),
        );
        own.take(self.kept.end).skip(self.kept.start)
    }
}

/// Stands for a value where keeping millions of them would take too much memory.
pub fn fingerprint(value: impl Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(value)
}

/// Keeps each document's rows adjacent: an id that comes back after another gets `#2`, `#3` and so on.
#[derive(Default)]
struct Documents {
    occurrences: HashMap<u64, u32>,
    current: (String, u32),
}

impl Documents {
    fn made_unique(&mut self, block: Block) -> Block {
        let id = block.document_id();
        if id != self.current.0 {
            let occurrences = self.occurrences.entry(fingerprint(id)).or_default();
            *occurrences += 1;
            self.current = (id.to_owned(), *occurrences);
        }
        match &self.current {
            (id, occurrence @ 2..) => block.in_document(&format!("{id}#{occurrence}")),
            _ => block,
        }
    }
}
