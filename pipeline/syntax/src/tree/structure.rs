use std::{fmt, str::FromStr};

use anyhow::ensure;
use serde::{Deserialize, Serialize};

use super::{Labelling, NotProjective, Shape, Tree, conversion};
use crate::treebank::Format;

/// Which tree a dataset gives each sentence.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub enum Structure {
    Dependency,
    Constituency,
    Binary,
    Converted(Shape, Labelling),
    None,
}

/// What only a conversion takes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ConversionOptions {
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub leaf_phrases: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub projectivize: bool,
}

impl ConversionOptions {
    /// Those that are on, by their flags' names.
    fn flags(self) -> impl Iterator<Item = &'static str> {
        let flags = [("leaf-phrases", self.leaf_phrases), ("projectivize", self.projectivize)];
        flags.into_iter().filter_map(|(name, on)| on.then_some(name))
    }

    pub fn suiting(self, structure: Structure) -> anyhow::Result<Self> {
        ensure!(
            structure.is_converted() || self == Self::default(),
            "--{} is for the conversions, such as flat-pos, and the structure is {structure}. Leave it out.",
            self.flags().next().unwrap_or_default()
        );
        Ok(self)
    }

    /// The structure and then these options, as they are typed.
    pub fn after(self, structure: Structure) -> String {
        self.flags().fold(structure.to_string(), |text, flag| format!("{text} --{flag}"))
    }
}

impl Structure {
    pub fn all() -> impl Iterator<Item = Self> {
        let converted =
            Shape::ALL.into_iter().flat_map(|shape| Labelling::ALL.map(|labels| Self::Converted(shape, labels)));
        [Self::Dependency, Self::Constituency, Self::Binary].into_iter().chain(converted).chain([Self::None])
    }

    pub fn is_converted(self) -> bool {
        matches!(self, Self::Converted(..))
    }

    pub fn has_phrases(self) -> bool {
        !matches!(self, Self::Dependency | Self::None)
    }

    /// The format that it is made from, unless any will do.
    pub fn format(self) -> Option<Format> {
        match self {
            Self::Dependency | Self::Converted(..) => Some(Format::Conllu),
            Self::Constituency | Self::Binary => Some(Format::Brackets),
            Self::None => None,
        }
    }

    /// The structure that a format holds as it is.
    pub fn native(format: Format) -> Self {
        match format {
            Format::Conllu => Self::Dependency,
            Format::Brackets => Self::Constituency,
            Format::Text => Self::None,
        }
    }

    /// `tree` is as it was read from this structure's format.
    pub fn apply(self, tree: Tree, options: ConversionOptions) -> Result<Tree, NotProjective> {
        Ok(match (self, tree) {
            (Self::Converted(shape, labelling), Tree::Dependency(mut tree)) => {
                match tree.check_projective() {
                    Err(_) if options.projectivize => tree.projectivize(),
                    checked => checked?,
                }
                Tree::Phrase(conversion::convert(&tree, shape, labelling, options.leaf_phrases))
            }
            (Self::Binary, Tree::Phrase(tree)) => Tree::Phrase(tree.binarized()),
            (Self::None, tree) => Tree::Words(tree.words().into_iter().map(str::to_owned).collect()),
            (_, tree) => tree,
        })
    }
}

impl fmt::Display for Structure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Dependency => f.write_str("dependency"),
            Self::Constituency => f.write_str("constituency"),
            Self::Binary => f.write_str("binary"),
            Self::Converted(shape, labelling) => write!(f, "{}-{}", shape.name(), labelling.name()),
            Self::None => f.write_str("none"),
        }
    }
}

impl FromStr for Structure {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let found = Self::all().find(|structure| structure.to_string() == text);
        found.ok_or_else(|| format!("choose one of {}", Self::all().map(String::from).collect::<Vec<_>>().join(", ")))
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
