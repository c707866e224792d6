//! All that the opening knows of each experiment.

use std::collections::BTreeSet;

use espalier_formats::{
    dataset::{Split, roughly},
    run::{Distances, ModelKind, Run, Scoring, Settings},
};
use espalier_io::hash;

use crate::{
    groups::{Experiment, group_by},
    items::{self, ItemResults},
    leaderboards, section, sentences,
    tally::{Kind, Tally},
    tuning::{Tuning, is_for_tuning},
};

espalier_syntax::choice!(Family { Baseline, Planted, Control, Continued, Treereg, Generative });
espalier_syntax::choice!(Standing { Compared, Chosen, OnlyTried });

#[derive(Clone, PartialEq)]
pub struct Measure {
    pub title: String,
    /// Scores compare where this is the same: a hash of the items, or of the words and the vocabulary.
    pub of: String,
    pub is_for_tuning: bool,
}

impl Measure {
    pub fn is_of_suites(&self) -> bool {
        self.title.starts_with("SyntaxGym")
    }
}

pub struct Score {
    pub measure: Measure,
    /// Of a search or a sample.
    pub note: String,
    pub tally: Tally,
    /// Given for an accuracy, in milliseconds a word.
    pub cost: Option<Spent>,
}

/// A wall-clock time, as the mean over the seeds.
#[derive(Clone)]
pub struct Spent {
    pub time: f64,
    pub hardware: String,
}

impl Spent {
    fn mean(all: impl Iterator<Item = (f64, String)>) -> Option<Self> {
        let (times, hardware): (Vec<f64>, BTreeSet<String>) = all.unzip();
        let (time, hardware) = (times.iter().sum::<f64>() / times.len() as f64, Vec::from_iter(hardware).join("; "));
        (!times.is_empty()).then_some(Self { time, hardware })
    }
}

pub struct Model {
    pub corpus: String,
    /// Of training. `None` for a model that began as a pretrained one.
    pub words: Option<usize>,
    /// No other of its corpus and size has it.
    pub name: String,
    pub family: Family,
    pub standing: Standing,
    /// The name of the unplanted model that is most like it, if it is none itself.
    pub baseline: Option<String>,
    /// In minutes, without any earlier stage's.
    pub training: Option<Spent>,
    pub scores: Vec<Score>,
}

impl Model {
    /// Models are compared where this is the same.
    pub fn text(&self) -> (&str, Option<String>) {
        (&self.corpus, self.words.map(roughly))
    }

    pub fn score(&self, measure: &Measure) -> Option<&Score> {
        self.scores.iter().find(|score| score.measure == *measure)
    }
}

fn family(settings: &Settings) -> Family {
    match settings.planting.as_ref().filter(|planting| planting.lambda > 0.0) {
        _ if settings.model != ModelKind::Tpt => Family::Generative,
        _ if settings.init.is_some() && settings.scaffolding.is_some() => Family::Continued,
        _ if settings.treereg.is_some() => Family::Treereg,
        None => Family::Baseline,
        Some(planting) if planting.distances == Distances::Tree => Family::Planted,
        Some(_) => Family::Control,
    }
}

/// Of several ways of scoring, a search counts before none, and then the plain, the fuller and the wider.
fn fullest<'a>(ways: impl Iterator<Item = (&'a Scoring, Score)>) -> Option<Score> {
    let rank = |&(way, Score { ref tally, .. }): &(&'a Scoring, Score)| {
        (way.estimate().is_some(), way.is_plain(), tally.seeds.len(), tally.count(), way.estimate(), way.split_words)
    };
    ways.max_by_key(rank).map(|(_, score)| score)
}

fn accuracies(experiment: &Experiment, all: &[&ItemResults], tuning: &Tuning, is_for_tuning_too: bool) -> Vec<Score> {
    let mut seeds = experiment.seeds(|folder| &folder.verdicts);
    seeds.retain(|(_, one)| one.basis.scoring.start_token);
    let mut scores = Vec::new();
    for alike in group_by(seeds, |(_, one)| &one.basis.data_hash) {
        let (title, of) = (leaderboards::title(alike[0].1, all), &alike[0].1.basis.data_hash);
        let halves = [(Some(false), ", held-out half"), (Some(true), ", tuning half")];
        let parts =
            if tuning.pairs.contains(of) { &halves[..1 + usize::from(is_for_tuning_too)] } else { &[(None, "")][..] };
        for &(half, ending) in parts {
            let measure = Measure {
                title: title.clone() + ending,
                of: hash::short(of).to_owned(),
                is_for_tuning: half == Some(true),
            };
            let ways = group_by(alike.iter().copied(), |(_, one)| &one.basis.scoring).into_iter().filter_map(|seeds| {
                let tally = items::tally(&seeds, |group, key| {
                    group.counts && half.is_none_or(|half| half == is_for_tuning(key))
                })?;
                let way = &seeds[0].1.basis.scoring;
                let notes = Scoring { split_words: false, ..way.clone() }.notes(way.sample.map(|_| tally.count()), 0.0);
                let costs = seeds.iter().filter_map(|(_, one)| one.cost.as_ref());
                let cost = Spent::mean(costs.map(|cost| (cost.milliseconds_a_word(), cost.hardware.clone())));
                Some((way, Score { measure: measure.clone(), note: Vec::from_iter(notes).join("; "), tally, cost }))
            });
            scores.extend(fullest(ways));
        }
    }
    scores
}

pub fn perplexity(experiment: &Experiment, split: Split, is_for_tuning: bool) -> Option<Score> {
    let mut seeds = experiment.seeds(|folder| &folder.perplexities);
    seeds.retain(|(_, stored)| stored.basis.split == Some(split));
    let words = (experiment.first().run.dataset.words_hashes.get(&split), &seeds.first()?.1.result.vocabulary_hash);
    let title = format!("{} perplexity", if split == Split::Dev { "Dev" } else { "Test" });
    let measure = Measure { title, of: hash::short(&hash::of_value(&words).ok()?).to_owned(), is_for_tuning };
    fullest(group_by(seeds, |(_, stored)| &stored.basis.scoring).into_iter().filter_map(|seeds| {
        let way = &seeds[0].1.basis.scoring;
        let notes =
            way.perplexity_label().into_iter().chain(way.sample.map(|size| format!("a sample of {size} sentences")));
        Some((
            way,
            Score {
                measure: measure.clone(),
                note: Vec::from_iter(notes).join("; "),
                tally: sentences::of_perplexity(&seeds)?,
                cost: None,
            },
        ))
    }))
}

fn gains(experiment: &Experiment) -> impl Iterator<Item = Score> {
    let alike = group_by(experiment.seeds(|folder| &folder.reading_times), |(_, stored)| &stored.basis.data_hash);
    alike.into_iter().filter_map(|alike| {
        let title = format!("Reading times, {}", alike[0].1.result.described());
        let measure = Measure { title, of: hash::short(&alike[0].1.basis.data_hash).to_owned(), is_for_tuning: false };
        fullest(group_by(alike, |(_, stored)| &stored.basis.scoring).into_iter().filter_map(|seeds| {
            let way = &seeds[0].1.basis.scoring;
            let note = way.estimate_note().unwrap_or_default();
            Some((
                way,
                Score { measure: measure.clone(), note, tally: sentences::of_reading_times(&seeds)?, cost: None },
            ))
        }))
    })
}

fn model(experiment: &Experiment, all: &[&ItemResults], tuning: &Tuning) -> Model {
    let run @ Run { settings, dataset, .. } = &experiment.first().run;
    let among = |hashes: &[String]| experiment.runs.iter().find(|folder| hashes.contains(&folder.run.hash));
    let reported =
        if dataset.words_hashes.contains_key(&Split::Test) { perplexity(experiment, Split::Test, false) } else { None };
    let mut scores = accuracies(experiment, all, tuning, false);
    scores.extend(reported.or_else(|| perplexity(experiment, Split::Dev, false)).into_iter().chain(gains(experiment)));
    // The choice saw one seed.
    if let Some(&candidate) = among(&tuning.candidates) {
        let alone =
            Experiment { runs: vec![candidate], described: String::new(), name: String::new(), label: String::new() };
        let seen = perplexity(&alone, Split::Dev, true).into_iter().chain(accuracies(&alone, all, tuning, true));
        scores.extend(seen.filter(|score| score.measure.is_for_tuning));
    }
    // Further digits would only swell the file of scores.
    for Tally { kind, seeds, .. } in scores.iter_mut().map(|score| &mut score.tally) {
        let scale = if *kind == Kind::Gain { 1e4 } else { 1e2 };
        seeds
            .iter_mut()
            .flat_map(|(_, units)| units.values_mut())
            .for_each(|unit| unit.total = (unit.total * scale).round() / scale);
    }
    let standing = match () {
        _ if among(std::slice::from_ref(&tuning.chosen)).is_some() => Standing::Chosen,
        _ if among(&tuning.only_tried).is_some() => Standing::OnlyTried,
        _ => Standing::Compared,
    };
    let (corpus, name) = (dataset.corpus.clone() + section::mark(dataset.synthetic), experiment.name.clone());
    let trained = |run: &Run| Some((run.finished.as_ref()?.seconds / 60.0, run.execution.hardware()));
    let training = Spent::mean(experiment.runs.iter().filter_map(|folder| trained(&folder.run)));
    let (words, family) = (run.words_of_training(), family(settings));
    Model { corpus, words, name, family, standing, baseline: None, training, scores }
}

/// One for each experiment.
pub fn all(experiments: &[&Experiment], tuning: &Tuning) -> Vec<Model> {
    let results = Vec::from_iter(experiments.iter().flat_map(|one| &one.runs).flat_map(|folder| &folder.verdicts));
    let mut models = Vec::from_iter(experiments.iter().map(|experiment| model(experiment, &results, tuning)));
    let run = |at: usize| &experiments[at].first().run;
    let chosen = models
        .iter()
        .find(|model| model.standing == Standing::Chosen)
        .map(|model| (model.corpus.clone(), model.name.clone()));
    for alike in group_by(0..models.len(), |&at| models[at].text()) {
        let baselines = Vec::from_iter(alike.iter().copied().filter(|&at| models[at].family == Family::Baseline));
        if let [only] = baselines[..] {
            // It has seen no tree.
            let trees = format!("{}, ", run(only).dataset.trees_title());
            models[only].name = models[only].name.trim_start_matches(&trees).to_owned();
        }
        for twins in group_by(&alike, |&&at| models[at].name.clone()).into_iter().filter(|twins| twins.len() > 1) {
            twins.into_iter().for_each(|&at| models[at].name += &format!(", run {}", hash::short(&run(at).hash)));
        }
        for &at in alike.iter().filter(|at| !baselines.contains(at)) {
            let unplanted = |at: usize| Settings { planting: None, seed: 0, ..run(at).settings.clone() };
            let distance = |other: &&usize| {
                let [own, other] =
                    [at, **other].map(|at| (&run(at).dataset.words_hashes, &run(at).dataset.tokenizer, unplanted(at)));
                (
                    own.0.get(&Split::Dev) != other.0.get(&Split::Dev),
                    own.2.flags_unlike(&other.2).len(),
                    own.1 != other.1,
                )
            };
            models[at].baseline = baselines.iter().min_by_key(distance).map(|&baseline| models[baseline].name.clone());
            if chosen.as_ref().is_some_and(|(corpus, name)| (corpus, name) == (&models[at].corpus, &models[at].name)) {
                models[at].standing = Standing::Chosen;
            }
        }
    }
    models
}
