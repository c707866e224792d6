//! A claim's comparisons, each made wherever both of its models were measured on the same data.

use std::collections::BTreeSet;

use anyhow::Result;

use super::{
    claims::{Assertion, Claim},
    counted,
    matched_runs::{MatchedRuns, Role, departures},
    observed::{Metric, Observed},
    verdict::Verdict,
};
use crate::tables::{Cell, Column, Table};

pub struct Evidence {
    pub verdicts: Vec<Verdict>,
    is_of_samples: bool,
    pub table: Table,
    /// The run folders of each model, and the suites of each measure.
    pub sources: BTreeSet<(String, String)>,
}

/// Of the ways in which both were scored, the one with the most seeds and then the most units.
fn paired<'a>(assertion: &Assertion, matched: &MatchedRuns<'a>) -> Result<Option<Pair<'a>>> {
    let [Some(first), Some(second)] = assertion.roles.map(|role| matched.playing(role)) else { return Ok(None) };
    for &metric in &assertion.metrics {
        let firsts = Observed::all(first, assertion.roles[0].is_searched(), metric)?;
        let seconds = Observed::all(second, assertion.roles[1].is_searched(), metric)?;
        let pairs = firsts
            .iter()
            .flat_map(|first| seconds.iter().filter_map(move |second| Observed::on_shared_units(&[first, second])));
        if let Some(pair) =
            pairs.min_by_key(|pair| std::cmp::Reverse((pair[0].seeds.len() + pair[1].seeds.len(), pair[0].count())))
        {
            return Ok(Some((metric, pair)));
        }
    }
    Ok(None)
}

fn title(metric: Metric) -> &'static str {
    match metric {
        Metric::SyntaxGym => "SyntaxGym",
        Metric::Circuit { name, .. } => name,
        Metric::Perplexity(_) => "perplexity",
    }
}

type Pair<'a> = (Metric, Vec<Observed<'a>>);
type Row = (Verdict, [Cell; 5]);

fn said(Assertion { roles, relation, .. }: &Assertion) -> Cell {
    Cell::text(format!("{} {relation} {}", roles[0], roles[1]))
}

fn not_run(assertion: &Assertion, matched: Option<&MatchedRuns>) -> Row {
    let place = matched.map(MatchedRuns::corpus).or(assertion.language.map(|code| format!("in the language {code}")));
    let how = Vec::from_iter(place.into_iter().chain([title(assertion.metrics[0]).to_owned()])).join("; ");
    (
        Verdict::NotRun,
        [said(assertion).noting(how), Cell::missing(), Cell::missing(), Cell::missing(), Cell::text(Verdict::NotRun)],
    )
}

fn compared(assertion: &Assertion, matched: &MatchedRuns, (metric, pair): &Pair) -> Option<Row> {
    let difference = pair[0].minus(&pair[1])?;
    let verdict = Verdict::of(assertion.relation, *metric, difference);
    let mut how = format!("{}; {} on {}", matched.corpus(), title(*metric), pair[0].extent());
    how.extend(pair[1].search_note().map(|search| format!("; {search}")));
    let [first, second] = [&pair[0], &pair[1]].map(|one| {
        let seeds = counted(one.seeds.len(), "seed");
        Cell::score(one.spread()).noting([vec![seeds], departures(&one.seeds[0].0.run).0].concat().join(" "))
    });
    let unit = if let Metric::Perplexity(_) = metric { "percent" } else { "points" };
    let gap = pair[0].spread()?.mean - pair[1].spread()?.mean;
    let is_within_seeds = pair
        .iter()
        .any(|one| one.spread().and_then(|spread| spread.deviation).is_some_and(|deviation| deviation > gap.abs()));
    let why = match difference.ends {
        None => "too few items for an interval",
        Some(_) if is_within_seeds && verdict != Verdict::Undecided => "but seeds differ by more",
        Some(_) => "",
    };
    Some((
        verdict,
        [
            said(assertion).noting(how),
            first,
            second,
            Cell::interval(Some(difference)).noting(unit),
            Cell::text(verdict).noting(why),
        ],
    ))
}

fn sources(assertion: &Assertion, matched: &MatchedRuns, (metric, pair): &Pair) -> Vec<(String, String)> {
    let folders = |one: &Observed| Vec::from_iter(one.seeds.iter().map(|(folder, _)| folder.name.as_str())).join(", ");
    let runs =
        assertion.roles.iter().zip(pair).map(|(role, one)| (format!("{}: {role}", matched.corpus()), folders(one)));
    let suites = (format!("Suites: {}", title(*metric)), pair[0].suites().join(", "));
    runs.chain([suites]).filter(|(_, members)| !members.is_empty()).collect()
}

impl Evidence {
    pub fn new(title_of_table: String, claim: &Claim, matched_sets: &[MatchedRuns]) -> Result<Self> {
        let (mut rows, mut named, mut is_of_samples) = (Vec::<Row>::new(), BTreeSet::new(), false);
        for assertion in &claim.assertions {
            let earlier = rows.len();
            for matched in matched_sets
                .iter()
                .filter(|matched| assertion.language.is_none() || matched.language() == assertion.language)
            {
                let is_due = |role: &Role| matched.playing(*role).is_some();
                match paired(assertion, matched)? {
                    Some(pair) => {
                        rows.extend(compared(assertion, matched, &pair));
                        named.extend(sources(assertion, matched, &pair));
                        is_of_samples |= pair.1.iter().any(|one| one.scoring.sample.is_some());
                    }
                    None if claim.is_of_every_treebank
                        && claim.assertions.iter().flat_map(|any| &any.roles).any(is_due) =>
                    {
                        rows.push(not_run(assertion, Some(matched)));
                    }
                    None => {}
                }
            }
            rows.extend((rows.len() == earlier).then(|| not_run(assertion, None)));
        }
        let (verdicts, rows): (Vec<_>, Vec<_>) = rows.into_iter().unzip();
        let column =
            |index: usize, heading, note| Column::new(heading, note, rows.iter().map(|row| row[index].clone()));
        let over_seeds = "mean ± sd over seeds";
        let columns = vec![
            column(1, "First", over_seeds),
            column(2, "Second", over_seeds),
            column(3, "Difference", "with its 95% interval"),
            column(4, "Verdict", ""),
        ];
        Ok(Self {
            verdicts,
            table: Table { title: title_of_table, labels: column(0, "Comparison", ""), columns },
            is_of_samples,
            sources: named,
        })
    }

    /// The verdict, and what its comparisons came to.
    pub fn summary(&self) -> [Cell; 2] {
        let count = |verdict| self.verdicts.iter().filter(|&&own| own == verdict).count();
        let counts = Verdict::ALL
            .into_iter()
            .filter(|&verdict| count(verdict) > 0)
            .map(|verdict| format!("{} {verdict}", count(verdict)));
        let lack = if count(Verdict::NotRun) > 0 {
            "a comparison needs both runs, scored, with the same words and settings"
        } else {
            ""
        };
        let verdict =
            Cell::text(Verdict::of_all(&self.verdicts)).noting(if self.is_of_samples { "on a sample" } else { "" });
        [verdict, Cell::text(Vec::from_iter(counts).join(", ")).noting(lack)]
    }
}
