//! The flags of `reading-times`.

use std::path::PathBuf;

use clap::{ArgGroup, Args};

use super::{HardwareFlags, ReadingFlags, SearchFlags, TableFlags};

#[derive(Args)]
#[command(group(ArgGroup::new("frequency").args(["frequencies", "frequency_column"]).required(true)))]
pub struct ReadingTimesFlags {
    /// A CSV or TSV with a word in each row. Rows of several participants are averaged
    #[arg(id = "file", value_name = "TABLE", requires = "column")]
    pub file: PathBuf,
    /// Run folders, Transformers folders, or hub names
    #[arg(value_name = "MODEL", required = true)]
    pub models: Vec<String>,
    /// The column of times. A cell that is empty or NA has none
    #[arg(long, value_name = "NAME")]
    pub time_column: String,
    /// Predict the logarithm of each word's mean time
    #[arg(long)]
    pub log_times: bool,
    /// A file or a folder of plain text, in which each word is counted
    #[arg(long, value_name = "TEXT")]
    pub frequencies: Option<PathBuf>,
    /// The column of each word's count in a corpus, in place of --frequencies
    #[arg(long, value_name = "NAME")]
    pub frequency_column: Option<String>,
    /// The folder whose report is to show a pretrained model's gain. A run keeps its own
    #[arg(long, default_value = "outputs", value_name = "FOLDER")]
    pub outputs: PathBuf,
    #[command(flatten)]
    pub reading: ReadingFlags,
    #[command(flatten)]
    pub table: TableFlags,
    #[command(flatten)]
    pub search: SearchFlags,
    #[command(flatten)]
    pub hardware: HardwareFlags,
}
