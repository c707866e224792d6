//! The flags that several commands take.

use std::{num::NonZeroUsize, path::PathBuf};

use clap::Args;
use espalier_formats::run::{DeviceChoice, Extent, Precision};

use crate::values::choice;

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
