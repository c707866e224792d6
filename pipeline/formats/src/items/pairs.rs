//! Reading one file of minimal pairs: JSON lines, a table, or CLAMS's marked lines.

use std::{cell::Cell, path::Path};

use anyhow::{Context, Result, bail, ensure};
use espalier_io::encoding::Encoding;
use espalier_syntax::{
    splitting::NormalForm,
    treebank::text::{self, Text},
};
use serde::Serialize;
use serde_json::{Map, Value};

use super::{
    delimited::Delimited,
    own_columns::{self, OwnColumns},
};

/// The good and the bad sentence's fields: in BLiMP, a user's table, JBLiMP and TurBLiMP, MultiBLiMP, and RuBLiMP.
const SENTENCE_FIELDS: [[&str; 2]; 5] = [
    ["sentence_good", "sentence_bad"],
    ["good", "bad"],
    ["good_sentence", "bad_sentence"],
    ["sen", "wrong_sen"],
    ["source_sentence", "target_sentence"],
];

/// Each marks the JSON of a published set: BLiMP and those in its format, JBLiMP, TurBLiMP, MultiBLiMP and RuBLiMP.
const PUBLISHED_FIELDS: [&str; 6] =
    ["uid", "linguistics_term", "good_diacritic", "good_cue", "wrong_sen", "source_sentence"];

const LABELS: [&str; 2] = ["paradigm", "phenomenon"];

/// What a user has said of the files. `None` leaves it to the published sets' conventions.
pub struct PairFormat {
    pub good_column: Option<String>,
    pub bad_column: Option<String>,
    pub quoted: Option<bool>,
    pub encoding: Encoding,
    /// Whether any file, since this was last reset, has had the columns that were named.
    pub is_heeded: Cell<bool>,
}

#[derive(Serialize)]
pub struct Pair {
    pub paradigm: String,
    pub phenomenon: String,
    /// The good one and the bad one.
    pub sentences: [Vec<String>; 2],
    /// A published set has none.
    #[serde(skip_serializing_if = "OwnColumns::is_empty")]
    pub own: OwnColumns,
}

/// What a file is to its folder.
#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    OwnSet,
    /// With the other such files it makes one set, as each of BLiMP's does.
    PartOfSet,
    /// The set of the language that names the folder, as in MultiBLiMP.
    SetOfLanguage,
}

impl Pair {
    fn new(paradigm: &str, phenomenon: &str, sentences: [&str; 2], place: impl Fn() -> String) -> Result<Self> {
        let sentences = sentences.map(text::words);
        ensure!(
            sentences.iter().all(|words| !words.is_empty()),
            "{}: a sentence is empty. Fill it in, or remove the pair.",
            place()
        );
        let [paradigm, phenomenon] = [paradigm, phenomenon].map(|label| NormalForm::Nfc.of(label));
        Ok(Self { paradigm, phenomenon, sentences, own: OwnColumns::new() })
    }
}

/// BLiMP's paper counts two paradigms under another phenomenon than their files name.
fn of_blimp(term: &str) -> &str {
    if term == "s-selection" { "argument_structure" } else { term }
}

pub fn stem(path: &Path) -> String {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let extension = format!(".{}", text::extension(path));
    name[..name.to_ascii_lowercase().rfind(&extension).unwrap_or(name.len())].to_owned()
}

fn filled_lines(text: &Text) -> impl Iterator<Item = (impl Fn() -> String, &str)> {
    let lines = (1..).zip(&text.lines).filter(|(_, line)| !line.trim().is_empty());
    lines.map(move |(number, line)| (move || format!("{}:{number}", text.name), line.as_str()))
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

impl PairFormat {
    pub fn read(&self, path: &Path) -> Result<(Vec<Pair>, Role)> {
        let (text, stem) = (text::read(Some(path), self.encoding)?, stem(path));
        let (pairs, role) = match text.extension.as_str() {
            "jsonl" | "ndjson" | "json" => (self.json_lines(&text, &stem)?, Role::PartOfSet),
            "txt" => (clams(&text, &stem)?, Role::PartOfSet),
            _ => self.table(&text, &stem)?,
        };
        ensure!(!pairs.is_empty(), "{} holds no pair. Fill it in, or remove it.", path.display());
        Ok((pairs, role))
    }

    /// The fields of the good and the bad sentence among `names`, which are in lower case. One that is named may be
    /// missing from a published set, since several sets can be scored at once.
    fn sentence_fields(&self, names: &[&str]) -> Result<[String; 2]> {
        let given = [&self.good_column, &self.bad_column]
            .map(|given| given.as_ref().map(|name| name.trim().to_ascii_lowercase()));
        let has_those_given = given.iter().flatten().all(|name| names.contains(&name.as_str()));
        self.is_heeded.set(self.is_heeded.get() || has_those_given);
        let published =
            SENTENCE_FIELDS.iter().find(|fields| !has_those_given && fields.iter().all(|name| names.contains(name)));
        let field = |side: usize| {
            let given = published.map(|fields| fields[side]).or(given[side].as_deref());
            let usual = SENTENCE_FIELDS.iter().map(|fields| fields[side]).filter(|_| given.is_none());
            let found = given.into_iter().chain(usual).find(|name| names.contains(name));
            found.map(str::to_owned).with_context(|| {
                let kind = SENTENCE_FIELDS[1][side];
                format!(
                    "there is no column {}, only {}. Name that of the {kind} sentences with --{kind}-column.",
                    given.unwrap_or(kind),
                    names.join(", ")
                )
            })
        };
        let fields = [field(0)?, field(1)?];
        ensure!(
            fields[0] != fields[1],
            "the good and the bad sentences are both in the column {}. Name two.",
            fields[0]
        );
        Ok(fields)
    }

    /// Whether a `.json` has a pair on its first line, and does not only describe the files beside it.
    pub fn starts_with_a_pair(&self, path: &Path) -> bool {
        let first = text::read(Some(path), self.encoding)
            .ok()
            .and_then(|text| filled_lines(&text).next().map(|(_, line)| line.to_lowercase()));
        let fields = first.and_then(|line| serde_json::from_str::<Map<String, Value>>(&line).ok()).unwrap_or_default();
        self.sentence_fields(&Vec::from_iter(fields.keys().map(String::as_str))).is_ok()
    }

    fn json_lines(&self, text: &Text, stem: &str) -> Result<Vec<Pair>> {
        let pair = |(place, line): (_, &str)| {
            let place: &dyn Fn() -> String = &place;
            let fields: Map<String, Value> =
                serde_json::from_str(line).with_context(|| format!("{}: give one JSON object a line", place()))?;
            let mut fields = Map::from_iter(fields.into_iter().map(|(name, value)| (name.to_ascii_lowercase(), value)));
            for (_, label) in
                fields.iter_mut().filter(|(name, value)| LABELS.contains(&name.as_str()) && value.is_number())
            {
                *label = label.to_string().into();
            }
            let named = |name: &str| fields.get(name)?.as_str().map(str::trim).filter(|value| !value.is_empty());
            let [good, bad] =
                self.sentence_fields(&Vec::from_iter(fields.keys().map(String::as_str))).with_context(place)?;
            let paradigm = ["uid", "paradigm", "pid", "phenomenon"].into_iter().find_map(named).unwrap_or(stem);
            let phenomenon = named("linguistics_term").map(of_blimp).or(named("phenomenon")).unwrap_or(paradigm);
            let pair =
                Pair::new(paradigm, phenomenon, [&good, &bad].map(|name| named(name).unwrap_or_default()), place)?;
            let is_published = PUBLISHED_FIELDS.iter().any(|name| fields.contains_key(*name));
            let own = fields.iter().filter(|(name, _)| !is_published && ![&good, &bad].contains(name));
            let own = own.filter(|(name, value)| !LABELS.contains(&name.as_str()) && !value.is_null());
            let cell = |value: &Value| value.as_str().map_or(value.to_string(), str::to_owned);
            Ok(Pair { own: own.map(|(name, value)| (name.clone(), cell(value))).collect(), ..pair })
        };
        filled_lines(text).map(pair).collect()
    }

    fn table(&self, text: &Text, stem: &str) -> Result<(Vec<Pair>, Role)> {
        // pandas wrote MultiBLiMP's TSV, and quoted its cells.
        let is_multiblimp = text.lines.first().is_some_and(|header| header.split('\t').any(|name| name == "wrong_sen"));
        let mut table = Delimited::parse(text, self.quoted.or(is_multiblimp.then_some(true)))?;
        table.header.iter_mut().for_each(|heading| heading.make_ascii_lowercase());
        let names = Vec::from_iter(table.header.iter().map(|heading| heading.trim()));
        let [good, bad] = self.sentence_fields(&names).context(text.name.clone())?;
        let (good, bad) = (table.column(&good)?, table.column(&bad)?);
        // TurBLiMP and RuBLiMP have a file for each paradigm.
        let is_one_paradigm = [["good_sentence", "good_cue"], ["source_sentence", "pid"]]
            .iter()
            .any(|signs| signs.iter().all(|sign| names.contains(sign)));
        let is_published = is_one_paradigm || is_multiblimp || names.contains(&"linguistics_term");
        let taken = Vec::from_iter([good, bad].into_iter().chain(LABELS.iter().filter_map(|name| table.find(name))));
        let own = own_columns::reader(&table, &taken);
        let pair = |(row, cells): (usize, &Vec<String>)| {
            let named = |name| table.find(name).map(|column| cells[column].trim()).filter(|cell| !cell.is_empty());
            let of_file = is_one_paradigm.then(|| named("pid").unwrap_or(stem));
            let term = named("linguistics_term").map(of_blimp);
            let paradigm =
                named("paradigm").or(term.and(named("uid"))).or(of_file).or(named("phenomenon")).unwrap_or(stem);
            let phenomenon = term.or(named("phenomenon")).unwrap_or(paradigm);
            let pair = Pair::new(paradigm, phenomenon, [&cells[good], &cells[bad]], || table.place(row))?;
            Ok(if is_published { pair } else { Pair { own: own(cells), ..pair } })
        };
        let role = match (is_one_paradigm, is_multiblimp && stem == "data") {
            (true, _) => Role::PartOfSet,
            (_, true) => Role::SetOfLanguage,
            _ => Role::OwnSet,
        };
        Ok((table.filled_rows().map(pair).collect::<Result<_>>()?, role))
    }
}
