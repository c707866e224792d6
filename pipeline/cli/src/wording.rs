//! Advice in the user's terms. Messages are written with flags, and under make they name its variables instead.

use std::{env, path::Path, sync::OnceLock};

use anyhow::{Result, anyhow};
use clap::{Args, FromArgMatches, error::ContextKind};
use serde::{Deserialize, Serialize};

/// What may follow a flag in a message as its value, besides a number or a placeholder in capitals.
const VALUES: &str = "any auto cpu cuda cuda:N cu126 mps document sentence none replay self utf-16le utf-16be bf16 tf32 f32 words llama muon modern sound datasets checkpoints all";
const SWITCHES: &str = "skip-invalid leaf-phrases projectivize renormalize no-search cuda-graphs quoted pre-split no-start-token qk-norm tied-head zero-init keep-best projective all-figures spreadsheet";
const ASIDE: &str = " (for make, ";

/// What the user has typed, for this process and those that it starts.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Typed {
    pub command: String,
    /// Under make, each variable with its flag, as `BATCH_SIZE:batch-size`.
    pub variables: String,
}

pub const TYPED_VARIABLE: &str = "ESPALIER_TYPED";
pub static TYPED: OnceLock<Typed> = OnceLock::new();

pub fn typed() -> &'static Typed {
    TYPED.get_or_init(|| {
        let words = Vec::from_iter(env::args_os().map(|word| word.to_string_lossy().into_owned()));
        let command = shlex::try_join(words.iter().map(String::as_str)).unwrap_or_default();
        let inherited = env::var(TYPED_VARIABLE).ok().and_then(|typed| serde_json::from_str(&typed).ok());
        inherited.unwrap_or(Typed { command, variables: String::new() })
    })
}

fn variable_of<'a>(flag: &str, variables: &'a str) -> Option<&'a str> {
    variables.split(' ').find_map(|pair| pair.strip_suffix(flag)?.strip_suffix(':'))
}

fn split_after(text: &str, belongs: impl Fn(char) -> bool) -> (&str, &str) {
    text.split_at(text.find(|c| !belongs(c)).unwrap_or(text.len()))
}

/// From the text after a `--` to the variable as it is typed, and the text after that.
fn translated<'a>(text: &'a str, variables: &str) -> Option<(String, &'a str)> {
    let (flag, rest) = split_after(text, |c| c.is_ascii_lowercase() || c == '-');
    let variable = variable_of(flag, variables)?;
    let word = split_after(rest.strip_prefix(' ').unwrap_or_default(), |c| !c.is_whitespace()).0;
    let value = word.trim_end_matches(['.', ',', ':', ';', ')']);
    let is_value = VALUES.split(' ').any(|known| known == value)
        || value.starts_with(|c: char| c.is_ascii_digit())
        || !value.is_empty() && value.chars().all(|c| c.is_ascii_uppercase());
    let (typed, rest) = match (SWITCHES.split(' ').any(|switch| switch == flag) && !rest.starts_with('='), is_value) {
        (true, _) => (format!("{variable}=1"), rest),
        (false, true) => (format!("{variable}={value}"), &rest[1 + value.len()..]),
        (false, false) => (variable.to_owned(), rest),
    };
    Some((typed, rest.strip_prefix(ASIDE).and_then(|aside| aside.split_once(')')).map_or(rest, |(_, rest)| rest)))
}

/// A command in backquotes, a user's text in quotation marks and an excerpt from a file stay as they are.
fn with_variables(text: &str, variables: &str) -> String {
    let mut said = String::new();
    for mut line in text.split_inclusive('\n') {
        let (start, is_excerpt) = (said.len(), line.starts_with("    |"));
        while let Some((before, after)) = line.split_once("--").filter(|_| !is_excerpt) {
            said += before;
            let is_quoted = ['`', '"'].iter().any(|&mark| said[start..].matches(mark).count() % 2 == 1);
            let starts_a_word = said.len() == start || said.ends_with([' ', '(']);
            let (typed, rest) = translated(after, variables)
                .filter(|_| starts_a_word && !is_quoted)
                .unwrap_or(("--".to_owned(), after));
            said += &typed;
            line = rest;
        }
        said += line;
    }
    said
}

/// For a user of `espalier` alone, `make train-tpt LR=1` becomes `espalier train tpt --lr=1`.
fn without_make(text: &str) -> String {
    let word = |word: &str| match word.split_once('=') {
        Some((variable, value)) => format!("--{}={value}", variable.to_lowercase().replace('_', "-")),
        None => word.replacen("train-", "train ", 1),
    };
    let part = |(at, part): (usize, &str)| match part.strip_prefix("make ").filter(|_| at % 2 == 1) {
        Some(words) => format!("espalier {}", Vec::from_iter(words.split(' ').map(word)).join(" ")),
        None => part.to_owned(),
    };
    Vec::from_iter(text.split('`').enumerate().map(part)).join("`")
}

pub fn for_the_user(text: &str) -> String {
    let Typed { command, variables } = typed();
    let program = shlex::Shlex::new(command).next().unwrap_or_default();
    if Path::new(&program).ends_with("espalier") && variables.is_empty() {
        without_make(text)
    } else {
        with_variables(text, variables)
    }
}

/// Reads flags that this program has put together. Where one that came from make is refused, its variable is named too.
pub fn parse<T: Args + FromArgMatches>(words: &[String]) -> Result<T> {
    let command = T::augment_args(clap::Command::new("").no_binary_name(true));
    command.try_get_matches_from(words).and_then(|matches| T::from_arg_matches(&matches)).map_err(|error| {
        if !error.use_stderr() {
            error.exit();
        }
        let complaint = error.to_string();
        let complaint = complaint.split("\n\n").next().unwrap_or_default().trim_start_matches("error: ");
        let flags =
            complaint.split("--").skip(1).map(|rest| split_after(rest, |c| c.is_ascii_lowercase() || c == '-').0);
        let named = |flag| Some(format!("\nIn make, `--{flag}` is {}.", variable_of(flag, &typed().variables)?));
        let meant = error.get(ContextKind::SuggestedArg).map(|flag| format!(". Did you mean {flag}?"));
        anyhow!("{complaint}{}{}", meant.unwrap_or_default(), String::from_iter(flags.filter_map(named)))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn flags_become_variables_except_in_commands_and_the_users_own_text() {
        let variables = "LR:lr SCAFFOLD:scaffold SKIP_INVALID:skip-invalid MICRO_BATCH_TOKENS:micro-batch-tokens";
        for (written, said) in [
            ("Lower --lr, or give --scaffold replay.", "Lower LR, or give SCAFFOLD=replay."),
            ("--scaffold is for text; --out and --l stay", "SCAFFOLD is for text; --out and --l stay"),
            ("Going on with --micro-batch-tokens 64.", "Going on with MICRO_BATCH_TOKENS=64."),
            ("Give --skip-invalid (for make, SKIP_INVALID=1). Or", "Give SKIP_INVALID=1. Or"),
            (
                "Run `a --lr 1` on \"b --lr\" or c--lr\n    | --lr\n--lr",
                "Run `a --lr 1` on \"b --lr\" or c--lr\n    | --lr\nLR",
            ),
        ] {
            assert_eq!([variables, ""].map(|variables| with_variables(written, variables)), [said, written]);
        }
        assert_eq!(
            without_make("make it: `make train-plm-mask MAX_WORDS=9`"),
            "make it: `espalier train plm-mask --max-words=9`"
        );
    }
}
