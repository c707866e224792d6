//! The command `surprisal`.

mod columns;
mod in_memory;
mod layout;
mod lines;
mod output;
mod portions;
mod texts;

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use espalier_cli::trainer::{ReadingFlags, SearchFlags, SurprisalFlags};
use espalier_formats::{
    items::delimited::Delimited,
    run::{Extent, Scoring},
};
use espalier_syntax::treebank::text;
use espalier_trainer::{
    measures::{Model, reader::Reader},
    models::files::ModelFiles,
    torch::HardwareRequest,
};

use columns::Rows;
pub use in_memory::{frame, frame_of_sums};
use lines::Lines;
pub use portions::PortionScorer;
pub use texts::{Span, Texts};

pub fn ensure_input_for_all(file: Option<&Path>, request: &HardwareRequest) -> Result<()> {
    let is_file = file.is_some_and(|file| file != "-");
    ensure!(is_file || request.group.size() == 1, "several processes cannot share standard input. Give a FILE.");
    Ok(())
}

/// How a model scores a user's text, which comes from `file` or standard input.
pub fn scoring(
    name: &str,
    files: &ModelFiles,
    search: &SearchFlags,
    file: Option<&Path>,
    request: &HardwareRequest,
) -> Result<Scoring> {
    ensure_input_for_all(file, request)?;
    Ok(Scoring {
        precision: request.precision_of_scores(),
        ..search.scoring(name, files.architecture.kind(), files.usual_stop())?
    })
}

pub fn refuse_proposals(search: &SearchFlags) -> Result<()> {
    ensure!(
        search.proposals().is_none(),
        "a parser has seen the later words, so its proposals would hide a word's surprisal. Give --particles 1000 in their place."
    );
    Ok(())
}

pub fn reader<'a>(name: &str, files: &'a ModelFiles, flags: &ReadingFlags) -> Result<Reader<'a>> {
    let is_of_words = files.architecture.grammar().is_none();
    ensure!(
        !flags.corrected || is_of_words && files.tokenizer.marks_spaces(),
        "the correction is defined for Transformers of words alone whose tokens mark spaces, as byte-level ones and SentencePiece's do, and {name} is none. Leave out --corrected."
    );
    ensure!(
        flags.context == Extent::Sentence || is_of_words,
        "{name} reads each sentence alone, with its tree. Leave out --context document."
    );
    Reader::new(files, flags.pre_split)?.with_splitter_of(flags.splitter.as_deref())
}

/// Checks the flags against the model first.
fn with_scorer<T>(flags: &SurprisalFlags, model: &Model, work: impl FnOnce(PortionScorer) -> Result<T>) -> Result<T> {
    let name = &flags.revision.of(&flags.model);
    let scoring = scoring(name, model.files, &flags.search, flags.file.as_deref(), &model.request)?;
    refuse_proposals(&flags.search)?;
    ensure!(
        !flags.output.parser_measures || scoring.search.is_some(),
        "--parser-measures come from a search over trees, and {name} is scored with none. Leave it out."
    );
    work(PortionScorer::new(model, &reader(name, model.files, &flags.reading)?, &scoring, flags.reading.corrected))
}

fn is_of_a_table(flags: &SurprisalFlags) -> bool {
    flags.table.column.is_some() || !flags.regions.is_empty()
}

pub fn run(flags: &SurprisalFlags, request: HardwareRequest) -> Result<()> {
    let files = ModelFiles::open(&flags.revision.of(&flags.model))?;
    let score = if is_of_a_table(flags) { score_table } else { score_lines };
    with_scorer(flags, &Model::new(&files, request), |scorer| score(flags, scorer))
}

/// Only one portion is in memory at a time.
fn score_lines(flags: &SurprisalFlags, mut scorer: PortionScorer) -> Result<()> {
    let (file, in_documents) = (flags.file.as_deref(), flags.reading.context == Extent::Document);
    if let Some(table) = file.filter(|file| ["csv", "tsv"].contains(&text::extension(file).as_str())) {
        bail!(
            "{} is a table. Name its column of text with --column, or those of its regions with --regions.",
            table.display()
        );
    }
    let mut lines = Lines::read(file, flags.reading.encoding, in_documents)?;
    let mut output = output::plan(&flags.output, None, file, scorer.scoring.precision)?.begin(scorer.rank())?;
    scorer.begin(lines.spacing, lines.texts).context(lines.name.clone())?;
    while let Some((first, portion)) = lines.next_portion()? {
        let texts = Texts::of_lines(&portion, in_documents);
        let scored = scorer.score(&texts, |line| format!("{}:{}", lines.name, first + line))?;
        output.add(&Rows::of_lines(first, portion.iter().map(|line| text::words(line)).zip(texts.by_span(&scored))))?;
    }
    scorer.warn();
    output.finish()
}

/// The table's texts, its column of text, and the table with a row for each of their spans.
fn arranged(flags: &SurprisalFlags, table: Delimited) -> Result<(Texts, usize, Delimited)> {
    let in_documents = flags.reading.context == Extent::Document;
    if let Some(column) = &flags.table.column {
        return Ok((Texts::of_table(&table, column, &flags.table, in_documents)?, table.column(column)?, table));
    }
    ensure!(!in_documents, "with --regions each row is a sentence of its own. Leave out --context document.");
    let table = table.by_region(&flags.regions)?;
    Ok((Texts::of_regions(&table, flags.regions.len()), table.header.len() - 1, table))
}

/// The rows of a text may lie anywhere, so the table is held whole.
fn score_table(flags: &SurprisalFlags, mut scorer: PortionScorer) -> Result<()> {
    const ROWS_AT_A_TIME: usize = 10_000;
    let file = flags.file.as_deref();
    let table = Delimited::parse(&text::read(file, flags.reading.encoding)?, flags.table.quoted)?;
    let (texts, column, table) = arranged(flags, table)?;
    let mut output = output::plan(&flags.output, Some(&table), file, scorer.scoring.precision)?.begin(scorer.rank())?;
    let scored = scorer.score_table(&texts, &table)?;
    let mut by_row = texts.by_span(&scored);
    for rows in table.rows.chunks(ROWS_AT_A_TIME) {
        output.add(&Rows::of_table(rows, column, &mut by_row, flags.output.by_word))?;
    }
    scorer.warn();
    output.finish()
}
