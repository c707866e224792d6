//! Suites and pairs. Their scores compare across treebanks, so all models stand together, pretrained ones too.

use std::collections::BTreeSet;

use espalier_corpus::hash;

use super::{
    bootstrap::{self, Interval, Resampled},
    figures::{self, Figure},
    groups::group_by,
    section::Column,
    verdicts::{Group, Verdicts},
};

/// An experiment or a pretrained model.
pub struct Contestant<'a> {
    pub label: String,
    /// Of all its seeds.
    pub verdicts: Vec<&'a Verdicts>,
}

/// The results on the same items.
pub struct Board {
    pub title: String,
    pub is_of_pairs: bool,
    pub rows: Vec<Row>,
    pub bars: String,
    /// Given where several scores have a cost.
    pub costs: Option<String>,
    /// A column for each suite or paradigm.
    pub groups: Vec<Column>,
    pub plots: Vec<SuitePlots>,
}

pub struct Row {
    pub label: String,
    pub notes: String,
    pub colour: &'static str,
    pub seeds: usize,
    pub accuracy: String,
    pub ties: String,
    /// In milliseconds a word.
    pub cost: String,
    pub hardware: String,
}

pub struct SuitePlots {
    pub suite: String,
    /// With their colours.
    pub conditions: Vec<(String, &'static str)>,
    pub figures: Vec<Figure>,
}

/// One contestant's seeds, scored in one way.
struct Entry<'a> {
    label: &'a str,
    seeds: Vec<&'a Verdicts>,
    resampled: Vec<(&'a Group, Resampled)>,
}

fn mean(values: impl Iterator<Item = f64>) -> Option<f64> {
    let (sum, count) = values.fold((0.0, 0), |(sum, count), value| (sum + value, count + 1));
    (count > 0).then(|| sum / f64::from(count))
}

fn text(interval: Option<Interval>) -> String {
    interval.map_or("–".to_owned(), |Interval { mean, ends }| {
        format!("{mean:.1}{}", ends.map(|[low, high]| format!(" [{low:.1}, {high:.1}]")).unwrap_or_default())
    })
}

impl<'a> Entry<'a> {
    fn new(label: &'a str, seeds: Vec<&'a Verdicts>) -> Self {
        let resample = |(index, (name, group)): (usize, (&String, &'a Group))| {
            let share = |item| {
                mean(seeds.iter().filter_map(|seed| Some(f64::from(*seed.groups.get(name)?.correct.get(item)?))))
            };
            (group, Resampled::new(&(0..group.correct.len()).filter_map(share).collect::<Vec<_>>(), index))
        };
        Self { label, resampled: seeds[0].groups.iter().enumerate().map(resample).collect(), seeds }
    }

    /// Of a circuit or phenomenon, or else of all that counts.
    fn interval(&self, category: Option<&str>) -> Option<Interval> {
        let belongs =
            |group: &Group| group.counts && category.is_none_or(|name| group.category.as_deref() == Some(name));
        bootstrap::interval(self.resampled.iter().filter(|(group, _)| belongs(group)).map(|(_, resampled)| resampled))
    }

    /// In milliseconds a word.
    fn cost(&self) -> Option<f64> {
        mean(self.seeds.iter().filter_map(|seed| Some(seed.cost.as_ref()?.milliseconds_a_word())))
    }

    fn row(&self, index: usize) -> Row {
        let ties = mean(self.seeds.iter().filter_map(|seed| Some(seed.ties? as f64)));
        let hardware: BTreeSet<&str> =
            self.seeds.iter().filter_map(|seed| Some(seed.cost.as_ref()?.hardware.as_str())).collect();
        Row {
            cost: self.cost().map_or("–".to_owned(), |cost| format!("{cost:.2}")),
            hardware: Vec::from_iter(hardware).join("; "),
            label: self.label.to_owned(),
            notes: self.seeds[0].notes.clone(),
            colour: figures::colour(index),
            seeds: self.seeds.len(),
            accuracy: text(self.interval(None)),
            ties: ties.map(|ties| ((ties * 10.0).round() / 10.0).to_string()).unwrap_or_default(),
        }
    }

    fn plot(&self, suite: &str) -> Option<Figure> {
        let all: Vec<_> = self.seeds.iter().filter_map(|seed| Some(&seed.groups.get(suite)?.regions)).collect();
        let first = all.first()?;
        let value = |condition, region| {
            mean(all.iter().filter_map(|seed| seed.bits.get(condition)?.get(region)).flatten().copied())
        };
        let lines: Vec<Vec<_>> = first
            .bits
            .keys()
            .map(|condition| first.names.keys().map(|region| value(condition, region)).collect())
            .collect();
        let svg = figures::regions(&first.names.values().map(String::as_str).collect::<Vec<_>>(), &lines)?;
        Some(Figure { caption: self.label.to_owned(), detail: self.seeds[0].notes.clone(), svg })
    }
}

/// Tells apart different items that have one title.
pub fn title(of: &Verdicts, among: &[&Verdicts]) -> String {
    let has_a_namesake =
        among.iter().any(|other| other.title == of.title && other.basis.data_hash != of.basis.data_hash);
    if has_a_namesake { format!("{} ({})", of.title, hash::short(&of.basis.data_hash)) } else { of.title.clone() }
}

pub fn boards(contestants: &[Contestant]) -> Vec<Board> {
    let all: Vec<&Verdicts> = contestants.iter().flat_map(|contestant| contestant.verdicts.clone()).collect();
    let items = |one: &Verdicts| (one.basis.data_hash.clone(), one.basis.scoring.start_token, one.basis.scoring.sample);
    let mut examples: Vec<&Verdicts> =
        group_by(all.clone(), |one| items(one)).into_iter().map(|alike| alike[0]).collect();
    examples.sort_by_key(|one| (one.ties.is_some(), &one.title, one.basis.scoring.sample));
    let board = |example: &Verdicts| {
        let mut entries = Vec::new();
        for Contestant { label, verdicts } in contestants {
            let alike = verdicts.iter().copied().filter(|one| items(one) == items(example));
            entries.extend(group_by(alike, |one| &one.basis.scoring).into_iter().map(|seeds| Entry::new(label, seeds)));
        }
        Board::new(
            title(example, &all) + if example.basis.scoring.sample.is_some() { ", a sample" } else { "" },
            example,
            &entries,
        )
    };
    examples.into_iter().map(board).collect()
}

impl Board {
    fn new(title: String, example: &Verdicts, entries: &[Entry]) -> Self {
        let categories: BTreeSet<&str> = example
            .groups
            .values()
            .filter(|group| group.counts)
            .filter_map(|group| group.category.as_deref())
            .collect();
        let bars = |category: Option<_>| {
            (category.unwrap_or("All"), entries.iter().map(|entry| entry.interval(category)).collect())
        };
        let column = |(index, name): (usize, &String)| {
            let cell =
                |entry: &Entry| text(bootstrap::interval(entry.resampled.get(index).map(|(_, resampled)| resampled)));
            Column { heading: name.clone(), detail: String::new(), cells: entries.iter().map(cell).collect() }
        };
        let plots = |(suite, group): (&String, &Group)| SuitePlots {
            suite: suite.clone(),
            conditions: group.regions.bits.keys().cloned().zip((0..).map(figures::colour)).collect(),
            figures: entries.iter().filter_map(|entry| entry.plot(suite)).collect(),
        };
        let point = |(index, entry): (usize, &Entry)| Some((index, entry.cost()?, entry.interval(None)?));
        Self {
            title,
            costs: figures::against_cost(&entries.iter().enumerate().filter_map(point).collect::<Vec<_>>()),
            is_of_pairs: example.ties.is_some(),
            rows: entries.iter().enumerate().map(|(index, entry)| entry.row(index)).collect(),
            bars: figures::bars(&categories.into_iter().map(Some).chain([None]).map(bars).collect::<Vec<_>>()),
            groups: example.groups.keys().enumerate().map(column).collect(),
            plots: example.groups.iter().map(plots).filter(|plots| !plots.figures.is_empty()).collect(),
        }
    }
}
