//! Finding a table's words in their whole text, which supplies those that have no row.

use std::ops::Range;

use espalier_syntax::{
    splitting::NormalForm,
    treebank::text::{has_end, words},
};

/// A word or a region.
pub struct Part {
    pub row: usize,
    pub words: Vec<String>,
    /// From 1.
    pub position: Option<f64>,
}

/// Tables of reading times often drop a word's punctuation or its capital.
fn letters(word: &str) -> String {
    let letters = NormalForm::default().of(word).to_lowercase().replace(|c: char| !c.is_alphanumeric(), "");
    if letters.is_empty() { word.to_owned() } else { letters }
}

/// Where each part lies in `whole`, from the word `from` on, or else the row of one that is not there. Published
/// positions are sometimes off, so they only choose among the places that fit.
fn placed(whole: &[String], parts: &[Part], mut from: usize, mut position: f64) -> Result<Vec<Range<usize>>, usize> {
    let whole = Vec::from_iter(whole.iter().map(|word| letters(word)));
    let place = |part: &Part| {
        let own = Vec::from_iter(part.words.iter().map(|word| letters(word)));
        let next = part.position.filter(|next| next.is_finite()).unwrap_or(position + 1.0);
        // Positions run on from the sentence before, or start again.
        let skipped = if own.is_empty() { 0.0 } else { next - 1.0 - if next > position { position } else { 0.0 } };
        let fitting = (from..=whole.len()).filter(|&start| whole[start..].starts_with(&own));
        let start = fitting.min_by_key(|start| (start - from).abs_diff(skipped as usize)).ok_or(part.row)?;
        (from, position) = (start + own.len(), next);
        Ok(start..from)
    };
    parts.iter().map(place).collect()
}

/// For each sentence, in turn: words that no row has, and a part's words as the text spells them. Sentences in a
/// row may share one text, which is then their document's.
pub fn supplied(sentences: &[(&str, Vec<Part>)]) -> Result<Vec<Vec<Vec<String>>>, usize> {
    let mut all = Vec::<Vec<Vec<String>>>::new();
    // The last sentence's text, the end of its last part there, and that part's position.
    let mut before: Option<(&str, usize, f64)> = None;
    for (text, parts) in sentences {
        let whole = words(text);
        let going_on = before.filter(|(earlier, end, _)| earlier == text && *end > 0).and_then(|(_, end, position)| {
            let places = placed(&whole, parts, end, position).ok()?;
            let start = (end..=places[0].start).rfind(|&start| has_end(&whole[start - 1]))?;
            all.last_mut()?.last_mut()?.truncate(start - end);
            Some((start, places))
        });
        let (start, places) = going_on.map_or_else(|| placed(&whole, parts, 0, 0.0).map(|places| (0, places)), Ok)?;
        let inner = places.iter().flat_map(|place| [place.start, place.end]);
        let bounds = Vec::from_iter([start].into_iter().chain(inner).chain([whole.len()]));
        all.push(bounds.array_windows().map(|&[start, end]| whole[start..end].to_vec()).collect());
        before = Some((text, bounds[bounds.len() - 2], parts[parts.len() - 1].position.unwrap_or(0.0)));
    }
    Ok(all)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each sentence with its rows' words in brackets.
    fn shown(text: &str, sentences: &[&[(u8, &str)]]) -> Result<Vec<String>, usize> {
        let part = |&(at, cell): &(u8, &str)| Part { row: at.into(), words: words(cell), position: Some(at.into()) };
        let sentences = Vec::from_iter(sentences.iter().map(|parts| (text, parts.iter().map(part).collect())));
        let marked = |(at, words): (usize, &Vec<String>)| {
            if at % 2 == 1 { format!("[{}]", words.join(" ")) } else { words.join(" ") }
        };
        Ok(supplied(&sentences)?.iter().map(|parts| parts.iter().enumerate().map(marked).collect()).collect())
    }

    #[test]
    fn rows_are_found_by_their_words_and_positions_settle_doubts() {
        let text = "The cat saw the dog. The dog ran, too.";
        for (sentences, expected) in [
            (&[&[(2, "cat"), (4, "the"), (8, "ran")][..]][..], &["The[cat]saw[the]dog. The dog[ran,]too."][..]),
            (&[&[(6, "the"), (9, "dog")]], &["The cat saw the dog.[The][dog]ran, too."]),
            (&[&[(2, "saw the dog")]], &["The cat[saw the dog.]The dog ran, too."]),
            (&[&[(2, "cat")], &[(7, "dog")]], &["The[cat]saw the dog.", "The[dog]ran, too."]),
            (&[&[(5, "dog")], &[(2, "dog")]], &["The cat saw the[dog.]", "The[dog]ran, too."]),
            (&[&[(2, "cat")], &[(2, "cat")]], &["The[cat]saw the dog. The dog ran, too."; 2]),
        ] {
            assert_eq!(shown(text, sentences).unwrap(), expected);
        }
        assert_eq!(shown(text, &[&[(3, "saw"), (4, "cat")]]), Err(4));
    }
}
