//! Mean surprisal by region and condition, with its interval over items.

use std::collections::BTreeMap;

use distrs::StudentsT;
use espalier_formats::{bootstrap::Interval, run::ByColumn};

use crate::{
    figures::{self, Figure, Picture},
    items::{Group, ItemResults},
    scores::Spread,
    tidy::{Cell, Record},
};

/// A column with more gets no plot for each.
const MOST_LEVELS: usize = 4;
const MODELS_ACROSS: usize = 3;

/// A model's seeds, scored in one way.
pub struct Seeds<'a> {
    pub label: &'a str,
    pub results: &'a [&'a ItemResults],
}

/// A suite's items, or those that have one level of a column.
pub struct Items<'a> {
    suite: &'a str,
    example: &'a Group,
    level: Option<(&'a str, &'a str)>,
}

/// Student's, since a bootstrap of six items is far too narrow.
fn interval(items: &[f64]) -> Option<Interval> {
    let (Spread { mean, deviation }, count) = (Spread::of(items)?, items.len() as f64);
    let half = deviation.map(|deviation| StudentsT::ppf(0.975, count - 1.0) * deviation / count.sqrt());
    Some(Interval { mean, ends: half.map(|half| [mean - half, mean + half]) })
}

impl<'a> Items<'a> {
    pub fn all(suite: &'a str, example: &'a Group, by_column: &'a ByColumn) -> Vec<Self> {
        let few = by_column.iter().filter(|(_, levels)| levels.len() <= MOST_LEVELS);
        let levels = few.flat_map(|(column, levels)| levels.keys().map(move |level| Some((&**column, &**level))));
        let all = [None].into_iter().chain(levels).map(|level| Self { suite, example, level });
        all.filter(|items| !example.regions.names.is_empty() && example.correct.keys().any(|item| items.has(item)))
            .collect()
    }

    fn has(&self, item: &str) -> bool {
        let own = |column| Some(self.example.levels.get(item)?.get(column)?.as_str());
        self.level.is_none_or(|(column, level)| own(column) == Some(level))
    }

    /// Each item's mean over the seeds.
    fn bits(&self, model: &Seeds, condition: &str, region: &i64) -> Vec<f64> {
        let of_seed =
            |seed: &&'_ ItemResults| seed.groups.get(self.suite)?.regions.bits.get(condition)?.get(region).cloned();
        let mut by_item = BTreeMap::<i64, Vec<f64>>::new();
        model
            .results
            .iter()
            .filter_map(of_seed)
            .flatten()
            .for_each(|(item, bits)| by_item.entry(item).or_default().push(bits));
        by_item.retain(|item, _| self.has(&item.to_string()));
        by_item.values().map(|seeds| seeds.iter().sum::<f64>() / seeds.len() as f64).collect()
    }

    pub fn figure(&self, models: &[&Seeds]) -> Figure {
        let (conditions, regions) = (&self.example.regions.bits, &self.example.regions.names);
        let line = |model, condition: &String| {
            regions.keys().map(|region| interval(&self.bits(model, condition, region))).collect()
        };
        let lines = Vec::from_iter(
            models.iter().map(|model| conditions.keys().map(|condition| line(model, condition)).collect()),
        );
        let names = Vec::from_iter(regions.iter().map(|(number, name)| format!("{number} {name}")));
        let pictures = figures::regions(&Vec::from_iter(names.iter().map(|name| name.trim())), &lines);
        let caption = |model: &&Seeds| {
            let is_twice = models.iter().filter(|other| other.label == model.label).count() > 1;
            if is_twice { format!("{} ({})", model.label, model.results[0].notes) } else { model.label.to_owned() }
        };
        let panels = Vec::from_iter(models.iter().map(caption).zip(pictures));
        let across = panels.len().div_ceil(panels.len().div_ceil(MODELS_ACROSS).max(1)).max(1);
        let picture = Picture::grid(&Vec::from_iter(panels.chunks(across)), "Mean surprisal by region and condition");
        let level = String::from_iter(self.level.map(|(column, level)| format!(", {column} {level}")));
        let figure = Figure::new(format!("{}{level}", self.suite), "mean surprisal", picture);
        Figure { legend: figures::legend(conditions.keys().cloned()), ..figure }
    }

    /// One for each point of the model's plot.
    pub fn records(&self, model: &Seeds) -> Vec<Record> {
        let (conditions, regions) = (&self.example.regions.bits, &self.example.regions.names);
        let record = |condition: &str, (region, name): (&i64, &String)| {
            let bits = self.bits(model, condition, region);
            let (Interval { mean, ends }, (column, level)) = (interval(&bits)?, self.level.unwrap_or_default());
            let texts = [
                ("model", model.label),
                ("scoring", &model.results[0].notes),
                ("suite", self.suite),
                ("column", column),
                ("level", level),
                ("condition", condition),
                ("region_name", name),
            ];
            let [low, high] = [0, 1].map(|end| ends.map(|ends| ends[end]));
            let numbers = [
                ("region", Some(*region as f64)),
                ("items", Some(bits.len() as f64)),
                ("mean", Some(mean)),
                ("low", low),
                ("high", high),
            ];
            let texts = texts.map(|(name, text)| (name.to_owned(), Cell::Text(text.to_owned())));
            Some(
                texts
                    .into_iter()
                    .chain(numbers.map(|(name, number)| (name.to_owned(), Cell::Number(number))))
                    .collect(),
            )
        };
        conditions.keys().flat_map(|condition| regions.iter().filter_map(|region| record(condition, region))).collect()
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_interval_is_that_of_a_t_test() {
        // From R's t.test(c(1, 2, 4, 9)).
        assert_eq!(format!("{:.3}", super::interval(&[1.0, 2.0, 4.0, 9.0]).unwrap()), "4.000 [-1.663, 9.663]");
    }
}
