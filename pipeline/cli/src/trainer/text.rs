//! The flags of `surprisal` and `parse`.

use std::{num::NonZeroUsize, path::PathBuf};

use clap::Args;
use espalier_formats::run::Extent;
use espalier_io::encoding::Encoding;

use super::{HardwareFlags, RevisionFlag, SearchFlags};
use crate::values::{Switch, choice};

espalier_syntax::choice!(Holding { Sentences, Words });
espalier_syntax::choice!(TableFormat { Tsv, Csv, Parquet });

#[derive(Args)]
pub struct SurprisalFlags {
    /// A run folder, a Transformers folder, or a hub name
    pub model: String,
    #[command(flatten)]
    pub revision: RevisionFlag,
    /// One sentence a line, or with --column a CSV or TSV [default: standard input]
    pub file: Option<PathBuf>,
    /// Read a CSV or TSV with a row for each sentence, whose regions are in these columns. It gives a row for each region
    #[arg(long, value_name = "A,B,C", value_delimiter = ',', help_heading = "Tables")]
    #[arg(conflicts_with_all = ["column", "document_column", "sentence_column", "position_column", "text_column", "rows"])]
    pub regions: Vec<String>,
    #[command(flatten)]
    pub reading: ReadingFlags,
    #[command(flatten)]
    pub table: TableFlags,
    #[command(flatten)]
    pub output: OutputFlags,
    #[command(flatten)]
    pub search: SearchFlags,
    #[command(flatten)]
    pub hardware: HardwareFlags,
}

/// How a model reads a user's text.
#[derive(Args)]
pub struct ReadingFlags {
    /// Apply the word-boundary correction
    #[arg(long)]
    pub corrected: bool,
    /// The words are split as the treebank's already: only split at spaces
    #[arg(long)]
    pub pre_split: bool,
    /// Split words as this run of `train parser` has learnt to, which needs no spaces
    #[arg(long, value_name = "PARSER", conflicts_with = "pre_split")]
    pub splitter: Option<PathBuf>,
    /// Whether the context carries on from one sentence to the next. An empty line starts a new document
    #[arg(long, default_value = "sentence", value_parser = choice::<Extent>())]
    pub context: Extent,
    /// The file's encoding, unless it has a byte-order mark
    #[arg(long, value_name = "NAME", default_value_t)]
    pub encoding: Encoding,
}

#[derive(Args)]
#[command(next_help_heading = "Tables")]
pub struct TableFlags {
    /// Read a CSV or TSV, whose text is in this column
    #[arg(long, value_name = "NAME")]
    pub column: Option<String>,
    /// Whether the table's cells may be in quotation marks [default: in a CSV, and in a TSV whose header is]
    #[arg(long, switch(), requires = "column")]
    pub quoted: Option<bool>,
    /// The column, or columns, that tell documents apart
    #[arg(long, value_name = "NAME", value_delimiter = ',', requires = "column")]
    pub document_column: Vec<String>,
    /// Those that tell a document's sentences apart, such as item,condition
    #[arg(long, value_name = "NAME", value_delimiter = ',', requires = "column")]
    pub sentence_column: Vec<String>,
    /// The number of each word or region in its sentence. Rows may then repeat, in any order
    #[arg(long, value_name = "NAME", requires = "column")]
    pub position_column: Option<String>,
    /// The whole text of each row's sentence or document. It supplies the words that have no row
    #[arg(long, value_name = "NAME", requires = "column", conflicts_with = "rows")]
    pub text_column: Option<String>,
    /// What each row holds [default: words if there are positions, or if every cell is one word]
    #[arg(long, requires = "column", conflicts_with = "position_column", value_parser = choice::<Holding>())]
    pub rows: Option<Holding>,
}

#[derive(Args)]
#[command(next_help_heading = "Output")]
pub struct OutputFlags {
    /// Write this file, and not standard output
    #[arg(long, value_name = "FILE")]
    pub out: Option<PathBuf>,
    /// [default: by --out's extension, else as the table that was read, else tsv]
    #[arg(long, value_parser = choice::<TableFormat>())]
    pub format: Option<TableFormat>,
    /// Write a CSV for spreadsheets, in which no cell is a formula
    #[arg(long, conflicts_with = "format")]
    pub spreadsheet: bool,
    /// Repeat each of the table's rows for each of its words, and not once with their sum
    #[arg(long, requires = "column")]
    pub by_word: bool,
    /// For a model of trees, add each word's actions, open phrases, and entropy over the search's hypotheses
    #[arg(long)]
    pub parser_measures: bool,
    /// Put this before the names of the added columns, such as gpt2_
    #[arg(long, value_name = "TEXT", default_value = "")]
    pub prefix: String,
}

#[derive(Args)]
pub struct ParseFlags {
    /// The run folder of a model that generates trees, or of one with TreeReg
    pub model: String,
    /// One sentence a line [default: standard input]
    pub file: Option<PathBuf>,
    /// Print each sentence's K likeliest trees, with their probabilities
    #[arg(long, short = 'k', value_name = "K")]
    pub best: Option<NonZeroUsize>,
    /// The words are split as the treebank's already: only split at spaces
    #[arg(long)]
    pub pre_split: bool,
    /// Split words as this run of `train parser` has learnt to, which needs no spaces
    #[arg(long, value_name = "PARSER", conflicts_with = "pre_split")]
    pub splitter: Option<PathBuf>,
    /// The file's encoding, unless it has a byte-order mark
    #[arg(long, value_name = "NAME", default_value_t)]
    pub encoding: Encoding,
    #[command(flatten)]
    pub search: SearchFlags,
    #[command(flatten)]
    pub hardware: HardwareFlags,
}
