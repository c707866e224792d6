//! The report: one HTML file, with its figures inline.

mod attention;
mod boards;
mod bootstrap;
mod conversions;
mod figures;
mod groups;
mod perplexities;
mod pretrained;
mod runs;
mod scores;
mod section;
mod verdicts;

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use askama::Template;
use espalier_corpus::{files, run::Run};

use boards::{Board, Contestant};
use pretrained::PretrainedFolder;
use section::Section;

#[derive(Template)]
#[template(path = "report.html")]
struct Page {
    sections: Vec<Section>,
    boards: Vec<Board>,
    pretrained: Vec<PretrainedFolder>,
    notes: Vec<String>,
    runs: usize,
}

impl Page {
    fn has_pretrained_perplexity(&self) -> bool {
        self.pretrained.iter().any(|model| !model.perplexities.is_empty())
    }
}

pub fn run(outputs: &Path) -> Result<PathBuf> {
    let holds_runs =
        Run::is_in(outputs) || files::list(outputs).unwrap_or_default().iter().any(|entry| Run::is_in(entry));
    ensure!(
        !holds_runs || outputs.join("runs").is_dir(),
        "the report reads the run folders in OUTPUTS/runs, and {} has no runs/. Give the folder above runs/.",
        outputs.display()
    );
    let (runs, mut notes) = runs::read_all(&outputs.join("runs"))?;
    let pretrained = pretrained::read_all(&outputs.join("models"), &mut notes)?;
    notes.iter().for_each(|note| eprintln!("warning: {note}"));
    if runs.is_empty() && pretrained.is_empty() {
        eprintln!(
            "There is no run to report yet. Type `make demo`, or `make preprocess CORPUS=FOLDER` and `make train-tpt`."
        );
    }
    let tables = groups::by_words(&runs);
    let sections: Vec<Section> = tables.iter().map(|experiments| Section::new(experiments)).collect::<Result<_>>()?;
    let mut contestants = Vec::new();
    for (section, experiments) in sections.iter().zip(&tables) {
        contestants.extend(experiments.iter().map(|experiment| Contestant {
            label: format!("{}{}: {}", section.title, section.mark(), experiment.label),
            verdicts: experiment.runs.iter().flat_map(|folder| &folder.verdicts).collect(),
        }));
    }
    contestants.extend(pretrained.iter().map(|model| Contestant {
        label: format!("{}, pretrained", model.name),
        verdicts: model.verdicts.iter().collect(),
    }));
    let boards = boards::boards(&contestants);
    let path = outputs.join("report").join("index.html");
    files::write(&path, Page { sections, boards, pretrained, notes, runs: runs.len() }.render()?)?;
    Ok(path)
}
