//! From run folders to tables, figures and verdicts.
//!
//! [`write()`] reads every run and writes one HTML file with its figures inline, and each table and figure beside it.
//! [`export`] writes tidy tables of them, and an [`Inventory`] lists them.

mod attention;
mod conversions;
mod exports;
mod figures;
mod groups;
mod heads;
mod inventory;
mod items;
mod leaderboards;
mod opening;
mod papers;
mod parsers;
mod perplexities;
mod pretrained;
mod reading_times;
mod regions;
mod runs;
mod scores;
mod section;
mod sentences;
mod sweeps;
mod tables;
mod tally;
mod tidy;
mod tuning;
mod verdict;

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use askama::Template;
use espalier_formats::run::{MODELS_FOLDER, ModelKind, RUNS_FOLDER, Run, Versions};
use espalier_io::files;
use log::{info, warn};

pub use inventory::{Inventory, Listed, State};
use leaderboards::{Entry, Leaderboard};
use opening::{Opening, scores_file};
use pretrained::PretrainedFolder;
use section::Section;
pub use tidy::{ExportFormat, export, runs_table};
pub use tuning::{Candidate, choose};

/// The most models whose attention, or whose surprisals on a suite, are drawn unless all are asked for.
const MOST_DRAWN: usize = 4;

#[derive(Default, Template)]
#[template(path = "report.html")]
struct Page {
    exports: exports::Exports,
    opening: Option<Opening>,
    sweeps: Vec<sweeps::Sweep>,
    papers: Vec<papers::Paper>,
    sections: Vec<Section>,
    leaderboards: Vec<Leaderboard>,
    head_maps: Vec<heads::HeadMaps>,
    pretrained: Vec<PretrainedFolder>,
    reading_times: Vec<tables::Table>,
    parsers: Vec<tables::Table>,
    notes: Vec<String>,
    runs: usize,
}

impl Page {
    fn has_pretrained_perplexity(&self) -> bool {
        self.pretrained.iter().any(|model| !model.perplexities.is_empty())
    }

    fn has_own_suites(&self) -> bool {
        self.leaderboards.iter().any(|leaderboard| leaderboard.is_own_suite)
    }

    /// Details are open where no finding comes before them.
    fn fold(&self) -> &'static str {
        if self.opening.is_none() { " open" } else { "" }
    }

    fn write(&self, models: &[opening::models::Model], folder: &Path) -> Result<PathBuf> {
        let (html, path) = (self.render()?, folder.join("index.html"));
        self.exports.write(folder)?;
        scores_file::write(models, folder)?;
        files::write(&path, html)?;
        Ok(path)
    }
}

/// Writes the opening of the report that these scores came from, into `OUTPUTS/redrawn`.
pub fn redraw(scores: &Path, outputs: &Path) -> Result<PathBuf> {
    let models = scores_file::read(scores)?;
    Page { opening: Opening::new(&models), ..Page::default() }.write(&models, &outputs.join("redrawn"))
}

fn ensure_above_the_runs(outputs: &Path) -> Result<()> {
    let holds_runs =
        Run::is_in(outputs) || files::list(outputs).unwrap_or_default().iter().any(|entry| Run::is_in(entry));
    ensure!(
        !holds_runs || outputs.join(RUNS_FOLDER).is_dir(),
        "this reads the run folders in OUTPUTS/runs, and {} has no runs/. Give the folder above runs/.",
        outputs.display()
    );
    Ok(())
}

pub fn write(outputs: &Path, with_all_figures: bool) -> Result<PathBuf> {
    ensure_above_the_runs(outputs)?;
    let versions = Versions::in_outputs(outputs);
    let (runs, mut notes) = runs::read_all(&outputs.join(RUNS_FOLDER), &versions)?;
    let pretrained = pretrained::read_all(&outputs.join(MODELS_FOLDER), &versions, &mut notes)?;
    notes.iter().for_each(|note| warn!("{note}"));
    if runs.is_empty() && pretrained.is_empty() {
        info!(
            "There is no run to report yet. Type `make demo`, or `make preprocess CORPUS=FOLDER` and `make train-tpt`."
        );
    }
    let (parsers, runs): (Vec<_>, Vec<_>) =
        runs.into_iter().partition(|folder| folder.run.settings.model == ModelKind::Parser);
    let tables = groups::by_words(&runs);
    let most_drawn = if with_all_figures { usize::MAX } else { MOST_DRAWN };
    let sections: Vec<Section> = tables.iter().map(|experiments| Section::new(experiments, most_drawn)).collect();
    let (mut entries, mut probes) = (Vec::new(), Vec::new());
    for (section, experiments) in sections.iter().zip(&tables) {
        entries.extend(experiments.iter().map(|experiment| Entry {
            label: format!("{}: {}", section.title, experiment.label),
            verdicts: experiment.runs.iter().flat_map(|folder| &folder.verdicts).collect(),
            reading_times: experiment.seeds(|folder| &folder.reading_times),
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
        reading_times: model.reading_times.iter().map(|stored| (0, stored)).collect(),
    }));
    let leaderboards = leaderboards::leaderboards(&entries, most_drawn);
    let reading_times = reading_times::tables(&entries);
    let of_pretrained = pretrained
        .iter()
        .flat_map(|model| model.probes.iter().map(|probe| (format!("{}, pretrained", model.name), probe)));
    let head_maps = heads::maps(of_pretrained.chain(probes));
    let papers = if runs.is_empty() { Vec::new() } else { papers::both(&tables) };
    let experiments = Vec::from_iter(tables.iter().flatten());
    let mut models = opening::models::all(&experiments, &tuning::Tuning::read(outputs)?);
    let sweeps = sweeps::all(&experiments, &models);
    models.retain(|model| !model.scores.is_empty());
    let page = Page {
        exports: exports::Exports::new(with_all_figures),
        opening: Opening::new(&models),
        reading_times,
        sweeps,
        papers,
        sections,
        leaderboards,
        head_maps,
        pretrained,
        notes,
        parsers: parsers::tables(&outputs.join(RUNS_FOLDER), &parsers),
        runs: runs.len() + parsers.len(),
    };
    page.write(&models, &outputs.join("report"))
}
