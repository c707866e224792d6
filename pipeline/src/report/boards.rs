//! Suites and pairs. Their scores compare across treebanks, so all models stand together, pretrained ones too.

use std::collections::BTreeSet;

use espalier_corpus::hash;

use super::{
    bootstrap::{self, Interval, Resampled, Unit},
    figures::{self, Figure},
    groups::group_by,
    items::{Group, ItemResults},
    tables::{Cell, Column, Table},
};

const WALL_CLOCK: &str = "Costs are wall-clock times, so they compare only on the same, otherwise idle, hardware.";

/// An experiment or a pretrained model.
pub struct Contestant<'a> {
    pub label: String,
    /// Of all its seeds.
    pub verdicts: Vec<&'a ItemResults>,
}

/// The results on the same items.
pub struct Board {
    pub title: String,
    /// `suite` or `paradigm`.
    pub group: &'static str,
    pub table: Table,
    pub figures: Vec<Figure>,
    pub by_group: Table,
    /// Each suite with every model's surprisals.
    pub plots: Vec<(String, Vec<Figure>)>,
}

/// One contestant's seeds, scored in one way.
struct Entry<'a> {
    label: &'a str,
    seeds: Vec<&'a ItemResults>,
    resampled: Vec<(&'a Group, Resampled)>,
}

fn mean(values: impl Iterator<Item = f64>) -> Option<f64> {
    let (sum, count) = values.fold((0.0, 0), |(sum, count), value| (sum + value, count + 1));
    (count > 0).then(|| sum / f64::from(count))
}

impl<'a> Entry<'a> {
    fn new(label: &'a str, seeds: Vec<&'a ItemResults>) -> Self {
        let resample = |(name, group): (&String, &'a Group)| {
            let share = |item| {
                mean(seeds.iter().filter_map(|seed| Some(f64::from(*seed.groups.get(name)?.correct.get(item)?))))
            };
            let units =
                (0..group.correct.len()).filter_map(share).map(|share| Unit { total: 100.0 * share, weight: 1.0 });
            (group, Resampled::new(name, &Vec::from_iter(units)))
        };
        Self { label, resampled: seeds[0].groups.iter().map(resample).collect(), seeds }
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

    fn cost_cell(&self) -> Cell {
        let hardware: BTreeSet<&str> =
            self.seeds.iter().filter_map(|seed| Some(seed.cost.as_ref()?.hardware.as_str())).collect();
        Cell::number(self.cost(), 2).noting(Vec::from_iter(hardware).join("; "))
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
        let picture = figures::regions(&first.names.values().map(String::as_str).collect::<Vec<_>>(), &lines)?;
        Some(Figure {
            legend: figures::legend(first.bits.keys().cloned()),
            ..Figure::new(self.label, &self.seeds[0].notes, picture)
        })
    }
}

/// Tells apart different items that have one title.
pub fn title(of: &ItemResults, among: &[&ItemResults]) -> String {
    let has_a_namesake =
        among.iter().any(|other| other.title == of.title && other.basis.data_hash != of.basis.data_hash);
    if has_a_namesake { format!("{} ({})", of.title, hash::short(&of.basis.data_hash)) } else { of.title.clone() }
}

pub fn boards(contestants: &[Contestant]) -> Vec<Board> {
    let all: Vec<&ItemResults> = contestants.iter().flat_map(|contestant| contestant.verdicts.clone()).collect();
    let items =
        |one: &ItemResults| (one.basis.data_hash.clone(), one.basis.scoring.start_token, one.basis.scoring.sample);
    let mut examples: Vec<&ItemResults> =
        group_by(all.clone(), |one| items(one)).into_iter().map(|alike| alike[0]).collect();
    examples.sort_by_key(|one| (one.ties.is_some(), &one.title, one.basis.scoring.sample));
    let board = |example: &ItemResults| {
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
    fn new(title: String, example: &ItemResults, entries: &[Entry]) -> Self {
        let categories: BTreeSet<&str> = example
            .groups
            .values()
            .filter(|group| group.counts)
            .filter_map(|group| group.category.as_deref())
            .collect();
        let (is_of_pairs, notes) = (example.ties.is_some(), |entry: &Entry| entry.seeds[0].notes.clone());
        let numbered: Vec<String> = (1..).zip(entries).map(|(row, entry)| format!("{row}. {}", entry.label)).collect();
        let column = |heading: &str, note: &str, cell: &dyn Fn(&Entry) -> Cell| {
            Column::new(heading, note, entries.iter().map(cell))
        };
        let ties = |entry: &Entry| Cell::number(mean(entry.seeds.iter().filter_map(|seed| Some(seed.ties? as f64))), 1);
        let mut columns = vec![
            column("Seeds", "", &|entry| Cell::text(entry.seeds.len())),
            column("Accuracy", "", &|entry| Cell::interval(entry.interval(None))),
        ];
        columns.extend(is_of_pairs.then(|| column("Ties", "", &ties)));
        columns.push(column("Cost", "ms a word", &|entry| entry.cost_cell()));
        let labels = || {
            Column::new(
                "Model",
                "",
                numbered.iter().zip(entries).map(|(label, entry)| Cell::text(label).noting(notes(entry))),
            )
        };

        let panel = |category: Option<&str>| {
            (category.unwrap_or("All").to_owned(), entries.iter().map(|entry| entry.interval(category)).collect())
        };
        let panels: Vec<_> = [None].into_iter().chain(categories.into_iter().map(Some)).map(panel).collect();
        let points = numbered
            .iter()
            .zip(entries)
            .filter_map(|(name, entry)| Some((name.as_str(), entry.cost()?, entry.interval(None)?)));
        let costs = figures::against_cost(&Vec::from_iter(points))
            .map(|picture| Figure::new("Accuracy against the cost of scoring a word", WALL_CLOCK, picture));
        let (group, category) = if is_of_pairs { ("paradigm", "phenomenon") } else { ("suite", "circuit") };
        let bars = Figure::new(
            format!("Accuracy by {category}"),
            "in percent",
            figures::bars(&numbered, &panels, Some(100.0)),
        );
        let of_group = |(index, name): (usize, &String)| {
            column(name, "", &|entry| {
                Cell::interval(bootstrap::interval(entry.resampled.get(index).map(|(_, resampled)| resampled)))
            })
        };
        let plots =
            |suite: &String| (suite.clone(), Vec::from_iter(entries.iter().filter_map(|entry| entry.plot(suite))));
        Self {
            group,
            table: Table { title: format!("{title}: Accuracy"), labels: labels(), columns },
            figures: costs.into_iter().chain([bars]).collect(),
            by_group: Table {
                title: format!("{title}: By {group}"),
                labels: labels(),
                columns: example.groups.keys().enumerate().map(of_group).collect(),
            },
            plots: example.groups.keys().map(plots).filter(|(_, figures)| !figures.is_empty()).collect(),
            title,
        }
    }
}
