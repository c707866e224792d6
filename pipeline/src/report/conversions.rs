//! The conversions side by side: perplexity by shape and labels, and one sentence in each.

use espalier_corpus::{
    run::DatasetUsed,
    tree::{Labelling, Shape, Structure, Tree},
};

use super::{
    figures::{self, Figure},
    groups::{Experiment, facts, group_by},
    perplexities::Measurement,
    runs::RunFolder,
};

/// Experiments that differ in their conversion alone.
pub struct Grid {
    pub model: String,
    pub heading: String,
    pub detail: String,
    pub labellings: [&'static str; 3],
    pub shapes: [(&'static str, [Cell; 3]); 3],
}

pub struct Cell {
    pub perplexity: String,
    pub search_errors: Option<String>,
}

pub fn grids(experiments: &[Experiment], measurements: &[Measurement]) -> Vec<Grid> {
    let converted = experiments
        .iter()
        .enumerate()
        .filter(|(_, experiment)| experiment.first().run.dataset.structure.is_converted());
    let all_but_the_structure = |folder: &RunFolder| {
        let settings = &folder.run.settings;
        (facts(folder), settings.model_title(), settings.init.clone(), folder.run.dataset.conversion)
    };
    let mut grids = Vec::new();
    for family in group_by(converted, |(_, experiment)| all_but_the_structure(experiment.first())) {
        // A way of scoring that was tried on only some conversions stays in the main table.
        let filled = |measurement: &Measurement| family.iter().filter(|(index, _)| measurement.has(*index)).count();
        let most = |split| measurements.iter().filter(|other| other.split == split).map(filled).fold(1, usize::max);
        for measurement in measurements.iter().filter(|measurement| filled(measurement) == most(measurement.split)) {
            let cell = |structure| {
                let found = family.iter().find(|(index, experiment)| {
                    experiment.first().run.dataset.structure == structure && measurement.has(*index)
                });
                Cell {
                    perplexity: found.map_or("–".to_owned(), |(index, _)| measurement.perplexity(*index)),
                    search_errors: found.and_then(|(index, _)| measurement.search_errors(*index)),
                }
            };
            let example = family[0].1;
            let model = example.label.trim_start_matches(&example.first().run.dataset.structure.to_string());
            grids.push(Grid {
                model: model.trim_start_matches([',', ' ']).to_owned(),
                heading: measurement.heading("perplexity"),
                detail: measurement.detail(),
                labellings: Labelling::ALL.map(Labelling::name),
                shapes: Shape::ALL.map(|shape| {
                    (shape.name(), Labelling::ALL.map(|labels| cell(Structure::Converted(shape, labels))))
                }),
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
        Figure {
            caption: dataset.conversion.after(dataset.structure),
            detail: sentence_id.clone(),
            svg: figures::tree(tree),
        }
    };
    conversions.into_iter().map(figure).collect()
}
