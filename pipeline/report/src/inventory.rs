//! Every run and pretrained model in the outputs, finished or not, with its scores as single numbers.

use std::{
    fmt,
    path::{Path, PathBuf},
};

use anyhow::Result;
use espalier_formats::run::{
    CHECKPOINTS_FOLDER, Headline, LOCK_FILE, MODELS_FOLDER, Pretrained, RUNS_FOLDER, Run, Versions, step_of_checkpoint,
};
use espalier_io::{files, lock};

use crate::{groups::PLANTING_RECIPE, runs::entries};

#[derive(Clone, Copy, PartialEq)]
pub enum State {
    Finished,
    Training,
    /// With the step of its last checkpoint.
    Stopped(Option<usize>),
    Pretrained,
}

impl fmt::Display for State {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Finished => "finished",
            Self::Training => "training",
            Self::Stopped(_) => "stopped",
            Self::Pretrained => "pretrained",
        })
    }
}

pub struct Listed {
    pub folder: PathBuf,
    /// The user's label, or a pretrained model's name.
    pub name: Option<String>,
    pub run: Option<Run>,
    /// Empty until it is finished.
    pub model_hash: String,
    pub state: State,
    pub scores: Vec<Headline>,
}

impl Listed {
    fn of_run(folder: &Path, versions: &Versions) -> Result<Self> {
        let run = Run::read(folder)?;
        let model_hash = run.finished.as_ref().map(|finished| finished.model_hash.clone()).unwrap_or_default();
        let mut listed = Self {
            scores: Headline::all(folder, &model_hash, Some(&run), versions),
            folder: folder.to_owned(),
            name: run.name.clone(),
            model_hash,
            state: if run.finished.is_some() { State::Finished } else { State::Training },
            run: Some(run),
        };
        if listed.state == State::Training && !lock::is_held(&folder.join(LOCK_FILE)) {
            listed.state = State::Stopped(listed.checkpoints().iter().filter_map(|one| step_of_checkpoint(one)).max());
        }
        Ok(listed)
    }

    fn of_pretrained(folder: &Path, versions: &Versions) -> Result<Self> {
        let Pretrained { name, model_hash, .. } = Pretrained::read(folder)?;
        let scores = Headline::all(folder, &model_hash, None, versions);
        Ok(Self {
            folder: folder.to_owned(),
            name: Some(name),
            run: None,
            model_hash,
            state: State::Pretrained,
            scores,
        })
    }

    pub fn checkpoints(&self) -> Vec<PathBuf> {
        let entries = files::list(&self.folder.join(CHECKPOINTS_FOLDER)).unwrap_or_default();
        entries.into_iter().filter(|entry| step_of_checkpoint(entry).is_some()).collect()
    }
}

pub struct Inventory {
    /// The runs, from the oldest on, and then the pretrained models.
    pub models: Vec<Listed>,
    /// A sentence on each folder that cannot be read.
    pub faults: Vec<String>,
    pub versions: Versions,
}

impl Inventory {
    pub fn read(outputs: &Path) -> Result<Self> {
        crate::ensure_above_the_runs(outputs)?;
        let (versions, mut models, mut faults) = (Versions::in_outputs(outputs), Vec::new(), Vec::new());
        for kind in [RUNS_FOLDER, MODELS_FOLDER] {
            let read = if kind == RUNS_FOLDER { Listed::of_run } else { Listed::of_pretrained };
            for folder in entries(&outputs.join(kind))?.iter().filter(|entry| !entry.is_file()) {
                match read(folder, &versions) {
                    Ok(listed) => models.push(listed),
                    Err(error) => faults.push(format!("{} is left out: {error:#}", folder.display())),
                }
            }
        }
        models.sort_by_key(|listed| (listed.run.is_none(), listed.run.as_ref().and_then(|run| run.date.clone())));
        Ok(Self { models, faults, versions })
    }

    /// The facts in which a run differs from some other. A kind of model, a preset or a structure brings its usual settings with it.
    pub fn telling_facts(&self, run: &Run) -> Vec<(&'static str, String)> {
        const OF_ANY_RUN: [&str; 10] = [
            "model",
            "corpus",
            "structure",
            "distances-from",
            "edge-weights",
            "distances-hash",
            "tokenizer",
            "preset",
            "init",
            "seed",
        ];
        let others = Vec::from_iter(
            self.models.iter().filter_map(|listed| Some((listed.run.as_ref()?, listed.run.as_ref()?.facts()))),
        );
        let is_peer = |other: &Run, name: &str| match name {
            _ if OF_ANY_RUN.contains(&name) => true,
            "train-words" => {
                (&other.dataset.corpus, other.dataset.structure) == (&run.dataset.corpus, run.dataset.structure)
            }
            _ if PLANTING_RECIPE.contains(&name) && other.dataset.structure != run.dataset.structure => false,
            _ => (other.settings.model, other.settings.preset) == (run.settings.model, run.settings.preset),
        };
        let mut facts = run.facts();
        facts.retain(|fact| others.iter().any(|(other, facts)| is_peer(other, fact.0) && !facts.contains(fact)));
        facts
    }
}
