//! From run folders to tables, figures and verdicts.
//!
//! [`write()`] reads every run and writes one HTML file with its figures inline, and each table and figure beside it.

mod attention;
mod bootstrap;
mod conversions;
mod exports;
mod figures;
mod groups;
mod heads;
mod items;
mod leaderboards;
mod papers;
mod parsers;
mod perplexities;
mod pretrained;
mod runs;
mod scores;
mod section;
mod tables;

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use askama::Template;
use espalier_formats::run::{ModelKind, Run};
use espalier_io::files;
use log::{info, warn};

use leaderboards::{Entry, Leaderboard};
use pretrained::PretrainedFolder;
use section::Section;

#[derive(Template)]
#[template(path = "report.html")]
struct Page {
    exports: exports::Exports,
    papers: Vec<papers::Paper>,
    sections: Vec<Section>,
    leaderboards: Vec<Leaderboard>,
    head_maps: Vec<heads::HeadMaps>,
    pretrained: Vec<PretrainedFolder>,
    parsers: Vec<tables::Table>,
    notes: Vec<String>,
    runs: usize,
}

impl Page {
    fn has_pretrained_perplexity(&self) -> bool {
        self.pretrained.iter().any(|model| !model.perplexities.is_empty())
    }
}

pub fn write(outputs: &Path) -> Result<PathBuf> {
    let holds_runs =
        Run::is_in(outputs) || files::list(outputs).unwrap_or_default().iter().any(|entry| Run::is_in(entry));
    ensure!(
        !holds_runs || outputs.join("runs").is_dir(),
        "the report reads the run folders in OUTPUTS/runs, and {} has no runs/. Give the folder above runs/.",
        outputs.display()
    );
    let (runs, mut notes) = runs::read_all(&outputs.join("runs"))?;
    let pretrained = pretrained::read_all(&outputs.join("models"), &mut notes)?;
    notes.iter().for_each(|note| warn!("{note}"));
    if runs.is_empty() && pretrained.is_empty() {
        info!(
            "There is no run to report yet. Type `make demo`, or `make preprocess CORPUS=FOLDER` and `make train-tpt`."
        );
    }
    let (parsers, runs): (Vec<_>, Vec<_>) =
        runs.into_iter().partition(|folder| folder.run.settings.model == ModelKind::Parser);
    let tables = groups::by_words(&runs);
    let sections: Vec<Section> = tables.iter().map(|experiments| Section::new(experiments)).collect();
    let (mut entries, mut probes) = (Vec::new(), Vec::new());
    for (section, experiments) in sections.iter().zip(&tables) {
        entries.extend(experiments.iter().map(|experiment| Entry {
            label: format!("{}: {}", section.title, experiment.label),
            verdicts: experiment.runs.iter().flat_map(|folder| &folder.verdicts).collect(),
        }));
        for (label, folder) in
            experiments.iter().flat_map(|experiment| experiment.runs.iter().map(move |run| (&experiment.label, run)))
        {
            let label = format!("{}: {label} (seed {})", section.title, folder.run.settings.seed);
            probes.extend(folder.probes.iter().map(|probe| (label.clone(), probe)));
        }
    }
    entries.extend(pretrained.iter().map(|model| Entry {
        label: format!("{}, pretrained", model.name),
        verdicts: model.verdicts.iter().collect(),
    }));
    let leaderboards = leaderboards::leaderboards(&entries);
    let of_pretrained = pretrained
        .iter()
        .flat_map(|model| model.probes.iter().map(|probe| (format!("{}, pretrained", model.name), probe)));
    let head_maps = heads::maps(of_pretrained.chain(probes));
    let papers = if runs.is_empty() { Vec::new() } else { papers::both(&tables)? };
    let page = Page {
        exports: Default::default(),
        papers,
        sections,
        leaderboards,
        head_maps,
        pretrained,
        notes,
        parsers: parsers::tables(&outputs.join("runs"), &parsers),
        runs: runs.len() + parsers.len(),
    };
    let (html, folder) = (page.render()?, outputs.join("report"));
    page.exports.write(&folder)?;
    let path = folder.join("index.html");
    files::write(&path, html)?;
    Ok(path)
}
