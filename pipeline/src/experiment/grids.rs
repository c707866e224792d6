//! Which runs each experiment has.

use std::{collections::BTreeSet, path::Path};

use anyhow::{Context, Result, bail, ensure};
use espalier_corpus::{
    dataset::Manifest,
    run::ModelKind,
    tree::Structure,
    treebank::{self, Format},
};

use super::{
    Arguments, Grid,
    job::{Job, Variable},
};

/// A run, but for its seed.
#[derive(Clone)]
struct Cell<'a> {
    model: ModelKind,
    corpus: &'a Path,
    /// A sweep leaves it to the usual variables.
    structure: Option<Structure>,
    is_baseline: bool,
    /// A sweep's own values.
    swept: Vec<Variable>,
}

impl<'a> Cell<'a> {
    fn new(model: ModelKind, corpus: &'a Path, structure: Option<Structure>) -> Self {
        Self { model, corpus, structure, is_baseline: false, swept: Vec::new() }
    }

    fn job(&self, seed: u32, arguments: &Arguments) -> Job {
        let mut own = vec![Variable::new("CORPUS", self.corpus.display())];
        own.extend(self.structure.map(|structure| Variable::new("STRUCTURE", structure)));
        own.extend(self.is_baseline.then(|| Variable::new("LAMBDA", 0)).into_iter().chain(self.swept.clone()));
        own.push(Variable::new("SEED", seed));

        let mut first = arguments.shared.clone();
        first
            .extend(arguments.converted.iter().filter(|_| self.structure.is_none_or(Structure::is_converted)).cloned());
        if self.model == ModelKind::Tpt && !self.is_baseline {
            first
                .extend(arguments.planted.iter().filter(|given| own.iter().all(|own| own.name != given.name)).cloned());
        }
        // Scoring with no search is cheap, so it takes in everything, whatever the sample.
        let unsearched = Vec::from_iter(first.iter().filter(|variable| variable.name != "SAMPLE").cloned());
        let second = match self.model {
            ModelKind::Tpt => Some(unsearched).filter(|whole| *whole != first && arguments.grid == Grid::Tpt),
            ModelKind::Plm | ModelKind::PlmMask => Some([unsearched, vec![Variable::new("NO_SEARCH", 1)]].concat()),
            ModelKind::Rnng | ModelKind::Tg => None,
        };
        first.extend(arguments.searched.iter().filter(|_| self.model.generates_trees()).cloned());
        Job { model: self.model, own, calls: [first].into_iter().chain(second).collect() }
    }
}

/// One seed's runs come before the next's, so that a whole table is ready early.
pub fn jobs(arguments: &Arguments) -> Result<Vec<Job>> {
    refuse_unused(arguments)?;
    let (seeds, corpora) = (arguments.seeds()?, arguments.corpus_folders()?);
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
    let cells = match arguments.grid {
        Grid::Tpt => of_tree_planting(having, arguments),
        Grid::Rnng => of_conversions(having, arguments),
        Grid::Sweep => of_sweep(&corpora, arguments)?,
    };
    let mut jobs = Vec::new();
    for job in seeds.iter().flat_map(|&seed| cells.iter().map(move |cell| cell.job(seed, arguments))) {
        if !jobs.contains(&job) {
            jobs.push(job);
        }
    }
    Ok(jobs)
}

/// A variable that no run would get, or that the grid sets itself, was meant to do something.
fn refuse_unused(Arguments { grid, shared, planted, searched, converted, lambdas, .. }: &Arguments) -> Result<()> {
    let (of_others, set_by_the_grid): (&[_], &[_]) = match grid {
        Grid::Tpt => (converted, &["STRUCTURE", "ORDER"]),
        Grid::Rnng => (planted, &["STRUCTURE"]),
        Grid::Sweep => (searched, if lambdas.is_some() { &["LAMBDA"] } else { &[] }),
    };
    let is_unused = |name: &&str| set_by_the_grid.contains(name) || ["NO_SEARCH", "TEXT"].contains(name);
    let given = [shared, planted, searched].into_iter().flatten().map(|variable| &*variable.name).filter(is_unused);
    let swept = lambdas.as_ref().filter(|_| *grid != Grid::Sweep).map(|_| "LAMBDAS");
    match given.chain(of_others.iter().map(|variable| &*variable.name)).chain(swept).next() {
        Some(name) => bail!("this experiment has no use for {name}. Leave it out; docs/experiments.md has each grid."),
        None => Ok(()),
    }
}

fn rows<'a>(
    having: impl Fn(Structure) -> Vec<&'a Path>,
    due: impl IntoIterator<Item = (ModelKind, Structure)>,
) -> Vec<Cell<'a>> {
    let mut cells = Vec::new();
    for (model, structure) in due {
        let corpora = having(structure);
        if let (true, Some(format)) = (corpora.is_empty(), structure.format()) {
            eprintln!("{:10}  train-{model} STRUCTURE={structure}, which needs {format}", "not run");
        }
        cells.extend(corpora.into_iter().map(|corpus| Cell::new(model, corpus, Some(structure))));
    }
    cells
}

fn of_tree_planting<'a>(having: impl Fn(Structure) -> Vec<&'a Path>, arguments: &Arguments) -> Vec<Cell<'a>> {
    let planted = [Structure::Dependency, Structure::Constituency, Structure::Binary]
        .map(|structure| (ModelKind::Tpt, structure));
    let generating = [ModelKind::Plm, ModelKind::PlmMask, ModelKind::Tg].map(|model| (model, Structure::Constituency));
    let cells = rows(having, planted.into_iter().chain(generating));
    // A dataset that cannot be built shows its error when the runs are listed.
    let words = |cell: &Cell| {
        let dataset = cell.job(0, arguments).status(&arguments.make, &mut BTreeSet::new()).ok()?.dataset;
        Some(Vec::from_iter(Manifest::read(&dataset).ok()?.splits.into_values().map(|split| split.words_hash)))
    };
    let mut seen = BTreeSet::new();
    let baselines =
        cells.iter().filter(|cell| cell.model == ModelKind::Tpt).map(|cell| Cell { is_baseline: true, ..cell.clone() });
    let baselines: Vec<Cell> = baselines.filter(|cell| words(cell).is_some_and(|words| seen.insert(words))).collect();
    [baselines, cells].concat()
}

fn of_conversions<'a>(having: impl Fn(Structure) -> Vec<&'a Path>, arguments: &Arguments) -> Vec<Cell<'a>> {
    let has_both =
        [Structure::Dependency, Structure::Constituency].iter().all(|&structure| !having(structure).is_empty());
    if has_both && arguments.converted.iter().all(|variable| variable.name != "PROJECTIVIZE") {
        eprintln!(
            "warning: conversions skip sentences with crossing arcs, and then do not compare with the native trees. PROJECTIVIZE=1 keeps them."
        );
    }
    let structures = Structure::all().filter(|structure| structure.is_converted()).chain([Structure::Constituency]);
    let mut cells = rows(having, structures.map(|structure| (ModelKind::Rnng, structure)));
    cells.sort_by_key(|cell| cell.corpus);
    cells
}

fn of_sweep<'a>(corpora: &'a [impl AsRef<Path>], arguments: &Arguments) -> Result<Vec<Cell<'a>>> {
    let given = |name| arguments.planted.iter().find(|variable| variable.name == name).map(|variable| &*variable.value);
    let lambdas = arguments.lambdas.as_deref().or(given("LAMBDA"));
    let axes = [("LAMBDA", lambdas), ("LAYERS", given("LAYERS")), ("HEADS", given("HEADS"))];
    let mut points = vec![Vec::new()];
    for (name, values) in axes.into_iter().filter_map(|(name, values)| Some((name, values?))) {
        let with = |point: &Vec<Variable>, value| [point.clone(), vec![Variable::new(name, value)]].concat();
        points = points.iter().flat_map(|point| values.split_whitespace().map(|value| with(point, value))).collect();
    }
    ensure!(
        points.iter().any(|point| !point.is_empty()),
        "name what to sweep, such as LAMBDAS=\"0 0.05 0.1\", LAYERS=\"3 1,2,3\" or HEADS=\"0 0,1\"."
    );
    let mut cells = Vec::new();
    for (corpus, swept) in corpora.iter().flat_map(|corpus| points.iter().map(move |point| (corpus.as_ref(), point))) {
        let lambda =
            swept.iter().find(|variable| variable.name == "LAMBDA").map(|variable| variable.value.parse::<f64>());
        let lambda = lambda
            .transpose()
            .ok()
            .context("LAMBDAS takes numbers with spaces between them, such as \"0 0.05 0.1\".")?;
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
