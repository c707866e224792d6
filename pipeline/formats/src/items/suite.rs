//! A test suite in SyntaxGym's JSON format.

use std::{
    cell::RefCell,
    collections::{BTreeMap, HashSet},
};

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Deserializer, Serialize, de::Error};
use serde_json::Value;

use super::{
    formula::{Formula, RegionName},
    own_columns::OwnColumns,
};

/// The own column that keeps an item's name, where a table's items are not numbered.
pub const ITEM_NAME: &str = "item_name";

#[derive(Serialize, Deserialize)]
pub struct Suite {
    pub meta: Meta,
    #[serde(default)]
    predictions: Vec<Prediction>,
    pub items: Vec<Item>,
    /// It mostly changes no score, so it is not hashed. Nor is the language.
    #[serde(default, skip_serializing)]
    region_meta: Value,
    /// The same, to be hashed where a table gives the names or a formula uses them.
    #[serde(skip_deserializing, skip_serializing_if = "Value::is_null")]
    region_names: Value,
    #[serde(skip)]
    pub is_table: bool,
    /// A sentence on each thing in its table that may be a slip.
    #[serde(skip)]
    pub doubts: Vec<String>,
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
    /// Those that are the same in all its rows.
    #[serde(skip_deserializing, skip_serializing_if = "OwnColumns::is_empty")]
    pub own: OwnColumns,
}

impl Item {
    fn name(&self) -> String {
        self.own.get(ITEM_NAME).cloned().unwrap_or(self.item_number.to_string())
    }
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
    /// Given where a table's conditions have different regions at this number.
    #[serde(skip_deserializing, skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// Those that are not its item's.
    #[serde(skip_deserializing, skip_serializing_if = "OwnColumns::is_empty")]
    pub own: OwnColumns,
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

pub(super) fn repeated<T: std::hash::Hash + Eq + Copy>(mut values: impl Iterator<Item = T>) -> Option<T> {
    let mut seen = HashSet::new();
    values.find(|value| !seen.insert(*value))
}

impl Suite {
    /// `region_names` go by the regions' numbers.
    pub(super) fn of_a_table(name: String, items: Vec<Item>, region_names: Value, doubts: Vec<String>) -> Self {
        let meta = Meta { name, metric: Metric::Sum, language: None, synthetic: false };
        let (predictions, formulas, region_meta) = (Vec::new(), Vec::new(), region_names.clone());
        Self { meta, predictions, items, region_meta, region_names, is_table: true, doubts, formulas }
    }

    /// Judges every item on made-up surprisals, so that a fault shows before the model is run. Any `predictions` replace its own.
    pub(super) fn check(&mut self, predictions: &[String]) -> Result<()> {
        if !predictions.is_empty() {
            self.predictions = predictions.iter().cloned().map(Prediction::Plain).collect();
        }
        ensure!(!self.items.is_empty(), "a suite needs an item and a prediction. Add them.");
        ensure!(
            !self.predictions.is_empty(),
            "a suite needs an item and a prediction. Give --predict a formula, such as \"(verb;%ambiguous%) > (verb;%control%)\"."
        );
        let twice = repeated(self.items.iter().map(|item| item.item_number));
        ensure!(twice.is_none(), "there are two items numbered {}. Renumber or remove one.", twice.unwrap_or_default());
        let parse = |(number, prediction): (usize, &Prediction)| {
            prediction.formula().with_context(|| format!("prediction {number}"))
        };
        self.formulas = (1..).zip(&self.predictions).map(parse).collect::<Result<_>>()?;
        if self.formulas.iter().any(Formula::names_a_region) {
            self.region_names = self.region_meta.clone();
        }
        self.items
            .iter_mut()
            .flat_map(|item| &mut item.conditions)
            .for_each(|condition| condition.regions.sort_by_key(|region| region.region_number));
        for item @ Item { conditions, .. } in &self.items {
            let item_number = item.name();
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
        if self.is_table {
            self.doubts.extend(self.doubts_about_empty_regions()?);
        }
        Ok(())
    }

    /// Those that a prediction names, and that only some items fill.
    fn doubts_about_empty_regions(&self) -> Result<Vec<String>> {
        let empty_in = RefCell::new(BTreeMap::<_, HashSet<usize>>::new());
        for (at, item) in self.items.iter().enumerate() {
            let look = |wanted: &RegionName, name: &str| {
                for condition in item.conditions.iter().filter(|condition| condition.condition_name == name) {
                    let region = self.place_of(wanted, condition)?.map(|place| &condition.regions[place]);
                    if let Some(region) = region.filter(|region| region.content.is_empty()) {
                        let own = Some(self.region_name(region).to_owned()).filter(|own| !own.is_empty());
                        let key = (own.unwrap_or(region.region_number.to_string()), name.to_owned());
                        empty_in.borrow_mut().entry(key).or_default().insert(at);
                    }
                }
                Ok(0.0)
            };
            self.formulas.iter().try_for_each(|formula| formula.holds(&look).map(drop))?;
        }
        let doubt = |((region, condition), items): ((String, String), HashSet<usize>)| {
            let first = &self.items[*items.iter().min().filter(|_| items.len() < self.items.len())?];
            let (item, suite) = (first.name(), &self.meta.name);
            Some(format!(
                "item {item} of {suite}: the region {region} is empty in {condition}, so it counts as 0 bits."
            ))
        };
        Ok(empty_in.into_inner().into_iter().filter_map(doubt).collect())
    }

    pub fn region_name<'a>(&'a self, region: &'a Region) -> &'a str {
        region.name.as_deref().or(self.region_meta[region.region_number.to_string()].as_str()).unwrap_or_default()
    }

    /// From the surprisals of a condition's words.
    pub fn region_values(&self, condition: &Condition, bits: &[f64]) -> Vec<Option<f64>> {
        condition.region_values(self.meta.metric, bits)
    }

    /// Among a condition's regions. `None` for all of them.
    fn place_of(
        &self,
        wanted: &RegionName,
        Condition { condition_name, regions }: &Condition,
    ) -> Result<Option<usize>> {
        match wanted {
            RegionName::All => Ok(None),
            RegionName::Number(number) => {
                let place = regions.iter().position(|region| region.region_number == *number).map(Some);
                place.with_context(|| {
                    format!("the condition {condition_name} has no region {number}. Correct the number.")
                })
            }
            RegionName::Name(name) => {
                let names = || regions.iter().map(|region| self.region_name(region).trim());
                let mut places = names().enumerate().filter(|(_, own)| own == name).map(|(place, _)| place);
                match (places.next(), places.next()) {
                    (place @ Some(_), None) => Ok(place),
                    (Some(_), _) => bail!("two regions are named {name}. Give the number of one."),
                    (None, _) if names().all(str::is_empty) => bail!("the regions have no names. Give a number."),
                    (None, _) => {
                        bail!("there is no region {name}. The regions are: {}.", Vec::from_iter(names()).join(", "))
                    }
                }
            }
        }
    }

    /// Whether each prediction holds, given each condition's region values.
    pub fn verdicts(&self, item: &Item, values: &[Vec<Option<f64>>]) -> Result<Vec<bool>> {
        let region = |wanted: &RegionName, name: &str| -> Result<f64> {
            let condition = item.conditions.iter().position(|condition| condition.condition_name == name);
            let condition = condition.with_context(|| {
                let all = Vec::from_iter(item.conditions.iter().map(|condition| &*condition.condition_name));
                format!("the item has no condition {name}. Correct the name. It has: {}.", all.join(", "))
            })?;
            let Some(region) = self.place_of(wanted, &item.conditions[condition])? else {
                return Ok(values[condition].iter().flatten().sum());
            };
            let number = item.conditions[condition].regions[region].region_number;
            values[condition][region]
                .with_context(|| format!("region {number} of {name} is empty, so only the metric sum suits it."))
        };
        let verdict = |(number, formula): (usize, &Formula)| {
            formula.holds(&region).with_context(|| format!("item {}, prediction {number}", item.name()))
        };
        (1..).zip(&self.formulas).map(verdict).collect()
    }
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
