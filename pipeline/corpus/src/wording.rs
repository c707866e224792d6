//! Advice in the user's terms. Messages are written with flags, and under make they name its variables instead.

use std::{env, sync::LazyLock};

use clap::Parser;

use crate::files;

/// What may follow a flag in a message as its value, besides a number or a placeholder in capitals.
const VALUES: &str =
    "any auto cpu cuda cuda:N cu126 mps document sentence none replay self utf-16le utf-16be bf16 tf32 f32";
const SWITCHES: &str = "skip-invalid leaf-phrases projectivize renormalize no-search cuda-graphs";
const ASIDE: &str = " (for make, ";

/// The Makefile lists each variable with its flag, as `BATCH_SIZE:batch-size`.
static VARIABLES: LazyLock<String> = LazyLock::new(|| env::var("ESPALIER_MAKE_VARIABLES").unwrap_or_default());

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
    let (typed, rest) = match (SWITCHES.split(' ').any(|switch| switch == flag), is_value) {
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

pub fn for_the_user(text: &str) -> String {
    with_variables(text, &VARIABLES)
}

/// The program's arguments. Where clap refuses a flag that came from make, the variable is named too.
pub fn arguments<T: Parser>() -> T {
    T::try_parse().unwrap_or_else(|error| {
        let complaint = error.to_string();
        let complaint = complaint.split("\n\n").next().filter(|_| error.use_stderr()).unwrap_or_default();
        let flags =
            complaint.split("--").skip(1).map(|rest| split_after(rest, |c| c.is_ascii_lowercase() || c == '-').0);
        error.print().ok();
        for (flag, variable) in flags.filter_map(|flag| Some((flag, variable_of(flag, &VARIABLES)?))) {
            files::note(format!("In make, `--{flag}` is {variable}."));
        }
        std::process::exit(error.exit_code())
    })
}

/// What the user typed.
pub fn command_line() -> String {
    let words = Vec::from_iter(env::args_os().map(|word| word.to_string_lossy().into_owned()));
    let own = || shlex::try_join(words.iter().map(String::as_str)).unwrap_or_default();
    env::var("ESPALIER_MAKE_COMMAND").unwrap_or_else(|_| own())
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
    }
}
