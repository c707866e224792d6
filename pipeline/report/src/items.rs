//! Reading a model's results on suites and pairs, item by item.

use std::{collections::BTreeMap, path::Path};

use anyhow::{Context, Result};
use espalier_formats::{
    bootstrap::Unit,
    run::{
        Basis, CHANCE_OF_A_PAIR, Chance, Cost, ITEMS_FILE, PAIRS_FILE, Pairs, REGIONS_FILE, Scoring, Stored, SyntaxGym,
    },
};
use espalier_io::hash;
use polars::prelude::*;

use crate::{
    runs::{Remarks, reading, results, table},
    tally::{Kind, Tally, Units},
};

/// A suite, or a paradigm of pairs.
#[derive(Default)]
pub struct Group {
    /// Its circuit or phenomenon.
    pub category: Option<String>,
    /// Whether it counts in the score.
    pub counts: bool,
    /// In percent. A score of an earlier release has none.
    pub chance: Option<f64>,
    /// By an item's number, or by a hash of a pair's sentences.
    pub correct: BTreeMap<String, bool>,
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

/// Of the items that `belongs` takes, by their group and their key. `None` if there is none.
pub fn tally(seeds: &[(u64, &ItemResults)], belongs: impl Fn(&Group, &str) -> bool) -> Option<Tally> {
    let units = |results: &ItemResults| {
        let mut units = Units::new();
        for (name, group) in &results.groups {
            let own = group.correct.iter().filter(|(item, _)| belongs(group, item));
            units.extend(own.map(|(item, &right)| {
                ((name.clone(), item.clone()), Unit { total: 100.0 * f64::from(right), weight: 1.0 })
            }));
        }
        units
    };
    let groups = seeds.iter().flat_map(|(_, results)| &results.groups);
    let tally = Tally {
        kind: Kind::Accuracy,
        seeds: seeds.iter().map(|(seed, results)| (*seed, units(results))).collect(),
        chances: groups.filter_map(|(name, group)| Some((name.clone(), group.chance?))).collect(),
        search_errors: None,
    };
    Some(tally).filter(|tally| !seeds.is_empty() && tally.count() > 0)
}

pub fn texts<'a>(table: &'a DataFrame, column: &str) -> Result<Vec<&'a str>> {
    table.column(column)?.str()?.iter().collect::<Option<_>>().context("a text is null")
}

fn suites(
    Stored { folder, basis, result, cost, .. }: Stored<SyntaxGym>,
    chances: &[Stored<Chance>],
) -> Result<ItemResults> {
    let chance = chances.iter().find(|chance| chance.basis.data_hash == basis.data_hash);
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
                chance: chance.and_then(|chance| chance.result.suites.get(suite).copied()),
                ..Group::default()
            });
            group.correct.insert(item.context("an item has no number")?.to_string(), correct == Some(true));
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
        let sentences = texts(&pairs, "good")?.into_iter().zip(texts(&pairs, "bad")?);
        for (((paradigm, phenomenon), (good, bad)), correct) in
            names.zip(sentences).zip(pairs.column("correct")?.bool()?.iter())
        {
            let (category, chance) = (Some(phenomenon.to_owned()), Some(CHANCE_OF_A_PAIR));
            let group = groups.entry(paradigm.to_owned()).or_insert(Group {
                category,
                counts: true,
                chance,
                ..Group::default()
            });
            let mut key = hash::short(&hash::of_bytes(format!("{good}\t{bad}").as_bytes())).to_owned();
            // A set may have a pair twice.
            while group.correct.contains_key(&key) {
                key.push('+');
            }
            group.correct.insert(key, correct == Some(true));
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
    let chances = results(model_folder, model_hash, remarks)?;
    let of_suites = results(model_folder, model_hash, remarks)?.into_iter().map(|stored| suites(stored, &chances));
    let of_pairs = results(model_folder, model_hash, remarks)?.into_iter().map(pairs);
    let mut all = Vec::from_iter(of_suites.chain(of_pairs).filter_map(|read| remarks.unless_damaged(read)));
    all.iter_mut().filter(|one| !one.basis.scoring.start_token).for_each(|one| one.title += ", no start token");
    all.sort_by(|a, b| (a.ties.is_some(), &a.title).cmp(&(b.ties.is_some(), &b.title)));
    Ok(all)
}
