//! Gains on reading times. Models stand together where their regressions had the same words and baseline.

use std::path::Path;

use anyhow::Result;
use espalier_formats::run::{ReadingTimes, Stored};

use crate::{
    groups::group_by,
    leaderboards::Entry,
    runs::{Remarks, results},
    sentences,
    tables::{Cell, Column, Table},
};

pub fn read_all(model_folder: &Path, model_hash: &str, remarks: &mut Remarks) -> Result<Vec<Stored<ReadingTimes>>> {
    let mut all = results::<ReadingTimes>(model_folder, model_hash, remarks)?;
    all.retain(|stored| remarks.unless_damaged(sentences::gains(&stored.folder)).is_some());
    Ok(all)
}

pub fn tables(entries: &[Entry]) -> Vec<Table> {
    let all = entries.iter().flat_map(|entry| entry.reading_times.iter().map(move |seed| (&entry.label, *seed)));
    let table = |alike: Vec<(&String, (u64, &Stored<ReadingTimes>))>| {
        let title = format!("Reading times: {}", alike[0].1.1.result.described());
        let row = |own: Vec<(&String, _)>| {
            let seeds: Vec<(_, &Stored<_>)> = own.iter().map(|(_, seed)| *seed).collect();
            let notes = Vec::from_iter(seeds[0].1.basis.scoring.estimate_note());
            Some((Cell::text(own[0].0).noting(notes.concat()), sentences::of_reading_times(&seeds)?))
        };
        let rows = group_by(alike, |(label, (_, stored))| (*label, &stored.basis.scoring)).into_iter().filter_map(row);
        let (labels, tallies): (Vec<_>, Vec<_>) = rows.unzip();
        let columns = vec![
            Column::new("Seeds", "", tallies.iter().map(|tally| Cell::text(tally.seeds.len()))),
            Column::new("Gain", "nats a word", tallies.iter().map(|tally| Cell::interval_to(tally.interval(), 4))),
        ];
        Table { title, labels: Column::new("Model", "", labels), columns }
    };
    group_by(all, |(_, (_, stored))| &stored.basis.data_hash).into_iter().map(table).collect()
}
