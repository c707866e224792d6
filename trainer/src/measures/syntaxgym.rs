//! SyntaxGym accuracy, by suite and by circuit (Hu et al. 2020).

use std::collections::BTreeMap;

use anyhow::Result;
use espalier_formats::{
    items::{
        own_columns,
        suite::{Condition, Item, Metric, Region, Suite},
    },
    run::{ITEMS_FILE, REGIONS_FILE, SyntaxGym, Table},
};

use super::{
    reader::{self, Text},
    scoring::sampled_evenly,
};
use crate::scorer::ScoredWord;

struct Judged<'a> {
    suite: &'a Suite,
    item: &'a Item,
    /// For each condition, each region's.
    values: Vec<Vec<Option<f64>>>,
    /// For each condition, each word's.
    bits: Vec<Vec<f64>>,
    /// For each prediction.
    verdicts: Vec<bool>,
}

fn sampled_items(suites: &[Suite], sample: Option<usize>) -> Vec<(&Suite, &Item)> {
    let items: Vec<&[Item]> = suites.iter().map(|suite| &suite.items[..]).collect();
    sampled_evenly(&items, sample).map(|(suite, item)| (&suites[suite], item)).collect()
}

/// How many of a suite's items a sample has.
pub fn items_of(name: &str, suites: &[Suite], sample: Option<usize>) -> usize {
    sampled_items(suites, sample).iter().filter(|(suite, _)| suite.meta.name == name).count()
}

pub fn sample_leaves_out(suites: &[Suite], size: usize) -> bool {
    sampled_items(suites, Some(size)).len() < sampled_items(suites, None).len()
}

pub fn measure(
    score: impl FnOnce(&[Text]) -> Result<Vec<Vec<ScoredWord>>>,
    suites: &[Suite],
    sample: Option<usize>,
) -> Result<(SyntaxGym, Vec<Table>)> {
    let items = sampled_items(suites, sample);
    let sentences: Vec<_> = items.iter().flat_map(|(_, item)| &item.conditions).map(Condition::words).collect();
    let scored = score(&sentences.chunks(1).collect::<Vec<_>>())?;
    let (mut judged, mut bits) =
        (Vec::new(), scored.iter().map(|words| Vec::from_iter(words.iter().map(|word| word.bits))));
    for (suite, item) in items {
        let bits: Vec<_> = bits.by_ref().take(item.conditions.len()).collect();
        let values: Vec<_> =
            item.conditions.iter().zip(&bits).map(|(condition, bits)| suite.region_values(condition, bits)).collect();
        judged.push(Judged { suite, item, verdicts: suite.verdicts(item, &values)?, values, bits });
    }
    let summary = summarize(&judged, suites.iter().any(|suite| suite.meta.synthetic), reader::unknown_share(&scored));
    Ok((SyntaxGym { sampled_items: sample.map(|_| judged.len()), ..summary }, tables(&judged)))
}

fn mean(values: impl Iterator<Item = f64>) -> Option<f64> {
    let values: Vec<f64> = values.collect();
    (!values.is_empty()).then(|| values.iter().sum::<f64>() / values.len() as f64)
}

fn summarize(judged: &[Judged], synthetic: bool, unknown_share: f64) -> SyntaxGym {
    let (mut suites, mut further_predictions) = (BTreeMap::new(), BTreeMap::new());
    for items in judged.chunk_by(|a, b| a.suite.meta.name == b.suite.meta.name) {
        let accuracy = |prediction: usize| {
            100.0 * items.iter().filter(|item| item.verdicts[prediction]).count() as f64 / items.len() as f64
        };
        let (name, predictions) = (items[0].suite.meta.name.clone(), items[0].verdicts.len());
        further_predictions.extend((predictions > 1).then(|| (name.clone(), (1..predictions).map(accuracy).collect())));
        suites.insert(name, accuracy(0));
    }
    let scored = || suites.iter().filter(|(name, _)| SyntaxGym::counts(name));
    let circuit_of = |name: &str| judged.iter().find(|item| item.suite.meta.name == name)?.suite.circuit();
    let circuit = |circuit: &str| {
        let members = scored().filter(|(name, _)| circuit_of(name) == Some(circuit));
        Some((circuit.to_owned(), mean(members.map(|(_, accuracy)| *accuracy))?))
    };
    SyntaxGym {
        score: mean(scored().map(|(_, accuracy)| *accuracy)),
        scored_suites: scored().count(),
        circuits: scored().filter_map(|(name, _)| circuit(circuit_of(name)?)).collect(),
        suites,
        further_predictions,
        synthetic,
        unknown_share,
        sampled_items: None,
        by_column: own_columns::accuracies(judged.iter().map(|judged| (&judged.item.own, judged.verdicts[0]))),
    }
}

fn tables(judged: &[Judged]) -> Vec<Table> {
    let verdicts = || {
        judged.iter().flat_map(|item| (1..).zip(&item.verdicts).map(move |(number, verdict)| (item, number, *verdict)))
    };
    let items = Table::new(ITEMS_FILE)
        .texts("suite", verdicts().map(|(judged, ..)| &judged.suite.meta.name))
        .integers("item", verdicts().map(|(judged, ..)| judged.item.item_number))
        .integers("prediction", verdicts().map(|(_, number, _)| number))
        .flags("correct", verdicts().map(|(.., verdict)| verdict))
        .own_columns(&Vec::from_iter(verdicts().map(|(judged, ..)| &judged.item.own)));
    let mut cells: Vec<(&Judged, &Condition, &Region, Option<f64>)> = Vec::new();
    for item in judged {
        for (condition, values) in item.item.conditions.iter().zip(&item.values) {
            cells.extend(condition.regions.iter().zip(values).map(|(region, value)| (item, condition, region, *value)));
        }
    }
    let regions = Table::new(REGIONS_FILE)
        .texts("suite", cells.iter().map(|(judged, ..)| &judged.suite.meta.name))
        .integers("item", cells.iter().map(|(judged, ..)| judged.item.item_number))
        .texts("condition", cells.iter().map(|(_, condition, ..)| &condition.condition_name))
        .integers("region", cells.iter().map(|(.., region, _)| region.region_number))
        .texts("region_name", cells.iter().map(|(judged, _, region, _)| judged.suite.region_name(region)))
        .texts("content", cells.iter().map(|(.., region, _)| region.content.trim()))
        .numbers("surprisal", cells.iter().map(|(.., value)| *value));
    let conditions = || judged.iter().flat_map(|judged| judged.item.conditions.iter().zip(&judged.bits));
    let with_metric = |table: Table, (name, metric)| {
        table.numbers(name, conditions().flat_map(|(condition, bits)| condition.region_values(metric, bits)))
    };
    let own = Vec::from_iter(
        cells
            .iter()
            .map(|(judged, _, region, _)| judged.item.own.clone().into_iter().chain(region.own.clone()).collect()),
    );
    vec![items, Metric::ALL.into_iter().fold(regions, with_metric).own_columns(&Vec::from_iter(&own))]
}
