//! The flags that say how much a model of words reads at once.

use std::num::NonZeroUsize;

use anyhow::{Result, bail, ensure};
use clap::Args;
use espalier_corpus::run::{Extent, Size};

use crate::models::files::Architecture;

/// A batch of `small` has about twice this, so a longer context would leave its last positions untrained.
const SMALL_CONTEXT: usize = 512;

#[derive(Args)]
pub struct ContextArguments {
    /// Whether a document's sentences follow each other in one context [default: sentence, and in evaluation the run's]
    #[arg(long)]
    context: Option<Extent>,
    /// A longer document is cut between sentences [default: the run's; else 512 at small, and the model's whole context at base]
    #[arg(long, value_name = "N")]
    context_tokens: Option<NonZeroUsize>,
}

impl ContextArguments {
    /// The most tokens in a passage, or `None` for single sentences. `usual` is the same, for when no flag is given.
    pub fn tokens(&self, architecture: &Architecture, usual: Option<usize>) -> Result<Option<usize>> {
        if self.context.map_or(usual.is_none(), |context| context == Extent::Sentence) {
            ensure!(
                self.context_tokens.is_none(),
                "--context-tokens is for --context document. Give both, or neither."
            );
            return Ok(None);
        }
        let Architecture::Gpt2(config) = architecture else {
            bail!(
                "{} reads each sentence alone, with its tree. Leave out --context document.",
                architecture.kind().title()
            )
        };
        let most = config.n_positions as usize;
        let by_size = if config.nearest_size() == Size::Small { SMALL_CONTEXT.min(most) } else { most };
        let tokens = self.context_tokens.map(usize::from).or(usual).unwrap_or(by_size);
        ensure!(tokens <= most, "the model reads at most {most} tokens at once. Lower --context-tokens.");
        Ok(Some(tokens))
    }
}
