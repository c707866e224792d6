//! The sets of minimal pairs that files and folders hold.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};
use espalier_io::files;
use espalier_syntax::{language, treebank::text};
use serde::Serialize;

use super::pairs::{Pair, PairFormat, Role, stem};

#[derive(Serialize)]
pub struct Set {
    pub name: String,
    /// Those of one paradigm are adjacent.
    pub pairs: Vec<Pair>,
    /// Those that the user has named, which tell one file's several sets apart.
    #[serde(skip)]
    pub columns: Option<String>,
    #[serde(skip)]
    declared_language: Option<String>,
    #[serde(skip)]
    first_file: PathBuf,
}

pub(super) fn folder_name(folder: &Path) -> Result<String> {
    let named =
        if folder.file_name().is_some() { folder.to_owned() } else { Path::new(".").join(folder).canonicalize()? };
    Ok(named.file_name().unwrap_or_default().to_string_lossy().into_owned())
}

impl Set {
    fn new(name: String, first_file: PathBuf, mut pairs: Vec<Pair>) -> Result<Self> {
        pairs.sort_by(|a, b| a.paradigm.cmp(&b.paradigm));
        if let Some([a, b]) =
            pairs.array_windows().find(|[a, b]| a.paradigm == b.paradigm && a.phenomenon != b.phenomenon)
        {
            bail!(
                "in {name}, the paradigm {} is under both {} and {}. Give it one phenomenon.",
                a.paradigm,
                a.phenomenon,
                b.phenomenon
            );
        }
        let folder = first_file.canonicalize()?.parent().map(stem).unwrap_or_default();
        Ok(Self {
            declared_language: folder.strip_suffix("_evalset").map(language::normalized),
            columns: None,
            name,
            pairs,
            first_file,
        })
    }

    fn of_file(path: &Path, pairs: Vec<Pair>, role: Role) -> Result<Self> {
        let is_of_language = role == Role::SetOfLanguage;
        let name = if is_of_language { folder_name(path.parent().unwrap_or(path))? } else { stem(path) };
        let set = Self::new(name, path.to_owned(), pairs)?;
        let language = (is_of_language && set.name.len() == 3).then(|| language::normalized(&set.name));
        Ok(Self { declared_language: language.or(set.declared_language), ..set })
    }

    pub fn paradigms(&self) -> Vec<&[Pair]> {
        self.pairs.chunk_by(|a, b| a.paradigm == b.paradigm).collect()
    }

    pub fn language(&self) -> Option<String> {
        // Spread over the set, since one paradigm has few different words.
        let sentences = self.pairs.iter().step_by(self.pairs.len().div_ceil(2000)).flat_map(|pair| &pair.sentences[0]);
        self.declared_language.clone().or_else(|| language::guessed(sentences.map(String::as_str)))
    }
}

/// A table is a set, and so are a folder's files of a published set together. Each is named after its file or folder.
fn find(place: &Path, depth: usize, format: &PairFormat) -> Result<Vec<Set>> {
    let is_note = |path: &Path| {
        ["LICEN", "README", "SOURCE", "REQUIREMENTS"].iter().any(|start| stem(path).to_uppercase().starts_with(start))
    };
    let (folders, paths): (Vec<_>, Vec<_>) =
        files::list(place)?.into_iter().filter(|path| !is_note(path)).partition(|path| path.is_dir());
    let (mut sets, mut together, mut first_file) = (Vec::new(), Vec::new(), None);
    for folder in folders.iter().filter(|_| depth > 0) {
        sets.extend(find(folder, depth - 1, format)?);
    }
    let of_kinds =
        |kinds: &[&str]| Vec::from_iter(paths.iter().filter(|path| kinds.contains(&text::extension(path).as_str())));
    let mut chosen = of_kinds(&["jsonl", "ndjson", "txt", "csv", "tsv"]);
    let is_all_there_is = chosen.is_empty() && sets.is_empty() && depth > 0;
    let has_a_twin = |path: &Path| path.with_extension("jsonl").exists();
    chosen.extend(
        of_kinds(&["json"])
            .into_iter()
            .filter(|path| is_all_there_is || !has_a_twin(path) && format.starts_with_a_pair(path)),
    );
    for path in chosen {
        match format.read(path)? {
            (pairs, Role::PartOfSet) => {
                first_file.get_or_insert(path.clone());
                together.extend(pairs);
            }
            (pairs, role) => sets.push(Set::of_file(path, pairs, role)?),
        }
    }
    sets.extend(first_file.map(|first_file| Set::new(folder_name(place)?, first_file, together)).transpose()?);
    Ok(sets)
}

pub fn read_sets(places: &[PathBuf], format: &PairFormat) -> Result<Vec<Set>> {
    let named = Vec::from_iter([&format.good_column, &format.bad_column].into_iter().flatten().map(String::as_str));
    let mut sets = Vec::new();
    for place in places {
        let found = if place.is_file() {
            let (pairs, role) = format.read(place)?;
            vec![Set::of_file(place, pairs, role)?]
        } else {
            find(place, 1, format)?
        };
        ensure!(
            !found.is_empty(),
            "{} holds no minimal pairs. Give the folder that has the files of a published set such as BLiMP, which in a cloned repository is a subfolder. Or give a .csv or .tsv with the columns good and bad.",
            place.display()
        );
        let columns = (format.is_heeded.take() && !named.is_empty()).then(|| named.join(" against "));
        sets.extend(found.into_iter().map(|set| Set { columns: columns.clone(), ..set }));
    }
    ensure!(
        sets.is_empty() || named.is_empty() || sets.iter().any(|set| set.columns.is_some()),
        "no file of pairs has the column {}. Correct --good-column and --bad-column, or leave them out.",
        named.join(" with ")
    );
    sets.sort_by(|a, b| (&a.name, &a.first_file).cmp(&(&b.name, &b.first_file)));
    sets.dedup_by(|a, b| (&a.name, &a.first_file) == (&b.name, &b.first_file));
    if let Some([first, second]) = sets.array_windows().find(|[a, b]| a.name == b.name) {
        bail!(
            "two sets of pairs are named {}: those of {} and of {}. Rename one.",
            first.name,
            first.first_file.display(),
            second.first_file.display()
        );
    }
    Ok(sets)
}
