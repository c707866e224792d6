//! Reading run folders, with all that the report draws from them.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs::File,
    io::BufReader,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use espalier_formats::{
    dataset::Split,
    run::{
        ATTENTION_MAPS_FILE, Attention, Basis, DRAWN_TREES_FILE, METRICS_FILE, Measure, Perplexity, Planting, Probe,
        ReadingTimes, Rows, Run, Stored, Versions, WORDS_FILE,
    },
};
use espalier_io::{checksums::Checksums, files};
use espalier_syntax::{
    splitting::Splitting,
    tree::{Tree, triangle_index},
};
use polars::prelude::*;

use crate::{
    items::{self, ItemResults},
    reading_times,
};

const POINTS_IN_A_CURVE: usize = 100;

type Curves = BTreeMap<String, Vec<(f64, f64)>>;

/// One dev sentence. The cells are the rows that count, one after another.
pub struct AttentionMap {
    pub sentence_id: String,
    pub tree: Tree,
    pub rows: Rows,
    pub teacher: Vec<f32>,
    pub attention: Vec<f32>,
}

pub struct RunFolder {
    pub name: String,
    pub run: Run,
    /// Steps and values, by each loss's name in `metrics.jsonl`.
    pub curves: Curves,
    /// Those on the run's own dataset, with the start token.
    pub perplexities: Vec<Stored<Perplexity>>,
    pub language: Option<String>,
    pub dev_attention: Option<Attention>,
    pub maps: Vec<AttentionMap>,
    /// The treebank's trees of a few dev sentences, with their ids.
    pub trees: Vec<(String, Tree)>,
    pub verdicts: Vec<ItemResults>,
    pub probes: Vec<Stored<Probe>>,
    pub reading_times: Vec<Stored<ReadingTimes>>,
    /// Given where the attention loss is that of a sample.
    attention_sample: Option<usize>,
}

/// What is amiss with one model's scores, each as the end of a sentence about it.
#[derive(Default)]
pub struct Remarks(BTreeSet<String>);

impl Remarks {
    pub fn add(&mut self, remark: String) {
        self.0.insert(remark);
    }

    /// What cannot be read is left out alone.
    pub fn unless_damaged<T>(&mut self, read: Result<T>) -> Option<T> {
        let remark =
            |error| format!("lacks a score or a figure: {error:#}. Evaluating it again mends what is under eval/.");
        read.map_err(|error| self.0.insert(remark(error))).ok()
    }

    pub fn about(self, subject: String) -> impl Iterator<Item = String> {
        self.0.into_iter().map(move |remark| format!("{subject} {remark}"))
    }
}

/// The runs, and a note on each folder that is left out or out of date.
pub fn read_all(folder: &Path, versions: &Versions) -> Result<(Vec<RunFolder>, Vec<String>)> {
    let (mut runs, mut notes) = (Vec::<RunFolder>::new(), Vec::new());
    for path in entries(folder)?.into_iter().filter(|path| !path.is_file()) {
        let name = files::name_of(&path);
        let mut remarks = Remarks::default();
        match RunFolder::read(&path, versions, &mut remarks) {
            Err(error) => notes.push(format!("The run {name} is left out: {error:#}")),
            Ok(run) => match runs.iter().find(|earlier| earlier.run.hash == run.run.hash) {
                Some(twin) => {
                    notes.push(format!("The run {name} is left out: it repeats {}, seed and all.", twin.name))
                }
                None => {
                    notes.extend(remarks.about(format!("The run {name}")));
                    runs.push(run);
                }
            },
        }
    }
    Ok((runs, notes))
}

pub fn entries(folder: &Path) -> Result<Vec<PathBuf>> {
    if folder.exists() { files::list(folder) } else { Ok(Vec::new()) }
}

pub fn results<M: Measure>(run_folder: &Path, model_hash: &str, remarks: &mut Remarks) -> Result<Vec<Stored<M>>> {
    let all = Stored::<M>::all_in(run_folder, model_hash)?;
    let results = Vec::from_iter(all.into_iter().filter_map(|read| remarks.unless_damaged(read)));
    if results.iter().any(|stored| !stored.is_current()) {
        remarks.add("has scores from another version of the scorer. Evaluate it again.".to_owned());
    }
    Ok(results)
}

impl RunFolder {
    pub fn read(folder: &Path, versions: &Versions, remarks: &mut Remarks) -> Result<Self> {
        let run = Run::read(folder)?;
        let finished = run.finished.as_ref().context("it has not finished")?;
        let model_hash = &finished.model_hash;
        let is_own = |basis: &Basis| basis.data_hash == run.dataset.hash && basis.scoring.start_token;
        if let Err(error) = Run::verify_settings(folder) {
            remarks.add(format!("may be shown wrongly: {error:#}."));
        }
        let mut perplexities = results::<Perplexity>(folder, model_hash, remarks)?;
        perplexities.retain(|stored| is_own(&stored.basis));
        let verdicts = items::read_all(folder, model_hash, versions, remarks)?;
        for stored in &perplexities {
            remarks.unless_damaged(reading(stored.folder.join(WORDS_FILE), table));
        }
        let mut attention = results::<Attention>(folder, model_hash, remarks)?;
        attention.sort_by_key(|stored| std::cmp::Reverse(stored.basis.scoring.sample.unwrap_or(usize::MAX)));
        let attention = attention.into_iter().find(|Stored { basis, .. }| {
            let as_trained = basis.scoring.context_tokens == run.settings.context_tokens;
            basis.data_hash == run.trees().hash && basis.split == Some(Split::Dev) && as_trained
        });
        let maps = match &attention {
            Some(Stored { folder, result, .. }) => {
                let maps = reading(folder.join(ATTENTION_MAPS_FILE), |file| maps(file, result.planting.rows));
                remarks.unless_damaged(maps).unwrap_or_default()
            }
            None => Vec::new(),
        };
        let parsed = perplexities
            .iter()
            .find(|stored| stored.basis.split == Some(Split::Dev) && stored.result.parsing.is_some());
        let trees = match parsed {
            Some(Stored { folder, .. }) => {
                remarks.unless_damaged(reading(folder.join(DRAWN_TREES_FILE), trees)).unwrap_or_default()
            }
            None => maps.iter().map(|map| (map.sentence_id.clone(), map.tree.clone())).collect(),
        };
        Ok(Self {
            name: files::name_of(folder),
            trees,
            curves: remarks.unless_damaged(reading(folder.join(METRICS_FILE), curves)).unwrap_or_default(),
            language: Splitting::read(folder)?.and_then(|splitting| splitting.language),
            perplexities,
            attention_sample: attention.as_ref().and_then(|stored| stored.basis.scoring.sample),
            dev_attention: attention.map(|stored| stored.result),
            maps,
            verdicts,
            reading_times: reading_times::read_all(folder, model_hash, remarks)?,
            probes: results(folder, model_hash, remarks)?,
            run,
        })
    }

    /// One of the whole split. Whatever its search, it tells which words were measured.
    pub fn perplexity(&self, split: Split) -> Option<&Perplexity> {
        let is_whole = |basis: &Basis| basis.split == Some(split) && basis.scoring.sample.is_none();
        self.perplexities.iter().find(|stored| is_whole(&stored.basis)).map(|stored| &stored.result)
    }

    /// All that decides what the attention loss measures, but the trees.
    pub fn measured_recipe(&self) -> Option<String> {
        let planting @ Planting { reduce, temperature, rows, .. } = &self.dev_attention.as_ref()?.planting;
        let mut recipe = format!("{reduce}, {}", planting.place());
        recipe.extend((*temperature != 1.0).then(|| format!(", temperature {temperature}")));
        recipe.extend((*rows != Rows::All).then(|| format!(", rows {rows}")));
        recipe.extend(self.run.settings.context_tokens.map(|_| ", in documents"));
        recipe.extend(self.attention_sample.map(|size| format!(", a sample of {size} sentences")));
        Some(recipe)
    }

    pub fn lambda(&self) -> f64 {
        self.run.settings.planting.as_ref().map_or(0.0, |planting| planting.lambda)
    }
}

pub fn reading<T>(path: PathBuf, read: impl FnOnce(File) -> Result<T>) -> Result<T> {
    Checksums::verify_file(&path)?;
    File::open(&path).map_err(Into::into).and_then(read).with_context(|| format!("cannot read {}", path.display()))
}

/// Each point is the mean of a stretch of steps.
fn curves(file: File) -> Result<Curves> {
    let mut curves = Curves::new();
    for line in serde_json::Deserializer::from_reader(BufReader::new(file)).into_iter() {
        let line: BTreeMap<String, Option<f64>> = line?;
        let step = line.get("step").or(line.get("after_step")).copied().flatten();
        for (name, value) in line.into_iter().filter(|(name, _)| name.ends_with("_loss")) {
            curves.entry(name).or_default().extend(step.zip(value));
        }
    }
    let mean = |stretch: &[(f64, f64)]| {
        let (steps, values) = stretch.iter().fold((0.0, 0.0), |sum, point| (sum.0 + point.0, sum.1 + point.1));
        (steps / stretch.len() as f64, values / stretch.len() as f64)
    };
    for points in curves.values_mut() {
        *points = points.chunks(points.len().div_ceil(POINTS_IN_A_CURVE).max(1)).map(mean).collect();
    }
    Ok(curves)
}

pub fn table(file: File) -> Result<DataFrame> {
    Ok(ParquetReader::new(file).finish()?)
}

fn text<'a>(table: &'a DataFrame, column: &str, row: usize) -> Result<&'a str> {
    table.column(column)?.str()?.get(row).context("a text is null")
}

fn named_tree(table: &DataFrame, row: usize) -> Result<(String, Tree)> {
    Ok((text(table, "sentence_id", row)?.to_owned(), serde_json::from_str(text(table, "tree", row)?)?))
}

fn trees(file: File) -> Result<Vec<(String, Tree)>> {
    let table = table(file)?;
    (0..table.height()).map(|row| named_tree(&table, row)).collect()
}

fn maps(file: File, rows: Rows) -> Result<Vec<AttentionMap>> {
    let table = table(file)?;
    let map = |row: usize| -> Result<AttentionMap> {
        let cells = |column| -> Result<Vec<f32>> {
            Ok(table
                .column(column)?
                .list()?
                .get_as_series(row)
                .context("a list is null")?
                .f32()?
                .into_no_null_iter()
                .collect())
        };
        let (sentence_id, tree) = named_tree(&table, row)?;
        let (teacher, attention) = (cells("teacher")?, cells("attention")?);
        let expected = triangle_index(rows.counted(tree.words().len()).count() + 1, 0);
        ensure!(teacher.len() == expected && attention.len() == expected, "a map does not fit its sentence");
        Ok(AttentionMap { sentence_id, tree, rows, teacher, attention })
    };
    (0..table.height()).map(map).collect()
}
