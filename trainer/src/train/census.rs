//! A pass over all the rows that an RNNG's run will read, so that a bad one cannot stop it midway.

use anyhow::{Result, ensure};
use espalier_corpus::dataset::{Columns, Dataset, Row, Split};
use rayon::prelude::*;

use crate::models::grammar::{Relabelling, Vocabulary};

/// Gives each token's count in training.
pub fn check_and_count(dataset: &Dataset, vocabulary: &Vocabulary, relabelling: &Relabelling) -> Result<Vec<u64>> {
    let threads = rayon::ThreadPoolBuilder::new().num_threads(tch::get_num_threads() as usize).build()?;
    let count = |split, slots, add: &(dyn Fn(&mut [u64], &Row) + Sync)| -> Result<Vec<u64>> {
        let reader = dataset.split(split)?;
        let with_group = |mut counts: Vec<u64>, group| {
            for row in reader.read_group(group, Columns::Actions)? {
                ensure!(
                    vocabulary.covers(&row.tokens),
                    "the {split} split of {} has a token that no word has. Remove the dataset and build it again.",
                    dataset.folder.display()
                );
                add(&mut counts, &row);
            }
            Ok(counts)
        };
        let sum = |a: Vec<u64>, b| Ok(a.into_iter().zip(b).map(|(a, b): (u64, u64)| a + b).collect());
        let (groups, zeros) = ((0..reader.group_sizes().len()).into_par_iter(), || vec![0; slots]);
        threads.install(|| groups.try_fold(zeros, with_group).try_reduce(zeros, sum))
    };
    if dataset.has(Split::Dev)
        && let [unseen @ (1..)] =
            count(Split::Dev, 1, &|unseen, row| unseen[0] += u64::from(relabelling.apply(&row.actions).is_none()))?[..]
    {
        eprintln!("warning: the dev loss leaves out {unseen} sentence(s) with a label that training lacks");
    }
    count(Split::Train, vocabulary.size, &|counts, row| {
        vocabulary.rows(row.tokens.of_words()).for_each(|token| counts[token] += 1);
    })
}
