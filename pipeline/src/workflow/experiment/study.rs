//! Which runs the study of scale has.

use std::path::PathBuf;

use anyhow::{Context, Result, anyhow, ensure};
use espalier_cli::trainer::{ContextFlags, DesignFlags, SearchFlags};
use espalier_formats::{
    dataset::WordRange,
    run::{Design, ModelKind, Planting, Scaffold, Size},
};
use espalier_syntax::{transitions::Order, tree::Structure, treebank::Format};
use log::info;

use super::{Grid, GridFlags, Job};
use crate::{
    preprocess::DEFAULT_BPE,
    workflow::{
        annotate::OF_THE_TEXT,
        given::{Given, flags_of, has},
    },
};

const SEEDS_OF_LARGER_PARTS: usize = 2;
/// What a CPU can afford at `small`: the epochs of the smallest part and of the others, and a search.
const SMALL_EPOCHS: [usize; 2] = [2, 1];
const SMALL_SEARCH: [(&str, usize); 4] = [("beam", 20), ("word-beam", 5), ("fast-track", 2), ("sample-sentences", 200)];

/// A model, but for its kind, its part and its seed.
#[derive(Clone, PartialEq)]
pub struct Variant {
    structure: Structure,
    flags: Vec<(&'static str, String)>,
}

pub struct Study {
    pub corpus: PathBuf,
    /// Nested, from the smallest.
    pub parts: Vec<WordRange>,
    seeds: Vec<u32>,
    size: Size,
    /// Those that the corpus allows.
    structures: Vec<Structure>,
    pub baseline: Variant,
    /// The published recipes.
    pub plantings: Vec<Variant>,
    /// Further lambdas and heads, which run with one seed.
    pub trials: Vec<Variant>,
    control: Variant,
    given: Given,
}

fn parts(given: &Given) -> Result<Vec<WordRange>> {
    let text = given.get("words").unwrap_or("1M 8.7M");
    let parts = text.split_whitespace().map(str::parse).collect::<Result<Vec<WordRange>, _>>().ok();
    let is_nested = |parts: &Vec<WordRange>| {
        let ends = Vec::from_iter(parts.iter().map(|part| part.to.unwrap_or(usize::MAX)));
        !parts.is_empty() && parts.iter().all(|part| part.from == 0) && ends.is_sorted_by(|a, b| a < b)
    };
    parts
        .filter(is_nested)
        .with_context(|| format!("--words is {text:?}. Give growing sizes, such as \"1M 8.7M\" or \"500k all\"."))
}

/// Those that are not the structure's recipe.
fn trials(structure: Structure, given: &Given) -> Result<Vec<Variant>> {
    let usual = Planting::recipe(structure, 1, 1).map_or(0.0, |recipe| recipe.lambda);
    let lambdas = given.get("lambdas").map_or(Some(vec![usual / 5.0, usual, usual * 5.0]), |text| {
        text.split_whitespace().map(|lambda| lambda.parse().ok().filter(|lambda: &f64| *lambda > 0.0)).collect()
    });
    let mut trials = Vec::new();
    for lambda in
        lambdas.context("--lambdas takes numbers above 0 with spaces between them, such as \"0.01 0.05 0.25\".")?
    {
        for heads in given.get("heads").unwrap_or("all 0").split_whitespace() {
            ensure!(
                heads == "all" || heads.split(',').all(|head| head.parse::<usize>().is_ok()),
                "--heads has {heads:?}. Give all, or numbers with commas, with spaces between the choices: \"all 0 0,1\"."
            );
            let flags = [("lambda", lambda.to_string(), lambda != usual), ("heads", heads.to_owned(), heads != "all")];
            let flags =
                Vec::from_iter(flags.into_iter().filter_map(|(name, value, departs)| departs.then_some((name, value))));
            let trial = Variant { structure, flags };
            trials.extend((!trial.flags.is_empty() && !trials.contains(&trial)).then_some(trial));
        }
    }
    Ok(trials)
}

impl Study {
    /// `formats` are those that the corpus has, or will have.
    pub fn new(corpus: PathBuf, formats: &[Format], given: &Given) -> Result<Self> {
        ensure!(formats != [Format::Text], "the study needs trees. Give --corpus a treebank, and raw text as --text.");
        let mut structures = Vec::new();
        for structure in [Structure::Dependency, Structure::Constituency, Structure::Binary] {
            match structure.format().filter(|format| !formats.contains(format)) {
                Some(format) => {
                    info!("{:10}  the models with the structure {structure}, which needs {format}", "not run")
                }
                None => structures.push(structure),
            }
        }
        let size: Size = given
            .get("size")
            .unwrap_or("small")
            .parse()
            .map_err(|_| anyhow!("--size is no size. Give one such as base."))?;
        let depth = given.parse::<DesignFlags>()?.depth.map_or(Design::gpt2(size).depth, usize::from);
        let variant = |flags: &[(&'static str, String)]| Variant { structure: structures[0], flags: flags.to_vec() };
        let recipes = structures.iter().map(|&structure| Variant { structure, flags: Vec::new() });
        let of_grid = flags_of::<GridFlags>("");
        let is_own = |name: &str| {
            has(&of_grid, name)
                || OF_THE_TEXT.contains(&name)
                || ["corpus", "seed", "heads", "encoder", "device"].contains(&name)
        };
        Ok(Self {
            corpus,
            parts: parts(given)?,
            seeds: Vec::from_iter(super::seeds(Grid::Scale, given)?),
            size,
            structures: structures.clone(),
            baseline: variant(&[("lambda", 0.to_string())]),
            plantings: recipes.chain([variant(&Planting::of_acl_2024(depth).flags()[..4])]).collect(),
            trials: trials(structures[0], given)?,
            control: variant(&[("distances", "sequential".to_owned())]),
            given: given.without(is_own).or("preset", ["modern"]),
        })
    }

    fn job(&self, model: ModelKind, variant: &Variant, part: WordRange, seed: u32) -> Job {
        let own = self.given.without(|_| true).and("corpus", self.corpus.display()).and("structure", variant.structure);
        let own = variant.flags.iter().fold(own.and("train-words", part), |own, (name, value)| own.and(name, value));
        let (of_search, of_design) = (flags_of::<SearchFlags>(""), flags_of::<DesignFlags>(""));
        let mut shared = self.given.without(|name| {
            !model.generates_trees() && (has(&of_search, name) || name == "sample-sentences")
                || (model == ModelKind::Rnng || own.has("init")) && has(&of_design, name)
                || model.generates_trees() && has(&flags_of::<ContextFlags>(""), name)
                || own.has("init") && name == "tokenizer"
                || variant.structure != Structure::Constituency && name.starts_with("max-open")
        });
        if self.size == Size::Small {
            let has_a_length = ["steps", "minutes"].iter().any(|name| shared.has(name));
            shared = shared.or("epochs", (!has_a_length).then_some(SMALL_EPOCHS[usize::from(part != self.parts[0])]));
            shared = SMALL_SEARCH
                .iter()
                .filter(|_| model.generates_trees() && !self.given.has("particles"))
                .fold(shared, |shared, (name, value)| shared.or(name, [value]));
        }
        // With its usual tokenizer it would have unknown words, and a perplexity that compares with no other.
        let shared = shared.or("tokenizer", (model == ModelKind::Rnng).then_some(DEFAULT_BPE));
        Job { model, own: own.and("seed", seed), shared, plain: None }
    }

    /// On the smallest part, with the first seed.
    pub fn first_job(&self, variant: &Variant) -> Job {
        self.job(ModelKind::Tpt, variant, self.parts[0], self.seeds[0])
    }

    pub fn candidates(&self) -> impl Iterator<Item = &Variant> {
        self.plantings.iter().chain(&self.trials)
    }

    /// What the choice needs, and the baseline.
    pub fn tuning(&self) -> Vec<Job> {
        [&self.baseline].into_iter().chain(self.candidates()).map(|variant| self.first_job(variant)).collect()
    }

    fn generative(&self) -> impl Iterator<Item = (ModelKind, Variant)> {
        let all = [
            (ModelKind::Tg, Structure::Constituency, vec![]),
            (ModelKind::Rnng, Structure::Constituency, vec![]),
            (ModelKind::Pushdown, Structure::Binary, vec![]),
            (ModelKind::Dtg, Structure::Dependency, vec![]),
            (ModelKind::Rnng, Structure::Dependency, vec![("order", Order::ArcStandard.to_string())]),
        ];
        let allowed = all.into_iter().filter(|(_, structure, _)| self.structures.contains(structure));
        allowed.map(|(model, structure, flags)| (model, Variant { structure, flags }))
    }

    /// The first seed of every model comes before any second, so that a whole table is ready early, and the slow seeds come last.
    /// `first_stage` is the run of the `best` planting on the smallest part.
    pub fn rest(&self, best: &Variant, first_stage: &str) -> Vec<Job> {
        let (mut jobs, (smallest, largest)) = (Vec::new(), (self.parts[0], self.parts[self.parts.len() - 1]));
        for (rank, &seed) in self.seeds.iter().enumerate() {
            let larger = self.parts[1..].iter().filter(|_| rank < SEEDS_OF_LARGER_PARTS);
            jobs.extend(
                larger.flat_map(|&part| {
                    [&self.baseline, best].map(|variant| self.job(ModelKind::Tpt, variant, part, seed))
                }),
            );
            let rows = [&self.baseline]
                .into_iter()
                .chain(&self.plantings)
                .chain(self.trials.iter().filter(|&trial| trial == best));
            jobs.extend(
                rows.filter(|_| rank > 0)
                    .chain([&self.control])
                    .map(|variant| self.job(ModelKind::Tpt, variant, smallest, seed)),
            );
            let structure =
                if self.structures.contains(&Structure::Binary) { Structure::Binary } else { best.structure };
            let both = Variant { flags: [&best.flags[..], &[("treereg", 1.to_string())]].concat(), ..best.clone() };
            jobs.push(self.job(ModelKind::Treereg, &Variant { structure, flags: Vec::new() }, smallest, seed));
            jobs.push(self.job(ModelKind::Tpt, &both, smallest, seed));
            if rank > 0 {
                continue;
            }
            if let Some(from) = smallest.to.filter(|_| largest != smallest) {
                jobs.extend([Scaffold::Replay, Scaffold::Frozen, Scaffold::None].map(|scaffold| {
                    let flags = vec![("init", first_stage.to_owned()), ("scaffold", scaffold.to_string())];
                    self.job(
                        ModelKind::Tpt,
                        &Variant { structure: Structure::None, flags },
                        WordRange { from, ..largest },
                        seed,
                    )
                }));
            }
            jobs.extend(self.generative().map(|(model, variant)| self.job(model, &variant, smallest, seed)));
        }
        let own = |job: &Job, name, value: String| job.own.get(name) == Some(&value);
        jobs.sort_by_key(|job| {
            !own(job, "seed", self.seeds[0].to_string()) && !own(job, "train-words", smallest.to_string())
        });
        jobs
    }

    /// Stands for the planting that is not chosen yet.
    pub fn placeholder(&self) -> Variant {
        Variant { structure: self.baseline.structure, flags: vec![("lambda", "CHOSEN".to_owned())] }
    }
}
