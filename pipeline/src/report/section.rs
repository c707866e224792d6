//! One part of the page: the experiments that were measured on the same words.

use std::collections::BTreeSet;

use anyhow::Result;
use espalier_corpus::{hash, run::Stored};
use indicatif::HumanCount;

use super::{
    attention::{self, Comparison},
    boards,
    conversions::{self, Grid},
    figures::{self, Figure},
    groups::{Experiment, group_by},
    perplexities::{MEASURED_SPLITS, Measurement},
    runs::{CURVES, RunFolder},
    scores::Scores,
};

pub struct Section {
    pub title: String,
    /// The datasets, which tell apart the sections of one corpus.
    pub datasets: String,
    pub synthetic: bool,
    pub words: String,
    pub experiments: Vec<ExperimentRow>,
    pub columns: Vec<Column>,
    pub has_attention: bool,
    pub has_search: bool,
    pub grids: Vec<Grid>,
    pub conversions: Vec<Figure>,
    pub curves: Vec<Figure>,
    pub has_accuracy: bool,
    pub comparisons: Vec<Comparison>,
}

pub struct ExperimentRow {
    pub label: String,
    pub colour: &'static str,
    pub folders: Vec<String>,
    pub flags: String,
}

/// A heading, with a cell for each experiment.
pub struct Column {
    pub heading: String,
    pub detail: String,
    pub cells: Vec<String>,
}

impl Column {
    pub fn new(heading: &str, experiments: &[Experiment], cell: impl Fn(usize) -> String) -> Self {
        Self { heading: heading.to_owned(), detail: String::new(), cells: (0..experiments.len()).map(cell).collect() }
    }
}

impl Section {
    /// Follows each heading, so that a part copied alone still says what it is.
    pub fn mark(&self) -> &'static str {
        if self.synthetic { " (synthetic)" } else { "" }
    }

    pub fn new(experiments: &[Experiment]) -> Result<Self> {
        let runs = || experiments.iter().flat_map(|experiment| experiment.runs.iter().copied());
        let corpora: BTreeSet<&str> = runs().map(|folder| folder.run.dataset.corpus.as_str()).collect();
        let datasets: BTreeSet<String> = runs()
            .map(|folder| &folder.run.dataset)
            .map(|dataset| format!("{}, tokenizer {}", dataset.conversion.after(dataset.structure), dataset.tokenizer))
            .collect();
        let measurements = Measurement::all(experiments)?;
        let mut columns = vec![Column::new("Seeds", experiments, |index| experiments[index].runs.len().to_string())];
        columns.extend(token_column(experiments));
        columns.extend(measurements.iter().flat_map(|measurement| measurement.columns(experiments)));
        columns.extend(attention_columns(experiments)?);
        columns.extend(accuracy_columns(experiments)?);
        Ok(Self {
            title: Vec::from_iter(corpora).join(", "),
            datasets: Vec::from_iter(datasets).join("; "),
            synthetic: experiments[0].first().run.dataset.synthetic,
            words: measured_words(&runs().collect::<Vec<_>>()),
            experiments: experiments.iter().enumerate().map(experiment_row).collect(),
            columns,
            has_attention: runs().any(|folder| folder.dev_attention.is_some()),
            has_search: runs().any(|folder| folder.run.settings.order.is_some()),
            grids: conversions::grids(experiments, &measurements),
            conversions: conversions::one_sentence(experiments),
            curves: curves(experiments),
            has_accuracy: runs().any(|folder| !folder.verdicts.is_empty()),
            comparisons: attention::comparisons(experiments),
        })
    }
}

fn experiment_row((index, experiment): (usize, &Experiment)) -> ExperimentRow {
    let run = &experiment.first().run;
    let flags = run.settings.flags().into_iter().filter(|(name, _)| *name != "seed");
    let flags: String = flags.map(|(name, value)| format!(" --{name} {value}")).collect();
    ExperimentRow {
        label: experiment.label.clone(),
        colour: figures::colour(index),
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
    let cell = |index: usize| {
        let Some(finished) = &experiments[index].first().run.finished else { return String::new() };
        let text = HumanCount((finished.tokens - finished.replayed_tokens.unwrap_or(0).min(finished.tokens)) as u64);
        format!(
            "{text}{}",
            finished.replayed_tokens.map(|tokens| format!(" + {}", HumanCount(tokens as u64))).unwrap_or_default()
        )
    };
    let column = Column {
        detail: "of text, plus those replayed, for the first seed".to_owned(),
        ..Column::new("Tokens trained", experiments, cell)
    };
    experiments.iter().any(|experiment| experiment.first().run.settings.scaffolding.is_some()).then_some(column)
}

fn attention_columns(experiments: &[Experiment]) -> Result<Vec<Column>> {
    // Attention losses compare only under one recipe, so each has a column of its own.
    let attention = |folder: &RunFolder| {
        let loss = folder.dev_attention.as_ref()?.attention_loss;
        let used = folder.run.trees();
        let mut trees = used.conversion.after(used.structure);
        trees.extend(folder.run.treebank.as_ref().map(|treebank| format!(" of {}", treebank.corpus)));
        Some((format!("{}, {}", trees, folder.measured_recipe()?), loss))
    };
    let scores = Scores::new(experiments, |folder| attention(folder).into_iter().collect())?;
    let mut columns = Vec::new();
    let losses = experiments.iter().flat_map(|experiment| &experiment.runs).filter_map(|folder| attention(folder));
    for mut losses in group_by(losses, |(recipe, _)| recipe.clone()) {
        let (recipe, _) = losses.swap_remove(0);
        let losses = Column::new("Dev attention loss", experiments, |index| scores.text(index, &recipe, 3));
        columns.push(Column { detail: recipe, ..losses });
    }
    Ok(columns)
}

fn curves(experiments: &[Experiment]) -> Vec<Figure> {
    let figure = |(curve, (title, _)): (usize, &(&str, _))| {
        let mut lines = Vec::new();
        for (index, experiment) in experiments.iter().enumerate() {
            lines.extend(experiment.runs.iter().map(|folder| (index, &folder.curves[curve][..])));
        }
        Some(Figure { caption: (*title).to_owned(), detail: String::new(), svg: figures::curves(&lines)? })
    };
    CURVES.iter().enumerate().filter_map(figure).collect()
}

/// A column for each set of suites or pairs, and each way of scoring it.
fn accuracy_columns(experiments: &[Experiment]) -> Result<Vec<Column>> {
    let all: Vec<_> =
        experiments.iter().flat_map(|experiment| &experiment.runs).flat_map(|folder| &folder.verdicts).collect();
    let mut columns = Vec::new();
    for example in group_by(&all, |one| (&one.basis.data_hash, &one.basis.scoring)).into_iter().map(|alike| alike[0]) {
        let scores = Scores::new(experiments, |folder| {
            let alike = folder.verdicts.iter().filter(|one| {
                (&one.basis.data_hash, &one.basis.scoring) == (&example.basis.data_hash, &example.basis.scoring)
            });
            alike.filter_map(|one| Some((String::new(), one.score?))).collect()
        })?;
        let column = Column::new(&boards::title(example, &all), experiments, |index| scores.text(index, "", 1));
        columns.push(Column { detail: example.notes.clone(), ..column });
    }
    Ok(columns)
}
