//! The one way in which measures get surprisals from a model.

use std::{cell::Cell, path::Path, time::Instant};

use anyhow::{Result, ensure};
use espalier_corpus::{
    run::{ModelKind, Scoring},
    tokenize::Tokenizer,
};
use rand::seq::SliceRandom;

use crate::{
    data::{Purpose, random_stream},
    models::{Parser, Scored, Scorer, files::ModelFiles},
    progress::Progress,
    search::SearchArguments,
    team,
    torch::{HardwareArguments, MicroBatch},
};

/// A suite's conditions are neighbours, and a search serves those that begin alike at once.
const NEIGHBOURS_KEPT_TOGETHER: usize = 8;

/// What all measures of a model share.
pub fn of_model(
    name: &str,
    files: &ModelFiles,
    search: &SearchArguments,
    hardware: &HardwareArguments,
    start_token: bool,
) -> Result<Scoring> {
    let (kind, no_search) = (files.architecture.kind(), search.is_off());
    let (title, has_trees) = (kind.title(), kind.generates_trees());
    ensure!(
        has_trees || !(search.has_settings() || no_search),
        "{name} is a model of words alone, which needs no search. Leave out the search's flags."
    );
    ensure!(
        !no_search || matches!(kind, ModelKind::Plm | ModelKind::PlmMask),
        "--no-search is for PLM and PLM-mask. {title}, which {name} is, cannot read words without a tree. Leave it out."
    );
    ensure!(
        !(no_search && search.has_settings()),
        "--no-search takes none of the search's other flags. Leave out one or the other."
    );
    ensure!(
        start_token || !has_trees,
        "{name} generates trees, and has no start token to do without. Leave out --no-start-token."
    );
    let search = (has_trees && !no_search).then(|| search.settings(kind));
    Ok(Scoring { start_token, search, no_search, precision: hardware.precision_of_scores(), ..Scoring::default() })
}

/// Why a model that searches gives a sentence no score.
pub fn outgrown(words: &[String], advice: &str) -> anyhow::Error {
    const QUOTED_WORDS: usize = 8;
    let (count, beginning) = (words.len(), words[..words.len().min(QUOTED_WORDS)].join(" "));
    anyhow::anyhow!(
        "the sentence of {count} words that starts {beginning:?} outgrows the model's context, \
         which must hold its tokens and its tree's brackets. {advice}"
    )
}

pub const SPLIT_IT: &str = "Split it into shorter sentences.";
pub const LEAVE_IT_OUT: &str = "Build the dataset with a lower --max-words (for make, MAX_WORDS=).";

/// The seconds spent scoring, and the words scored.
pub type Meter = Cell<(f64, usize)>;

pub fn ensure_all_can_read(file: Option<&Path>) -> Result<()> {
    ensure!(
        file.is_some_and(|file| file != "-") || team::size() == 1,
        "several processes cannot share standard input. Give a FILE."
    );
    Ok(())
}

/// Shares the sentences out among the processes, each of which takes smaller passes if its memory runs out.
pub struct SharedScorer<'a, F> {
    micro_batch: &'a MicroBatch,
    meter: &'a Meter,
    /// Gives a fresh scorer for a limit on its passes.
    make: F,
    usual: Box<dyn Scorer + 'a>,
}

impl<'a, F: Fn(usize) -> Box<dyn Scorer + 'a>> SharedScorer<'a, F> {
    pub fn new(micro_batch: &'a MicroBatch, meter: &'a Meter, make: F) -> Self {
        Self { micro_batch, meter, usual: make(micro_batch.tokens()), make }
    }
}

impl<'a, F: Fn(usize) -> Box<dyn Scorer + 'a>> Scorer for SharedScorer<'a, F> {
    fn score(&self, sentences: &[&[String]], advance: &mut dyn FnMut(usize)) -> Result<Vec<Option<Scored>>> {
        let started = Instant::now();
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
        let (seconds, words) = self.meter.get();
        let added: usize = scored.iter().flatten().map(|scored: &Scored| scored.words.len()).sum();
        self.meter.set((seconds + started.elapsed().as_secs_f64(), words + added));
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
