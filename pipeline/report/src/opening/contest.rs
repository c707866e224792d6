//! The models that were trained on the same text: who leads, how surely, and their table.

use std::cmp::Reverse;

use espalier_formats::{bootstrap::Interval, run::SyntaxGym};

use super::models::{Family, Measure, Model, Score, Spent, Standing};
use crate::{
    groups::group_by,
    tables::{Cell, Column, Table},
    tally::{Kind, Tally},
    verdict::{Comparison, Relation, Verdict},
};

/// The study of scale has 13 on its smallest part.
const MOST_ROWS: usize = 14;

pub struct Contest<'a> {
    /// Such as `1M words of gum`.
    pub title: String,
    /// In the order of their settings, with the baselines first.
    all: Vec<&'a Model>,
}

/// A sentence on one measure, in three parts, of which the second is a model's name.
pub struct Finding {
    pub measure: String,
    pub leader: String,
    pub rest: String,
}

pub fn compared(first: &Score, second: &Score) -> Option<Comparison> {
    let pair = Tally::on_shared_units(&[&first.tally, &second.tally])?;
    Comparison::new(&pair[0], Relation::Beats, &pair[1])
}

fn outcome(Comparison { verdict, why, .. }: &Comparison) -> String {
    match verdict {
        Verdict::Supported => "better".to_owned(),
        Verdict::Contradicted => "worse".to_owned(),
        _ if why.is_empty() => verdict.to_string(),
        _ => format!("{verdict}: {why}"),
    }
}

pub fn difference_cell(comparison: Option<&Comparison>, kind: Kind) -> Cell {
    comparison
        .map_or(Cell::missing(), |own| Cell::interval_to(Some(own.difference), kind.decimals()).noting(outcome(own)))
}

pub fn score_cell(Score { tally, note, .. }: &Score) -> Cell {
    let errors = tally.search_errors.map(|share| format!("; {:.0}% search errors", 100.0 * share));
    let cell = match tally.kind {
        Kind::Perplexity => tally.spread_cell(),
        kind => Cell::interval_to(tally.interval(), kind.decimals())
            .over_seeds(tally.spread(), kind.decimals())
            .at_chance(tally.chance()),
    };
    cell.noting(note.clone() + &errors.unwrap_or_default())
}

/// Each pair is a model and its rival.
fn differences<'a>(
    heading: &str,
    measure: &Measure,
    kind: Kind,
    pairs: impl Iterator<Item = (&'a Model, Option<&'a Model>)>,
) -> Column {
    let comparison = |(model, rival): (&Model, Option<&Model>)| compared(model.score(measure)?, rival?.score(measure)?);
    let cells = pairs.map(|pair| difference_cell(comparison(pair).as_ref(), kind));
    Column::new(heading, format!("{}, in {}", measure.title, kind.unit()), cells)
}

/// The hardware stands in the heading, unless it differs. `times` has one for each row.
fn cost_column(heading: &str, unit: String, times: Vec<Option<&Spent>>, decimals: usize) -> Column {
    let places = group_by(times.iter().flatten(), |spent| &spent.hardware);
    let shared = if let [alike] = &places[..] { Some(&alike[0].hardware) } else { None };
    let cell = |spent: &Option<&Spent>| {
        let own = spent.filter(|_| shared.is_none()).map(|spent| spent.hardware.clone());
        Cell::number(spent.map(|spent| spent.time), decimals).noting(own.unwrap_or_default())
    };
    Column::new(heading, unit + &String::from_iter(shared.map(|shared| format!("; {shared}"))), times.iter().map(cell))
}

pub fn contests(models: &[Model]) -> Vec<Contest<'_>> {
    let mut alike = group_by(models, |model| model.text());
    alike.sort_by_key(|models| (models[0].corpus.clone(), Reverse(models[0].words)));
    alike.into_iter().map(Contest::new).collect()
}

impl<'a> Contest<'a> {
    fn new(mut all: Vec<&'a Model>) -> Self {
        let title = match all[0].text() {
            (corpus, Some(words)) => format!("{words} words of {corpus}"),
            (corpus, None) => format!("{corpus}, after earlier training"),
        };
        all.sort_by_key(|model| model.family);
        Self { title, all }
    }

    /// Accuracies come first.
    pub fn measures(&self, for_tuning: bool) -> Vec<(&'a Measure, Kind)> {
        let scores =
            self.all.iter().flat_map(|model| &model.scores).filter(|score| score.measure.is_for_tuning == for_tuning);
        let mut all = Vec::from_iter(
            group_by(scores, |score| &score.measure).iter().map(|alike| (&alike[0].measure, alike[0].tally.kind)),
        );
        all.sort_by_key(|(measure, kind)| (*kind, !measure.is_of_suites()));
        all
    }

    /// What syntax is judged by: the accuracies, or else the perplexity.
    pub fn main_measures(&self) -> Vec<&'a Measure> {
        let all = self.measures(false);
        all.iter().filter(|(_, kind)| *kind == all[0].1).map(|(measure, _)| *measure).collect()
    }

    fn compared(&self) -> impl Iterator<Item = &'a Model> {
        self.all.iter().copied().filter(|model| model.standing != Standing::OnlyTried)
    }

    /// The best come first. A sample's score is another test's, so it comes after those of the whole.
    fn ranked(&self, measure: &Measure) -> Vec<(&'a Model, &'a Score)> {
        let merited = |model: &'a Model| model.score(measure).map(|score| (model, score, score.tally.merit()));
        let mut all = Vec::from_iter(self.compared().filter_map(merited));
        all.sort_by(|a, b| b.1.tally.count().cmp(&a.1.tally.count()).then(b.2.total_cmp(&a.2)));
        all.into_iter().map(|(model, score, _)| (model, score)).collect()
    }

    /// The best, with their baselines and the choice of tuning.
    pub fn shown(&self) -> Vec<&'a Model> {
        let ranked = self.main_measures().first().map(|measure| self.ranked(measure)).unwrap_or_default();
        let best = Vec::from_iter(ranked.iter().take(MOST_ROWS).map(|(model, _)| *model));
        let is_shown = |model: &&Model| {
            self.compared().count() <= MOST_ROWS
                || model.standing == Standing::Chosen
                || best.iter().any(|one| one.name == model.name || one.baseline.as_ref() == Some(&model.name))
        };
        self.compared().filter(is_shown).collect()
    }

    fn baseline_of(&self, model: &Model) -> Option<&'a Model> {
        self.all.iter().copied().find(|other| Some(&other.name) == model.baseline.as_ref())
    }

    pub fn finding(&self, measure: &Measure) -> Option<Finding> {
        let ranked = self.ranked(measure);
        let (&(leader, score @ Score { tally, .. }), against) = (ranked.first()?, |score: &Score, other: &Model| {
            let comparison = compared(score, other.score(measure)?)?;
            let (difference, kind) = (comparison.difference, score.tally.kind);
            let surely = match comparison.verdict {
                Verdict::Supported => "a clear gain".to_owned(),
                Verdict::Contradicted => "a clear loss".to_owned(),
                _ if comparison.why.is_empty() => "which could be noise".to_owned(),
                verdict => format!("and the verdict is {verdict}: {}", comparison.why),
            };
            Some(format!("{difference:+.*} {} against “{}”, {surely}", kind.decimals(), kind.unit(), other.name))
        });
        let own = if tally.kind == Kind::Perplexity {
            Interval { mean: tally.spread()?.mean, ends: None }
        } else {
            tally.interval()?
        };
        let chance = String::from_iter(tally.chance().map(|chance| format!(", where chance is {chance:.1}")));
        let verb = if ranked.len() > 1 { format!("leads {} models with", ranked.len()) } else { "has".to_owned() };
        let mut rest = format!("{verb} {own:.*}{chance}.", tally.kind.decimals());
        let rival = self
            .baseline_of(leader)
            .filter(|baseline| baseline.score(measure).is_some())
            .or(ranked.get(1).map(|(model, _)| *model));
        rest.extend(rival.and_then(|rival| against(score, rival)).map(|said| format!(" That is {said}.")));
        let is_told = |model: &Model| [Some(leader), rival].iter().flatten().any(|told| told.name == model.name);
        let chosen = ranked.iter().find(|(model, _)| model.standing == Standing::Chosen && !is_told(model));
        let of_chosen = chosen.and_then(|(model, score)| against(score, self.baseline_of(model)?));
        rest.extend(of_chosen.map(|said| format!(" The chosen planting is {said}.")));
        Some(Finding { measure: measure.title.clone(), leader: leader.name.clone(), rest })
    }

    fn labels(&self, models: &[&Model], note: String) -> Column {
        let has_a_choice = self.all.iter().filter(|model| model.family == Family::Baseline).count() > 1;
        let label = |model: &&Model| {
            let against = model.baseline.as_ref().filter(|_| has_a_choice).map(|name| format!("against {name}"));
            let notes = (model.standing == Standing::Chosen)
                .then(|| "the chosen planting".to_owned())
                .into_iter()
                .chain(against);
            Cell::text(&model.name).noting(Vec::from_iter(notes).join("; "))
        };
        Column::new("Model", note, models.iter().map(label))
    }

    pub fn table(&self) -> Table {
        let shown = self.shown();
        let seeds = |model: &&Model| {
            model.scores.iter().map(|score| score.tally.seeds.len()).max().map_or(Cell::missing(), Cell::text)
        };
        let mut columns = vec![Column::new("Seeds", "", shown.iter().map(seeds))];
        for (measure, kind) in self.measures(false) {
            let scores = shown.iter().map(|model| model.score(measure).map_or(Cell::missing(), score_cell));
            let pairs = shown.iter().map(|&model| (model, self.baseline_of(model)));
            columns.extend([
                Column::new(&measure.title, "", scores),
                differences("Against the baseline", measure, kind, pairs).continuing(),
            ]);
        }
        let training = shown.iter().map(|model| model.training.as_ref());
        columns.push(cost_column("Training", "minutes".to_owned(), training.collect(), 1));
        if let Some(measure) = self.main_measures().first() {
            let scoring = shown.iter().map(|model| model.score(measure)?.cost.as_ref());
            columns.push(
                cost_column("Scoring", format!("ms a word of {}", measure.title), scoring.collect(), 2).continuing(),
            );
        }
        let all = self.compared().count();
        let note = if shown.len() < all { format!("the best {} of {all}", shown.len()) } else { String::new() };
        Table { title: format!("{}: Scores", self.title), labels: self.labels(&shown, note), columns }
    }

    /// The second stages against the chosen planting, which had trees for all of their words.
    pub fn second_stage_table(&self) -> Option<Table> {
        let planted = self.all.iter().copied().find(|model| model.standing == Standing::Chosen)?;
        let stages = Vec::from_iter(self.shown().into_iter().filter(|model| model.family == Family::Continued));
        let column = |(measure, kind)| {
            differences("Against planting on all", measure, kind, stages.iter().map(|&model| (model, Some(planted))))
        };
        let (labels, columns) =
            (self.labels(&stages, String::new()), self.measures(false).into_iter().map(column).collect());
        (!stages.is_empty()).then(|| Table { title: format!("{}: Second stages", self.title), labels, columns })
    }

    pub fn circuit_table(&self) -> Option<Table> {
        let (suites, _) = self.measures(false).into_iter().find(|(measure, _)| measure.is_of_suites())?;
        let shown = self.shown();
        let column = |name| {
            let own = |model: &Model| {
                model.score(suites)?.tally.of_groups(|suite| SyntaxGym::circuit_of(suite) == Some(name))
            };
            let cell = |model: &&Model| {
                own(model).map_or(Cell::missing(), |own| Cell::interval(own.interval()).at_chance(own.chance()))
            };
            Column::new(name, "", shown.iter().map(cell))
        };
        let (labels, columns) =
            (self.labels(&shown, suites.title.clone()), SyntaxGym::circuit_names().map(column).into());
        Some(Table { title: format!("{}: By circuit", self.title), labels, columns })
            .filter(|table| !table.parts().is_empty())
    }

    /// What the choice of a planting went by.
    pub fn tuning_table(&self) -> Option<Table> {
        let measures = self.measures(true);
        let first = measures.first()?.0;
        let tried = Vec::from_iter(self.all.iter().copied().filter(|model| model.score(first).is_some()));
        let column = |(measure, _): (&Measure, _)| {
            Column::new(
                &measure.title,
                "",
                tried.iter().map(|model| model.score(measure).map_or(Cell::missing(), score_cell)),
            )
        };
        let labels = self.labels(&tried, "the first seed".to_owned());
        Some(Table {
            title: format!("{}: Tuning", self.title),
            labels,
            columns: measures.into_iter().map(column).collect(),
        })
    }
}
