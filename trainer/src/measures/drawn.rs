//! Which sentences the report draws.

use std::ops::RangeInclusive;

use espalier_formats::dataset::Row;

const DRAWN_SENTENCES: usize = 3;
const DRAWN_WORDS: RangeInclusive<usize> = 8..=13;

/// A few evenly spread sentences, short and with the fewest numbers, addresses and symbols. The words alone decide,
/// so that runs agree.
pub fn drawn(mut rows: Vec<Row>) -> Vec<Row> {
    let misfit = |Row { words, .. }: &Row| {
        let is_plain = |word: &&String| word.chars().all(char::is_alphabetic);
        let ends_in_a_mark = words.last().is_some_and(|last| !last.contains(char::is_alphanumeric));
        let others = words.len() - words.iter().filter(is_plain).count();
        (words.len().abs_diff(words.len().clamp(*DRAWN_WORDS.start(), *DRAWN_WORDS.end())), !ends_in_a_mark, others)
    };
    let mut misfits: Vec<_> = rows.iter().map(misfit).collect();
    misfits.sort();
    let worst = misfits.into_iter().take(DRAWN_SENTENCES).next_back();
    rows.retain(|row| Some(misfit(row)) <= worst);
    let stride = (rows.len() / DRAWN_SENTENCES).max(1);
    rows.into_iter().skip(stride / 2).step_by(stride).take(DRAWN_SENTENCES).collect()
}
