//! Which runs each experiment has.

use std::{collections::BTreeSet, path::Path};

use anyhow::{Context, Result, bail, ensure};
use espalier_cli::trainer::{PlantingFlags, ScaffoldFlags, SearchFlags};
use espalier_formats::{dataset::Manifest, run::ModelKind};
use espalier_syntax::{
    transitions::Order,
    tree::Structure,
    treebank::{self, Format},
};
use log::{info, warn};

use super::{Grid, GridFlags, Job};
use crate::{
    conversion_flags::ConversionFlags,
    prepare::DataFolder,
    workflow::given::{Given, flags_of, has},
};

/// A run, but for its seed.
#[derive(Clone)]
struct Cell<'a> {
    model: ModelKind,
    corpus: &'a Path,
    /// A sweep leaves it to the usual flags.
    structure: Option<Structure>,
    is_baseline: bool,
    /// A sweep's own values.
    swept: Vec<(&'static str, &'a str)>,
}

impl<'a> Cell<'a> {
    fn new(model: ModelKind, corpus: &'a Path, structure: Option<Structure>) -> Self {
        Self { model, corpus, structure, is_baseline: false, swept: Vec::new() }
    }

    fn job(&self, seed: u32, grid: Grid, given: &Given) -> Job {
        let own = given.without(|_| true).and("corpus", self.corpus.display()).or("structure", self.structure);
        let own = self
            .swept
            .iter()
            .fold(own.or("lambda", self.is_baseline.then_some(0)), |own, (name, value)| own.and(name, value));
        let own = own.and("seed", seed);
        // Each flag goes to the runs that it suits.
        let left_out = [
            (flags_of::<GridFlags>(""), true),
            (flags_of::<ConversionFlags>(""), !self.structure.is_none_or(Structure::is_converted)),
            (flags_of::<PlantingFlags>(""), self.model.generates_trees() || self.is_baseline),
            (flags_of::<SearchFlags>(""), !self.model.generates_trees()),
        ];
        let left_out =
            Vec::from_iter(left_out.into_iter().filter(|(_, is_left_out)| *is_left_out).flat_map(|(flags, _)| flags));
        // Beside a sweep's models with both losses, the one without planting keeps the other.
        let is_left_out = |name: &str| has(&left_out, name) && !name.starts_with("treereg");
        let shared = given.without(|name| is_left_out(name) || own.has(name) || name == "device");
        // Scoring with no search is cheap, so it takes in everything, whatever the sample.
        let of_search = flags_of::<SearchFlags>("");
        let whole = shared.without(|name| has(&of_search, name) || name.starts_with("sample"));
        let plain = match self.model.generates_trees() {
            true => self.model.reads_words_alone().then(|| whole.and("no-search", 1)),
            false => (whole != shared && grid == Grid::Tpt).then_some(whole),
        };
        Job { model: self.model, own, shared, plain }
    }
}

/// One seed's runs come before the next's, so that a whole table is ready early.
pub fn jobs(grid: Grid, given: &Given) -> Result<Vec<Job>> {
    let (seeds, corpora) = (super::seeds(grid, given)?, super::corpora(given)?);
    let mut treebanks = Vec::new();
    for corpus in &corpora {
        let formats = treebank::formats_in(corpus)?;
        ensure!(
            formats != [Format::Text],
            "{} holds plain text, and an experiment needs trees. Give a treebank.",
            corpus.display()
        );
        treebanks.push((corpus.as_path(), formats));
    }
    let having = |structure: Structure| {
        let has = move |(_, formats): &&(&Path, Vec<Format>)| {
            structure.format().is_some_and(|format| formats.contains(&format))
        };
        treebanks.iter().filter(has).map(|(corpus, _)| *corpus).collect::<Vec<_>>()
    };
    let cells = match grid {
        Grid::Tpt => of_tree_planting(having, given),
        Grid::Rnng => of_conversions(having, given),
        Grid::Sweep | Grid::Scale => of_sweep(&corpora, given)?,
    };
    // A paper's grid plants the trees' own distances.
    let must_forget = grid != Grid::Sweep && given.parse::<DataFolder>()?.remembers_distances();
    let (given, mut jobs) = (&given.clone().or("distances-from", must_forget.then_some("none")), Vec::new());
    for job in seeds.iter().flat_map(|&seed| cells.iter().map(move |cell| cell.job(seed, grid, given))) {
        if !jobs.contains(&job) {
            jobs.push(job);
        }
    }
    Ok(jobs)
}

/// A flag that no run would get, or that the grid sets itself, was meant to do something.
pub fn refuse_unused(grid: Grid, given: &Given) -> Result<()> {
    let (of_others, set_by_the_grid): (_, &[_]) = match grid {
        Grid::Tpt => (
            flags_of::<ConversionFlags>(""),
            &["structure", "order", "composition", "lambdas", "treereg", "treereg-every", "treereg-layer"],
        ),
        Grid::Rnng => (flags_of::<PlantingFlags>(""), &["structure", "lambdas"]),
        Grid::Sweep => (flags_of::<SearchFlags>(""), if given.has("lambdas") { &["lambda"] } else { &[] }),
        Grid::Scale => {
            let mut flags =
                [flags_of::<ConversionFlags>(""), flags_of::<PlantingFlags>(""), flags_of::<ScaffoldFlags>("")]
                    .concat();
            flags.retain(|flag| flag.get_long() != Some("heads"));
            (flags, &["structure", "order", "composition", "corpora", "init", "train-words", "dev-text", "sample"])
        }
    };
    ensure!(
        grid != Grid::Rnng || given.get("order") != Some(Order::ArcStandard.into()),
        "this experiment compares conversions, and arcs need none. Train that model beside it: `make train-rnng ORDER=arc-standard`."
    );
    let is_unused = |name: &&str| {
        let is_of_the_study = grid != Grid::Scale && ["text", "words"].contains(name);
        let is_of_a_sweep = grid != Grid::Sweep && ["distances-from", "edge-weights"].contains(name);
        let is_of_one_run = ["no-search", "name"].contains(name);
        set_by_the_grid.contains(name) || is_of_one_run || is_of_the_study || is_of_a_sweep || has(&of_others, name)
    };
    match given.flags.iter().map(|(name, _)| name.as_str()).find(is_unused) {
        Some(name) => {
            bail!("this experiment has no use for --{name}. Leave it out; docs/experiments.md has each grid.")
        }
        None => Ok(()),
    }
}

fn rows<'a>(
    having: impl Fn(Structure) -> Vec<&'a Path>,
    wanted: impl IntoIterator<Item = (ModelKind, Structure)>,
) -> Vec<Cell<'a>> {
    let mut cells = Vec::new();
    for (model, structure) in wanted {
        let corpora = having(structure);
        if let (true, Some(format)) = (corpora.is_empty(), structure.format()) {
            info!("{:10}  {model} with the structure {structure}, which needs {format}", "not run");
        }
        cells.extend(corpora.into_iter().map(|corpus| Cell::new(model, corpus, Some(structure))));
    }
    cells
}

fn of_tree_planting<'a>(having: impl Fn(Structure) -> Vec<&'a Path>, given: &Given) -> Vec<Cell<'a>> {
    let planted = [Structure::Dependency, Structure::Constituency, Structure::Binary]
        .map(|structure| (ModelKind::Tpt, structure));
    let generating = [ModelKind::Plm, ModelKind::PlmMask, ModelKind::Tg].map(|model| (model, Structure::Constituency));
    let cells = rows(having, planted.into_iter().chain(generating));
    // A dataset that cannot be built shows its error when the runs are listed.
    let words = |cell: &Cell| {
        let dataset = cell.job(0, Grid::Tpt, given).plan().0.ok()?.dataset;
        Some(Vec::from_iter(Manifest::read(&dataset).ok()?.splits.into_values().map(|split| split.words_hash)))
    };
    let mut seen = BTreeSet::new();
    let baselines =
        cells.iter().filter(|cell| cell.model == ModelKind::Tpt).map(|cell| Cell { is_baseline: true, ..cell.clone() });
    let baselines: Vec<Cell> = baselines.filter(|cell| words(cell).is_some_and(|words| seen.insert(words))).collect();
    [baselines, cells].concat()
}

fn of_conversions<'a>(having: impl Fn(Structure) -> Vec<&'a Path>, given: &Given) -> Vec<Cell<'a>> {
    let has_both =
        [Structure::Dependency, Structure::Constituency].iter().all(|&structure| !having(structure).is_empty());
    if has_both && !given.has("projectivize") {
        warn!(
            "conversions skip sentences with crossing arcs, and then do not compare with the native trees. --projectivize keeps them."
        );
    }
    let structures = Structure::all().filter(|structure| structure.is_converted()).chain([Structure::Constituency]);
    let mut cells = rows(having, structures.map(|structure| (ModelKind::Rnng, structure)));
    cells.sort_by_key(|cell| cell.corpus);
    cells
}

fn of_sweep<'a>(corpora: &'a [impl AsRef<Path>], given: &'a Given) -> Result<Vec<Cell<'a>>> {
    let lambdas = given.get("lambdas").or(given.get("lambda"));
    let axes = [("lambda", lambdas), ("layers", given.get("layers")), ("heads", given.get("heads"))];
    let mut points = vec![Vec::new()];
    for (name, values) in axes.into_iter().filter_map(|(name, values)| Some((name, values?))) {
        let with = |point: &Vec<_>, value| [point.clone(), vec![(name, value)]].concat();
        points = points.iter().flat_map(|point| values.split_whitespace().map(|value| with(point, value))).collect();
    }
    ensure!(
        points.iter().any(|point| !point.is_empty()),
        "name what to sweep, with --lambdas (such as \"0 0.05 0.1\"), --layers (\"3 1,2,3\") or --heads (\"0 0,1\")."
    );
    let mut cells = Vec::new();
    for (corpus, swept) in corpora.iter().flat_map(|corpus| points.iter().map(move |point| (corpus.as_ref(), point))) {
        let lambda = swept.iter().find(|(name, _)| *name == "lambda").map(|(_, value)| value.parse::<f64>());
        let lambda = lambda
            .transpose()
            .ok()
            .context("--lambdas takes numbers with spaces between them, such as \"0 0.05 0.1\".")?;
        // Layers and heads change nothing that a baseline learns, so it is trained once.
        let is_baseline = lambda == Some(0.0);
        cells.push(Cell {
            is_baseline,
            swept: if is_baseline { Vec::new() } else { swept.clone() },
            ..Cell::new(ModelKind::Tpt, corpus, None)
        });
    }
    Ok(cells)
}
