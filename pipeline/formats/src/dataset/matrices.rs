//! A user's file with a matrix of distances for each sentence, as JSON Lines or Parquet.

use std::{collections::HashMap, fs::File, path::Path};

use anyhow::{Context, Result, bail, ensure};
use espalier_io::encoding::Encoding;
use espalier_syntax::{splitting::NormalForm, tree::triangle_index, treebank::text};
use parquet::{
    file::reader::{FileReader, SerializedFileReader},
    record::Field,
    schema::types::Type,
};
use serde_json::{Map, Value};

const FIELDS: [&str; 3] = ["sentence_id", "words", "distances"];

struct Matrix {
    /// Its line, or its row.
    number: usize,
    id: Option<String>,
    words: Option<Vec<String>>,
    /// The positions that it covers.
    size: usize,
    /// Below the diagonal, row by row.
    cells: Vec<f32>,
}

pub struct Matrices {
    /// For messages. A number follows it.
    place: String,
    all: Vec<Matrix>,
    by_words: HashMap<Vec<String>, Vec<usize>>,
    by_id: HashMap<String, Vec<usize>>,
}

fn as_json(field: &Field) -> Value {
    match field {
        Field::Str(text) => text.as_str().into(),
        Field::ListInternal(list) => list.elements().iter().map(as_json).collect(),
        Field::Float(number) => (*number).into(),
        Field::Double(number) => (*number).into(),
        other => other.to_string().parse().unwrap_or_default(),
    }
}

fn distance(cell: &Value) -> Result<f32> {
    let distance =
        cell.as_f64().map(|distance| distance as f32).filter(|distance| distance.is_finite() && *distance >= 0.0);
    distance.with_context(|| {
        format!("a distance is {cell}. Give finite numbers from 0 on, and a large one where there is no path.")
    })
}

/// Its size, and its cells below the diagonal. A flat list is those cells, as a dataset has them.
fn cells(rows: &[Value]) -> Result<(usize, Vec<f32>)> {
    let Some(rows) = rows.iter().map(Value::as_array).collect::<Option<Vec<_>>>() else {
        let size = (2..).find(|&size| triangle_index(size, 0) >= rows.len()).unwrap_or_default();
        ensure!(triangle_index(size, 0) == rows.len(), "the distances are a flat list. Give a list for each word.");
        return Ok((size, rows.iter().map(distance).collect::<Result<_>>()?));
    };
    let size = rows.len();
    ensure!(
        rows.iter().all(|row| row.len() == size),
        "the matrix is not square. Give each of its {size} rows as many cells."
    );
    let places = || (1..size).flat_map(|i| (0..i).map(move |j| (i, j)));
    let below = places().map(|(i, j)| distance(&rows[i][j])).collect::<Result<Vec<_>>>()?;
    let is_filled_above = places().any(|(i, j)| rows[j][i].as_f64().is_some_and(|cell| cell != 0.0));
    ensure!(
        !is_filled_above || below.iter().any(|&cell| cell > 0.0),
        "the matrix is filled only above its diagonal, and a word attends to earlier ones. Add its transpose."
    );
    Ok((size, below))
}

impl Matrix {
    fn new(number: usize, record: &Map<String, Value>) -> Result<Self> {
        let [id, words, distances] = FIELDS.map(|name| record.get(name).filter(|value| !value.is_null()));
        let listed = || Vec::from_iter(record.keys().map(String::as_str)).join(", ");
        let distances = distances.and_then(Value::as_array).filter(|_| id.or(words).is_some());
        let distances = distances.with_context(|| {
            format!("a sentence needs its distances, with its words or its sentence_id, and this one has: {}", listed())
        })?;
        let as_text = |value: &Value| value.as_str().map_or(value.to_string(), |text| NormalForm::Nfc.of(text));
        let words = words.map(|words| match words {
            Value::Array(words) => words.iter().map(as_text).collect(),
            line => text::words(&as_text(line)),
        });
        let (size, cells) = cells(distances)?;
        let is_flat = !distances.iter().all(Value::is_array);
        ensure!(
            !is_flat || words.as_ref().is_some_and(|words: &Vec<_>| words.len() + 2 == size),
            "the distances are a flat list, and not a dataset's for these words. Give a list for each word."
        );
        Ok(Self { number, id: id.map(as_text), words, size, cells })
    }
}

fn of_parquet(path: &Path, mut add: impl FnMut(usize, Map<String, Value>) -> Result<()>) -> Result<()> {
    let unread = || format!("cannot read {} as Parquet", path.display());
    let reader = File::open(path).map_err(Into::into).and_then(SerializedFileReader::new).with_context(unread)?;
    let schema = reader.metadata().file_metadata().schema();
    let wanted = Vec::from_iter(schema.get_fields().iter().filter(|field| FIELDS.contains(&field.name())).cloned());
    ensure!(
        !wanted.is_empty(),
        "{} needs the column distances, with words or sentence_id. Rename its own.",
        path.display()
    );
    let wanted = Type::group_type_builder(schema.name()).with_fields(wanted).build()?;
    for (number, row) in (1..).zip(reader.get_row_iter(Some(wanted)).with_context(unread)?) {
        let row = row.with_context(unread)?;
        add(number, row.get_column_iter().map(|(name, field)| (name.clone(), as_json(field))).collect())?;
    }
    Ok(())
}

impl Matrices {
    pub fn read(path: &Path) -> Result<Self> {
        let (extension, mut all) = (text::extension(path), Vec::new());
        let place = format!("{}{}", path.display(), if extension == "parquet" { ", row " } else { ":" });
        let mut add = |number, record: Map<String, Value>| {
            Matrix::new(number, &record).map(|matrix| all.push(matrix)).with_context(|| format!("{place}{number}"))
        };
        match extension.as_str() {
            "parquet" => of_parquet(path, add)?,
            "jsonl" | "ndjson" | "json" => {
                let mut number = 0;
                text::for_each_line(Some(path), Encoding::default(), |line| {
                    number += 1;
                    let unread = || format!("{place}{number}: give one JSON object a line, with no NaN or Infinity");
                    if line.trim().is_empty() {
                        Ok(())
                    } else {
                        add(number, serde_json::from_str(line).with_context(unread)?)
                    }
                })?;
            }
            _ => bail!("{} is no .jsonl or .parquet. Give --distances-from one of those.", path.display()),
        }
        let (mut by_words, mut by_id) = (HashMap::<_, Vec<_>>::new(), HashMap::<_, Vec<_>>::new());
        for (at, Matrix { words, id, .. }) in all.iter().enumerate() {
            words.iter().for_each(|words| by_words.entry(words.clone()).or_default().push(at));
            id.iter().for_each(|id| by_id.entry(id.clone()).or_default().push(at));
        }
        Ok(Self { place, all, by_words, by_id })
    }

    pub fn have_words(&self) -> bool {
        !self.by_words.is_empty()
    }

    fn find(&self, id: &str, words: &[String]) -> Result<&Matrix> {
        let of = |places: Option<&Vec<usize>>| Vec::from_iter(places.into_iter().flatten().map(|&at| &self.all[at]));
        let (mut found, named) = (of(self.by_words.get(words)), of(self.by_id.get(id)));
        if found.is_empty() {
            found.extend(named.iter().filter(|matrix| matrix.words.is_none()));
        } else if found.iter().any(|matrix| matrix.id.as_deref() == Some(id)) {
            found.retain(|matrix| matrix.id.as_deref() == Some(id));
        }
        let (place, file) = (&self.place, self.place.trim_end_matches(", row ").trim_end_matches(':'));
        match (found.first(), named.first()) {
            (Some(first), _) => match found.iter().find(|other| other.cells != first.cells) {
                Some(other) => bail!(
                    "{place}{} and {place}{} both fit the sentence {id}, and differ. Give each its words and the treebank's sentence_id.",
                    first.number,
                    other.number
                ),
                None => Ok(first),
            },
            (None, Some(Matrix { number, words: Some(own), .. })) => {
                let at = own.iter().zip(words).take_while(|(own, word)| own == word).count();
                let [own, word] = [&own[..], words]
                    .map(|words| words.get(at).map_or("nothing".to_owned(), |word| format!("{word:?}")));
                bail!(
                    "{place}{number} has {own} as word {} of the sentence {id}, and the treebank {word}. Correct the file.",
                    at + 1
                )
            }
            (None, _) => bail!(
                "{file} has no matrix for the sentence {id}, whose words are {words:?}. Give one for each sentence of every split."
            ),
        }
    }

    /// A sentence's, in the order of `of_tree`. That gives the distances to the start and the end, where the matrix lacks them.
    pub fn of(&self, id: &str, words: &[String], of_tree: &[u16]) -> Result<Vec<f32>> {
        let composed = Vec::from_iter(words.iter().map(|word| NormalForm::Nfc.of(word)));
        let Matrix { number, size, cells, .. } = self.find(&NormalForm::Nfc.of(id), &composed)?;
        let count = words.len();
        if *size == count + 2 {
            return Ok(cells.clone());
        }
        ensure!(
            *size == count,
            "{}{number} has {size} rows, and the sentence {id} has {count} words. Give it {count}, or {} with the start and the end.",
            self.place,
            count + 2
        );
        let mut all = Vec::from_iter(of_tree.iter().copied().map(f32::from));
        for i in 1..count {
            all[triangle_index(i + 1, 1)..=triangle_index(i + 1, i)]
                .copy_from_slice(&cells[triangle_index(i, 0)..][..i]);
        }
        Ok(all)
    }
}
