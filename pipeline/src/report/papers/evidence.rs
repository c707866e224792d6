//! A claim's comparisons, on every cohort that has their runs.

use std::collections::BTreeSet;

use anyhow::Result;

use super::{
    claims::{Assertion, Claim},
    cohort::Cohort,
    observed::{Metric, Observed},
    verdict::Verdict,
};
use crate::report::tables::{Cell, Column, Table};

pub struct Evidence {
    pub verdicts: Vec<Verdict>,
    pub table: Table,
    /// The run folders of each model, and the suites of each measure.
    pub sources: BTreeSet<(String, String)>,
}

/// Of the ways in which both were scored, the one with the most seeds and then the most units.
fn paired<'a>(assertion: &Assertion, cohort: &Cohort<'a>) -> Result<Option<(Metric, Vec<Observed<'a>>)>> {
    let [Some(first), Some(second)] = assertion.roles.map(|role| cohort.playing(role)) else { return Ok(None) };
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

impl Evidence {
    pub fn new(title_of_table: String, claim: &Claim, cohorts: &[Cohort]) -> Result<Self> {
        let (mut rows, mut verdicts, mut sources) = (Vec::<[Cell; 5]>::new(), Vec::new(), BTreeSet::new());
        for assertion @ Assertion { roles, relation, metrics, language } in &claim.assertions {
            let (said, earlier) = (Cell::text(format!("{} {relation} {}", roles[0], roles[1])), rows.len());
            for cohort in cohorts.iter().filter(|cohort| language.is_none() || cohort.language() == *language) {
                let Some((metric, pair)) = paired(assertion, cohort)? else { continue };
                let Some(difference) = pair[0].minus(&pair[1]) else { continue };
                let (corpus, verdict) = (cohort.corpus(), Verdict::of(*relation, metric, difference));
                let mut how = format!("{corpus}; {} on {}", title(metric), pair[0].extent());
                how.extend(pair[1].scoring.search.map(|search| format!("; {search}")));
                let [first, second] = [0, 1].map(|side| {
                    let (one, seeds) = (&pair[side], pair[side].seeds.len());
                    let folders = Vec::from_iter(one.seeds.iter().map(|(folder, _)| folder.name.as_str()));
                    sources.insert((format!("{corpus}: {}", roles[side]), folders.join(", ")));
                    let planted = Some(one.seeds[0].0.lambda()).filter(|&lambda| lambda > 0.0);
                    let lambda = planted.map(|lambda| format!("λ = {lambda}, ")).unwrap_or_default();
                    Cell::spread(one.spread(), 1)
                        .noting(format!("{lambda}{seeds} seed{}", if seeds == 1 { "" } else { "s" }))
                });
                sources.extend(
                    Some((format!("Suites: {}", title(metric)), pair[0].suites().join(", ")))
                        .filter(|(_, suites)| !suites.is_empty()),
                );
                let unit = if let Metric::Perplexity(_) = metric { "percent" } else { "points" };
                let why = if difference.ends.is_none() { "too few items for an interval" } else { "" };
                rows.push([
                    said.clone().noting(how),
                    first,
                    second,
                    Cell::interval(Some(difference)).noting(unit),
                    Cell::text(verdict).noting(why),
                ]);
                verdicts.push(verdict);
            }
            if rows.len() == earlier {
                let how = format!(
                    "{}{}",
                    title(metrics[0]),
                    language.map(|code| format!(", in the language {code}")).unwrap_or_default()
                );
                rows.push([
                    said.noting(how),
                    Cell::missing(),
                    Cell::missing(),
                    Cell::missing(),
                    Cell::text(Verdict::NotRun),
                ]);
                verdicts.push(Verdict::NotRun);
            }
        }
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
            sources,
        })
    }

    /// The verdict, and what its comparisons came to.
    pub fn summary(&self) -> [Cell; 2] {
        let count = |verdict| self.verdicts.iter().filter(|&&own| own == verdict).count();
        let counts = Verdict::ALL
            .into_iter()
            .filter(|&verdict| count(verdict) > 0)
            .map(|verdict| format!("{} {verdict}", count(verdict)));
        [Cell::text(Verdict::of_all(&self.verdicts)), Cell::text(Vec::from_iter(counts).join(", "))]
    }
}
