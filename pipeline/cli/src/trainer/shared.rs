//! The flags that several commands take.

use std::{num::NonZeroUsize, path::PathBuf};

use anyhow::{Result, ensure};
use clap::Args;
use espalier_formats::run::{DeviceChoice, Extent, ModelKind, Precision, Scoring, Search};

use crate::values::{Switch, choice};

#[derive(Args)]
#[command(next_help_heading = "Hardware")]
pub struct HardwareFlags {
    /// auto, cpu, cuda, cuda:N or mps
    #[arg(long, default_value = "auto")]
    pub device: DeviceChoice,
    /// Of matrix products. Scores are in f32 unless this is bf16. Weights, softmaxes and losses always are
    #[arg(long, default_value = "auto", value_parser = choice::<Precision>())]
    pub precision: Precision,
    /// Processes to start on this machine, by MPI [default: those that mpirun or srun started, else 1]
    #[arg(long, value_name = "N")]
    pub nproc: Option<NonZeroUsize>,
    /// Each process's threads on the CPU [default: one for each core that it may use, shared out among processes]
    #[arg(long, value_name = "N")]
    pub threads: Option<NonZeroUsize>,
    /// The most tokens in one pass. Larger batches are split, with the same result [default: 2048, or what fits the GPU]
    #[arg(long, value_name = "N")]
    pub micro_batch_tokens: Option<NonZeroUsize>,
}

#[derive(Args)]
pub struct RevisionFlag {
    /// A hub model's branch, tag or commit, such as Pythia's step1000. NAME@REVISION says the same
    #[arg(long, value_name = "REVISION")]
    pub revision: Option<String>,
}

impl RevisionFlag {
    pub fn of(&self, model: &str) -> String {
        self.revision.as_ref().map_or(model.to_owned(), |revision| format!("{model}@{revision}"))
    }
}

#[derive(Args)]
pub struct ContextFlags {
    /// Whether a document's sentences follow each other in one context [default: sentence, and in evaluation the run's]
    #[arg(long, value_parser = choice::<Extent>())]
    pub context: Option<Extent>,
    /// A longer document is cut between sentences [default: the run's; else 512 at small, and the model's whole context at base]
    #[arg(long, value_name = "N")]
    pub context_tokens: Option<NonZeroUsize>,
}

#[derive(Args)]
pub struct StoreFlags {
    /// Keep the results under FOLDER/eval [default: the run's folder]
    #[arg(long, value_name = "FOLDER")]
    pub out: Option<PathBuf>,
    /// Keep those of a model that is no run's in a folder inside this one. The report reads OUTPUTS/models
    #[arg(long, value_name = "FOLDER")]
    pub out_in: Option<PathBuf>,
}

#[derive(Args, Default, PartialEq)]
#[command(next_help_heading = "Search")]
pub struct SearchFlags {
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

impl SearchFlags {
    /// How the model `name` of this kind is scored.
    pub fn scoring(&self, name: &str, kind: ModelKind) -> Result<Scoring> {
        let (no_search, has_trees) = (self.no_search == Some(true), kind.generates_trees());
        let has_settings = *self
            != Self {
                no_search: self.no_search,
                renormalize: self.renormalize.filter(|is_on| !is_on),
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
        let usual = Search::usual(kind);
        let search = Search {
            beam: self.beam.map_or(usual.beam, usize::from),
            word_beam: self.word_beam.map_or(usual.word_beam, usize::from),
            fast_track: self.fast_track.unwrap_or(usual.fast_track),
            max_open: self.max_open.map(usize::from),
            max_opens_in_a_row: self.max_opens_in_a_row.map(usize::from),
            renormalize: self.renormalize == Some(true),
        };
        Ok(Scoring { search: (has_trees && !no_search).then_some(search), no_search, ..Scoring::default() })
    }
}
