//! Accuracy on minimal pairs: the good sentence must have the lower total surprisal.

use std::{cmp::Ordering, collections::BTreeMap};

use anyhow::Result;
use espalier_formats::{
    items::{own_columns, sets::Set},
    run::{Accuracy, PAIRS_FILE, Pairs, Table},
};

use super::{
    reader::{self, Text},
    scoring::sampled_evenly,
};
use crate::scorer::ScoredWord;

pub fn sample_leaves_out(set: &Set, size: usize) -> bool {
    sampled_evenly(&set.paradigms(), Some(size)).count() < set.pairs.len()
}

fn over_paradigms<'a>(paradigms: impl Iterator<Item = &'a Accuracy> + Clone) -> Accuracy {
    Accuracy {
        accuracy: paradigms.clone().map(|one| one.accuracy).sum::<f64>() / paradigms.clone().count() as f64,
        pairs: paradigms.clone().map(|one| one.pairs).sum(),
        ties: paradigms.map(|one| one.ties).sum(),
    }
}

pub fn measure(
    score: impl FnOnce(&[Text]) -> Result<Vec<Vec<ScoredWord>>>,
    set: &Set,
    sample: Option<usize>,
) -> Result<(Pairs, Vec<Table>)> {
    let pairs: Vec<_> = sampled_evenly(&set.paradigms(), sample).map(|(_, pair)| pair).collect();
    let scored = score(&pairs.iter().flat_map(|pair| pair.sentences.chunks(1)).collect::<Vec<_>>())?;
    let totals: Vec<f64> = scored.iter().map(|words| words.iter().map(|word| word.bits).sum()).collect();
    let judged: Vec<(_, &[f64; 2])> = pairs.into_iter().zip(totals.as_chunks().0).collect();

    let (mut paradigms, mut by_phenomenon) = (BTreeMap::new(), BTreeMap::<_, Vec<_>>::new());
    for pairs in judged.chunk_by(|(a, _), (b, _)| a.paradigm == b.paradigm) {
        let count = |order| pairs.iter().filter(|(_, [good, bad])| good.total_cmp(bad) == order).count();
        let accuracy = Accuracy {
            accuracy: 100.0 * count(Ordering::Less) as f64 / pairs.len() as f64,
            pairs: pairs.len(),
            ties: count(Ordering::Equal),
        };
        paradigms.insert(pairs[0].0.paradigm.clone(), accuracy);
        by_phenomenon.entry(pairs[0].0.phenomenon.clone()).or_default().push(accuracy);
    }
    let result = Pairs {
        name: set.name.clone(),
        all: over_paradigms(paradigms.values()),
        phenomena: by_phenomenon.into_iter().map(|(name, members)| (name, over_paradigms(members.iter()))).collect(),
        paradigms,
        unknown_share: reader::unknown_share(&scored),
        by_column: own_columns::accuracies(judged.iter().map(|(pair, [good, bad])| (&pair.own, good < bad))),
    };
    let table = Table::new(PAIRS_FILE)
        .texts("paradigm", judged.iter().map(|(pair, _)| &pair.paradigm))
        .texts("phenomenon", judged.iter().map(|(pair, _)| &pair.phenomenon))
        .texts("good", judged.iter().map(|(pair, _)| pair.sentences[0].join(" ")))
        .texts("bad", judged.iter().map(|(pair, _)| pair.sentences[1].join(" ")))
        .numbers("good_surprisal", judged.iter().map(|(_, [good, _])| *good))
        .numbers("bad_surprisal", judged.iter().map(|(_, [_, bad])| *bad))
        .flags("correct", judged.iter().map(|(_, [good, bad])| good < bad))
        .own_columns(&Vec::from_iter(judged.iter().map(|(pair, _)| &pair.own)));
    Ok((result, vec![table]))
}
