//! The report: one HTML file, with its figures inline.

mod attention;
mod conversions;
mod figures;
mod groups;
mod perplexities;
mod runs;
mod scores;
mod section;

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use askama::Template;
use espalier_corpus::{files, run::Run};

use section::Section;

#[derive(Template)]
#[template(path = "report.html")]
struct Page {
    sections: Vec<Section>,
    notes: Vec<String>,
    runs: usize,
}

pub fn run(outputs: &Path) -> Result<PathBuf> {
    let holds_runs =
        Run::is_in(outputs) || files::list(outputs).unwrap_or_default().iter().any(|entry| Run::is_in(entry));
    ensure!(
        !holds_runs || outputs.join("runs").is_dir(),
        "the report reads the run folders in OUTPUTS/runs, and {} has no runs/. Give the folder above runs/.",
        outputs.display()
    );
    let (runs, notes) = runs::read_all(&outputs.join("runs"))?;
    notes.iter().for_each(|note| eprintln!("warning: {note}"));
    if runs.is_empty() {
        eprintln!(
            "There is no run to report yet. Type `make demo`, or `make preprocess CORPUS=FOLDER` and `make train-tpt`."
        );
    }
    let sections =
        groups::by_words(&runs).iter().map(|experiments| Section::new(experiments)).collect::<Result<_>>()?;
    let path = outputs.join("report").join("index.html");
    files::write(&path, Page { sections, notes, runs: runs.len() }.render()?)?;
    Ok(path)
}
