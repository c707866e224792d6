//! The command `surprisal`.

mod layout;
mod lines;
mod output;
mod portions;
mod texts;
mod whole_text;

use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use espalier_corpus::{encoding::Encoding, language::Spacing, run::Extent, switch::Switch, treebank::text};

use super::{delimited::Delimited, model::LazyModel, reader::Reader, scoring};
use crate::{models::files::ModelFiles, search::SearchArguments, torch::HardwareArguments};
use layout::TableArguments;
use lines::Lines;
use output::{OutputArguments, Rows};
use portions::PortionScorer;
use texts::Texts;

#[derive(Args)]
pub struct Arguments {
    /// A run folder, a Hugging Face GPT-2 folder, or a hub name
    model: String,
    /// One sentence a line, or with --column a CSV or TSV [default: standard input]
    file: Option<PathBuf>,
    /// Apply the word-boundary correction
    #[arg(long)]
    corrected: bool,
    /// The words are split as the treebank's already: only split at spaces
    #[arg(long)]
    pre_split: bool,
    /// Whether the context carries on from one sentence to the next. An empty line starts a new document
    #[arg(long, default_value = "sentence")]
    context: Extent,
    /// The file's encoding, unless it has a byte-order mark
    #[arg(long, value_name = "NAME", default_value_t)]
    encoding: Encoding,
    /// Whether the table's cells may be in quotation marks [default: in a CSV, and in a TSV whose header is]
    #[arg(long, switch(), requires = "column", help_heading = "Tables")]
    quoted: Option<bool>,
    #[command(flatten)]
    table: TableArguments,
    #[command(flatten)]
    output: OutputArguments,
    #[command(flatten)]
    search: SearchArguments,
    #[command(flatten)]
    pub hardware: HardwareArguments,
}

pub fn run(arguments: &Arguments) -> Result<()> {
    let (name, files) = (&arguments.model, ModelFiles::open(&arguments.model)?);
    let (scoring, in_documents) = (
        scoring::of_model(name, &files, &arguments.search, &arguments.hardware, true)?,
        arguments.context == Extent::Document,
    );
    let is_of_words = files.architecture.grammar().is_none();
    ensure!(
        !arguments.corrected || is_of_words && files.tokenizer.is_byte_level(),
        "the correction is defined for byte-level Transformers of words alone, and {name} is none. Leave out --corrected."
    );
    ensure!(
        !in_documents || is_of_words,
        "{name} reads each sentence alone, with its tree. Leave out --context document."
    );
    scoring::ensure_all_can_read(arguments.file.as_deref())?;
    let (model, reader) =
        (LazyModel::new(&files, &arguments.hardware, None), Reader::new(&files, arguments.pre_split)?);
    let scorer = PortionScorer::new(&model, &reader, &scoring, arguments.corrected);
    match &arguments.table.column {
        Some(column) => score_table(arguments, column, scorer),
        None => score_lines(arguments, scorer),
    }
}

/// Only one portion is in memory at a time.
fn score_lines(arguments: &Arguments, mut scorer: PortionScorer) -> Result<()> {
    let (file, in_documents) = (arguments.file.as_deref(), arguments.context == Extent::Document);
    if let Some(table) = file.filter(|file| ["csv", "tsv"].contains(&text::extension(file).as_str())) {
        bail!("{} is a table. Name its column of text with --column.", table.display());
    }
    let mut lines = Lines::read(file, arguments.encoding, in_documents)?;
    let mut output = arguments.output.plan(None, file, scorer.scoring.precision)?.begin()?;
    scorer.begin(lines.spacing, lines.texts).context(lines.name.clone())?;
    while let Some((first, portion)) = lines.next_portion()? {
        let texts = Texts::of_lines(&portion, in_documents);
        let scored = scorer.score(&texts, |line| format!("{}:{}", lines.name, first + line))?;
        output.add(&Rows::of_lines(first, portion.iter().map(|line| text::words(line)).zip(texts.by_span(&scored))))?;
    }
    scorer.warn();
    output.finish()
}

/// The rows of a text may lie anywhere, so the table is held whole.
fn score_table(arguments: &Arguments, column: &str, mut scorer: PortionScorer) -> Result<()> {
    const ROWS_AT_A_TIME: usize = 10_000;
    let file = arguments.file.as_deref();
    let table = Delimited::parse(&text::read(file, arguments.encoding)?, arguments.quoted)?;
    let texts = Texts::of_table(&table, column, &arguments.table, arguments.context == Extent::Document)?;
    let mut output = arguments.output.plan(Some(&table), file, scorer.scoring.precision)?.begin()?;
    let filled = texts.texts.iter().filter(|text| !text.is_empty()).count();
    scorer.begin(Spacing::of(texts.texts.iter().flatten()), filled).context(table.name.clone())?;
    let scored = scorer.score(&texts, |row| table.place(row))?;
    let (column, mut by_row) = (table.column(column)?, texts.by_span(&scored));
    for rows in table.rows.chunks(ROWS_AT_A_TIME) {
        output.add(&Rows::of_table(rows, column, &mut by_row, arguments.output.by_word))?;
    }
    scorer.warn();
    output.finish()
}
