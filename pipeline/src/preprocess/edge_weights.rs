//! A user's table with a weight for each relation or phrase label.

use std::{
    collections::BTreeMap,
    path::Path,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
};

use anyhow::{Context, Result, ensure};
use espalier_formats::items::delimited::Delimited;
use espalier_io::encoding::Encoding;
use espalier_syntax::{tree::Tree, treebank::text};
use log::warn;

const ALL_OTHERS: &str = "*";
/// Any sum of such weights fits a 32-bit number.
const HEAVIEST: f64 = 1e9;

pub struct EdgeWeights {
    name: String,
    /// Each with whether a tree has had its label.
    weights: BTreeMap<String, (f64, AtomicBool)>,
}

fn number(cell: &str) -> Option<f64> {
    cell.trim().replace(',', ".").parse().ok()
}

impl EdgeWeights {
    pub fn read(path: &Path) -> Result<Self> {
        let table = Delimited::parse(&text::read(Some(path), Encoding::default())?, None)?;
        let name = table.name.clone();
        let headed = |heading: &str| table.header.iter().position(|own| own.trim().eq_ignore_ascii_case(heading));
        let (of_label, of_weight) =
            (headed("label").zip(headed("weight")).or((table.header.len() == 2).then_some((0, 1))))
                .with_context(|| format!("{name} needs two columns, as CSV or TSV. Head them label and weight."))?;
        // The header may be left out, and a mistyped weight must not pass for it.
        let heading = &table.header[of_weight];
        let is_headed = heading.contains(char::is_alphabetic) && !heading.contains(char::is_numeric);
        let first = (!is_headed).then(|| (format!("{name}, its first row"), &table.header));
        let mut weights = BTreeMap::new();
        for (place, cells) in first.into_iter().chain(table.filled_rows().map(|(row, cells)| (table.place(row), cells)))
        {
            let (label, weight) =
                (cells[of_label].trim(), number(&cells[of_weight]).filter(|weight| (0.0..=HEAVIEST).contains(weight)));
            let weight = weight.with_context(|| {
                format!("{place}: the weight is {:?}. Give a number from 0 to 1e9.", cells[of_weight])
            })?;
            let is_new = weights.insert(label.to_owned(), (weight, AtomicBool::new(false))).is_none();
            ensure!(
                is_new && !label.is_empty(),
                "{place}: the label {label:?} is empty, or has a weight already. Remove the row."
            );
        }
        ensure!(!weights.is_empty(), "{name} has no weight. Add a row for each label.");
        Ok(Self { name, weights })
    }

    /// `nsubj:pass` falls back on `nsubj`, and a binary tree's `NP'` on `NP`.
    fn weight(&self, label: &str) -> f64 {
        let general = label.split(':').next().unwrap_or(label).trim_end_matches('\'');
        let found = [label, general, ALL_OTHERS].into_iter().find_map(|label| self.weights.get(label));
        // Threads that all write one flag would slow each other down.
        found
            .iter()
            .filter(|(_, is_used)| !is_used.load(Relaxed))
            .for_each(|(_, is_used)| is_used.store(true, Relaxed));
        found.map_or(1.0, |(weight, _)| *weight)
    }

    pub fn distances(&self, tree: &Tree) -> Vec<f32> {
        match tree {
            Tree::Dependency(tree) => tree.weighted_distances(|label| self.weight(label)),
            Tree::Phrase(tree) => tree.weighted_distances(|label| self.weight(label)),
            Tree::Words(_) => Vec::new(),
        }
    }

    /// Once all trees are done. A label that none had is mostly misspelt.
    pub fn check_labels(&self) -> Result<()> {
        let named = || self.weights.iter().filter(|(label, _)| *label != ALL_OTHERS);
        let unused =
            Vec::from_iter(named().filter(|(_, (_, is_used))| !is_used.load(Relaxed)).map(|(label, _)| &**label));
        let (listed, name) = (unused.join(", "), &self.name);
        ensure!(
            unused.is_empty() || unused.len() < named().count(),
            "no tree has any label of {name}: {listed}. Spell them as the trees of this structure do, which `espalier convert` prints."
        );
        if !unused.is_empty() {
            warn!("no tree has these labels of {name}: {listed}");
        }
        Ok(())
    }
}
