//! Reading a model's perplexity and its gain on reading times, sentence by sentence.

use std::{collections::HashMap, path::Path};

use anyhow::Result;
use espalier_formats::{
    bootstrap::Unit,
    run::{GAINS_FILE, Perplexity, ReadingTimes, Stored, WORDS_FILE},
};
use espalier_io::hash;

use crate::{
    items::texts,
    runs::{reading, table},
    tally::{Kind, Tally, Units},
};

/// Its text, and then its number in the sentence and its bits.
type Word<'a> = (&'a str, (Option<i64>, Option<f64>));

/// Brackets and CoNLL-U give a sentence different ids, so its words name it, with how often they came before.
fn surprisals(folder: &Path) -> Result<Units> {
    reading(folder.join(WORDS_FILE), |file| {
        let table = table(file)?;
        let (numbers, bits) = (table.column("token_id")?.i64()?, table.column("surprisal")?.f64()?);
        let words: Vec<_> = texts(&table, "token")?.into_iter().zip(numbers.iter().zip(bits.iter())).collect();
        let mut seen = HashMap::<String, usize>::new();
        let unit = |sentence: &[Word]| {
            let text = Vec::from_iter(sentence.iter().map(|(word, _)| *word)).join("\t");
            let name = hash::of_bytes(text.as_bytes())[..12].to_owned();
            let count = *seen.entry(name.clone()).and_modify(|count| *count += 1).or_default();
            let total = sentence.iter().filter_map(|(_, (_, bits))| *bits).sum();
            ((String::new(), format!("{name}.{count}")), Unit { total, weight: sentence.len() as f64 })
        };
        Ok(words.chunk_by(|_, (_, (number, _))| *number != Some(1)).map(unit).collect())
    })
}

pub fn gains(folder: &Path) -> Result<Units> {
    reading(folder.join(GAINS_FILE), |file| {
        let table = table(file)?;
        let [numbers, words] = [table.column("sentence")?.i64()?, table.column("words")?.i64()?];
        let rows = numbers
            .into_no_null_iter()
            .zip(words.into_no_null_iter())
            .zip(table.column("gain")?.f64()?.into_no_null_iter());
        Ok(rows
            .map(|((number, words), total)| ((String::new(), number.to_string()), Unit { total, weight: words as f64 }))
            .collect())
    })
}

/// The run's own note tells of a damaged table. `None` if all are.
fn tally<M>(kind: Kind, seeds: &[(u64, &Stored<M>)], read: fn(&Path) -> Result<Units>) -> Option<Tally> {
    let units = |(seed, stored): &(u64, &Stored<M>)| {
        Some((*seed, read(&stored.folder).ok().filter(|units| !units.is_empty())?))
    };
    let seeds = Vec::from_iter(seeds.iter().filter_map(units));
    (!seeds.is_empty()).then(|| Tally { kind, seeds, chances: Default::default(), search_errors: None })
}

pub fn of_perplexity(seeds: &[(u64, &Stored<Perplexity>)]) -> Option<Tally> {
    let errors = seeds.iter().filter_map(|(_, stored)| stored.result.parsing.as_ref()?.search_error_share);
    let search_errors = errors.reduce(|sum, share| sum + share).map(|sum| sum / seeds.len() as f64);
    Some(Tally { search_errors, ..tally(Kind::Perplexity, seeds, surprisals)? })
}

pub fn of_reading_times(seeds: &[(u64, &Stored<ReadingTimes>)]) -> Option<Tally> {
    tally(Kind::Gain, seeds, gains)
}
