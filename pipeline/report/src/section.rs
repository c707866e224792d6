//! One part of the page: the experiments that were measured on the same words.

use std::collections::BTreeSet;

use espalier_formats::{
    dataset::Split,
    run::{Stored, typed_flag},
};
use espalier_io::hash;
use indicatif::HumanCount;

use crate::{
    attention::{self, Comparison},
    conversions,
    figures::{self, COLOURS, Figure},
    groups::{Experiment, group_by},
    items::{self, ItemResults},
    leaderboards,
    perplexities::{MEASURED_SPLITS, Measurement},
    runs::RunFolder,
    scores,
    tables::{Cell, Column, Table},
};

pub struct Section {
    pub title: String,
    /// The datasets, which tell apart the sections of one corpus.
    pub datasets: String,
    pub synthetic: bool,
    pub parsed_by: BTreeSet<String>,
    pub words: String,
    pub experiments: Vec<ExperimentRow>,
    pub table: Table,
    pub has_attention: bool,
    pub has_search: bool,
    pub grids: Vec<Table>,
    pub conversions: Vec<Figure>,
    /// For as many experiments at a time as there are colours.
    pub curves: Vec<Vec<Figure>>,
    pub has_accuracy: bool,
    pub comparisons: Vec<Comparison>,
}

pub struct ExperimentRow {
    pub label: String,
    pub folders: Vec<String>,
    pub flags: String,
}

pub fn mark(synthetic: bool) -> &'static str {
    if synthetic { " (synthetic)" } else { "" }
}

impl Section {
    /// Follows each heading, so that a part copied alone still says what it is.
    pub fn mark(&self) -> &'static str {
        mark(self.synthetic)
    }

    pub fn new(experiments: &[Experiment], most_drawn: usize) -> Self {
        let runs = || experiments.iter().flat_map(|experiment| experiment.runs.iter().copied());
        let corpora: BTreeSet<&str> = runs().map(|folder| folder.run.dataset.corpus.as_str()).collect();
        let datasets: BTreeSet<String> = runs()
            .map(|folder| &folder.run.dataset)
            .map(|dataset| format!("{}, tokenizer {}", dataset.trees_title(), dataset.tokenizer))
            .collect();
        let synthetic = experiments[0].first().run.dataset.synthetic;
        let (title, measurements) =
            (Vec::from_iter(corpora).join(", ") + mark(synthetic), Measurement::all(experiments));
        let mut columns = vec![Column::new("Seeds", "", experiments.iter().map(|one| Cell::text(one.runs.len())))];
        columns.extend(token_column(experiments));
        columns.extend(measurements.iter().flat_map(|measurement| measurement.columns(experiments)));
        columns.extend(attention_columns(experiments));
        columns.extend(accuracy_columns(experiments));
        let label = |(index, one): (usize, &Experiment)| Cell::text(&one.label).coloured(figures::colour(index));
        let labels = Column::new("Model", "", experiments.iter().enumerate().map(label));
        Self {
            datasets: Vec::from_iter(datasets).join("; "),
            synthetic,
            parsed_by: runs().filter_map(|folder| folder.run.trees().parsed_by.clone()).collect(),
            words: measured_words(&runs().collect::<Vec<_>>()),
            experiments: experiments.iter().map(experiment_row).collect(),
            table: Table { title: format!("{title}: All scores"), labels, columns },
            has_attention: runs().any(|folder| folder.dev_attention.is_some()),
            has_search: runs().any(|folder| folder.run.settings.order.is_some()),
            grids: conversions::grids(&title, experiments, &measurements),
            conversions: conversions::one_sentence(experiments),
            curves: experiments.chunks(COLOURS.len()).map(curves).collect(),
            has_accuracy: runs().any(|folder| !folder.verdicts.is_empty()),
            comparisons: attention::comparisons(experiments, most_drawn),
            title,
        }
    }
}

fn experiment_row(experiment: &Experiment) -> ExperimentRow {
    let run = &experiment.first().run;
    let flags = run.settings.flags().into_iter().filter(|(name, _)| *name != "seed");
    let flags: String = flags.map(|(name, value)| format!(" {}", typed_flag(name, &value))).collect();
    ExperimentRow {
        label: experiment.label.clone(),
        folders: experiment.runs.iter().map(|folder| folder.name.clone()).collect(),
        flags: format!("--tokenizer {}{flags}", run.dataset.tokenizer),
    }
}

fn measured_words(runs: &[&RunFolder]) -> String {
    let mut measured = Vec::new();
    for split in MEASURED_SPLITS {
        let stored = runs.iter().flat_map(|folder| &folder.perplexities);
        let mut samples = group_by(stored.filter(|one| one.basis.split == Some(split)), |one| one.basis.scoring.sample);
        samples.sort_by_key(|alike| alike[0].basis.scoring.sample);
        measured.extend(samples.into_iter().map(|alike| (split, alike[0])));
    }
    let described = measured.into_iter().map(|(split, Stored { basis, result: perplexity, .. })| {
        let mut text = format!("{} {split} words", HumanCount(perplexity.words as u64));
        text.extend(basis.scoring.sample.map(|size| format!(" in the sample of {size} sentences")));
        text += &format!(" ({}", hash::short(&perplexity.words_hash));
        if perplexity.unknown_share > 0.0 {
            text += &format!(", {:.1}% unknown", 100.0 * perplexity.unknown_share);
        }
        if perplexity.skipped_sentences > 0 {
            text += &format!(", without {} over-long sentences", perplexity.skipped_sentences);
        }
        text + ")"
    });
    described.collect::<Vec<_>>().join(" and ")
}

/// Second stages compare only at equal tokens.
fn token_column(experiments: &[Experiment]) -> Option<Column> {
    let cell = |experiment: &Experiment| {
        let Some(finished) = &experiment.first().run.finished else { return Cell::missing() };
        let cell = Cell::number(Some(finished.tokens.saturating_sub(finished.replayed_tokens.unwrap_or(0)) as f64), 0);
        cell.noting(finished.replayed_tokens.map(|tokens| format!("and {tokens} replayed")).unwrap_or_default())
    };
    let has_second_stages = experiments.iter().any(|experiment| experiment.first().run.settings.scaffolding.is_some());
    has_second_stages
        .then(|| Column::new("Tokens trained", "of text, for the first seed", experiments.iter().map(cell)))
}

/// Attention losses compare only under one recipe, so each has a column of its own.
fn attention_columns(experiments: &[Experiment]) -> Vec<Column> {
    let recipe = |folder: &RunFolder| {
        let mut trees = folder.run.trees().trees_title();
        trees.extend(folder.run.treebank.as_ref().map(|treebank| format!(" of {}", treebank.corpus)));
        Some(format!("{}, {}", trees, folder.measured_recipe()?))
    };
    let column = |own: &String| {
        let loss = |folder: &RunFolder| {
            Some(folder.dev_attention.as_ref().filter(|_| recipe(folder).as_ref() == Some(own))?.attention_loss)
        };
        Column::new("Dev attention loss", own, experiments.iter().map(|one| scores::cell(one, 3, loss)))
    };
    let recipes = experiments.iter().flat_map(|experiment| &experiment.runs).filter_map(|folder| recipe(folder));
    group_by(recipes, String::clone).iter().map(|alike| column(&alike[0])).collect()
}

/// Two figures for each term that any run has logged, and a point for each model of words alone.
fn curves(experiments: &[Experiment]) -> Vec<Figure> {
    let logged = experiments.iter().flat_map(|experiment| &experiment.runs).flat_map(|folder| folder.curves.keys());
    let mut terms = Vec::from_iter(BTreeSet::from_iter(logged.map(|name| name.trim_start_matches("dev_"))));
    terms.sort_by_key(|&term| (term != "next_word_loss", term != "attention_loss"));
    let legend = || figures::legend(experiments.iter().map(|experiment| experiment.label.clone()));
    let figure = |term: &str, prefix: &str, split: &str| {
        let (mut lines, name) = (Vec::new(), format!("{prefix}{term}"));
        for (index, experiment) in experiments.iter().enumerate() {
            lines.extend(experiment.runs.iter().filter_map(|folder| Some((index, &folder.curves.get(&name)?[..]))));
        }
        let mut title = format!("{} loss, {split}", term.trim_end_matches("_loss").replace('_', "-"));
        title.get_mut(..1)?.make_ascii_uppercase();
        Some(Figure { legend: legend(), ..Figure::new(&title, "", figures::curves(&lines, ["step", "nats"])?) })
    };
    let timed = |folder: &RunFolder| {
        let perplexity =
            folder.perplexity(Split::Dev).filter(|_| !folder.run.settings.model.generates_trees())?.perplexity;
        Some([(folder.run.finished.as_ref()?.seconds / 60.0, perplexity)])
    };
    let runs = experiments
        .iter()
        .enumerate()
        .flat_map(|(index, experiment)| experiment.runs.iter().map(move |folder| (index, folder)));
    let points = Vec::from_iter(runs.filter_map(|(index, folder)| Some((index, timed(folder)?))));
    let against_time = figures::curves(
        &Vec::from_iter(points.iter().map(|(index, point)| (*index, &point[..]))),
        ["minutes of training", "perplexity"],
    );
    let against_time = against_time
        .map(|picture| Figure { legend: legend(), ..Figure::new("Dev perplexity against time", "", picture) });
    terms
        .into_iter()
        .flat_map(|term| [figure(term, "", "train"), figure(term, "dev_", "dev")])
        .chain([against_time])
        .flatten()
        .collect()
}

/// A column for each set of suites or pairs, and each way of scoring it.
fn accuracy_columns(experiments: &[Experiment]) -> Vec<Column> {
    let all: Vec<_> =
        experiments.iter().flat_map(|experiment| &experiment.runs).flat_map(|folder| &folder.verdicts).collect();
    let column = |example: &ItemResults| {
        let score = |folder: &RunFolder| folder.verdicts.iter().find(|one| one.way() == example.way())?.score;
        let cell = |experiment: &Experiment| {
            let mut seeds = experiment.seeds(|folder| &folder.verdicts);
            seeds.retain(|(_, one)| one.way() == example.way());
            let Some(tally) = items::tally(&seeds, |group, _| group.counts) else { return Cell::missing() };
            scores::cell(experiment, 1, score).within(tally.interval()).at_chance(tally.chance())
        };
        Column::new(leaderboards::title(example, &all), &example.notes, experiments.iter().map(cell))
    };
    group_by(&all, |one| one.way()).iter().map(|alike| column(alike[0])).collect()
}
