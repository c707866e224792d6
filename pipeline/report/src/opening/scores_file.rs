//! `scores.parquet`: a row for each model, seed and item or sentence. The opening can be drawn again from it alone.

use std::{fs::File, path::Path, str::FromStr};

use anyhow::{Context, Result, ensure};
use espalier_formats::{bootstrap::Unit, run::Table};

use super::models::{Measure, Model, Score, Spent};
use crate::{
    items::texts,
    runs::table,
    tally::{Tally, Units},
};

const FILE: &str = "scores.parquet";
const FORMAT_VERSION: usize = 1;

fn time(spent: &Option<Spent>) -> Option<f64> {
    spent.as_ref().map(|spent| spent.time)
}

fn hardware(spent: &Option<Spent>) -> &str {
    spent.as_ref().map_or("", |spent| &spent.hardware)
}

pub fn write(models: &[Model], folder: &Path) -> Result<()> {
    let scores = || models.iter().flat_map(|model| model.scores.iter().map(move |score| (model, score)));
    let rows = || {
        let seeds = scores().flat_map(|(model, score)| score.tally.seeds.iter().map(move |seed| (model, score, seed)));
        seeds.flat_map(|(model, score, (seed, units))| units.iter().map(move |unit| (model, score, *seed, unit)))
    };
    let all = Vec::from_iter(rows());
    let (models, scores) = (|| all.iter().map(|row| row.0), || all.iter().map(|row| row.1));
    Table::new(FILE)
        .integers("format_version", models().map(|_| FORMAT_VERSION))
        .texts("corpus", models().map(|model| &model.corpus))
        .numbers("words", models().map(|model| model.words.map(|words| words as f64)))
        .texts("model", models().map(|model| &model.name))
        .texts("family", models().map(|model| <&str>::from(model.family)))
        .texts("standing", models().map(|model| <&str>::from(model.standing)))
        .texts("baseline", models().map(|model| model.baseline.as_deref().unwrap_or_default()))
        .numbers("training_minutes", models().map(|model| time(&model.training)))
        .texts("trained_on", models().map(|model| hardware(&model.training)))
        .texts("measure", scores().map(|score| &score.measure.title))
        .texts("measured_on", scores().map(|score| &score.measure.of))
        .flags("for_tuning", scores().map(|score| score.measure.is_for_tuning))
        .texts("kind", scores().map(|score| <&str>::from(score.tally.kind)))
        .texts("note", scores().map(|score| &score.note))
        .numbers("search_errors", scores().map(|score| score.tally.search_errors))
        .numbers("milliseconds_a_word", scores().map(|score| time(&score.cost)))
        .texts("scored_on", scores().map(|score| hardware(&score.cost)))
        .integers("seed", all.iter().map(|row| row.2 as usize))
        .texts("group", all.iter().map(|(.., ((group, _), _))| group))
        .numbers("chance", all.iter().map(|(_, score, _, ((group, _), _))| score.tally.chances.get(group).copied()))
        .texts("item", all.iter().map(|(.., ((_, item), _))| item))
        .numbers("total", all.iter().map(|(.., (_, unit))| unit.total))
        .numbers("weight", all.iter().map(|(.., (_, unit))| unit.weight))
        .write(folder)
}

fn parsed<T: FromStr>(text: &str) -> Result<T> {
    text.parse().ok().with_context(|| format!("{text:?} is not known"))
}

fn models(file: File) -> Result<Vec<Model>> {
    let table = table(file)?;
    let integers = |name| -> Result<Vec<i64>> {
        table.column(name)?.i64()?.iter().collect::<Option<_>>().context("a number is null")
    };
    let numbers = |name| -> Result<Vec<Option<f64>>> { Ok(table.column(name)?.f64()?.iter().collect()) };
    ensure!(
        integers("format_version")?.iter().all(|&version| version <= FORMAT_VERSION as i64),
        "a newer Espalier wrote it"
    );
    let text = |name| texts(&table, name);
    let [corpus, name, family, standing, baseline] =
        [text("corpus")?, text("model")?, text("family")?, text("standing")?, text("baseline")?];
    let [title, of, kind, note, group, item] =
        [text("measure")?, text("measured_on")?, text("kind")?, text("note")?, text("group")?, text("item")?];
    let [words, errors, chance, total, weight] =
        [numbers("words")?, numbers("search_errors")?, numbers("chance")?, numbers("total")?, numbers("weight")?];
    let (seed, for_tuning) = (integers("seed")?, Vec::from_iter(table.column("for_tuning")?.bool()?.iter()));

    // A file of an earlier release has no costs.
    let spent = |time: &str, hardware: &str, row: usize| {
        let hardware = table.column(hardware).ok()?.str().ok()?.get(row)?.to_owned();
        Some(Spent { time: table.column(time).ok()?.f64().ok()?.get(row)?, hardware })
    };
    let of_seed = |rows: &[usize]| {
        let unit = |&row: &usize| {
            Some(((group[row].to_owned(), item[row].to_owned()), Unit { total: total[row]?, weight: weight[row]? }))
        };
        Ok((seed[rows[0]] as u64, rows.iter().map(unit).collect::<Option<Units>>().context("a score is null")?))
    };
    let score = |rows: &[usize]| {
        let tally = Tally {
            kind: parsed(kind[rows[0]])?,
            seeds: rows.chunk_by(|&a, &b| seed[a] == seed[b]).map(of_seed).collect::<Result<_>>()?,
            chances: rows.iter().filter_map(|&row| Some((group[row].to_owned(), chance[row]?))).collect(),
            search_errors: errors[rows[0]],
        };
        let measure = Measure {
            title: title[rows[0]].to_owned(),
            of: of[rows[0]].to_owned(),
            is_for_tuning: for_tuning[rows[0]] == Some(true),
        };
        Ok(Score {
            measure,
            note: note[rows[0]].to_owned(),
            tally,
            cost: spent("milliseconds_a_word", "scored_on", rows[0]),
        })
    };
    let model = |rows: &[usize]| {
        let measure = |row: usize| (title[row], of[row], for_tuning[row]);
        Ok(Model {
            corpus: corpus[rows[0]].to_owned(),
            words: words[rows[0]].map(|words| words as usize),
            name: name[rows[0]].to_owned(),
            family: parsed(family[rows[0]])?,
            standing: parsed(standing[rows[0]])?,
            baseline: Some(baseline[rows[0]].to_owned()).filter(|name| !name.is_empty()),
            training: spent("training_minutes", "trained_on", rows[0]),
            scores: rows.chunk_by(|&a, &b| measure(a) == measure(b)).map(score).collect::<Result<_>>()?,
        })
    };
    let which = |row: usize| (corpus[row], words[row], name[row]);
    Vec::from_iter(0..table.height()).chunk_by(|&a, &b| which(a) == which(b)).map(model).collect()
}

pub fn read(path: &Path) -> Result<Vec<Model>> {
    let models = File::open(path).map_err(Into::into).and_then(models);
    models.with_context(|| {
        format!("cannot read {}. Give the {FILE} of a report's folder, as it was written", path.display())
    })
}
