//! A part of a train split, by its words.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};

const UNITS: [(&str, f64); 4] = [("B", 1e9), ("M", 1e6), ("k", 1e3), ("", 1.0)];

/// The sentences that have at least `from` words before them, and fewer than `to`. So ranges that meet share no sentence.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct WordRange {
    pub from: usize,
    /// Null for the split's end.
    pub to: Option<usize>,
}

fn in_units(words: usize) -> (f64, &'static str) {
    let (unit, size) = UNITS.into_iter().find(|(_, size)| words as f64 >= *size).unwrap_or(("", 1.0));
    (words as f64 / size, unit)
}

/// To two digits, or three from 100 on, such as 8.7M.
pub fn roughly(words: usize) -> String {
    let (number, unit) = in_units(words);
    format!("{}{unit}", if number < 10.0 { (10.0 * number).round() / 10.0 } else { number.round() })
}

/// `None` is `all`.
fn bound(text: &str) -> Result<Option<usize>, &'static str> {
    if text.eq_ignore_ascii_case("all") {
        return Ok(None);
    }
    let of_unit = |(unit, size): (&str, f64)| {
        let number: f64 = text.to_lowercase().strip_suffix(&unit.to_lowercase())?.parse().ok()?;
        let words = (number * size).round();
        (words.is_finite() && words >= 0.0 && (number * size - words).abs() < 1e-3).then_some(Some(words as usize))
    };
    UNITS.into_iter().find_map(of_unit).ok_or("give words such as 50000, 50k, 8.7M or all, or a range such as 1M-8.7M")
}

impl FromStr for WordRange {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (from, to) = text.trim().split_once('-').unwrap_or(("0", text.trim()));
        let (from, to) = (bound(from)?.unwrap_or(usize::MAX), bound(to)?);
        (from < to.unwrap_or(usize::MAX))
            .then_some(Self { from, to })
            .ok_or("that is no word at all. Give a larger end")
    }
}

impl fmt::Display for WordRange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let exactly = |words| {
            let (number, unit) = in_units(words);
            format!("{number}{unit}")
        };
        if self.from > 0 {
            write!(f, "{}-", exactly(self.from))?;
        }
        f.write_str(&self.to.map_or("all".to_owned(), exactly))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_range_reads_as_it_is_written() {
        for (text, from, to) in [
            ("8.7M", 0, Some(8_700_000)),
            ("1M-all", 1_000_000, None),
            ("150-1.234k", 150, Some(1234)),
            ("all", 0, None),
        ] {
            let range: WordRange = text.to_lowercase().parse().unwrap();
            assert_eq!((range, range.to_string()), (WordRange { from, to }, text.to_owned()));
        }
        for text in ["", "0", "1,5M", "2M-1M", "-5", "8.7", "all-all", "nan", "1M-"] {
            assert!(text.parse::<WordRange>().is_err(), "{text}");
        }
        assert_eq!([1_000_012, 8_700_004, 42_400_000, 312].map(roughly), ["1M", "8.7M", "42M", "312"]);
    }
}
