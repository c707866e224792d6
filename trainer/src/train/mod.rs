//! The command `train`: from flags to a finished run folder.

mod arguments;
mod census;
mod checkpoints;
mod events;
mod folder;
mod losses;
mod metrics;
mod model;
mod optimizer;
mod passes;
mod scaffold;
mod state;
mod steps;

use std::{
    collections::BTreeMap,
    path::{self, PathBuf},
    time::Duration,
};

use anyhow::{Result, ensure};
use espalier_corpus::{
    dataset::Dataset,
    files,
    run::{DatasetUsed, Execution, Finished, Init, Run, Settings, Size},
    tokenize::Tokenizer,
};

use crate::models::{
    files::{Architecture, ModelFiles},
    gpt2, rnng,
};
use crate::{
    check::WorkLeft,
    signals::{self, Stopped},
    team,
    torch::{GRAPHS, Work},
};
pub use arguments::Arguments;
use folder::Claim;

pub fn run(arguments: &Arguments) -> Result<PathBuf> {
    let dataset = Dataset::open(&arguments.data)?;
    if dataset.is_edited {
        team::say(format!(
            "warning: another program has rewritten files of {}, so it counts as a dataset of its own.",
            dataset.folder.display()
        ));
    }
    let tokenizer = dataset.tokenizer()?;
    let start = arguments.init.as_deref().map(|name| starting_model(name, &tokenizer)).transpose()?;
    let (start, init) = start.unzip();
    let (architecture, size) =
        model::architecture(arguments, &dataset, &tokenizer, start.as_ref().map(|start| &start.architecture))?;
    let defaults = arguments::defaults(size, dataset.manifest.settings.structure, &architecture);
    let stage = arguments.scaffold.stage(&dataset, &tokenizer, &architecture, start.as_ref())?;
    let settings = arguments.settings(&defaults, init, &architecture, stage.as_ref())?;
    let treebank = stage.and_then(|stage| stage.treebank);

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
        processes: team::size(),
        threads: hardware.threads,
        micro_batch_tokens: hardware.micro_batch.tokens(),
        cuda_graphs,
        log_every: arguments.log_every.get(),
        versions: BTreeMap::from(versions.map(|(name, version)| (name.to_owned(), version.to_owned()))),
    };
    let used =
        |dataset: &Dataset| path::absolute(&dataset.folder).map(|path| DatasetUsed::new(path, &dataset.manifest));
    let mut run =
        Run { treebank: treebank.as_ref().map(used).transpose()?, ..Run::new(settings, used(&dataset)?, execution)? };
    let folder = arguments
        .out
        .clone()
        .unwrap_or_else(|| files::hashed_entry(&arguments.out_in.clone().unwrap_or_default(), &run.folder_name()));
    team::agree_on("their run", format!("{} in {}", run.folder_name(), folder.display()))?;
    if arguments.check {
        ensure!(folder::holds_finished(&folder, &run)?, WorkLeft);
        return Ok(folder);
    }
    let site = steps::Site {
        folder: &folder,
        treebank: treebank.as_ref(),
        hardware: &hardware,
        save_every: arguments.save_every.map(usize::from),
        save_after: Duration::try_from_secs_f64(60.0 * arguments.save_minutes).unwrap_or(Duration::MAX),
        profile: arguments.profile.as_deref(),
        only_loads: arguments.only_load,
    };
    if site.only_loads {
        let Finished { tokens, seconds, .. } = model::train(&architecture, start.as_ref(), &dataset, &run, &site)?;
        team::say(format!("Loaded {:.0} tokens/s.", tokens as f64 / seconds));
        return Ok(folder);
    }
    let claim = if team::is_leader() { Claim::new(&folder, &mut run)? } else { None };
    if team::leaders(|| Ok(claim.is_none()))? {
        let untraced = if arguments.profile.is_some() { ", so there are no steps to trace" } else { "" };
        team::say(format!("The run {} is up to date{untraced}.", folder.display()));
        if let Some(given) =
            run.treebank.filter(|given| Run::read(&folder).is_ok_and(|stored| stored.trees().hash != given.hash))
        {
            team::say(format!(
                "warning: it was trained without {0}, so its attention loss is not that treebank's. For that, evaluate it with --data {0}.",
                given.path.display()
            ));
        }
        return Ok(folder);
    }
    announce(&run, &defaults, &architecture);

    let splitting = dataset.splitting()?;
    let finished = model::train(&architecture, start.as_ref(), &dataset, &run, &site)?;
    let steps = finished.steps;
    if let Some(claim) = claim {
        tokenizer.save(&folder)?;
        splitting.write(&folder)?;
        let earlier = start.map_or(Some(0), |start| start.longest_context());
        let longest_context = finished.longest_context.zip(earlier).map(|(own, earlier)| own.max(earlier));
        run.execution.micro_batch_tokens = hardware.micro_batch.tokens();
        run.execution.cuda_graphs &= !GRAPHS.is_given_up();
        claim.finish(run, Finished { peak_gpu_bytes: hardware.peak_bytes(), longest_context, ..finished })?;
    }
    // What follows in a script must not start, if a signal came during the last save.
    if let Some(signal) = signals::received_by_any()? {
        return Err(Stopped { signal, step: steps, steps }.into());
    }
    Ok(folder)
}

fn starting_model(name: &str, tokenizer: &Tokenizer) -> Result<(ModelFiles, Init)> {
    let files = ModelFiles::open(name)?;
    ensure!(
        files.tokenizer.hash()? == tokenizer.hash()?,
        "the dataset's tokenizer is not that of {name}. Build the dataset with --tokenizer {name} (for make, TOKENIZER=)."
    );
    let stage = files.run.as_ref().map(Run::stage).transpose()?;
    let init = Init { name: name.to_owned(), hash: files.hash()?, stage, commit: files.commit.clone() };
    Ok((files, init))
}

fn announce(run: &Run, defaults: &Settings, architecture: &Architecture) {
    let DatasetUsed { corpus, structure, synthetic, .. } = &run.dataset;
    let flags: Vec<_> = run.settings.flags().iter().map(|(name, value)| format!("--{name} {value}")).collect();
    let synthetic = if *synthetic { "synthetic, " } else { "" };
    team::say(format!("Training {} on {corpus} ({synthetic}{structure}): `{}`", run.settings.model, flags.join(" ")));
    if defaults.size == Size::Base {
        let mut departures = run.settings.flags_unlike(&Settings { seed: run.settings.seed, ..defaults.clone() });
        let of_transformer = |gpt2::Config { n_layer, n_embd, .. }: &gpt2::Config, tokens| {
            let paper = gpt2::Config::default();
            let differs = (*n_layer, *n_embd) != (paper.n_layer, paper.n_embd);
            (differs.then(|| format!("{n_layer} layers of width {n_embd}")), tokens != paper.vocab_size)
        };
        let (other_shape, other_tokenizer) = match architecture {
            Architecture::Gpt2(config) => of_transformer(config, config.vocab_size),
            Architecture::Actions(config) => of_transformer(&config.transformer, config.symbols().tokens as i64),
            Architecture::Rnng(rnng::Config { width, .. }) => (
                (*width != rnng::Config::width_of(Size::Base)).then(|| format!("the width {width}")),
                run.dataset.tokenizer != "words",
            ),
        };
        departures.extend(other_shape);
        departures.extend(other_tokenizer.then(|| format!("the tokenizer {}", run.dataset.tokenizer)));
        if !departures.is_empty() {
            team::say(format!("This departs from the paper's setting in {}.", departures.join(", ")));
        }
    }
}
