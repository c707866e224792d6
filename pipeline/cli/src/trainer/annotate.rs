//! The flags of `annotate`.

use std::{path::PathBuf, str::FromStr};

use clap::Args;
use espalier_io::encoding::Encoding;
use espalier_syntax::treebank::Layout;

use super::HardwareFlags;
use crate::values::{Switch, choice};

espalier_syntax::choice!(TreeFormat { Conllu, Brackets });

#[derive(Args)]
pub struct AnnotateFlags {
    /// A run folder of `train parser`
    pub parser: PathBuf,
    /// Files or folders of text, JSON Lines or Parquet [default: standard input]
    pub files: Vec<PathBuf>,
    /// Write a corpus into this folder, and not to standard output. The same command goes on where it stopped
    #[arg(long, value_name = "FOLDER")]
    pub out: Option<PathBuf>,
    /// [default: all that the parser gives, or for standard output the first]
    #[arg(long, value_parser = choice::<TreeFormat>())]
    pub format: Option<TreeFormat>,
    /// Give dependency trees with no crossing arcs, which every conversion accepts
    #[arg(long, switch())]
    pub projective: Option<bool>,
    /// Each line is a sentence whose words are split already: only split at spaces
    #[arg(long, conflicts_with = "layout")]
    pub pre_split: bool,
    /// What a line is: a sentence (lines), a paragraph, part of one (wrapped), or WikiText [default: as each file's first lines suggest]
    #[arg(long, value_parser = choice::<Layout>())]
    pub layout: Option<Layout>,
    /// The text's encoding, unless it has a byte-order mark
    #[arg(long, value_name = "NAME", default_value_t)]
    pub encoding: Encoding,
    /// Do only the Ith of N shares of the corpus, from 0, as one task of a Slurm array
    #[arg(long, value_name = "I/N", requires = "out")]
    pub share: Option<Share>,
    #[command(flatten)]
    pub hardware: HardwareFlags,
}

#[derive(Clone, Copy)]
pub struct Share {
    pub index: usize,
    pub count: usize,
}

impl FromStr for Share {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let numbers = text.split_once('/').and_then(|(index, count)| index.parse().ok().zip(count.parse().ok()));
        let share = numbers.map(|(index, count)| Self { index, count }).filter(|share| share.index < share.count);
        share.ok_or("give I/N with I from 0 to N - 1, such as 0/4")
    }
}
