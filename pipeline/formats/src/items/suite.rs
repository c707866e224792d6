//! A test suite in SyntaxGym's JSON format.

use std::{collections::HashSet, path::Path};

use anyhow::{Context, Result, ensure};
use espalier_io::files;
use serde::{Deserialize, Deserializer, Serialize, de::Error};
use serde_json::Value;

use super::formula::Formula;

#[derive(Serialize, Deserialize)]
pub struct Suite {
    pub meta: Meta,
    predictions: Vec<Prediction>,
    pub items: Vec<Item>,
    /// It changes no score, so it is not hashed. Nor is the language.
    #[serde(default, skip_serializing)]
    region_meta: Value,
    #[serde(skip)]
    formulas: Vec<Formula>,
}

#[derive(Serialize, Deserialize)]
pub struct Meta {
    pub name: String,
    #[serde(default, deserialize_with = "first_metric")]
    metric: Metric,
    #[serde(default, skip_serializing)]
    pub language: Option<String>,
    #[serde(default)]
    pub synthetic: bool,
}

#[derive(Serialize, Deserialize)]
#[serde(untagged, expecting = "a prediction must be a formula, or an object with a \"formula\"")]
enum Prediction {
    Object {
        formula: String,
    },
    Plain(String),
    /// The format's first form.
    Relation {
        region_number: usize,
        l_operand: String,
        relation: Relation,
        r_operand: String,
    },
}

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Relation {
    LessThan,
    GreaterThan,
    Equals,
}

impl Prediction {
    fn formula(&self) -> Result<Formula> {
        match self {
            Self::Object { formula } | Self::Plain(formula) => Formula::parse(formula),
            Self::Relation { region_number: region, l_operand, relation, r_operand } => Formula::parse(&format!(
                "({region};%{l_operand}%) {} ({region};%{r_operand}%)",
                ['<', '>', '='][*relation as usize]
            )),
        }
    }
}

/// A suite may list several metrics, or ask for `all`. Predictions go by the first, which for `all` is the sum.
fn first_metric<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Metric, D::Error> {
    let given = Value::deserialize(deserializer)?;
    let first = given.get(0).unwrap_or(&given);
    if first == "all" { Ok(Metric::Sum) } else { Metric::deserialize(first).map_err(D::Error::custom) }
}

#[derive(Serialize, Deserialize)]
pub struct Item {
    pub item_number: usize,
    pub conditions: Vec<Condition>,
}

#[derive(Serialize, Deserialize)]
pub struct Condition {
    pub condition_name: String,
    pub regions: Vec<Region>,
}

#[derive(Serialize, Deserialize)]
pub struct Region {
    pub region_number: usize,
    pub content: String,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Metric {
    #[default]
    Sum,
    Mean,
    Median,
    Range,
    Max,
    Min,
}

impl Metric {
    pub const ALL: [(&str, Self); 6] = [
        ("sum", Self::Sum),
        ("mean", Self::Mean),
        ("median", Self::Median),
        ("range", Self::Range),
        ("max", Self::Max),
        ("min", Self::Min),
    ];

    /// Only a sum is defined for an empty region.
    fn of(self, bits: &[f64]) -> Option<f64> {
        let mut sorted = bits.to_vec();
        sorted.sort_by(f64::total_cmp);
        let (sum, count) = (bits.iter().fold(0.0, |sum, word| sum + word), bits.len());
        Some(match self {
            Self::Sum => sum,
            _ if count == 0 => return None,
            Self::Mean => sum / count as f64,
            Self::Median => (sorted[(count - 1) / 2] + sorted[count / 2]) / 2.0,
            Self::Range => sorted[count - 1] - sorted[0],
            Self::Max => sorted[count - 1],
            Self::Min => sorted[0],
        })
    }
}

impl Condition {
    pub fn region_values(&self, metric: Metric, mut bits: &[f64]) -> Vec<Option<f64>> {
        self.regions
            .iter()
            .map(|region| metric.of(bits.split_off(..region.content.split_whitespace().count())?))
            .collect()
    }

    pub fn words(&self) -> Vec<String> {
        self.regions.iter().flat_map(|region| region.content.split_whitespace()).map(str::to_owned).collect()
    }
}

fn repeated<T: std::hash::Hash + Eq + Copy>(mut values: impl Iterator<Item = T>) -> Option<T> {
    let mut seen = HashSet::new();
    values.find(|value| !seen.insert(*value))
}

impl Suite {
    fn read(path: &Path) -> Result<Self> {
        let mut suite: Self = files::read_json(path)?;
        suite.check().with_context(|| format!("the suite {} in {}", suite.meta.name, path.display()))?;
        Ok(suite)
    }

    /// Judges every item on made-up surprisals, so that a fault shows before the model is run.
    fn check(&mut self) -> Result<()> {
        ensure!(
            !self.items.is_empty() && !self.predictions.is_empty(),
            "a suite needs an item and a prediction. Add them."
        );
        let twice = repeated(self.items.iter().map(|item| item.item_number));
        ensure!(twice.is_none(), "there are two items numbered {}. Renumber or remove one.", twice.unwrap_or_default());
        let parse = |(number, prediction): (usize, &Prediction)| {
            prediction.formula().with_context(|| format!("prediction {number}"))
        };
        self.formulas = (1..).zip(&self.predictions).map(parse).collect::<Result<_>>()?;
        self.items
            .iter_mut()
            .flat_map(|item| &mut item.conditions)
            .for_each(|condition| condition.regions.sort_by_key(|region| region.region_number));
        for item @ Item { item_number, conditions } in &self.items {
            let twice = repeated(conditions.iter().map(|condition| condition.condition_name.as_str()));
            ensure!(
                twice.is_none(),
                "item {item_number} has the condition {} twice. Rename one.",
                twice.unwrap_or_default()
            );
            for condition @ Condition { condition_name: name, regions } in conditions {
                ensure!(
                    !condition.words().is_empty(),
                    "item {item_number}: the condition {name} has no words. Fill it in."
                );
                let twice = repeated(regions.iter().map(|region| region.region_number));
                ensure!(
                    twice.is_none(),
                    "item {item_number}: the condition {name} has a region number twice. Renumber one."
                );
            }
            let made_up = |condition: &Condition| self.region_values(condition, &vec![0.0; condition.words().len()]);
            self.verdicts(item, &conditions.iter().map(made_up).collect::<Vec<_>>())?;
        }
        Ok(())
    }

    pub fn region_name(&self, region: &Region) -> &str {
        self.region_meta[region.region_number.to_string()].as_str().unwrap_or_default()
    }

    /// From the surprisals of a condition's words.
    pub fn region_values(&self, condition: &Condition, bits: &[f64]) -> Vec<Option<f64>> {
        condition.region_values(self.meta.metric, bits)
    }

    /// Whether each prediction holds, given each condition's region values.
    pub fn verdicts(&self, item: &Item, values: &[Vec<Option<f64>>]) -> Result<Vec<bool>> {
        let region = |number: Option<usize>, name: &str| -> Result<f64> {
            let condition = item.conditions.iter().position(|condition| condition.condition_name == name);
            let condition =
                condition.with_context(|| format!("the item has no condition {name}. Correct the name."))?;
            let Some(number) = number else { return Ok(values[condition].iter().flatten().sum()) };
            let region = item.conditions[condition].regions.iter().position(|region| region.region_number == number);
            let region =
                region.with_context(|| format!("the condition {name} has no region {number}. Correct the number."))?;
            values[condition][region]
                .with_context(|| format!("region {number} of {name} is empty, so only the metric sum suits it."))
        };
        let verdict = |(number, formula): (usize, &Formula)| {
            formula.holds(&region).with_context(|| format!("item {}, prediction {number}", item.item_number))
        };
        (1..).zip(&self.formulas).map(verdict).collect()
    }
}

/// A folder's `*.json`, or one such file.
pub fn read_suites(place: &Path) -> Result<Vec<Suite>> {
    let mut paths = if place.is_file() { vec![place.to_owned()] } else { files::list(place)? };
    paths.retain(|path| path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("json")));
    ensure!(!paths.is_empty(), "{} holds no suite. Give the folder that has the suites' .json files.", place.display());
    let mut suites = paths.iter().map(|path| Suite::read(path)).collect::<Result<Vec<_>>>()?;
    suites.sort_by(|a, b| a.meta.name.cmp(&b.meta.name));
    let twice = repeated(suites.iter().map(|suite| suite.meta.name.as_str()));
    ensure!(
        twice.is_none(),
        "two suites in {} are named {}. Change one's meta.name.",
        place.display(),
        twice.unwrap_or_default()
    );
    Ok(suites)
}

#[cfg(test)]
mod tests {
    use super::Metric::*;

    #[test]
    fn metrics_of_a_region() {
        let values = [Sum, Mean, Median, Range, Max, Min].map(|metric| metric.of(&[8.0, 1.0, 2.0, 5.0]).unwrap());
        assert_eq!(values, [16.0, 4.0, 3.5, 7.0, 8.0, 1.0]);
        assert_eq!((Sum.of(&[]), Mean.of(&[])), (Some(0.0), None));
    }
}
