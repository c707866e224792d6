//! A few dev sentences: the tree, the teacher and each model's attention, side by side.

use crate::{
    figures::{self, Figure},
    groups::{Experiment, group_by},
    runs::{AttentionMap, RunFolder},
};

pub struct Comparison {
    pub sentence_id: String,
    pub figures: Vec<Figure>,
}

/// An experiment's label, and the first of its runs that has maps.
type Drawn<'a> = (&'a str, &'a RunFolder);

/// Each has at most `most_drawn` models.
pub fn comparisons(experiments: &[Experiment], most_drawn: usize) -> Vec<Comparison> {
    let drawn = experiments.iter().filter_map(|experiment| {
        Some((experiment.label.as_str(), *experiment.runs.iter().find(|folder| !folder.maps.is_empty())?))
    });
    let drawn: Vec<Drawn> = drawn.collect();
    let is_baseline = |(_, folder): &Drawn| folder.lambda() == 0.0 && folder.run.settings.treereg.is_none();
    let teachers = |(_, folder): &Drawn<'_>| {
        folder.maps.iter().map(|map| (map.tree.clone(), map.teacher.clone())).collect::<Vec<_>>()
    };
    let mut comparisons = Vec::new();
    for mut models in group_by(drawn.iter().copied(), teachers) {
        let example = models[0].1;
        // A baseline never saw a tree, so one that was measured against other trees serves as well.
        if !models.iter().any(is_baseline) {
            models.splice(0..0, drawn.iter().copied().find(is_baseline));
        }
        models.truncate(most_drawn);
        comparisons.extend(example.maps.iter().map(|map| comparison(example, map, &models)));
    }
    comparisons
}

fn comparison(example: &RunFolder, sentence: &AttentionMap, models: &[Drawn]) -> Comparison {
    let words = sentence.tree.words();
    let mut figures = vec![
        Figure::new("Tree", example.run.trees().structure, figures::tree(&sentence.tree)),
        Figure::new(
            "Teacher",
            example
                .run
                .trees()
                .own_distances
                .as_ref()
                .map_or("from the tree's distances".to_owned(), |own| format!("from {}", own.name)),
            figures::heat_map(&words, sentence.rows, &sentence.teacher),
        ),
    ];
    for (label, folder) in models {
        if let Some(map) = folder.maps.iter().find(|map| map.tree.words() == words) {
            let (caption, recipe) = (format!("{label} (seed {})", folder.run.settings.seed), folder.measured_recipe());
            figures.push(Figure::new(
                caption,
                recipe.unwrap_or_default(),
                figures::heat_map(&words, map.rows, &map.attention),
            ));
        }
    }
    Comparison { sentence_id: sentence.sentence_id.clone(), figures }
}
