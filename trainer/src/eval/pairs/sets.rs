//! Reading minimal pairs: BLiMP's JSON lines, CLAMS's marked lines, and a user's table.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use espalier_corpus::{
    encoding::Encoding,
    files, language,
    treebank::text::{self, Text},
};
use serde::{Deserialize, Serialize};

use crate::eval::delimited::Delimited;

#[derive(Serialize)]
pub struct Pair {
    pub paradigm: String,
    pub phenomenon: String,
    /// The good one and the bad one.
    pub sentences: [Vec<String>; 2],
}

#[derive(Serialize)]
pub struct Set {
    pub name: String,
    /// Those of one paradigm are adjacent.
    pub pairs: Vec<Pair>,
    #[serde(skip)]
    declared_language: Option<String>,
}

impl Pair {
    fn new(paradigm: &str, phenomenon: &str, sentences: [&str; 2], place: impl Fn() -> String) -> Result<Self> {
        let sentences = sentences.map(text::words);
        ensure!(
            sentences.iter().all(|words| !words.is_empty()),
            "{}: a sentence is empty. Fill it in, or remove the pair.",
            place()
        );
        Ok(Self { paradigm: paradigm.to_owned(), phenomenon: phenomenon.to_owned(), sentences })
    }
}

fn stem(path: &Path) -> String {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let extension = format!(".{}", text::extension(path));
    name[..name.to_ascii_lowercase().rfind(&extension).unwrap_or(name.len())].to_owned()
}

fn filled_lines(text: &Text) -> impl Iterator<Item = (impl Fn() -> String, &str)> {
    let lines = (1..).zip(&text.lines).filter(|(_, line)| !line.trim().is_empty());
    lines.map(move |(number, line)| (move || format!("{}:{number}", text.name), line.as_str()))
}

fn blimp(text: &Text, stem: &str) -> Result<Vec<Pair>> {
    #[derive(Deserialize)]
    struct Line {
        sentence_good: String,
        sentence_bad: String,
        #[serde(rename = "UID")]
        paradigm: Option<String>,
        linguistics_term: Option<String>,
    }
    let pair = |(place, line): (_, &str)| {
        let place: &dyn Fn() -> String = &place;
        let line: Line = serde_json::from_str(line).with_context(|| {
            format!("{}: give one JSON object a line, with sentence_good and sentence_bad", place())
        })?;
        let paradigm = line.paradigm.as_deref().unwrap_or(stem);
        // The paper counts these two paradigms under argument structure.
        let phenomenon =
            line.linguistics_term.as_deref().unwrap_or(paradigm).replace("s-selection", "argument_structure");
        Pair::new(paradigm, &phenomenon, [&line.sentence_good, &line.sentence_bad], place)
    };
    filled_lines(text).map(pair).collect()
}

/// A good sentence may be followed by several bad ones.
fn clams(text: &Text, paradigm: &str) -> Result<Vec<Pair>> {
    let phenomenon = [("npi", "npi_licensing"), ("reflexive", "reflexive_anaphora")]
        .into_iter()
        .find(|(sign, _)| paradigm.contains(sign));
    let phenomenon = phenomenon.map_or("subject_verb_agreement", |(_, phenomenon)| phenomenon);
    let (mut pairs, mut good, mut unpaired) = (Vec::new(), None, None);
    for (place, line) in filled_lines(text) {
        match (line.split_once('\t'), good) {
            (Some(("True", sentence)), _) if unpaired.is_none() => (good, unpaired) = (Some(sentence), Some(place())),
            (Some(("True", _)), _) => break,
            (Some(("False", bad)), Some(good)) => {
                pairs.push(Pair::new(paradigm, phenomenon, [good, bad], place)?);
                unpaired = None;
            }
            _ => bail!(
                "{}: CLAMS has True, a tab and the good sentence, and on the next line False, a tab and the bad one. A table of your own must end in .csv or .tsv.",
                place()
            ),
        }
    }
    unpaired.map_or(Ok(pairs), |place| bail!("{place}: no False line follows this True one. Add it."))
}

fn table(text: &Text, stem: &str, is_quoted: Option<bool>) -> Result<Vec<Pair>> {
    let mut table = Delimited::parse(text, is_quoted)?;
    table.header.iter_mut().for_each(|heading| heading.make_ascii_lowercase());
    let column = |name| table.find(&format!("sentence_{name}")).map_or_else(|| table.column(name), Ok);
    let (good, bad) = (column("good")?, column("bad")?);
    let pair = |(row, cells): (usize, &Vec<String>)| {
        let named = |name| table.find(name).map(|column| cells[column].trim()).filter(|cell| !cell.is_empty());
        let paradigm = named("paradigm").or(named("phenomenon")).unwrap_or(stem);
        Pair::new(paradigm, named("phenomenon").unwrap_or(paradigm), [&cells[good], &cells[bad]], || table.place(row))
    };
    table.rows.iter().enumerate().map(pair).collect()
}

impl Set {
    fn read(name: String, paths: &[PathBuf], encoding: Encoding, is_quoted: Option<bool>) -> Result<Self> {
        let mut pairs = Vec::new();
        for path in paths {
            let (text, stem) = (text::read(Some(path), encoding)?, stem(path));
            let found = match text.extension.as_str() {
                "jsonl" => blimp(&text, &stem),
                "txt" => clams(&text, &stem),
                _ => table(&text, &stem, is_quoted),
            }?;
            ensure!(!found.is_empty(), "{} holds no pair. Fill it in, or remove it.", path.display());
            pairs.extend(found);
        }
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
        let folder = paths[0].canonicalize()?.parent().map(stem).unwrap_or_default();
        Ok(Self { declared_language: folder.strip_suffix("_evalset").map(language::normalized), name, pairs })
    }

    pub fn language(&self) -> Option<String> {
        // Spread over the set, since one paradigm has few different words.
        let sentences = self.pairs.iter().step_by(self.pairs.len().div_ceil(2000)).flat_map(|pair| &pair.sentences[0]);
        self.declared_language.clone().or_else(|| language::guessed(sentences.map(String::as_str)))
    }
}

/// A table is a set, and so are a folder's files of BLiMP or CLAMS together. Each is named after its file or folder.
fn find(place: &Path, depth: usize, sets: &mut Vec<(String, Vec<PathBuf>)>) -> Result<()> {
    let is_note =
        |path: &Path| ["LICEN", "README", "SOURCE"].iter().any(|start| stem(path).to_uppercase().starts_with(start));
    let mut together = Vec::new();
    for path in files::list(place)?.into_iter().filter(|path| !is_note(path)) {
        match text::extension(&path).as_str() {
            _ if path.is_dir() => (0..depth.min(1)).try_for_each(|_| find(&path, depth - 1, sets))?,
            "jsonl" | "txt" => together.push(path),
            "csv" | "tsv" => sets.push((stem(&path), vec![path])),
            _ => {}
        }
    }
    let named = if place.file_name().is_some() { place.to_owned() } else { place.canonicalize()? };
    sets.extend(
        (!together.is_empty())
            .then(|| (named.file_name().unwrap_or_default().to_string_lossy().into_owned(), together)),
    );
    Ok(())
}

pub fn read_sets(places: &[PathBuf], encoding: Encoding, is_quoted: Option<bool>) -> Result<Vec<Set>> {
    let mut found = Vec::new();
    for place in places {
        let before = found.len();
        if place.is_file() {
            found.push((stem(place), vec![place.clone()]))
        } else {
            find(place, 1, &mut found)?
        }
        ensure!(
            found.len() > before,
            "{} holds no minimal pairs. Give BLiMP's or CLAMS's folder, or a .csv or .tsv with the columns good and bad.",
            place.display()
        );
    }
    found.sort();
    found.dedup();
    if let Some([(name, first), (_, second)]) = found.array_windows().find(|[a, b]| a.0 == b.0) {
        bail!(
            "two sets of pairs are named {name}: those of {} and of {}. Rename one.",
            first[0].display(),
            second[0].display()
        );
    }
    found.into_iter().map(|(name, paths)| Set::read(name, &paths, encoding, is_quoted)).collect()
}
