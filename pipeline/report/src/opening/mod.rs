//! The report's opening: what was compared, which model leads and how surely, and its scores against the words of training.

pub mod contest;
pub mod models;
pub mod scores_file;

use crate::{
    figures::{self, Figure, Scaled},
    groups::group_by,
    leaderboards::WALL_CLOCK,
    papers::counted,
    tables::Table,
    tally::Kind,
};
use contest::{Contest, Finding};
use models::{Family, Measure, Model};

/// More would crowd each other out. The others are in the tables.
const MOST_PLOTS: usize = 3;

pub struct Opening {
    pub compared: String,
    /// For each text.
    pub findings: Vec<(String, Vec<Finding>)>,
    pub plots: Vec<Figure>,
    /// For each text whose models have costs.
    pub costs: Vec<Figure>,
    pub tables: Vec<Table>,
    pub circuits: Vec<Table>,
    pub tuning: Vec<Table>,
}

fn colour(family: Family) -> &'static str {
    ["#000000", "#332288", "#888888", "#117733", "#aa4499", "#cc6677"][family as usize]
}

fn plot(contests: &[Contest], measure: &Measure) -> Option<Figure> {
    let models =
        Vec::from_iter(contests.iter().flat_map(Contest::shown).filter(|model| model.score(measure).is_some()));
    let has_corpora = models.iter().any(|model| model.corpus != models[0].corpus);
    let names = models
        .iter()
        .map(|model| if has_corpora { format!("{}: {}", model.corpus, model.name) } else { model.name.clone() });
    let (names, tally) = (Vec::from_iter(names), &models.first()?.score(measure)?.tally);
    let points = models.iter().zip(&names).filter_map(|(model, name)| {
        let tally = &model.score(measure)?.tally;
        Some(Scaled {
            name,
            colour: colour(model.family),
            words: model.words?,
            score: tally.interval()?,
            seeds: tally.scores_of_seeds(),
        })
    });
    let unit = if tally.kind == Kind::Accuracy { "%" } else { "" };
    let picture = figures::against_words(&Vec::from_iter(points), tally.chance(), unit)?;
    Some(Figure::new(&measure.title, "means with their 95% intervals over items, and a dot for each seed", picture))
}

/// The first measure's.
fn against_cost(contest: &Contest) -> Option<Figure> {
    let (measure, shown) = (*contest.main_measures().first()?, contest.shown());
    let scores = Vec::from_iter(shown.iter().filter_map(|model| Some((&*model.name, model.score(measure)?))));
    let points =
        scores.iter().filter_map(|(name, score)| Some((*name, score.cost.as_ref()?.time, score.tally.interval()?)));
    let picture = figures::against_cost(&Vec::from_iter(points), scores.first()?.1.tally.chance())?;
    Some(Figure::new(format!("{}, {}", measure.title, contest.title), WALL_CLOCK, picture))
}

impl Opening {
    /// `None` if no model has a score.
    pub fn new(models: &[Model]) -> Option<Self> {
        let contests = contest::contests(models);
        let measures = group_by(contests.iter().flat_map(Contest::main_measures), |measure| *measure);
        let titles =
            group_by(contests.iter().flat_map(|contest| contest.measures(false)), |(measure, _)| &measure.title);
        let compared = format!(
            "{}, trained on {}. Scored on: {}.",
            counted(models.len(), "model"),
            Vec::from_iter(contests.iter().map(|contest| &*contest.title)).join(" and "),
            Vec::from_iter(titles.iter().map(|alike| &*alike[0].0.title)).join("; ")
        );
        let findings = |contest: &Contest| {
            (
                contest.title.clone(),
                contest.main_measures().into_iter().filter_map(|measure| contest.finding(measure)).collect(),
            )
        };
        (!models.is_empty()).then(|| Self {
            compared,
            findings: contests.iter().map(findings).collect(),
            plots: measures.iter().filter_map(|alike| plot(&contests, alike[0])).take(MOST_PLOTS).collect(),
            costs: contests.iter().filter_map(against_cost).take(MOST_PLOTS).collect(),
            tables: contests
                .iter()
                .flat_map(|contest| [Some(contest.table()), contest.second_stage_table()])
                .flatten()
                .collect(),
            circuits: contests.iter().filter_map(Contest::circuit_table).collect(),
            tuning: contests.iter().filter_map(Contest::tuning_table).collect(),
        })
    }
}
