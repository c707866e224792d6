//! Reading a model's results on suites and pairs, item by item.

use std::{collections::BTreeMap, path::Path};

use anyhow::{Context, Result};
use espalier_formats::run::{Basis, Cost, ITEMS_FILE, PAIRS_FILE, Pairs, REGIONS_FILE, Scoring, Stored, SyntaxGym};
use polars::prelude::*;

use crate::runs::{Remarks, reading, results, table};

/// A suite, or a paradigm of pairs.
#[derive(Default)]
pub struct Group {
    /// Its circuit or phenomenon.
    pub category: Option<String>,
    /// Whether it counts in the score.
    pub counts: bool,
    pub correct: Vec<bool>,
    /// Of a suite's items, in that order.
    pub numbers: Vec<i64>,
    pub regions: Regions,
}

/// A suite's surprisals.
#[derive(Default)]
pub struct Regions {
    pub names: BTreeMap<i64, String>,
    /// By condition and region, each item's.
    pub bits: BTreeMap<String, BTreeMap<i64, Vec<f64>>>,
}

/// One model on all suites, or on one set of pairs.
pub struct ItemResults {
    pub basis: Basis,
    pub title: String,
    pub notes: String,
    pub cost: Option<Cost>,
    /// In percent.
    pub score: Option<f64>,
    /// Given for pairs.
    pub ties: Option<usize>,
    pub groups: BTreeMap<String, Group>,
}

impl ItemResults {
    /// What was scored, and how.
    pub fn way(&self) -> (&str, &Scoring) {
        (&self.basis.data_hash, &self.basis.scoring)
    }
}

pub fn texts<'a>(table: &'a DataFrame, column: &str) -> Result<Vec<&'a str>> {
    table.column(column)?.str()?.iter().collect::<Option<_>>().context("a text is null")
}

fn suites(Stored { folder, basis, result, cost, .. }: Stored<SyntaxGym>) -> Result<ItemResults> {
    let mut groups = BTreeMap::<String, Group>::new();
    reading(folder.join(ITEMS_FILE), |file| {
        let items = table(file)?;
        let verdicts = items.column("prediction")?.i64()?.iter().zip(items.column("correct")?.bool()?.iter());
        let places = texts(&items, "suite")?.into_iter().zip(items.column("item")?.i64()?.iter());
        for ((suite, item), (_, correct)) in places.zip(verdicts).filter(|(_, (number, _))| *number == Some(1)) {
            let category = SyntaxGym::circuit_of(suite).map(str::to_owned);
            let group = groups.entry(suite.to_owned()).or_insert(Group {
                category,
                counts: SyntaxGym::counts(suite),
                ..Group::default()
            });
            group.correct.push(correct == Some(true));
            group.numbers.push(item.context("an item has no number")?);
        }
        Ok(())
    })?;
    reading(folder.join(REGIONS_FILE), |file| {
        let cells = table(file)?;
        // Scores of an earlier release have no names.
        let (suites, conditions, names) =
            (texts(&cells, "suite")?, texts(&cells, "condition")?, texts(&cells, "region_name").unwrap_or_default());
        for (row, cell) in
            cells.column("region")?.i64()?.iter().zip(cells.column("surprisal")?.f64()?.iter()).enumerate()
        {
            let ((Some(region), Some(bits)), Some(Group { regions, .. })) = (cell, groups.get_mut(suites[row])) else {
                continue;
            };
            regions
                .names
                .entry(region)
                .or_insert_with(|| format!("{region} {}", names.get(row).unwrap_or(&"")).trim().to_owned());
            regions.bits.entry(conditions[row].to_owned()).or_default().entry(region).or_default().push(bits);
        }
        Ok(())
    })?;
    let title = format!(
        "SyntaxGym, {} {}suite{}",
        result.scored_suites,
        if result.synthetic { "synthetic " } else { "" },
        if result.scored_suites == 1 { "" } else { "s" }
    );
    let notes = basis.scoring.notes(result.sampled_items, result.unknown_share).collect::<Vec<_>>().join("; ");
    Ok(ItemResults { basis, title, notes, cost, score: result.score, ties: None, groups })
}

fn pairs(Stored { folder, basis, result, cost, .. }: Stored<Pairs>) -> Result<ItemResults> {
    let mut groups = BTreeMap::<String, Group>::new();
    reading(folder.join(PAIRS_FILE), |file| {
        let pairs = table(file)?;
        let names = texts(&pairs, "paradigm")?.into_iter().zip(texts(&pairs, "phenomenon")?);
        for ((paradigm, phenomenon), correct) in names.zip(pairs.column("correct")?.bool()?.iter()) {
            let group = || Group { category: Some(phenomenon.to_owned()), counts: true, ..Group::default() };
            groups.entry(paradigm.to_owned()).or_insert_with(group).correct.push(correct == Some(true));
        }
        Ok(())
    })?;
    let notes = basis
        .scoring
        .notes(basis.scoring.sample.map(|_| result.all.pairs), result.unknown_share)
        .collect::<Vec<_>>()
        .join("; ");
    Ok(ItemResults {
        basis,
        title: format!("Pairs, {}", result.name),
        notes,
        cost,
        score: Some(result.all.accuracy),
        ties: Some(result.all.ties),
        groups,
    })
}

/// Suites come before pairs.
pub fn read_all(model_folder: &Path, model_hash: &str, remarks: &mut Remarks) -> Result<Vec<ItemResults>> {
    let of_suites = results(model_folder, model_hash, remarks)?.into_iter().map(suites);
    let of_pairs = results(model_folder, model_hash, remarks)?.into_iter().map(pairs);
    let mut all = Vec::from_iter(of_suites.chain(of_pairs).filter_map(|read| remarks.unless_damaged(read)));
    all.iter_mut().filter(|one| !one.basis.scoring.start_token).for_each(|one| one.title += ", no start token");
    all.sort_by(|a, b| (a.ties.is_some(), &a.title).cmp(&(b.ties.is_some(), &b.title)));
    Ok(all)
}
