//! The suites and pairs that `evaluate` is given, and which of them suit the model.

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use espalier_corpus::{files, language};

use super::{
    pairs::{self, FormatArguments, Set},
    reader::Reader,
    syntaxgym::{self, Suite},
};
use crate::team;

#[derive(Args)]
pub struct TargetedArguments {
    /// A folder of test suites in SyntaxGym's format
    #[arg(long, value_name = "FOLDER")]
    syntaxgym: Option<PathBuf>,
    /// Minimal pairs: a published set such as BLiMP or CLAMS, or a CSV or TSV with the columns good and bad. It may be given again
    #[arg(long, value_name = "FOLDER")]
    pairs: Vec<PathBuf>,
    #[command(flatten)]
    format: FormatArguments,
    /// Skip the suites and pairs of other languages: a code such as en, auto for the model's, or any
    #[arg(long, value_name = "CODE", default_value = "any", overrides_with = "language", value_parser = language_code)]
    language: String,
}

fn language_code(text: &str) -> Result<String, &'static str> {
    let is_code = (2..=3).contains(&language::normalized(text).len());
    (is_code || text == "auto").then(|| text.to_owned()).ok_or("give any, auto, or a code such as en or de")
}

pub struct Targeted {
    pub suites: Vec<Suite>,
    pub sets: Vec<Set>,
}

impl TargetedArguments {
    pub fn is_empty(&self) -> bool {
        self.syntaxgym.is_none() && self.pairs.is_empty()
    }

    pub fn read(&self) -> Result<Targeted> {
        let suites = self.syntaxgym.as_deref().map(syntaxgym::read_suites).transpose()?.unwrap_or_default();
        Ok(Targeted { suites, sets: pairs::read_sets(&self.pairs, &self.format)? })
    }

    /// Gives the names of what it leaves out. Where either language is in doubt, it leaves out nothing.
    pub fn keep_own_language(&self, Targeted { suites, sets }: &mut Targeted, reader: &Reader) -> Vec<String> {
        let own = match self.language.as_str() {
            "any" => None,
            "auto" => reader.language(),
            code => Some(language::normalized(code)),
        };
        let Some(own) = own else { return Vec::new() };
        let (mut skipped, mut doubtful) = (Vec::new(), Vec::new());
        let mut suits = |name: &String, language: Option<String>| {
            doubtful.extend(language.is_none().then(|| name.clone()));
            let other = language.filter(|language| *language != own);
            other.map(|other| skipped.push((other, name.clone()))).is_none()
        };
        let mut languages = syntaxgym::languages(suites).into_iter();
        suites.retain(|suite| suits(&suite.meta.name, languages.next().flatten()));
        sets.retain(|set| suits(&set.name, set.language()));
        if !doubtful.is_empty() {
            team::say(format!(
                "The language of {} is not known, and is taken to be the model's, {own}.",
                doubtful.join(", ")
            ));
        }
        for alike in skipped.chunk_by(|a, b| a.0 == b.0) {
            let names: Vec<&str> = alike.iter().map(|(_, name)| name.as_str()).collect();
            team::say(format!(
                "Skipping {}: the language is {}, and the model's is {own}. --language any (for make, LANGUAGE=any) scores all.",
                names.join(", "),
                alike[0].0
            ));
        }
        skipped.into_iter().map(|(_, name)| name).collect()
    }
}

#[derive(Args)]
pub struct ListArguments {
    /// As --syntaxgym
    #[arg(conflicts_with = "syntaxgym", required_unless_present_any = ["syntaxgym", "pairs"])]
    folder: Option<PathBuf>,
    #[command(flatten)]
    targeted: TargetedArguments,
}

/// The command `suites`.
pub fn list(ListArguments { folder, targeted }: ListArguments) -> Result<()> {
    let Targeted { suites, sets } =
        TargetedArguments { syntaxgym: folder.or(targeted.syntaxgym), ..targeted }.read()?;
    suites.iter().try_for_each(|suite| files::print(format!("{}: {} items", suite.meta.name, suite.items.len())))?;
    sets.iter().try_for_each(|set| files::print(format!("{}: {} pairs", set.name, set.pairs.len())))
}
