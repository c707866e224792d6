//! A claim's comparisons, each made wherever both of its models were measured on the same data.

use std::collections::BTreeSet;

use super::{
    claims::{Assertion, Claim},
    counted,
    matched_runs::{MatchedRuns, Role, departures},
    observed::{Metric, Observed},
};
use crate::{
    tables::{Cell, Column, Table},
    verdict::{Comparison, Verdict},
};

pub struct Evidence {
    pub verdicts: Vec<Verdict>,
    is_of_samples: bool,
    /// For which verdicts are withheld.
    reasons: BTreeSet<String>,
    pub table: Table,
    /// The run folders of each model, and the suites of each measure.
    pub sources: BTreeSet<(String, String)>,
}

/// Of the ways in which both were scored, the one with the most seeds and then the most units.
fn paired<'a>(assertion: &Assertion, matched: &MatchedRuns<'a>) -> Option<Pair<'a>> {
    let [Some(first), Some(second)] = assertion.roles.map(|role| matched.playing(role)) else { return None };
    for &metric in &assertion.metrics {
        let firsts = Observed::all(first, assertion.roles[0].is_searched(), metric);
        let seconds = Observed::all(second, assertion.roles[1].is_searched(), metric);
        let pairs = firsts
            .iter()
            .flat_map(|first| seconds.iter().filter_map(move |second| Observed::on_shared_units(&[first, second])));
        if let Some(pair) =
            pairs.min_by_key(|pair| std::cmp::Reverse((pair[0].runs.len() + pair[1].runs.len(), pair[0].tally.count())))
        {
            return Some((metric, pair));
        }
    }
    None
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
    let Comparison { difference, verdict, why } = Comparison::new(&pair[0].tally, assertion.relation, &pair[1].tally)?;
    let mut how = format!("{}; {} on {}", matched.corpus(), title(*metric), pair[0].extent());
    how.extend(pair[1].search_note().map(|search| format!("; {search}")));
    let [first, second] = [&pair[0], &pair[1]].map(|one| {
        let seeds = counted(one.runs.len(), "seed");
        one.tally.spread_cell().noting([vec![seeds], departures(&one.runs[0].run).0].concat().join(" "))
    });
    Some((
        verdict,
        [
            said(assertion).noting(how),
            first,
            second,
            Cell::interval(Some(difference)).noting(pair[0].tally.kind.unit()),
            Cell::text(verdict).noting(why),
        ],
    ))
}

fn sources(assertion: &Assertion, matched: &MatchedRuns, (metric, pair): &Pair) -> Vec<(String, String)> {
    let folders = |one: &Observed| Vec::from_iter(one.runs.iter().map(|folder| folder.name.as_str())).join(", ");
    let runs =
        assertion.roles.iter().zip(pair).map(|(role, one)| (format!("{}: {role}", matched.corpus()), folders(one)));
    let suites = (format!("Suites: {}", title(*metric)), pair[0].suites().join(", "));
    runs.chain([suites]).filter(|(_, members)| !members.is_empty()).collect()
}

impl Evidence {
    pub fn new(title_of_table: String, claim: &Claim, matched_sets: &[MatchedRuns]) -> Self {
        let (mut rows, mut named, mut is_of_samples) = (Vec::<Row>::new(), BTreeSet::new(), false);
        for assertion in &claim.assertions {
            let earlier = rows.len();
            for matched in matched_sets
                .iter()
                .filter(|matched| assertion.language.is_none() || matched.language() == assertion.language)
            {
                let is_due = |role: &Role| matched.playing(*role).is_some();
                match paired(assertion, matched) {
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
        Self {
            reasons: rows
                .iter()
                .filter(|row| row[4].text == Verdict::Withheld.to_string())
                .flat_map(|row| row[4].note.split("; "))
                .map(str::to_owned)
                .collect(),
            verdicts,
            table: Table { title: title_of_table, labels: column(0, "Comparison", ""), columns },
            is_of_samples,
            sources: named,
        }
    }

    /// The verdict, and what its comparisons came to.
    pub fn summary(&self) -> [Cell; 2] {
        let lack = if self.verdicts.contains(&Verdict::NotRun) {
            "a comparison needs both runs, scored, with the same words and settings"
        } else {
            ""
        };
        let notes = self.reasons.iter().map(String::as_str).chain(self.is_of_samples.then_some("on a sample"));
        let verdict = Cell::text(Verdict::of_all(&self.verdicts)).noting(Vec::from_iter(notes).join("; "));
        [verdict, Cell::text(Verdict::counted(&self.verdicts)).noting(lack)]
    }
}
