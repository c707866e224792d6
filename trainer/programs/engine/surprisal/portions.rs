//! Scoring texts a portion at a time, with one count of progress and one set of warnings.

use std::collections::HashMap;

use anyhow::{Context, Result};
use espalier_formats::{items::delimited::Delimited, run::Scoring};
use espalier_syntax::language::Spacing;
use espalier_trainer::{
    measures::{
        Forecast, Model,
        reader::{Reader, Text, Unscored},
    },
    scorer::ScoredWord,
};
use log::warn;

use super::texts::Texts;

/// Enough to keep the passes full. A word takes about 500 bytes while it is being scored.
pub const WORDS_AT_A_TIME: usize = 50_000;
/// Word-level vocabularies of small treebanks miss about a tenth.
const MANY_UNKNOWN: f64 = 0.05;

pub struct PortionScorer<'a> {
    model: &'a Model<'a>,
    reader: &'a Reader<'a>,
    pub scoring: &'a Scoring,
    corrected: bool,
    progress: Option<Forecast>,
    words: usize,
    unknown_words: usize,
}

impl<'a> PortionScorer<'a> {
    pub fn new(model: &'a Model, reader: &'a Reader, scoring: &'a Scoring, corrected: bool) -> Self {
        Self { model, reader, scoring, corrected, progress: None, words: 0, unknown_words: 0 }
    }

    pub fn rank(&self) -> usize {
        self.model.request.group.rank()
    }

    /// Both describe the whole input.
    pub fn begin(&mut self, spacing: Spacing, texts: usize) -> Result<()> {
        self.reader.ensure_spaces(spacing)?;
        self.progress = Some(Forecast::new("text", texts, self.scoring));
        Ok(())
    }

    /// For each text, its words' scores. One that repeats is scored once. `place` names a span in an error.
    pub fn score(&mut self, texts: &Texts, place: impl Fn(usize) -> String) -> Result<Vec<Vec<ScoredWord>>> {
        let progress = self.progress.get_or_insert_with(|| Forecast::new("text", texts.texts.len(), self.scoring));
        let (mut firsts, mut distinct) = (HashMap::<Text, usize>::new(), Vec::new());
        for (index, text) in texts.texts.iter().enumerate().filter(|(_, text)| !text.is_empty()) {
            if *firsts.entry(text).or_insert(index) == index { distinct.push(index) } else { progress.advance(1) }
        }
        let mut words = 0;
        let has_room = |&last: &usize, _: &usize| {
            words += texts.texts[last].iter().map(Vec::len).sum::<usize>();
            words = if words < WORDS_AT_A_TIME { words } else { 0 };
            words > 0
        };
        let mut all = vec![Vec::new(); texts.texts.len()];
        for portion in distinct.chunk_by(has_room) {
            let with_place = |error: anyhow::Error| {
                let span_of = |&Unscored(at): &Unscored| texts.spans.iter().position(|span| span.text == portion[at]);
                match error.downcast_ref().and_then(span_of) {
                    Some(span) => error.context(place(span)),
                    None => error,
                }
            };
            let own = Vec::from_iter(portion.iter().map(|&index| &texts.texts[index][..]));
            let scored = self.reader.score_portion(self.model, self.scoring, self.corrected, &own, progress);
            for (&index, scored) in portion.iter().zip(scored.map_err(with_place)?) {
                self.words += scored.len();
                self.unknown_words += scored.iter().filter(|word| word.unknown).count();
                all[index] = scored;
            }
        }
        for (index, text) in texts.texts.iter().enumerate() {
            if let Some(&first) = firsts.get(&text[..]).filter(|&&first| first != index) {
                all[index] = all[first].clone();
            }
        }
        Ok(all)
    }

    /// All at once. `name` is the input's.
    pub fn score_whole(
        &mut self,
        texts: &Texts,
        name: &str,
        place: impl Fn(usize) -> String,
    ) -> Result<Vec<Vec<ScoredWord>>> {
        let filled = texts.texts.iter().filter(|text| !text.is_empty()).count();
        self.begin(Spacing::of(texts.texts.iter().flatten()), filled).context(name.to_owned())?;
        self.score(texts, place)
    }

    pub fn score_table(&mut self, texts: &Texts, table: &Delimited) -> Result<Vec<Vec<ScoredWord>>> {
        self.score_whole(texts, &table.name, |row| table.place(row))
    }

    pub fn warn(self) {
        drop(self.progress);
        self.reader.warn_of_length();
        let unknown = self.unknown_words as f64 / self.words.max(1) as f64;
        if unknown > MANY_UNKNOWN {
            warn!(
                "{:.1}% of the words are unknown to the model. Their surprisals are not those words' own, so leave out \
                 the rows where `unknown` is true.",
                100.0 * unknown
            );
        }
    }
}
