//! The flags of `evaluate`, `probe` and `suites`.

use std::{num::NonZeroUsize, path::PathBuf};

use anyhow::{Result, ensure};
use clap::Args;
use espalier_formats::{
    dataset::Split,
    items::{
        pairs::PairFormat,
        sets::{Set, read_sets},
        suite::{Condition, Suite},
        suite_files::{SuiteFormat, own_title, read_suites},
    },
    run::{ModelKind, Scoring, Stop},
};
use espalier_io::encoding::Encoding;
use espalier_syntax::language;
use log::{info, warn};

use super::{ContextFlags, HardwareFlags, RevisionFlag, SearchFlags, StoreFlags};
use crate::{
    console,
    values::{Switch, choice},
};

#[derive(Args)]
pub struct EvaluateFlags {
    /// A run folder, a Transformers folder, or a hub name
    pub model: String,
    #[command(flatten)]
    pub revision: RevisionFlag,
    /// Measure perplexity, and attention loss or bracket F1, on this dataset [default: the run's, unless suites or pairs are given]
    #[arg(long, value_name = "DATASET")]
    pub data: Option<PathBuf>,
    /// The split to measure [default: dev]
    #[arg(long, value_parser = choice::<Split>())]
    pub split: Option<Split>,
    #[command(flatten)]
    pub targeted: TargetedFlags,
    /// Give the model no start token, and leave each sentence's first token unscored
    #[arg(long)]
    pub no_start_token: bool,
    /// The words of suites and pairs are split as the treebank's already: only split at spaces
    #[arg(long)]
    pub pre_split: bool,
    /// Score a seeded sample: N sentences of the split, and about N items of the suites and of each set of pairs
    #[arg(long, value_name = "N")]
    pub sample: Option<NonZeroUsize>,
    /// Likewise for the split alone, whatever --sample says
    #[arg(long, value_name = "N")]
    pub sample_sentences: Option<NonZeroUsize>,
    /// Compute nothing, and end with status 3 unless every result is stored already
    #[arg(long)]
    pub check: bool,
    /// For `espalier`, and no part of the interface: dev, test, and then the suites and pairs, each with its own summary
    #[arg(long, hide = true)]
    pub every_split: bool,
    /// Likewise: then all of it again, with no sample and no search
    #[arg(long, hide = true)]
    pub then_plain: bool,
    /// Likewise: each summary says whose it is
    #[arg(long, hide = true)]
    pub among_others: bool,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
    #[command(flatten)]
    pub context: ContextFlags,
    #[command(flatten)]
    pub store: StoreFlags,
    #[command(flatten)]
    pub search: SearchFlags,
    #[command(flatten)]
    pub hardware: HardwareFlags,
}

impl EvaluateFlags {
    pub fn scoring(&self, name: &str, kind: ModelKind, stop: Stop) -> Result<Scoring> {
        ensure!(
            !self.no_start_token || !kind.generates_trees(),
            "{name} generates trees, and has no start token to do without. Leave out --no-start-token."
        );
        Ok(Scoring { start_token: !self.no_start_token, ..self.search.scoring(name, kind, stop)? })
    }
}

#[derive(Args)]
pub struct ProbeFlags {
    /// A run folder, a Transformers folder, or a hub name
    pub model: String,
    #[command(flatten)]
    pub revision: RevisionFlag,
    /// A dataset with trees [default: the run's]
    #[arg(long, value_name = "DATASET")]
    pub data: Option<PathBuf>,
    /// The split to measure
    #[arg(long, default_value = "dev", value_parser = choice::<Split>())]
    pub split: Split,
    /// Print JSON, and not a table
    #[arg(long)]
    pub json: bool,
    #[command(flatten)]
    pub store: StoreFlags,
    #[command(flatten)]
    pub hardware: HardwareFlags,
}

#[derive(Args)]
pub struct SuitesFlags {
    /// As --syntaxgym
    #[arg(conflicts_with = "syntaxgym", required_unless_present_any = ["syntaxgym", "pairs"])]
    pub folder: Option<PathBuf>,
    #[command(flatten)]
    pub targeted: TargetedFlags,
}

#[derive(Args)]
pub struct TargetedFlags {
    /// A test suite, as SyntaxGym's JSON or as a CSV or TSV, or a folder of them
    #[arg(long, value_name = "PATH")]
    pub syntaxgym: Option<PathBuf>,
    /// The suite's prediction, such as "(verb;%ambiguous%) > (verb;%control%)". It may be given again
    #[arg(long, value_name = "FORMULA")]
    pub predict: Vec<String>,
    /// The columns that hold the regions, in their order, where a suite's table has a row for each sentence
    #[arg(long, value_name = "A,B,C", value_delimiter = ',')]
    pub regions: Vec<String>,
    /// Minimal pairs: a published set such as BLiMP or CLAMS, or a CSV or TSV with the columns good and bad. It may be given again
    #[arg(long, value_name = "FOLDER")]
    pub pairs: Vec<PathBuf>,
    /// The column, or JSON field, of the pairs' good sentences [default: good, or that of a published set]
    #[arg(long, value_name = "NAME")]
    pub good_column: Option<String>,
    /// Likewise that of the bad ones
    #[arg(long, value_name = "NAME")]
    pub bad_column: Option<String>,
    /// Whether the cells of a table of items may be in quotation marks [default: in a CSV, and in a TSV whose header is]
    #[arg(long, switch())]
    pub quoted: Option<bool>,
    /// That of the files of pairs and the tables of suites, unless they have a byte-order mark
    #[arg(long, value_name = "NAME", default_value_t)]
    pub encoding: Encoding,
    /// Skip the suites and pairs of other languages: a code such as en, auto for the model's, or any
    #[arg(long, value_name = "CODE", default_value = "any", overrides_with = "language", value_parser = language_code)]
    pub language: String,
}

fn language_code(text: &str) -> Result<String, &'static str> {
    let is_code = (2..=3).contains(&language::normalized(text).len());
    (is_code || text == "auto").then(|| text.to_owned()).ok_or("give any, auto, or a code such as en or de")
}

pub struct Targeted {
    pub suites: Vec<Suite>,
    /// What the suites go by, unless they are SyntaxGym's.
    pub own_title: Option<String>,
    pub sets: Vec<Set>,
}

impl Targeted {
    pub fn warn_of_doubts(&self) {
        self.suites.iter().flat_map(|suite| &suite.doubts).for_each(|doubt| warn!("{doubt}"));
    }
}

impl TargetedFlags {
    pub fn is_empty(&self) -> bool {
        self.syntaxgym.is_none() && self.pairs.is_empty()
    }

    pub fn read(&self) -> Result<Targeted> {
        let (good_column, bad_column) = (self.good_column.clone(), self.bad_column.clone());
        let format = PairFormat {
            good_column,
            bad_column,
            quoted: self.quoted,
            encoding: self.encoding,
            is_heeded: false.into(),
        };
        let sets = read_sets(&self.pairs, &format)?;
        let Some(place) = &self.syntaxgym else {
            ensure!(
                self.predict.is_empty() && self.regions.is_empty(),
                "--predict and --regions are for a suite. Name its file with --syntaxgym."
            );
            return Ok(Targeted { suites: Vec::new(), own_title: None, sets });
        };
        let (predictions, regions) = (self.predict.clone(), self.regions.clone());
        let suites =
            read_suites(place, &SuiteFormat { predictions, regions, quoted: self.quoted, encoding: self.encoding })?;
        Ok(Targeted { own_title: own_title(place, &suites)?, suites, sets })
    }
}

impl SuitesFlags {
    pub fn list(self) -> Result<()> {
        let targeted = TargetedFlags { syntaxgym: self.folder.or(self.targeted.syntaxgym), ..self.targeted }.read()?;
        targeted.warn_of_doubts();
        let Targeted { suites, sets, .. } = targeted;
        suites
            .iter()
            .try_for_each(|suite| console::print(format!("{}: {} items", suite.meta.name, suite.items.len())))?;
        for suite in suites.iter().filter(|suite| suite.is_table) {
            let sentence = |own: &Condition| format!("\n    {}: {}", own.condition_name, own.words().join(" "));
            info!(
                "The first item of {} reads:{}",
                suite.meta.name,
                String::from_iter(suite.items[0].conditions.iter().map(sentence))
            );
        }
        sets.iter().try_for_each(|set| console::print(format!("{}: {} pairs", set.name, set.pairs.len())))
    }
}
