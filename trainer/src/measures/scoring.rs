//! The one way in which measures get surprisals from a model.

use std::{cell::Cell, time::Instant};

use anyhow::{Result, ensure};
use espalier_formats::tokenize::Tokenizer;
use rand::seq::SliceRandom;

use crate::{
    data::{Purpose, random_stream},
    sampling::{Sample, Sampling},
    scorer::{Parser, Scored, Scorer},
    torch::Hardware,
};

/// A suite's conditions are neighbours, and a search serves those that begin alike at once.
const NEIGHBOURS_KEPT_TOGETHER: usize = 8;

/// Why a model that searches gives a sentence no score.
pub fn outgrown(words: &[String], advice: &str) -> anyhow::Error {
    const QUOTED_WORDS: usize = 8;
    let (count, beginning) = (words.len(), words[..words.len().min(QUOTED_WORDS)].join(" "));
    anyhow::anyhow!(
        "the sentence of {count} words that starts {beginning:?} outgrows the model's context, \
         which must hold its tokens and any brackets or arcs. {advice}"
    )
}

pub const SPLIT_IT: &str = "Split it into shorter sentences.";
pub const LEAVE_IT_OUT: &str = "Build the dataset with a lower --max-words (for make, MAX_WORDS=).";

/// The seconds spent scoring, and the words scored.
pub type Meter = Cell<(f64, usize)>;

/// Shares the sentences out among the processes, each of which takes smaller passes if its memory runs out.
pub struct SharedScorer<'a, F> {
    hardware: &'a Hardware,
    meter: &'a Meter,
    /// Gives a fresh scorer for a limit on its passes.
    make: F,
    usual: Box<dyn Scorer + 'a>,
}

impl<'a, F: Fn(usize) -> Box<dyn Scorer + 'a>> SharedScorer<'a, F> {
    pub fn new(hardware: &'a Hardware, meter: &'a Meter, make: F) -> Self {
        Self { hardware, meter, usual: make(hardware.micro_batch_limit.tokens()), make }
    }
}

impl<'a, F: Fn(usize) -> Box<dyn Scorer + 'a>> Scorer for SharedScorer<'a, F> {
    fn score(&self, sentences: &[&[String]], advance: &mut dyn FnMut(usize)) -> Result<Vec<Option<Scored>>> {
        let (started, Hardware { group: processes, micro_batch_limit, .. }) = (Instant::now(), self.hardware);
        let groups: Vec<_> = sentences.chunks(NEIGHBOURS_KEPT_TOGETHER).collect();
        let words = |group: &&[&[String]]| group.iter().map(|words| words.len()).sum();
        let (owners, own) = (processes.owners(&groups, words), processes.share(groups.clone(), words).concat());
        // The other processes have got about as far, so the bar counts them too.
        let mut advance = |finished| advance(finished * processes.size());
        let scored = micro_batch_limit.halving(usize::MAX, |limit| (self.make)(limit).score(&own, &mut advance))?;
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
        let mut shares: Vec<_> = processes.gather(scored)?.into_iter().map(Vec::into_iter).collect();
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

    fn generate(&self, sampling: &Sampling) -> Result<Option<Vec<Sample>>> {
        self.usual.generate(sampling)
    }

    fn parser(&self) -> Option<&dyn Parser> {
        self.usual.parser()
    }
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
