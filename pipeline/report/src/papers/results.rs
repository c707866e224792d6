//! The papers' tables and figures, drawn from our runs.

use espalier_formats::{bootstrap::Interval, dataset::Split, run::SyntaxGym};
use espalier_syntax::tree::{Shape, Structure};

use super::{
    matched_runs::{MatchedRuns, Role, departures},
    observed::{Metric, Observed},
    published,
};
use crate::{
    figures::{self, Figure, Panel},
    tables::{Cell, Column, Table},
};

pub type Drawn = (Table, Option<Figure>);
/// Each role's fullest result.
type Results<'a> = Vec<Option<Observed<'a>>>;

fn results<'a>(matched: &MatchedRuns<'a>, roles: &[Role], metric: Metric) -> Results<'a> {
    roles
        .iter()
        .map(|role| Observed::all(matched.playing(*role)?, role.is_searched(), metric).into_iter().next())
        .collect()
}

fn labels(roles: &[Role], matched: &MatchedRuns) -> Column {
    let cell = |role: &Role| {
        let flags = matched.playing(*role).map(|one| departures(&one.first().run).0).filter(|flags| !flags.is_empty());
        Cell::text(role)
            .shown_if(matched.playing(*role).is_some())
            .noting(flags.map(|flags| format!("ours with {}", flags.join(" "))).unwrap_or_default())
    };
    Column::new("Model", format!("ours: {}", matched.scale()), roles.iter().map(cell))
}

/// Where some were scored on a sample, a second column has them all on the units that they share.
fn columns(heading: &str, results: &Results) -> Vec<Column> {
    let column = |note: String, results: Vec<Option<&Observed>>| {
        let cell = |one: Option<&Observed>| {
            let Some(one) = one else { return Cell::text("not run").shown_if(false) };
            let notes = [Some(one.extent()).filter(|extent| !note.contains(extent)), one.search_note()];
            one.tally.spread_cell().noting(Vec::from_iter(notes.into_iter().flatten()).join("; "))
        };
        Column::new(heading, &note, results.into_iter().map(cell))
    };
    let present: Vec<&Observed> = results.iter().flatten().collect();
    let fullest = present.iter().max_by_key(|one| one.tally.count());
    let mut columns =
        vec![column(fullest.map(|one| one.extent()).unwrap_or_default(), results.iter().map(Option::as_ref).collect())];
    if let Some(shared) = Observed::on_shared_units(&present)
        .filter(|shared| fullest.is_some_and(|one| one.tally.count() > shared[0].tally.count()))
    {
        let mut next = shared.iter();
        let results = results.iter().map(|one| one.as_ref().and_then(|_| next.next())).collect();
        columns.push(column(format!("on the {} that all share", shared[0].extent()), results).continuing());
    }
    columns
}

/// `None` if no model has a score.
fn circuits(matched: &MatchedRuns, roles: &[Role], of_all: bool) -> Option<Drawn> {
    let whole = results(matched, roles, Metric::SyntaxGym);
    let (roles, whole): (Vec<Role>, Vec<Observed>) =
        roles.iter().zip(whole).filter_map(|(role, one)| Some((*role, one?))).unzip();
    let panel = |(title, metric): (&str, Metric)| {
        let results = results(matched, &roles, metric);
        let chance = results.iter().flatten().find_map(|one| one.tally.chance());
        Panel {
            title: title.to_owned(),
            values: results.iter().map(|one| one.as_ref()?.tally.interval()).collect(),
            chance,
        }
    };
    let of_circuits = SyntaxGym::circuit_names().map(|name| (name, Metric::Circuit { name, of_all }));
    let mut panels = Vec::from_iter([("SyntaxGym", Metric::SyntaxGym)].into_iter().chain(of_circuits).map(panel));
    panels.retain(|panel| panel.values.iter().any(Option::is_some));
    let names =
        roles.iter().zip(&whole).map(|(role, one)| format!("{role}{}", one.scoring.sample.map_or("", |_| " (sample)")));
    let (title, detail) =
        (format!("{}: Accuracy by circuit", matched.corpus()), "in percent, with 95% intervals over items");
    let figure = Figure::new(&title, detail, figures::bars(&Vec::from_iter(names), &panels, Some(100.0)));
    let labels =
        Column::new("Model", detail, roles.iter().zip(&whole).map(|(role, one)| Cell::text(role).noting(one.extent())));
    let column = |Panel { title, values, chance }| {
        Column::new(title, "", values.into_iter().map(|value| Cell::interval(value).at_chance(chance)))
    };
    (!roles.is_empty())
        .then(|| (Table { title, labels, columns: panels.into_iter().map(column).collect() }, Some(figure)))
}

pub fn of_tree_planting(matched: &MatchedRuns, roles: &[Role]) -> Vec<Drawn> {
    let [test, dev] = [Split::Test, Split::Dev].map(|split| results(matched, roles, Metric::Perplexity(split)));
    let perplexities = if test.iter().flatten().count() < dev.iter().flatten().count() { dev } else { test };
    let [quoted_score, quoted_perplexity] = published::planting_columns();
    let mut all = columns("SyntaxGym", &results(matched, roles, Metric::SyntaxGym));
    let joint = |one: &Option<Observed>| {
        Cell::score(one.as_ref().and_then(|one| one.of_parsing(|parsing| parsing.joint_perplexity)))
    };
    let joint = Column::new(
        "Joint perplexity",
        "of the searched sentences' words and trees together",
        perplexities.iter().map(joint),
    );
    let joint = Some(joint).filter(|column| !column.cells.iter().all(Cell::is_missing));
    all.extend(
        [quoted_score].into_iter().chain(columns("Perplexity", &perplexities)).chain(joint).chain([quoted_perplexity]),
    );
    let table = Table {
        title: format!("{}: SyntaxGym and perplexity", matched.corpus()),
        labels: labels(roles, matched),
        columns: all,
    };
    [(table, None)].into_iter().chain(circuits(matched, roles, false)).collect()
}

pub fn of_conversions(matched: &MatchedRuns, roles: &[Role]) -> Vec<Drawn> {
    let perplexities = results(matched, roles, Metric::Perplexity(Split::Dev));
    let errors = |one: &Option<Observed>| {
        Cell::score(one.as_ref().and_then(|one| one.of_parsing(|parsing| Some(100.0 * parsing.search_error_share?))))
    };
    let mut all = columns("Perplexity", &perplexities);
    all.push(Column::new("Search errors", "% of the sentences", perplexities.iter().map(errors)));
    // The Penn Treebank's figure says nothing about another language.
    all.extend(matched.language().is_none_or(|code| code == "en").then(|| published::conversion_column(roles)));
    let bar = |(role, one): (&Role, &Option<Observed>)| {
        Some((role.to_string(), Some(Interval { mean: one.as_ref()?.tally.spread()?.mean, ends: None })))
    };
    let (names, bars): (Vec<_>, Vec<_>) = roles.iter().zip(&perplexities).filter_map(bar).unzip();
    let title = format!("{}: Perplexity by conversion", matched.corpus());
    let picture = figures::bars(
        &names,
        &[Panel { title: "dev perplexity, an upper bound".to_owned(), values: bars, chance: None }],
        None,
    );
    let figure = (!names.is_empty()).then(|| Figure::new(&title, "", picture));
    let is_flat_or_native =
        |role: &&Role| matches!(role, Role::Rnng(Structure::Converted(Shape::Flat, _) | Structure::Constituency));
    let circuits = circuits(matched, &Vec::from_iter(roles.iter().filter(is_flat_or_native).copied()), true);
    [(Table { title, labels: labels(roles, matched), columns: all }, figure)].into_iter().chain(circuits).collect()
}
