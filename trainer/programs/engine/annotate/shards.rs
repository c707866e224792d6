//! Raw text in shards. They depend on the text alone, so any process can parse any of them, at any time.

use std::{iter::Peekable, sync::Arc};

use anyhow::Result;
use espalier_syntax::treebank::{Block, Source, Split};

/// Some seconds of a CPU's work. A shard ends with the document that fills it, or else at twice this.
const BYTES_IN_A_SHARD: usize = 1 << 18;

pub struct Shard {
    /// From 0, through all splits.
    pub number: usize,
    pub split: Split,
    pub paragraphs: Vec<Block>,
    /// Whether its first document began in the shard before.
    pub goes_on: bool,
}

impl Shard {
    pub fn file(&self, extension: &str) -> String {
        format!("{}/{:06}.{extension}", self.split, self.number)
    }
}

type Paragraphs<'a> = Peekable<Box<dyn Iterator<Item = Result<(Split, Block)>> + 'a>>;

pub struct Shards<'a> {
    paragraphs: Paragraphs<'a>,
    number: usize,
    last_document: Option<String>,
}

impl<'a> Shards<'a> {
    pub fn of(sources: &'a [(Split, Arc<Source>)]) -> Self {
        let paragraphs = sources.iter().flat_map(|(split, source)| {
            let blocks = source.blocks().unwrap_or_else(|error| Box::new([Err(error)].into_iter()));
            blocks.map(|block| Ok((*split, block?)))
        });
        Self {
            paragraphs: (Box::new(paragraphs) as Box<dyn Iterator<Item = _>>).peekable(),
            number: 0,
            last_document: None,
        }
    }

    fn next_shard(&mut self) -> Result<Option<Shard>> {
        let Some((split, first)) = self.paragraphs.next().transpose()? else { return Ok(None) };
        let (goes_on, mut bytes) = (self.last_document.as_deref() == Some(first.document_id()), first.bytes());
        let mut paragraphs = vec![first];
        loop {
            let document = paragraphs[paragraphs.len() - 1].document_id();
            let belongs = |(own, next): &(Split, Block)| {
                *own == split && bytes < BYTES_IN_A_SHARD * if next.document_id() == document { 2 } else { 1 }
            };
            let Some((_, next)) = self.paragraphs.next_if(|next| next.as_ref().is_ok_and(belongs)).transpose()? else {
                (self.last_document, self.number) = (Some(document.to_owned()), self.number + 1);
                return Ok(Some(Shard { number: self.number - 1, split, paragraphs, goes_on }));
            };
            bytes += next.bytes();
            paragraphs.push(next);
        }
    }
}

impl Iterator for Shards<'_> {
    type Item = Result<Shard>;

    fn next(&mut self) -> Option<Self::Item> {
        self.next_shard().transpose()
    }
}
