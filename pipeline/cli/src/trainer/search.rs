//! The flags that say how a model of words and trees gives its words a probability.

use std::{num::NonZeroUsize, path::PathBuf};

use anyhow::{Result, ensure};
use clap::Args;
use espalier_formats::run::{ModelKind, Run, Scoring, Search, Stop};

use crate::values::{Switch, choice};

#[derive(Args, Clone, Default, PartialEq)]
#[command(next_help_heading = "Search")]
pub struct SearchFlags {
    /// Hypotheses kept after each action [default: 100, or 300 for Pushdown]
    #[arg(long, value_name = "N")]
    beam: Option<NonZeroUsize>,
    /// Hypotheses kept after each word [default: 10, or 300 for Pushdown]
    #[arg(long, value_name = "N")]
    word_beam: Option<NonZeroUsize>,
    /// The least number that generate the word in each round, from outside the beam if need be [default: 1 for an RNNG, else 5]
    #[arg(long, value_name = "N")]
    fast_track: Option<usize>,
    /// A word's search ends once `beam` hypotheses have reached it, or once no open one can be kept [default: count, or sound for a run of modern, of arcs or of Pushdown]
    #[arg(long, value_parser = choice::<Stop>())]
    stop: Option<Stop>,
    /// In place of the beam, a particle filter, which widens where the sentence is ambiguous
    #[arg(long, value_name = "N")]
    particles: Option<NonZeroUsize>,
    /// For perplexity, minimal pairs and `parse`: sum over a parser's N likeliest trees. 0 takes none
    #[arg(long, value_name = "N")]
    proposals: Option<usize>,
    /// The run of `train parser` that proposes them
    #[arg(long, value_name = "RUN")]
    pub parser: Option<PathBuf>,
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

impl SearchFlags {
    pub fn proposals(&self) -> Option<usize> {
        self.proposals.filter(|&trees| trees > 0)
    }

    /// For a command that has another use for the parser.
    pub fn without_an_idle_parser(&self) -> Self {
        Self { parser: self.parser.clone().filter(|_| self.proposals.is_some()), ..self.clone() }
    }

    /// How the model `name` of this kind is scored, but for the proposals. `stop` is its usual one.
    pub fn scoring(&self, name: &str, kind: ModelKind, stop: Stop) -> Result<Scoring> {
        let (no_search, has_trees) = (self.no_search == Some(true), kind.generates_trees());
        let has_settings = *self
            != Self {
                no_search: self.no_search,
                renormalize: self.renormalize.filter(|is_on| !is_on),
                proposals: self.proposals.filter(|&trees| trees == 0),
                ..Self::default()
            };
        ensure!(
            has_trees || !(has_settings || no_search),
            "{name} is a model of words alone, which needs no search. Leave out {}.",
            if no_search { "--no-search" } else { "--beam and the search's other flags" }
        );
        ensure!(
            !no_search || kind.reads_words_alone(),
            "--no-search is for PLM and PLM-mask. {} cannot read words without a tree. Leave it out.",
            kind.title()
        );
        ensure!(
            !(no_search && has_settings),
            "--no-search takes none of the search's other flags. Leave out one or the other."
        );
        ensure!(
            self.particles.is_none()
                || (self.beam.or(self.word_beam), self.fast_track, self.stop) == (None, None, None),
            "--particles takes the place of the beam. Leave out --beam, --word-beam, --fast-track and --stop."
        );
        ensure!(
            self.parser.is_none() || self.proposals.is_some(),
            "--parser is for proposals. Give --proposals 300 too."
        );
        ensure!(
            self.proposals().is_none() || self.renormalize != Some(true),
            "proposals have the model's own probabilities. Leave out --renormalize."
        );
        if let Some(folder) = self.parser.as_ref().filter(|_| self.proposals().is_some()) {
            ensure!(
                Run::is_in(folder) && Run::read(folder)?.settings.model == ModelKind::Parser,
                "{} is no parser. Give --parser a run folder of `make train-parser`.",
                folder.display()
            );
        }
        let usual = Search::usual(kind, stop);
        let search = Search {
            beam: self.beam.map_or(usual.beam, usize::from),
            word_beam: self.word_beam.map_or(usual.word_beam, usize::from),
            fast_track: self.fast_track.unwrap_or(usual.fast_track),
            max_open: self.max_open.map(usize::from),
            max_opens_in_a_row: self.max_opens_in_a_row.map(usize::from),
            renormalize: self.renormalize == Some(true),
            stop: self.stop.unwrap_or(usual.stop),
            particles: None,
        };
        let search = self.particles.map_or(search, |particles| search.with_particles(particles.get()));
        Ok(Scoring { search: (has_trees && !no_search).then_some(search), no_search, ..Scoring::default() })
    }
}
