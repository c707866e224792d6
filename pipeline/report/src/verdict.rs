//! What an interval says of a claim, and when it says nothing.

use std::fmt;

use espalier_formats::bootstrap::Interval;

use crate::tally::{Kind, Tally};

/// The papers give none for "equal" or "no worse".
const MARGIN_IN_POINTS: f64 = 2.0;
pub const MARGIN_IN_PERCENT: f64 = 3.0;
/// With more, a perplexity says as much about the search as about the model.
const MOST_SEARCH_ERRORS: f64 = 0.2;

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
    Withheld,
    NotRun,
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(["supported", "contradicted", "undecided", "withheld", "not run"][*self as usize])
    }
}

impl Verdict {
    const ALL: [Self; 5] = [Self::Supported, Self::Contradicted, Self::Undecided, Self::Withheld, Self::NotRun];

    /// `difference` is the first's score less the second's.
    fn of(relation: Relation, kind: Kind, difference: Interval) -> Self {
        let Some([low, high]) = difference.ends else { return Self::Undecided };
        let (least_gain, most_gain, margin) = match kind {
            Kind::Perplexity => (-high, -low, MARGIN_IN_PERCENT),
            Kind::Accuracy => (low, high, MARGIN_IN_POINTS),
            Kind::Gain => (low, high, 0.0),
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

    /// How many there are of each.
    pub fn counted(all: &[Self]) -> String {
        let counts = Self::ALL.map(|verdict| (all.iter().filter(|&&own| own == verdict).count(), verdict));
        Vec::from_iter(
            counts.iter().filter(|(count, _)| *count > 0).map(|(count, verdict)| format!("{count} {verdict}")),
        )
        .join(", ")
    }

    /// Of a claim that asserts them all.
    pub fn of_all(parts: &[Self]) -> Self {
        let unanimous =
            [Self::NotRun, Self::Supported].into_iter().find(|verdict| parts.iter().all(|part| part == verdict));
        let telling =
            [Self::Contradicted, Self::Undecided, Self::Withheld].into_iter().find(|verdict| parts.contains(verdict));
        unanimous.or(telling).unwrap_or(Self::Undecided)
    }
}

pub struct Comparison {
    /// The first's score less the second's.
    pub difference: Interval,
    pub verdict: Verdict,
    /// Where the verdict does not follow from the difference.
    pub why: String,
}

fn reasons_to_withhold(pair: [&Tally; 2]) -> Vec<String> {
    let is_above = |chance: f64| {
        pair.iter().any(|one| one.interval().and_then(|own| own.ends).is_none_or(|[low, _]| low > chance))
    };
    let at_chance = match pair.iter().find_map(|one| one.chance()) {
        None if pair[0].kind == Kind::Accuracy => Some("chance is not known: evaluate again"),
        chance => chance.filter(|&chance| !is_above(chance)).map(|_| "neither is above chance"),
    };
    let errors = pair.iter().filter_map(|one| one.search_errors).fold(0.0, f64::max);
    let reasons = [
        at_chance.map(str::to_owned),
        (errors > MOST_SEARCH_ERRORS).then(|| format!("search errors in {:.0}% of the sentences", 100.0 * errors)),
        pair.iter().any(|one| one.seeds.len() < 2).then(|| "one seed".to_owned()),
    ];
    reasons.into_iter().flatten().collect()
}

impl Comparison {
    /// The two must have the same units.
    pub fn new(first: &Tally, relation: Relation, second: &Tally) -> Option<Self> {
        let (difference, reasons) = (first.minus(second)?, reasons_to_withhold([first, second]));
        let (verdict, why) = match difference.ends {
            _ if !reasons.is_empty() => (Verdict::Withheld, reasons.join("; ")),
            None => (Verdict::Undecided, "too few items for an interval".to_owned()),
            Some(_) => (Verdict::of(relation, first.kind, difference), String::new()),
        };
        Some(Self { difference, verdict, why })
    }
}

#[cfg(test)]
mod tests {
    use super::{Relation::*, Verdict::*, *};
    use crate::tally::tests::with_right;

    #[test]
    fn a_verdict_is_withheld_at_chance_with_one_seed_or_with_many_search_errors() {
        let searched =
            |share, right| Tally { kind: Kind::Perplexity, search_errors: Some(share), ..with_right(&[right; 2], 0.0) };
        let unknown = Tally { chances: Default::default(), ..with_right(&[300; 2], 0.0) };
        for (first, second, verdict, why) in [
            (with_right(&[400; 2], 25.0), with_right(&[250; 2], 25.0), Supported, ""),
            (with_right(&[400; 2], 50.0), with_right(&[250; 2], 50.0), Withheld, "neither is above chance"),
            (with_right(&[520; 2], 50.0), with_right(&[480; 2], 50.0), Withheld, "neither is above chance"),
            (with_right(&[400; 2], 25.0), with_right(&[250], 25.0), Withheld, "one seed"),
            (unknown.clone(), unknown, Withheld, "chance is not known: evaluate again"),
            (searched(0.1, 100), searched(0.2, 200), Supported, ""),
            (searched(0.1, 100), searched(0.94, 200), Withheld, "search errors in 94% of the sentences"),
        ] {
            let found = Comparison::new(&first, Beats, &second).unwrap();
            assert_eq!((found.verdict, &*found.why), (verdict, why));
        }
    }

    #[test]
    fn an_interval_must_lie_wholly_on_one_side() {
        let (accuracy, perplexity) = (Kind::Accuracy, Kind::Perplexity);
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
        let parts =
            [[Supported; 2], [Supported, NotRun], [Undecided, Contradicted], [NotRun; 2], [Supported, Withheld]];
        assert_eq!(parts.map(|parts| Verdict::of_all(&parts)), [Supported, Undecided, Contradicted, NotRun, Withheld]);
    }
}
