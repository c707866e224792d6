//! The task `runs`: a line for each, with what tells it from the others.

use std::{
    cmp::Reverse,
    io::{self, Write},
    path::Path,
};

use anyhow::Result;
use espalier_cli::console;
use espalier_formats::run::Headline;
use espalier_report::{Inventory, Listed, State};
use log::{info, warn};

use crate::text_table::table;

const LEADING_COLUMNS: [&str; 4] = ["name", "begun (UTC)", "state", "settings that differ"];
const MOST_MEASURES: usize = 5;
const QUALIFIED: &str = "*";

fn main_scores(listed: &Listed) -> impl Iterator<Item = &Headline> {
    Headline::best(&listed.scores).filter(|score| score.is_main)
}

fn row(
    listed @ Listed { folder, name, run, state, .. }: &Listed,
    measures: &[&str],
    inventory: &Inventory,
) -> Vec<String> {
    let date = run.as_ref().and_then(|run| run.date.as_deref()?.get(..16)).unwrap_or_default().replace('T', " ");
    let state =
        if let State::Stopped(Some(step)) = state { format!("{state} after step {step}") } else { state.to_string() };
    let score = |measure: &&str| {
        let score = main_scores(listed).find(|score| score.measure == *measure)?;
        Some(score.rounded() + if score.scoring.remarks().is_empty() { " " } else { QUALIFIED })
    };
    let facts = run.iter().flat_map(|run| inventory.telling_facts(run)).map(|(name, value)| format!("{name}={value}"));
    let mut cells = vec![name.clone().unwrap_or_default(), date, state, Vec::from_iter(facts).join(" ")];
    cells.extend(measures.iter().map(|measure| score(measure).unwrap_or_default()));
    cells.push(folder.display().to_string());
    cells.into_iter().map(|cell| cell.replace(char::is_control, " ")).collect()
}

fn inventory(outputs: &Path) -> Result<Inventory> {
    let inventory = Inventory::read(outputs)?;
    inventory.faults.iter().for_each(|fault| warn!("{fault}"));
    if inventory.models.is_empty() {
        info!("{} has no run yet. `make demo` trains two.", outputs.display());
    }
    Ok(inventory)
}

pub fn print_as_parquet(outputs: &Path) -> Result<()> {
    Ok(io::stdout().write_all(&espalier_report::runs_table(&inventory(outputs)?)?)?)
}

pub fn list(outputs: &Path) -> Result<()> {
    let inventory = inventory(outputs)?;
    if inventory.models.is_empty() {
        return Ok(());
    }
    let (scores, mut measures) = (Vec::from_iter(inventory.models.iter().flat_map(main_scores)), Vec::new());
    scores.iter().for_each(|score| measures.extend(Some(&*score.measure).filter(|own| !measures.contains(own))));
    measures.sort_by_key(|measure| Reverse(scores.iter().filter(|score| score.measure == *measure).count()));
    let left_out = measures.split_off(measures.len().min(MOST_MEASURES));
    let header = LEADING_COLUMNS.iter().chain(&measures).chain(&["folder"]);
    let mut rows = vec![Vec::from_iter(header.map(|heading| heading.replace(char::is_control, " ")))];
    rows.extend(inventory.models.iter().map(|listed| row(listed, &measures, &inventory)));
    console::print(
        table(&rows, |column| (0..measures.len()).any(|at| column == LEADING_COLUMNS.len() + at)).trim_end(),
    )?;
    if !left_out.is_empty() {
        info!("`make export` also has: {}.", left_out.join("; "));
    }
    if scores.iter().any(|score| !score.scoring.remarks().is_empty()) {
        info!("{QUALIFIED} marks a score of a sample, a search or the like, which `make export` spells out.");
    }
    Ok(())
}
