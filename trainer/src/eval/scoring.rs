//! The one way in which measures get surprisals from a model.

use std::path::Path;

use anyhow::{Result, ensure};
use espalier_corpus::{
    encoding::Encoding,
    run::Scoring,
    tokenize::Tokenizer,
    treebank::text::{self, Text},
};
use rand::seq::SliceRandom;

use crate::{
    data::{Purpose, random_stream},
    models::{
        Parser, Scored, Scorer,
        files::{Architecture, ModelFiles},
    },
    progress::Progress,
    search::SearchArguments,
    team,
    torch::MicroBatch,
};

/// A suite's conditions are neighbours, and a search serves those that begin alike at once.
const NEIGHBOURS_KEPT_TOGETHER: usize = 8;

/// What all measures of a model share.
pub fn of_model(name: &str, files: &ModelFiles, search: &SearchArguments, start_token: bool) -> Result<Scoring> {
    let searches = matches!(files.architecture, Architecture::Rnng(_));
    ensure!(
        searches || *search == SearchArguments::default(),
        "{name} is a model of words alone, which needs no search. Leave out the search's flags."
    );
    ensure!(start_token || !searches, "{name} is an RNNG, which has no start token. Leave out --no-start-token.");
    Ok(Scoring { start_token, search: searches.then(|| search.settings()), ..Scoring::default() })
}

pub fn read_text(file: Option<&Path>, encoding: Encoding) -> Result<Text> {
    ensure!(
        file.is_some_and(|file| file != "-") || team::size() == 1,
        "several processes cannot share standard input. Give a FILE."
    );
    text::read(file, encoding)
}

/// Shares the sentences out among the processes, each of which takes smaller passes if its memory runs out.
pub struct SharedScorer<'a, F> {
    micro_batch: &'a MicroBatch,
    /// Gives a fresh scorer for a limit on its passes.
    make: F,
    usual: Box<dyn Scorer + 'a>,
}

impl<'a, F: Fn(usize) -> Box<dyn Scorer + 'a>> SharedScorer<'a, F> {
    pub fn new(micro_batch: &'a MicroBatch, make: F) -> Self {
        Self { micro_batch, usual: make(micro_batch.tokens()), make }
    }
}

impl<'a, F: Fn(usize) -> Box<dyn Scorer + 'a>> Scorer for SharedScorer<'a, F> {
    fn score(&self, sentences: &[&[String]], advance: &mut dyn FnMut(usize)) -> Result<Vec<Option<Scored>>> {
        let groups: Vec<_> = sentences.chunks(NEIGHBOURS_KEPT_TOGETHER).collect();
        let words = |group: &&[&[String]]| group.iter().map(|words| words.len()).sum();
        let (owners, own) = (team::owners(&groups, words), team::share(groups.clone(), words).concat());
        // The others are about as far.
        let mut advance = |finished| advance(finished * team::size());
        let scored = self.micro_batch.halving(usize::MAX, |limit| (self.make)(limit).score(&own, &mut advance))?;
        let is_finite = |Scored { words, parse }: &Scored| {
            words
                .iter()
                .map(|word| word.bits)
                .chain(parse.iter().map(|parse| parse.log_probability))
                .all(f64::is_finite)
        };
        ensure!(
            scored.iter().flatten().all(is_finite),
            "the model gives surprisals that are not finite, so its weights are broken. Train it again with a lower --lr."
        );
        let mut shares: Vec<_> = team::gather(scored)?.into_iter().map(Vec::into_iter).collect();
        let mut scored = Vec::with_capacity(sentences.len());
        groups.iter().zip(owners).for_each(|(group, owner)| scored.extend(shares[owner].by_ref().take(group.len())));
        Ok(scored)
    }

    fn tokenizer(&self) -> &Tokenizer {
        self.usual.tokenizer()
    }

    fn parser(&self) -> Option<&dyn Parser> {
        self.usual.parser()
    }
}

pub fn score_all(scorer: &dyn Scorer, sentences: &[&[String]], progress: &mut Progress) -> Result<Vec<Option<Scored>>> {
    scorer.score(sentences, &mut |finished| progress.advance(finished))
}

/// Whether each of `total` things is in the sample. Every model gets the same one, and a larger one holds a smaller.
pub fn sampled(total: usize, sample: Option<usize>) -> Vec<bool> {
    let mut ranks: Vec<usize> = (0..total).collect();
    ranks.shuffle(&mut random_stream(0, Purpose::Sample, [0; 2]));
    ranks.into_iter().map(|rank| sample.is_none_or(|size| rank < size)).collect()
}

/// As many things from each group, since scores are means over groups. Each comes with its group's index.
pub fn sampled_evenly<'a, T>(groups: &[&'a [T]], sample: Option<usize>) -> impl Iterator<Item = (usize, &'a T)> {
    groups.iter().enumerate().flat_map(move |(index, group)| {
        let chosen = sampled(group.len(), sample.map(|size| size.div_ceil(groups.len())));
        group.iter().zip(chosen).filter_map(move |(thing, chosen)| chosen.then_some((index, thing)))
    })
}
