use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};

use super::Tree;
use crate::treebank::Format;

/// Which tree a dataset gives each sentence.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub enum Structure {
    Dependency,
    Constituency,
    Binary,
    None,
}

const NAMES: [(Structure, &str); 4] = [
    (Structure::Dependency, "dependency"),
    (Structure::Constituency, "constituency"),
    (Structure::Binary, "binary"),
    (Structure::None, "none"),
];

impl Structure {
    /// The format that it is made from, unless any will do.
    pub fn format(self) -> Option<Format> {
        match self {
            Self::Dependency => Some(Format::Conllu),
            Self::Constituency | Self::Binary => Some(Format::Brackets),
            Self::None => None,
        }
    }

    /// The structure that a format holds as it is.
    pub fn native(format: Format) -> Self {
        match format {
            Format::Conllu => Self::Dependency,
            Format::Brackets => Self::Constituency,
        }
    }

    /// `tree` is as it was read from this structure's format.
    pub fn apply(self, tree: Tree) -> Tree {
        match (self, tree) {
            (Self::Binary, Tree::Phrase(tree)) => Tree::Phrase(tree.binarized()),
            (Self::None, tree) => Tree::Words(tree.words().into_iter().map(str::to_owned).collect()),
            (_, tree) => tree,
        }
    }
}

impl fmt::Display for Structure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(NAMES.iter().find(|(structure, _)| structure == self).ok_or(fmt::Error)?.1)
    }
}

impl FromStr for Structure {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let found = NAMES.iter().find(|(_, name)| *name == text);
        found
            .map(|(structure, _)| *structure)
            .ok_or_else(|| format!("choose one of {}", NAMES.map(|(_, name)| name).join(", ")))
    }
}

impl From<Structure> for String {
    fn from(structure: Structure) -> Self {
        structure.to_string()
    }
}

impl TryFrom<String> for Structure {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}
