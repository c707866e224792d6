//! The table of parsers, which are no language models and so have no place in the others.

use std::path::Path;

use espalier_formats::{
    dataset::Split,
    run::{NamedScores, ParserScores},
};

use crate::{
    groups::{facts, group_by},
    runs::RunFolder,
    scores::Spread,
    tables::{Cell, Column, Table},
};

/// The treebank and the encoder, and then whatever sets it apart from the others that have both.
fn label(folder: &RunFolder, all: &[RunFolder]) -> String {
    let title = |folder: &RunFolder| {
        let dataset = &folder.run.dataset;
        format!(
            "{}{}, {}, {}",
            dataset.corpus,
            crate::section::mark(dataset.synthetic),
            dataset.structure,
            dataset.tokenizer
        )
    };
    let peers = || all.iter().filter(|other| title(other) == title(folder));
    let own = facts(folder).into_iter().filter(|fact| peers().any(|other| !facts(other).contains(fact)));
    own.fold(title(folder), |label, (name, value)| format!("{label}, {name} {value}"))
}

/// One for the treebank's words and one for raw text. Each has a row for each split, and averages over seeds.
pub fn tables(runs_folder: &Path, parsers: &[RunFolder]) -> Vec<Table> {
    let experiments = group_by(parsers, |folder| folder.run.settings.experiment_hash(&folder.run.dataset.hash).ok());
    let table = |title: &str, named: fn(ParserScores) -> Option<NamedScores>| {
        let mut rows = Vec::new();
        for (seeds, split) in experiments.iter().flat_map(|seeds| [Split::Dev, Split::Test].map(|split| (seeds, split)))
        {
            let of_seed =
                |folder: &&RunFolder| named(ParserScores::of_run(&runs_folder.join(&folder.name), &folder.run, split)?);
            let scores = Vec::from_iter(seeds.iter().filter_map(of_seed));
            rows.extend((!scores.is_empty()).then(|| (format!("{}: {split}", label(seeds[0], parsers)), scores)));
        }
        let mut columns = vec![Column::new("Seeds", "", rows.iter().map(|(_, seeds)| Cell::text(seeds.len())))];
        for (at, (name, _)) in rows.first()?.1[0].iter().enumerate() {
            let cell = |seeds: &[NamedScores]| {
                Cell::score(Spread::of(&Vec::from_iter(seeds.iter().filter_map(|one| one[at].1))))
            };
            columns.push(Column::new(
                name[..1].to_uppercase() + &name[1..],
                "",
                rows.iter().map(|(_, seeds)| cell(seeds)),
            ));
        }
        columns.retain(|column| !column.cells.iter().all(Cell::is_missing));
        let labels = Column::new("Parser and split", "", rows.iter().map(|(label, _)| Cell::text(label)));
        Some(Table { title: format!("Parsers, {title}"), labels, columns })
    };
    let with_words = table("with the treebank's words", |scores| Some(scores.with_treebank_words.named()));
    with_words.into_iter().chain(table("from raw text", |scores| Some(scores.from_raw_text?.named()))).collect()
}
