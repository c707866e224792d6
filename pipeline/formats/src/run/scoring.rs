//! The ways of scoring words. Results are kept apart by them, and labelled with them.

use std::fmt;

use anyhow::{Result, ensure};
use espalier_io::hash;
use espalier_syntax::{choice, transitions::Order};
use serde::{Deserialize, Serialize};

use super::{ModelKind, Preset, settings::is_default};

/// A field added later must be skipped when it has the earlier behaviour's value, so that stored scores stay found.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Scoring {
    pub start_token: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub search: Option<Search>,
    /// With a search too, the trees of both count.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub proposals: Option<Proposals>,
    /// The size of the seeded sample that was asked for, unless it takes in everything.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sample: Option<usize>,
    /// Whether the words of suites or pairs were split as the model's treebank splits them.
    #[serde(default, skip_serializing_if = "is_default")]
    pub split_words: bool,
    /// Whether a model of words and trees read the words alone.
    #[serde(default, skip_serializing_if = "is_default")]
    pub no_search: bool,
    /// Given where a document's sentences shared a context: the most tokens in one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub context_tokens: Option<usize>,
    /// Given where the layers' products were not in f32.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub precision: Option<ReducedPrecision>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ReducedPrecision {
    Bf16,
}

impl fmt::Display for ReducedPrecision {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("bf16")
    }
}

choice!(
    /// When a word's rounds end: once `beam` hypotheses have reached it, or once no open one can make the word beam.
    #[derive(Default)]
    Stop {
        #[default]
        Count,
        Sound
    }
);

impl Stop {
    /// The papers' models of phrases keep their papers' stop. It would end a word's search before a long row of arcs.
    pub fn usual(preset: Preset, order: Option<Order>) -> Self {
        if preset == Preset::Paper && order.is_none_or(Order::opens_phrases) { Self::Count } else { Self::Sound }
    }
}

/// The settings of a word-synchronous search: a beam's, or a particle filter's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Search {
    /// These three are 0 for a particle filter.
    pub beam: usize,
    pub word_beam: usize,
    pub fast_track: usize,
    /// Null for the model's own limit, as is the next.
    pub max_open: Option<usize>,
    pub max_opens_in_a_row: Option<usize>,
    pub renormalize: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub stop: Stop,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub particles: Option<usize>,
}

impl Search {
    /// Each model has its paper's beams: Kando et al.'s, Qian et al.'s, or Murty et al.'s one beam.
    pub fn usual(model: ModelKind, stop: Stop) -> Self {
        let (beam, word_beam) = if model == ModelKind::Pushdown { (300, 300) } else { (100, 10) };
        Self { beam, word_beam, fast_track: if model == ModelKind::Rnng { 1 } else { 5 }, stop, ..Self::default() }
    }

    pub fn with_particles(self, particles: usize) -> Self {
        Self { beam: 0, word_beam: 0, fast_track: 0, stop: Stop::default(), particles: Some(particles), ..self }
    }
}

impl Default for Search {
    fn default() -> Self {
        Self {
            beam: 100,
            word_beam: 10,
            fast_track: 1,
            max_open: None,
            max_opens_in_a_row: None,
            renormalize: false,
            stop: Stop::Count,
            particles: None,
        }
    }
}

impl fmt::Display for Search {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.particles {
            Some(particles) => write!(f, "{particles} particle{}", if particles == 1 { "" } else { "s" }),
            None => write!(f, "beam {} / {} / {}", self.beam, self.word_beam, self.fast_track),
        }?;
        f.write_str(if self.stop == Stop::Sound { ", sound stop" } else { "" })?;
        self.max_open.iter().try_for_each(|limit| write!(f, ", at most {limit} open"))?;
        self.max_opens_in_a_row.iter().try_for_each(|limit| write!(f, ", at most {limit} opened in a row"))?;
        f.write_str(if self.renormalize { ", renormalized" } else { "" })
    }
}

/// A parser's likeliest trees of each sentence.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Proposals {
    pub trees: usize,
    /// Its hash.
    pub parser: String,
}

/// Where the trees came from that a sentence's probability was summed over. The tighter kinds are the greater.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Estimate<'a> {
    proposals: Option<&'a Proposals>,
    search: Option<Search>,
}

impl fmt::Display for Estimate<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let proposals =
            self.proposals.map(|own| format!("{} proposals of parser {}", own.trees, hash::short(&own.parser)));
        f.write_str(&Vec::from_iter(proposals.into_iter().chain(self.search.map(|own| own.to_string()))).join(" with "))
    }
}

impl Estimate<'_> {
    /// Renormalizing tells the model that a word follows, so that bounds nothing.
    pub fn perplexity_label(&self) -> String {
        let is_renormalized = self.search.is_some_and(|search| search.renormalize);
        format!("{}, {self}", if is_renormalized { "searched" } else { "upper bound" })
    }
}

impl Scoring {
    /// `order` is the model's.
    pub fn check_limits(&self, order: Option<Order>) -> Result<()> {
        let has_limits = self.search.is_some_and(|search| search.max_open.or(search.max_opens_in_a_row).is_some());
        ensure!(
            !has_limits || order.is_some_and(Order::opens_phrases),
            "this model opens no phrases. Leave out --max-open and --max-opens-in-a-row."
        );
        Ok(())
    }

    /// `None` where words are scored with no trees.
    pub fn estimate(&self) -> Option<Estimate<'_>> {
        let (proposals, search) = (self.proposals.as_ref(), self.search);
        (proposals.is_some() || search.is_some()).then_some(Estimate { proposals, search })
    }

    pub fn estimate_note(&self) -> Option<String> {
        self.estimate().map(|estimate| estimate.to_string())
    }

    /// For what needs only each sentence's total, or its parse. Proposals then spare the search.
    pub fn of_whole_sentences(&self) -> Self {
        Self { search: self.search.filter(|_| self.proposals.is_none()), ..self.clone() }
    }

    /// For what needs each word's surprisal. A parser has seen the later words, so its proposals would hide garden paths.
    pub fn word_by_word(&self) -> Self {
        Self { proposals: None, ..self.clone() }
    }

    /// Whether it is as the papers score: single sentences from their start, in f32, and with no renormalizing.
    pub fn is_plain(&self) -> bool {
        let is_renormalized = self.search.is_some_and(|search| search.renormalize);
        self.start_token && self.context_tokens.is_none() && self.precision.is_none() && !is_renormalized
    }

    /// How a perplexity was found, unless it is the exact one of single sentences under a model of words.
    pub fn perplexity_label(&self) -> Option<String> {
        let in_documents = self.context_tokens.map(|tokens| format!("in documents, up to {tokens} tokens at a time"));
        let way = self
            .estimate()
            .map(|estimate| estimate.perplexity_label())
            .or_else(|| self.no_search_note())
            .or(in_documents);
        way.into_iter().chain(self.precision_note()).reduce(|way, precision| format!("{way}; {precision}"))
    }

    pub fn precision_note(&self) -> Option<String> {
        self.precision.map(|precision| format!("in {precision}"))
    }

    fn no_search_note(&self) -> Option<String> {
        self.no_search.then(|| "no search".to_owned())
    }

    /// What must be said beside a score on suites or pairs.
    pub fn notes(&self, sampled_items: Option<usize>, unknown_share: f64) -> impl Iterator<Item = String> + use<> {
        let unknown = 100.0 * unknown_share;
        [
            self.estimate_note(),
            self.no_search_note(),
            self.precision_note(),
            sampled_items.map(|items| format!("a sample of {items} items")),
            self.split_words.then(|| "words split as in treebanks".to_owned()),
            (unknown > 0.0).then(|| format!("{unknown:.1}% of the words unknown")),
        ]
        .into_iter()
        .flatten()
    }
}

impl Default for Scoring {
    fn default() -> Self {
        Self {
            start_token: true,
            search: None,
            proposals: None,
            sample: None,
            split_words: false,
            no_search: false,
            context_tokens: None,
            precision: None,
        }
    }
}
