//! From a chunk to its rows.

use anyhow::{Context, Result, bail};
use espalier_formats::{
    dataset::{EncodedGroup, Row, Settings},
    tokenize::Encoder,
};
use espalier_syntax::{splitter::Token, tree::actions::Labels};

use super::{
    chunks::Chunk,
    phrases::Phrases,
    skips::{self, MOST_WORDS_IN_A_TREE, Skip, TOO_LONG},
};

/// Their actions count in the chunk's own labels.
#[derive(Default)]
pub struct Rows {
    pub rows: Vec<Row>,
    pub labels: Labels,
}

impl Rows {
    pub fn of(
        chunk: Chunk,
        settings: &Settings,
        phrases: &Phrases,
        encoder: &mut Encoder,
    ) -> Result<(Self, Vec<Skip>)> {
        let (Self { mut rows, mut labels }, mut skips) = (Self::default(), Vec::new());
        for block in chunk {
            let sentence = match block.parse() {
                Ok(sentence) => sentence,
                Err(fault) => {
                    skips.push(Skip::Invalid(fault));
                    continue;
                }
            };
            let row = match skips::kept(sentence.tree, settings) {
                Ok(tree) => {
                    let words = tree.words();
                    let tokens =
                        if settings.for_parser { encoder.encode_for_parser(&words) } else { encoder.encode(&words) };
                    let tokens =
                        tokens.with_context(|| format!("{}:{}", block.source.path.display(), sentence.line))?;
                    Row::new(tree, tokens, &mut labels).ok_or("over 65,535 tokens or levels")
                }
                Err(TOO_LONG) => bail!(
                    "{}:{}: the sentence has over {MOST_WORDS_IN_A_TREE} words, which is the limit for a tree. \
                     Split it, or leave it out with --max-words {MOST_WORDS_IN_A_TREE}.",
                    block.source.path.display(),
                    sentence.line
                ),
                Err(reason) => Err(reason),
            };
            match row {
                Ok(mut row) => {
                    if let Some(spelled) = settings.for_parser.then(|| block.spelled()).flatten() {
                        row.add_raw_text(
                            &Vec::from_iter(spelled.into_iter().map(Token::from)),
                            block.starts_a_paragraph(),
                        );
                        phrases.of(&row.words).into_iter().for_each(|tree| row.add_phrases(tree, &mut labels));
                    }
                    rows.push(Row { sentence_id: sentence.id, document_id: sentence.document_id, ..row });
                }
                Err(reason) => skips.push(Skip::Unsuited { source: block.source, line: sentence.line, reason }),
            }
        }
        Ok((Self { rows, labels }, skips))
    }

    /// `indices` has the dataset's number for each of the chunk's labels. `None` if there is no row.
    pub fn encoded(mut self, indices: &[i32]) -> Result<Option<EncodedGroup>> {
        let opens = self.rows.iter_mut().flat_map(|row| &mut row.actions).filter(|action| **action >= 0);
        opens.for_each(|open| *open = indices[*open as usize]);
        (!self.rows.is_empty()).then(|| EncodedGroup::new(&self.rows)).transpose()
    }
}
