//! The command `train`: from flags to a finished run folder.

mod arguments;
mod census;
mod metrics;
mod model;
mod optimizer;
mod passes;
mod steps;

use std::{
    collections::BTreeMap,
    path::{self, Path, PathBuf},
};

use anyhow::{Result, bail, ensure};
use espalier_corpus::{
    dataset::Dataset,
    files,
    hub::Location,
    run::{DatasetUsed, Execution, Finished, Init, Run, Settings, Size},
    tokenize::Tokenizer,
};

use crate::models::{
    files::{Architecture, ModelFiles},
    gpt2, rnng,
};
use crate::torch::Work;
pub use arguments::Arguments;

pub fn run(arguments: &Arguments) -> Result<PathBuf> {
    let dataset = Dataset::open(&arguments.data)?;
    let tokenizer = dataset.tokenizer()?;
    let start = arguments.init.as_deref().map(|name| starting_model(name, &tokenizer)).transpose()?;
    let (start, init) = start.unzip();
    let (architecture, size) =
        model::architecture(arguments, &dataset, &tokenizer, start.as_ref().map(|start| &start.architecture))?;
    let defaults = arguments::defaults(size, dataset.manifest.settings.structure, &architecture);
    let settings = arguments.settings(&defaults, init, &architecture)?;

    let is_rnng = matches!(architecture, Architecture::Rnng(_));
    let cuda_graphs = arguments.cuda_graphs.unwrap_or_default();
    ensure!(
        !(cuda_graphs && is_rnng),
        "an RNNG's steps follow its trees, so none can be replayed. Leave out --cuda-graphs."
    );
    let hardware = arguments.hardware.choose(if is_rnng { Work::TrainingRnng } else { Work::TrainingTransformer })?;
    let versions = [("espalier", env!("CARGO_PKG_VERSION")), ("libtorch", espalier_libtorch::VERSION)];
    let execution = Execution {
        device: hardware.device_name(),
        precision: hardware.precision.to_string(),
        threads: hardware.threads,
        micro_batch_tokens: hardware.micro_batch.tokens(),
        cuda_graphs,
        log_every: arguments.log_every.get(),
        versions: BTreeMap::from(versions.map(|(name, version)| (name.to_owned(), version.to_owned()))),
    };
    let mut run = Run::new(settings, DatasetUsed::new(path::absolute(&dataset.folder)?, &dataset.manifest), execution)?;
    let folder = arguments
        .out
        .clone()
        .unwrap_or_else(|| files::hashed_entry(&arguments.out_in.clone().unwrap_or_default(), &run.folder_name()));
    if is_finished(&folder, &run)? {
        eprintln!("The run {} is up to date.", folder.display());
        return Ok(folder);
    }
    announce(&run, &defaults, &architecture);

    let site = steps::Site { folder: &folder, hardware: &hardware, profile: arguments.profile.as_deref() };
    let finished = model::train(&architecture, start.as_ref(), &dataset, &run, &site)?;
    run.execution.micro_batch_tokens = hardware.micro_batch.tokens();
    tokenizer.save(&folder)?;
    run.finished =
        Some(Finished { model_hash: saved_model_hash(&folder)?, peak_gpu_bytes: hardware.peak_bytes(), ..finished });
    run.write(&folder)?;
    Ok(folder)
}

fn starting_model(name: &str, tokenizer: &Tokenizer) -> Result<(ModelFiles, Init)> {
    let files = ModelFiles::open(name)?;
    ensure!(
        files.tokenizer.hash()? == tokenizer.hash()?,
        "the dataset's tokenizer is not that of {name}. Build the dataset with --tokenizer {name} (for make, TOKENIZER=)."
    );
    let init = Init { name: name.to_owned(), hash: files.hash()? };
    Ok((files, init))
}

fn saved_model_hash(folder: &Path) -> Result<String> {
    ModelFiles::read(&Location::Folder(folder.to_owned()), None)?.hash()
}

/// A folder that holds anything but this run is refused.
fn is_finished(folder: &Path, run: &Run) -> Result<bool> {
    if files::is_vacant(folder) {
        return Ok(false);
    }
    ensure!(Run::is_in(folder), "{} exists, and is not a run folder. Choose another --out.", folder.display());
    let earlier = Run::read(folder)?;
    if earlier.hash != run.hash {
        let mut differences = earlier.settings.flags_unlike(&run.settings);
        differences.extend((earlier.dataset.hash != run.dataset.hash).then(|| "another dataset".to_owned()));
        let differences = if differences.is_empty() { "another --init".to_owned() } else { differences.join(", ") };
        bail!("{} holds a run with {differences}. Choose another --out, or remove that folder.", folder.display());
    }
    let Some(finished) = earlier.finished else {
        eprintln!("The run {} did not finish, and starts again.", folder.display());
        return Ok(false);
    };
    ensure!(
        saved_model_hash(folder).is_ok_and(|hash| hash == finished.model_hash),
        "the model in {} is missing or has changed since its run. Remove that folder to train it again.",
        folder.display()
    );
    Ok(true)
}

fn announce(run: &Run, defaults: &Settings, architecture: &Architecture) {
    let DatasetUsed { corpus, structure, synthetic, .. } = &run.dataset;
    let flags: Vec<_> = run.settings.flags().iter().map(|(name, value)| format!("--{name} {value}")).collect();
    let synthetic = if *synthetic { "synthetic, " } else { "" };
    eprintln!("Training {} on {corpus} ({synthetic}{structure}): {}", run.settings.model, flags.join(" "));
    if defaults.size == Size::Base {
        let mut departures = run.settings.flags_unlike(&Settings { seed: run.settings.seed, ..defaults.clone() });
        let (other_shape, other_tokenizer) = match architecture {
            Architecture::Gpt2(config) => {
                let (paper, gpt2::Config { n_layer, n_embd, .. }) = (gpt2::Config::default(), config);
                let differs = (*n_layer, *n_embd) != (paper.n_layer, paper.n_embd);
                (differs.then(|| format!("{n_layer} layers of width {n_embd}")), config.vocab_size != paper.vocab_size)
            }
            Architecture::Rnng(rnng::Config { width, .. }) => (
                (*width != rnng::Config::width_of(Size::Base)).then(|| format!("the width {width}")),
                run.dataset.tokenizer != "words",
            ),
        };
        departures.extend(other_shape);
        departures.extend(other_tokenizer.then(|| format!("the tokenizer {}", run.dataset.tokenizer)));
        if !departures.is_empty() {
            eprintln!("This departs from the paper's setting in {}.", departures.join(", "));
        }
    }
}
