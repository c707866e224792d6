//! Tidy tables, for R and pandas: a row for each run, and a row for each run and item.

mod writing;

use std::{
    fs::File,
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Context, Result, ensure};
use arrow_array::{ArrayRef, StringArray, cast::AsArray};
use espalier_formats::{
    items::own_columns::PREFIX,
    run::{Basis, Headline, ITEMS_FILE, PAIRS_FILE, Perplexity, REGIONS_FILE, Scoring, key_of_a_pair},
};
use espalier_io::files::{self, StagedFolder};
use log::warn;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;

use crate::{
    inventory::{Inventory, Listed},
    items,
    runs::{Remarks, reading, results},
};
pub use writing::{Cell, ExportFormat, Record, csv};
use writing::{Part, Parts, repeated};

const FOLDER: &str = "export";
/// These can be one number in one run, and a list or a name in another.
const TEXT_SETTINGS: [&str; 8] =
    ["layers", "heads", "corpus", "tokenizer", "init", "encoder", "distances-from", "edge-weights"];

fn text(name: &str, value: impl ToString) -> (String, Cell) {
    (name.to_owned(), Cell::Text(value.to_string()))
}

fn number(name: &str, value: Option<f64>) -> (String, Cell) {
    (name.to_owned(), Cell::Number(value))
}

/// What every row starts with. `run` joins the tables.
fn identity(Listed { folder, name, run, .. }: &Listed) -> Record {
    let (folder, seed) = (files::name_of(folder), run.as_ref().map(|run| run.settings.seed as f64));
    vec![text("run", &folder), text("name", name.as_ref().unwrap_or(&folder)), number("seed", seed)]
}

fn settings(listed: &Listed) -> Record {
    let Some(run) = &listed.run else { return Record::new() };
    let cell = |(name, value): (&str, String)| match (value.parse(), value.parse()) {
        _ if TEXT_SETTINGS.contains(&name) => text(name, value),
        (Ok(is_on), _) => (name.to_owned(), Cell::Flag(is_on)),
        (_, Ok(value)) => number(name, Some(value)),
        _ if name == "clip" => number(name, None),
        _ => text(name, value),
    };
    let mut record = vec![text("date", run.date.as_deref().unwrap_or_default())];
    record.extend(run.facts().into_iter().filter(|(name, _)| *name != "seed").map(cell));
    let finished = run.finished.as_ref();
    record.extend([
        ("synthetic".to_owned(), Cell::Flag(run.dataset.synthetic)),
        number("steps_trained", finished.map(|finished| finished.steps as f64)),
        number("minutes_trained", finished.map(|finished| finished.seconds / 60.0)),
    ]);
    record
}

fn of_a_run(listed: &Listed) -> Record {
    let mut record = [identity(listed), vec![text("state", listed.state)], settings(listed)].concat();
    for Headline { measure, value, scoring, .. } in Headline::best(&listed.scores) {
        record.push(number(measure, Some(*value)));
        record.extend(
            Some(scoring.remarks()).filter(|own| !own.is_empty()).map(|own| text(&format!("{measure} scoring"), own)),
        );
    }
    record
}

fn of_a_score(listed: &Listed, Headline { measure, value, scoring, .. }: &Headline) -> Record {
    [scored_as(listed, measure, scoring), vec![number("value", Some(*value))]].concat()
}

fn scored_as(listed: &Listed, measure: &str, scoring: &Scoring) -> Record {
    let split_words = number("split_words", Some(u8::from(scoring.split_words).into()));
    [identity(listed), vec![text("measure", measure), text("scoring", scoring.remarks()), split_words]].concat()
}

/// A model's results on one set of suites or pairs.
struct Scored {
    start: Record,
    folder: PathBuf,
    is_of_pairs: bool,
}

fn scored(listed: &Listed, inventory: &Inventory) -> Result<Vec<Scored>> {
    let mut remarks = Remarks::default();
    results::<Perplexity>(&listed.folder, &listed.model_hash, &mut remarks)?;
    let (suites, pairs) = items::current(&listed.folder, &listed.model_hash, &inventory.versions, &mut remarks)?;
    remarks.about(listed.folder.display().to_string()).for_each(|note| warn!("{note}"));
    let scored = |title: String, basis: &Basis, folder: &Path, is_of_pairs| Scored {
        start: scored_as(listed, &title, &basis.scoring),
        folder: folder.to_owned(),
        is_of_pairs,
    };
    let suites = suites.iter().map(|one| scored(one.title(), &one.basis, &one.folder, false));
    Ok(suites.chain(pairs.iter().map(|one| scored(one.title(), &one.basis, &one.folder, true))).collect())
}

impl Scored {
    fn part(&self, table: &str) -> Result<Part> {
        let read = |file: File| {
            let batches = ParquetRecordBatchReaderBuilder::try_new(file)?.with_batch_size(usize::MAX).build()?.next();
            Ok(batches.context("it has no row")??)
        };
        let batch = reading(self.folder.join(table), read).context("evaluate that model again")?;
        let mut part = repeated(&self.start, batch.num_rows());
        let sentences = ["good", "bad"].map(|name| batch.column_by_name(name)?.as_string_opt::<i32>());
        if let [Some(good), Some(bad)] = sentences {
            let keys = good.iter().zip(bad).map(|(good, bad)| Some(format!("p{}", key_of_a_pair(good?, bad?))));
            part.push(("pair".to_owned(), Arc::new(StringArray::from_iter(keys)) as ArrayRef));
        }
        let names = batch
            .schema_ref()
            .fields()
            .iter()
            .map(|field| field.name().strip_prefix(PREFIX).unwrap_or(field.name()).to_owned());
        Ok(part.into_iter().chain(names.zip(batch.columns().iter().cloned())).collect())
    }
}

/// The table `runs` of an export, as Parquet, with each one's folder.
pub fn runs_table(inventory: &Inventory) -> Result<Vec<u8>> {
    let (mut bytes, folder) = (Vec::new(), |listed: &Listed| text("folder", listed.folder.display()));
    let header = vec![text("run", ""), text("name", ""), number("seed", None), text("state", ""), text("folder", "")];
    writing::write(&mut bytes, ExportFormat::Parquet, &|add| {
        add(repeated(&header, 0))?;
        inventory.models.iter().try_for_each(|one| add(repeated(&[of_a_run(one), vec![folder(one)]].concat(), 1)))
    })?;
    Ok(bytes)
}

/// Gives the files, whose names are always the same.
pub fn export(outputs: &Path, format: ExportFormat) -> Result<Vec<PathBuf>> {
    let inventory = Inventory::read(outputs)?;
    inventory.faults.iter().for_each(|fault| warn!("{fault}"));
    let models = &inventory.models;
    ensure!(
        !models.is_empty(),
        "{} has no run to export. Train or evaluate a model, or give --outputs.",
        outputs.display()
    );
    let scored = Vec::from_iter(
        models.iter().map(|listed| scored(listed, &inventory)).collect::<Result<Vec<_>>>()?.into_iter().flatten(),
    );

    // No table is replaced before all are whole.
    let (folder, mut paths) = (outputs.join(FOLDER), Vec::new());
    let staged = StagedFolder::new(&folder)?;
    let header = repeated(&identity(&models[0]), 0);
    let mut write = |name: &str, parts: Parts| {
        let file = format!("{name}.{}", format.extension());
        paths.push(folder.join(&file));
        files::write_with(&staged.path().join(file), |file, _| {
            writing::write(file, format, &|add| add(header.clone()).and_then(|()| parts(add)))
        })
    };
    write("runs", &|add| models.iter().try_for_each(|listed| add(repeated(&of_a_run(listed), 1))))?;
    let scores = || models.iter().flat_map(|listed| listed.scores.iter().map(|score| of_a_score(listed, score)));
    write("scores", &|add| scores().try_for_each(|record| add(repeated(&record, 1))))?;
    for (name, table) in [("items", ITEMS_FILE), ("regions", REGIONS_FILE), ("pairs", PAIRS_FILE)] {
        let own = || scored.iter().filter(|one| one.is_of_pairs == (table == PAIRS_FILE));
        write(name, &|add| own().try_for_each(|one| add(one.part(table)?)))?;
    }
    // The folder may hold the user's own scripts too.
    let moved = |path: &PathBuf| std::fs::rename(staged.path().join(files::name_of(path)), path);
    let placed = std::fs::create_dir_all(&folder).and_then(|()| paths.iter().try_for_each(moved));
    placed.with_context(|| format!("cannot write in {}", folder.display()))?;
    Ok(paths)
}
