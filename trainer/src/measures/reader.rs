//! From a user's words to the model's, and from their surprisals back.

use std::{cell::Cell, fmt, path::Path};

use anyhow::{Result, ensure};
use espalier_formats::run::Scoring;
use espalier_syntax::{
    language::{self, Spacing},
    splitter::Splitter,
    splitting::{NormalForm, Splitting},
    tree::unescaped,
};
use log::warn;

use super::{
    Forecast, Model,
    model::Input,
    scoring::{SPLIT_IT, outgrown},
};
use crate::{
    models::files::ModelFiles,
    scorer::{SENTENCE_BREAK, ScoredWord, Scorer},
};

/// In tokens. It stands in where a run of an earlier release has not recorded its longest.
const LONG_SENTENCE: usize = 128;

/// Sentences that are read in one context, each as its space-separated words.
pub type Text<'a> = &'a [Vec<String>];

/// The text that has stopped the scoring, by its index.
#[derive(Debug)]
pub struct Unscored(pub usize);

impl fmt::Display for Unscored {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("cannot score a text")
    }
}

pub struct Reader<'a> {
    files: &'a ModelFiles,
    /// `None` for a pretrained model.
    splitting: Option<&'a Splitting>,
    pre_split: bool,
    /// A parser's, which then finds the words.
    splitter: Option<Splitter>,
    contexts: Cell<Contexts>,
}

/// Of the texts that were scored since the last warning.
#[derive(Clone, Copy, Default)]
struct Contexts {
    /// In tokens.
    longest: usize,
    longer_than_in_training: usize,
    any_has_several_sentences: bool,
}

pub fn unknown_share(texts: &[Vec<ScoredWord>]) -> f64 {
    let words = || texts.iter().flatten();
    words().filter(|word| word.unknown).count() as f64 / words().count().max(1) as f64
}

impl<'a> Reader<'a> {
    pub fn new(files: &'a ModelFiles, pre_split: bool) -> Result<Self> {
        Ok(Self { files, splitting: files.splitting()?, pre_split, splitter: None, contexts: Cell::default() })
    }

    pub fn with_splitter_of(self, parser: Option<&Path>) -> Result<Self> {
        ensure!(
            parser.is_none() || self.splitting.is_some(),
            "a pretrained model reads text as it is, and needs no splitter. Leave out --splitter."
        );
        Ok(Self { splitter: parser.map(Splitter::read).transpose()?, ..self })
    }

    /// The model's.
    pub fn language(&self) -> Option<String> {
        const TELLING_TOKENS: usize = 5000;
        match &self.splitting {
            Some(splitting) => splitting.language.clone(),
            None => language::guessed(self.files.tokenizer.first_words(TELLING_TOKENS).iter().map(String::as_str)),
        }
    }

    pub fn splits(&self) -> bool {
        self.splitting.is_some() && !self.pre_split
    }

    pub fn ensure_spaces(&self, spacing: Spacing) -> Result<()> {
        ensure!(
            self.pre_split
                || self.splitter.is_some()
                || !spacing.lacks_spaces()
                || self.splitting.is_some_and(Splitting::needs_no_spaces),
            "the text has no spaces between its words, and this model has no lexicon to find them by. \
             Put a space between the words, as the model's treebank splits them, and give --pre-split. Or give --splitter a parser."
        );
        Ok(())
    }

    /// For each of the user's words, the model's.
    pub fn parts(&self, sentence: &[String]) -> Vec<Vec<String>> {
        match &self.splitting {
            Some(splitting) if let Some(splitter) = &self.splitter => {
                splitter.parts(&Vec::from_iter(sentence.iter().map(|word| splitting.normal_form.of(word))))
            }
            Some(splitting) if !self.pre_split => splitting.split(sentence),
            Some(splitting) => sentence.iter().map(|word| vec![unescaped(splitting.normal_form.of(word))]).collect(),
            None => sentence.iter().map(|word| vec![NormalForm::default().of(word)]).collect(),
        }
    }

    /// For each text, one surprisal for each of the user's words.
    pub fn score(
        &self,
        model: &Model,
        scoring: &Scoring,
        corrected: bool,
        texts: &[Text],
    ) -> Result<Vec<Vec<ScoredWord>>> {
        if self.splits() {
            self.ensure_spaces(Spacing::of(texts.iter().copied().flatten()))?;
        }
        let scored =
            self.score_portion(model, scoring, corrected, texts, &Forecast::new("text", texts.len(), scoring))?;
        self.warn_of_length();
        Ok(scored)
    }

    /// As `score`, but the caller checks the spaces before the first portion, and warns after the last.
    pub fn score_portion(
        &self,
        model: &Model,
        scoring: &Scoring,
        corrected: bool,
        texts: &[Text],
        progress: &Forecast,
    ) -> Result<Vec<Vec<ScoredWord>>> {
        let scorer = model.scorer(scoring, Input::Text { corrected })?;
        let (words, part_counts): (Vec<_>, Vec<_>) = texts.iter().map(|text| self.models_words(text)).unzip();
        let words: Vec<&[String]> = words.iter().map(Vec::as_slice).collect();
        let scored = scorer.score(&words, &mut |finished| progress.advance(finished))?;
        let mut all = Vec::with_capacity(texts.len());
        for (index, (scored, counts)) in scored.into_iter().zip(part_counts).enumerate() {
            let mut parts = scored
                .ok_or_else(|| outgrown(&texts[index].concat(), SPLIT_IT).context(Unscored(index)))?
                .words
                .into_iter();
            all.push(counts.into_iter().map(|count| ScoredWord::total(parts.by_ref().take(count))).collect());
        }
        texts.iter().zip(&all).for_each(|(text, scored): (_, &Vec<_>)| self.note_context(text, scored));
        Ok(all)
    }

    /// Also gives how many of them each of the user's words is.
    fn models_words(&self, text: Text) -> (Vec<String>, Vec<usize>) {
        let (mut words, mut counts) = (Vec::new(), Vec::new());
        for sentence in text {
            // To a pretrained model a boundary token would end the document.
            words.extend((!words.is_empty() && self.splitting.is_some()).then(|| SENTENCE_BREAK.to_owned()));
            for parts in self.parts(sentence) {
                counts.push(parts.len());
                words.extend(parts);
            }
        }
        (words, counts)
    }

    fn note_context(&self, text: Text, scored: &[ScoredWord]) {
        let context = self.files.architecture.transformer().map_or(usize::MAX, |config| config.spec().context);
        let length = (text.len() + ScoredWord::total(scored.iter().copied()).subwords).min(context);
        let is_longer = self.files.longest_context().is_some_and(|trained| length > trained);
        self.contexts.update(|before| Contexts {
            longest: before.longest.max(length),
            longer_than_in_training: before.longer_than_in_training + usize::from(is_longer),
            any_has_several_sentences: before.any_has_several_sentences || text.len() > 1,
        });
    }

    pub fn warn_of_length(&self) {
        let Contexts { longest, longer_than_in_training: longer, any_has_several_sentences } = self.contexts.take();
        let is_from_scratch = self.files.run.as_ref().is_some_and(|run| run.settings.init.is_none());
        match self.files.longest_context() {
            Some(trained) if longer > 0 => warn!(
                "{longer} text(s) have a context of up to {longest} tokens, longer than any that the model trained on ({trained})"
            ),
            None if is_from_scratch && (any_has_several_sentences || longest > LONG_SENTENCE) => {
                warn!("the model trained on single sentences, so these contexts may be longer than any that it knows")
            }
            _ => {}
        }
    }
}
