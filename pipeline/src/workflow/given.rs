//! The flags that a user has given a task. Each step of the task takes those that it has, and parses them into its type.

use std::{
    collections::BTreeMap,
    fmt::{self, Display},
};

use anyhow::{Context, Result};
use clap::{Arg, ArgMatches, Args, FromArgMatches, builder::Resettable::Reset, parser::ValueSource};
use espalier_cli::wording;

/// Flags of the steps that the workflow sets itself.
const NOT_THE_USERS: [&str; 9] = ["data", "out", "out-in", "check", "split", "model", "measured", "remember", "fresh"];

/// A step's flags, each standing alone. Those with no heading of their own get this one.
pub fn flags_of<Step: Args>(heading: &'static str) -> Vec<Arg> {
    let step = Step::augment_args(clap::Command::new("").next_help_heading(heading));
    let is_users =
        |flag: &&Arg| !flag.is_hide_set() && flag.get_long().is_some_and(|name| !NOT_THE_USERS.contains(&name));
    step.get_arguments().filter(is_users).map(|flag| flag.clone().requires(Reset).conflicts_with(Reset)).collect()
}

pub fn has(flags: &[Arg], name: &str) -> bool {
    flags.iter().any(|flag| flag.get_long() == Some(name))
}

pub fn is_off(value: &str) -> bool {
    ["0", "n", "no", "f", "false", "off"].contains(&&*value.to_lowercase())
}

pub fn is_on(value: &str) -> bool {
    ["1", "y", "yes", "t", "true", "on"].contains(&&*value.to_lowercase())
}

/// Each of make's variables is a flag in capitals.
pub fn variable(flag: &str) -> String {
    flag.trim_end_matches("-folder").to_uppercase().replace('-', "_")
}

#[derive(Clone, Default, PartialEq)]
pub struct Given {
    /// Each flag's name and value.
    pub flags: Vec<(String, String)>,
    /// The words of flags such as `train-flags`, where a shell has expanded them.
    pub expanded: BTreeMap<String, Vec<String>>,
    /// Under make, how to call it again.
    pub make: Option<String>,
}

impl Given {
    pub fn on_the_command_line(flags: &[Arg], matches: &ArgMatches) -> Self {
        let (matches, mut given) = (matches.subcommand().map_or(matches, |(_, own)| own), Self::default());
        for (id, name) in flags.iter().filter_map(|flag| Some((flag.get_id().as_str(), flag.get_long()?))) {
            let values = matches.get_raw(id).filter(|_| matches.value_source(id) == Some(ValueSource::CommandLine));
            given = values.into_iter().flatten().fold(given, |given, value| given.and(name, value.display()));
        }
        given
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.flags.iter().find_map(|(own, value)| (own == name).then_some(value.as_str()))
    }

    pub fn has(&self, name: &str) -> bool {
        self.get(name).is_some()
    }

    pub fn and(mut self, name: &str, value: impl Display) -> Self {
        self.flags.push((name.to_owned(), value.to_string()));
        self
    }

    /// With these values for a flag that was not given.
    pub fn or(self, name: &str, values: impl IntoIterator<Item = impl Display>) -> Self {
        if self.has(name) { self } else { values.into_iter().fold(self, |given, value| given.and(name, value)) }
    }

    pub fn without(&self, is_left_out: impl Fn(&str) -> bool) -> Self {
        Self { flags: self.flags.iter().filter(|(name, _)| !is_left_out(name)).cloned().collect(), ..self.clone() }
    }

    /// The step's own flags, and then the words of the flag `further`.
    pub fn words<Step: Args>(&self, further: &str) -> Result<Vec<String>> {
        let flags = flags_of::<Step>("");
        let word = |(name, value): &(String, String)| {
            let is_bare = !flags.iter().find(|flag| flag.get_long() == Some(name))?.get_action().takes_values();
            (!is_bare || !is_off(value))
                .then(|| if is_bare && is_on(value) { format!("--{name}") } else { format!("--{name}={value}") })
        };
        let words = self.expanded.get(further).cloned().or_else(|| shlex::split(self.get(further).unwrap_or_default()));
        let words = words.with_context(|| format!("--{further} has a quotation mark that is not closed. Close it."))?;
        Ok(self.flags.iter().filter_map(word).chain(words).collect())
    }

    pub fn parse<Step: Args + FromArgMatches>(&self) -> Result<Step> {
        wording::parse(&self.words::<Step>("")?)
    }
}

/// As a user would type them in a shell, each after a space.
impl Display for Given {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.flags.iter().try_for_each(|(name, value)| {
            let value = shlex::try_quote(value).map_err(|_| fmt::Error)?;
            if self.make.is_some() { write!(f, " {}={value}", variable(name)) } else { write!(f, " --{name}={value}") }
        })
    }
}
