//! Reading one file of minimal pairs: JSON lines, a table, or CLAMS's marked lines.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use espalier_io::encoding::Encoding;
use espalier_syntax::treebank::text::{self, Text};
use serde::Serialize;
use serde_json::{Map, Value};

use super::delimited::Delimited;

/// The good and the bad sentence's fields: in BLiMP, a user's table, JBLiMP and TurBLiMP, MultiBLiMP, and RuBLiMP.
const SENTENCE_FIELDS: [[&str; 2]; 5] = [
    ["sentence_good", "sentence_bad"],
    ["good", "bad"],
    ["good_sentence", "bad_sentence"],
    ["sen", "wrong_sen"],
    ["source_sentence", "target_sentence"],
];

/// What a user has said of the files. `None` leaves it to the published sets' conventions.
pub struct PairFormat {
    pub good_column: Option<String>,
    pub bad_column: Option<String>,
    pub quoted: Option<bool>,
    pub encoding: Encoding,
}

#[derive(Serialize)]
pub struct Pair {
    pub paradigm: String,
    pub phenomenon: String,
    /// The good one and the bad one.
    pub sentences: [Vec<String>; 2],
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
        Ok(Self { paradigm: paradigm.to_owned(), phenomenon: phenomenon.to_owned(), sentences })
    }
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
        let field = |side: usize, given: &Option<String>| {
            let given = given.as_ref().map(|name| name.trim().to_ascii_lowercase());
            let is_published = SENTENCE_FIELDS[0].iter().all(|name| names.contains(name));
            let usual = SENTENCE_FIELDS.iter().map(|fields| fields[side]).filter(|_| given.is_none() || is_published);
            let found = given.as_deref().into_iter().chain(usual).find(|name| names.contains(name));
            found.map(str::to_owned).with_context(|| {
                let kind = SENTENCE_FIELDS[1][side];
                format!(
                    "there is no column {}, only {}. Name that of the {kind} sentences with --{kind}-column.",
                    given.as_deref().unwrap_or(kind),
                    names.join(", ")
                )
            })
        };
        let fields = [field(0, &self.good_column)?, field(1, &self.bad_column)?];
        ensure!(
            fields[0] != fields[1],
            "the good and the bad sentences are both in the column {}. Name two.",
            fields[0]
        );
        Ok(fields)
    }

    fn json_lines(&self, text: &Text, stem: &str) -> Result<Vec<Pair>> {
        let pair = |(place, line): (_, &str)| {
            let place: &dyn Fn() -> String = &place;
            let fields: Map<String, Value> =
                serde_json::from_str(line).with_context(|| format!("{}: give one JSON object a line", place()))?;
            let fields = Map::from_iter(fields.into_iter().map(|(name, value)| (name.to_ascii_lowercase(), value)));
            let named = |name: &str| fields.get(name)?.as_str().map(str::trim).filter(|value| !value.is_empty());
            let [good, bad] =
                self.sentence_fields(&Vec::from_iter(fields.keys().map(String::as_str))).with_context(place)?;
            let paradigm = ["uid", "paradigm", "pid", "phenomenon"].into_iter().find_map(named).unwrap_or(stem);
            // The paper counts these two paradigms under argument structure.
            let of_blimp = named("linguistics_term").map(|term| term.replace("s-selection", "argument_structure"));
            let phenomenon = of_blimp.as_deref().or(named("phenomenon")).unwrap_or(paradigm);
            Pair::new(paradigm, phenomenon, [good, bad].map(|name| named(&name).unwrap_or_default()), place)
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
        let pair = |(row, cells): (usize, &Vec<String>)| {
            let named = |name| table.find(name).map(|column| cells[column].trim()).filter(|cell| !cell.is_empty());
            let of_file = is_one_paradigm.then(|| named("pid").unwrap_or(stem));
            let paradigm = named("paradigm").or(of_file).or(named("phenomenon")).unwrap_or(stem);
            Pair::new(paradigm, named("phenomenon").unwrap_or(paradigm), [&cells[good], &cells[bad]], || {
                table.place(row)
            })
        };
        let role = match (is_one_paradigm, is_multiblimp && stem == "data") {
            (true, _) => Role::PartOfSet,
            (_, true) => Role::SetOfLanguage,
            _ => Role::OwnSet,
        };
        Ok((table.rows.iter().enumerate().map(pair).collect::<Result<_>>()?, role))
    }
}
