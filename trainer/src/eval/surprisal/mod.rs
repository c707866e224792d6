//! The command `surprisal`.

mod output;
mod texts;

use std::{collections::HashMap, path::PathBuf};

use anyhow::{Context, Result, ensure};
use clap::Args;
use espalier_corpus::{encoding::Encoding, run::Extent, switch::Switch, treebank::text};

use super::{
    delimited::Delimited,
    model::LazyModel,
    reader::{self, Reader, Text, Unscored},
    scoring,
};
use crate::{
    models::{ScoredWord, files::ModelFiles},
    search::SearchArguments,
    team,
    torch::HardwareArguments,
};
use output::{OutputArguments, Rows};
use texts::{Span, TableArguments, Texts};

/// Word-level vocabularies of small treebanks miss about a tenth.
const MANY_UNKNOWN: f64 = 0.05;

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
    let input = scoring::read_text(arguments.file.as_deref(), arguments.encoding)?;
    let (texts, table) = match &arguments.table.column {
        Some(column) => {
            let table = Delimited::parse(&input, arguments.quoted)?;
            (Texts::of_table(&table, column, &arguments.table, in_documents)?, Some(table))
        }
        None => {
            ensure!(
                !["csv", "tsv"].contains(&input.extension.as_str()),
                "{} is a table. Name its column of text with --column.",
                input.name
            );
            (Texts::of_lines(&input.lines, in_documents), None)
        }
    };
    let output = arguments.output.plan(table.as_ref(), arguments.file.as_deref(), scoring.precision)?;
    if !arguments.pre_split {
        reader::ensure_spaces(texts.texts.iter().flatten()).context(input.name.clone())?;
    }

    let mut places = HashMap::<Text, usize>::new();
    let mut distinct = Vec::new();
    for text in texts.texts.iter().filter(|text| !text.is_empty()) {
        places.entry(text).or_insert_with(|| {
            distinct.push(&text[..]);
            distinct.len() - 1
        });
    }
    let model = LazyModel::new(&files, &arguments.hardware, None);
    let with_place = |error: anyhow::Error| {
        let has_it = |span: &Span, &Unscored(index): &Unscored| texts.texts[span.text] == distinct[index];
        let row = error.downcast_ref().and_then(|unscored| texts.spans.iter().position(|span| has_it(span, unscored)));
        match (row, &table) {
            (Some(row), Some(table)) => error.context(table.place(row)),
            (Some(row), None) => error.context(format!("{}:{}", input.name, row + 1)),
            (None, _) => error,
        }
    };
    let reader = Reader::new(&files, arguments.pre_split)?;
    let scored = reader.score(&model, &scoring, arguments.corrected, &distinct).map_err(with_place)?;
    let unknown = reader::unknown_share(&scored);
    if unknown > MANY_UNKNOWN {
        team::say(format!(
            "warning: {:.1}% of the words are unknown to the model. Their surprisals are not those words' own, so leave out \
             the rows where `unknown` is true.",
            100.0 * unknown
        ));
    }

    let by_text: Vec<&[ScoredWord]> =
        texts.texts.iter().map(|text| places.get(&text[..]).map_or(&[][..], |&place| &scored[place])).collect();
    let by_row = texts.spans.iter().map(|span| &by_text[span.text][span.words.clone()]);
    let rows = match &table {
        Some(table) => Rows::of_table(
            table,
            table.column(arguments.table.column.as_deref().unwrap_or_default())?,
            by_row,
            arguments.output.by_word,
        ),
        None => Rows::of_lines(input.lines.iter().map(|line| text::words(line)).zip(by_row)),
    };
    if team::is_leader() { output.write(&rows) } else { Ok(()) }
}
