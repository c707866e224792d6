//! For a parser, the phrase structures that a corpus has beside its dependency trees.

use std::{collections::HashMap, path::Path};

use anyhow::Result;
use espalier_formats::dataset::Settings;
use espalier_syntax::{
    tree::{PhraseTree, Structure, Tree},
    treebank::{self, Format, Treebank},
};

use super::part::fingerprint;

/// By their sentences' words, so that the two kinds of file need not agree in their order or their number.
#[derive(Default)]
pub struct Phrases(HashMap<u64, PhraseTree>);

impl Phrases {
    pub fn files(folder: Option<&Path>, settings: &Settings) -> Result<Option<Treebank>> {
        let Some(folder) = folder.filter(|_| settings.for_parser && settings.structure == Structure::Dependency) else {
            return Ok(None);
        };
        let find = || {
            Treebank::find(Some(folder), [].into(), Structure::Constituency, settings.encoding, || {
                Ok(Default::default())
            })
        };
        treebank::formats_in(folder)?.contains(&Format::Brackets).then(find).transpose()
    }

    pub fn read(brackets: Option<&Treebank>, settings: &Settings) -> Result<Self> {
        let mut trees = HashMap::new();
        for source in brackets.iter().flat_map(|brackets| brackets.splits.values()).flatten() {
            for block in source.blocks()? {
                let tree = match block?.parse() {
                    Err(_) if settings.skip_invalid => continue,
                    sentence => sentence?.tree,
                };
                if let (words, Tree::Phrase(tree)) = (fingerprint(tree.words()), tree) {
                    trees.entry(words).or_insert(tree);
                }
            }
        }
        Ok(Self(trees))
    }

    pub fn of(&self, words: &[String]) -> Option<&PhraseTree> {
        self.0.get(&fingerprint(words))
    }
}
