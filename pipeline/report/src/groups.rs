//! Which runs are averaged, which may stand in one table, and what they are called.

use espalier_formats::{
    dataset::Split,
    run::{Init, Preset},
};
use espalier_io::hash;

use crate::runs::RunFolder;

const PLANTING_RECIPE: [&str; 3] = ["layers", "heads", "reduce"];

/// Runs that differ in their seed alone.
pub struct Experiment<'a> {
    pub label: String,
    pub runs: Vec<&'a RunFolder>,
}

impl<'a> Experiment<'a> {
    pub fn first(&self) -> &'a RunFolder {
        self.runs[0]
    }
}

/// Keeps the order in which keys first appear.
pub fn group_by<T, K: PartialEq>(items: impl IntoIterator<Item = T>, key: impl Fn(&T) -> K) -> Vec<Vec<T>> {
    let mut groups = Vec::<(K, Vec<T>)>::new();
    for item in items {
        let key = key(&item);
        match groups.iter_mut().find(|(earlier, _)| *earlier == key) {
            Some((_, group)) => group.push(item),
            None => groups.push((key, vec![item])),
        }
    }
    groups.into_iter().map(|(_, group)| group).collect()
}

/// Perplexities compare only on the same words and, where a word is unknown, under the same vocabulary.
fn measured_words(folder: &RunFolder) -> impl PartialEq + use<'_> {
    let (dataset, splits) = (&folder.run.dataset, [Split::Dev, Split::Test]);
    let words = splits.map(|split| match folder.perplexity(split) {
        Some(perplexity) => Some(&perplexity.words_hash),
        None => dataset.words_hashes.get(&split),
    });
    let vocabulary = folder.perplexities.iter().find_map(|stored| stored.result.vocabulary_hash.as_ref());
    (words, vocabulary, (words == [None; 2]).then(|| dataset.words_hashes.get(&Split::Train)), dataset.synthetic)
}

/// The experiments of each table. Their order goes by their settings, and never by their scores.
pub fn by_words(runs: &[RunFolder]) -> Vec<Vec<Experiment<'_>>> {
    let mut runs: Vec<&RunFolder> = runs.iter().collect();
    runs.sort_by_key(|folder| {
        let dataset = &folder.run.dataset;
        (
            dataset.synthetic,
            &dataset.corpus,
            folder.run.settings.model as u8,
            folder.run.settings.order.map(|order| order as u8),
            dataset.structure,
            folder.run.settings.init.is_some(),
            folder.lambda().to_bits(),
            folder.run.settings.scaffold().map(|scaffold| scaffold as u8),
            folder.run.settings.seed,
        )
    });
    let without_seed = |folder: &&RunFolder| folder.run.settings.experiment_hash(&folder.run.dataset.hash).ok();
    let experiments = |table: Vec<_>| {
        let groups = group_by(table, without_seed);
        let firsts: Vec<&RunFolder> = groups.iter().map(|runs| runs[0]).collect();
        let labels: Vec<String> = firsts.iter().map(|folder| label(folder, &firsts)).collect();
        let experiment = |(runs, label): (Vec<_>, &String)| {
            let mut experiment = Experiment { label: label.clone(), runs };
            if labels.iter().filter(|other| *other == label).count() > 1 {
                experiment.label += &format!(", run {}", hash::short(&experiment.first().run.hash));
            }
            experiment
        };
        groups.into_iter().zip(&labels).map(experiment).collect()
    };
    group_by(runs, |folder| measured_words(folder)).into_iter().map(experiments).collect()
}

pub fn facts(folder: &RunFolder) -> Vec<(&'static str, String)> {
    let dataset = &folder.run.dataset;
    let mut facts = vec![("corpus", dataset.corpus.clone()), ("tokenizer", dataset.tokenizer.clone())];
    facts.extend(
        folder
            .run
            .settings
            .flags()
            .into_iter()
            .filter(|(name, _)| !["seed", "lambda", "scaffold", "init", "preset"].contains(name)),
    );
    facts
}

/// The structure and the model, then whatever sets the run apart from the others in its table.
fn label(folder: &RunFolder, table: &[&RunFolder]) -> String {
    let structure = folder.run.dataset.structure;
    let settings = &folder.run.settings;
    let mut label = match (&settings.init, settings.scaffold()) {
        (None, Some(_)) => "text alone".to_owned(),
        (Some(_), Some(_)) => "text".to_owned(),
        _ => folder.run.dataset.conversion.after(structure),
    };
    label += &format!(", {}", settings.model_title());
    label.extend((settings.preset != Preset::Paper).then(|| format!(", {}", settings.preset)));
    if let Some(Init { name, stage, .. }) = &settings.init {
        label += &stage.as_ref().map_or_else(|| format!(", init {name}"), |stage| format!(", after ({})", stage.title));
    }
    for fact @ (name, value) in &facts(folder) {
        // A recipe comes with its structure and size, so that alone is no difference.
        let is_peer = |other: &&&RunFolder| {
            let same_recipe =
                (other.run.dataset.structure, other.run.settings.size) == (structure, folder.run.settings.size);
            let unplanted =
                other.run.settings.planting.is_none() && ["distances", "temperature", "rows"].contains(name);
            // Each kind of model and each preset has its own usual settings, so those are no difference either.
            let same_model = (other.run.settings.model, other.run.settings.preset) == (settings.model, settings.preset)
                || ["corpus", "tokenizer"].contains(name);
            let has_no_share = *name == "replay-share" && other.run.settings.scaffold() != settings.scaffold();
            same_model && !unplanted && !has_no_share && (same_recipe || !PLANTING_RECIPE.contains(name))
        };
        if table.iter().filter(is_peer).any(|other| !facts(other).contains(fact)) {
            label += &format!(", {name} {value}");
        }
    }
    label
}
