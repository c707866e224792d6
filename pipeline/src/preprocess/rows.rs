//! From a chunk to its rows.

use anyhow::{Context, Result, bail};
use espalier_formats::{
    dataset::{EncodedGroup, Row, Settings},
    tokenize::Encoder,
};
use espalier_syntax::{splitter::Token, tree::actions::Labels};

use super::{
    chunks::Chunk,
    own_distances::Distances,
    phrases::Phrases,
    skips::{self, MOST_WORDS_IN_A_TREE, Skip, TOO_LONG},
};

/// What rows get from other files than their own.
pub struct Additions {
    pub phrases: Phrases,
    pub distances: Distances,
}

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
        Additions { phrases, distances }: &Additions,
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
            let place = || format!("{}:{}", block.source.path.display(), sentence.line);
            let row = match skips::kept(sentence.tree, settings) {
                Ok(tree) => {
                    let words = tree.words();
                    let tokens =
                        if settings.for_parser { encoder.encode_for_parser(&words) } else { encoder.encode(&words) };
                    let own_distances = if let Distances::Weighted(weights) = distances {
                        weights.distances(&tree)
                    } else {
                        Vec::new()
                    };
                    let row = Row::new(tree, tokens.with_context(place)?, &mut labels);
                    row.map(|row| Row { own_distances, ..row }).ok_or("over 65,535 tokens or levels")
                }
                Err(TOO_LONG) => bail!(
                    "{}: the sentence has over {MOST_WORDS_IN_A_TREE} words, which is the limit for a tree. \
                     Split it, or leave it out with --max-words {MOST_WORDS_IN_A_TREE}.",
                    place()
                ),
                Err(reason) => Err(reason),
            };
            match row {
                Ok(mut row) => {
                    if let Distances::Matrices(matrices) = distances {
                        row.own_distances =
                            matrices.of(&sentence.id, &row.words, &row.distances).with_context(place)?;
                    }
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
