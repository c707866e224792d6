//! A broken sentence, and how it is shown.

use std::{fmt, ops::RangeInclusive, sync::Arc};

use unicode_width::UnicodeWidthStr;

use super::{Block, Source};

/// On each side of the caret.
const SHOWN_CHARACTERS: usize = 60;

/// The rest of its file can still be read.
#[derive(Debug)]
pub struct Fault {
    pub source: Arc<Source>,
    pub line: usize,
    /// What skipping it leaves out.
    pub lost_lines: RangeInclusive<usize>,
    /// The line up to the caret, and from there on.
    shown: [String; 2],
    pub cause: String,
}

impl Block {
    /// `place` is a slice of this block's text.
    pub(super) fn fault(&self, place: &str, cause: impl Into<String>) -> Fault {
        let (before, after) = self.text.split_at(self.offset_of(place));
        let line_start = before.rfind('\n').map_or(0, |at| at + 1);
        let left = shortened(before[line_start..].chars().rev()).chars().rev().collect();
        Fault {
            source: self.source.clone(),
            line: self.line_of(place),
            lost_lines: self.first_line..=self.first_line + self.text.trim_end().matches('\n').count(),
            shown: [left, shortened(after.chars().take_while(|&c| c != '\n'))],
            cause: cause.into(),
        }
    }
}

/// A tab has no fixed width, and other control characters could steer the terminal.
fn shortened(mut text: impl Iterator<Item = char>) -> String {
    let shown = text.by_ref().take(SHOWN_CHARACTERS).map(|c| if c.is_control() { ' ' } else { c }).collect::<String>();
    shown + text.next().map_or("", |_| "…")
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { source, line, shown: [left, right], cause, .. } = self;
        let indent = " ".repeat(left.width());
        write!(f, "{}:{line}: {cause}\n    | {left}{right}\n    | {indent}^", source.path.display())
    }
}

impl std::error::Error for Fault {}

#[cfg(test)]
mod tests {
    use super::super::{Format, read_text};

    #[test]
    fn the_caret_stands_under_the_cause_after_tabs_wide_characters_and_long_lines() {
        let long = format!("(S {}(V like(d)))", "(N a) ".repeat(99));
        for (format, text, shown) in [
            (
                Format::Conllu,
                "1\t猫\t_\tN\t_\t_\t7\tdep\t_\t_",
                "\n    | 1 猫 _ N _ _ 7 dep _ _\n    |              ^".to_owned(),
            ),
            (Format::Brackets, "(S\n  (N a)))", "\n    |   (N a)))\n    |         ^".to_owned()),
            (Format::Brackets, &long, format!("(V like(d)))\n    | {}^", " ".repeat(61))),
        ] {
            let message = read_text(format, text).remove(0).unwrap_err().to_string();
            assert!(message.ends_with(&shown), "{message}");
        }
    }
}
