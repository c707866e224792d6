//! What an interval says of a claim.

use std::fmt;

use super::observed::Metric;
use crate::bootstrap::Interval;

/// The papers give none for "equal" or "no worse".
const MARGIN_IN_POINTS: f64 = 2.0;
const MARGIN_IN_PERCENT: f64 = 3.0;

#[derive(Clone, Copy)]
pub enum Relation {
    Beats,
    NoWorse,
    Equals,
}

impl fmt::Display for Relation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(["beats", "is no worse than", "equals"][*self as usize])
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Verdict {
    Supported,
    Contradicted,
    Undecided,
    NotRun,
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(["supported", "contradicted", "undecided", "not run"][*self as usize])
    }
}

impl Verdict {
    pub const ALL: [Self; 4] = [Self::Supported, Self::Contradicted, Self::Undecided, Self::NotRun];

    /// `difference` is the first's score less the second's.
    pub fn of(relation: Relation, metric: Metric, difference: Interval) -> Self {
        let Some([low, high]) = difference.ends else { return Self::Undecided };
        let (least_gain, most_gain, margin) = match metric {
            Metric::Perplexity(_) => (-high, -low, MARGIN_IN_PERCENT),
            _ => (low, high, MARGIN_IN_POINTS),
        };
        let (floor, ceiling) = match relation {
            Relation::Beats => (0.0, f64::INFINITY),
            Relation::NoWorse => (-margin, f64::INFINITY),
            Relation::Equals => (-margin, margin),
        };
        match () {
            _ if least_gain > floor && most_gain < ceiling => Self::Supported,
            _ if most_gain < floor || least_gain > ceiling => Self::Contradicted,
            _ => Self::Undecided,
        }
    }

    /// Of a claim that asserts them all.
    pub fn of_all(parts: &[Self]) -> Self {
        let unanimous =
            [Self::NotRun, Self::Supported].into_iter().find(|verdict| parts.iter().all(|part| part == verdict));
        unanimous.unwrap_or(if parts.contains(&Self::Contradicted) { Self::Contradicted } else { Self::Undecided })
    }
}

#[cfg(test)]
mod tests {
    use espalier_formats::dataset::Split;

    use super::{Relation::*, Verdict::*, *};

    #[test]
    fn an_interval_must_lie_wholly_on_one_side() {
        let (accuracy, perplexity) = (Metric::SyntaxGym, Metric::Perplexity(Split::Dev));
        for (metric, ends, expected) in [
            (accuracy, Some([0.1, 1.9]), [Supported, Supported, Supported]),
            (accuracy, Some([0.0, 0.0]), [Undecided, Supported, Supported]),
            (accuracy, Some([2.1, 5.0]), [Supported, Supported, Contradicted]),
            (accuracy, Some([-2.5, -0.1]), [Contradicted, Undecided, Undecided]),
            (accuracy, Some([-5.0, -2.1]), [Contradicted; 3]),
            (accuracy, None, [Undecided; 3]),
            (perplexity, Some([0.1, 2.9]), [Contradicted, Supported, Supported]),
            (perplexity, Some([-9.0, -2.9]), [Supported, Supported, Undecided]),
            (perplexity, Some([3.1, 4.0]), [Contradicted; 3]),
        ] {
            assert_eq!(
                [Beats, NoWorse, Equals].map(|relation| Verdict::of(relation, metric, Interval { mean: 0.0, ends })),
                expected,
                "{ends:?}"
            );
        }
        let parts = [[Supported; 2], [Supported, NotRun], [Undecided, Contradicted], [NotRun; 2]];
        assert_eq!(parts.map(|parts| Verdict::of_all(&parts)), [Supported, Undecided, Contradicted, NotRun]);
    }
}
