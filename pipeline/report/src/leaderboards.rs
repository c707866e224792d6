//! Suites and pairs. Their scores compare across treebanks, so all models stand together, pretrained ones too.

use std::collections::{BTreeMap, BTreeSet};

use espalier_formats::{
    bootstrap::{self, Interval, Resampled, Unit},
    run::{Level, ReadingTimes, Stored},
};
use espalier_io::hash;

use crate::{
    figures::{self, Figure, Panel},
    groups::group_by,
    items::{Group, ItemResults},
    regions::{Items, Seeds},
    tables::{Cell, Column, Table},
    tidy::Record,
};

pub const WALL_CLOCK: &str = "Costs are wall-clock times, so they compare only on the same, otherwise idle, hardware.";

/// A user's own suite has few plots, so each has room for more models.
const MOST_DRAWN_OF_OWN: usize = 9;

/// An experiment or a pretrained model.
pub struct Entry<'a> {
    pub label: String,
    /// Of all its seeds.
    pub verdicts: Vec<&'a ItemResults>,
    pub reading_times: Vec<(u64, &'a Stored<ReadingTimes>)>,
}

/// The results on the same items.
pub struct Leaderboard {
    pub title: String,
    /// `suite` or `paradigm`.
    pub group: &'static str,
    pub table: Table,
    pub figures: Vec<Figure>,
    pub by_group: Table,
    /// For each of the user's columns that groups the items.
    pub by_column: Vec<Table>,
    pub is_own_suite: bool,
    /// Each suite's, with the best models' surprisals.
    pub plots: Vec<Figure>,
    /// What those show, for all models.
    pub regions: Vec<Record>,
}

/// One entry's seeds, scored in one way.
struct Standing<'a> {
    label: &'a str,
    seeds: Vec<&'a ItemResults>,
    resampled: Vec<(&'a Group, Resampled)>,
}

fn mean(values: impl Iterator<Item = f64>) -> Option<f64> {
    let (sum, count) = values.fold((0.0, 0), |(sum, count), value| (sum + value, count + 1));
    (count > 0).then(|| sum / f64::from(count))
}

/// The percentage of the seeds that have an item right.
fn unit(seeds: &[&ItemResults], group: &str, item: &str) -> Option<Unit> {
    let share = mean(seeds.iter().filter_map(|seed| Some(f64::from(*seed.groups.get(group)?.correct.get(item)?))))?;
    Some(Unit { total: 100.0 * share, weight: 1.0 })
}

impl<'a> Standing<'a> {
    fn new(label: &'a str, seeds: Vec<&'a ItemResults>) -> Self {
        let resample = |(name, group): (&String, &'a Group)| {
            (group, Resampled::new(name, group.correct.keys().filter_map(|item| unit(&seeds, name, item))))
        };
        Self { label, resampled: seeds[0].groups.iter().map(resample).collect(), seeds }
    }

    /// Of a circuit or phenomenon, or else all that count.
    fn groups(&self, category: Option<&str>) -> impl Iterator<Item = &(&'a Group, Resampled)> {
        let belongs =
            move |group: &Group| group.counts && category.is_none_or(|name| group.category.as_deref() == Some(name));
        self.resampled.iter().filter(move |(group, _)| belongs(group))
    }

    fn interval(&self, category: Option<&str>) -> Option<Interval> {
        bootstrap::accuracy(self.groups(category).map(|(_, resampled)| resampled))
    }

    fn chance(&self, category: Option<&str>) -> Option<f64> {
        mean(self.groups(category).filter_map(|(group, _)| group.chance))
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

    fn cell_of_level(&self, column: &str, level: &String) -> Cell {
        let items =
            self.seeds[0].groups.iter().flat_map(|(name, group)| group.levels.iter().map(move |item| (name, item)));
        let own = items.filter(|(_, (_, levels))| levels.get(column) == Some(level));
        let resampled = Resampled::new(level, own.filter_map(|(group, (item, _))| unit(&self.seeds, group, item)));
        Cell::interval(bootstrap::accuracy([&resampled])).at_chance(self.chance(None))
    }
}

/// Tells apart different items that have one title.
pub fn title(of: &ItemResults, among: &[&ItemResults]) -> String {
    let has_a_namesake =
        among.iter().any(|other| other.title == of.title && other.basis.data_hash != of.basis.data_hash);
    if has_a_namesake { format!("{} ({})", of.title, hash::short(&of.basis.data_hash)) } else { of.title.clone() }
}

/// At most `most_drawn` models have their surprisals drawn.
pub fn leaderboards(entries: &[Entry], most_drawn: usize) -> Vec<Leaderboard> {
    let all: Vec<&ItemResults> = entries.iter().flat_map(|entry| entry.verdicts.clone()).collect();
    let items =
        |one: &ItemResults| (one.basis.data_hash.clone(), one.basis.scoring.start_token, one.basis.scoring.sample);
    let mut examples: Vec<&ItemResults> =
        group_by(all.clone(), |one| items(one)).into_iter().map(|alike| alike[0]).collect();
    examples.sort_by_key(|one| (!one.is_own_suite, one.ties.is_some(), &one.title, one.basis.scoring.sample));
    let leaderboard = |example: &ItemResults| {
        let mut standings = Vec::new();
        for Entry { label, verdicts, .. } in entries {
            let alike = verdicts.iter().copied().filter(|one| items(one) == items(example));
            standings
                .extend(group_by(alike, |one| &one.basis.scoring).into_iter().map(|seeds| Standing::new(label, seeds)));
        }
        Leaderboard::new(
            title(example, &all) + if example.basis.scoring.sample.is_some() { ", a sample" } else { "" },
            example,
            &standings,
            most_drawn,
        )
    };
    examples.into_iter().map(leaderboard).collect()
}

impl Leaderboard {
    fn new(title: String, example: &ItemResults, standings: &[Standing], most_drawn: usize) -> Self {
        let categories: BTreeSet<&str> = example
            .groups
            .values()
            .filter(|group| group.counts)
            .filter_map(|group| group.category.as_deref())
            .collect();
        let (is_of_pairs, notes) = (example.ties.is_some(), |standing: &Standing| standing.seeds[0].notes.clone());
        let numbered: Vec<String> =
            (1..).zip(standings).map(|(row, standing)| format!("{row}. {}", standing.label)).collect();
        let column = |heading: &str, note: &str, cell: &dyn Fn(&Standing) -> Cell| {
            Column::new(heading, note, standings.iter().map(cell))
        };
        let ties = |standing: &Standing| {
            Cell::number(mean(standing.seeds.iter().filter_map(|seed| Some(seed.ties? as f64))), 1)
        };
        let mut columns = vec![
            column("Seeds", "", &|standing| Cell::text(standing.seeds.len())),
            column("Accuracy", "", &|standing| {
                Cell::interval(standing.interval(None)).at_chance(standing.chance(None))
            }),
        ];
        columns.extend(is_of_pairs.then(|| column("Ties", "", &ties)));
        columns.push(column("Cost", "ms a word", &|standing| standing.cost_cell()));
        let labels = || {
            Column::new(
                "Model",
                "",
                numbered.iter().zip(standings).map(|(label, standing)| Cell::text(label).noting(notes(standing))),
            )
        };

        let panel = |category: Option<&str>| Panel {
            title: category.unwrap_or("All").to_owned(),
            values: standings.iter().map(|standing| standing.interval(category)).collect(),
            chance: standings.iter().find_map(|standing| standing.chance(category)),
        };
        let panels: Vec<_> = [None].into_iter().chain(categories.into_iter().map(Some)).map(panel).collect();
        let points = numbered
            .iter()
            .zip(standings)
            .filter_map(|(name, standing)| Some((name.as_str(), standing.cost()?, standing.interval(None)?)));
        let costs = figures::against_cost(&Vec::from_iter(points), panels[0].chance)
            .map(|picture| Figure::new("Accuracy against the cost of scoring a word", WALL_CLOCK, picture));
        let (group, category) = if is_of_pairs { ("paradigm", "phenomenon") } else { ("suite", "circuit") };
        let bars = Figure::new(
            format!("Accuracy by {category}"),
            "in percent; the red line is chance",
            figures::bars(&numbered, &panels, Some(100.0)),
        );
        let of_group = |(index, name): (usize, &String)| {
            column(name, "", &|standing| {
                let own = standing.resampled.get(index);
                Cell::interval(bootstrap::accuracy(own.map(|(_, resampled)| resampled)))
                    .at_chance(own.and_then(|(group, _)| group.chance))
            })
        };
        let by_column = |(name, levels): (&String, &BTreeMap<String, Level>)| {
            let of_level = |(level, own): (&String, &Level)| {
                column(level, &format!("{} items", own.items), &|standing| standing.cell_of_level(name, level))
            };
            Table {
                title: format!("{title}: By {name}"),
                labels: labels(),
                columns: levels.iter().map(of_level).collect(),
            }
        };
        let models = Vec::from_iter(standings.iter().map(|own| Seeds { label: own.label, results: &own.seeds }));
        // Pretrained models come last, and win ties.
        let mut drawn = Vec::from_iter((0..standings.len()).rev());
        let score = |at: usize| standings[at].interval(None).map_or(0.0, |own| own.mean);
        drawn.sort_by(|&a, &b| score(b).total_cmp(&score(a)));
        drawn.truncate(if example.is_own_suite { most_drawn.max(MOST_DRAWN_OF_OWN) } else { most_drawn });
        drawn.sort();
        let drawn = Vec::from_iter(drawn.into_iter().map(|at| &models[at]));
        let plotted = example.groups.iter().flat_map(|(suite, group)| Items::all(suite, group, &example.by_column));
        let plotted = Vec::from_iter(plotted);
        Self {
            group,
            table: Table { title: format!("{title}: Accuracy"), labels: labels(), columns },
            figures: costs
                .into_iter()
                .chain([bars])
                .filter(|_| !example.is_own_suite || example.groups.len() > 1)
                .collect(),
            by_group: Table {
                title: format!("{title}: By {group}"),
                labels: labels(),
                columns: example.groups.keys().enumerate().map(of_group).collect(),
            },
            by_column: example.by_column.iter().map(by_column).collect(),
            is_own_suite: example.is_own_suite,
            plots: plotted.iter().map(|items| items.figure(&drawn)).collect(),
            regions: models.iter().flat_map(|model| plotted.iter().flat_map(|items| items.records(model))).collect(),
            title,
        }
    }
}
