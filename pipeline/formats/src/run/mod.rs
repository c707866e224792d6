//! The run folder's format: the contract between the trainer and the report.

mod accuracies;
mod card;
mod hardware;
mod headlines;
mod parser_scores;
mod reading_times;
mod results;
mod scoring;
mod settings;
mod table;
mod tree_losses;
mod versions;

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    time::SystemTime,
};

use anyhow::{Result, ensure};
use espalier_io::{checksums::Checksums, files, hash, moved};
use espalier_syntax::{
    splitting::Splitting,
    tree::{ConversionOptions, Structure},
};
use serde::{Deserialize, Serialize};

use crate::dataset::{Dataset, Manifest, OwnDistances, Split};
pub use accuracies::*;
pub use card::write_card;
pub use hardware::*;
pub use headlines::Headline;
pub use parser_scores::*;
pub use reading_times::*;
pub use results::*;
pub use scoring::*;
pub use settings::*;
pub use table::Table;
pub use tree_losses::*;
pub use versions::Versions;

/// In the outputs: the runs, and the scores of models that are no run's.
pub const RUNS_FOLDER: &str = "runs";
pub const MODELS_FOLDER: &str = "models";

pub const METRICS_FILE: &str = "metrics.jsonl";
/// The process that trains a run holds it.
pub const LOCK_FILE: &str = ".lock";
pub const CHECKPOINTS_FOLDER: &str = "checkpoints";

/// Of an entry in that folder. `None` for one that the user put there.
pub fn step_of_checkpoint(entry: &Path) -> Option<usize> {
    entry.file_name()?.to_str()?.strip_prefix("step-")?.parse().ok()
}

/// `run.json`
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Run {
    pub format_version: u32,
    /// Of the dataset's hash and the settings.
    pub hash: String,
    /// When it was begun, in UTC, and with which command. A run of an earlier release has neither.
    #[serde(default)]
    pub date: Option<String>,
    #[serde(default)]
    pub command: Option<String>,
    /// The user's label for it, which is not hashed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    pub settings: Settings,
    pub dataset: DatasetUsed,
    /// The one whose attention loss a run on plain text logs, and whose sentences it may replay.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub treebank: Option<DatasetUsed>,
    pub execution: Execution,
    /// How the steps before a resumption were carried out, where that differed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub earlier_executions: Vec<Execution>,
    /// Null until the model is saved.
    pub finished: Option<Finished>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct DatasetUsed {
    pub path: PathBuf,
    pub hash: String,
    pub corpus: String,
    pub structure: Structure,
    #[serde(flatten)]
    pub conversion: ConversionOptions,
    pub tokenizer: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tokenizer_commit: Option<String>,
    pub synthetic: bool,
    pub words_hashes: BTreeMap<Split, String>,
    /// A run of an earlier release has only its dataset to tell.
    #[serde(default)]
    pub train: Option<TrainSize>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub parsed_by: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub own_distances: Option<OwnDistances>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct TrainSize {
    pub sentences: usize,
    pub words: usize,
}

impl TrainSize {
    fn of(manifest: &Manifest) -> Option<Self> {
        manifest.splits.get(&Split::Train).map(|train| Self { sentences: train.sentences, words: train.words })
    }
}

impl DatasetUsed {
    /// `None` if it has moved or changed.
    pub fn open(&self) -> Option<Dataset> {
        Dataset::open(&self.path).ok().filter(|found| found.manifest.hash == self.hash)
    }

    /// After a move, it is found by its hash near the run's folder, which is `OUTPUTS/runs/NAME` beside `DATA`.
    fn follow_a_move(&mut self, run_folder: &Path) {
        const LEVELS: usize = 6;
        let holds_it = |place: &PathBuf| {
            Manifest::read(place).is_ok_and(|manifest| {
                manifest.hash == self.hash || Dataset::open(place).is_ok_and(|edited| edited.manifest.hash == self.hash)
            })
        };
        if !Manifest::is_in(&self.path)
            && let Some(place) = moved::places(&self.path, run_folder, LEVELS).into_iter().find(holds_it)
        {
            self.path = place;
        }
    }

    /// The structure, with all that changes its trees or their distances.
    pub fn trees_title(&self) -> String {
        OwnDistances::after(self.conversion.after(self.structure), self.own_distances.as_ref())
    }

    pub fn train_size(&self) -> Option<TrainSize> {
        self.train.or_else(|| TrainSize::of(&self.open()?.manifest))
    }

    pub fn new(path: PathBuf, manifest: &Manifest) -> Self {
        let Manifest { hash, corpus, synthetic, settings, splits, tokenizer_commit, .. } = manifest.clone();
        let words_hashes = splits.into_iter().map(|(split, summary)| (split, summary.words_hash)).collect();
        Self {
            path,
            hash,
            corpus,
            structure: settings.structure,
            conversion: settings.conversion,
            tokenizer: settings.tokenizer,
            tokenizer_commit,
            synthetic,
            words_hashes,
            train: TrainSize::of(manifest),
            parsed_by: manifest.parsed_by.clone(),
            own_distances: settings.own_distances,
        }
    }
}

/// How a run was carried out. None of it is hashed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Execution {
    pub device: String,
    pub precision: String,
    #[serde(default = "one")]
    pub processes: usize,
    /// Of each process.
    pub threads: usize,
    pub micro_batch_tokens: usize,
    #[serde(default)]
    pub cuda_graphs: bool,
    pub log_every: usize,
    pub versions: BTreeMap<String, String>,
}

impl Execution {
    pub fn hardware(&self) -> String {
        format!("{}, in {}", described_hardware(&self.device, self.threads, self.processes), self.precision)
    }
}

/// As a cost names it.
pub fn described_hardware(device: &str, threads: usize, processes: usize) -> String {
    let processes = if processes > 1 { format!(" in each of {processes} processes") } else { String::new() };
    format!("{device}, {threads} thread(s){processes}")
}

fn one() -> usize {
    1
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Finished {
    pub steps: usize,
    pub tokens: usize,
    /// Those of them that came from the treebank.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub replayed_tokens: Option<usize>,
    pub seconds: f64,
    /// Training sentences that outgrew the model's context.
    pub skipped_sentences: usize,
    /// The most tokens that the model read at once. Null for a run of an earlier release, or one from a pretrained model.
    #[serde(default)]
    pub longest_context: Option<usize>,
    /// The step after which the saved model was taken, where the dev loss chose it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub kept_step: Option<usize>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub peak_gpu_bytes: Option<usize>,
    /// Tells the results of this run's model from any other's under `eval/`.
    pub model_hash: String,
}

impl Run {
    pub const FORMAT_VERSION: u32 = 1;
    const FILE: &str = "run.json";

    pub fn new(settings: Settings, dataset: DatasetUsed, execution: Execution, command: String) -> Result<Self> {
        let hash = settings.hash(&dataset.hash)?;
        Ok(Self {
            format_version: Self::FORMAT_VERSION,
            hash,
            date: Some(humantime::format_rfc3339_seconds(SystemTime::now()).to_string()),
            command: Some(command),
            name: None,
            settings,
            dataset,
            treebank: None,
            execution,
            earlier_executions: Vec::new(),
            finished: None,
        })
    }

    pub fn is_in(folder: &Path) -> bool {
        folder.join(Self::FILE).is_file()
    }

    pub fn read(folder: &Path) -> Result<Self> {
        ensure!(Self::is_in(folder), "{} is not a run folder: it has no {}", folder.display(), Self::FILE);
        let mut run: Self = files::read_versioned(&folder.join(Self::FILE), Self::FORMAT_VERSION)?;
        [&mut run.dataset].into_iter().chain(&mut run.treebank).for_each(|used| used.follow_a_move(folder));
        Ok(run)
    }

    pub fn write(&self, folder: &Path) -> Result<()> {
        files::write_json(&folder.join(Self::FILE), self)
    }

    /// The checksums come first, so that no finished run lacks them. `self_checked` are entries that have their own.
    pub fn write_finished(&self, folder: &Path, self_checked: &[&str]) -> Result<()> {
        let checksums = Checksums::of(folder, &[self_checked, &[EVAL_FOLDER]].concat())?;
        checksums.with(Self::FILE, files::json(self)?.as_bytes()).write(folder)?;
        self.write(folder)
    }

    /// Gives a finished run this name.
    pub fn rename(folder: &Path, name: &str) -> Result<()> {
        let run = Self::read(folder)?;
        if run.name.as_deref() == Some(name) {
            return Ok(());
        }
        // A new checksum would hide any damage.
        Checksums::verify_file(&folder.join(Self::FILE))?;
        let run = Self { name: Some(name.to_owned()), ..run };
        let (json, checksums) = (files::json(&run)?, Checksums::read(folder)?);
        run.write(folder)?;
        checksums.into_iter().try_for_each(|all| all.with(Self::FILE, json.as_bytes()).write(folder))
    }

    /// Its model, its data and each setting, by their flags' names.
    pub fn facts(&self) -> Vec<(&'static str, String)> {
        let Self { settings, dataset, .. } = self;
        let structure = dataset.conversion.after(dataset.structure);
        let mut facts =
            vec![("model", settings.model.to_string()), ("corpus", dataset.corpus.clone()), ("structure", structure)];
        if let Some(OwnDistances { source, name, sha256 }) = &dataset.own_distances {
            facts.extend([((*source).into(), name.clone()), ("distances-hash", hash::short(sha256).to_owned())]);
        }
        facts.push(("tokenizer", dataset.tokenizer.clone()));
        facts.extend(dataset.train_size().map(|size| ("train-words", size.words.to_string())));
        [facts, settings.flags()].concat()
    }

    /// Checks the files that describe the run and its model.
    pub fn verify_settings(folder: &Path) -> Result<()> {
        Checksums::verify(folder, |path| path.extension().is_some_and(|kind| kind == "json"))
    }

    /// The dataset whose trees its attention is measured against.
    pub fn trees(&self) -> &DatasetUsed {
        self.treebank.as_ref().unwrap_or(&self.dataset)
    }

    /// How the training text of the model in a folder was split. A run of an earlier release has only its dataset to tell.
    pub fn splitting_in(folder: &Path) -> Result<Option<Splitting>> {
        let of_dataset = || {
            let run = Self::is_in(folder).then(|| Self::read(folder)).transpose()?;
            run.and_then(|run| run.dataset.open()).map(|dataset| dataset.splitting()).transpose()
        };
        match Splitting::read(folder)? {
            Some(own) => own.with_a_lexicon(of_dataset).map(Some),
            None => of_dataset(),
        }
    }

    /// As a later stage knows it.
    pub fn stage(&self) -> Result<Stage> {
        let Self { settings, dataset, .. } = self;
        let trees = OwnDistances::after(dataset.structure.to_string(), dataset.own_distances.as_ref());
        let title = format!("{} {trees}, {}", dataset.corpus, settings.model_title());
        Ok(Stage { experiment_hash: settings.experiment_hash(&dataset.hash)?, title, words: self.words_of_training() })
    }

    /// Those of its train split and of its earlier stages'. `None` if it began with a pretrained model, or they are not known.
    pub fn words_of_training(&self) -> Option<usize> {
        let earlier = self.settings.init.as_ref().map_or(Some(0), |init| init.stage.as_ref()?.words)?;
        Some(earlier + self.dataset.train_size()?.words)
    }

    pub fn folder_name(&self) -> String {
        let Settings { model, size, planting, order, seed, .. } = &self.settings;
        if let Some(encoder) = self.settings.init.as_ref().filter(|_| *model == ModelKind::Parser) {
            let encoder = Path::new(&encoder.name).file_name().unwrap_or_default().to_string_lossy();
            return hash::folder_name(&["parser", &self.dataset.corpus, &encoder, &format!("seed{seed}")], &self.hash);
        }
        let (structure, lambda) =
            (self.dataset.structure.to_string(), planting.as_ref().map_or(0.0, |planting| planting.lambda));
        let variant = match (order, self.settings.scaffold()) {
            (Some(order), _) => order.to_string(),
            (None, Some(scaffold)) => format!("scaffold-{scaffold}"),
            (None, None) => format!("lambda{lambda}"),
        };
        let treereg = String::from_iter(self.settings.treereg.map(|treereg| format!("-treereg{}", treereg.weight)));
        let rest = format!("{size}-{variant}{treereg}-seed{seed}");
        let structure = if self.settings.preset == Preset::Paper {
            structure
        } else {
            format!("{structure}-{}", self.settings.preset)
        };
        let distances = self.dataset.own_distances.as_ref().map_or("", |own| &own.name);
        hash::folder_name(&[&model.to_string(), &self.dataset.corpus, &structure, distances, &rest], &self.hash)
    }
}

/// `model.json`: a model that is no run's, in the folder that keeps its scores.
#[derive(Serialize, Deserialize)]
pub struct Pretrained {
    format_version: u32,
    pub name: String,
    pub model_hash: String,
}

impl Pretrained {
    const FORMAT_VERSION: u32 = 1;
    const FILE: &str = "model.json";

    /// Gives its folder inside `parent`.
    pub fn register(parent: &Path, name: &str, model_hash: &str) -> Result<PathBuf> {
        let path = Path::new(name);
        let name =
            path.file_name().filter(|_| path.is_dir()).map_or(name.into(), |last| last.to_string_lossy()).into_owned();
        let folder = files::hashed_entry(parent, &hash::folder_name(&[&name], model_hash));
        if !folder.join(Self::FILE).exists() {
            let model = Self { format_version: Self::FORMAT_VERSION, name, model_hash: model_hash.to_owned() };
            files::write_json(&folder.join(Self::FILE), &model)?;
        }
        Ok(folder)
    }

    pub fn read(folder: &Path) -> Result<Self> {
        files::read_versioned(&folder.join(Self::FILE), Self::FORMAT_VERSION)
    }
}
