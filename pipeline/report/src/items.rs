//! Reading a model's results on suites and pairs, item by item.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::Path,
};

use anyhow::{Context, Result};
use espalier_formats::{
    bootstrap::Unit,
    items::own_columns::{OwnColumns, PREFIX},
    run::{
        Basis, ByColumn, CHANCE_OF_A_PAIR, Chance, Cost, ITEMS_FILE, PAIRS_FILE, Pairs, REGIONS_FILE, Scoring, Stored,
        SyntaxGym, Versions, key_of_a_pair,
    },
};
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
    /// Likewise, those of the user's columns that group the items.
    pub levels: BTreeMap<String, OwnColumns>,
    pub regions: Regions,
}

/// A suite's surprisals.
#[derive(Default)]
pub struct Regions {
    pub names: BTreeMap<i64, String>,
    /// By condition and region, each item's number and its value.
    pub bits: BTreeMap<String, BTreeMap<i64, Vec<(i64, f64)>>>,
}

/// One model on all suites, or on one set of pairs.
pub struct ItemResults {
    pub basis: Basis,
    pub title: String,
    /// Whether they are suites, and not SyntaxGym's.
    pub is_own_suite: bool,
    pub by_column: ByColumn,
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

fn levels(table: &DataFrame, row: usize, by_column: &ByColumn) -> OwnColumns {
    let level = |name: &String| Some(table.column(&format!("{PREFIX}{name}")).ok()?.str().ok()?.get(row)?.to_owned());
    by_column.keys().filter_map(|name| Some((name.clone(), level(name)?))).collect()
}

fn suites(stored: Stored<SyntaxGym>, chances: &[Stored<Chance>]) -> Result<ItemResults> {
    let (title, is_own_suite) = (stored.title(), stored.own_title().is_some());
    let Stored { folder, basis, result, cost, .. } = stored;
    let chance = chances.iter().find(|chance| chance.basis.data_hash == basis.data_hash);
    let mut groups = BTreeMap::<String, Group>::new();
    reading(folder.join(ITEMS_FILE), |file| {
        let items = table(file)?;
        let verdicts = items.column("prediction")?.i64()?.iter().zip(items.column("correct")?.bool()?.iter());
        let places = texts(&items, "suite")?.into_iter().zip(items.column("item")?.i64()?.iter());
        let rows = places.zip(verdicts).enumerate().filter(|(_, (_, (number, _)))| *number == Some(1));
        for (row, ((suite, item), (_, correct))) in rows {
            let category = result.circuit(suite).map(str::to_owned);
            let group = groups.entry(suite.to_owned()).or_insert(Group {
                category,
                counts: SyntaxGym::counts(suite),
                chance: chance.and_then(|chance| chance.result.suites.get(suite).copied()),
                ..Group::default()
            });
            let item = item.context("an item has no number")?.to_string();
            group.levels.insert(item.clone(), levels(&items, row, &result.by_column));
            group.correct.insert(item, correct == Some(true));
        }
        Ok(())
    })?;
    reading(folder.join(REGIONS_FILE), |file| {
        let cells = table(file)?;
        // Scores of an earlier release have no names.
        let (suites, conditions, names) =
            (texts(&cells, "suite")?, texts(&cells, "condition")?, texts(&cells, "region_name").unwrap_or_default());
        let places = cells.column("item")?.i64()?.iter().zip(cells.column("region")?.i64()?.iter());
        for (row, cell) in places.zip(cells.column("surprisal")?.f64()?.iter()).enumerate() {
            let (((Some(item), Some(region)), Some(bits)), Some(Group { regions, .. })) =
                (cell, groups.get_mut(suites[row]))
            else {
                continue;
            };
            // Conditions may have different regions in one place.
            let (all, own) = (regions.names.entry(region).or_default(), *names.get(row).unwrap_or(&""));
            if !format!("/{all}/").contains(&format!("/{own}/")) && !own.is_empty() {
                *all = if all.is_empty() { own.to_owned() } else { format!("{all}/{own}") };
            }
            regions.bits.entry(conditions[row].to_owned()).or_default().entry(region).or_default().push((item, bits));
        }
        Ok(())
    })?;
    let notes = basis.scoring.notes(result.sampled_items, result.unknown_share).collect::<Vec<_>>().join("; ");
    let SyntaxGym { score, by_column, .. } = result;
    Ok(ItemResults { basis, title, is_own_suite, by_column, notes, cost, score, ties: None, groups })
}

fn pairs(stored: Stored<Pairs>) -> Result<ItemResults> {
    let (title, Stored { folder, basis, result, cost, .. }) = (stored.title(), stored);
    let mut groups = BTreeMap::<String, Group>::new();
    reading(folder.join(PAIRS_FILE), |file| {
        let pairs = table(file)?;
        let names = texts(&pairs, "paradigm")?.into_iter().zip(texts(&pairs, "phenomenon")?);
        let sentences = texts(&pairs, "good")?.into_iter().zip(texts(&pairs, "bad")?);
        for (row, (((paradigm, phenomenon), (good, bad)), correct)) in
            names.zip(sentences).zip(pairs.column("correct")?.bool()?.iter()).enumerate()
        {
            let (category, chance) = (Some(phenomenon.to_owned()), Some(CHANCE_OF_A_PAIR));
            let group = groups.entry(paradigm.to_owned()).or_insert(Group {
                category,
                counts: true,
                chance,
                ..Group::default()
            });
            let mut key = key_of_a_pair(good, bad);
            // A set may have a pair twice.
            while group.correct.contains_key(&key) {
                key.push('+');
            }
            group.levels.insert(key.clone(), levels(&pairs, row, &result.by_column));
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
        title,
        is_own_suite: false,
        by_column: result.by_column,
        notes,
        cost,
        score: Some(result.all.accuracy),
        ties: Some(result.all.ties),
        groups,
    })
}

type SuitesAndPairs = (Vec<Stored<SyntaxGym>>, Vec<Stored<Pairs>>);

/// Those on the current version of their items.
pub fn current(
    model_folder: &Path,
    model_hash: &str,
    versions: &Versions,
    remarks: &mut Remarks,
) -> Result<SuitesAndPairs> {
    let (mut suites, mut pairs) =
        (results(model_folder, model_hash, remarks)?, results(model_folder, model_hash, remarks)?);
    let (mut outdated, mut kept) = (BTreeSet::new(), BTreeSet::new());
    let mut is_current = |title: String, basis: &Basis| {
        let is_outdated = versions.is_outdated(&title, &basis.data_hash);
        if is_outdated { &mut outdated } else { &mut kept }.insert(title);
        !is_outdated
    };
    suites.retain(|stored: &Stored<SyntaxGym>| is_current(stored.title(), &stored.basis));
    pairs.retain(|stored: &Stored<Pairs>| is_current(stored.title(), &stored.basis));
    for title in outdated.difference(&kept) {
        remarks
            .add(format!("has scores only on an earlier version of “{title}”, which are left out. Evaluate it again."));
    }
    Ok((suites, pairs))
}

/// Suites come before pairs.
pub fn read_all(
    model_folder: &Path,
    model_hash: &str,
    versions: &Versions,
    remarks: &mut Remarks,
) -> Result<Vec<ItemResults>> {
    let (chances, (of_suites, of_pairs)) =
        (results(model_folder, model_hash, remarks)?, current(model_folder, model_hash, versions, remarks)?);
    let (of_suites, of_pairs) =
        (of_suites.into_iter().map(|stored| suites(stored, &chances)), of_pairs.into_iter().map(pairs));
    let mut all = Vec::from_iter(of_suites.chain(of_pairs).filter_map(|read| remarks.unless_damaged(read)));
    all.iter_mut().filter(|one| !one.basis.scoring.start_token).for_each(|one| one.title += ", no start token");
    all.sort_by(|a, b| (a.ties.is_some(), &a.title).cmp(&(b.ties.is_some(), &b.title)));
    Ok(all)
}
