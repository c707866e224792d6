//! From a user's words to the model's, and from their surprisals back.

use std::fmt;

use anyhow::{Result, ensure};
use espalier_corpus::{language, run::Scoring, splitting::Splitting, tree::unescaped};

use super::{
    model::{Input, LazyModel},
    scoring::{SPLIT_IT, outgrown, score_all},
};
use crate::{
    models::{SENTENCE_BREAK, ScoredWord, files::ModelFiles},
    progress::Progress,
    team,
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
    splitting: Option<Splitting>,
    pre_split: bool,
}

pub fn ensure_spaces<'a>(sentences: impl Iterator<Item = &'a Vec<String>> + Clone) -> Result<()> {
    ensure!(
        !language::any_lacks_spaces(sentences.map(Vec::as_slice)),
        "the text has no spaces between its words, and Espalier cannot find them. \
         Put a space between the words, as the model's treebank splits them, and give --pre-split."
    );
    Ok(())
}

pub fn unknown_share(texts: &[Vec<ScoredWord>]) -> f64 {
    let words = || texts.iter().flatten();
    words().filter(|word| word.unknown).count() as f64 / words().count().max(1) as f64
}

impl<'a> Reader<'a> {
    pub fn new(files: &'a ModelFiles, pre_split: bool) -> Result<Self> {
        Ok(Self { files, splitting: files.splitting()?, pre_split })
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

    /// For each of the user's words, the model's.
    pub fn parts(&self, sentence: &[String]) -> Vec<Vec<String>> {
        match &self.splitting {
            Some(splitting) if !self.pre_split => splitting.split(sentence),
            Some(_) => sentence.iter().map(|word| vec![unescaped(word.clone())]).collect(),
            None => sentence.iter().map(|word| vec![word.clone()]).collect(),
        }
    }

    /// For each text, one surprisal for each of the user's words.
    pub fn score(
        &self,
        model: &LazyModel,
        scoring: &Scoring,
        corrected: bool,
        texts: &[Text],
    ) -> Result<Vec<Vec<ScoredWord>>> {
        if self.splits() {
            ensure_spaces(texts.iter().copied().flatten())?;
        }
        let scorer = model.scorer(scoring, Input::Text { corrected })?;
        let (words, part_counts): (Vec<_>, Vec<_>) = texts.iter().map(|text| self.models_words(text)).unzip();
        let words: Vec<&[String]> = words.iter().map(Vec::as_slice).collect();
        let scored = score_all(&scorer, &words, &mut Progress::new("text", texts.len()))?;
        let mut all = Vec::with_capacity(texts.len());
        for (index, (scored, counts)) in scored.into_iter().zip(part_counts).enumerate() {
            let mut parts = scored
                .ok_or_else(|| outgrown(&texts[index].concat(), SPLIT_IT).context(Unscored(index)))?
                .words
                .into_iter();
            all.push(counts.into_iter().map(|count| ScoredWord::total(parts.by_ref().take(count))).collect());
        }
        self.warn_of_length(texts, &all);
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

    fn warn_of_length(&self, texts: &[Text], scored: &[Vec<ScoredWord>]) {
        let context = self.files.architecture.transformer().map_or(usize::MAX, |config| config.n_positions as usize);
        let read = |(text, words): (&Text, &Vec<ScoredWord>)| {
            (text.len() + ScoredWord::total(words.iter().copied()).pieces).min(context)
        };
        let lengths = || texts.iter().zip(scored).map(read);
        let is_from_scratch = self.files.run.as_ref().is_some_and(|run| run.settings.init.is_none());
        match self
            .files
            .longest_context()
            .map(|trained| (trained, lengths().filter(|&length| length > trained).count()))
        {
            Some((trained, longer @ 1..)) => team::say(format!(
                "warning: {longer} text(s) have a context of up to {} tokens, longer than any that the model trained on ({trained})",
                lengths().max().unwrap_or(0)
            )),
            None if is_from_scratch
                && (texts.iter().any(|text| text.len() > 1) || lengths().any(|length| length > LONG_SENTENCE)) =>
            {
                team::say(
                    "warning: the model trained on single sentences, so these contexts may be longer than any that it knows",
                );
            }
            _ => {}
        }
    }
}
