//! What the Python package asks, as one line of JSON.

use std::path::PathBuf;

use anyhow::{Result, bail};
use clap::{Args, FromArgMatches};
use espalier_cli::{trainer::ServeFlags, wording};
use espalier_formats::{items::delimited::Delimited, run::Table};
use serde::Deserialize;

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Command {
    Surprisal,
    /// The sum of each line's surprisals.
    Score,
    Parse,
    Draw,
    Evaluate,
    Annotate,
}

#[derive(Deserialize)]
pub struct Request {
    pub command: Command,
    /// Python's working directory.
    pub folder: PathBuf,
    /// As the command takes them.
    flags: Vec<String>,
    /// The command's arguments after the model.
    arguments: Vec<String>,
    pub input: Input,
}

/// In place of the command's file.
#[derive(Deserialize)]
pub struct Input {
    /// For messages.
    pub name: String,
    pub lines: Vec<String>,
    /// Given for a table: each heading, with its cells if they matter.
    columns: Option<Vec<(String, Vec<String>)>>,
}

impl Input {
    pub fn place(&self, index: usize) -> String {
        format!("{}[{index}]", self.name)
    }

    /// The first columns of a table that has a row for each of these lines' numbers.
    pub fn sentences(&self, numbers: impl Iterator<Item = usize> + Clone) -> Table {
        let texts = numbers.clone().map(|number| &self.lines[number - 1]);
        Table::new("").integers("sentence_id", numbers).texts("sentence", texts)
    }

    pub fn take_table(&mut self) -> Option<Delimited> {
        let (header, mut columns): (Vec<_>, Vec<_>) =
            self.columns.take()?.into_iter().map(|(heading, cells)| (heading, cells.into_iter())).unzip();
        let rows = 0..columns.iter().map(ExactSizeIterator::len).max().unwrap_or(0);
        let rows = rows.map(|_| columns.iter_mut().map(|cells| cells.next().unwrap_or_default()).collect());
        Some(Delimited::in_memory(self.name.clone(), header, rows.collect()))
    }
}

impl Request {
    /// Refuses those that would be passed over.
    pub fn flags<T: Args + FromArgMatches>(&self, model: &str) -> Result<T> {
        let of_loading = ServeFlags::augment_args(clap::Command::new(""));
        for flag in self.flags.iter().filter_map(|word| word.strip_prefix("--")?.split('=').next()) {
            let is_of_a_file = match self.command {
                Command::Evaluate => ["json", "check", "help"].contains(&flag),
                Command::Surprisal | Command::Score if flag == "format" => true,
                Command::Annotate if flag == "encoding" => self.arguments.is_empty(),
                _ => ["out", "spreadsheet", "share", "quoted", "encoding", "help"].contains(&flag),
            };
            if of_loading.get_arguments().any(|own| own.get_long() == Some(flag)) {
                bail!("--{flag} is chosen when the model is loaded. Give it to espalier.load.");
            } else if is_of_a_file {
                bail!("--{flag} is for the command line, where files are read and written. Leave it out.");
            }
        }
        wording::parse(&[&self.flags[..], &["--".to_owned(), model.to_owned()], &self.arguments].concat())
    }
}
