//! Experiments that differ in one number, such as lambda: each measure against it.

use espalier_formats::{bootstrap::Interval, dataset::Split};

use crate::{
    figures::{self, Figure, Picture, Swept},
    groups::{Experiment, group_by},
    opening::{
        contest::{compared, difference_cell, score_cell},
        models::{self, Family, Measure, Model, Score},
    },
    scores::Spread,
    tables::{Cell, Column, Table},
    tally::Kind,
    verdict::Comparison,
};

const PANELS_ACROSS: usize = 4;

pub struct Sweep {
    pub title: String,
    pub figure: Figure,
    pub table: Table,
}

struct Member<'a> {
    experiment: &'a Experiment<'a>,
    model: &'a Model,
    flags: Vec<(&'static str, String)>,
    /// The opening has it only where there is no test split.
    dev: Option<Score>,
}

impl<'a> Member<'a> {
    fn new(experiment: &'a Experiment<'a>, model: &'a Model) -> Self {
        let mut flags = experiment.first().run.settings.flags();
        flags.retain(|(name, _)| *name != "seed");
        Self { experiment, model, flags, dev: models::perplexity(experiment, Split::Dev, false) }
    }

    fn value(&self, setting: &str) -> Option<f64> {
        self.flags.iter().find(|(name, _)| *name == setting)?.1.parse().ok()
    }

    fn scores(&self) -> impl Iterator<Item = &Score> {
        self.dev.iter().chain(self.model.scores.iter().filter(|score| !score.measure.is_for_tuning))
    }

    fn score(&self, measure: &Measure) -> Option<&Score> {
        self.scores().find(|score| score.measure == *measure)
    }

    /// Without the setting, so that a sweep's title outlasts further values.
    fn described_without(&self, setting: &str) -> String {
        let own = if setting == "lambda" { "λ = ".to_owned() } else { format!("{setting} ") };
        Vec::from_iter(self.experiment.described.split(", ").filter(|part| !part.starts_with(&own))).join(", ")
    }

    fn attention_loss(&self) -> Option<Spread> {
        let runs = self.experiment.runs.iter();
        Spread::of(&Vec::from_iter(runs.filter_map(|folder| Some(folder.dev_attention.as_ref()?.attention_loss))))
    }
}

/// One value of the setting.
struct Point<'a> {
    value: f64,
    member: &'a Member<'a>,
    rival: Option<&'a Member<'a>>,
}

/// The whiskers are those of the difference, set off from the rival's score.
fn swept(score: &Score, comparison: Option<&Comparison>) -> Option<Swept> {
    let mean = score.tally.spread()?.mean;
    let Some(Comparison { difference, .. }) = comparison else {
        return Some(Swept { score: Interval { mean, ends: None }, rival: None });
    };
    // A sample's rival is the baseline on the same sentences, so it is found from the difference.
    let is_relative = score.tally.kind == Kind::Perplexity;
    let rival = if is_relative { mean / (1.0 + difference.mean / 100.0) } else { mean - difference.mean };
    let score = difference.map(|gap| if is_relative { rival * (1.0 + gap / 100.0) } else { rival + gap });
    Some(Swept { score, rival: Some(rival) })
}

impl Sweep {
    fn new(setting: &str, points: &[Point], rivals: &str) -> Option<Self> {
        let values = Vec::from_iter(points.iter().map(|point| point.value.to_string()));
        let values = Vec::from_iter(values.iter().map(String::as_str));
        // Perplexities compare only where they were found in the same way.
        let dev = |point: &Point<'_>| point.member.dev.as_ref().map(|dev| (dev.note.clone(), dev.tally.merit()));
        let devs = Vec::from_iter(points.iter().enumerate().filter_map(|(at, point)| Some((at, dev(point)?))));
        let is_alike = devs.iter().all(|(_, (note, _))| *note == devs[0].1.0);
        let best = devs.iter().max_by(|a, b| a.1.1.total_cmp(&b.1.1)).filter(|_| is_alike).map(|(at, _)| *at);

        let seeds = points.iter().map(|point| Cell::text(point.member.experiment.runs.len()));
        let (mut columns, mut panels) = (vec![Column::new("Seeds", "", seeds)], Vec::new());
        let mut add_panel = |title: &str, swept: Vec<_>| {
            panels.extend(figures::sweep(setting, &values, best, &swept).map(|picture| (title.to_owned(), picture)))
        };
        for alike in group_by(points.iter().flat_map(|point| point.member.scores()), |score| &score.measure) {
            let (measure, kind) = (&alike[0].measure, alike[0].tally.kind);
            let scores = Vec::from_iter(points.iter().map(|point| point.member.score(measure)));
            let against = |point: &Point| compared(point.member.score(measure)?, point.rival?.score(measure)?);
            let comparisons = Vec::from_iter(points.iter().map(against));
            let differences = comparisons.iter().map(|comparison| difference_cell(comparison.as_ref(), kind));
            columns.extend([
                Column::new(&measure.title, "", scores.iter().map(|score| score.map_or(Cell::missing(), score_cell))),
                Column::new(format!("Against {rivals}"), format!("{}, in {}", measure.title, kind.unit()), differences)
                    .continuing(),
            ]);
            add_panel(
                &measure.title,
                scores.iter().zip(&comparisons).map(|(score, own)| swept((*score)?, own.as_ref())).collect(),
            );
        }
        // Attention losses compare only under one recipe.
        let last = points.last()?.member;
        let recipe = |member: &Member| {
            let folder = member.experiment.first();
            (folder.run.trees().trees_title(), folder.measured_recipe())
        };
        let losses =
            points.iter().map(|point| point.member.attention_loss().filter(|_| recipe(point.member) == recipe(last)));
        let losses = Vec::from_iter(losses);
        columns.push(Column::new("Dev attention loss", "nats", losses.iter().map(|loss| Cell::spread(*loss, 3))));
        let plain =
            |loss: &Option<Spread>| Some(Swept { score: Interval { mean: (*loss)?.mean, ends: None }, rival: None });
        add_panel("Dev attention loss", losses.iter().map(plain).collect());

        let label =
            |(at, value): (usize, &&str)| Cell::text(value).noting(if best == Some(at) { "best on dev" } else { "" });
        let labels = Column::new(setting, "", values.iter().enumerate().map(label));
        let title = format!("{}: {setting}: {}", last.model.corpus, last.described_without(setting));
        let picture = Picture::grid(&Vec::from_iter(panels.chunks(PANELS_ACROSS)), "Each measure against one setting");
        let detail =
            format!("whiskers are the 95% intervals of the paired differences from {rivals}, whose score is dashed");
        let (figure, table) = (
            Figure::new(format!("Against {setting}"), detail, picture),
            Table { title: title.clone(), labels, columns },
        );
        (!panels.is_empty()).then_some(Self { title, figure, table })
    }
}

/// `models` has one for each experiment.
pub fn all(experiments: &[&Experiment], models: &[Model]) -> Vec<Sweep> {
    let members =
        Vec::from_iter(experiments.iter().zip(models).map(|(experiment, model)| Member::new(experiment, model)));
    let baseline_of = |member: &Member| {
        members
            .iter()
            .find(|it| it.model.text() == member.model.text() && Some(&it.model.name) == member.model.baseline.as_ref())
    };
    let settings = group_by(members.iter().flat_map(|member| &member.flags), |(name, _)| *name);
    let mut sweeps = Vec::new();
    for setting in settings.iter().map(|alike| alike[0].0) {
        let rest = |member: &&Member| {
            let run = &member.experiment.first().run;
            // A width brings its own number of heads.
            let follows =
                |name: &str| name == setting || setting == "width" && ["attention-heads", "heads"].contains(&name);
            let flags = Vec::from_iter(member.flags.iter().filter(|(name, _)| !follows(name)).cloned());
            (run.dataset.hash.clone(), run.settings.model, flags)
        };
        // A baseline joins each sweep over lambda below, whatever its layers and trees.
        let takes_part =
            |member: &&Member| member.value(setting).is_some_and(|value| value > 0.0 || setting != "lambda");
        for series in group_by(members.iter().filter(takes_part), rest).into_iter().filter(|series| series.len() > 1) {
            let point =
                |member| Some(Point { value: Member::value(member, setting)?, member, rival: baseline_of(member) });
            let mut points = Vec::from_iter(series.into_iter().filter_map(point));
            points.sort_by(|a, b| a.value.total_cmp(&b.value));
            let (first, mut rivals) = (points[0].member, "the baseline".to_owned());
            if points.iter().all(|point| point.rival.is_none()) {
                rivals = format!("{setting} {}", points[0].value);
                points[1..].iter_mut().for_each(|point| point.rival = Some(first));
            } else if let Some(member) =
                points[0].rival.filter(|_| setting == "lambda" && first.model.family != Family::Treereg)
            {
                points.insert(0, Point { value: 0.0, member, rival: None });
            }
            sweeps.extend(Sweep::new(setting, &points, &rivals));
        }
    }
    sweeps
}
