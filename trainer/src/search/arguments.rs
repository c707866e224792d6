//! The flags of a search.

use std::num::NonZeroUsize;

use clap::Args;
use espalier_corpus::{
    run::{ModelKind, Search},
    switch::Switch,
};

#[derive(Args, Default, PartialEq)]
#[command(next_help_heading = "Search")]
pub struct SearchArguments {
    /// Hypotheses kept after each action [default: 100]
    #[arg(long, value_name = "N")]
    beam: Option<NonZeroUsize>,
    /// Hypotheses kept after each word [default: 10]
    #[arg(long, value_name = "N")]
    word_beam: Option<NonZeroUsize>,
    /// The least number that generate the word in each round, from outside the beam if need be [default: 1 for an RNNG, else 5]
    #[arg(long, value_name = "N")]
    fast_track: Option<usize>,
    /// Phrases open at once [default: as many as training had]
    #[arg(long, value_name = "N")]
    max_open: Option<NonZeroUsize>,
    /// Opens in a row [default: as many as training had]
    #[arg(long, value_name = "N")]
    max_opens_in_a_row: Option<NonZeroUsize>,
    /// Take the softmax over the legal actions alone. Only for comparing with rnng-pytorch
    #[arg(long, switch())]
    renormalize: Option<bool>,
    /// Score PLM or PLM-mask as a plain Transformer, on the words alone
    #[arg(long, switch())]
    no_search: Option<bool>,
}

impl SearchArguments {
    pub fn is_off(&self) -> bool {
        self.no_search == Some(true)
    }

    pub fn has_settings(&self) -> bool {
        *self
            != Self {
                no_search: self.no_search,
                renormalize: self.renormalize.filter(|is_on| !is_on),
                ..Self::default()
            }
    }

    /// Each model has its paper's defaults: Kando et al.'s, or Qian et al.'s.
    pub fn settings(&self, model: ModelKind) -> Search {
        let usual = Search { fast_track: if model == ModelKind::Rnng { 1 } else { 5 }, ..Search::default() };
        Search {
            beam: self.beam.map_or(usual.beam, usize::from),
            word_beam: self.word_beam.map_or(usual.word_beam, usize::from),
            fast_track: self.fast_track.unwrap_or(usual.fast_track),
            max_open: self.max_open.map(usize::from),
            max_opens_in_a_row: self.max_opens_in_a_row.map(usize::from),
            renormalize: self.renormalize == Some(true),
        }
    }
}
