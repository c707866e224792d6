//! The second stage: which scaffold holds a model's syntax up on plain text, and which treebank it is watched on.

use anyhow::{Context, Result, ensure};
use espalier_cli::trainer::ScaffoldFlags;
use espalier_formats::{
    dataset::{Dataset, Split},
    run::{Planting, Replay, Scaffold, Scaffolding, TreeReg},
    tokenize::Tokenizer,
};
use espalier_syntax::tree::Structure;
use espalier_trainer::models::files::{Architecture, ModelFiles};
use log::warn;

const USUAL_SHARE: f64 = 0.1;

pub struct SecondStage {
    pub scaffolding: Scaffolding,
    pub treebank: Option<Dataset>,
    /// The first stage's, or else that of the treebank's structure.
    pub recipe: Option<Planting>,
    /// The first stage's, where its trees are replayed.
    pub treereg: Option<TreeReg>,
}

/// `None` if none of these flags is given.
pub fn stage(
    flags: &ScaffoldFlags,
    text: &Dataset,
    tokenizer: &Tokenizer,
    architecture: &Architecture,
    start: Option<&ModelFiles>,
) -> Result<Option<SecondStage>> {
    let scaffold = flags.scaffold.unwrap_or(Scaffold::None);
    ensure!(
        flags.replay_share.is_none() || scaffold == Scaffold::Replay,
        "--replay-share is for --scaffold replay. Leave it out."
    );
    if flags.scaffold.is_none() && flags.treebank.is_none() {
        return Ok(None);
    }
    let (Architecture::Words(config), Structure::None) = (architecture, text.manifest.settings.structure) else {
        anyhow::bail!(
            "--scaffold and --treebank are for `train tpt` on plain text, and {} has trees. Leave them out, or build it with --structure none.",
            text.folder.display()
        )
    };
    let first = start.and_then(|start| start.run.as_ref());
    let treebank =
            match (&flags.treebank, first.map(|run| run.trees()).filter(|used| used.structure != Structure::None)) {
                (Some(folder), _) => Some(Dataset::open(folder).context("--treebank takes a dataset that has the run's tokenizer: `make preprocess CORPUS=... TOKENIZER=RUN` prints one")?),
                (None, used) => used.and_then(|used| used.open()),
            };
    if let Some(treebank) = &treebank {
        check(treebank, tokenizer)?;
    }
    let inherited = first.and_then(|run| run.settings.planting.clone());
    let recipe = inherited.or_else(|| config.spec().recipe(treebank.as_ref()?.manifest.settings.structure));
    let mut replay = None;
    match scaffold {
        Scaffold::Replay => {
            let treebank = treebank.as_ref().context("replay needs a treebank, and --init has none or its own has moved. Name a dataset with --treebank (for make, TREEBANK=).")?;
            replay = Some(Replay {
                treebank_hash: treebank.manifest.hash.clone(),
                share: flags.replay_share.unwrap_or(USUAL_SHARE),
            });
        }
        Scaffold::Frozen => ensure!(
            start.is_some() && recipe.is_some(),
            "--scaffold self learns from a planted model. Give its run folder as --init."
        ),
        Scaffold::None => {}
    }
    if treebank.as_ref().is_none_or(|treebank| !treebank.has(Split::Dev)) {
        warn!("no attention loss is logged, since there is no treebank with a dev split. Name one with --treebank.");
    }
    let treereg = first.and_then(|run| run.settings.treereg).filter(|_| scaffold == Scaffold::Replay);
    Ok(Some(SecondStage { scaffolding: Scaffolding { scaffold, replay }, treebank, recipe, treereg }))
}

fn check(treebank: &Dataset, tokenizer: &Tokenizer) -> Result<()> {
    let folder = treebank.folder.display();
    ensure!(
        treebank.manifest.settings.structure != Structure::None,
        "{folder} has no trees. Give --treebank a dataset that was built with a structure."
    );
    ensure!(
        treebank.tokenizer()?.hash()? == tokenizer.hash()?,
        "the tokenizer of {folder} is not the model's. Build both datasets with one tokenizer: --tokenizer takes a run's or a dataset's folder."
    );
    Ok(())
}
