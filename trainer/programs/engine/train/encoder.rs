//! The pretrained encoder that `train parser` starts from.

use anyhow::{Result, bail, ensure};
use espalier_cli::trainer::{DesignFlags, PlantingFlags, TrainFlags};
use espalier_fetch::hub::Location;
use espalier_formats::{
    dataset::{Dataset, Split},
    run::{Init, OptimizerKind, Preset},
    tokenize::Tokenizer,
};
use espalier_trainer::models::files::ModelFiles;
use log::warn;

pub fn of(flags: &TrainFlags, dataset: &Dataset, tokenizer: &Tokenizer) -> Result<(ModelFiles, Init)> {
    let unsuited = [
        ("--init", flags.init.is_some()),
        ("--size", flags.size.is_some()),
        ("--preset", flags.preset == Some(Preset::Modern)),
        ("--order", flags.order.is_some()),
        ("--optimizer", flags.optimizer == Some(OptimizerKind::Muon)),
        ("--cuda-graphs", flags.cuda_graphs == Some(true)),
        ("--context", flags.context.context.is_some()),
        ("--scaffold and --treebank", flags.scaffold.scaffold.is_some() || flags.scaffold.treebank.is_some()),
        ("--lambda and the other flags of tree planting", flags.planting != PlantingFlags::default()),
        ("--backbone, --width and their like", flags.design != DesignFlags::default()),
    ];
    if let Some((flag, _)) = unsuited.into_iter().find(|(_, is_given)| *is_given) {
        bail!("a parser fine-tunes its --encoder, and is no language model. Leave out {flag}.");
    }
    let (folder, settings) = (dataset.folder.display(), &dataset.manifest.settings);
    let name = flags.revision.of(flags.encoder.as_ref().unwrap_or(&settings.tokenizer));
    let advice = "Build it with --for-parser and the encoder as --tokenizer, as `make train-parser` does";
    ensure!(settings.for_parser, "{folder} is no dataset for a parser. {advice}.");
    if dataset.manifest.parsed_by.is_some() {
        warn!("the trees of {} are a parser's already. For a treebank, give --corpus.", dataset.manifest.corpus);
    }
    let files = ModelFiles::of_an_encoder(
        &Location::find(&name)?,
        &dataset.split(Split::Train)?.rows()?,
        &dataset.manifest.labels,
    )?;
    ensure!(files.tokenizer.hash()? == tokenizer.hash()?, "the tokenizer of {folder} is not that of {name}. {advice}.");
    let init = Init { name, hash: files.hash()?, stage: None, commit: files.commit.clone() };
    Ok((files, init))
}
