//! The command `train`: from flags to a finished run folder.

mod encoder;
mod presets;
mod scaffold;
mod settings;
mod tree_losses;

use std::{
    collections::BTreeMap,
    path::{self, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use espalier_cli::{trainer::TrainFlags, wording};
use espalier_formats::{
    dataset::{Dataset, Split},
    run::{Budget, DatasetUsed, Execution, Finished, Init, Length, ModelKind, Preset, Run, Settings, Size, typed_flag},
    tokenize::Tokenizer,
};
use espalier_io::files;
use espalier_syntax::transitions::Order;
use espalier_trainer::{
    measures::store::WorkLeft,
    models::{
        files::{Architecture, ModelFiles},
        rnng, transformer,
    },
    torch::{GRAPHS, HardwareRequest, Work},
    training::{self, Claim, Site, Stopped, Trial},
};
use log::{info, warn};

use crate::{signals, stored};

/// Of `--minutes`, which measuring the speed comes on top of.
const TRIAL_SHARE: f64 = 0.05;
const LONGEST_TRIAL_SECONDS: f64 = 20.0;

pub fn run(flags: &TrainFlags, request: HardwareRequest) -> Result<PathBuf> {
    let (dataset, group) = (Dataset::open(&flags.data)?, request.group);
    if dataset.is_edited {
        warn!(
            "another program has rewritten files of {}, so it counts as a dataset of its own.",
            dataset.folder.display()
        );
    }
    let tokenizer = dataset.tokenizer()?;
    let is_parser = flags.model == ModelKind::Parser;
    ensure!(
        is_parser || flags.encoder.is_none() && !dataset.manifest.settings.for_parser,
        "--encoder, and a dataset that was built with --for-parser, are for `make train-parser`. Leave them out."
    );
    ensure!(
        is_parser || flags.init.is_some() || flags.revision.revision.is_none(),
        "--revision is that of --init. Give both, or neither."
    );
    let start = match &flags.init {
        _ if is_parser => Some(encoder::of(flags, &dataset, &tokenizer)?),
        name => name.as_deref().map(|name| starting_model(&flags.revision.of(name), &tokenizer)).transpose()?,
    };
    let (start, init) = start.unzip();
    let (architecture, size) =
        settings::architecture(flags, &dataset, &tokenizer, start.as_ref().map(|start| &start.architecture))?;
    let train =
        dataset.manifest.splits.get(&Split::Train).context("the dataset has no train split. Build it again.")?;
    let paper = presets::paper(size, dataset.manifest.settings.structure, &architecture);
    let defaults = match flags.preset.unwrap_or_default() {
        Preset::Paper => paper,
        Preset::Modern => {
            let design =
                architecture.transformer().filter(|_| start.is_none()).map(|_| settings::design(flags)).transpose()?;
            presets::modern(
                paper,
                design,
                start.as_ref().map(|start| start.run.as_ref().map(|run| &run.settings)),
                train,
            )
        }
    };
    let stage = scaffold::stage(&flags.scaffold, &dataset, &tokenizer, &architecture, start.as_ref())?;
    let settings = settings::chosen(flags, &defaults, init, train, &architecture, stage.as_ref())?;
    let treebank = stage.and_then(|stage| stage.treebank);

    let is_rnng = matches!(architecture, Architecture::Rnng(_));
    let cuda_graphs = flags.cuda_graphs.unwrap_or_default();
    ensure!(
        !(cuda_graphs && is_rnng),
        "an RNNG's steps follow its trees, so none can be replayed. Leave out --cuda-graphs."
    );
    let hardware = request.choose(if is_rnng { Work::TrainingRnng } else { Work::TrainingTransformer })?;
    let versions = [("espalier", env!("CARGO_PKG_VERSION")), ("libtorch", espalier_libtorch::VERSION)];
    let execution = Execution {
        device: hardware.device_name(),
        precision: hardware.precision.to_string(),
        processes: group.size(),
        threads: hardware.threads,
        micro_batch_tokens: hardware.micro_batch_limit.tokens(),
        cuda_graphs,
        log_every: flags.log_every.get(),
        versions: BTreeMap::from(versions.map(|(name, version)| (name.to_owned(), version.to_owned()))),
    };
    let used =
        |dataset: &Dataset| path::absolute(&dataset.folder).map(|path| DatasetUsed::new(path, &dataset.manifest));
    let mut run = Run::new(settings, used(&dataset)?, execution, wording::typed().command.clone())?;
    (run.name, run.treebank) = (flags.name.clone(), treebank.as_ref().map(used).transpose()?);
    let folder = flags
        .out
        .clone()
        .unwrap_or_else(|| files::hashed_entry(&flags.out_in.clone().unwrap_or_default(), &run.folder_name()));
    group.agree_on("their run", format!("{} in {}", run.folder_name(), folder.display()))?;
    if flags.check {
        ensure!(training::holds_finished(&folder, &run)?, WorkLeft);
        return Ok(folder);
    }
    let site = Site {
        folder: &folder,
        treebank: treebank.as_ref(),
        hardware: &hardware,
        save_every: flags.save_every.map(usize::from),
        save_after: Duration::try_from_secs_f64(60.0 * flags.save_minutes).unwrap_or(Duration::MAX),
        profile: flags.profile.as_deref(),
        trial: flags.only_load.then_some(Trial::Loading),
        watch_signals: &|| signals::watch(|| info!("Stopping, once this step is finished and saved.")),
    };
    if flags.only_load {
        let Finished { tokens, seconds, .. } = training::train(&architecture, start.as_ref(), &dataset, &run, &site)?;
        info!("Loaded {:.0} tokens/s.", tokens as f64 / seconds);
        return Ok(folder);
    }
    let claim = if group.rank() == 0 { Claim::new(&folder, &mut run)? } else { None };
    if group.broadcast(|| Ok(claim.is_none()))? {
        let untraced = if flags.profile.is_some() { ", so there are no steps to trace" } else { "" };
        info!("The run {} is up to date{untraced}.", folder.display());
        if let Some(name) = flags.name.as_ref().filter(|_| group.rank() == 0) {
            Run::rename(&folder, name)?;
            stored::update_card(&folder);
        }
        if let Some(given) =
            run.treebank.filter(|given| Run::read(&folder).is_ok_and(|stored| stored.trees().hash != given.hash))
        {
            warn!(
                "it was trained without {0}, so its attention loss is not that treebank's. For that, evaluate it with --data {0}.",
                given.path.display()
            );
        }
        return Ok(folder);
    }
    // A run that goes on has its earlier steps.
    (run.settings.length, run.settings.dropout) =
        group.broadcast(|| Ok((run.settings.length, run.settings.dropout)))?;
    if let (Some(Budget { minutes, fits_dropout }), Length::Epochs(_)) = (run.settings.budget, run.settings.length) {
        let trial =
            Some(Trial::Training(Duration::from_secs_f64((minutes * 60.0 * TRIAL_SHARE).min(LONGEST_TRIAL_SECONDS))));
        // Dropout takes time, so the speed is measured again if that turns out not to be needed.
        for _ in 0..2 {
            let had_dropout = run.settings.dropout > 0.0;
            let timed = training::train(&architecture, start.as_ref(), &dataset, &run, &Site { trial, ..site })?;
            let settings = &mut run.settings;
            settings.length = Length::Steps(((60.0 * minutes * timed.steps as f64 / timed.seconds) as usize).max(1));
            if fits_dropout {
                settings.dropout = presets::dropout(settings.length, settings.batch_size, train);
            }
            if had_dropout == (settings.dropout > 0.0) {
                break;
            }
        }
    }
    announce(&run, &defaults, &architecture);

    let splitting = dataset.splitting()?;
    let finished = training::train(&architecture, start.as_ref(), &dataset, &run, &site)?;
    let steps = finished.steps;
    if let Some(claim) = claim {
        tokenizer.save(&folder, matches!(architecture, Architecture::Words(_)).then_some(&splitting))?;
        splitting.write(&folder)?;
        let earlier = start.map_or(Some(0), |start| start.longest_context());
        let longest_context = finished.longest_context.zip(earlier).map(|(own, earlier)| own.max(earlier));
        run.execution.micro_batch_tokens = hardware.micro_batch_limit.tokens();
        run.execution.cuda_graphs &= !GRAPHS.is_given_up();
        claim.finish(run, Finished { peak_gpu_bytes: hardware.peak_bytes(), longest_context, ..finished })?;
        stored::update_card(&folder);
    }
    // What follows in a script must not start, if a signal came during the last save.
    if let Some(signal) = Stopped::asked(&signals::FIRST, group)? {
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
    let flags: Vec<_> = run.settings.flags().iter().map(|(name, value)| typed_flag(name, value)).collect();
    let synthetic = if *synthetic { "synthetic, " } else { "" };
    info!("Training {} on {corpus} ({synthetic}{structure}): `{}`", run.settings.model, flags.join(" "));
    if let Settings { budget: Some(_), length: Length::Steps(steps), dropout, .. } = run.settings {
        info!("That time fits {steps} steps, with a dropout of {dropout}.");
    }
    // The rivals get the tree-planting paper's setting, which is not that of their own.
    let is_of_a_paper = run.settings.treereg.is_none() && run.settings.order.is_none_or(Order::opens_phrases);
    if is_of_a_paper && (defaults.size, defaults.preset) == (Size::Base, Preset::Paper) {
        let mut departures = run.settings.flags_unlike(&Settings { seed: run.settings.seed, ..defaults.clone() });
        let of_transformer = |transformer::Spec { layers, width, .. }, tokens| {
            let paper = transformer::Config::of_the_paper().spec();
            let differs = (layers, width) != (paper.layers, paper.width);
            (differs.then(|| format!("{layers} layers of width {width}")), tokens != paper.vocabulary)
        };
        let (other_shape, other_tokenizer) = match architecture {
            Architecture::Words(config) => of_transformer(config.spec(), config.spec().vocabulary),
            Architecture::Actions(config) => of_transformer(config.transformer.spec(), config.symbols().tokens),
            Architecture::Pushdown(_) | Architecture::Parser(_) => return,
            Architecture::Rnng(rnng::Config { width, .. }) => (
                (*width != rnng::Config::width_of(Size::Base)).then(|| format!("the width {width}")),
                run.dataset.tokenizer != "words",
            ),
        };
        departures.extend(other_shape);
        departures.extend(other_tokenizer.then(|| format!("the tokenizer {}", run.dataset.tokenizer)));
        if !departures.is_empty() {
            info!("This departs from the paper's setting in {}.", departures.join(", "));
        }
    }
}
