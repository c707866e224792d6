//! SyntaxGym accuracy, by suite and by circuit (Hu et al. 2020).

mod formula;
mod suite;

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use espalier_corpus::run::{ITEMS_FILE, REGIONS_FILE, Scoring, SyntaxGym};

use super::{
    scoring::{sampled, score_all},
    table::Table,
};
use crate::{models::Scorer, progress::Progress};
pub use suite::read_suites;
use suite::{Condition, Item, Region, Suite};

/// Hu et al.'s score, like the tree-planting paper's, is the mean without these.
const UNSCORED: [&str; 3] = ["fgd-embed3", "fgd-embed4", "nn-nv-rpl"];

/// Each circuit, with how its suites' names start.
const CIRCUITS: [(&str, &[&str]); 6] = [
    ("Agreement", &["number"]),
    ("Licensing", &["npi", "reflexive"]),
    ("Garden-Path Effects", &["npz", "mvrr"]),
    ("Gross Syntactic State", &["subordination"]),
    ("Center Embedding", &["center"]),
    ("Long-Distance Dependencies", &["fgd", "cleft"]),
];

struct Judged<'a> {
    suite: &'a str,
    item: &'a Item,
    /// For each condition, each region's.
    values: Vec<Vec<Option<f64>>>,
    /// For each prediction.
    verdicts: Vec<bool>,
}

/// A sample takes as many items from each suite, since the score is a mean over suites.
fn sampled_items(suites: &[Suite], sample: Option<usize>) -> impl Iterator<Item = (&Suite, &Item)> {
    suites.iter().flat_map(move |suite| {
        let chosen = sampled(suite.items.len(), sample.map(|size| size.div_ceil(suites.len())));
        suite.items.iter().zip(chosen).filter_map(move |(item, chosen)| chosen.then_some((suite, item)))
    })
}

pub fn sample_leaves_out(suites: &[Suite], size: usize) -> bool {
    sampled_items(suites, Some(size)).count() < sampled_items(suites, None).count()
}

/// The words that the model reads, and how many of them each of the condition's words is.
fn models_words(condition: &Condition, scorer: &dyn Scorer, split: bool) -> (Vec<String>, Vec<usize>) {
    let words = condition.words();
    let parts = if split {
        scorer.tokenizer().split_words(&words)
    } else {
        words.iter().map(|word| vec![word.as_str()]).collect()
    };
    (parts.concat().into_iter().map(str::to_owned).collect(), parts.iter().map(Vec::len).collect())
}

pub fn measure(scorer: &dyn Scorer, suites: &[Suite], scoring: &Scoring) -> Result<(SyntaxGym, Vec<Table>)> {
    let conditions = sampled_items(suites, scoring.sample).flat_map(|(_, item)| &item.conditions);
    let (sentences, part_counts): (Vec<_>, Vec<_>) =
        conditions.map(|condition| models_words(condition, scorer, scoring.split_words)).unzip();
    let sentences: Vec<&[String]> = sentences.iter().map(Vec::as_slice).collect();
    let scored = score_all(scorer, &sentences, &mut Progress::new("sentence", sentences.len()))?;
    let unknown_share = mean(scored.iter().flatten().flat_map(|scored| &scored.words).map(|word| word.unknown.into()));

    let (mut judged, mut scored) = (Vec::new(), scored.into_iter().zip(part_counts));
    for (suite, item) in sampled_items(suites, scoring.sample) {
        let (name, mut values) = (&suite.meta.name, Vec::new());
        for (condition, (scored, part_counts)) in item.conditions.iter().zip(&mut scored) {
            let scored = scored.with_context(|| {
                format!("{name}: item {} is longer than the model's context. Shorten it.", item.item_number)
            })?;
            let mut parts = scored.words.iter().map(|word| word.bits);
            let bits: Vec<f64> = part_counts.into_iter().map(|count| parts.by_ref().take(count).sum()).collect();
            values.push(suite.region_values(condition, &bits));
        }
        judged.push(Judged { suite: name, item, verdicts: suite.verdicts(item, &values)?, values });
    }
    let summary = summarize(&judged, suites.iter().any(|suite| suite.meta.synthetic), unknown_share.unwrap_or(0.0));
    Ok((SyntaxGym { sampled_items: scoring.sample.map(|_| judged.len()), ..summary }, tables(&judged)))
}

fn mean(values: impl Iterator<Item = f64>) -> Option<f64> {
    let values: Vec<f64> = values.collect();
    (!values.is_empty()).then(|| values.iter().sum::<f64>() / values.len() as f64)
}

fn summarize(judged: &[Judged], synthetic: bool, unknown_share: f64) -> SyntaxGym {
    let (mut suites, mut further_predictions) = (BTreeMap::new(), BTreeMap::new());
    for items in judged.chunk_by(|a, b| a.suite == b.suite) {
        let accuracy = |prediction: usize| {
            100.0 * items.iter().filter(|item| item.verdicts[prediction]).count() as f64 / items.len() as f64
        };
        let (name, predictions) = (items[0].suite.to_owned(), items[0].verdicts.len());
        further_predictions.extend((predictions > 1).then(|| (name.clone(), (1..predictions).map(accuracy).collect())));
        suites.insert(name, accuracy(0));
    }
    let scored = || suites.iter().filter(|(name, _)| !UNSCORED.contains(&name.as_str()));
    let circuit = |(circuit, starts): (&str, &[&str])| {
        let members = scored().filter(|(name, _)| starts.iter().any(|start| name.starts_with(start)));
        Some((circuit.to_owned(), mean(members.map(|(_, accuracy)| *accuracy))?))
    };
    SyntaxGym {
        score: mean(scored().map(|(_, accuracy)| *accuracy)),
        scored_suites: scored().count(),
        circuits: CIRCUITS.into_iter().filter_map(circuit).collect(),
        suites,
        further_predictions,
        synthetic,
        unknown_share,
        sampled_items: None,
    }
}

fn tables(judged: &[Judged]) -> Vec<Table> {
    let verdicts = || {
        judged.iter().flat_map(|item| (1..).zip(&item.verdicts).map(move |(number, verdict)| (item, number, *verdict)))
    };
    let items = Table::new(ITEMS_FILE)
        .texts("suite", verdicts().map(|(judged, ..)| judged.suite))
        .integers("item", verdicts().map(|(judged, ..)| judged.item.item_number))
        .integers("prediction", verdicts().map(|(_, number, _)| number))
        .flags("correct", verdicts().map(|(.., verdict)| verdict));
    let mut cells: Vec<(&Judged, &Condition, &Region, Option<f64>)> = Vec::new();
    for item in judged {
        for (condition, values) in item.item.conditions.iter().zip(&item.values) {
            cells.extend(condition.regions.iter().zip(values).map(|(region, value)| (item, condition, region, *value)));
        }
    }
    let regions = Table::new(REGIONS_FILE)
        .texts("suite", cells.iter().map(|(judged, ..)| judged.suite))
        .integers("item", cells.iter().map(|(judged, ..)| judged.item.item_number))
        .texts("condition", cells.iter().map(|(_, condition, ..)| &condition.condition_name))
        .integers("region", cells.iter().map(|(.., region, _)| region.region_number))
        .texts("content", cells.iter().map(|(.., region, _)| region.content.trim()))
        .numbers("surprisal", cells.iter().map(|(.., value)| *value));
    vec![items, regions]
}
