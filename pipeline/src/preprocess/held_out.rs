//! A seeded dev split, for a treebank that has none. It depends on no other setting, so all structures share it.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Range,
};

use anyhow::{Result, ensure};
use espalier_formats::dataset::{Split, Unit};
use log::info;
use rand::{SeedableRng, seq::SliceRandom};
use rand_chacha::ChaCha8Rng;

use super::part::Part;

const SEED: u64 = 0;
/// By default a tenth is held out, up to this.
const MOST_SENTENCES: usize = 2000;

struct HeldOut {
    unit: Unit,
    sentences: BTreeSet<usize>,
}

/// Moves sentences from train to dev, unless there are too few. Gives what they were drawn by.
pub fn add_dev(parts: &mut BTreeMap<Split, Part>, wanted: Option<usize>) -> Result<Option<Unit>> {
    let Some(train) = parts.get_mut(&Split::Train) else { return Ok(None) };
    let (mut documents, mut last, mut total) = (Vec::<Range<usize>>::new(), None::<String>, 0);
    for block in train.blocks() {
        let block = block?;
        if last.as_deref() != Some(block.document_id()) {
            last = Some(block.document_id().to_owned());
            documents.push(total..total);
        }
        total += 1;
        if let Some(document) = documents.last_mut() {
            document.end = total;
        }
    }
    ensure!(wanted < Some(total), "--dev-sentences must be under the treebank's {total} sentences");
    let Some(HeldOut { unit, sentences }) = draw(documents, total, wanted.unwrap_or(MOST_SENTENCES.min(total / 10)))
    else {
        info!("There is no dev split, and too few sentences to make one.");
        return Ok(None);
    };
    info!(
        "There is no dev split, so {} of the {total} training sentences become one, drawn by {unit} with a fixed seed. \
         --dev-sentences N (for make, DEV_SENTENCES=N) sets the number, and 0 keeps all for training.",
        sentences.len()
    );
    train.held_out = sentences;
    let dev = train.complement();
    parts.insert(Split::Dev, dev);
    Ok(Some(unit))
}

fn draw(mut documents: Vec<Range<usize>>, total: usize, wanted: usize) -> Option<HeldOut> {
    if wanted == 0 {
        return None;
    }
    let mut random = ChaCha8Rng::seed_from_u64(SEED);
    documents.shuffle(&mut random);
    // A document far over the wanted size is rather a file of many documents, or would take too much of the training.
    let most = (5 * wanted).min(total / 3).max(wanted);
    let mut sentences = BTreeSet::new();
    for document in &documents {
        if sentences.len() < wanted && sentences.len() + document.len() <= most.min(2 * wanted) {
            sentences.extend(document.clone());
        }
    }
    if 2 * sentences.len() < wanted {
        sentences.extend(
            documents
                .into_iter()
                .filter(|document| (wanted..=most).contains(&document.len()))
                .min_by_key(Range::len)
                .unwrap_or_default(),
        );
    }
    Some(if 2 * sentences.len() >= wanted {
        HeldOut { unit: Unit::Document, sentences }
    } else {
        let mut all: Vec<usize> = (0..total).collect();
        HeldOut {
            unit: Unit::Sentence,
            sentences: all.partial_shuffle(&mut random, wanted).0.iter().copied().collect(),
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn whole_documents_are_taken_unless_all_are_too_large() {
        for (documents, size, unit, taken) in
            [(50, 4, Unit::Document, 20), (3, 70, Unit::Document, 70), (2, 100, Unit::Sentence, 20)]
        {
            let ranges = (0..documents).map(|document| document * size..(document + 1) * size).collect();
            let held_out = draw(ranges, documents * size, 20).unwrap();
            let touched: BTreeSet<_> = held_out.sentences.iter().map(|sentence| sentence / size).collect();
            assert_eq!((held_out.unit, held_out.sentences.len()), (unit, taken));
            assert_eq!(touched.len() * size == taken, unit == Unit::Document);
        }
    }
}
