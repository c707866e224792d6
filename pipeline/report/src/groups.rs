//! Which runs are averaged, which may stand in one table, and what they are called.

use espalier_formats::{
    dataset::{Split, roughly},
    run::{Init, Planting, Preset, Run},
};
use espalier_io::hash;

use crate::runs::RunFolder;

pub const PLANTING_RECIPE: [&str; 3] = ["layers", "heads", "reduce"];

/// Runs that differ in their seed alone.
pub struct Experiment<'a> {
    /// By its settings, whatever the user has named it.
    pub described: String,
    /// Tells it from the others that were trained on as many words.
    pub name: String,
    /// Tells it from all others in its table.
    pub label: String,
    pub runs: Vec<&'a RunFolder>,
}

impl<'a> Experiment<'a> {
    pub fn first(&self) -> &'a RunFolder {
        self.runs[0]
    }

    /// Each run's results of one sort, with its seed.
    pub fn seeds<T>(&self, results: impl Fn(&'a RunFolder) -> &'a [T]) -> Vec<(u64, &'a T)> {
        self.runs.iter().flat_map(|folder| results(folder).iter().map(|one| (folder.run.settings.seed, one))).collect()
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
pub fn by_words<'a>(runs: &'a [RunFolder]) -> Vec<Vec<Experiment<'a>>> {
    let mut runs: Vec<&RunFolder> = runs.iter().collect();
    runs.sort_by_key(|folder| {
        let dataset = &folder.run.dataset;
        (
            dataset.synthetic,
            &dataset.corpus,
            folder.run.words_of_training().map(|words| (2.0 * (words as f64).log2()).round() as i64),
            folder.run.settings.model as u8,
            folder.run.settings.order.map(|order| order as u8),
            folder.run.settings.treereg.is_some(),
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
        let words = |folder: &RunFolder| folder.run.words_of_training().map(roughly);
        let has_sizes = group_by(firsts.iter().filter_map(|folder| words(folder)), String::clone).len() > 1;
        let given = |runs: &[&RunFolder]| runs.iter().find_map(|folder| folder.run.name.clone());
        let named = |runs: &Vec<_>| (given(runs).unwrap_or_else(|| described(runs[0], &firsts)), words(runs[0]));
        let names = Vec::from_iter(groups.iter().map(named));
        let experiment = |(runs, own): (Vec<&'a RunFolder>, &(String, Option<String>))| {
            let (mut name, words) = own.clone();
            if names.iter().filter(|other| *other == own).count() > 1 {
                name += &format!(", run {}", hash::short(&runs[0].run.hash));
            }
            let size = words.filter(|_| has_sizes).map(|words| format!(", {words} words"));
            Experiment {
                described: described(runs[0], &firsts),
                label: name.clone() + &size.unwrap_or_default(),
                name,
                runs,
            }
        };
        groups.into_iter().zip(&names).map(experiment).collect()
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
            .filter(|(name, _)| !["seed", "lambda", "treereg", "scaffold", "init", "preset"].contains(name)),
    );
    facts
}

/// The paper's for the run's trees and shape, and that of its ACL 2024 version.
pub fn recipes(Run { settings, dataset, .. }: &Run) -> Option<[Planting; 2]> {
    let [layers, heads, _] =
        settings.design.map_or(settings.size.shape(), |own| [own.depth, own.attention_heads, own.width]);
    Some([Planting::recipe(dataset.structure, layers, heads)?, Planting::of_acl_2024(layers)])
}

/// The structure and the model, then whatever sets the run apart from those in its table that had as many words.
fn described(folder: &RunFolder, table: &[&RunFolder]) -> String {
    let structure = folder.run.dataset.structure;
    let settings = &folder.run.settings;
    let mut label = match (&settings.init, settings.scaffold()) {
        (None, Some(_)) => "text alone".to_owned(),
        (Some(_), Some(_)) => "text".to_owned(),
        _ => folder.run.dataset.trees_title(),
    };
    let (title, recipe) = match recipes(&folder.run) {
        Some([_, of_acl]) if settings.planting.as_ref() == Some(&of_acl) => {
            (settings.with_treereg("ACL 2024 recipe".to_owned()), Some(of_acl))
        }
        recipes => (settings.model_title(), recipes.map(|[usual, _]| usual)),
    };
    label += &format!(", {title}");
    let has_other_presets = table.iter().any(|other| other.run.settings.preset != settings.preset);
    label.extend((settings.preset != Preset::Paper && has_other_presets).then(|| format!(", {}", settings.preset)));
    if let Some(Init { name, stage, .. }) = &settings.init {
        let own_corpus = format!("{} ", folder.run.dataset.corpus);
        let earlier = stage.as_ref().map(|stage| stage.title.strip_prefix(&own_corpus).unwrap_or(&stage.title));
        label += &earlier.map_or_else(|| format!(", init {name}"), |earlier| format!(", after ({earlier})"));
    }
    let part = |folder: &RunFolder| folder.run.dataset.train.map(|size| roughly(size.words));
    let table = Vec::from_iter(table.iter().copied().filter(|other| {
        other.run.dataset.corpus != folder.run.dataset.corpus
            || part(other).zip(part(folder)).is_none_or(|(a, b)| a == b)
    }));
    let of_recipe = Vec::from_iter(recipe.iter().flat_map(Planting::flags));
    for fact @ (name, value) in facts(folder).iter().filter(|fact| !of_recipe.contains(fact)) {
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
            let has_no_treereg = name.starts_with("treereg") && other.run.settings.treereg.is_none();
            // The structure tells arcs from phrases already.
            let has_other_trees =
                *name == "order" && other.run.dataset.structure.has_phrases() != structure.has_phrases();
            let is_exempt = unplanted || has_no_share || has_no_treereg || has_other_trees;
            same_model && !is_exempt && (same_recipe || !PLANTING_RECIPE.contains(name))
        };
        if table.iter().filter(is_peer).any(|other| !facts(other).contains(fact)) {
            label += &format!(", {name} {value}");
        }
    }
    label
}
