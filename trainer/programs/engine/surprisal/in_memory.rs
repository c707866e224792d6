//! Surprisals of the Python package's sentences and frames.

use anyhow::{Result, ensure};
use espalier_cli::trainer::SurprisalFlags;
use espalier_formats::{
    items::delimited::{Delimited, REGION_COLUMNS},
    run::{Extent, Table},
};
use espalier_syntax::treebank::text;
use espalier_trainer::{measures::Model, scorer::ScoredWord};

use super::{
    PortionScorer, Texts,
    columns::{Columns, Rows},
};
use crate::serve::Input;

fn scored_lines(
    flags: &SurprisalFlags,
    scorer: &mut PortionScorer,
    input: &Input,
) -> Result<(Texts, Vec<Vec<ScoredWord>>)> {
    ensure!(!super::is_of_a_table(flags), "sentences have no columns. Give a data frame, or name no column.");
    let texts = Texts::of_lines(&input.lines, flags.reading.context == Extent::Document);
    scorer.score_whole(&texts, &input.name, |line| input.place(line)).map(|scored| (texts, scored))
}

fn of_lines(flags: &SurprisalFlags, mut scorer: PortionScorer, input: &Input) -> Result<Table> {
    let (texts, scored) = scored_lines(flags, &mut scorer, input)?;
    let rows = Rows::of_lines(1, input.lines.iter().map(|line| text::words(line)).zip(texts.by_span(&scored)));
    let columns = Columns::new(&flags.output, None, scorer.scoring.precision)?;
    scorer.warn();
    Ok(columns.added_to(Table::new(""), &rows))
}

/// The first column has the index of each row's own. The package takes the frame's cells by it, with their types.
fn of_table(flags: &SurprisalFlags, mut scorer: PortionScorer, table: Delimited) -> Result<Table> {
    let (texts, column, table) = super::arranged(flags, table)?;
    let columns = Columns::new(&flags.output, Some(&table), scorer.scoring.precision)?;
    let scored = scorer.score_table(&texts, &table)?;
    let rows = Rows::of_table(&table.rows, column, texts.by_span(&scored), flags.output.by_word);
    let mut frame = Table::new("").integers("", rows.sources().map(|row| table.origin(row)));
    if !flags.regions.is_empty() {
        let ([number, region, text], table) = (REGION_COLUMNS, &table);
        let cells = |before: usize| rows.sources().map(move |row| &table.rows[row][column - before]);
        let numbers = cells(2).map(|cell| cell.parse()).collect::<Result<Vec<usize>, _>>()?;
        frame = frame.integers(number, numbers.into_iter()).texts(region, cells(1)).texts(text, cells(0));
    }
    scorer.warn();
    Ok(columns.added_to(frame, &rows))
}

pub fn frame(flags: &SurprisalFlags, model: &Model, input: &mut Input) -> Result<Table> {
    super::with_scorer(flags, model, |scorer| match input.take_table() {
        Some(table) => of_table(flags, scorer, table),
        None => of_lines(flags, scorer, input),
    })
}

/// A row for each line.
pub fn frame_of_sums(flags: &SurprisalFlags, model: &Model, input: &Input) -> Result<Table> {
    super::with_scorer(flags, model, |mut scorer| {
        let (texts, scored) = scored_lines(flags, &mut scorer, input)?;
        let cells = input.lines.iter().map(|line| vec![line.clone()]).collect();
        let table = Delimited::in_memory(input.name.clone(), vec![String::new()], cells);
        let columns = Columns::new(&flags.output, Some(&table), scorer.scoring.precision)?;
        scorer.warn();
        let rows = Rows::of_table(&table.rows, 0, texts.by_span(&scored), false);
        Ok(columns.added_to(input.sentences(1..=input.lines.len()), &rows))
    })
}
