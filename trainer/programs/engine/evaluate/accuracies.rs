//! What `evaluate` prints of suites and pairs: each accuracy with its interval and its chance level.

use std::{collections::BTreeMap, fmt};

use espalier_formats::{
    bootstrap::{self, Resampled},
    items::sets::Set,
    run::{Accuracy, ByColumn, CHANCE_OF_A_PAIR, Chance, Level, Pairs, Scoring, SyntaxGym},
};
use serde::Serialize;

use super::{
    scores::Score,
    summary::{in_brackets, joined},
};

/// What an accuracy is to be judged by, in percent.
#[derive(Clone, Copy, Serialize)]
struct Yardstick {
    interval: Option<[f64; 2]>,
    chance: f64,
}

impl fmt::Display for Yardstick {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.interval.iter().try_for_each(|[low, high]| write!(f, "[{low:.1}, {high:.1}], "))?;
        write!(f, "chance {:.1}", self.chance)
    }
}

/// A suite or a paradigm.
struct Group<'a> {
    name: &'a str,
    /// Its circuit or phenomenon.
    category: Option<&'a str>,
    counts: bool,
    chance: f64,
    resampled: Resampled,
}

fn yardstick(groups: &[Group], belongs: impl Fn(&Group) -> bool) -> Option<Yardstick> {
    let own = Vec::from_iter(groups.iter().filter(|group| belongs(group)));
    Some(Yardstick {
        interval: bootstrap::accuracy(own.iter().map(|group| &group.resampled))?.ends,
        chance: own.iter().map(|group| group.chance).sum::<f64>() / own.len() as f64,
    })
}

type Yardsticks = BTreeMap<String, Yardstick>;

#[derive(Serialize)]
pub struct Scored<M> {
    #[serde(flatten)]
    result: M,
    #[serde(flatten)]
    scoring: Scoring,
    #[serde(flatten)]
    of_all: Option<Yardstick>,
    /// By `circuit` and `suite`, or by `phenomenon` and `paradigm`.
    by: BTreeMap<&'static str, Yardsticks>,
}

impl<M> Scored<M> {
    fn new(result: M, scoring: Scoring, [category, group]: [&'static str; 2], groups: &[Group]) -> Self {
        let of_category =
            |name: &str| Some((name.to_owned(), yardstick(groups, |one| one.counts && one.category == Some(name))?));
        let of_group = |name: &str| Some((name.to_owned(), yardstick(groups, |one| one.name == name)?));
        let by = [
            (category, groups.iter().filter_map(|one| of_category(one.category?)).collect()),
            (group, groups.iter().filter_map(|one| of_group(one.name)).collect()),
        ];
        Self { result, scoring, of_all: yardstick(groups, |one| one.counts), by: by.into() }
    }

    fn notes(&self, synthetic: Option<String>, sampled: Option<usize>, unknown_share: f64) -> String {
        joined([synthetic].into_iter().chain(self.scoring.notes(sampled, unknown_share).map(Some)))
    }

    /// Each level of the user's own columns.
    fn levels<'a>(&self, by_column: &'a ByColumn) -> Vec<(&'a str, &'a str, Level, Yardstick)> {
        let Some(Yardstick { chance, .. }) = self.of_all else { return Vec::new() };
        let of_column = |(column, levels): (&'a String, &'a BTreeMap<String, Level>)| {
            levels.iter().map(move |(name, &level)| {
                let interval = bootstrap::accuracy([&Resampled::of_accuracy(name, level.accuracy, level.items)]);
                (
                    column.as_str(),
                    name.as_str(),
                    level,
                    Yardstick { interval: interval.and_then(|own| own.ends), chance },
                )
            })
        };
        by_column.iter().flat_map(of_column).collect()
    }

    fn write_levels(&self, f: &mut fmt::Formatter<'_>, by_column: &ByColumn) -> fmt::Result {
        self.levels(by_column).into_iter().try_for_each(|(column, name, Level { accuracy, items }, yardstick)| {
            writeln!(f, "  {:<37} {accuracy:5.1}  {yardstick}, {items} item(s)", format!("{column} {name}"))
        })
    }

    /// `parts` has the level, name and accuracy of each category and group.
    fn tidy<'a>(
        &self,
        [measure, notes]: [String; 2],
        of_all: Option<f64>,
        parts: impl Iterator<Item = (&'a str, &'a String, f64)>,
        by_column: &'a ByColumn,
    ) -> Vec<Score> {
        let parts = parts.map(|(level, name, value)| (level, name.as_str(), value, self.by[level].get(name).copied()));
        let levels = self.levels(by_column).into_iter();
        let levels = levels.map(|(column, name, level, yardstick)| (column, name, level.accuracy, Some(yardstick)));
        let score = |(level, name, value, yardstick): (&str, &str, f64, Option<Yardstick>)| Score {
            level: level.to_owned(),
            name: name.to_owned(),
            interval: yardstick.and_then(|own| own.interval),
            chance: yardstick.map(|own| own.chance),
            ..Score::of_all(measure.clone(), value, &notes)
        };
        of_all.map(|value| ("all", "", value, self.of_all)).into_iter().chain(parts).chain(levels).map(score).collect()
    }

    fn end_of_the_first_line(&self) -> String {
        self.of_all.as_ref().map(|yardstick| format!("; {yardstick}")).unwrap_or_default()
    }
}

impl Scored<Pairs> {
    pub fn of_pairs(result: Pairs, scoring: Scoring, set: &Set) -> Self {
        let groups = Vec::from_iter(set.paradigms().into_iter().filter_map(|pairs| {
            let (name, category) = (&*pairs[0].paradigm, Some(&*pairs[0].phenomenon));
            let resampled =
                result.paradigms.get(name).map(|own| Resampled::of_accuracy(name, own.accuracy, own.pairs))?;
            Some(Group { name, category, counts: true, chance: CHANCE_OF_A_PAIR, resampled })
        }));
        Self::new(result, scoring, ["phenomenon", "paradigm"], &groups)
    }

    fn own_notes(&self, synthetic: Option<String>) -> String {
        self.notes(synthetic, self.scoring.sample.map(|_| self.result.all.pairs), self.result.unknown_share)
    }

    pub fn scores(&self, synthetic: Option<String>) -> Vec<Score> {
        let result @ Pairs { all, phenomena, paradigms, by_column, .. } = &self.result;
        let parts = [("phenomenon", phenomena), ("paradigm", paradigms)].into_iter();
        let parts = parts.flat_map(|(level, own)| own.iter().map(move |(name, one)| (level, name, one.accuracy)));
        self.tidy([result.title(), self.own_notes(synthetic)], Some(all.accuracy), parts, by_column)
    }

    pub fn write(&self, f: &mut fmt::Formatter<'_>, synthetic: Option<String>) -> fmt::Result {
        let Pairs { name, all: Accuracy { accuracy, pairs, ties }, phenomena, paradigms, by_column, .. } = &self.result;
        writeln!(
            f,
            "Pairs of {name}{}: {accuracy:.1}%, the mean of {} paradigm(s), with {ties} tie(s) in {pairs} pairs{}",
            in_brackets(&self.own_notes(synthetic)),
            paradigms.len(),
            self.end_of_the_first_line()
        )?;
        let width = phenomena.keys().chain(paradigms.keys()).map(|name| name.chars().count()).max().unwrap_or(0);
        for (heading, accuracies) in [("phenomenon", phenomena), ("paradigm", paradigms)] {
            for ((name, Accuracy { accuracy, ties, .. }), yardstick) in accuracies.iter().zip(self.by[heading].values())
            {
                let ties = if *ties > 0 { format!("  {ties} tie(s)") } else { String::new() };
                writeln!(f, "  {heading:<10} {name:<width$} {accuracy:5.1}{ties}  {yardstick}")?;
            }
        }
        self.write_levels(f, by_column)
    }
}

impl Scored<SyntaxGym> {
    /// `items` gives how many of a suite's were scored.
    pub fn of_suites(result: SyntaxGym, scoring: Scoring, chance: &Chance, items: impl Fn(&str) -> usize) -> Self {
        let groups = Vec::from_iter(chance.suites.iter().filter_map(|(name, &chance)| {
            let resampled = Resampled::of_accuracy(name, *result.suites.get(name)?, items(name));
            Some(Group { name, category: result.circuit(name), counts: SyntaxGym::counts(name), chance, resampled })
        }));
        Self::new(result, scoring, ["circuit", "suite"], &groups)
    }

    fn own_notes(&self, synthetic: Option<String>) -> String {
        self.notes(synthetic, self.result.sampled_items, self.result.unknown_share)
    }

    pub fn scores(&self, own_title: Option<&str>, synthetic: Option<String>) -> Vec<Score> {
        let SyntaxGym { score, circuits, suites, by_column, .. } = &self.result;
        let parts = [("circuit", circuits), ("suite", suites)].into_iter();
        let parts = parts.flat_map(|(level, own)| own.iter().map(move |(name, &accuracy)| (level, name, accuracy)));
        self.tidy([own_title.unwrap_or("SyntaxGym").to_owned(), self.own_notes(synthetic)], *score, parts, by_column)
    }

    pub fn write(&self, f: &mut fmt::Formatter<'_>, own_title: Option<&str>, synthetic: Option<String>) -> fmt::Result {
        let title = own_title.unwrap_or("SyntaxGym");
        let result @ SyntaxGym { scored_suites, .. } = &self.result;
        let (notes, end) = (in_brackets(&self.own_notes(synthetic)), self.end_of_the_first_line());
        match result.score {
            Some(score) if *scored_suites == 1 && own_title.is_some() => {
                writeln!(f, "{title}{notes}: {score:.1}%{end}")?
            }
            Some(score) => writeln!(f, "{title}{notes}: {score:.1}%, the mean of {scored_suites} suites{end}")?,
            None => writeln!(f, "{title}{notes}: no score, since none of these suites counts in it")?,
        }
        for (heading, accuracies) in [("circuit", &result.circuits), ("suite", &result.suites)] {
            for ((name, accuracy), yardstick) in accuracies.iter().zip(self.by[heading].values()) {
                let further = result.further_predictions.get(name).into_iter().flatten();
                let further: String =
                    further.map(|accuracy| format!("  (a further prediction: {accuracy:.1})")).collect();
                writeln!(f, "  {heading:<8} {name:<28} {accuracy:5.1}{further}  {yardstick}")?;
            }
        }
        self.write_levels(f, &result.by_column)
    }
}
