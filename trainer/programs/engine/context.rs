//! How much a model of words reads at once.

use anyhow::{Result, bail, ensure};
use espalier_cli::trainer::ContextFlags;
use espalier_formats::run::{Extent, Size};
use espalier_trainer::models::files::Architecture;

/// A batch of `small` has about twice this, so a longer context would leave its last positions untrained.
const SMALL_CONTEXT: usize = 512;
/// Some pretrained models read a hundred times as much, which no batch would hold.
const LONGEST_USUAL_CONTEXT: usize = 2048;

/// The most tokens in a sequence, or `None` for single sentences. `usual` is the same, for when no flag is given.
pub fn tokens(flags: &ContextFlags, architecture: &Architecture, usual: Option<usize>) -> Result<Option<usize>> {
    if flags.context.map_or(usual.is_none(), |context| context == Extent::Sentence) {
        ensure!(flags.context_tokens.is_none(), "--context-tokens is for --context document. Give both, or neither.");
        return Ok(None);
    }
    let Architecture::Words(config) = architecture else {
        bail!("{} reads each sentence alone, with its tree. Leave out --context document.", architecture.kind().title())
    };
    let most = config.spec().context;
    let by_size = if config.spec().nearest_size() == Size::Small { SMALL_CONTEXT } else { LONGEST_USUAL_CONTEXT };
    let tokens = flags.context_tokens.map(usize::from).or(usual).unwrap_or(by_size.min(most));
    ensure!(tokens <= most, "the model reads at most {most} tokens at once. Lower --context-tokens.");
    Ok(Some(tokens))
}
