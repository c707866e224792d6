//! The conversions side by side: perplexity by shape and labels, and one sentence in each.

use espalier_formats::{dataset::roughly, run::DatasetUsed};
use espalier_syntax::tree::{Labelling, Shape, Structure, Tree};

use crate::{
    figures::{self, Figure},
    groups::{Experiment, facts, group_by},
    perplexities::Measurement,
    runs::RunFolder,
    tables::{Cell, Column, Table},
};

/// Each has experiments that differ in their conversion alone.
pub fn grids(corpus: &str, experiments: &[Experiment], measurements: &[Measurement]) -> Vec<Table> {
    let converted = experiments.iter().filter(|experiment| experiment.first().run.dataset.structure.is_converted());
    let all_but_the_structure = |folder: &RunFolder| {
        let (settings, words) = (&folder.run.settings, folder.run.words_of_training().map(roughly));
        (facts(folder), settings.model_title(), settings.init.clone(), folder.run.dataset.conversion, words)
    };
    let mut grids = Vec::new();
    for family in group_by(converted, |experiment| all_but_the_structure(experiment.first())) {
        // A way of scoring that was tried on only some conversions stays in the main table.
        let filled =
            |measurement: &Measurement| family.iter().filter(|one| !measurement.perplexity(one).is_missing()).count();
        let most = |split| measurements.iter().filter(|other| other.split == split).map(filled).fold(1, usize::max);
        for measurement in measurements.iter().filter(|measurement| filled(measurement) == most(measurement.split)) {
            let cell = |structure| {
                let found = family.iter().find(|one| one.first().run.dataset.structure == structure);
                let Some(experiment) = found else { return Cell::missing() };
                let (perplexity, errors) = (measurement.perplexity(experiment), measurement.search_errors(experiment));
                if errors.is_missing() {
                    perplexity
                } else {
                    perplexity.noting(format!("{}% search errors", errors.text))
                }
            };
            let column = |labels: Labelling| {
                Column::new(labels.name(), "", Shape::ALL.map(|shape| cell(Structure::Converted(shape, labels))))
            };
            let model = family[0].label.trim_start_matches(&family[0].first().run.dataset.structure.to_string());
            grids.push(Table {
                title: format!(
                    "{corpus}: {}: {}",
                    measurement.heading("perplexity"),
                    model.trim_start_matches([',', ' '])
                ),
                labels: Column::new("Shape", measurement.detail(), Shape::ALL.map(|shape| Cell::text(shape.name()))),
                columns: Labelling::ALL.map(column).into(),
            });
        }
    }
    grids
}

/// Runs on the same words chose the same sentences. The one with the largest tree shows the most.
pub fn one_sentence(experiments: &[Experiment]) -> Vec<Figure> {
    let runs = experiments.iter().flat_map(|experiment| &experiment.runs);
    let mut converted: Vec<_> = runs.filter(|folder| folder.run.dataset.structure.is_converted()).collect();
    converted.sort_by_key(|folder| folder.run.dataset.structure);
    let size = |tree: &Tree| if let Tree::Phrase(tree) = tree { tree.0.len() } else { 0 };
    let chosen = converted
        .iter()
        .find_map(|folder| (0..folder.trees.len()).max_by_key(|&at| size(&folder.trees[at].1)))
        .unwrap_or(0);
    let drawn = converted.into_iter().filter_map(|folder| Some((&folder.run.dataset, folder.trees.get(chosen)?)));
    let conversions = group_by(drawn, |(dataset, _)| (dataset.structure, dataset.conversion));
    let figure = |runs: Vec<_>| {
        let (dataset, (sentence_id, tree)): (&DatasetUsed, &(String, _)) = runs[0];
        Figure::new(dataset.conversion.after(dataset.structure), sentence_id, figures::tree(tree))
    };
    conversions.into_iter().map(figure).collect()
}
